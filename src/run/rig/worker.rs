//! One gdb in one sandbox, which makes one run at a time.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use base64::prelude::*;
use serde_json::{Value, json};

use super::attempt::{Attempt, Outcome};
use crate::bus::Scope;
use crate::exec::quote;
use crate::gdb::Debugger;
use crate::gdb::python::{self, Module};
use crate::protocol::invocation::Invocation;
use crate::protocol::payload::hex;
use crate::run::runner::Runner;
use crate::run::sandbox::Sandbox;

/// A command to gdb may have 256 KiB.
const TRAPS_A_CALL: usize = 10_000;
const BYTES_A_CALL: usize = 128 << 10;
/// Beyond the time limits of the runs, for the resets between them.
const PATIENCE: Duration = Duration::from_secs(60);

static PROCESS: Module = python::module!("rig_process", []);
static TRACER: Module = python::module!("rig_tracer", [PROCESS]);
static WORKER: Module = python::module!("rig_worker", [TRACER]);

python::functions! {
    in WORKER;
    fn begin(trap: String, reset: String) -> ();
    fn add_traps(module: &str, addresses: &[u64]) -> ();
    fn add_expected(piece: String) -> ();
    fn make(attempts: Vec<Value>) -> Vec<Outcome>;
}

/// What all runs have in common.
#[derive(Default)]
pub(super) struct Setup {
    pub trap: &'static [u8],
    /// For each module, in the order of their addresses. They are numbered through.
    pub traps: Vec<(Arc<str>, Vec<u64>)>,
    pub expected: Vec<u8>,
    /// It grows with each change.
    pub version: u32,
}

pub(super) struct Worker {
    pub gdb: Arc<Debugger>,
    pub sandbox: Sandbox,
    version: Option<u32>,
}

impl Worker {
    /// Its files are those that the real run of `run` found.
    #[crate::boxed]
    pub async fn start(runner: &Runner, run: &Invocation, scope: &Scope) -> Result<Self> {
        let sandbox = runner.sandbox(run, scope).await?;
        let gdb = runner.debuggers().private_inside(sandbox.target(), scope).await?;
        ensure!(gdb.is_native(), "It needs gdb with Python on the target, and gdbserver is not enough.");
        Ok(Self { gdb, sandbox, version: None })
    }

    pub async fn run(&mut self, setup: &Setup, attempts: &[Attempt], scope: &Scope) -> Result<Vec<Outcome>> {
        if self.version != Some(setup.version) {
            self.learn(setup, scope).await?;
        }
        let describe = |(index, it): (usize, &Attempt)| {
            let line = Some(&it.line).filter(|line| index == 0 || attempts[index - 1].line != **line);
            let seconds = it.limit.as_secs_f32();
            json!({"line": line, "seconds": seconds, "patches": it.patches, "excerpt": it.excerpt, "record": it.record})
        };
        let limit = PATIENCE + attempts.iter().map(|it| it.limit).sum::<Duration>();
        let call = make(attempts.iter().enumerate().map(describe).collect()).within(limit);
        Ok(self.gdb.python(call, scope).await?)
    }

    async fn learn(&mut self, setup: &Setup, scope: &Scope) -> Result<()> {
        let reset = format!("cd / && exec {} -c 'exec true'", quote(self.sandbox.start_shell()));
        self.gdb.python(begin(hex(setup.trap), reset), scope).await?;
        for (module, addresses) in &setup.traps {
            for some in addresses.chunks(TRAPS_A_CALL) {
                self.gdb.python(add_traps(module, some), scope).await?;
            }
        }
        for piece in setup.expected.chunks(BYTES_A_CALL) {
            self.gdb.python(add_expected(BASE64_STANDARD.encode(piece)), scope).await?;
        }
        self.version = Some(setup.version);
        Ok(())
    }
}
