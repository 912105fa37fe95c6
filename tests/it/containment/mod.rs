//! A program runs for real once, and every other run is contained: here and over SSH, as root and as another user.

mod consent;
mod harm;
mod sandbox;

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::parts;
use crate::support::machines;
use crate::support::model::ScriptedModel;
use crate::support::run::{BINARY, Ran, Sandbox, events};
use crate::support::sshd::Sshd;

/// `ann` of `machines::with_accounts`.
const OTHER_USER: u32 = 64101;

/// A folder to run programs in, and the account and the link that backtrail reaches it by.
struct Place {
    home: Sandbox,
    user: u32,
    server: Option<Sshd>,
    /// Another user may not be able to enter the folder that it is in.
    binary: File,
    /// The words that backtrail is started through.
    launcher: &'static [&'static str],
}

/// Makes four tests of a function that takes a `Place`.
macro_rules! everywhere {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            $crate::containment::everywhere!(@ $test, here_as_root, false, 0);
            $crate::containment::everywhere!(@ $test, here_as_a_user, false, $crate::containment::OTHER_USER);
            $crate::containment::everywhere!(@ $test, over_ssh_as_root, true, 0);
            $crate::containment::everywhere!(@ $test, over_ssh_as_a_user, true, $crate::containment::OTHER_USER);
        }
    )+};
    (@ $test:ident, $name:ident, $is_remote:expr, $user:expr) => {
        #[test]
        fn $name() {
            if let Some(place) = $crate::containment::Place::new($is_remote, $user) {
                super::$test(&place);
            }
        }
    };
}
use everywhere;

impl Place {
    fn new(is_remote: bool, user: u32) -> Option<Self> {
        let has_parts = ["gdb", "gcc", "unshare", "nsenter"].into_iter().all(parts::present);
        if !has_parts || !nix::unistd::getuid().is_root() && !parts::lacking("root, to act as two users") {
            return None;
        }
        let server = match (is_remote, user) {
            (false, _) => None,
            (true, 0) => Some(parts::present("sshd").then(Sshd::start)?),
            (true, _) => Some(machines::with_accounts("")?),
        };
        Some(Self { home: Sandbox::new(), user, server, binary: File::open(BINARY).unwrap(), launcher: &[] })
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.home.path(name)).unwrap_or_default()
    }

    fn has(&self, name: &str) -> bool {
        self.home.dir().join(name).exists()
    }

    /// `backtrail WORDS -- PROGRAM…`, which runs the program in the folder and records in `recording` there.
    fn command(&self, words: &[&str], program: &[&str]) -> Command {
        let _ = std::fs::remove_dir_all(self.home.path("recording"));
        let owner = format!("{0}:{0}", self.user);
        Ran::of(Command::new("chown").args(["-R", &owner]).arg(self.home.dir())).expect(0);
        let by_descriptor = format!("/proc/self/fd/{}", self.binary.as_raw_fd());
        let mut command = Command::new(self.launcher.first().unwrap_or(&&*by_descriptor));
        if let [_, options @ ..] = self.launcher {
            command.args(options).arg(BINARY);
        }
        command.current_dir(self.home.dir()).env_clear().envs(self.home.variables()).stdin(Stdio::null());
        command.args(words).args(["--session-dir", &self.home.path("recording")]);
        match &self.server {
            Some(server) if self.user == 0 => command.args(server.flags()),
            Some(server) => command.args(server.flags_for(&format!("ann@127.0.0.1:{}", server.port))),
            None => command.uid(self.user).gid(self.user),
        };
        if !program.is_empty() {
            command.args(["--cwd", &self.home.path(""), "--"]).args(program);
        }
        command
    }

    fn run(&self, words: &[&str], program: &[&str]) -> Ran {
        Ran::of(&mut self.command(words, program))
    }

    fn ask(&self, model: &ScriptedModel, flags: &[&str], program: &[&str]) -> Ran {
        self.run(
            &[&["ask", "why does it crash?", "--json", "--model-url", &model.url()], flags].concat(),
            program,
        )
    }

    /// Types `lines` into `backtrail repl`, and gives the data of each call's result.
    fn type_in(&self, lines: &[&str], program: &[&str]) -> Vec<Value> {
        let typed = File::open(self.home.write("typed", lines.join("\n") + "\n")).unwrap();
        Ran::of(self.command(&["repl"], program).stdin(typed)).expect(0);
        self.events("tool.finished").into_iter().map(|event| event["data"].clone()).collect()
    }

    fn events(&self, kind: &str) -> Vec<Value> {
        events(&self.home.path("recording")).into_iter().filter(|event| event["type"] == kind).collect()
    }
}

/// `FILE:LINE` of the line in `tests/programs/harm/FILE` that is marked as the cause.
fn cause_in(file: &str) -> String {
    let source = std::fs::read_to_string(parts::source(&format!("harm/{file}"))).unwrap();
    format!("{file}:{}", source.lines().position(|line| line.ends_with("/* cause */")).unwrap() + 1)
}
