//! The program's standard input, kept in a file on the target so that every rerun reads the same.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::task::JoinHandle;

use crate::bus::Scope;
use crate::exec::{Command, Executor, Reader};
use crate::run::Scratch;

const MAX_INPUT_BYTES: u64 = 256 << 20;
const MAX_TEXT_BYTES: usize = 16 << 10;
/// A stream that has not ended by then is passed on as it comes.
const STREAM_PATIENCE: Duration = Duration::from_millis(100);

pub enum Stdin {
    /// Short enough to go into a tool call, and so into the recording's check.
    Text(String),
    Stored(Input),
}

pub struct Input {
    folder: Scratch,
    feeder: Option<JoinHandle<()>>,
}

impl Input {
    pub async fn of_bytes(target: &Executor, bytes: Vec<u8>, scope: &Scope) -> Result<Self> {
        let input = Self { folder: Scratch::new(target, scope).await?, feeder: None };
        let write = Command::script(r#"cat >"$1""#, &[&input.path()]).stdin(bytes).quiet();
        target.run(write, scope).await?.checked().context("Cannot store the program's input")?;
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
        target.run(Command::script(r#"mkfifo "$1.live""#, &[&path]).quiet(), scope).await?.checked()?;
        let tee = Command::script(r#"exec tee "$1" >"$1.live""#, &[&path]).quiet();
        let mut tee = target.spawn(tee, scope).await?;
        input.feeder = Some(tokio::spawn(async move {
            let _ = tee.stdin.write_all(&start).await;
            let _ = tokio::io::copy(&mut stream, &mut tee.stdin).await;
            let _ = tee.stdin.shutdown().await;
        }));
        Ok(Stdin::Stored(input))
    }

    pub fn path(&self) -> String {
        format!("{}/input", self.folder.path())
    }

    /// What the first run reads in place of `path`: a stream that is still open comes through a pipe.
    pub async fn first_path(target: &Executor, path: &str, scope: &Scope) -> Result<String> {
        let live = format!("{path}.live");
        let is_streamed = Scratch::holds(path)
            && target.run(Command::program(["test", "-p", &live]).quiet(), scope).await?.success();
        Ok(if is_streamed { live } else { path.into() })
    }

    pub async fn remove(self) {
        self.feeder.into_iter().for_each(|feeder| feeder.abort());
        self.folder.remove().await;
    }
}
