//! A recording's folder, however its run ended.

use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempDir;

use super::{
    BLOBS_DIR, CACHE_FILE, EVENTS_FILE, HEADER_FILE, SNAPSHOTS_DIR, SUMMARY_FILE, is_own_file,
    private_temporary_dir,
};
use super::{Blobs, Cursor, Events, FORMAT, Header, pack};
use crate::text::decode;

const MAX_SUMMARY_BYTES: u64 = 64 << 20;

#[derive(Clone)]
pub struct Recording {
    dir: PathBuf,
    /// Holds an unpacked or received recording for as long as it is in use.
    temporary: Option<Arc<TempDir>>,
}

impl Recording {
    /// `path` is a recording's folder, its events or header, or a pack.
    pub fn open(path: &Path) -> Result<Self> {
        let path = &std::path::absolute(path).context("name a recording")?;
        let recording = match path.parent() {
            Some(dir) if path.ends_with(EVENTS_FILE) || path.ends_with(HEADER_FILE) => Self::at(dir),
            _ if path.is_file() => Self::temporary(pack::unpack(path)?),
            _ => Self::at(path),
        };
        Header::load(&recording.dir)?;
        if !recording.events_path().is_file() {
            let why =
                if path.exists() { "it has no events.jsonl" } else { "there is no such folder or file" };
            bail!("{} is not a recording: {why}. `backtrail sessions list` shows yours.", path.display());
        }
        Ok(recording)
    }

    /// Whether the file at `path` is a part of a recording.
    pub fn owns(path: &Path) -> bool {
        path.ancestors().skip(1).take(2).any(|dir| {
            let name = path.strip_prefix(dir).unwrap_or(path).to_string_lossy();
            is_own_file(&name) && dir.join(EVENTS_FILE).is_file()
        })
    }

    /// Before a recording is made in `dir`, which may have other files by the names of a recording's.
    pub fn make_room(dir: &Path, force: bool) -> Result<()> {
        if dir.join(EVENTS_FILE).exists() {
            return Ok(());
        }
        for path in [HEADER_FILE, SUMMARY_FILE, CACHE_FILE].map(|name| dir.join(name)) {
            if is_foreign(&path) {
                let name = path.display();
                ensure!(
                    force,
                    "{name} is already there, and is no part of a recording. Give --session-dir another folder, or \
                     replace the file with --force."
                );
                std::fs::remove_file(&path).with_context(|| format!("cannot replace {name}"))?;
            }
        }
        Ok(())
    }

    /// An empty one, which lasts as long as its clones. The file is for appending events.
    pub fn scratch() -> io::Result<(Self, File)> {
        let recording = Self::temporary(private_temporary_dir()?);
        let events = super::private_file().append(true).create_new(true).open(recording.events_path())?;
        Ok((recording, events))
    }

    pub(super) fn at(dir: &Path) -> Self {
        Self { dir: dir.into(), temporary: None }
    }

