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
/// Where `time_box.sh` keeps its output.
const FOLDER: &str = r#""${TMPDIR:-/tmp}/backtrail-output-$1""#;

#[derive(Debug, PartialEq)]
pub struct Spared {
    mark: String,
    sudo: bool,
    pids: Vec<u32>,
    /// The folder with what it prints, unless it has closed its output.
    output: Option<String>,
}

impl Spared {
    /// `None` when it has ended after all.
    pub(super) async fn find(
        mark: &str,
        sudo: bool,
        target: &Executor,
        scope: &Scope,
    ) -> Result<Option<Self>> {
        let script = format!("{LIST}; ls -d {FOLDER}");
        let listed = target.run(Command::script(&script, &[mark]).sudo(sudo).quiet(), scope).await?;
        let listed = listed.stdout_text();
        let output = listed.lines().find(|line| line.ends_with(mark)).map(String::from);
        let mut pids: Vec<u32> = listed.lines().filter_map(|line| line.parse().ok()).collect();
        pids.sort_unstable();
        Ok((!pids.is_empty()).then(|| Self { mark: mark.into(), sudo, pids, output }))
    }

    pub fn pids(&self) -> &[u32] {
        &self.pids
    }

    pub async fn end(&self, target: &Executor, scope: &Scope) -> Result<()> {
        let script = format!(
            r#"for signal in TERM KILL; do pids=$({LIST}); [ "$pids" ] || break; kill -$signal $pids; sleep 1; done
rm -rf {FOLDER}"#
        );
        target.run(Command::script(&script, &[&self.mark]).sudo(self.sudo).quiet(), scope).await.map(drop)
    }
}

impl fmt::Display for Spared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pids: Vec<_> = self.pids.iter().map(u32::to_string).collect();
        write!(f, "runs on as process {}", pids.join(", "))?;
        self.output.iter().try_for_each(|folder| write!(f, ", and prints to the files in {folder}"))
    }
}
