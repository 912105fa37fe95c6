//! Events of an experiment: hooks and their hits, snapshots, writes and injected code.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::payload::BlobId;
use super::subject::Subject;
use super::tagged::tagged;

/// The session of the shared debugger.
pub const MAIN_SESSION: &str = "main";

tagged!(
    #[serde(tag = "type")]
    pub enum LabEvent {
        /// `symbols` is the image's symbol table, as TSV.
        #[serde(rename = "lab.opened")]
        Opened {
            session: String,
            subject: Subject,
            architecture: String,
            simulator: Option<String>,
            symbols: Option<BlobId>,
        },
        #[serde(rename = "lab.hooked")]
        Hooked(Hook),
        #[serde(rename = "lab.missing")]
        Missing(Missing),
        #[serde(rename = "lab.hit")]
        Hit(Box<Hit>),
        #[serde(rename = "lab.ran")]
        Ran(Ran),
        #[serde(rename = "lab.snapshot")]
        Snapshot(Snapshot),
        #[serde(rename = "lab.injected")]
        Injected(Injection),
        #[serde(rename = "lab.restarted")]
        Restarted { session: String, why: String },
    }
);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hook {
    pub session: String,
    pub id: u32,
    /// The symbol at its place, or else the place as it was written.
    pub name: String,
    pub address: u64,
    /// Of a watchpoint.
    pub size: Option<u64>,
}

