//! A program that outlasts its measurement, and is left to finish its work.

use std::fmt;

use anyhow::Result;

use crate::bus::Scope;
use crate::exec::{Command, Executor};

/// Stands between perf and the program, since perf ends its own child when it stops. See `time_box.sh`.
pub(super) const SPARE: &str =
    r#"BACKTRAIL_PERF_RUN=spared-$BACKTRAIL_PERF_RUN "$@" >&5 2>&6 5>&- 6>&- 9>&-; exit $?"#;

/// Prints the processes with the mark `$1`. An id alone could be another process's by now.
const LIST: &str = r#"grep -ls "BACKTRAIL_PERF_RUN=spared-$1" /proc/[0-9]*/environ | cut -d / -f 3"#;

#[derive(Debug, PartialEq)]
pub struct Spared {
    mark: String,
    sudo: bool,
    pids: Vec<u32>,
}

impl Spared {
    /// `None` when it has ended after all.
    pub(super) async fn find(
        mark: &str,
        sudo: bool,
        target: &Executor,
        scope: &Scope,
    ) -> Result<Option<Self>> {
        let listed = target.run(Command::script(LIST, &[mark]).sudo(sudo).quiet(), scope).await?;
        let mut pids: Vec<u32> = listed.stdout_text().lines().filter_map(|line| line.parse().ok()).collect();
        pids.sort_unstable();
        Ok((!pids.is_empty()).then(|| Self { mark: mark.into(), sudo, pids }))
    }

    pub fn pids(&self) -> &[u32] {
        &self.pids
    }

    pub async fn end(&self, target: &Executor, scope: &Scope) -> Result<()> {
        let script = format!(
            r#"for signal in TERM KILL; do pids=$({LIST}); [ "$pids" ] || break; kill -$signal $pids; sleep 1; done"#
        );
        target.run(Command::script(&script, &[&self.mark]).sudo(self.sudo).quiet(), scope).await.map(drop)
    }
}

impl fmt::Display for Spared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pids: Vec<_> = self.pids.iter().map(u32::to_string).collect();
        write!(f, "runs on as process {}", pids.join(", "))
    }
}
