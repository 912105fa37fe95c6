//! Source files. What a pane shows is stored in the recording.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Result, anyhow};
use tokio::sync::watch;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::excerpt;
use super::status::Status;
use crate::bus::{Cancelled, Scope};
use crate::config::Settings;
use crate::exec::{Command, Executor, lock};
use crate::protocol::debug::{DebugEvent, Frame, SourceText};
use crate::text::{self, Lines};

const MAX_SOURCE_BYTES: usize = 16 << 20;
const LOCAL_READ_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Source {
    lines: Arc<Lines>,
    /// In seconds since 1970.
    pub modified: Option<u64>,
}

impl Source {
    fn new(text: String, modified: Option<u64>) -> Self {
        Self { lines: Arc::new(Lines::new(text)), modified }
    }

    pub fn text(&self) -> &str {
        self.lines.text()
    }

    /// Counted from 1.
    pub fn line(&self, number: u32) -> Option<&str> {
        self.lines.get((number as usize).checked_sub(1)?)
    }
}

pub struct Sources {
    /// By path. An error says why the file could not be read.
    known: Mutex<HashMap<String, Result<Arc<Source>, String>>>,
    /// Where a file is looked for: where gdb runs, on this machine, and where the program runs.
    machines: Vec<Executor>,
    settings: Arc<Settings>,
    status: watch::Receiver<Status>,
    /// Nothing is recorded once it is cancelled.
    scope: Scope,
    is_shared: bool,
}

impl Sources {
    pub(super) fn new(
        machines: [&Executor; 3],
        settings: Arc<Settings>,
        status: watch::Receiver<Status>,
        scope: &Scope,
        is_shared: bool,
    ) -> Self {
        let is_new =
            |&(at, it): &(usize, &&Executor)| machines[..at].iter().all(|other| other.name() != it.name());
        let machines = machines.iter().enumerate().filter(is_new).map(|(_, it)| (*it).clone()).collect();
        Self { known: Mutex::default(), machines, settings, status, scope: scope.clone(), is_shared }
    }

    pub fn cached_line(&self, frame: &Frame) -> Option<String> {
        lock(&self.known).get(frame.file.as_ref()?)?.as_ref().ok()?.line(frame.line?).map(Into::into)
    }

    pub fn forget_one(&self, path: &str) {
        lock(&self.known).remove(path);
    }

    /// The program may have been rebuilt.
    pub fn forget(&self) {
        lock(&self.known).clear();
    }

    /// Shows the lines around `line`, if the file is on this machine and takes long to read and store. `get` must follow.
    pub async fn show_excerpt(&self, path: &str, line: u32) {
        let is_shown = || self.scope.bus.state().read().debug.sources.contains_key(path);
        if lock(&self.known).contains_key(path) || is_shown() || !self.machines[0].is_local() {
            return;
        }
        let mapped = self.settings.gdb.mapped_source(path);
        let reading = spawn_blocking(move || excerpt::around(&mapped, line, MAX_SOURCE_BYTES));
        if let Ok(Ok(Some(text))) = timeout(LOCAL_READ_TIMEOUT, reading).await
            && let Ok(id) = self.scope.bus.blobs().store(&text)
        {
            // Whoever stores the whole file notes that here first, so the excerpt never comes after it.
            let known = lock(&self.known);
            if !known.contains_key(path) && !self.scope.cancel.is_cancelled() {
                self.scope.emit(DebugEvent::Source { path: path.into(), text: SourceText::Excerpt(id) });
            }
        }
    }

    /// `path` is as the debug info has it. If no machine has that file, `download` may give another where gdb runs.
    pub(super) async fn get(
        &self,
        path: &str,
        download: impl Future<Output = Option<String>>,
        scope: &Scope,
    ) -> Result<Arc<Source>> {
        if let Some(known) = lock(&self.known).get(path) {
            return known.clone().map_err(anyhow::Error::msg);
        }
        let mut found = self.read_source(path, scope).await;
        if found.is_err()
            && let Some(copy) = download.await
        {
            // Its age says nothing of the binary's.
            found = self.read_source(&copy, scope).await.map(|source| Source { modified: None, ..source });
        }
        let source = match found {
            Err(error) if error.is::<Cancelled>() || self.status.borrow().is_link_down => return Err(error),
            read => read.map(Arc::new).map_err(|error| error.to_string()),
        };
        // A rerun's file is stored too, so that the links of its report open in a replay.
        let is_missed = source.is_ok() && !self.scope.bus.state().read().debug.sources.contains_key(path);
        let mut text = None;
        if (self.is_shared || is_missed || self.status.borrow().is_visited)
            && !self.scope.cancel.is_cancelled()
        {
            let stored = source.clone().and_then(|source| {
                self.scope.bus.blobs().store_lines(&source.lines).map_err(|error| format!("{error:#}"))
            });
            text = Some(stored.map_or_else(SourceText::Missing, SourceText::Stored));
        }
        let mut known = lock(&self.known);
        known.insert(path.into(), source.clone());
        text.into_iter().for_each(|text| self.scope.emit(DebugEvent::Source { path: path.into(), text }));
        source.map_err(anyhow::Error::msg)
    }

    async fn read_source(&self, path: &str, scope: &Scope) -> Result<Source> {
        let mapped = self.settings.gdb.mapped_source(path);
        let path = mapped.as_str();
        let mut first_error = None;
        for machine in &self.machines {
            match read(machine, path, scope).await {
                Ok(source) if source.text().len() > MAX_SOURCE_BYTES => {
                    return Err(anyhow!(
                        "{path} is over the limit of {} MiB for a source file.",
                        MAX_SOURCE_BYTES >> 20
                    ));
                }
                Err(error) if !error.is::<Cancelled>() => drop(first_error.get_or_insert(error)),
                read => return read,
            }
        }
        let cause = first_error.map(|error| error.to_string()).unwrap_or_default();
        Err(anyhow!("{cause}. If the source is elsewhere, use --source-map FROM=TO."))
    }
}

async fn read(machine: &Executor, path: &str, scope: &Scope) -> Result<Source> {
    let (path, limit) = (machine.absolute(path, scope).await?, MAX_SOURCE_BYTES + 1);
    if machine.is_local() {
        let path = path.clone();
        let reading = timeout(LOCAL_READ_TIMEOUT, spawn_blocking(move || read_here(&path)));
        // After a failure, the shell words the reason.
        if let Ok(Ok(Some(source))) = scope.cancellable(reading).await? {
            return Ok(source);
        }
    }
    let script = format!(r#"stat -L -c %Y "$1" 2>/dev/null || echo; head -c {limit} "$1""#);
    let command = Command::reading(&path, &script);
    let output = machine.run(command.max_output(limit + 32).quiet(), scope).await?.checked()?.stdout;
    let (time, bytes) = output.split_at(memchr::memchr(b'\n', &output).map_or(0, |end| end + 1));
    Ok(Source::new(text::decode(bytes), String::from_utf8_lossy(time).trim().parse().ok()))
}

fn read_here(path: &str) -> Option<Source> {
    let facts = std::fs::metadata(path).ok()?;
    // Files under /proc claim to be empty.
    let is_plain = facts.is_file() && (1..=MAX_SOURCE_BYTES as u64).contains(&facts.len());
    let bytes = is_plain.then(|| std::fs::read(path))?.ok()?;
    let modified = facts.modified().ok()?.duration_since(UNIX_EPOCH).ok()?;
    Some(Source::new(text::decode_owned(bytes), Some(modified.as_secs())))
}
