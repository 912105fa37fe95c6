//! How the images of two experiments differ, and the memory that they captured.

use std::collections::{BTreeMap, HashSet};

use serde_json::Value;

use super::addresses::steady_value;
use super::difference::{Difference, Side};
use crate::journal::Recording;
use crate::lab::firmware::layout;
use crate::lab::firmware::schema::Schema;
use crate::lab::firmware::symbols::{Kind, Symbol, Symbols};
use crate::lab::firmware::symbols_text;
use crate::protocol::event::Seq;
use crate::protocol::lab::{Capture, LabEvent, Occasion, Snapshot, in_session, show};
use crate::protocol::payload::BlobId;

/// What one recording has of that.
#[derive(Default)]
pub struct Memory {
    pub simulator: Option<String>,
    /// Time ran out while hits were still coming.
    pub is_cut: bool,
    /// By session.
    tables: BTreeMap<String, (Seq, BlobId)>,
    /// By session and label. A label may be used again.
    snapshots: BTreeMap<String, Vec<(Seq, Snapshot)>>,
}

impl Memory {
    pub fn read(&mut self, seq: Seq, event: &LabEvent) {
        match event {
            LabEvent::Opened { session, simulator, symbols, .. } => {
                self.simulator = self.simulator.take().or(simulator.clone());
                self.tables.extend(symbols.clone().map(|id| (session.clone(), (seq, id))));
            }
            LabEvent::Ran(ran) => self.is_cut |= ran.is_cut,
            LabEvent::Snapshot(it) if it.occasion != Occasion::BeforeWrite => {
                self.snapshots.entry(in_session(&it.session, &it.label)).or_default().push((seq, it.clone()))
            }
            _ => {}
        }
    }

    pub fn snapshot_count(&self) -> usize {
        self.snapshots.values().map(Vec::len).sum()
    }
}

/// A field that differs alike in several snapshots is told once.
pub fn fields(runs: [(&Recording, &Memory); 2], schemas: &[Schema]) -> Vec<Difference> {
    let labels: HashSet<&String> = runs.iter().flat_map(|(_, memory)| memory.snapshots.keys()).collect();
    let mut pairs = Vec::new();
    for label in labels {
        let taken = runs.map(|(_, memory)| memory.snapshots.get(label).map_or(&[][..], Vec::as_slice));
        pairs.extend(
            (0..taken[0].len().max(taken[1].len())).map(|time| (label, taken.map(|it| it.get(time)))),
        );
    }
    pairs.sort_by_key(|(label, pair)| (pair.map(|it| it.map(|(seq, _)| *seq)), *label));
    let (mut found, mut told) = (Vec::new(), HashSet::new());
    for (label, pair) in pairs {
        let captures = [0, 1]
            .map(|side| pair[side].map(|(seq, snapshot)| (*seq, capture(runs[side].0, snapshot, schemas))));
        let ([Some((seq_a, Ok(a))), Some((seq_b, Ok(b)))], Some((_, snapshot))) = (&captures, pair[0]) else {
            let side = |(seq, capture): (Seq, std::io::Result<Capture>)| Side {
                text: capture.map_or_else(|error| format!("cannot be read: {error}"), |_| "taken".into()),
                seq,
            };
            let [a, b] = captures.map(|it| it.map(side));
            found.push(Difference { kind: "snapshot", symbol: label.clone(), a, b });
            continue;
        };
        for change in layout::differences(&snapshot.place, a, b).changes {
            let side = |value: &Value, seq| {
                (!value.is_null()).then(|| Side { text: format!("{} (in {label})", show(value)), seq })
            };
            let symbol = in_session(&snapshot.session, &change.field);
            if told.insert((symbol.clone(), change.old.to_string(), change.new.to_string())) {
                found.push(Difference {
                    kind: "field",
                    symbol,
                    a: side(&change.old, *seq_a),
                    b: side(&change.new, *seq_b),
                });
            }
        }
    }
    found
}

/// A pointer is compared by what it points to, since addresses move between versions.
fn capture(recording: &Recording, snapshot: &Snapshot, schemas: &[Schema]) -> std::io::Result<Capture> {
    let mut capture = recording.read_snapshot(snapshot)?;
    if let Some(schema) = schemas.iter().find(|schema| schema.describes(&snapshot.place, snapshot.size)) {
        capture = schema.layout.decode(capture.bytes, |_| None);
    }
    for field in
        capture.fields.iter_mut().filter(|field| field.value.as_str().is_some_and(|it| it.starts_with("0x")))
    {
        field.value = steady_value(&field.value).into();
    }
    Ok(capture)
}

/// Where code lies and how long it is follows from any change, so only a variable's size counts.
pub fn symbols(runs: [(&Recording, &Memory); 2]) -> Vec<Difference> {
    let mut found = Vec::new();
    for session in runs[0].1.tables.keys() {
        let table = |(recording, memory): (&Recording, &Memory)| -> Option<(Seq, Symbols)> {
            let (seq, id) = memory.tables.get(session)?;
            Some((*seq, symbols_text::parse(&recording.blobs().read(id).ok()?).ok()?))
        };
        let [Some((seq_a, a)), Some((seq_b, b))] = runs.map(table) else { continue };
        let diff = a.diff(&b);
        let resized = diff
            .resized
            .iter()
            .filter(|pair| pair.a.kind == Kind::Data)
            .map(|pair| (pair.a, [Some(pair.a), Some(pair.b)]));
        let removed = diff.removed.iter().map(|&symbol| (symbol, [Some(symbol), None]));
        let added = diff.added.iter().map(|&symbol| (symbol, [None, Some(symbol)]));
        for (symbol, [a, b]) in removed.chain(added).chain(resized) {
            let side = |it: Option<&Symbol>, seq| {
                it.map(|it| Side {
                    text: format!("{} of {} bytes at {:#x}", it.kind, it.size, it.address),
                    seq,
                })
            };
            found.push(Difference {
                kind: "symbol",
                symbol: in_session(session, &symbol.name),
                a: side(a, seq_a),
                b: side(b, seq_b),
            });
        }
    }
    found
}
