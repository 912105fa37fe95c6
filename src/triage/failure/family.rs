//! The processes that a watched program forks, and which of them gdb lets run.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::debuggee::Debuggee;
use crate::gdb::Halt;
use crate::gdb::mi::{
    Console, EvaluateNumber, ListThreadGroups, ListThreadIds, Request, SelectThread, SetSetting, StopReason,
    ThreadGroup,
};
use crate::run::timeline::Descent;

const FORK_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone, Default)]
struct Member {
    lineage: Vec<Descent>,
    /// Since its start or its last `exec`.
    forks: u32,
}

#[derive(Default)]
pub struct Family {
    /// By process id.
    members: HashMap<u32, Member>,
    pub forks: u64,
    forked_at: Option<Instant>,
    /// The child of a `vfork`, until its `exec` or its end.
    vforked: Option<u32>,
    runs_alone: bool,
    /// A sanitizer has just forked its symbolizer, which is no part of the program.
    has_forked_helper: bool,
    lets_child_go: bool,
}

/// The process that the thread belongs to.
pub async fn process_of(debuggee: &Debuggee, thread: u32) -> Result<ThreadGroup> {
    let questions = (EvaluateNumber("$_inferior".into()).in_thread(thread), ListThreadGroups);
    let (number, groups) = debuggee.gdb.question(questions, &debuggee.scope).await?;
    let number = number.unwrap_or(1) as u32;
    Ok(groups?.into_iter().find(|group| group.id == number).unwrap_or_default())
}

impl Family {
    pub fn lineage(&self, pid: Option<u32>) -> Vec<Descent> {
        pid.and_then(|pid| self.members.get(&pid)).map(|member| member.lineage.clone()).unwrap_or_default()
    }

    /// Whether it still has the memory of its parent.
    pub fn is_vforked(&self, pid: Option<u32>) -> bool {
        pid.is_some() && pid == self.vforked
    }

    /// A program that forks is left to stop at its next fork, since its children come and go under a sampling.
    pub fn forks_on_for(&self) -> Duration {
        self.forked_at.map_or(Duration::ZERO, |at| FORK_PATIENCE.saturating_sub(at.elapsed()))
    }

    pub async fn note(&mut self, debuggee: &Debuggee, halt: &Halt) -> Result<()> {
        self.has_forked_helper = matches!(halt.reason, StopReason::Fork { .. })
            && halt.frame.as_ref().is_some_and(|frame| frame.function.starts_with("__sanitizer::"));
        let child = match halt.reason {
            StopReason::Fork { child } | StopReason::Vfork { child } => Some(child),
            StopReason::Exec { .. } => None,
            _ => return Ok(()),
        };
        let pid = process_of(debuggee, halt.thread.unwrap_or(1)).await?.pid;
        let member = self.members.entry(pid.unwrap_or(0)).or_default();
        self.vforked = child.filter(|_| matches!(halt.reason, StopReason::Vfork { .. }));
        let Some(child) = child else {
            member.lineage.push(Descent::Exec);
            member.forks = 0;
            return Ok(());
        };
        member.forks += 1;
        let lineage = [&member.lineage[..], &[Descent::Fork(member.forks)]].concat();
        self.members.insert(child, Member { lineage, forks: 0 });
        (self.forks, self.forked_at) = (self.forks + 1, Some(Instant::now()));
        Ok(())
    }

    /// A parent that waits in `vfork` cannot be stopped, and gdb 13 would wait for it for ever. So its child runs
    /// alone.
    pub async fn steer(&mut self, debuggee: &Debuggee) -> Result<()> {
        if self.lets_child_go != self.has_forked_helper {
            self.lets_child_go = self.has_forked_helper;
            let detaches = if self.lets_child_go { "on" } else { "off" };
            debuggee.ask(SetSetting("detach-on-fork", detaches.into())).await??;
        }
        if self.runs_alone != self.vforked.is_some() {
            self.runs_alone = self.vforked.is_some();
            let (all, follow) = if self.runs_alone { ("off", "child") } else { ("on", "parent") };
            let settings = [("schedule-multiple", all), ("follow-fork-mode", follow)];
            for set in debuggee.ask(settings.map(|(name, value)| SetSetting(name, value.into()))).await? {
                set?;
            }
        }
        Ok(())
    }

    /// After a process's end, selects the one to go on with. False if none is left.
    pub async fn select_survivor(&mut self, debuggee: &Debuggee, groups: &[ThreadGroup]) -> Result<bool> {
        if let Some(group) = groups.iter().find(|group| group.pid.is_some() && group.pid == self.vforked) {
            debuggee.ask(Console(format!("inferior {}", group.id))).await?.ok();
            return Ok(true);
        }
        self.vforked = None;
        // Listing the threads in full fails while another process has ended and gdb has not yet told.
        let threads = debuggee.ask(ListThreadIds).await?.map(|threads| threads.all).unwrap_or_default();
        for &thread in &threads {
            if debuggee.ask(SelectThread(thread)).await?.is_ok() {
                break;
            }
        }
        Ok(!threads.is_empty())
    }
}
