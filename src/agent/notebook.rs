//! What must outlast folding: the questions, the hypotheses, what is ruled out, and the findings.

use std::collections::VecDeque;

use serde_json::Value;

use crate::gdb::shorten;
use crate::llm::ToolCall;

pub(super) const NOTE: &str = "notebook";

pub(super) const HEADING: &str = "Your notebook (older steps were folded away):";
const MAX_ENTRIES: usize = 500;
const MAX_ENTRY_BYTES: usize = 400;
const MIN_ENTRY_BYTES: usize = 80;

/// What is given up first comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Hypothesis,
    RuledOut,
    Question,
    Finding,
}

impl Kind {
    pub const NAMES: [&str; 3] = ["hypothesis", "ruled_out", "finding"];

    pub fn named(name: &str) -> Option<Self> {
        let name = crate::text::nearest(name, Self::NAMES)?;
        Self::NAMES
            .into_iter()
            .zip([Self::Hypothesis, Self::RuledOut, Self::Finding])
            .find(|it| it.0 == name)
            .map(|it| it.1)
    }

    fn label(self) -> &'static str {
        match self {
            Self::Hypothesis => "Hypothesis",
            Self::RuledOut => "Ruled out",
            Self::Question => "Question",
            Self::Finding => "Finding",
        }
    }
}

#[derive(Default)]
pub(super) struct Notebook {
    entries: VecDeque<(Kind, String)>,
}

impl Notebook {
    /// The same words under another kind move there, as when a hypothesis is ruled out.
    pub fn add(&mut self, kind: Kind, text: &str) {
        let text = shorten(&text.split_whitespace().collect::<Vec<_>>().join(" "), MAX_ENTRY_BYTES);
        self.entries.retain(|(_, known)| *known != text);
        self.entries.push_back((kind, text));
        if self.entries.len() > MAX_ENTRIES {
            drop_least(&mut self.entries);
        }
    }

    /// Takes note of a call that succeeded.
    pub fn observe(&mut self, call: &ToolCall, result: &str) {
        let text = |name: &str| call.arguments.get(name).and_then(Value::as_str).unwrap_or_default();
        match call.name.as_str() {
            NOTE => Kind::named(text("kind")).into_iter().for_each(|kind| self.add(kind, text("text"))),
            "finding_record" => self.add(Kind::Finding, text("claim")),
            "ab_test" => self.add(Kind::Finding, &format!("Tested \"{}\": {result}", text("hypothesis"))),
            _ => {}
        }
    }

    /// All but the questions.
    pub fn results(&self, bytes: usize) -> String {
        fit(self.entries.iter().filter(|(kind, _)| *kind != Kind::Question).cloned().collect(), bytes)
    }

    /// In about `bytes`.
    pub fn page(&self, bytes: usize) -> String {
        format!("{HEADING}\n{}", fit(self.entries.clone(), bytes))
    }
}

/// Shortens every entry before it gives up any.
fn fit(mut entries: VecDeque<(Kind, String)>, bytes: usize) -> String {
    let text = |entries: &VecDeque<(Kind, String)>, each: usize| {
        let lines = entries.iter().map(|(kind, text)| format!("{}: {}", kind.label(), shorten(text, each)));
        lines.collect::<Vec<_>>().join("\n")
    };
    let mut each = MAX_ENTRY_BYTES;
    while text(&entries, each).len() > bytes {
        if each > MIN_ENTRY_BYTES {
            each = MIN_ENTRY_BYTES.max(each * 3 / 4);
        } else {
            drop_least(&mut entries);
        }
    }
    text(&entries, each)
}

fn drop_least(entries: &mut VecDeque<(Kind, String)>) {
    let least = (0..entries.len()).min_by_key(|&at| entries[at].0);
    least.and_then(|at| entries.remove(at));
}
