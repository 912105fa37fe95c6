//! The gdb and live tools, called over MCP so that one gdb lasts through a test.

pub mod attached;
mod boards;
mod debuginfod;
mod links;
mod live;
mod ordinary;
mod tools;

use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use crate::parts;
use crate::support::run::{Owned, Sandbox};

pub struct Session {
    pub server: Owned,
    replies: BufReader<ChildStdout>,
    last_id: u64,
}

pub struct Answer {
    pub text: String,
    pub data: Value,
}

impl Session {
    /// `backtrail mcp FLAGS… REST…`. Its temporary files go to the sandbox's `tmp`.
    pub fn start(sandbox: &Sandbox, flags: &[String], rest: &[&str]) -> Self {
        Self::with_results("full", sandbox, flags, rest)
    }

    pub fn with_results(form: &str, sandbox: &Sandbox, flags: &[String], rest: &[&str]) -> Self {
        std::fs::create_dir_all(sandbox.path("tmp")).unwrap();
        let mut command = sandbox.command(&["mcp", "--results", form]);
        command.args(flags).args(rest).env("TMPDIR", sandbox.path("tmp"));
        let mut server = Owned(
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap(),
        );
        let replies = BufReader::new(server.0.stdout.take().unwrap());
        let mut session = Self { server, replies, last_id: 0 };
        let client = json!({"name": "test", "version": "1"});
        session.ask(
            "initialize",
            json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}),
        );
        session.result();
        session.send(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        session
    }

    fn send(&mut self, message: &Value) {
        writeln!(self.server.0.stdin.as_mut().unwrap(), "{message}").unwrap();
    }

    fn ask(&mut self, method: &str, params: Value) {
        self.last_id += 1;
        self.send(&json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}));
    }

    fn result(&mut self) -> Value {
        let replies =
            (&mut self.replies).lines().map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
        replies.into_iter().find(|reply| reply["id"] == self.last_id).expect("the server ended")["result"]
            .take()
    }

    /// Makes a call without waiting for its answer.
    pub fn begin(&mut self, tool: &str, arguments: Value) {
        self.ask("tools/call", json!({"name": tool, "arguments": arguments}));
    }

    /// Cancels the call that was last begun.
    pub fn cancel(&mut self) {
        let params = json!({"requestId": self.last_id});
        self.send(&json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": params}));
    }

    pub fn finish(&mut self) -> Result<Answer, String> {
        let mut result = self.result();
        let text = result["content"][0]["text"].as_str().unwrap().to_owned();
        if result["isError"] == true {
            Err(text)
        } else {
            Ok(Answer { text, data: result["structuredContent"].take() })
        }
    }

    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Answer {
        self.begin(tool, arguments.clone());
        self.finish().unwrap_or_else(|error| panic!("{tool} {arguments}: {error}"))
    }

    #[track_caller]
    pub fn fails(&mut self, tool: &str, arguments: Value, words: &str) {
        self.begin(tool, arguments.clone());
        match self.finish() {
            Ok(answer) => panic!("{tool} {arguments} succeeded: {}", answer.text),
            Err(error) => assert!(error.contains(words), "{tool} {arguments}: no {words:?} in: {error}"),
        }
    }

    /// The function and the line where a move ends.
    #[track_caller]
    pub fn go(&mut self, tool: &str) -> (String, u64) {
        let Answer { text, data } = self.call(tool, json!({}));
        let place = data["frame"]["function"].as_str().zip(data["frame"]["line"].as_u64());
        place.map(|(function, line)| (function.into(), line)).unwrap_or_else(|| panic!("{tool}: {text}"))
    }

    /// Closes its input, as a client that leaves does.
    pub fn end(mut self) {
        drop(self.server.0.stdin.take());
        parts::eventually("the server's end", || self.server.0.try_wait().unwrap());
    }
}

impl Answer {
    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(self.text.contains(words), "no {words:?} in:\n{}", self.text);
        self
    }
}

/// A process that has printed its first line, and runs until the test ends.
pub struct Running {
    _child: Owned,
    pub pid: String,
}

impl Running {
    pub fn start(program: &str, args: &[&str]) -> Self {
        let mut child = Owned(Command::new(program).args(args).stdout(Stdio::piped()).spawn().unwrap());
        BufReader::new(child.0.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
        Self { pid: child.0.id().to_string(), _child: child }
    }

    fn status(&self, field: &str) -> String {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.pid)).unwrap();
        status.lines().find_map(|line| line.strip_prefix(field)).unwrap().trim().into()
    }

    pub fn runs(&self) -> bool {
        self.status("State:").starts_with(['R', 'S'])
    }

    pub fn tracer(&self) -> String {
        self.status("TracerPid:")
    }

    #[track_caller]
    pub fn expect_free(&self) {
        parts::eventually("the process to run untraced", || {
            (self.runs() && self.tracer() == "0").then_some(())
        });
    }
}

#[track_caller]
pub fn expect_gone(pid: &str) {
    let is_gone =
        || std::fs::read_to_string(format!("/proc/{pid}/stat")).map_or(true, |stat| stat.contains(") Z "));
    parts::eventually(&format!("the end of process {pid}"), || is_gone().then_some(()));
}

pub fn at(function: &str, line: u64) -> (String, u64) {
    (function.into(), line)
}

/// The flags for a config file with these lines under `[gdb]`.
pub fn configured(sandbox: &Sandbox, lines: &str) -> Vec<String> {
    vec!["--config".into(), sandbox.write("config.toml", format!("[gdb]\n{lines}\n"))]
}
