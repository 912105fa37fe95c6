//! Talks to the shell on the target that owns a sandbox's namespaces.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::sync::Mutex;

use crate::bus::Scope;
use crate::exec::{Command, Control, Executor, Process, Reader, Writer};
use crate::text::{head_and_tail, printable};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(60);
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);
const START: &str =
    r#"cd / && PATH=$PATH:/usr/sbin:/sbin LC_ALL=C exec unshare "$@" -m -n -i --propagation private sh"#;

/// What the keeper's tools said when they failed.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refused(pub String);

/// Dropping it ends its input, and so the sandbox. The same happens when backtrail is killed.
pub struct Keeper {
    pipes: Arc<Mutex<(Writer, BufReader<Reader>)>>,
    control: Control,
}

impl Keeper {
    pub async fn start(target: &Executor, is_privileged: bool, scope: &Scope) -> Result<Self> {
        let command = Command::script(START, if is_privileged { &[] } else { &["-U", "-r"] }).quiet();
        let Process { stdin, stdout, control } = Box::pin(target.spawn(command, scope)).await?;
        Ok(Self { pipes: Arc::new(Mutex::new((stdin, BufReader::new(stdout)))), control })
    }

    pub fn pid(&self) -> u32 {
        self.control.pid()
    }

    /// Runs shell code that answers with one line.
    #[crate::boxed]
    pub async fn ask(&self, code: &str, scope: &Scope) -> Result<String> {
        let (pipes, code) = (self.pipes.clone(), format!("{code}\n"));
        let exchange = async move {
            let (input, output) = &mut *pipes.lock().await;
            // A keeper that has ended shows as the end of its output.
            let _ = input.write_all(code.as_bytes()).await;
            let _ = input.flush().await;
            let mut line = String::new();
            let _ = output.read_line(&mut line).await;
            line
        };
        // It goes on after a cancel, so that the next question does not get this answer.
        let exchange = tokio::spawn(tokio::time::timeout(ANSWER_TIMEOUT, exchange));
        let Ok(line) = scope.cancellable(exchange).await?? else {
            bail!(Refused(format!("the sandbox gave no answer in {} s", ANSWER_TIMEOUT.as_secs())));
        };
        if !["", "failed"].contains(&line.trim()) {
            return Ok(line.trim().into());
        }
        // Its complaint travels apart from its answer, and has arrived for sure only once it has ended.
        let _ = self.pipes.lock().await.0.write_all(b"exit\n").await;
        let _ = tokio::time::timeout(EXIT_TIMEOUT, self.control.wait()).await;
        let complaint = printable(&self.control.stderr_tail()).into_owned();
        let first = complaint.lines().find(|line| !line.trim().is_empty()).unwrap_or("the sandbox has ended");
        bail!(Refused(head_and_tail(first.trim().trim_end_matches('.'), 300).into()))
    }
}
