//! Memory errors that the program survives, found in a copy that is built with sanitizers or run under valgrind.

use std::process::Command;

use serde_json::Value;

use crate::parts::require;
use crate::support::run::{Ran, Sandbox};
use crate::support::sshd::Sshd;

/// The flag decides where it goes wrong, so only a copy with the same flags shows the error.
const SOURCE: &str = "#include <stdlib.h>
#ifndef COUNT
#define COUNT 4
#endif
int main(int argc, char **argv) {
    volatile int *cells = malloc(4 * sizeof *cells);
    for (int i = 0; i < COUNT; i++)
        cells[i] = i;
    if (argc == 1)
        free((void *)cells);
    cells = 0;
    return 0;
}
";

fn built(files: &[(&str, &str)], script: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    for (name, text) in [&[("app.c", SOURCE)], files].concat() {
        sandbox.write(&format!("work/{name}"), text);
    }
    Ran::of(Command::new("sh").args(["-c", script]).current_dir(sandbox.path("work"))).expect(0);
    sandbox
}

/// The budget is one that a loaded machine does not reach.
fn triage(sandbox: &Sandbox, flags: &[&str], program: &str, args: &[&str]) -> Ran {
    let program = sandbox.path(&format!("work/{program}"));
    sandbox.run(&[&["triage", "--json", "--budget", "600"], flags, &["--", &program], args].concat())
}

#[track_caller]
fn assert_overflow(report: &Value, checker: &str) {
    assert!(report["kind"] == "buffer-overflow" && report["location"]["line"] == 8, "{report}");
    assert!(report["summary"].as_str().unwrap().contains(checker) && report["runs"]["real"] == 1, "{report}");
}

#[test]
fn each_kind_of_build_is_made_again_with_the_sanitizers_and_nothing_changes() {
    require!("gdb", "gcc", "make", "cmake", "meson", "ninja");
    let cmake = "cmake_minimum_required(VERSION 3.13)\nproject(app C)\nadd_executable(app app.c)\n";
    for (file, script, program) in [
        (("README", ""), "gcc -g -DCOUNT=5 -O1 app.c -o app", "app"),
        (("Makefile", "app: app.c\n\tgcc -g -DCOUNT=5 app.c -o app\n"), "make", "app"),
        (("CMakeLists.txt", cmake), "cmake -B out '-DCMAKE_C_FLAGS=-g -DCOUNT=5' && make -C out", "out/app"),
        (
            ("meson.build", "project('app', 'c')\nexecutable('app', 'app.c')\n"),
            "meson setup out -Dc_args=-DCOUNT=5 && ninja -C out",
            "out/app",
        ),
    ] {
        let sandbox = built(&[file], script);
        let read = || std::fs::read(sandbox.path(&format!("work/{program}"))).unwrap();
        let before = read();
        // The number is folded into the loop, where no search finds it.
        let flags: &[&str] = if file.0 == "README" {
            &["--build", "cd work && gcc -g -DCOUNT=5 -O1 app.c -o app"]
        } else {
            &[]
        };
        assert_overflow(&triage(&sandbox, flags, program, &[]).expect(1).json(), "AddressSanitizer");
        assert!(read() == before);
    }
}

#[test]
fn valgrind_stands_in_when_the_build_is_not_known() {
    require!("gdb", "gcc", "valgrind", "sshd");
    let (sandbox, sshd) = (built(&[], "gcc -g '-DCOUNT=(argc ? 5 : argv == 0)' app.c -o app"), Sshd::start());
    for flags in [Vec::new(), sshd.flags()] {
        let flags: Vec<_> = flags.iter().map(String::as_str).collect();
        assert_overflow(&triage(&sandbox, &flags, "app", &[]).expect(1).json(), "valgrind");
    }
}

#[test]
fn a_leak_counts_and_a_sound_run_stays_healthy() {
    require!("gdb", "gcc");
    let sandbox = built(&[], "gcc -g app.c -o app");
    assert_eq!(triage(&sandbox, &[], "app", &[]).expect(0).json()["kind"], "none");
    let report = triage(&sandbox, &[], "app", &["keep"]).expect(1).json();
    assert!(report["kind"] == "leak" && report["location"]["line"] == 6, "{report}");
}

#[test]
fn unsafe_rust_that_crashes_far_from_its_error_is_checked_too() {
    require!("gdb", "rustc", "cargo");
    let source = "fn main() {
    let boxed = Box::new([&1_u64; 4]);
    let stale = &raw const boxed[0];
    drop(boxed);
    let number = unsafe { stale.read() };
    std::process::exit(*number as i32);
}
";
    let manifest = "[package]\nname = 'app'\nedition = '2024'\n[workspace]\n";
    for (files, script, program) in [
        (&[("main.rs", source)][..], "rustc -g main.rs -o app", "app"),
        (
            &[("src/main.rs", source), ("Cargo.toml", manifest)],
            "cargo build --target-dir target",
            "target/debug/app",
        ),
    ] {
        let sandbox = built(files, script);
        let report = triage(&sandbox, &["--origin"], program, &[]).expect(1).json();
        let mut facts = report["facts"].as_array().unwrap().iter().filter_map(Value::as_str);
        assert!(facts.any(|it| it.contains("heap-use-after-free") && it.contains("main.rs:5")), "{report}");
    }
}
