//! A private folder on the target that nothing can leave behind.

use anyhow::{Context, Result, bail};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use crate::bus::Scope;
use crate::exec::{Command, Control, Executor, Process, Writer};

/// Its input ends when backtrail does, however that happens. Opening a pipe frees a writer that no reader came to.
const JANITOR: &str = r#"trap '' HUP INT TERM PIPE
folder=$(mktemp -d "${TMPDIR:-/tmp}/backtrail-scratch.XXXXXX") && cd "$folder" || exit
folder=$PWD
cd / && printf '%s\n' "$folder"
while read -r _; do :; done
for pipe in "$folder"/*; do [ ! -p "$pipe" ] || : <>"$pipe"; done
rm -rf "$folder" 2>/dev/null || { chmod -R u+rwx "$folder" && rm -rf "$folder"; }"#;
const REMOVAL_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(3);

/// A process on the target removes the folder when this is dropped, or when backtrail is killed or its link is lost.
pub struct Scratch {
    path: String,
    lifeline: Writer,
    janitor: Control,
}

impl Scratch {
    pub async fn new(target: &Executor, scope: &Scope) -> Result<Self> {
        let Process { stdin, stdout, control } =
            Box::pin(target.spawn(Command::shell(JANITOR).quiet(), scope)).await?;
        let mut path = String::new();
        scope.cancellable(BufReader::new(stdout).read_line(&mut path)).await??;
        if !path.starts_with('/') {
            control.succeeded().await.context("Cannot make a scratch folder on the target. Check TMPDIR")?;
            bail!("The target made no scratch folder.");
        }
        Ok(Self { path: path.trim_end_matches('\n').into(), lifeline: stdin, janitor: control })
    }

    pub fn path(&self) -> &str {
        &self.path
    }

    /// Whether `path` lies in such a folder, and so will not be there for a later run.
    pub fn holds(path: &str) -> bool {
        path.contains("/backtrail-scratch.")
    }

    /// A link that drops takes the folder with it.
    pub(super) fn is_gone(&self) -> bool {
        self.janitor.status().is_some()
    }

    /// Like dropping it, but waits until the folder is gone.
    pub async fn remove(self) {
        let Self { mut lifeline, janitor, .. } = self;
        let _ = lifeline.shutdown().await;
        drop(lifeline);
        let _ = tokio::time::timeout(REMOVAL_TIMEOUT, janitor.wait()).await;
    }
}
