//! The actions on the breakpoint under the cursor, be that in the source, the disassembly or the list.

use super::actions::{spot, value};
use super::breakpoints::{Breakpoints, is_at, send, toggle};
use crate::config::ui::PaneId;
use crate::protocol::debug::{Access, Breakpoint, BreakpointKind};
use crate::protocol::inspect::{BreakCommand, Spot};
use crate::ui::actions::{Action, action};
use crate::ui::cx::{Cx, Workspace};
use crate::ui::layers::dialog::{ask, ask_for};
use crate::ui::layers::picker::{Item, Picker};

pub const ACTIONS: &[Action] = &[
    action("source.toggle_breakpoint", "Toggle a breakpoint", |ide, cx| match target(ide, cx) {
        Some(Target::Set(breakpoint)) if ide.subject() == PaneId::Breakpoints => {
            send(BreakCommand::Delete { number: breakpoint.number }, cx);
        }
        Some(_) => spot(ide, cx).into_iter().for_each(|spot| toggle(spot, cx)),
        None => {}
    }),
    action("break.condition", "Break on a condition…", condition),
    action("break.skip", "Break after so many hits…", skip),
    action("break.log", "Log here, and run on…", log),
    action("break.enable", "Enable or disable it", |ide, cx| match target(ide, cx) {
        Some(Target::Set(it)) => {
            send(BreakCommand::Enable { number: it.number, is_enabled: !it.enabled }, cx)
        }
        Some(Target::Free(_)) => cx.warn("There is no breakpoint here."),
        None => {}
    }),
    action("break.add", "Break at a function…", |_, cx| {
        ask_for("Break at a function, FILE:LINE or *ADDRESS", "", cx, |_, cx, location| {
            send(BreakCommand::Add { spot: Spot::Typed(location), condition: None, skip: 0 }, cx);
        });
    }),
    action("break.watchpoint", "Break when a value changes…", watchpoint),
    action("break.catch", "Break on a throw or panic", |_, cx| send(BreakCommand::ToggleCatch, cx)),
];

enum Target<'a> {
    Set(&'a Breakpoint),
    Free(Spot),
}

/// Says so when there is none.
fn target<'a>(ide: &mut dyn Workspace, cx: &mut Cx<'a>) -> Option<Target<'a>> {
    let mut target = None;
    if ide.subject() == PaneId::Breakpoints {
        ide.with(|pane: &mut Breakpoints| target = pane.selected(cx).map(Target::Set));
    } else if let Some(spot) = spot(ide, cx) {
        let set = cx.state.debug.breakpoints.iter().find(|breakpoint| is_at(breakpoint, &spot));
        target = Some(set.map_or(Target::Free(spot), Target::Set));
    }
    if target.is_none() {
        cx.warn("There is no line or breakpoint under the cursor.");
    }
    target
}

fn condition(ide: &mut dyn Workspace, cx: &mut Cx) {
    match target(ide, cx) {
        Some(Target::Set(&Breakpoint { number, ref condition, .. })) => {
            let title = format!("Condition of breakpoint {number}, or nothing for always");
            ask(title, condition.as_deref().unwrap_or_default(), cx, move |_, cx, condition| {
                send(BreakCommand::Condition { number, condition }, cx);
            });
        }
        Some(Target::Free(spot)) => ask_for("Break here if", "", cx, |_, cx, condition| {
            send(BreakCommand::Add { spot, condition: Some(condition), skip: 0 }, cx);
        }),
        None => {}
    }
}

fn skip(ide: &mut dyn Workspace, cx: &mut Cx) {
    let command: Box<dyn FnOnce(u64) -> BreakCommand> = match target(ide, cx) {
        Some(Target::Set(&Breakpoint { number, .. })) => {
            Box::new(move |hits| BreakCommand::Skip { number, hits })
        }
        Some(Target::Free(spot)) => Box::new(|skip| BreakCommand::Add { spot, condition: None, skip }),
        None => return,
    };
    ask_for("Let this many hits pass before a stop", "", cx, |_, cx, text| match text.parse::<i32>() {
        Ok(hits @ 0..) => send(command(hits.unsigned_abs().into()), cx),
        _ => cx.warn(format!("`{text}` is not a count from 0 to {}.", i32::MAX)),
    });
}

fn log(ide: &mut dyn Workspace, cx: &mut Cx) {
    let (spot, old) = match target(ide, cx) {
        Some(Target::Free(spot)) => (spot, None),
        Some(Target::Set(old)) if matches!(old.kind, BreakpointKind::Break | BreakpointKind::Log) => {
            (Spot::Typed(old.location.clone()), Some(old))
        }
        Some(Target::Set(_)) => return cx.warn("A log point needs a line."),
        None => return,
    };
    let (message, replaces) = (old.and_then(|old| old.message.as_deref()), old.map(|old| old.number));
    ask_for(
        "Log this in the console, as in count is {count}",
        message.unwrap_or_default(),
        cx,
        move |_, cx, message| {
            send(BreakCommand::Log { spot, message, replaces }, cx);
        },
    );
}

fn watchpoint(ide: &mut dyn Workspace, cx: &mut Cx) {
    let pick = |name: &str, expression: String, by_address, cx: &mut Cx| {
        let kinds =
            [("changes", Access::Write), ("is read", Access::Read), ("is read or written", Access::Any)];
        let items = kinds.map(|(label, access)| Item::new(label, access)).into();
        cx.open(Picker::new(format!("Break when {name}"), items, move |_, cx, access| {
            send(BreakCommand::Watch { expression, access, by_address }, cx);
        }));
    };
    match value(ide, cx) {
        // A whole variable goes by its name, so that the watchpoint on a local one ends with its frame.
        Some(node) => {
            pick(&node.name, node.expression.clone(), node.expression.contains(['>', '[', '*']), cx)
        }
        None => {
            ask_for("Set a watchpoint on", "", cx, move |_, cx, text| pick(&text, text.clone(), false, cx))
        }
    }
}
