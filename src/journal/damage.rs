//! What a recording lacks.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::Blobs;
use crate::protocol::event::{Event, Seq};
use crate::text::plural;

const MAX_LISTED: usize = 5;
/// Past this many, a missing blob is only noticed when a pane needs it.
const MAX_BLOBS: usize = 1000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Damage {
    corrupt: u64,
    first_corrupt_lines: Vec<u64>,
    /// The first gaps in the numbering, both ends included.
    gaps: Vec<(Seq, Seq)>,
    pub(super) cut: bool,
    pub(super) read_error: Option<String>,
    /// Those that the events name. They may go missing at any time, so they are looked for when asked.
    blobs: BTreeSet<String>,
}

impl Damage {
    pub(super) fn corrupt_line(&mut self, line: u64) {
        self.corrupt += 1;
        if self.first_corrupt_lines.len() < MAX_LISTED {
            self.first_corrupt_lines.push(line);
        }
    }

    pub(super) fn whole_event(&mut self, previous: Seq, event: &Event) {
        if event.seq - previous > 1 && self.gaps.len() < MAX_LISTED {
            self.gaps.push((previous + 1, event.seq - 1));
        }
        if self.blobs.len() < MAX_BLOBS {
            self.blobs.extend(event.blobs().into_iter().map(|id| id.as_str().into()));
        }
    }

    /// One sentence for each kind of lack. Empty when the recording is whole.
    pub fn sentences(&self, blobs: &Blobs) -> Vec<String> {
        let list =
            |items: Vec<String>| items.join(", ") + if items.len() == MAX_LISTED { ", …" } else { "" };
        let mut sentences = Vec::new();
        if self.corrupt > 0 {
            let lines = list(self.first_corrupt_lines.iter().map(u64::to_string).collect());
            sentences.push(format!(
                "Skipped {} of events.jsonl (line {lines}).",
                plural(self.corrupt, "corrupt line")
            ));
        }
        if !self.gaps.is_empty() {
            let range = |&(from, to): &(Seq, Seq)| {
                if from == to { from.to_string() } else { format!("{from}–{to}") }
            };
            sentences.push(format!("Missing events: {}.", list(self.gaps.iter().map(range).collect())));
        }
        if self.cut {
            sentences.push("The last line of events.jsonl is cut, and was skipped.".into());
        }
        if let Some(error) = &self.read_error {
            sentences.push(format!("The rest of events.jsonl cannot be read: {error}."));
        }
        let missing: Vec<_> = self.blobs.iter().filter(|id| !blobs.has(id)).collect();
        if !missing.is_empty() {
            let ids = list(missing.iter().take(MAX_LISTED).map(|id| id.chars().take(12).collect()).collect());
            let blobs = plural(missing.len() as u64, "blob");
            sentences.push(format!("Missing {blobs} of source, output or profile ({ids})."));
        }
        sentences
    }
}
