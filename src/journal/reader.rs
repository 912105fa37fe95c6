//! Reads a recording, however it ended.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::{Blobs, EVENTS_FILE, Header};
use crate::protocol::event::Event;

/// A longer line counts as damaged, so that a foreign file cannot fill the memory.
const MAX_LINE_BYTES: u64 = 16 << 20;

#[derive(Clone)]
pub struct Recording {
    pub(super) dir: PathBuf,
}

impl Recording {
    pub fn open(dir: &Path) -> Result<Self> {
        Header::load(dir)?;
        if !dir.join(EVENTS_FILE).is_file() {
            bail!(
                "{} is not a recording: it has no {EVENTS_FILE}. Name the folder that a run printed, or the one \
                 given to --session-dir.",
                dir.display()
            );
        }
        Ok(Self { dir: dir.into() })
    }

    pub fn blobs(&self) -> Blobs {
        Blobs::of(&self.dir)
    }

    pub fn events(&self) -> Result<Events> {
        let path = self.dir.join(EVENTS_FILE);
        let file = File::open(&path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Events { input: BufReader::new(file), line: Vec::new(), damaged: 0 })
    }
}

/// The whole events of a recording, in order.
pub struct Events {
    input: BufReader<File>,
    line: Vec<u8>,
    damaged: u64,
}

impl Events {
    /// How many cut or corrupt lines were passed over so far.
    pub fn damaged(&self) -> u64 {
        self.damaged
    }
}

impl Iterator for Events {
    type Item = Event;

    fn next(&mut self) -> Option<Event> {
        loop {
            self.line.clear();
            match self.input.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut self.line) {
                Ok(0) => return None,
                Ok(_) => {}
                Err(_) => {
                    self.damaged += 1;
                    return None;
                }
            }
            let text = std::str::from_utf8(&self.line).map(|text| text.trim_start_matches('\u{feff}').trim());
            match text.map(|text| (text.is_empty(), Event::parse(text))) {
                Ok((true, _)) => {}
                Ok((_, Ok(event))) => return Some(event),
                _ => self.damaged += 1,
            }
        }
    }
}
