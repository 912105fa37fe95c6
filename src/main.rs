fn main() -> std::process::ExitCode {
    backtrail::main()
}
