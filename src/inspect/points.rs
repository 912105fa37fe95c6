//! Conditions, counts, log points, watchpoints and catchpoints.

use anyhow::{Result, ensure};

use super::remembered::Remembered;
use super::values::ROWS;
use crate::bus::Scope;
use crate::gdb::breakpoints::{line_location, why_pending};
use crate::gdb::classify::is_pure;
use crate::gdb::mi::{DeleteBreakpoint, IgnoreBreakpoint, InsertDprintf, Language};
use crate::gdb::{Calls, Debugger, python};
use crate::protocol::debug::{Access, Breakpoint};
use crate::protocol::inspect::{BreakCommand, Spot};
use crate::protocol::run::Level;

const LOG_FUNCTION: &str = "$_backtrail_log";
const RUST_PANIC: &str = "std::panicking::rust_panic";

python::functions! {
    in ROWS;
    /// Gives what `LOG_FUNCTION` takes to print the message.
    fn add_log(message: &str) -> usize;
}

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

pub(super) async fn command(gdb: &Debugger, command: BreakCommand, scope: &Scope) -> Result<()> {
    let line = match command {
        BreakCommand::Add { spot, condition, skip: hits } => {
            let condition = condition.map(|condition| format!(" if {condition}")).unwrap_or_default();
            let made = gdb
                .set_breakpoint(&format!("{}{condition}", location(&spot)), gdb.may_load_code(), scope)
                .await?;
            if made.is_pending() {
                scope.notice(Level::Info, why_pending(&made));
            }
            return if hits > 0 { skip(gdb, made.number, hits, scope).await } else { Ok(()) };
        }
        BreakCommand::Log { spot, message, replaces } => {
            add_log_point(gdb, &location(&spot), &message, gdb.may_load_code(), scope).await?;
            let Some(old) = replaces else { return Ok(()) };
            format!("delete {old}")
        }
        BreakCommand::Watch { expression, access, by_address } => {
            format!("{}{} {expression}", watch_command(access), if by_address { " -l" } else { "" })
        }
        BreakCommand::ToggleCatch => {
            let is_it = |it: &Breakpoint| {
                it.location.ends_with("exception throw") || it.location.ends_with("rust_panic")
            };
            match gdb.breakpoints().into_iter().find(is_it) {
                Some(catch) => format!("delete {}", catch.number),
                None if gdb.main_language() == Some(Language::Rust) => format!("break {RUST_PANIC}"),
                None => "catch throw".into(),
            }
        }
        BreakCommand::Condition { number, condition } => format!("condition {number} {condition}"),
        BreakCommand::Skip { number, hits } => return skip(gdb, number, hits, scope).await,
        BreakCommand::Enable { number, is_enabled: true } => format!("enable {number}"),
        BreakCommand::Enable { number, is_enabled: false } => format!("disable {number}"),
        BreakCommand::Delete { number } => format!("delete {number}"),
    };
    gdb.execute(&line, Calls::Forbidden, scope).await.map(drop)
}

pub(super) async fn skip(gdb: &Debugger, number: u32, hits: u64, scope: &Scope) -> Result<()> {
    gdb.echo(&format!("ignore {number} {hits}"), scope);
    gdb.request(IgnoreBreakpoint { number, hits }, scope).await?;
    Remembered::of(gdb).note_skip(gdb, number, hits);
    Ok(())
}

/// Gives its number.
pub(super) async fn add_log_point(
    gdb: &Debugger,
    location: &str,
    message: &str,
    pending: bool,
    scope: &Scope,
) -> Result<u32> {
    ensure!(
        gdb.has_python(&ROWS, scope).await?,
        "Log points need a gdb with Python. With this one, type `dprintf LOCATION,\"FORMAT\",VALUES` in its console."
    );
    for expression in message.split('{').skip(1).filter_map(|rest| Some(rest.split_once('}')?.0)) {
        ensure!(is_pure(expression), "A log point only reads, and `{expression}` assigns or calls.");
    }
    let argument = format!("{LOG_FUNCTION}({:#x})", gdb.python(add_log(message), scope).await?);
    gdb.caption_log_point(argument.clone(), message.into());
    Remembered::of(gdb).note_log_message(message);
    gdb.echo(&format!("dprintf {location},\"{message}\""), scope);
    // `%.0d` prints nothing for the 0 that the function gives.
    let insert = |may_be_pending| InsertDprintf {
        spec: location.into(),
        format: "%.0d".into(),
        argument: argument.clone(),
        may_be_pending,
    };
    Ok(gdb.insert_point(insert, pending, scope).await?.number)
}

/// Removes the breakpoints at that line, or else sets one.
pub(super) async fn toggle(gdb: &Debugger, file: &str, line: u32, scope: &Scope) -> Result<()> {
    // gdb moves a breakpoint from a line without code to the next one with.
    let location = line_location(file, line);
    let is_here = |it: &Breakpoint| {
        it.location == location || it.places.iter().any(|place| place.file == file && place.line == line)
    };
    let here: Vec<_> = gdb.breakpoints().into_iter().filter(is_here).collect();
    if here.is_empty() {
        return gdb.set_breakpoint(&location, gdb.may_load_code(), scope).await.map(drop);
    }
    for Breakpoint { number, .. } in here {
        gdb.echo(&format!("delete {number}"), scope);
        gdb.request(DeleteBreakpoint(number), scope).await?;
    }
    Ok(())
}
