//! Folded stacks: `outer;inner COUNT`, one a line.

use rustc_hash::FxHashMap;

use super::line::{MAX_DEPTH, Verdict, is_blank_or_comment, name_text, number};
use crate::profile::builder::Builder;
use crate::profile::{Cost, FunctionId, NodeId, ROOT, Thread, ThreadId, symbol};

#[derive(Default)]
pub(super) struct Folded {
    functions: FxHashMap<Box<[u8]>, FunctionId>,
    thread: Option<ThreadId>,
    /// The last stack, and where each of its frames ends. Sorted lines share most of it with the next.
    previous: Vec<u8>,
    path: Vec<(usize, NodeId)>,
    lines: u64,
    has_callers: bool,
    has_lone_count: bool,
}

impl Folded {
    pub fn line(&mut self, line: &[u8], builder: &mut Builder) -> Verdict {
        if is_blank_or_comment(line) {
            return Verdict::Taken;
        }
        let Some((stack, count)) = split(line) else { return Verdict::Unreadable };
        self.lines += 1;
        self.has_lone_count = self.has_lone_count || split(stack).is_none();
        if count == 0 {
            return Verdict::Taken;
        }
        let shared = common_prefix(stack, &self.previous);
        self.path.truncate(self.path.partition_point(|&(end, _)| end < shared));
        let (mut start, mut node) = self.path.last().map_or((0, ROOT), |&(end, node)| (end + 1, node));
        while start < stack.len() {
            let end = memchr::memchr(b';', &stack[start..]).map_or(stack.len(), |length| start + length);
            let name = stack[start..end].trim_ascii();
            if !name.is_empty() {
                let function = self.function(name, builder);
                node = builder.child(node, function);
                self.path.push((end, node));
            }
            if self.path.len() > MAX_DEPTH {
                return Verdict::TooDeep;
            }
            start = end + 1;
        }
        self.previous.clear();
        self.previous.extend_from_slice(stack);
        self.has_callers |= self.path.len() > 1;
        let thread = *self.thread.get_or_insert_with(|| builder.thread(Thread::default()));
        builder.add(node, thread, Cost { samples: count, weight: count, before: 0 });
        Verdict::Taken
    }

    fn function(&mut self, name: &[u8], builder: &mut Builder) -> FunctionId {
        if let Some(&known) = self.functions.get(name) {
            return known;
        }
        let library = if name.ends_with(b"_[k]") { "[kernel.kallsyms]" } else { "" };
        let function = builder.function(symbol::demangle(name_text(name)), library.into());
        self.functions.insert(name.into(), function);
        function
    }

    pub fn warnings(&self) -> Vec<String> {
        let two_counts = "Every line ends in two numbers, as in a comparison, and the first is read as part of a name. \
                          Give the two profiles themselves, the older with --diff.";
        Vec::from_iter((self.lines > 1 && !self.has_lone_count).then(|| two_counts.into()))
    }

    /// How many lines speak for this being folded stacks. Prose can end in a number too, so without a
    /// single caller, every line must fit.
    pub fn vouched_lines(&self, unreadable: u64) -> u64 {
        if self.has_callers || unreadable == 0 { self.lines } else { 0 }
    }
}

/// The stack and its count. Some profilers write fractions, which are rounded.
pub(super) fn split(line: &[u8]) -> Option<(&[u8], u64)> {
    let line = line.trim_ascii();
    let gap = line.iter().rposition(u8::is_ascii_whitespace)?;
    let (stack, count) = (line[..gap].trim_ascii_end(), &line[gap + 1..]);
    let fraction = || {
        let value: f64 = std::str::from_utf8(count).ok()?.parse().ok()?;
        (count[0].is_ascii_digit() && value < u64::MAX as f64).then(|| value.round() as u64)
    };
    let has_frame = stack.iter().any(|byte| !matches!(byte, b';' | b' ' | b'\t'));
    Some((stack, number(count).or_else(fraction)?)).filter(|_| has_frame)
}

fn common_prefix(a: &[u8], b: &[u8]) -> usize {
    let (words_a, words_b) = (a.as_chunks::<16>().0, b.as_chunks::<16>().0);
    let whole = 16 * words_a.iter().zip(words_b).take_while(|(a, b)| a == b).count();
    whole + a[whole..].iter().zip(&b[whole..]).take_while(|(a, b)| a == b).count()
}
