//! Gives a gdb the breakpoints of an earlier session, or of a gdb that has crashed.

use std::sync::Arc;

use anyhow::{Context, Result};

use super::points::{add_log_point, skip, watch_command};
use super::rebuild::offer_build;
use super::remembered::{Point, Remembered};
use crate::bus::Scope;
use crate::gdb::mi::{DeleteBreakpoint, ListBreakpoints};
use crate::gdb::{Calls, Debugger};
use crate::protocol::debug::BreakpointKind;
use crate::protocol::event::Actor;

use crate::protocol::run::Level;

/// Called after a load, and after a rejoin, when gdb may have the breakpoints already.
pub(super) async fn recall(gdb: &Arc<Debugger>, scope: &Scope) -> Result<()> {
    let (Some(executable), remembered) = (gdb.executable(), Remembered::of(gdb)) else { return Ok(()) };
    let Some(program) = remembered.begin_recall(gdb, &executable) else { return Ok(()) };
    restore_all(gdb, &program.breakpoints, scope).await;
    remembered.end_recall();
    offer_build(gdb, executable).await;
    Ok(())
}

/// Sets those of `old` that `recall` has not. They do not count as the person's.
pub(super) async fn inherit(old: &Debugger, new: &Debugger, scope: &Scope) {
    let (theirs, own, remembered) = (old.breakpoints(), new.breakpoints(), Remembered::of(old));
    let points = theirs.iter().filter_map(|it| remembered.point(it));
    let lacking: Vec<_> = points.filter(|point| !own.iter().any(|it| point.is_twin_of(it))).collect();
    restore_all(new, &lacking, scope).await;
}

async fn restore_all(gdb: &Debugger, points: &[Point], scope: &Scope) {
    let scope = &Scope { origin: scope.bus.scope(Actor::System).origin, ..scope.clone() };
    let mut table = gdb.breakpoints();
    for point in points {
        let twin = table.iter().position(|it| point.is_twin_of(it));
        match restore(gdb, point, twin.map(|at| table.remove(at).number), scope).await {
            // One on a local variable ended with its frame.
            Err(error) if !matches!(point.kind, BreakpointKind::Watch(_)) => {
                gdb.notice(
                    Level::Warning,
                    format!("The breakpoint at {} was not restored: {error:#}", point.what),
                );
            }
            _ => {}
        }
    }
}

/// `twin` is the number under which gdb has it already.
async fn restore(gdb: &Debugger, point: &Point, twin: Option<u32>, scope: &Scope) -> Result<()> {
    match twin {
        // The messages of log points went with the run that set them.
        Some(number) if point.kind == BreakpointKind::Log => {
            gdb.request(DeleteBreakpoint(number), scope).await?;
        }
        Some(number) => {
            Remembered::of(gdb).note_twin(point, number);
            return Ok(());
        }
        None => {}
    }
    let make = async |command: &str| {
        gdb.execute(&format!("{command} {}", point.what), Calls::Forbidden, scope).await?;
        gdb.request(ListBreakpoints, scope)
            .await?
            .last()
            .map(|made| made.number)
            .context("gdb made no breakpoint.")
    };
    let number = match (point.kind, &point.message) {
        (BreakpointKind::Log, Some(message)) => add_log_point(gdb, &point.what, message, true, scope).await?,
        (BreakpointKind::Break | BreakpointKind::Log, _) => {
            gdb.set_breakpoint(&point.what, true, scope).await?.number
        }
        (BreakpointKind::Watch(access), _) => make(watch_command(access)).await?,
        (BreakpointKind::Catch, _) => make("catch").await?,
    };
    if point.skip > 0 {
        skip(gdb, number, point.skip, scope).await?;
    }
    let disable = point.disabled.then(|| format!("disable {number}"));
    for line in disable.into_iter().chain(point.condition.iter().map(|it| format!("condition {number} {it}")))
    {
        gdb.execute(&line, Calls::Forbidden, scope).await?;
    }
    Ok(())
}
