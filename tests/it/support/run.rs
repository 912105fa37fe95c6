//! Runs the real binary in a home folder of its own.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use super::parts;

pub const BINARY: &str = env!("CARGO_BIN_EXE_backtrail");

pub struct Sandbox {
    home: TempDir,
}

pub struct Ran {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Sandbox {
    pub fn new() -> Self {
        Self { home: tempfile::tempdir().unwrap() }
    }

    pub fn dir(&self) -> &Path {
        self.home.path()
    }

    pub fn path(&self, name: &str) -> String {
        self.dir().join(name).to_str().unwrap().into()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let path = PathBuf::from(self.path(name));
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        self.path(name)
    }

    /// Builds `tests/programs/NAME` here.
    pub fn compile(&self, name: &str, flags: &[&str]) -> String {
        parts::compile(name, self.dir(), flags).to_str().unwrap().into()
    }

    /// The whole environment of a run: none of the user's settings, and no search for a model server.
    pub fn variables(&self) -> Vec<(String, String)> {
        let path = std::env::var("PATH").unwrap();
        let pairs =
            [("HOME", &*self.path("")), ("PATH", &path), ("LANG", "C.UTF-8"), ("BACKTRAIL_DISCOVER", "")];
        pairs.map(|(name, value)| (name.into(), value.into())).into()
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(BINARY);
        command.args(args).current_dir(self.dir()).env_clear().envs(self.variables()).stdin(Stdio::null());
        command
    }

    pub fn run(&self, args: &[&str]) -> Ran {
        Ran::of(&mut self.command(args))
    }

    /// `backtrail tool NAME ARGUMENTS`, followed by `more`.
    pub fn tool(&self, name: &str, arguments: Value, more: &[&str]) -> Ran {
        self.run(&[&["tool", name, &arguments.to_string()], more].concat())
    }
}

impl Ran {
    /// Runs to the end, and fails a command that hangs.
    pub fn of(command: &mut Command) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| tempfile::NamedTempFile::new().unwrap());
        command.stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
        let mut child = Owned(command.spawn().unwrap());
        // A real model needs minutes of a busy core.
        let status =
            parts::within(8 * parts::PATIENCE, &format!("{command:?}"), || child.0.try_wait().unwrap());
        let text = |file: &Path| String::from_utf8_lossy(&std::fs::read(file).unwrap()).into_owned();
        Self { status: status.code().unwrap_or(-1), stdout: text(stdout.path()), stderr: text(stderr.path()) }
    }

    #[track_caller]
    pub fn expect(self, status: i32) -> Self {
        assert_eq!(self.status, status, "stdout: {}\nstderr: {}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error}: {}{}", self.stdout, self.stderr))
    }

    /// Checks that stdout and stderr together hold each of `parts`.
    #[track_caller]
    pub fn says(self, parts: &[&str]) -> Self {
        let all = format!("{}{}", self.stdout, self.stderr);
        for part in parts {
            assert!(all.contains(part), "no {part:?} in:\n{all}");
        }
        self
    }
}

/// A child process that ends with the test, however the test ends.
pub struct Owned(pub std::process::Child);

impl Drop for Owned {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// The events of the recording in `dir`.
pub fn events(dir: &str) -> Vec<Value> {
    let text = std::fs::read_to_string(Path::new(dir).join("events.jsonl")).unwrap_or_default();
    text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}
