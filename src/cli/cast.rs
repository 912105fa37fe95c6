//! A recording as an asciicast, version 2: the IDE as it looked, without the long waits.

use anyhow::Result;
use serde_json::json;

use super::recordings::Size;
use crate::config::Settings;
use crate::journal::{Blobs, Recording};
use crate::protocol::payload::BlobId;
use crate::state::{Host, State};
use crate::ui::{Frames, Look};

const FRAME_MICROS: u64 = 50_000;
const LONGEST_WAIT_MICROS: u64 = 2_000_000;

pub fn render(recording: &Recording, Size { cols, rows }: Size, settings: &Settings) -> Result<String> {
    let header = json!({
        "version": 2, "width": cols, "height": rows, "title": recording.header().name, "env": {"TERM": "xterm-256color"}
    });
    let mut cast = format!("{header}\n{}\n", json!([0.0, "o", "\x1b[2J\x1b[?25l"]));
    let (mut frames, host) = (Frames::new(Look::load(settings)?, cols, rows), Still(recording.blobs()));
    let (mut events, mut state, mut micros) = (recording.events()?, State::default(), 0u64);
    while let Some(first) = events.next() {
        let before = state.t;
        state.apply(&first);
        while let Some(event) = events.next_if(|event| event.t - first.t < FRAME_MICROS) {
            state.apply(&event);
        }
        micros += (state.t - before).min(LONGEST_WAIT_MICROS);
        let changes = frames.next(&state, &host)?;
        if !changes.is_empty() {
            cast += &format!("{}\n", json!([micros as f64 / 1e6, "o", changes]));
        }
    }
    let leave = format!("\x1b[{rows};1H\x1b[?25h");
    Ok(format!("{cast}{}\n", json!([(micros + LONGEST_WAIT_MICROS) as f64 / 1e6, "o", leave])))
}

struct Still(Blobs);

impl Host for Still {
    fn blob(&self, id: &BlobId) -> Option<Vec<u8>> {
        self.0.read(id).ok()
    }
}
