//! The program's standard input, kept in a file on the target so that every rerun reads the same.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::task::JoinHandle;

use crate::bus::Scope;
use crate::exec::{Command, Executor, Reader};

const MAX_INPUT_BYTES: u64 = 256 << 20;
const MAX_TEXT_BYTES: usize = 16 << 10;
/// A stream that has not ended by then is passed on as it comes.
const STREAM_PATIENCE: Duration = Duration::from_millis(100);

pub enum Stdin {
    /// Short enough to go into a tool call, and so into the recording's check.
    Text(String),
    Stored(Input),
}

/// A folder on the target, until `remove`.
pub struct Input {
    target: Executor,
    folder: String,
    feeder: Option<JoinHandle<()>>,
}

impl Input {
    async fn new(target: &Executor, scope: &Scope) -> Result<Self> {
        let make = Command::shell(r#"mktemp -d "${TMPDIR:-/tmp}/backtrail-input.XXXXXX""#).quiet();
        let made = target
            .run(make, scope)
            .await?
            .checked()
            .context("Cannot make a folder for the program's input")?;
        Ok(Self { target: target.clone(), folder: made.stdout_text().trim_end().into(), feeder: None })
    }

    pub async fn of_bytes(target: &Executor, bytes: Vec<u8>, scope: &Scope) -> Result<Self> {
        let input = Self::new(target, scope).await?;
        let write = Command::script(r#"cat >"$1""#, &[&input.path()]).stdin(bytes).quiet();
        if let Err(error) = target.run(write, scope).await.and_then(|output| output.checked()) {
            input.remove(scope).await;
            return Err(error.context("Cannot store the program's input"));
        }
        Ok(input)
    }

    /// `is_file` tells that the stream has an end that is worth waiting for.
    pub async fn of_stream(target: &Executor, stream: Reader, is_file: bool, scope: &Scope) -> Result<Stdin> {
        let mut stream = stream.take(MAX_INPUT_BYTES + 1);
        let mut start = Vec::new();
        let read_all = async {
            while stream.read_buf(&mut start).await? > 0 {}
            anyhow::Ok(())
        };
        let patience = if is_file { Duration::MAX } else { STREAM_PATIENCE };
        if let Ok(read) = scope.cancellable(tokio::time::timeout(patience, read_all)).await? {
            read.context("Cannot read standard input")?;
            ensure!(
                start.len() as u64 <= MAX_INPUT_BYTES,
                "The input is over the limit of 256 MiB. Use --stdin FILE."
            );
            return match str::from_utf8(&start) {
                Ok(text) if text.len() <= MAX_TEXT_BYTES => Ok(Stdin::Text(text.into())),
                _ => Self::of_bytes(target, start, scope).await.map(Stdin::Stored),
            };
        }
        let mut input = Self::of_bytes(target, Vec::new(), scope).await?;
        let path = input.path();
        let start_tee = async {
            target.run(Command::script(r#"mkfifo "$1.live""#, &[&path]).quiet(), scope).await?.checked()?;
            target.spawn(Command::script(r#"exec tee "$1" >"$1.live""#, &[&path]).quiet(), scope).await
        };
        let mut tee = match start_tee.await {
            Ok(tee) => tee,
            Err(error) => {
                input.remove(scope).await;
                return Err(error);
            }
        };
        input.feeder = Some(tokio::spawn(async move {
            let _ = tee.stdin.write_all(&start).await;
            let _ = tokio::io::copy(&mut stream, &mut tee.stdin).await;
            let _ = tee.stdin.shutdown().await;
        }));
        Ok(Stdin::Stored(input))
    }

    pub fn path(&self) -> String {
        format!("{}/input", self.folder)
    }

    pub fn is_temporary(path: &str) -> bool {
        path.contains("/backtrail-input.")
    }

    /// What the first run reads in place of `path`: a stream that is still open comes through a pipe.
    pub(super) async fn first_path(target: &Executor, path: &str, scope: &Scope) -> Result<String> {
        let live = format!("{path}.live");
        let is_streamed = Self::is_temporary(path)
            && target.run(Command::program(["test", "-p", &live]).quiet(), scope).await?.success();
        Ok(if is_streamed { live } else { path.into() })
    }

    pub async fn remove(self, scope: &Scope) {
        self.feeder.into_iter().for_each(|feeder| feeder.abort());
        // Opening the pipe frees a writer that no program ever came to read from.
        let remove = Command::script(
            r#"[ ! -p "$1/input.live" ] || : <>"$1/input.live"; rm -r "$1""#,
            &[&self.folder],
        );
        let _ = self.target.run(remove.quiet(), &scope.lasting()).await;
    }
}
