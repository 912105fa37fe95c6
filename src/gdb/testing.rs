//! The real registry over a real gdb, for unit tests.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use serde_json::Value;

use super::Debuggers;
use crate::bus::Scope;
use crate::bus::testing::TestBus;
use crate::config::Settings;
use crate::config::gdb::{Seconds, Transport};
use crate::exec::Targets;
use crate::inspect::Inspector;
use crate::parts::{self, PATIENCE};
use crate::protocol::invocation::Invocation;
use crate::protocol::ports::Nobody;
use crate::protocol::subject::Subject;
use crate::state::debug::DebugState;

pub struct Rig {
    pub test: TestBus,
    pub scope: Scope,
    pub debuggers: Arc<Debuggers>,
    pub inspector: Inspector,
    /// `tests/programs/gdb/walk.c`.
    pub program: String,
}

/// With time-outs that a loaded machine does not reach.
pub fn settings(transport: Transport) -> Settings {
    let mut settings = Settings::default();
    settings.gdb.transport = transport;
    settings.gdb.timeouts.run_seconds = Seconds(PATIENCE);
    settings.gdb.timeouts.call_seconds = Seconds(PATIENCE);
    settings
}

impl Rig {
    pub fn new(settings: Settings) -> Self {
        let (test, settings) = (TestBus::start(), Arc::new(settings));
        let targets = Arc::new(Targets::new(&test.bus, settings.clone(), Arc::new(Nobody)).unwrap());
        let program = parts::compile("gdb/walk.c", test.dir.path(), &[]).display().to_string();
        let debuggers = Arc::new(Debuggers::new(&test.bus, targets, settings));
        Self { scope: test.scope(), inspector: Inspector::new(debuggers.clone()), debuggers, test, program }
    }

    pub fn subject(&self, args: &[&str]) -> Subject {
        Subject::Program(Invocation::new(&self.program, args.iter().map(ToString::to_string).collect()))
    }

    /// Waits until the panes show what `is_shown` looks for.
    pub async fn until(&self, what: &str, is_shown: impl Fn(&DebugState) -> bool) {
        let state = self.test.bus.state();
        let mut changes = state.changes();
        let wait = async {
            while !is_shown(&state.read().debug) {
                changes.changed().await.unwrap();
            }
        };
        let outcome = tokio::time::timeout(PATIENCE, wait).await;
        assert!(
            outcome.is_ok(),
            "gave up waiting for {what}:\n{}",
            state.read().debug.console.cells().contents()
        );
    }
}

/// A process that runs until the test ends.
pub struct Spinner(pub Child);

impl Spinner {
    /// Returns once it has printed a line.
    pub fn start(program: &str, args: &[&str]) -> Self {
        let mut child = Command::new(program).args(args).stdout(Stdio::piped()).spawn().unwrap();
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
        Self(child)
    }

    pub fn is_free(&self) -> bool {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.0.id())).unwrap();
        status.contains("TracerPid:\t0\n") && (status.contains("State:\tS") || status.contains("State:\tR"))
    }
}

impl Drop for Spinner {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// The events of one type, as JSON.
pub async fn events_of(test: &TestBus, kind: &str) -> Vec<Value> {
    let events = test.events().await.into_iter().map(|event| serde_json::to_value(event).unwrap());
    events.filter(|event| event["type"] == kind).collect()
}
