//! Every program in `tests/programs/faults`, in each of its builds, against what its comments expect.
//!
//! `FAULT` marks the lines that may be the location, and `CAUSE` those of which one must be among the related places.
//! A stated cause must be one of those.

use std::sync::Mutex;

use serde_json::Value;

use crate::parts::{self, require};
use crate::support::run::{Ran, Sandbox};
use crate::support::sshd::Sshd;

const WORKERS: usize = 3;

struct Case {
    name: String,
    source: String,
    flags: String,
}

impl Case {
    fn all() -> Vec<Self> {
        let mut cases = Vec::new();
        for file in std::fs::read_dir(parts::source("faults")).unwrap().map(Result::unwrap) {
            let (name, source) =
                (file.file_name().into_string().unwrap(), std::fs::read_to_string(file.path()).unwrap());
            let builds = values(&source, "builds").next().unwrap_or("");
            cases.extend(builds.split(" | ").map(|flags| Self {
                name: name.clone(),
                source: source.clone(),
                flags: flags.into(),
            }));
        }
        cases
    }

    fn lines_with(&self, marker: &str) -> Vec<u64> {
        (1..)
            .zip(self.source.lines())
            .filter(|(_, line)| line.contains(marker))
            .map(|(number, _)| number)
            .collect()
    }

    fn is_marked(&self, place: &Value, marker: &str) -> bool {
        place["file"].as_str().is_some_and(|file| file.ends_with(&self.name))
            && place["line"].as_u64().is_some_and(|line| self.lines_with(marker).contains(&line))
    }

    /// What was wrong with the report, if anything.
    fn run(&self, target: &[&str]) -> Option<String> {
        let sandbox = Sandbox::new();
        let flags: Vec<_> = self.flags.split_whitespace().collect();
        let program = sandbox.compile(&format!("faults/{}", self.name), &flags);
        let kind = values(&self.source, "kind").next().unwrap();
        let timeout = if ["deadlock", "busy-loop", "blocked"].contains(&kind) { "1" } else { "60" };
        let timeout = values(&self.source, "timeout").next().unwrap_or(timeout);
        let arguments: Vec<_> = values(&self.source, "args").flat_map(str::split_whitespace).collect();
        let options = ["triage", "--json", "--origin", "--timeout", timeout];
        let mut command = sandbox.command(&[&options, target, &["--", &program], &arguments].concat());
        if let Some(text) = values(&self.source, "stdin").next() {
            command.stdin(std::fs::File::open(sandbox.write("input", text.replace("\\n", "\n"))).unwrap());
        }
        let ran = Ran::of(&mut command);
        let report: Value = serde_json::from_str(&ran.stdout).unwrap_or_default();
        let related = report["related"].as_array().cloned().unwrap_or_default();
        // A sanitizer's report has its own wording.
        let is_plain = !self.flags.contains("sanitize")
            || values(&self.source, "builds").all(|builds| builds.starts_with("-fsan"));
        let checks = [
            ("status", ran.status == i32::from(kind != "none")),
            ("kind", report["kind"] == kind),
            ("place", self.lines_with("FAULT").is_empty() || self.is_marked(&report["location"], "FAULT")),
            (
                "cause",
                self.lines_with("CAUSE").is_empty()
                    || related.iter().any(|place| self.is_marked(place, "CAUSE")),
            ),
            (
                "stated cause",
                report["cause"].is_null()
                    || self.lines_with("CAUSE").is_empty()
                    || self.is_marked(&report["suspects"][0], "CAUSE"),
            ),
            ("at most five related", related.len() <= 5),
            ("words", !is_plain || values(&self.source, "says").all(|words| ran.stdout.contains(words))),
        ];
        let wrong: Vec<_> = checks.iter().filter(|(_, holds)| !holds).map(|(what, _)| *what).collect();
        (!wrong.is_empty())
            .then(|| format!("{} {}: wrong {wrong:?}\n{report}\n{}", self.name, self.flags, ran.stderr))
    }
}

/// The values of the `// key: value` lines.
fn values<'a>(source: &'a str, key: &'a str) -> impl Iterator<Item = &'a str> {
    source.lines().filter_map(move |line| line.strip_prefix("// ")?.strip_prefix(key)?.strip_prefix(": "))
}

fn check(cases: Vec<Case>, target: &[&str]) {
    let (total, queue) = (cases.len(), Mutex::new(cases));
    let next = || queue.lock().unwrap().pop();
    let failures: Vec<String> = std::thread::scope(|scope| {
        let work = || std::iter::from_fn(next).filter_map(|case| case.run(target)).collect::<Vec<_>>();
        let workers: Vec<_> = (0..WORKERS).map(|_| scope.spawn(work)).collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });
    assert!(failures.is_empty(), "{} of {total} are wrong:\n\n{}", failures.len(), failures.join("\n\n"));
}

#[test]
fn every_fault_gets_its_kind_place_and_cause() {
    require!("gdb", "gcc", "g++", "rustc");
    let mut cases = Case::all();
    // scripts/toolchains picks those that another toolchain is to be tried on.
    if let Ok(picked) = std::env::var("BACKTRAIL_TEST_FAULTS") {
        let picked = regex::Regex::new(&picked).unwrap();
        cases.retain(|case| picked.is_match(&format!("{} {}", case.name, case.flags)));
        assert!(!cases.is_empty(), "no program matches {picked}");
    }
    check(cases, &[]);
}

#[test]
fn the_programs_cover_every_kind() {
    let cases = Case::all();
    let kinds: std::collections::BTreeSet<_> =
        cases.iter().flat_map(|case| values(&case.source, "kind")).collect();
    assert_eq!(kinds.len(), 22, "{kinds:?}");
}

#[test]
fn it_works_the_same_through_sshd() {
    require!("gdb", "gcc", "sshd");
    let sshd = Sshd::start();
    let picked = [
        "null_from_stdin.c",
        "null_in_child.c",
        "smash_partial.c",
        "asan_stack.c",
        "deadlock_self.cpp",
        "leak.c",
    ];
    let mut cases = Case::all();
    cases.retain(|case| picked.contains(&&*case.name));
    cases.dedup_by_key(|case| case.name.clone());
    assert_eq!(cases.len(), picked.len());
    let flags = sshd.flags();
    check(cases, &flags.iter().map(AsRef::as_ref).collect::<Vec<_>>());
}
