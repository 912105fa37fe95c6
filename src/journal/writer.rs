//! Appends events to a new recording.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::{EVENTS_FILE, Header, Recording};
use crate::protocol::event::Event;

pub struct Writer {
    dir: PathBuf,
    header: Header,
    events: File,
    buffer: Vec<u8>,
}

impl Writer {
    pub fn create(dir: &Path, header: Header) -> Result<Self> {
        let cannot =
            || format!("cannot record in {} (name another folder with --session-dir)", dir.display());
        super::create_private_dir(dir).with_context(cannot)?;
        let events = match super::private_file().append(true).create_new(true).open(dir.join(EVENTS_FILE)) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                bail!("{} already holds a recording. Give --session-dir a new folder.", dir.display())
            }
            opened => opened.with_context(cannot)?,
        };
        header.save(dir).with_context(cannot)?;
        Ok(Self { dir: dir.into(), header, events, buffer: Vec::new() })
    }

    pub fn recording(&self) -> Recording {
        Recording { dir: self.dir.clone() }
    }

    /// When this returns the kernel has the events, so they outlive a killed process.
    pub fn append(&mut self, events: &[Event]) -> io::Result<()> {
        self.buffer.clear();
        for event in events {
            serde_json::to_writer(&mut self.buffer, event)?;
            self.buffer.push(b'\n');
            self.header.count(event);
        }
        self.events.write_all(&self.buffer)
    }

    pub fn finish(self) -> io::Result<()> {
        self.header.save(&self.dir)
    }
}
