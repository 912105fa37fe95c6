//! Appends events to a recording.

use std::fs::{File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result, bail};

use super::{Counts, EVENTS_FILE, FORMAT, Header, Recording};
use crate::protocol::event::Event;

pub struct Writer {
    recording: Recording,
    header: Header,
    /// Locked, which tells others that the recording is live.
    events: File,
    buffer: Vec<u8>,
}

impl Writer {
    pub fn create(dir: &Path, header: Header) -> Result<Self> {
        let cannot =
            || format!("cannot record in {} (name another folder with --session-dir)", dir.display());
        super::create_private_dir(dir).with_context(cannot)?;
        let events = match super::private_file().append(true).create_new(true).open(dir.join(EVENTS_FILE)) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => bail!(
                "{} already holds a recording. Give --session-dir a new folder, or go on with `backtrail resume`.",
                dir.display()
            ),
            opened => opened.with_context(cannot)?,
        };
        // Some file systems have no locks.
        let _ = events.lock();
        header.save(dir).with_context(cannot)?;
        Ok(Self { recording: Recording::at(dir), header, events, buffer: Vec::new() })
    }

    /// Goes on with a recording, after showing `earlier` each of its events.
    pub fn reopen(recording: &Recording, mut earlier: impl FnMut(&Event)) -> Result<Self> {
        let (path, mut past) = (recording.events_path(), recording.events()?);
        let cannot =
            || format!("cannot write to {}. Copy the recording, and resume the copy", path.display());
        let mut events = super::private_file().read(true).append(true).open(&path).with_context(cannot)?;
        if let Err(TryLockError::WouldBlock) = events.try_lock() {
            bail!("{} is still being recorded. End that run first.", recording.dir().display());
        }
        let mut header = Header {
            format: FORMAT.into(),
            counts: Counts::default(),
            snapshots: Vec::new(),
            ..recording.header()
        };
        for event in &mut past {
            header.add(&event);
            earlier(&event);
        }
        let mut last = [b'\n'];
        events.read_at(&mut last, events.metadata()?.len().saturating_sub(1))?;
        if last != [b'\n'] {
            events.write_all(b"\n").with_context(cannot)?;
        }
        Ok(Self { recording: recording.clone(), header, events, buffer: Vec::new() })
    }

    pub fn recording(&self) -> Recording {
        self.recording.clone()
    }

    /// When this returns the kernel has the events, so they outlive a killed process.
    pub fn append(&mut self, events: &[Event]) -> io::Result<()> {
        self.buffer.clear();
        for event in events {
            serde_json::to_writer(&mut self.buffer, event)?;
            self.buffer.push(b'\n');
            self.header.add(event);
        }
        self.events.write_all(&self.buffer)
    }

    pub fn finish(self) -> io::Result<()> {
        self.header.save(self.recording.dir())
    }
}
