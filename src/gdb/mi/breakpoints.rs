//! Requests about breakpoints, watchpoints and catchpoints, which share one series of numbers.

use std::collections::HashSet;

use super::error::Refusal;
use super::record::Value;
use super::request::{Command, Console, request};
use crate::protocol::debug::{Access, Breakpoint, BreakpointKind, CodeLocation};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Location {
    Line {
        file: String,
        line: u32,
    },
    Address(u64),
    /// As `break` takes it, such as the name of a function.
    Spec(String),
}

impl Location {
    fn add_to(&self, command: Command) -> Command {
        match self {
            Self::Line { file, line } => command.word("--source").text(file).word("--line").word(line),
            Self::Address(address) => command.word(format_args!("*{address:#x}")),
            Self::Spec(spec) => command.word("--").text(spec),
        }
    }
}

#[derive(Clone, Debug)]
pub struct InsertBreakpoint {
    pub location: Location,
    pub condition: Option<String>,
    /// How many hits pass without a stop.
    pub skip: u32,
    /// It stops only this thread.
    pub thread: Option<u32>,
    /// It is deleted at its first stop.
    pub is_temporary: bool,
    pub is_disabled: bool,
    /// The location may be in code that is not loaded yet.
    pub may_be_pending: bool,
}

impl InsertBreakpoint {
    pub fn new(location: Location) -> Self {
        let (is_temporary, is_disabled, may_be_pending) = (false, false, false);
        Self { location, condition: None, skip: 0, thread: None, is_temporary, is_disabled, may_be_pending }
    }

    pub fn temporary(location: Location) -> Self {
        Self { is_temporary: true, ..Self::new(location) }
    }
}

request!(
    InsertBreakpoint => Breakpoint,
    |it| {
        let mut command = Command::new("-break-insert")
            .word_if(it.is_temporary, "-t")
            .word_if(it.is_disabled, "-d")
            .word_if(it.may_be_pending, "-f")
            .word_if(it.skip > 0, &format!("-i {}", it.skip));
        if let Some(thread) = it.thread {
            command = command.word("-p").word(thread);
        }
        if let Some(condition) = &it.condition {
            command = command.word("-c").text(condition).with_values();
        }
        it.location.add_to(command)
    },
    |done| read_breakpoint(&done.fields["bkpt"]).ok_or_else(|| Refusal::lacking("breakpoint"))?
);

/// A breakpoint that prints as `printf` does, and goes on.
pub struct InsertDprintf {
    pub spec: String,
    pub format: String,
    pub argument: String,
    pub may_be_pending: bool,
}

request!(
    InsertDprintf => Breakpoint,
    |it| {
        let command = Command::new("-dprintf-insert").word_if(it.may_be_pending, "-f");
        command.text(&it.spec).text(&it.format).text(&it.argument)
    },
    |done| read_breakpoint(&done.fields["bkpt"]).ok_or_else(|| Refusal::lacking("breakpoint"))?
);

/// The reply is its number.
pub struct InsertWatchpoint {
    pub expression: String,
    pub access: Access,
}

request!(
    InsertWatchpoint => u32,
    |it| {
        let command = Command::new("-break-watch");
        let command = command.word_if(it.access == Access::Read, "-r").word_if(it.access == Access::Any, "-a");
        command.word("--").text(&it.expression).with_expression()
    },
    |done| read_watchpoint(&done.fields)["number"].number().ok_or_else(|| Refusal::lacking("watchpoint"))?
);

/// An event as `catch` takes it, such as `fork` or `syscall write`. The reply is the catchpoint's number.
pub struct Catch(pub String);

request!(Catch => u32, |it| Console(format!("catch {}", it.0)).with_users_styles().command(), |done| {
    let number = done.output.split_once("Catchpoint ").and_then(|(_, rest)| rest.split(' ').next()?.parse().ok());
    number.ok_or_else(|| Refusal::lacking("catchpoint"))?
});

pub struct DeleteBreakpoint(pub u32);

request!(DeleteBreakpoint, |it| Command::new("-break-delete").word(it.0));

pub struct DeleteAllBreakpoints;

request!(DeleteAllBreakpoints, |_| Command::new("-break-delete"));

pub struct EnableBreakpoint {
    pub number: u32,
    pub is_enabled: bool,
}

request!(EnableBreakpoint, |it| {
    Command::new(if it.is_enabled { "-break-enable" } else { "-break-disable" }).word(it.number)
});

/// The next `hits` pass without a stop, and are counted.
pub struct IgnoreBreakpoint {
    pub number: u32,
    pub hits: u64,
}

request!(IgnoreBreakpoint, |it| Command::new("-break-after").word(it.number).hex(it.hits));

/// An empty condition takes the old one away.
pub struct SetCondition {
    pub number: u32,
    pub condition: String,
}

// Versions of gdb differ in whether `-break-condition` takes quotes.
request!(SetCondition, |it| Console(format!("condition {} {}", it.number, it.condition)).command());

pub struct ListBreakpoints;

request!(ListBreakpoints => Vec<Breakpoint>, |_| Command::new("-break-list"), |done| {
    done.fields["BreakpointTable"]["body"].items().iter().filter_map(read_breakpoint).collect()
});

/// gdb names the field by the kind of access.
pub(super) fn read_watchpoint(fields: &Value) -> &Value {
    ["hw-rwpt", "hw-awpt"]
        .into_iter()
        .map(|name| &fields[name])
        .find(|it| it.is_present())
        .unwrap_or(&fields["wpt"])
}

pub fn read_breakpoint(record: &Value) -> Option<Breakpoint> {
    // These catchpoints only take notes, and are nobody's business.
    if record["cond"].str().starts_with("$_backtrail_note") {
        return None;
    }
    let place = |at: &Value| {
        let file = at["fullname"].owned().or(at["file"].owned())?;
        Some(CodeLocation { file, line: at["line"].number()?, function: at["func"].str().into() })
    };
    let asked = ["original-location", "what", "pending"].into_iter().find_map(|name| record[name].text());
    let location = match (record["type"].str(), asked.unwrap_or_default()) {
        (kind, what) if kind.contains("point") && !kind.contains("breakpoint") => format!("{kind} {what}"),
        (_, asked) => asked.into(),
    };
    let kind = match record["type"].str() {
        "dprintf" => BreakpointKind::Log,
        "catchpoint" => BreakpointKind::Catch,
        "read watchpoint" => BreakpointKind::Watch(Access::Read),
        "acc watchpoint" => BreakpointKind::Watch(Access::Any),
        "watchpoint" | "hw watchpoint" => BreakpointKind::Watch(Access::Write),
        _ => BreakpointKind::Break,
    };
    let command = record["script"].items().first().and_then(Value::text);
    // Each process of a program that has forked has the same locations.
    let mut seen = HashSet::new();
    let is_new = |at: &&Value| seen.insert(at["addr"].str().to_owned());
    let locations: Vec<_> =
        std::iter::once(record).chain(record["locations"].items()).filter(is_new).collect();
    Some(Breakpoint {
        kind,
        skip: record["ignore"].number().unwrap_or(0),
        message: command.filter(|_| kind == BreakpointKind::Log).map(Into::into),
        is_temporary: record["disp"].str() == "del",
        addresses: locations.iter().filter_map(|at| at["addr"].address()).collect(),
        number: record["number"].number()?,
        location,
        enabled: record["enabled"].str() == "y",
        hits: record["times"].number().unwrap_or(0),
        condition: record["cond"].owned(),
        places: locations.into_iter().filter_map(place).collect(),
    })
}
