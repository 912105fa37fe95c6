//! Conditions, counts, log points, watchpoints and catchpoints.

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::bus::Scope;
use crate::gdb::breakpoints::line_location;
use crate::gdb::classify::is_pure;
use crate::gdb::mi;
use crate::gdb::{Calls, Debugger, lock};
use crate::protocol::debug::{Access, Breakpoint, BreakpointKind};
use crate::protocol::inspect::{BreakCommand, Spot};

const LOG_FUNCTION: &str = "$_backtrail_log";
const RUST_PANIC: &str = "rust_panic";

pub(super) fn location(spot: &Spot) -> String {
    match spot {
        Spot::Line { file, line } => line_location(file, *line),
        Spot::Address(address) => format!("*{address:#x}"),
        Spot::Typed(location) => location.clone(),
    }
}

pub(super) fn watch_command(access: Access) -> &'static str {
    match access {
        Access::Write => "watch",
        Access::Read => "rwatch",
        Access::Any => "awatch",
    }
}

impl Debugger {
    pub(super) async fn break_command(&self, command: BreakCommand, scope: &Scope) -> Result<()> {
        let line = match command {
            BreakCommand::Add { spot, condition, skip } => {
                let condition = condition.map(|condition| format!(" if {condition}")).unwrap_or_default();
                let made =
                    self.set_breakpoint(&format!("{}{condition}", location(&spot)), false, scope).await?;
                return if skip > 0 { self.skip(made.number, skip, scope).await } else { Ok(()) };
            }
            BreakCommand::Log { spot, message, replaces } => {
                self.add_log_point(&location(&spot), &message, false, scope).await?;
                let Some(old) = replaces else { return Ok(()) };
                format!("delete {old}")
            }
            BreakCommand::Watch { expression, access, by_address } => {
                format!("{}{} {expression}", watch_command(access), if by_address { " -l" } else { "" })
            }
            BreakCommand::ToggleCatch => {
                let is_it = |it: &Breakpoint| {
                    it.location.ends_with("exception throw") || it.location.ends_with(RUST_PANIC)
                };
                match self.breakpoints().into_iter().find(is_it) {
                    Some(catch) => format!("delete {}", catch.number),
                    None if self.main_language() == "rust" => format!("break {RUST_PANIC}"),
                    None => "catch throw".into(),
                }
            }
            BreakCommand::Condition { number, condition } => format!("condition {number} {condition}"),
            BreakCommand::Skip { number, hits } => return self.skip(number, hits, scope).await,
            BreakCommand::Enable { number, is_enabled: true } => format!("enable {number}"),
            BreakCommand::Enable { number, is_enabled: false } => format!("disable {number}"),
            BreakCommand::Delete { number } => format!("delete {number}"),
        };
        self.execute(&line, Calls::Forbidden, scope).await.map(drop)
    }

    pub(super) async fn skip(&self, number: u32, hits: u64, scope: &Scope) -> Result<()> {
        self.execute(&format!("ignore {number} {hits}"), Calls::Forbidden, scope).await?;
        self.remember_skip(number, hits);
        Ok(())
    }

    /// Gives its number.
    pub(super) async fn add_log_point(
        &self,
        location: &str,
        message: &str,
        pending: bool,
        scope: &Scope,
    ) -> Result<u32> {
        ensure!(
            self.has_python(scope).await?,
            "Log points need a gdb with Python. With this one, type `dprintf LOCATION,\"FORMAT\",VALUES` in its console."
        );
        for expression in message.split('{').skip(1).filter_map(|rest| Some(rest.split_once('}')?.0)) {
            ensure!(is_pure(expression), "A log point only reads, and `{expression}` assigns or calls.");
        }
        let index: usize = self.python("add_log", json!([message]), "", scope).await?;
        lock(&self.ide.messages).insert(index, message.into());
        self.echo(&format!("dprintf {location},\"{message}\""), scope);
        // `%.0d` prints nothing for the 0 that the function gives.
        let (pending, location) = (if pending { " -f" } else { "" }, mi::quote(location));
        let made = self
            .mi(&format!(r#"-dprintf-insert{pending} {location} "%.0d" "{LOG_FUNCTION}({index})""#), scope)
            .await?;
        made.fields["bkpt"]["number"].number().context("gdb made no log point.")
    }

    /// The message that a log point's `printf` command stands for, if it is one of the IDE's.
    pub(in crate::gdb) fn log_message(&self, command: &str) -> Option<String> {
        let index = command.split_once(LOG_FUNCTION)?.1.trim_matches(['(', ')']).parse().ok()?;
        lock(&self.ide.messages).get(&index).cloned()
    }

    pub(super) fn is_own_log_point(&self, breakpoint: &Breakpoint) -> bool {
        let is_known = |message| lock(&self.ide.messages).values().any(|known| known == message);
        breakpoint.kind == BreakpointKind::Log && breakpoint.message.as_ref().is_some_and(is_known)
    }
}
