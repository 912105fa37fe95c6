//! Source files. What a pane shows is stored in the recording.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Result, anyhow};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::{Debugger, frames, lock};
use crate::bus::{Cancelled, Scope};
use crate::exec::{Command, Executor};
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

/// By path. An error says why the file could not be read.
#[derive(Default)]
pub(super) struct Sources(Mutex<HashMap<String, Result<Arc<Source>, String>>>);

impl Sources {
    pub fn cached_line(&self, frame: &Frame) -> Option<String> {
        lock(&self.0).get(frame.file.as_ref()?)?.as_ref().ok()?.line(frame.line?).map(Into::into)
    }

    pub fn forget_one(&self, path: &str) {
        lock(&self.0).remove(path);
    }

    /// The program may have been rebuilt.
    pub fn forget(&self) {
        lock(&self.0).clear();
    }
}

impl Debugger {
    /// `path` is as the debug info has it. The file is read from where gdb runs, or else from this machine.
    pub async fn source(&self, path: &str, scope: &Scope) -> Result<Arc<Source>> {
        if let Some(known) = lock(&self.sources.0).get(path) {
            return known.clone().map_err(anyhow::Error::msg);
        }
        let source = match self.read_source(path, scope).await {
            Err(error) if error.is::<Cancelled>() || self.status.borrow().is_link_down => return Err(error),
            read => read.map(Arc::new).map_err(|error| error.to_string()),
        };
        // A rerun's file is stored too, so that the links of its report open in a replay.
        let is_missed = source.is_ok() && !self.scope.bus.state().read().debug.sources.contains_key(path);
        if self.is_shared || is_missed {
            let stored = source.clone().and_then(|source| {
                self.scope.bus.blobs().store_lines(&source.lines).map_err(|error| format!("{error:#}"))
            });
            let text = stored.map_or_else(SourceText::Missing, SourceText::Stored);
            self.emit(DebugEvent::Source { path: path.into(), text });
        }
        lock(&self.sources.0).insert(path.into(), source.clone());
        source.map_err(anyhow::Error::msg)
    }

    /// Like `source`, for a name that may be only the end of a path, such as `parse.c`. Gives the full path.
    pub async fn open_source(&self, name: &str, scope: &Scope) -> Result<String> {
        let mut path = name.to_owned();
        if !name.starts_with('/') {
            let files = self.mi("-file-list-exec-source-files", scope).await?.fields;
            let ending = format!("/{}", name.trim_start_matches("./"));
            let paths = files["files"].items().iter().filter_map(|file| file["fullname"].text());
            let found = paths
                .filter(|path| path.ends_with(&ending) || *path == name)
                .min_by_key(|path| !frames::is_own_file(path));
            path = found.unwrap_or(name).into();
        }
        self.source(&path, scope).await.map(|_| path)
    }

    async fn read_source(&self, path: &str, scope: &Scope) -> Result<Source> {
        let machine = &self.placement.launch.machine;
        let mapped = self.settings.gdb.mapped_source(path);
        let path = mapped.as_str();
        let mut places = vec![machine];
        places.extend([&*self.host].into_iter().filter(|_| !machine.is_local()));
        places.extend([&self.placement.target].into_iter().filter(|target| target.name() != machine.name()));
        let mut first_error = None;
        for place in places {
            match read(place, path, scope).await {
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
