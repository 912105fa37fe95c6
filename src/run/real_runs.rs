//! Which runs have happened for real, and what they were seen to do.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex, Weak};

use anyhow::Result;

use super::scratch::Scratch;
use super::watch::{self, Journal};
use crate::bus::{Cancelled, Scope};
use crate::exec::{Executor, lock};
use crate::gdb::{Debugger, Observer, Phase};
use crate::protocol::invocation::Invocation;
use crate::protocol::subject::Subject;

#[derive(Default)]
pub struct RealRuns {
    runs: Mutex<Vec<Arc<RealRun>>>,
    /// Runs that were made inside another, such as one test of a suite.
    parts: Mutex<Vec<(Invocation, Arc<RealRun>)>>,
    /// By target.
    scratch: tokio::sync::Mutex<HashMap<String, Scratch>>,
    /// The person types at the shared gdb's program, which therefore needs backtrail's own terminal.
    pub has_keyboard: AtomicBool,
}

/// All real starts of one program with one set of arguments, folder and variables.
pub struct RealRun {
    target: Executor,
    invocation: Invocation,
    number: usize,
    pub starts: Arc<AtomicU32>,
    /// The record's folder on the target, and the gdb that keeps it.
    watched: Mutex<Option<(String, Weak<Debugger>)>>,
}

impl RealRuns {
    /// `invocation` is resolved. The input is left out, since one stream is stored under several names.
    pub fn of(&self, target: &Executor, invocation: &Invocation) -> Arc<RealRun> {
        let invocation = Invocation { stdin: None, ..invocation.clone() };
        let is_it =
            |(part, whole): &&(_, Arc<RealRun>)| *part == invocation && whole.target.name() == target.name();
        if let Some((_, whole)) = lock(&self.parts).iter().find(is_it) {
            return whole.clone();
        }
        let mut runs = lock(&self.runs);
        let known =
            runs.iter().find(|run| run.target.name() == target.name() && run.invocation == invocation);
        known.cloned().unwrap_or_else(|| {
            let (target, number) = (target.outside(), runs.len());
            let run =
                RealRun { target, invocation, number, starts: Arc::default(), watched: Mutex::default() };
            runs.push(Arc::new(run));
            runs[number].clone()
        })
    }

    pub fn add_part(&self, part: &Invocation, whole: Arc<RealRun>) {
        lock(&self.parts).push((Invocation { stdin: None, ..part.clone() }, whole));
    }

    pub fn count(&self) -> u32 {
        lock(&self.runs).iter().map(|run| run.starts.load(Ordering::Relaxed)).sum()
    }

    /// Counts and watches the starts of what `gdb` has loaded. What cannot be watched still runs, and its footprint
    /// says so.
    pub async fn follow(&self, gdb: &Arc<Debugger>, scope: &Scope) -> Result<()> {
        if gdb.is_contained() {
            return Ok(());
        }
        let is_program = matches!(gdb.subject(), Some(Subject::Program(_)));
        let Some(invocation) = gdb.invocation().filter(|_| is_program) else {
            if gdb.count_starts(None).is_some() {
                watch::end(gdb, scope).await;
            }
            return Ok(());
        };
        let run = self.of(gdb.target(), &invocation);
        gdb.count_starts(Some(run.starts.clone()));
        // Root's record could be neither read nor removed.
        if !gdb.is_native() || gdb.has_sudo() {
            return Ok(());
        }
        let begun = async {
            let folder = format!("{}/{}", self.scratch_on(gdb.target(), scope).await?, run.number);
            let shield = async {
                if !(gdb.is_shared() && self.has_keyboard.load(Ordering::Relaxed)) {
                    // It matters only if the run is let go.
                    let _ = watch::shield_terminal(gdb, scope).await;
                }
            };
            tokio::join!(watch::begin(gdb, &folder, scope), shield).0?;
            anyhow::Ok(folder)
        };
        match begun.await {
            Ok(folder) => *lock(&run.watched) = Some((folder, Arc::downgrade(gdb))),
            Err(error) if error.is::<Cancelled>() => return Err(error),
            Err(_) => *lock(&run.watched) = None,
        }
        Ok(())
    }

    /// The folder that holds the records. It is made on first use.
    pub async fn scratch_on(&self, target: &Executor, scope: &Scope) -> Result<String> {
        let mut all = self.scratch.lock().await;
        if let Some(scratch) = all.get(target.name()).filter(|scratch| !scratch.is_gone()) {
            return Ok(scratch.path().into());
        }
        let scratch = Scratch::new(target, scope).await?;
        let path = scratch.path().to_owned();
        all.insert(target.name().into(), scratch);
        Ok(path)
    }

    pub async fn remove_records(&self) {
        let all = std::mem::take(&mut *self.scratch.lock().await);
        futures::future::join_all(all.into_values().map(Scratch::remove)).await;
    }
}

#[async_trait::async_trait]
impl Observer for RealRuns {
    async fn expecting(&self, target: &Executor, scope: &Scope) {
        // `follow` tries again.
        let _ = self.scratch_on(target, scope).await;
    }

    async fn loaded(&self, gdb: &Arc<Debugger>, scope: &Scope) -> Result<()> {
        self.follow(gdb, scope).await
    }
}

impl RealRun {
    pub fn has_happened(&self) -> bool {
        self.starts.load(Ordering::Relaxed) > 0
    }

    /// Whether the latest start has come to its end or to a signal, so that another would do no more than it did.
    pub fn is_over(&self) -> bool {
        let gdb = lock(&self.watched).as_ref().and_then(|(_, gdb)| gdb.upgrade());
        gdb.is_none_or(|gdb| match gdb.phase() {
            Phase::Stopped(halt) => halt.stop.signal.is_some(),
            phase => !phase.is_running(),
        })
    }

    /// Of the latest start. A run that has not happened has done nothing.
    pub async fn journal(&self, scope: &Scope) -> Result<Journal> {
        let folder = lock(&self.watched).as_ref().map(|(folder, _)| folder.clone());
        match folder {
            _ if !self.has_happened() => Ok(Journal::default()),
            Some(folder) => Journal::read(&self.target, &folder, scope).await,
            None => Ok(Journal::unwatched()),
        }
    }
}
