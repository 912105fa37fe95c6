//! The processes that a watched program forks, and which of them gdb lets run.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::probe::{At, Probe, console};
use crate::gdb::Halt;
use crate::gdb::mi::Value;

const FORK_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Family {
    /// For each child, by its id, which of its parent's forks made it, after the same for its ancestors.
    lineages: HashMap<u32, Vec<u32>>,
    after_exec: HashSet<u32>,
    forked_at: Option<Instant>,
    /// The child of a `vfork`, until its `exec` or its end.
    vforked: Option<u32>,
    runs_alone: bool,
}

/// gdb's number for the thread's process, which counts the forks, and its id.
pub async fn process_of(probe: &Probe, thread: u32) -> Result<(u32, Option<u32>)> {
    let number = probe.number(At { thread, level: 0 }, "$_inferior").await?.unwrap_or(1) as u32;
    let groups = probe.ask("-list-thread-groups").await?;
    let group = groups["groups"].items().iter().find(|group| group["id"].str() == format!("i{number}"));
    Ok((number, group.and_then(|group| group["pid"].number())))
}

impl Family {
    pub fn forks(&self) -> u64 {
        self.lineages.len() as u64
    }

    /// The process's lineage, and whether it or an ancestor has replaced its program.
    pub fn descent(&self, pid: u32) -> (Vec<u32>, bool) {
        (self.lineages.get(&pid).cloned().unwrap_or_default(), self.after_exec.contains(&pid))
    }

    /// A program that forks is left to stop at its next fork, since its children come and go under a sampling.
    pub fn forks_on_for(&self) -> Duration {
        self.forked_at.map_or(Duration::ZERO, |at| FORK_PATIENCE.saturating_sub(at.elapsed()))
    }

    pub async fn note(&mut self, probe: &Probe, halt: &Halt) -> Result<()> {
        let thread = halt.stop.thread.unwrap_or(1);
        if let Some(child) = halt.record["newpid"].number() {
            self.forked_at = Some(Instant::now());
            self.vforked = (halt.stop.reason == "vfork").then_some(child);
            let (parent, is_after_exec) = self.descent(process_of(probe, thread).await?.1.unwrap_or(0));
            let elders = self.lineages.values().filter(|other| other[..other.len() - 1] == parent).count();
            self.lineages.insert(child, [parent, vec![elders as u32 + 1]].concat());
            self.after_exec.extend(is_after_exec.then_some(child));
        } else if halt.stop.reason == "exec" {
            self.vforked = None;
            self.after_exec.extend(process_of(probe, thread).await?.1);
        }
        Ok(())
    }

    /// A parent that waits in `vfork` cannot be stopped, and gdb 13 would wait for it for ever. So its child runs
    /// alone.
    pub async fn steer(&mut self, probe: &Probe) -> Result<()> {
        if self.runs_alone != self.vforked.is_some() {
            self.runs_alone = self.vforked.is_some();
            let (all, follow) = if self.runs_alone { ("off", "child") } else { ("on", "parent") };
            let commands =
                [format!("-gdb-set schedule-multiple {all}"), format!("-gdb-set follow-fork-mode {follow}")];
            probe.ask_all(&commands).await?;
        }
        Ok(())
    }

    /// After a process's end, selects the one to go on with. False if none is left.
    pub async fn select_survivor(&mut self, probe: &Probe, groups: &[Value]) -> Result<bool> {
        let vforked = self.vforked.and_then(|pid| groups.iter().find(|it| it["pid"].number() == Some(pid)));
        if let Some(group) = vforked {
            probe.ask(console(&format!("inferior {}", group["id"].str().trim_start_matches('i')))).await?;
            return Ok(true);
        }
        self.vforked = None;
        // `-thread-info` fails while another process has ended and gdb has not yet told.
        let listed = probe.ask("-thread-list-ids").await?;
        let mut threads: Vec<u32> = listed["thread-ids"].values().filter_map(|id| id.number()).collect();
        threads.sort_unstable();
        for thread in &threads {
            if probe.ask(format!("-thread-select {thread}")).await?["new-thread-id"].is_present() {
                break;
            }
        }
        Ok(!threads.is_empty())
    }
}
