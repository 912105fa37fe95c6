//! `perf script` text: a header for each sample, then its frames, innermost first.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::addresses::{Addresses, Mapping};
use super::line::{MAX_DEPTH, Verdict, name_text, number};
use super::script_line::{self, Header};
use super::sites::Sites;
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

/// How much of a text to keep.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Detail {
    #[default]
    Functions,
    /// For lines and inlined frames.
    Addresses,
}

#[derive(Default)]
pub(super) struct Script {
    sample: Sample,
    /// What followed the header on its line. It is the one frame, if no others follow.
    rest: Vec<u8>,
    sites: Sites,
    detail: Detail,
    addresses: Addresses,
    /// A header has been seen that could be nothing else, so a line that is not like it is none.
    has_certain_headers: bool,
    /// The last line outside a sample. It is a header if a frame follows, even when it is blank.
    candidate: Option<Vec<u8>>,
    has_tabs: bool,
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
    pub fn new(detail: Detail) -> Self {
        Self { detail, ..Self::default() }
    }

    pub fn line(&mut self, line: &[u8], builder: &mut Builder) -> Verdict {
        let is_frame = match (line.first(), self.sample) {
            (Some(b'\t'), Sample::Open { .. }) => {
                self.has_tabs = true;
                self.sites.push(line, builder)
            }
            (Some(b'\t'), Sample::Skipped) => true,
            _ => false,
        };
        let verdict = if is_frame { Verdict::Taken } else { self.other_line(line, builder) };
        if self.sites.depth() > MAX_DEPTH { Verdict::TooDeep } else { verdict }
    }

    fn other_line(&mut self, line: &[u8], builder: &mut Builder) -> Verdict {
        if line.trim_ascii().is_empty() || script_line::is_trailing_field(line) {
            self.close(builder);
            self.candidate = (!self.has_certain_headers).then(Vec::new);
        } else if matches!(line[0], b'#' | b'|') {
            // A comment, or the source code of a sample.
        } else if let Some(record) = script_line::side_record(line) {
            self.close(builder);
            self.side_record(record);
        } else if line.starts_with(b"\t\t") && matches!(self.sample, Sample::None) {
            // The rest of a record of namespaces.
        } else {
            return self.header_or_frame(line, builder);
        }
        Verdict::Taken
    }

    fn header_or_frame(&mut self, line: &[u8], builder: &mut Builder) -> Verdict {
        let is_indented = line[0].is_ascii_whitespace();
        let is_stack_frame = script_line::is_stack_frame(line);
        let header = script_line::header(line);
        let is_bare_frame = header.rest.len() == line.trim_ascii().len();
        let awaits_frames = !matches!(self.sample, Sample::None) && self.rest.is_empty();
        if header.is_certain && !is_stack_frame && !(is_bare_frame && awaits_frames) {
            self.close(builder);
            (self.has_certain_headers, self.candidate) = (true, None);
            self.open(&header, builder);
            return Verdict::Taken;
        }
        match self.sample {
            // An indented line that is no frame is a source line, or a field that follows the frames.
            Sample::Open { .. } if is_indented && self.has_tabs && self.sites.depth() > 0 => {}
            Sample::Open { .. } if is_indented => drop(self.sites.push(line, builder)),
            Sample::Open { .. } if self.has_certain_headers && self.sites.push(line, builder) => {}
            Sample::Skipped if is_indented || self.has_certain_headers => {}
            // That of a tracepoint, without a time.
            _ if !is_indented && !header.event.is_empty() && !header.rest.is_empty() => {
                self.close(builder);
                self.open(&header, builder);
            }
            _ if self.has_certain_headers => return Verdict::Unreadable,
            _ if is_stack_frame => {
                let Some(candidate) = self.candidate.take() else { return Verdict::Unreadable };
                self.open(&script_line::header(&candidate), builder);
                return self.line(line, builder);
            }
            _ => {
                self.close(builder);
                // The text may begin in the middle of a frame.
                self.candidate = (!line.trim_ascii_end().ends_with(b")")).then(|| line.into());
            }
        }
        Verdict::Taken
    }

    fn open(&mut self, header: &Header, builder: &mut Builder) {
        self.rest.clear();
        self.rest.extend_from_slice(header.rest);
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
        self.sample = Sample::Open { thread, weight: header.period.unwrap_or(1) };
    }

    /// Periods of different events do not add up, so the first event is the profile's.
    fn keeps(&mut self, spelling: &[u8]) -> bool {
        if self.spelling.as_deref() == Some(spelling) || spelling.is_empty() {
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
        if self.sites.depth() == 0 {
            self.sites.push_function(builder.function("[no stack]".into(), String::new()));
        }
        let mut node = ROOT;
        for (depth, entry) in self.sites.stack.iter().rev().enumerate() {
            if self.path.get(depth).is_none_or(|&(function, _)| function != entry.function) {
                self.path.truncate(depth);
                self.path.push((entry.function, builder.child(node, entry.function)));
            }
            node = self.path[depth].1;
        }
        if self.samples == 0 {
            self.has_bare_frames = builder.so_far().functions.iter().all(|it| it.library.is_empty());
        }
        let cost = Cost { samples: 1, weight, before: 0 };
        builder.add(node, thread, cost);
        if self.detail == Detail::Addresses {
            self.addresses.add(thread, self.sites.stack.iter().map(|entry| entry.site), cost);
        }
        self.samples += 1;
        self.sites.clear();
    }

    /// Whether a last line that lacks its newline is complete all the same.
    pub fn is_whole(&self, line: &[u8]) -> bool {
        let header = script_line::header(line);
        let text = if header.is_certain { header.rest } else { line };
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

    pub fn into_parts(mut self) -> (String, Addresses) {
        (self.addresses.sites, self.addresses.mappings) =
            (self.sites.all, self.mappings.into_iter().collect());
        (self.event.unwrap_or_default(), self.addresses)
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
