//! Finds the real programs that tests run against. The unit tests share this file.

#![allow(dead_code, reason = "each of the two test binaries uses a part")]

use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

/// Long enough for a loaded machine. No test passes by waiting it out.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// Skips the test when a program is missing, and fails it in CI.
macro_rules! require {
    ($($program:expr),+) => {
        $(if !$crate::parts::present($program) {
            return;
        })+
    };
}
pub(crate) use require;

pub fn find(program: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let dirs = std::env::split_paths(&path).chain(["/usr/sbin".into(), "/sbin".into()]);
    dirs.map(|dir| dir.join(program)).find(|path| path.is_file())
}

pub fn present(program: &str) -> bool {
    find(program).is_some() || lacking(program)
}

/// Always false, for a test that is about to return early.
pub fn lacking(part: &str) -> bool {
    assert!(std::env::var_os("CI").is_none(), "{part} is missing");
    eprintln!("skipped: {part} is missing");
    false
}

/// The folder that a variable such as `RUSTUP_HOME` stands for, to pass on where the home folder is not the user's.
pub fn tool_home(variable: &str) -> String {
    let usual = variable.trim_end_matches("_HOME").to_lowercase();
    std::env::var(variable).unwrap_or_else(|_| format!("{}/.{usual}", std::env::var("HOME").unwrap()))
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// Polls until `probe` gives a value.
#[track_caller]
pub fn eventually<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    within(PATIENCE, what, probe)
}

#[track_caller]
pub fn within<T>(limit: Duration, what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + limit;
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(25));
    }
}

/// The path of `tests/programs/NAME`.
pub fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs").join(name)
}

/// Builds `tests/programs/NAME` into `dir`, with debug info and then `flags`.
pub fn compile(name: &str, dir: &Path, flags: &[&str]) -> PathBuf {
    let source = source(name);
    let binary = dir.join(source.file_stem().unwrap());
    let compiler: &[&str] = match source.extension().and_then(|extension| extension.to_str()) {
        Some("rs") => &["rustc", "--edition=2024"],
        Some("cpp") => &["g++", "-std=c++17", "-pthread"],
        _ => &["gcc", "-pthread"],
    };
    let mut command = Command::new(compiler[0]);
    let built = command.args(&compiler[1..]).arg("-g").arg(&source).args(flags).arg("-o").arg(&binary);
    let built = built.output().unwrap();
    assert!(built.status.success(), "{name}: {}", String::from_utf8_lossy(&built.stderr));
    binary
}
