// kind: stack-overflow
#[rustfmt::skip]
fn depth(n: u64) -> u64 { if n == 1 { 0 } else { 1 + depth(n + 2) } } // FAULT

fn main() {
    println!("{}", depth(2));
}
