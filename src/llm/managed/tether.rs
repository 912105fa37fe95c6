//! A child process that cannot outlive backtrail, even when backtrail is killed.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::process::{Child, ChildStdin, Command};

use crate::text::printable;

/// Leaves a watcher on backtrail's pipe, and becomes the program. When the pipe closes, however that
/// comes about, the watcher sends `$0` to their process group.
const WATCHER: &str = r#"exec 3<&0
(read -r _ <&3; kill -s "$0" 0) >/dev/null 2>&1 &
exec "$@" </dev/null 3<&-"#;
const RUN_LIMIT: Duration = Duration::from_secs(3600);
const TAIL_BYTES: u64 = 2000;
const TAIL_LINES: usize = 6;

pub(super) struct Tethered {
    child: Child,
    pipe: Option<ChildStdin>,
    log: File,
}

impl Tethered {
    /// For a program that should get the chance to tidy up.
    pub fn command(program: &Path) -> Command {
        Self::command_ended_by("TERM", program)
    }

    pub fn command_ended_by(signal: &str, program: &Path) -> Command {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", WATCHER, signal]).arg(program).process_group(0).stdin(Stdio::piped());
        command
    }

    /// Its output goes to `log`, which must be open for reading and appending.
    pub fn spawn(command: &mut Command, log: File) -> Result<Self> {
        let mut child = command
            .stdout(log.try_clone()?)
            .stderr(log.try_clone()?)
            .spawn()
            .context("cannot run /bin/sh")?;
        Ok(Self { pipe: child.stdin.take(), child, log })
    }

    /// Runs to the end. A failure has the last lines of the output.
    pub async fn run(command: &mut Command) -> Result<()> {
        let mut process = Self::spawn(command, tempfile::tempfile()?)?;
        let status =
            tokio::time::timeout(RUN_LIMIT, process.wait()).await.context("it ran for an hour")??;
        if !status.success() {
            bail!("{}", process.last_words(status));
        }
        Ok(())
    }

    pub async fn wait(&mut self) -> Result<ExitStatus> {
        Ok(self.child.wait().await?)
    }

    pub async fn stop(mut self) {
        self.pipe = None;
        let _ = tokio::time::timeout(Duration::from_secs(5), self.child.wait()).await;
    }

    pub fn last_words(&mut self, status: ExitStatus) -> String {
        let mut tail = Vec::new();
        let length = self.log.metadata().map_or(0, |it| it.len());
        let start = SeekFrom::Start(length.saturating_sub(TAIL_BYTES));
        let _ = self.log.seek(start).and_then(|_| self.log.read_to_end(&mut tail));
        let tail = printable(&String::from_utf8_lossy(&tail)).into_owned();
        let lines: Vec<_> = tail.lines().filter(|line| !line.trim().is_empty()).collect();
        format!("it ended ({status}):\n{}", lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n"))
    }
}
