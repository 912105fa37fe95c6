//! The tools that operate a target, each through the real binary and a real SSH server.

mod builds;
mod commands;
mod configuration;
mod files;
mod services;

use std::path::PathBuf;

use serde_json::Value;

use crate::support::run::{Ran, Sandbox};
use crate::support::sshd::Sshd;

/// As a file's name, a pattern or content.
const AWKWARD: &str = "-a 'b' \"c\" $(touch ran) `e` ; {} é\n\tend";

struct Target {
    sandbox: Sandbox,
    flags: Vec<String>,
    /// The account's home folder, at the same path here and there.
    home: PathBuf,
}

impl Target {
    fn local() -> Self {
        let sandbox = Sandbox::new();
        Self { home: sandbox.dir().into(), sandbox, flags: Vec::new() }
    }

    fn behind(server: &Sshd, target: &str) -> Self {
        Self { sandbox: Sandbox::new(), flags: server.flags_for(target), home: server.dir().join("home") }
    }

    fn path(&self, name: &str) -> String {
        self.home.join(name).to_str().unwrap().into()
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        std::fs::create_dir_all(self.home.join(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
        self.path(name)
    }

    fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    fn call(&self, tool: &str, arguments: &Value, more: &[&str]) -> Ran {
        let mut command = self.sandbox.command(&["tool", tool, &arguments.to_string()]);
        // Jobs are kept under TMPDIR.
        command.env("BACKTRAIL_REMOTE_ENV", format!("TMPDIR={}", self.home.display()));
        Ran::of(command.args(&self.flags).args(more))
    }

    #[track_caller]
    fn ok(&self, tool: &str, arguments: Value) -> Value {
        self.call(tool, &arguments, &[]).expect(0).json()
    }

    #[track_caller]
    fn fails(&self, tool: &str, arguments: Value, says: &str) -> Value {
        self.call(tool, &arguments, &[]).expect(1).says(&[says]).json()
    }

    /// What a person would be asked to approve.
    #[track_caller]
    fn asks(&self, tool: &str, arguments: Value) -> String {
        let session = tempfile::tempdir().unwrap();
        let session = session.path().to_str().unwrap();
        self.call(tool, &arguments, &["--approve", "ask", "--session-dir", session])
            .expect(1)
            .says(&["Denied"]);
        let events = crate::support::run::events(session);
        events.iter().find(|event| event["type"] == "tool.decided").unwrap()["action"]
            .as_str()
            .unwrap()
            .into()
    }
}

/// The values of `key` in a list of objects.
fn each<'a>(list: &'a Value, key: &str) -> Vec<&'a Value> {
    list.as_array().unwrap().iter().map(|item| &item[key]).collect()
}

macro_rules! on_every_target {
    ($($check:ident),*) => {$(
        mod $check {
            use crate::support::{machines, parts::require, sshd::Sshd};
            use crate::system::Target;

            #[test]
            fn locally() {
                super::$check(&Target::local());
            }

            #[test]
            fn over_openssh() {
                require!("sshd");
                let server = Sshd::start();
                super::$check(&Target::behind(&server, &server.target()));
            }

            #[test]
            fn on_a_board() {
                let Some(board) = machines::board() else { return };
                super::$check(&Target::behind(&board, &board.target()));
            }
        }
    )*};
}
use on_every_target;
