//! Profiling, with the real perf.

mod files;
mod inlining;
mod recording;
mod screen;
mod waiting;

use std::process::Command;

use serde_json::Value;

use crate::parts;
use crate::support::run::{Ran, Sandbox};
use crate::support::sshd::Sshd;

/// Whether perf is there, and the kernel lets this user record.
pub fn perf_works() -> bool {
    let counts = || Command::new("perf").args(["stat", "-e", "task-clock", "true"]).output().unwrap();
    parts::present("perf") && (counts().status.success() || parts::lacking("permission to use perf"))
}

/// The number of the line of `tests/programs/slow/NAME` whose comment is `mark`.
fn marked_line(name: &str, mark: &str) -> usize {
    let text = std::fs::read_to_string(parts::source(&format!("slow/{name}"))).unwrap();
    let is_marked = |line: &str| line.trim_end_matches(" */").ends_with(&format!(" {mark}"));
    1 + text.lines().position(is_marked).unwrap()
}

/// A sandbox, and the flags that pick its target.
struct Rig {
    home: Sandbox,
    flags: Vec<String>,
    _sshd: Option<Sshd>,
}

impl Rig {
    fn local() -> Option<Self> {
        perf_works().then(|| Self { home: Sandbox::new(), flags: Vec::new(), _sshd: None })
    }

    fn over_ssh() -> Option<Self> {
        let sshd = (perf_works() && parts::present("sshd")).then(Sshd::start)?;
        Some(Self { home: Sandbox::new(), flags: sshd.flags(), _sshd: Some(sshd) })
    }

    fn planted(&self) -> String {
        self.home.compile("slow/planted.c", &["-O1"])
    }

    fn tool(&self, name: &str, arguments: Value) -> Ran {
        self.tool_with(name, arguments, &[])
    }

    fn tool_with(&self, name: &str, arguments: Value, more: &[&str]) -> Ran {
        let flags: Vec<_> = self.flags.iter().map(String::as_str).chain(more.iter().copied()).collect();
        self.home.tool(name, arguments, &flags)
    }
}

#[track_caller]
fn named<'a>(list: &'a Value, name: &str) -> &'a Value {
    let found = list.as_array().unwrap().iter().find(|entry| entry["name"] == name);
    found.unwrap_or_else(|| panic!("no {name} in {list:#}"))
}
