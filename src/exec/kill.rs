//! Signals processes on the target. Closing a channel does not end what runs behind it.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use futures::future::BoxFuture;

use super::{Command, Executor, Output, Stat};
use crate::bus::Scope;
use crate::protocol::event::Actor;

const STEP_TIMEOUT: Duration = Duration::from_secs(5);
/// The pauses between SIGTERM and SIGKILL, after each of which the survivors are counted.
const GRACE_MILLIS: [u64; 5] = [0, 20, 80, 300, 600];
const LIST_PROCESSES: &str = "cat /proc/[0-9]*/stat 2>/dev/null";

impl Executor {
    /// Runs even when `scope` is cancelled or the executor is closing.
    pub(super) fn plumb<'a>(
        &'a self,
        script: String,
        sudo: bool,
        scope: &Scope,
    ) -> BoxFuture<'a, Result<Output>> {
        let scope = scope.bus.scope(Actor::System);
        Box::pin(async move {
            let command =
                Command::shell(script).sudo(sudo).quiet().timeout(STEP_TIMEOUT).max_output(16 << 20);
            let run = async {
                let launch = self.launch(&command, &scope).await?;
                self.execute(command, launch, &scope).await
            };
            // Shorter than the command's own, whose expiry would start a kill of the kill.
            tokio::time::timeout(STEP_TIMEOUT - Duration::from_millis(100), run).await?
        })
    }

    /// Ends the session that `leader` leads and all that descends from it: SIGTERM, then SIGKILL.
    pub async fn kill_tree(&self, leader: u32, sudo: bool, scope: &Scope) {
        // To kill(1), -1 and 0 mean every process and its own group.
        if leader < 2 {
            return;
        }
        let mut tree = BTreeSet::from([leader]);
        let mut step = async |action: &str| {
            let output = self.plumb(format!("{action}{LIST_PROCESSES}"), sudo, scope).await.ok()?;
            // Without /proc, only the process group can be reached.
            if !output.stdout.is_empty() {
                tree = living_tree(&output.stdout_text(), leader, &tree);
            }
            (!tree.is_empty()).then(|| tree.iter().map(|pid| format!(" {pid}")).collect::<String>())
        };
        let kill = |signal: &str, pids: &str| format!("kill -{signal} -{leader}{pids} 2>/dev/null; ");
        let Some(mut pids) = step("").await else { return };
        let mut action = kill("TERM", &pids) + &kill("CONT", &pids);
        for pause in GRACE_MILLIS {
            tokio::time::sleep(Duration::from_millis(pause)).await;
            let Some(left) = step(&std::mem::take(&mut action)).await else { return };
            pids = left;
        }
        step(&kill("KILL", &pids)).await;
    }

    /// Ends a shell, and spares what it left running. sshd keeps a channel's slot until then.
    pub(super) fn retire(&self, shell: u32, scope: &Scope) {
        let (executor, scope) = (self.clone(), scope.clone());
        self.0.tasks.spawn(async move { executor.plumb(format!("kill -KILL {shell}"), false, &scope).await });
    }
}

/// Those in `leader`'s session or among the `known`, and their descendants. Zombies are left out.
fn living_tree(stats: &str, leader: u32, known: &BTreeSet<u32>) -> BTreeSet<u32> {
    let processes: Vec<_> = stats.lines().filter_map(Stat::parse).filter(|stat| stat.state != 'Z').collect();
    let mut tree = BTreeSet::new();
    loop {
        let before = tree.len();
        for &Stat { pid, parent, group, session, .. } in &processes {
            if group == leader || session == leader || known.contains(&pid) || tree.contains(&parent) {
                tree.insert(pid);
            }
        }
        if tree.len() == before {
            return tree;
        }
    }
}
