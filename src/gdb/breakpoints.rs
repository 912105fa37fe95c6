//! The table of breakpoints, watchpoints and catchpoints, whoever set them.

use anyhow::{Context, Result};

use super::{Debugger, lock};
use crate::bus::Scope;
use crate::gdb::mi::{self, Value};
use crate::protocol::debug::{Breakpoint, DebugEvent};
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
            .and_then(|reply| mi::read_breakpoint(&reply.fields["bkpt"]).context("gdb made no breakpoint."));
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

    pub(super) fn adopt_breakpoints(&self, all: Vec<Breakpoint>) {
        *lock(&self.breakpoints) =
            all.into_iter().map(|breakpoint| (breakpoint.number, breakpoint)).collect();
        self.publish_breakpoints();
    }

    pub(super) fn track_breakpoint(&self, fields: &Value) {
        let mut table = lock(&self.breakpoints);
        // A catchpoint that takes notes is told of once before it has its condition.
        let number = fields["id"].number().or(fields["bkpt"]["number"].number());
        match (mi::read_breakpoint(&fields["bkpt"]), number) {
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
