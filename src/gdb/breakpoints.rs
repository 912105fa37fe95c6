//! The table of breakpoints, watchpoints and catchpoints, whoever set them.

use anyhow::{Context, Result};

use super::{Debugger, lock};
use crate::bus::Scope;
use crate::parse::mi::{self, Value};
use crate::protocol::debug::{Access, Breakpoint, BreakpointKind, CodeLocation, DebugEvent};
use crate::text::file_name;

impl Debugger {
    pub fn breakpoints(&self) -> Vec<Breakpoint> {
        let readable = |mut breakpoint: Breakpoint| {
            breakpoint.message =
                breakpoint.message.map(|command| self.log_message(&command).unwrap_or(command));
            breakpoint
        };
        lock(&self.breakpoints).values().cloned().map(readable).collect()
    }

    /// `location` is as `break` takes it, with or without `if CONDITION`. A `pending` one may name code that is not
    /// loaded yet.
    pub async fn set_breakpoint(&self, location: &str, pending: bool, scope: &Scope) -> Result<Breakpoint> {
        self.echo(&format!("break {location}"), scope);
        let (place, condition) = match location.split_once(" if ") {
            Some((place, condition)) => (place, format!(" -c {}", mi::quote(condition))),
            None => (location, String::new()),
        };
        let pending = if pending { " -f" } else { "" };
        let command = format!("-break-insert{pending}{condition} -- {}", mi::quote(place.trim()));
        let made = self
            .mi(&command, scope)
            .await
            .and_then(|reply| parse(&reply.fields["bkpt"]).context("gdb made no breakpoint."));
        self.show(made.as_ref().map(describe).as_deref().map_err(|error| *error));
        made
    }

    /// Removes the breakpoints at that line, or else sets one.
    pub async fn toggle_breakpoint(&self, file: &str, line: u32, scope: &Scope) -> Result<()> {
        // gdb moves a breakpoint from a line without code to the next one with.
        let location = line_location(file, line);
        let is_here = |breakpoint: &Breakpoint| {
            breakpoint.location == location
                || breakpoint.places.iter().any(|place| place.file == file && place.line == line)
        };
        let numbers: Vec<_> =
            self.breakpoints().into_iter().filter(is_here).map(|it| it.number.to_string()).collect();
        if numbers.is_empty() {
            return self.set_breakpoint(&location, false, scope).await.map(drop);
        }
        self.echo(&format!("delete {}", numbers.join(" ")), scope);
        self.mi(&format!("-break-delete {}", numbers.join(" ")), scope).await.map(drop)
    }

    pub(super) async fn refresh_breakpoints(&self, scope: &Scope) -> Result<()> {
        let table = self.mi("-break-list", scope).await?.fields;
        let all = table["BreakpointTable"]["body"].items().iter().filter_map(parse);
        *lock(&self.breakpoints) = all.map(|breakpoint| (breakpoint.number, breakpoint)).collect();
        self.publish_breakpoints();
        Ok(())
    }

    pub(super) fn track_breakpoint(&self, fields: &Value) {
        let mut table = lock(&self.breakpoints);
        match (parse(&fields["bkpt"]), fields["id"].number()) {
            (Some(breakpoint), _) => drop(table.insert(breakpoint.number, breakpoint)),
            (None, Some(deleted)) => drop(table.remove(&deleted)),
            (None, None) => {}
        }
        self.follower.notify_one();
    }

    /// Gives whether the table had changed.
    pub(super) fn publish_breakpoints(&self) -> bool {
        let mut published = lock(&self.published_breakpoints);
        let breakpoints = self.breakpoints();
        let has_changed = self.is_shared && *published != breakpoints;
        if has_changed {
            published.clone_from(&breakpoints);
            self.remember_breakpoints(&breakpoints);
            self.emit(DebugEvent::Breakpoints { breakpoints });
        }
        has_changed
    }
}

/// Within quotes, gdb takes an apostrophe for another quote.
pub(super) fn line_location(file: &str, line: u32) -> String {
    let quote = if file.contains([' ', ':', ',']) && !file.contains('\'') { "\"" } else { "" };
    format!("{quote}{file}{quote}:{line}")
}

/// `Breakpoint 2 in parse at parse.c:12 if n == 3, hits: 4`.
pub fn describe(breakpoint: &Breakpoint) -> String {
    let mut text = format!("Breakpoint {} ", breakpoint.number);
    text += &match &breakpoint.places[..] {
        [] => format!("at {}", breakpoint.location),
        [first, more @ ..] => {
            let file = file_name(&first.file);
            let more =
                if more.is_empty() { String::new() } else { format!(" and {} more places", more.len()) };
            format!("in {} at {file}:{}{more}", super::frames::short_function(&first.function), first.line)
        }
    };
    if let Some(condition) = &breakpoint.condition {
        text += &format!(" if {condition}");
    }
    if breakpoint.hits > 0 {
        text += &format!(", hits: {}", breakpoint.hits);
    }
    if !breakpoint.enabled {
        text += ", disabled";
    }
    text
}

fn parse(record: &Value) -> Option<Breakpoint> {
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
    let locations = || std::iter::once(record).chain(record["locations"].items());
    let command = record["script"].items().first().and_then(Value::text);
    Some(Breakpoint {
        kind,
        skip: record["ignore"].number().unwrap_or(0),
        message: command.filter(|_| kind == BreakpointKind::Log).map(Into::into),
        is_temporary: record["disp"].str() == "del",
        addresses: locations().filter_map(|at| at["addr"].address()).collect(),
        number: record["number"].number()?,
        location,
        enabled: record["enabled"].str() == "y",
        hits: record["times"].number().unwrap_or(0),
        condition: record["cond"].owned(),
        places: locations().filter_map(place).collect(),
    })
}
