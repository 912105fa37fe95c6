//! What was fetched for the debugger's panes. Each keeps its newest page alone.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use serde::{Deserialize, Serialize};

use crate::protocol::event::Seq;
use crate::protocol::inspect::{
    Build, FramePage, Inspected, Listing, MemoryPage, Node, Register, ThreadPage,
};

const HISTORY: usize = 48;

#[derive(Default, Serialize, Deserialize)]
pub struct Inspection {
    pub process: Pages,
    pub watches: Vec<Node>,
    pub watches_are_live: bool,
    /// The last values of each watched number, by its row's path.
    pub history: BTreeMap<String, VecDeque<f64>>,
    pub examined: Option<Examined>,
    /// The source files that are newer than their binary.
    pub newer: BTreeSet<String>,
    pub build: Build,
}

/// What ends with the process.
#[derive(Default, Serialize, Deserialize)]
pub struct Pages {
    pub variables: Option<Vec<Node>>,
    /// What came with the stop. It stands in where no pane fetched `variables`, as in a run of `ask`.
    pub locals: Vec<Node>,
    pub frames: FramePage,
    /// How many frames the pages have shown to exist.
    pub reach: u32,
    /// That is all of them.
    pub is_whole: bool,
    pub threads: ThreadPage,
    pub registers: Vec<Register>,
    pub listing: Listing,
    pub memory: MemoryPage,
    pub is_recording: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Examined {
    pub label: String,
    pub address: u64,
    pub seq: Seq,
}

impl Inspection {
    pub(super) fn apply(&mut self, seq: Seq, inspected: &Inspected) {
        let pages = &mut self.process;
        match inspected.clone() {
            Inspected::Variables { rows } => pages.variables = Some(rows),
            Inspected::Watches { rows, is_live } => {
                self.add_to_history(&rows);
                (self.watches, self.watches_are_live) = (rows, is_live);
            }
            Inspected::Frames(page) => {
                let end = page.first.saturating_add(page.frames.len() as u32);
                pages.reach = if page.is_last { end } else { pages.reach.max(end) };
                pages.is_whole |= page.is_last;
                pages.frames = page;
            }
            Inspected::Threads(page) => pages.threads = page,
            Inspected::Registers { registers } => pages.registers = registers,
            Inspected::Disassembly(listing) => pages.listing = listing,
            Inspected::Examined { label, address } => self.examined = Some(Examined { label, address, seq }),
            Inspected::Memory(page) => pages.memory = page,
            Inspected::Age { path, is_newer: true } => drop(self.newer.insert(path)),
            Inspected::Age { path, is_newer: false } => drop(self.newer.remove(&path)),
            Inspected::Recording { is_on } => pages.is_recording = is_on,
            Inspected::Build(build) => self.build = build,
        }
    }

    /// The stack is another one now.
    pub(super) fn forget_frames(&mut self) {
        (self.process.frames, self.process.reach, self.process.is_whole) = Default::default();
    }

    fn add_to_history(&mut self, rows: &[Node]) {
        let mut old = std::mem::take(&mut self.history);
        for row in rows {
            let mut values = old.remove(&row.path).unwrap_or_default();
            values.extend(row.number.filter(|number| values.back() != Some(number)));
            values.drain(..values.len().saturating_sub(HISTORY));
            if !values.is_empty() {
                self.history.insert(row.path.clone(), values);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_history_is_bounded_and_ends_with_its_watch() {
        let mut inspection = Inspection::default();
        let mut watch = |path: &str, number| {
            let rows = vec![Node { path: path.into(), number, ..Node::default() }];
            inspection.apply(1, &Inspected::Watches { rows, is_live: true });
            inspection.history.get("n").map(|values| (values.len(), values[values.len() - 1]))
        };
        (0..100).for_each(|count| _ = watch("n", Some(count.into())));
        assert_eq!(watch("n", None), Some((HISTORY, 99.0)));
        assert_eq!(watch("other", Some(1.0)), None);
    }
}
