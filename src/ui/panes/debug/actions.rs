//! The actions that move the program, and those on the value under the cursor.

use super::disassembly::Disassembly;
use super::registers::Registers;
use super::source::Source;
use super::values::Values;
use crate::config::ui::PaneId;
use crate::protocol::command::Interrupt;
use crate::protocol::debug::{DebugCommand, FineMotion, Motion, TravelCommand};
use crate::protocol::inspect::{FrameChoice, Node, PaneCommand, Spot};
use crate::ui::actions::{Action, action};
use crate::ui::cx::{Cx, Request, Workspace};
use crate::ui::layers::dialog::ask_for;

pub const ACTIONS: &[Action] = &[
    action("debug.continue", "Continue, or run", |_, cx| cx.debug(DebugCommand::Move(Motion::Continue))),
    action("debug.next", "Step over", |_, cx| step(Motion::Next, FineMotion::NextInstruction, cx)),
    action("debug.step", "Step into", |_, cx| step(Motion::Step, FineMotion::StepInstruction, cx)),
    action("debug.finish", "Step out", |_, cx| cx.debug(DebugCommand::Move(Motion::Finish))),
    action("debug.pause", "Pause the program", |_, cx| cx.request(Request::Interrupt(Interrupt::Program))),
    action("debug.step_instruction", "Step one instruction", |_, cx| fine(FineMotion::StepInstruction, cx)),
    action("debug.next_instruction", "Step over an instruction", |_, cx| {
        fine(FineMotion::NextInstruction, cx)
    }),
    action("debug.run_to_cursor", "Run to the cursor", |ide, cx| match spot(ide, cx) {
        Some(spot) => cx.pane_command(PaneCommand::RunTo(spot)),
        None => cx.warn("There is no line under the cursor to run to."),
    }),
    action("debug.up", "Up to the caller", |_, cx| select(FrameChoice::Caller, cx)),
    action("debug.down", "Down to the callee", |_, cx| select(FrameChoice::Callee, cx)),
    action("debug.outermost", "To the outermost frame", |_, cx| select(FrameChoice::Outermost, cx)),
    action("debug.restart", "Restart", |_, cx| cx.pane_command(PaneCommand::Restart)),
    action("debug.rebuild", "Rebuild and restart", |_, cx| match &cx.state.debug.inspection.build {
        build if build.is_guess || build.command.is_empty() => ask_for_build(cx),
        build => cx.pane_command(PaneCommand::Rebuild { command: build.command.clone() }),
    }),
    action("debug.build_command", "Rebuild with a command…", |_, cx| ask_for_build(cx)),
    action("debug.record", "Start or stop recording", |_, cx| cx.pane_command(PaneCommand::ToggleRecording)),
    action("debug.reverse_continue", "Continue backwards", |_, cx| fine(FineMotion::ReverseContinue, cx)),
    action("debug.reverse_next", "Step back over", |_, cx| fine(FineMotion::ReverseNext, cx)),
    action("debug.reverse_step", "Step back into", |_, cx| fine(FineMotion::ReverseStep, cx)),
    action("debug.reverse_finish", "Back to the call", |_, cx| fine(FineMotion::ReverseFinish, cx)),
    action("value.watch", "Watch an expression…", watch),
    action("value.set", "Set a variable…", set),
    action("value.origin", "Who wrote it?", origin),
    action("value.examine", "Show the memory at…", examine),
];

fn fine(motion: FineMotion, cx: &mut Cx) {
    cx.debug(DebugCommand::Move(Motion::Fine(motion)));
}

/// Where there are no lines, gdb would run to the end of the function.
fn step(by_line: Motion, by_instruction: FineMotion, cx: &mut Cx) {
    let has_no_lines = cx.state.debug.frame.as_ref().is_some_and(|frame| frame.line.is_none());
    cx.debug(DebugCommand::Move(if has_no_lines { Motion::Fine(by_instruction) } else { by_line }));
}

fn select(choice: FrameChoice, cx: &mut Cx) {
    cx.pane_command(PaneCommand::SelectFrame(choice));
}

fn ask_for_build(cx: &mut Cx) {
    let command = &cx.state.debug.inspection.build.command;
    ask_for("Build with this shell command, then restart", command, cx, |_, cx, command| {
        cx.pane_command(PaneCommand::Rebuild { command });
    });
}

/// The variable or register under the cursor, under its full name, if gdb can name it.
pub(super) fn value(ide: &mut dyn Workspace, cx: &Cx) -> Option<Node> {
    let mut node = None;
    match ide.subject() {
        PaneId::Variables | PaneId::Watch => ide.with(|values: &mut Values| node = values.selected(cx)),
        PaneId::Registers => ide.with(|registers: &mut Registers| node = registers.selected(cx)),
        _ => {}
    }
    node.filter(|node| !node.expression.is_empty())
}

fn watch(ide: &mut dyn Workspace, cx: &mut Cx) {
    let is_watched = |node: &Node| {
        node.depth == 0 && cx.state.debug.inspection.watches.iter().any(|it| it.path == node.path)
    };
    let expression = value(ide, cx).filter(|node| !is_watched(node)).map(|node| node.expression);
    ask_for("Watch this expression", &expression.unwrap_or_default(), cx, |ide, cx, expression| {
        cx.pane_command(PaneCommand::Watch { old: None, new: Some(expression) });
        ide.offer(PaneId::Watch);
    });
}

fn origin(ide: &mut dyn Workspace, cx: &mut Cx) {
    let trace = |ide: &mut dyn Workspace, cx: &mut Cx, expression: String| {
        cx.debug(DebugCommand::Travel(TravelCommand::Trace(expression)));
        if cx.is_live() {
            ide.run("trail.show", cx);
        }
    };
    match value(ide, cx) {
        Some(node) => trace(ide, cx, node.expression),
        None => ask_for("Find who wrote this variable, member or element", "", cx, trace),
    }
}

fn set(ide: &mut dyn Workspace, cx: &mut Cx) {
    match value(ide, cx) {
        Some(Node { name, expression, value, .. }) => {
            ask_for(format!("Set {name}, now {value}, to"), "", cx, |_, cx, value| {
                cx.pane_command(PaneCommand::Assign { expression, value });
            });
        }
        None => {
            ask_for("Set a variable, as in count = 3", "", cx, |_, cx, text| match text.split_once('=') {
                Some((expression, value)) => {
                    cx.pane_command(PaneCommand::Assign {
                        expression: expression.trim().into(),
                        value: value.trim().into(),
                    });
                }
                None => cx.warn("Write the variable, `=` and the value."),
            })
        }
    }
}

fn examine(ide: &mut dyn Workspace, cx: &mut Cx) {
    let show = |ide: &mut dyn Workspace, cx: &mut Cx, label, expression| {
        cx.pane_command(PaneCommand::Examine { label, expression });
        ide.focus(PaneId::Memory);
    };
    match value(ide, cx) {
        Some(Node { name, address: Some(address), .. }) => show(ide, cx, name, format!("{address:#x}")),
        _ => ask_for(
            "Show the memory at an address, a pointer or &variable",
            "",
            cx,
            move |ide, cx, expression| {
                show(ide, cx, expression.clone(), expression);
            },
        ),
    }
}

/// The cursor of the disassembly when that has the focus, and else that of the source.
pub(super) fn spot(ide: &mut dyn Workspace, cx: &Cx) -> Option<Spot> {
    let mut spot = None;
    match ide.subject() {
        PaneId::Disassembly => ide.with(|pane: &mut Disassembly| spot = pane.spot(cx)),
        _ => ide.with(|pane: &mut Source| spot = pane.spot(cx)),
    }
    spot
}
