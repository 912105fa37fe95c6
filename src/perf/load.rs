//! Reads a profile from a file, as a stream. Symbols are resolved by the perf of the machine that has it.

use std::fs::File;
use std::io::{Cursor, Read, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use tokio::io::AsyncReadExt;

use super::data_file::{self, HEAD_BYTES, Kind};
use super::install::Install;
use super::parallel;
use super::parallel::PIECE_BYTES;
use super::workload::complaint;
use crate::bus::Scope;
use crate::exec::{Command, Executor, Process};
use crate::profile::read::{Detail, Folding, Problem, Reader};
use crate::profile::units::size;

/// perf sorts samples and loads symbols before it prints, which takes minutes on a slow board.
const SILENCE_LIMIT: Duration = Duration::from_secs(600);
const PROGRESS_PERIOD: Duration = Duration::from_millis(250);

/// A file on a target, as it was when it was looked at.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Stamp {
    pub target: String,
    pub path: String,
    pub kind: Kind,
    size: u64,
    modified: u64,
    head: Vec<u8>,
}

/// Also gives the file's age in seconds.
pub(super) async fn look(path: &str, executor: &Executor, scope: &Scope) -> Result<(Stamp, u64)> {
    let path = executor.absolute(path, scope).await?;
    let script = format!(r#"echo $(wc -c <"$1") $(date -r "$1" +%s) $(date +%s); head -c {HEAD_BYTES} "$1""#);
    let output = executor.run(Command::reading(&path, &script).quiet(), scope).await?.checked()?;
    let mut parts = output.stdout.splitn(2, |&byte| byte == b'\n');
    let figures = String::from_utf8_lossy(parts.next().unwrap_or_default());
    let mut figures = figures.split(' ').map(|figure| figure.parse().unwrap_or(0));
    let [size, modified, now]: [u64; 3] = std::array::from_fn(|_| figures.next().unwrap_or(0));
    let head = parts.next().unwrap_or_default().to_vec();
    let kind = data_file::kind(&path, &head, size)?;
    Ok((
        Stamp { target: executor.name().into(), path, kind, size, modified, head },
        now.saturating_sub(modified),
    ))
}

pub(super) async fn from_target(
    file: &Stamp,
    sudo: bool,
    executor: &Executor,
    scope: &Scope,
) -> Result<Folding> {
    let command = match file.kind {
        Kind::PerfData => {
            Install::probe(executor, scope).await?;
            // perf is slow to find inlined frames, and names them badly. `-f` allows another user's file.
            let options = ["-f", "--no-inline", "--show-mmap-events", "--show-lost-events"];
            Command::program(
                [&["env", "DEBUGINFOD_URLS=", "perf", "script", "-i", &file.path], &options[..]].concat(),
            )
        }
        Kind::Gzip => Command::program(["gzip", "-dc", &file.path]),
        Kind::Text => Command::program(["cat", &file.path]),
    };
    let mut reader = Reader::new(Detail::Addresses);
    let feed = |piece: &[u8]| reader.feed(piece).map_err(|problem| named(&file.path, problem));
    let process = executor.spawn(command.sudo(sudo), scope).await?;
    let control = process.control.clone();
    drain(process, "Reading the profile", feed, scope).await?;
    let folding = reader.finish();
    if let Err(error) = control.succeeded().await {
        bail!(
            "{} cannot be read to its end, so it may be cut off or damaged: {}\nCopy or record it again.",
            file.path,
            complaint(&error.to_string())
        );
    }
    folding.map_err(|problem| match problem {
        Problem::Empty | Problem::NoSamples if file.kind == Kind::PerfData => anyhow!(
            "{} holds no samples: the program ended at once, or only waited. To see what it waits for, \
             record with the clock `wall`. Otherwise record while it is busy, or at a higher frequency.",
            file.path
        ),
        problem => named(&file.path, problem),
    })
}

/// Hands all of a process's output to `take`, and shows how much has come. On an error the process is ended.
pub(super) async fn drain(
    mut process: Process,
    task: &str,
    mut take: impl FnMut(&[u8]) -> Result<()>,
    scope: &Scope,
) -> Result<()> {
    let progress = scope.progress(task);
    let (mut piece, mut total, mut shown) = (vec![0; PIECE_BYTES], 0, Instant::now());
    let outcome = async {
        loop {
            let read = tokio::time::timeout(SILENCE_LIMIT, process.stdout.read(&mut piece));
            let length =
                scope.cancellable(read).await?.context("The target sent nothing for ten minutes")??;
            if length == 0 {
                return Ok(());
            }
            take(&piece[..length])?;
            total += length as u64;
            if shown.elapsed() >= PROGRESS_PERIOD {
                shown = Instant::now();
                progress.update(size(total), None, None);
            }
        }
    };
    let outcome = outcome.await;
    if outcome.is_err() {
        process.control.kill().await;
    }
    outcome
}

/// Copies a process's output to a file on this machine, which appears only when it is whole.
pub(super) async fn download(command: Command, to: &Path, executor: &Executor, scope: &Scope) -> Result<()> {
    let cannot = || format!("Cannot write {}", to.display());
    let mut file = tempfile::NamedTempFile::new_in(to.parent().with_context(cannot)?).with_context(cannot)?;
    let process = executor.spawn(command, scope).await?;
    let control = process.control.clone();
    drain(process, "Fetching", |piece| file.write_all(piece).with_context(cannot), scope).await?;
    control.succeeded().await?;
    file.persist(to).map(drop).with_context(cannot)
}

/// Folds a text file on this machine, or standard input for `-`. A perf.data gives `None`: it needs perf.
pub fn from_host(path: &Path, detail: Detail) -> Result<Option<Folding>> {
    let is_stdin = path == Path::new("-");
    let name = if is_stdin { "Standard input".into() } else { path.display().to_string() };
    let cannot = || format!("cannot read {name}");
    let (mut input, size): (Box<dyn Read>, _) = if is_stdin {
        (Box::new(std::io::stdin().lock()), None)
    } else {
        let file = File::open(path).with_context(cannot)?;
        let size = file.metadata().ok().filter(|it| it.is_file()).map(|it| it.len());
        (Box::new(file), size)
    };
    let mut head = Vec::new();
    input.by_ref().take(HEAD_BYTES as u64).read_to_end(&mut head).with_context(cannot)?;
    let kind = data_file::kind(&name, &head, size.unwrap_or(u64::MAX))?;
    if kind == Kind::Text
        && let Some(size) = size
        && let Some(folding) = parallel::fold(&File::open(path).with_context(cannot)?, size, detail)
    {
        return Ok(Some(folding));
    }
    let input = Read::chain(Cursor::new(head), input);
    let mut input: Box<dyn Read> = match kind {
        Kind::PerfData if size.is_some() => return Ok(None),
        Kind::PerfData => {
            bail!("perf.data cannot come through a pipe. Name the file, or pipe `perf script`.")
        }
        Kind::Gzip => Box::new(flate2::read::MultiGzDecoder::new(input)),
        Kind::Text => Box::new(input),
    };
    let (mut reader, mut piece) = (Reader::new(detail), vec![0; PIECE_BYTES]);
    loop {
        match input.read(&mut piece) {
            Ok(0) => return reader.finish().map(Some).map_err(|problem| named(&name, problem)),
            Ok(length) => reader.feed(&piece[..length]).map_err(|problem| named(&name, problem))?,
            Err(error) if kind == Kind::Gzip => {
                bail!("{name} is cut off or damaged: {error}. Copy it again.")
            }
            Err(error) => return Err(error).with_context(cannot),
        }
    }
}

fn named(file: &str, problem: Problem) -> anyhow::Error {
    anyhow!("{file} {problem}.")
}
