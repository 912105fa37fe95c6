//! Copies a file of any size from one machine to another.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use super::{Command, Executor, Process, WriteOptions, Written};
use crate::bus::Scope;

/// A transfer may take any time as long as it moves.
const STALL_TIMEOUT: Duration = Duration::from_secs(120);
const PROGRESS_PERIOD: Duration = Duration::from_millis(300);
const BUFFER_BYTES: usize = 64 * 1024;
const MEASURE: &str = r#"wc -c <"$1"; stat -L -c %a "$1" 2>/dev/null || if [ -x "$1" ]; then echo 755; fi"#;

#[derive(Clone, Copy)]
pub struct Endpoint<'a> {
    pub executor: &'a Executor,
    pub path: &'a str,
    pub sudo: bool,
}

/// Gives the size. The destination changes only when all has arrived. A new one gets the source's mode.
pub async fn transfer(from: Endpoint<'_>, to: Endpoint<'_>, scope: &Scope) -> Result<(u64, Written)> {
    let source = from.executor.absolute(from.path, scope).await?;
    let measured =
        from.executor.run(Command::reading(&source, MEASURE).sudo(from.sudo).quiet(), scope).await?;
    let measured = measured.checked()?.stdout_text().into_owned();
    let mut words = measured.split_whitespace();
    let size: u64 = words.next().and_then(|size| size.parse().ok()).context("The file's size is unknown.")?;
    let mode = words.next().and_then(|mode| u32::from_str_radix(mode, 8).ok()).map(|mode| mode & 0o777);

    let options = WriteOptions { append: false, sudo: to.sudo, mode };
    let write = Command::writing(&to.executor.absolute(to.path, scope).await?, size, options)?;
    // A log that grows meanwhile is copied as it was.
    let read = Command::program(["head", "-c", &size.to_string(), &source]).sudo(from.sudo);
    let writer = to.executor.spawn(write, scope).await?;
    let reader = from.executor.spawn(read, scope).await?;
    let source_control = reader.control.clone();
    let copied = scope.cancellable(pump(reader, writer, size, &source, scope)).await;
    if !matches!(copied, Ok(Ok(_))) {
        source_control.kill().await;
    }
    Ok((size, copied??))
}

async fn pump(reader: Process, writer: Process, size: u64, name: &str, scope: &Scope) -> Result<Written> {
    let stalled = |_| anyhow!("The copy of {name} stood still for two minutes, and was given up.");
    let Process { stdin: mut sink, stdout: mut report, control } = writer;
    let mut source = BufReader::with_capacity(BUFFER_BYTES, reader.stdout);
    let (mut done, mut shown_at, mut progress) = (0, Instant::now(), None);
    loop {
        let data = tokio::time::timeout(STALL_TIMEOUT, source.fill_buf()).await.map_err(stalled)??;
        let count = data.len();
        if count == 0 {
            tokio::time::timeout(STALL_TIMEOUT, reader.control.succeeded()).await.map_err(stalled)??;
            break;
        }
        // A writer that has gone says why below.
        if tokio::time::timeout(STALL_TIMEOUT, sink.write_all(data)).await.map_err(stalled)?.is_err() {
            break;
        }
        source.consume(count);
        done += count as u64;
        if shown_at.elapsed() > PROGRESS_PERIOD {
            shown_at = Instant::now();
            progress.get_or_insert_with(|| scope.progress(format!("Copying {name}"))).update(
                "",
                Some(done),
                Some(size),
            );
        }
    }
    drop(sink);
    tokio::time::timeout(STALL_TIMEOUT, control.succeeded()).await.map_err(stalled)??;
    let mut how = Vec::new();
    tokio::io::copy(&mut report, &mut how).await?;
    Ok(Written::parse(&how))
}
