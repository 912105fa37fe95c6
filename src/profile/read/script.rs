//! `perf script` text: a header for each sample, then its frames, innermost first.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::line::{MAX_DEPTH, Verdict, name_text, number};
use super::script_line::{self, Header};
use super::sites::{Mapping, Site, Sites};
use crate::profile::builder::Builder;
use crate::profile::units::percent;
use crate::profile::{Cost, FunctionId, NodeId, ROOT, Thread, ThreadId, ratio};
use crate::text::{count, plural};

const MAX_MAPPINGS: usize = 100_000;
const MAX_OTHER_EVENTS: usize = 8;

#[derive(Clone, Copy, Default)]
enum Sample {
    #[default]
    None,
    /// Of another event than the first.
    Skipped,
    Open {
        thread: ThreadId,
        weight: u64,
    },
}

#[derive(Default)]
pub(super) struct Script {
    sample: Sample,
    /// What followed the header on its line. It is the one frame, if no others follow.
    rest: Vec<u8>,
    sites: Sites,
    /// The last stack, outermost frame first. The next one mostly starts the same way.
    path: Vec<(FunctionId, NodeId)>,
    threads: FxHashMap<Box<[u8]>, ThreadId>,
    event: Option<String>,
    /// The event as the last sample that was kept spelt it.
    spelling: Option<Vec<u8>>,
    other_events: BTreeMap<String, u64>,
    mappings: FxHashSet<Mapping>,
    has_bare_frames: bool,
    samples: u64,
    lost: u64,
}

impl Script {
    pub fn line(&mut self, line: &[u8], builder: &mut Builder) -> Verdict {
        let is_frame = match (line.first(), self.sample) {
            (Some(b'\t'), Sample::Open { .. }) => self.sites.push(line, builder),
            (Some(b'\t'), Sample::Skipped) => true,
            _ => false,
        };
        let verdict = if is_frame { Verdict::Taken } else { self.other_line(line, builder) };
        if self.sites.depth() > MAX_DEPTH { Verdict::TooDeep } else { verdict }
    }

    fn other_line(&mut self, line: &[u8], builder: &mut Builder) -> Verdict {
        let is_indented = line.first().is_some_and(u8::is_ascii_whitespace);
        if line.trim_ascii().is_empty() {
            self.close(builder);
        } else if line[0] == b'#' {
        } else if let Some(header) = script_line::header(line).filter(|it| it.is_certain || !is_indented) {
            self.close(builder);
            self.open(&header, builder);
        } else {
            match self.sample {
                // An indented line that is no frame is a source line or the registers.
                Sample::Open { .. } if is_indented => drop(self.sites.push(line, builder)),
                Sample::Open { .. } if self.sites.push(line, builder) => {}
                Sample::Skipped => {}
                Sample::None if line.starts_with(b"PERF_RECORD_") => {}
                Sample::Open { .. } | Sample::None => return Verdict::Unreadable,
            }
        }
        Verdict::Taken
    }

    fn open(&mut self, header: &Header, builder: &mut Builder) {
        if header.rest.starts_with(b"PERF_RECORD_") {
            return self.side_record(header.rest);
        }
        if !self.keeps(header.event) {
            self.sample = Sample::Skipped;
            return;
        }
        let thread = self.threads.get(header.who).copied().unwrap_or_else(|| {
            let (name, tid) = script_line::thread(header.who);
            let thread = builder.thread(Thread { name: name_text(name), tid });
            self.threads.insert(header.who.into(), thread);
            thread
        });
        self.rest.clear();
        self.rest.extend_from_slice(header.rest);
        self.sample = Sample::Open { thread, weight: header.period.unwrap_or(1) };
    }

    /// Periods of different events do not add up, so the first event is the profile's.
    fn keeps(&mut self, spelling: &[u8]) -> bool {
        if self.spelling.as_deref() == Some(spelling) {
            return true;
        }
        let event = event_name(&name_text(spelling));
        if *self.event.get_or_insert_with(|| event.clone()) == event {
            self.spelling = Some(spelling.into());
            return true;
        }
        if self.other_events.len() < MAX_OTHER_EVENTS || self.other_events.contains_key(&event) {
            *self.other_events.entry(event).or_default() += 1;
        }
        false
    }

