//! The generator of seeded faults and the scorer, on real programs.

use std::process::Command;

use serde_json::Value;

use crate::parts::require;
use crate::support::run::{BINARY, Ran, Sandbox};

/// With the user's own home, where cargo keeps its crates.
fn script(name: &str, args: &[&str]) -> Ran {
    let mut command = Command::new(format!("{}/benches/diagnosis/{name}", env!("CARGO_MANIFEST_DIR")));
    Ran::of(command.args(args).env("PYTHONDONTWRITEBYTECODE", "1")).expect(0)
}

fn rows(path: &str) -> Vec<Value> {
    std::fs::read_to_string(path).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn seeded_crashes_in_c_and_rust_are_diagnosed_and_scored_once() {
    require!("gcc", "gcov", "gdb", "make", "python3");
    let sandbox = Sandbox::new();
    let (cases, results) = (sandbox.path("cases"), sandbox.path("scores"));
    let packages = ["--package", "zlib", "--package", "strsim"];
    script(
        "seed.py",
        &[&[&*cases, "--kind", "crash", "--count", "1", "--seed", "1"], &packages[..]].concat(),
    );
    assert_eq!(rows(&sandbox.path("cases/seeded.jsonl")).len(), 2);

    let named = format!("new={BINARY}");
    let words =
        [&*results, "--half", "seeded", "--cases", &cases, "--level", "O0", "--stack", "--backtrail", &named];
    for _ in 0..2 {
        script("score.py", &words).says(&["| Seeded crashes, hangs and memory errors, -O0 | new | 2 |"]);
    }
    let scores = rows(&results);
    assert_eq!(scores.len(), 4, "{scores:?}");
    assert!(scores.iter().all(|score| score["has_error"] == false), "{scores:?}");
    // Each fault is in a function that has returned by the time of the crash.
    let ranks: Vec<_> = scores.iter().map(|score| score["function_rank"].as_u64()).collect();
    assert!(matches!(ranks[..], [None, Some(1..=5), None, _]), "{scores:?}");
}