/// A symbol that was asked for, and that the image lacks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("There is no symbol `{name}`.{}", nearest.as_ref().map(|it| format!(" Did you mean `{it}`?")).unwrap_or_default())]
pub struct Missing {
    pub session: String,
    pub name: String,
    /// Such as `hook` or `snapshot`.
    pub wanted_for: String,
    pub nearest: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HitKind {
    Entry,
    Return,
    /// A place that is not a function's start.
    #[default]
    Reached,
    Write,
    Read,
    /// A read, or a write that changed nothing.
    Access,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Hit {
    pub session: String,
    pub hook: u32,
    pub kind: HitKind,
    pub name: String,
    pub thread: u32,
    /// How many hooked calls it is inside.
    pub depth: u32,
    pub args: Map<String, Value>,
    /// What the function returned.
    pub value: Value,
    /// Of watched memory: a number if it is one field, and else hex.
    pub old: Value,
    pub new: Value,
    pub changes: Vec<Change>,
    /// The caller, or the code that touched watched memory.
    pub site: Option<Site>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Site {
    /// Just past the instruction.
    pub address: u64,
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Field {
    pub name: String,
    pub offset: u64,
    pub size: u64,
    pub value: Value,
}

#[derive(Clone, Debug, Default)]
pub struct Capture {
    pub bytes: Vec<u8>,
    pub fields: Vec<Field>,
}

/// A value is null on the side that has no such field.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub field: String,
    pub offset: u64,
    pub old: Value,
    pub new: Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Duration,
    MaxStops,
    /// A hook that was set to stop.
    Hit,
    /// The place of `run_until`.
    Reached,
    /// A signal, a breakpoint or the person.
    Stopped,
    Exited,
    Cancelled,
    /// It would not stop.
    Wedged,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ran {
    pub session: String,
    pub reason: Ending,
    /// The same for a person, with where the target is.
    pub summary: String,
    /// Hits, without the returns.
    pub stops: u64,
    /// Time ran out while hits were still coming, so their number depends on the machine's speed.
    pub is_cut: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    pub session: String,
    pub label: String,
    #[serde(default)]
    pub occasion: Occasion,
    pub place: String,
    pub address: u64,
    pub size: u64,
    /// Inside the recording.
    pub file: String,
    /// Of the memory, not of the compressed file.
    pub sha256: BlobId,
    /// Its decoded fields, as JSON.
    pub fields: Option<BlobId>,
    /// The label of the last snapshot of the same memory.
    pub since: Option<String>,
    /// The first of the `changed` differences from that one.
    pub changes: Vec<Change>,
    pub changed: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Occasion {
    #[default]
    Asked,
    /// Reports leave it out, since the next one tells what the write changed.
    BeforeWrite,
    AfterWrite,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Injection {
    pub service: String,
    pub address: u64,
    pub size: u64,
    pub cmd: u64,
    pub args: Vec<u64>,
    pub direct: Answer,
    /// `None` without a mailbox.
    pub mailbox: Option<Answer>,
    pub agree: Option<bool>,
}

/// What an injected service gave, or why it gave nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Answer {
    Value(i64),
    Failure(String),
}

/// A large number is more likely an address or a bit pattern than a count.
pub fn show(value: &Value) -> String {
    match (value, value.as_u64()) {
        (_, Some(number @ 0x100_0000..)) => format!("{number:#x}"),
        (Value::String(text), _) => text.clone(),
        (Value::Null, _) => "none".into(),
        _ => value.to_string(),
    }
}

/// Puts a session's name before that of something in it, unless it is the usual one.
pub fn in_session(session: &str, name: &str) -> String {
    if session == MAIN_SESSION { name.into() } else { format!("[{session}] {name}") }
}

impl Hit {
    /// Whether it counts towards a run's `max_stops`, and in a hook's total.
    pub fn is_counted(&self) -> bool {
        self.kind != HitKind::Return
    }

    /// What follows the name, with each value put into words by `show`.
    pub fn detail(&self, show: impl Fn(&Value) -> String) -> String {
        match self.kind {
            HitKind::Entry => {
                let args: Vec<_> =
                    self.args.iter().map(|(name, it)| format!("{name}={}", show(it))).collect();
                format!("({})", args.join(", "))
            }
            HitKind::Return if self.value.is_null() => " returned".into(),
            HitKind::Return => format!(" returned {}", show(&self.value)),
            HitKind::Reached => " reached".into(),
            HitKind::Write => format!(": {} → {}", show(&self.old), show(&self.new)),
            HitKind::Read => format!(" read: {}", show(&self.new)),
            HitKind::Access => format!(" accessed: {}", show(&self.new)),
        }
    }

    /// What it is about, and what became of that: a row for each field that a write changed.
    pub fn rows(&self, show: impl Fn(&Value) -> String) -> Vec<(&str, String)> {
        let changed =
            self.changes.iter().map(|it| (&*it.field, format!(": {} → {}", show(&it.old), show(&it.new))));
        if self.changes.is_empty() { vec![(&self.name, self.detail(&show))] } else { changed.collect() }
    }

    /// Such as `by apply_flow at pump.c:75`.
    pub fn origin(&self) -> Option<String> {
        let word = if self.kind == HitKind::Entry { "from" } else { "by" };
        let site =
            self.site.as_ref().filter(|_| self.kind != HitKind::Return).map(|site| format!("{word} {site}"));
        let thread = (self.thread > 1).then(|| format!("in thread {}", self.thread));
        site.into_iter().chain(thread).reduce(|site, thread| format!("{site} {thread}"))
    }
}

impl fmt::Display for Hit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows: Vec<_> =
            self.rows(show).into_iter().map(|(name, detail)| format!("{name}{detail}")).collect();
        let origin = self.origin().map(|origin| format!("  {origin}")).unwrap_or_default();
        f.write_str(&in_session(&self.session, &format!("{}{origin}", rows.join(", "))))
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.function {
            Some(function) => f.write_str(function)?,
            None => write!(f, "{:#x}", self.address)?,
        }
        match self.file.as_deref().and_then(|file| file.rsplit('/').next()).zip(self.line) {
            Some((file, line)) => write!(f, " at {file}:{line}"),
            None => Ok(()),
        }
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {} → {}", self.field, show(&self.old), show(&self.new))
    }
}

impl Snapshot {
    /// Of a long write, such as of code, only the first are worth reading.
    pub fn telling_changes(&self, limit: usize) -> &[Change] {
        let limit = if self.occasion == Occasion::Asked { limit } else { 4 };
        &self.changes[..self.changes.len().min(limit)]
    }

    /// One line, without the changes themselves.
    pub fn headline(&self) -> String {
        if self.occasion == Occasion::AfterWrite {
            let effect = if self.changed == 0 { ", which changed nothing" } else { "" };
            return in_session(
                &self.session,
                &format!("Wrote {} bytes at {}{effect}", self.size, self.place),
            );
        }
        let taken =
            format!("{} ({} bytes at {})", in_session(&self.session, &self.label), self.size, self.place);
        match (&self.since, self.changed) {
            (None, _) => taken,
            (Some(since), 0) => format!("{taken}: no change since {since}"),
            (Some(since), 1) => format!("{taken}: 1 change since {since}"),
            (Some(since), changed) => format!("{taken}: {changed} changes since {since}"),
        }
    }
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Value(value @ 10..) => write!(f, "{value} ({value:#x})"),
            Self::Value(value) => write!(f, "{value}"),
            Self::Failure(why) => write!(f, "no answer. {why}"),
        }
    }
}

impl fmt::Display for Injection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { service, address, size, cmd, args, direct, mailbox, agree } = self;
        writeln!(f, "{service}, {size} bytes at {address:#x}, with cmd {cmd:#x} and arguments {args:?}")?;
        writeln!(f, "  direct   {direct}")?;
        mailbox.iter().try_for_each(|answer| writeln!(f, "  mailbox  {answer}"))?;
        f.write_str(match agree {
            Some(true) => "The two agree.",
            Some(false) => "The two do not agree.",
            None => "No mailbox is described, so it was only called directly.",
        })
    }
}
