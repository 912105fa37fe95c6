//! A program under a gdb, which triage may read and let run.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::Mutex;

use super::post_mortem;
use crate::bus::Scope;
use crate::gdb::mi::{Batch, StopReason};
use crate::gdb::{Debugger, Halt, Move, Phase};
use crate::program::own::is_own_code;
use crate::program::shift::Shift;
use crate::protocol::debug::Frame;
use crate::run::build::Project;
use crate::run::timeline::is_fatal;
use crate::text::file_name;
use crate::triage::probe::{Cache, GdbProbe, Probe};
use crate::triage::scene::{Scene, calls};

const MAX_LIBRARY_FRAMES: u32 = 24;

#[derive(Clone)]
pub struct Debuggee {
    pub gdb: Arc<Debugger>,
    pub scope: Scope,
    pub cache: Arc<Cache>,
    /// For a service, the process whose output is in the journal.
    pub logs_as: Option<u32>,
    pub projects: Arc<Mutex<HashMap<String, Arc<Project>>>>,
}

impl Debuggee {
    pub fn new(gdb: Arc<Debugger>, scope: &Scope) -> Self {
        Self { gdb, scope: scope.clone(), cache: Arc::default(), logs_as: None, projects: Arc::default() }
    }

    pub fn probe(&self) -> Arc<dyn Probe> {
        GdbProbe::shared(&self.gdb, &self.cache, Shift::default(), &self.scope)
    }

    pub async fn scene(&self, thread: Option<u32>) -> Result<Scene> {
        Scene::take(&self.probe(), thread.unwrap_or(1)).await
    }

    /// Readies gdb for a look at this stop.
    pub async fn settle_at(&self, phase: &Phase) -> Result<()> {
        if let Phase::Stopped(halt) = phase
            && self.gdb.has_deferred_library_info()
            && !self.is_plain(halt).await?
        {
            self.gdb.read_library_info(&self.scope).await;
        }
        Ok(())
    }

    /// Whether the debug info of libraries would add nothing: the user's own code has faulted, or has asked by name
    /// for the routine that has, or for the abort, the throw or the exit.
    async fn is_plain(&self, halt: &Halt) -> Result<bool> {
        if !matches!(halt.reason, StopReason::Breakpoint { .. }) && halt.reason.signal() != Some("SIGABRT") {
            let is_own = is_fatal(&halt.reason) && halt.frame.as_ref().is_some_and(is_own_code);
            return Ok(
                is_own || halt.reason.signal() == Some("SIGSEGV") && self.is_in_string_routine(halt).await?
            );
        }
        let frames = self.probe().frames(&[halt.thread.unwrap_or(1)], MAX_LIBRARY_FRAMES).await?.concat();
        let Some(own) = frames.iter().position(is_own_code) else { return Ok(false) };
        let is_allocator = |frame: &Frame| ["alloc", "free"].iter().any(|it| frame.function.contains(it));
        Ok(frames[..own].last().is_none_or(|callee| callee.function != "??")
            && !frames[..own].iter().any(is_allocator))
    }

    async fn is_in_string_routine(&self, halt: &Halt) -> Result<bool> {
        let scene = self.scene(halt.thread).await?;
        if scene.own() != Some(1) || !file_name(scene.module(scene.pc())).starts_with("libc.so") {
            return Ok(false);
        }
        let callee = calls::callee(&scene, 1).await?.unwrap_or_default();
        Ok(callee.starts_with("str") || callee.starts_with("mem"))
    }

    /// How the program at this path on the target is built. It is found out once.
    pub async fn project(&self, program: &str, build: Option<&str>) -> Result<Arc<Project>> {
        let mut projects = self.projects.lock().await;
        if !projects.contains_key(program) {
            let found = Project::find(&self.gdb.target().outside(), program, build, &self.scope).await?;
            projects.insert(program.into(), Arc::new(found));
        }
        Ok(projects[program].clone())
    }

    pub async fn ask<B: Batch>(&self, batch: B) -> Result<B::Replies> {
        Ok(self.gdb.batch(batch, &self.scope).await?)
    }

    /// What the program has printed so far.
    pub async fn output(&self) -> Result<String> {
        if let Some(pid) = self.logs_as {
            return post_mortem::journal(self.gdb.target(), pid, &self.scope).await;
        }
        self.gdb.await_output(&self.scope).await;
        Ok(self.gdb.program_output())
    }

    /// Lets it run for `time`. Gives whether it was then paused, and had not stopped for a reason of its own.
    pub async fn run_for(&self, time: Duration) -> Result<bool> {
        self.gdb.resume(Move::Continue, &self.scope).await?;
        self.pause_after(time).await
    }

    pub async fn pause_after(&self, time: Duration) -> Result<bool> {
        if !self.gdb.wait(time, &self.scope).await?.is_running() {
            return Ok(false);
        }
        let phase = self.gdb.interrupt(&self.scope).await?;
        Ok(matches!(phase, Phase::Stopped(halt) if halt.reason == StopReason::Interrupted))
    }
}