    fn temporary(dir: TempDir) -> Self {
        Self { dir: dir.path().into(), temporary: Some(Arc::new(dir)) }
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn is_temporary(&self) -> bool {
        self.temporary.is_some()
    }

    pub fn events_path(&self) -> PathBuf {
        self.dir.join(EVENTS_FILE)
    }

    pub fn blobs(&self) -> Blobs {
        Blobs::of(&self.dir)
    }

    /// With only a name when the file is missing or cut.
    pub fn header(&self) -> Header {
        let mut header = Header::load(&self.dir).ok().flatten().unwrap_or_default();
        if header.name.is_empty() {
            header.name = self.dir.file_name().unwrap_or_default().to_string_lossy().into();
        }
        header
    }

    pub fn events(&self) -> Result<Events> {
        self.events_from(Cursor::default())
    }

    pub fn events_from(&self, cursor: Cursor) -> Result<Events> {
        let path = self.events_path();
        let file = super::open_regular(&path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Events::new(Arc::new(file), cursor))
    }

    /// Changes whenever the events do, or the build that reads them. A cache is good while it stays the same.
    pub fn stamp(&self) -> String {
        let identity = |path: &Path| {
            let file = path.metadata().ok()?;
            Some(format!("{}.{}.{}.{}", file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
        };
        let build = std::env::current_exe().and_then(|path| path.metadata()).ok();
        let build = build.map(|file| format!("{}.{}.{}", file.len(), file.mtime(), file.mtime_nsec()));
        let events = identity(&self.events_path());
        format!("{} {} {}", env!("CARGO_PKG_VERSION"), build.unwrap_or_default(), events.unwrap_or_default())
    }

    /// Whether a run is writing it now.
    pub fn is_live(&self) -> bool {
        let file = super::open_regular(&self.events_path());
        file.is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    pub fn last_written(&self) -> Option<jiff::Timestamp> {
        self.events_path().metadata().ok()?.modified().ok()?.try_into().ok()
    }

    pub fn has_summary(&self) -> bool {
        self.dir.join(SUMMARY_FILE).exists()
    }

    pub fn save_summary(&self, markdown: &str) -> io::Result<()> {
        let path = self.dir.join(SUMMARY_FILE);
        // The program may have written one of its own in the meantime.
        if is_foreign(&path) { Ok(()) } else { super::save_private(&path, markdown.as_bytes()) }
    }

    /// The regular files that belong to it, without its cache, by their paths inside it.
    pub(super) fn files(&self) -> Vec<String> {
        let mut names: Vec<String> = [EVENTS_FILE, HEADER_FILE, SUMMARY_FILE].map(String::from).into();
        for folder in [BLOBS_DIR, SNAPSHOTS_DIR] {
            let path = self.dir.join(folder);
            if path.symlink_metadata().is_ok_and(|it| it.is_dir()) {
                let entries = std::fs::read_dir(path).into_iter().flatten().flatten();
                names
                    .extend(entries.map(|entry| format!("{folder}/{}", entry.file_name().to_string_lossy())));
            }
        }
        names.retain(|name| {
            is_own_file(name) && self.dir.join(name).symlink_metadata().is_ok_and(|it| it.is_file())
        });
        names.sort();
        names
    }

    /// Gives the SHA-256 of the pack.
    pub fn pack(&self, path: &Path) -> Result<String> {
        pack::write(&self.dir, self.files(), path)
    }

    pub fn bytes(&self) -> u64 {
        let names = self.files().into_iter().chain([CACHE_FILE.into()]);
        names.filter_map(|name| self.dir.join(name).symlink_metadata().ok()).map(|file| file.len()).sum()
    }

    /// Leaves other files in its folder alone, since --session-dir may have named any folder.
    pub fn delete(self) -> Result<()> {
        let dir = self.dir.display();
        if self.is_live() {
            bail!("{dir} is still being recorded. End that run first.");
        }
        for name in self.files() {
            if name == SUMMARY_FILE && is_foreign(&self.dir.join(&name)) {
                continue;
            }
            std::fs::remove_file(self.dir.join(&name))
                .with_context(|| format!("cannot delete {dir}/{name}"))?;
        }
        let _ = std::fs::remove_file(self.dir.join(CACHE_FILE));
        let is_real = |path: &PathBuf| path.symlink_metadata().is_ok_and(|it| it.is_dir());
        for folder in [BLOBS_DIR, SNAPSHOTS_DIR].map(|name| self.dir.join(name)).into_iter().filter(is_real) {
            // What a killed run was spooling.
            let entries = std::fs::read_dir(&folder).into_iter().flatten().flatten();
            for spool in entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(".tmp")) {
                let _ = std::fs::remove_file(spool.path());
            }
            let _ = std::fs::remove_dir(folder);
        }
        let _ = std::fs::remove_dir(&self.dir);
        Ok(())
    }
}

/// Whether something is there that is neither a recording's summary nor its header.
fn is_foreign(path: &Path) -> bool {
    let text = super::read_regular(path, MAX_SUMMARY_BYTES).map(|bytes| decode(&bytes));
    let is_own =
        |text: String| text.starts_with("# Recording ") || text.contains(&format!("\"format\": \"{FORMAT}"));
    path.symlink_metadata().is_ok() && !text.is_ok_and(is_own)
}