    fn side_record(&mut self, record: &[u8]) {
        if record.starts_with(b"PERF_RECORD_LOST") {
            let lost = record.rsplit(|&byte| byte == b' ').next().and_then(number);
            self.lost = self.lost.saturating_add(lost.unwrap_or(0));
        } else if record.starts_with(b"PERF_RECORD_MMAP")
            && self.mappings.len() < MAX_MAPPINGS
            && let Some((start, length, offset, path)) = script_line::mapping(record)
        {
            self.mappings.insert(Mapping { path: name_text(path), start, length, offset });
        }
    }

    fn close(&mut self, builder: &mut Builder) {
        let Sample::Open { thread, weight } = std::mem::take(&mut self.sample) else { return };
        if self.sites.depth() == 0 {
            self.sites.push(&self.rest, builder);
        }
        self.sites.place_inlined(None, builder);
        self.sites.tally(weight);
        let mut node = ROOT;
        for (depth, entry) in self.sites.stack.iter().rev().enumerate() {
            if self.path.get(depth).is_none_or(|&(function, _)| function != entry.function) {
                self.path.truncate(depth);
                self.path.push((entry.function, builder.child(node, entry.function)));
            }
            node = self.path[depth].1;
        }
        if node == ROOT {
            let function = builder.function("[no stack]".into(), String::new());
            node = builder.child(ROOT, function);
        }
        if self.samples == 0 {
            self.has_bare_frames = builder.so_far().functions.iter().all(|it| it.library.is_empty());
        }
        builder.add(node, thread, Cost { samples: 1, weight, before: 0 });
        self.samples += 1;
        self.sites.clear();
    }

    /// Whether a last line that lacks its newline is complete all the same.
    pub fn is_whole(&self, line: &[u8]) -> bool {
        let text = script_line::header(line).filter(|it| it.is_certain).map_or(line, |header| header.rest);
        script_line::frame(text).is_some_and(|frame| frame.library.is_some() || self.has_bare_frames)
    }

    /// Ends the last sample, and tells whether the text was cut off.
    pub fn end(&mut self, last_line_is_cut: bool, builder: &mut Builder) -> bool {
        let has_own_frame = self.sites.depth() == 0 && script_line::frame(&self.rest).is_some();
        let is_cut = match self.sample {
            Sample::Open { .. } if !has_own_frame => last_line_is_cut || self.sites.depth() == 0,
            _ => last_line_is_cut,
        };
        if !is_cut || has_own_frame {
            self.close(builder);
        }
        is_cut
    }

    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        if self.lost > 0 {
            warnings.push(format!(
                "perf lost {} ({}) because it could not keep up, so the shares may be off. Record at a lower \
                 frequency, or with frame-pointer stacks.",
                plural(self.lost, "sample"),
                percent(ratio(self.lost, self.lost.saturating_add(self.samples))),
            ));
        }
        if !self.other_events.is_empty() {
            let others: Vec<_> =
                self.other_events.iter().map(|(name, n)| format!("{name} ({})", count(*n))).collect();
            warnings.push(format!(
                "Only the first event, {}, is shown. Left out: {}. Record one event at a time.",
                self.event.as_deref().unwrap_or_default(),
                others.join(", "),
            ));
        }
        warnings
    }

    pub fn into_parts(self) -> (String, Vec<Site>, Vec<Mapping>) {
        (self.event.unwrap_or_default(), self.sites.all, self.mappings.into_iter().collect())
    }
}

/// Drops modifiers, and the kind of core by which a hybrid CPU splits one event in two.
fn event_name(spelling: &str) -> String {
    let by_core = ["cpu_core/", "cpu_atom/"].iter().find_map(|core| spelling.strip_prefix(core));
    let name = by_core.map_or(spelling, |rest| rest.split('/').next().unwrap_or(rest));
    match name.rsplit_once(':') {
        Some((base, modifiers)) if modifiers.chars().all(|c| "ukhpPGHSDIWe".contains(c)) => base.into(),
        _ => name.into(),
    }
}
