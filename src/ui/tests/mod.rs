//! Tests of the whole IDE through its keys, mouse and screen.

mod input;
mod prompts;
mod reading;
mod screens;
mod shell;

use serde_json::{Value, json};

use super::testing::Rig;
use crate::protocol::chat::{ChatEvent, Outcome, Usage};
use crate::protocol::debug::{Breakpoint, CodeLocation, DebugEvent, Frame, Stop, Terminal};
use crate::protocol::event::{Actor, Origin};
use crate::protocol::payload::Payload;
use crate::protocol::run::{Level, RunEvent};
use crate::protocol::tool::{ToolEvent, ToolResult};
use crate::protocol::wire::{Status, Stream, WireEvent};

const FILE: &str = "/src/list.c";
const CODE: &str = "#include <stdlib.h>\n\nstruct node { int value; struct node *next; };\n\n\
    /* 合計 of the list */\nint sum(struct node *head) {\n\tint total = 0;\n\
    \tfor (int i = 0; i <= 3; i++) {\n\t\ttotal += head->value;\n\t\thead = head->next;\n\t}\n\
    \treturn total;\n}\n\nint main(void) {\n\treturn sum(build(3));\n}\n";
const ANSWER: &str = "## Cause\n`head` is **null** at list.c:9, since the loop at list.c:8 runs once too often.\n\n\
    ```c\nfor (; head; head = head->next)\n```\n- It is safe for an empty list.\n- It needs no count.";

fn frame(level: u32, function: &str, line: u32) -> Frame {
    Frame { level, function: function.into(), file: Some(FILE.into()), line: Some(line), ..Frame::default() }
}

fn stop_at(rig: &mut Rig, line: u32) {
    let (summary, signal) = ("SIGSEGV, Segmentation fault".into(), Some("SIGSEGV".into()));
    rig.emit(DebugEvent::Stopped(Stop {
        summary,
        signal,
        frame: Some(frame(0, "sum", line)),
        ..Stop::default()
    }));
    rig.emit(DebugEvent::Context {
        stack: vec![frame(0, "sum", line), frame(1, "main", 16)],
        locals: Vec::new(),
    });
}

fn call(rig: &mut Rig, actor: Actor, name: &str, arguments: Value, result: Result<&str, &str>) {
    let origin = Origin { actor, call: Some(rig.state.seq), ..Origin::default() };
    rig.emit_from(origin.clone(), ToolEvent::Called { name: name.into(), arguments });
    let (Ok(text) | Err(text)) = result;
    rig.emit_from(
        origin,
        ToolEvent::Finished(ToolResult { ok: result.is_ok(), text: text.into(), data: json!({}) }),
    );
}

fn command(rig: &mut Rig, command: &str, output: &[u8], status: Option<Status>) {
    let id = rig.state.seq;
    rig.emit(WireEvent::Started { id, command: command.into() });
    rig.emit(WireEvent::Output { id, stream: Stream::Stdout, data: Payload(output.into()) });
    status.map(|status| rig.emit(WireEvent::Ended { id, status }));
}

fn print(rig: &mut Rig, terminal: Terminal, text: &str) {
    rig.emit(DebugEvent::Output { terminal, data: Payload(text.replace('\n', "\r\n").into()) });
}

fn notice(rig: &mut Rig, level: Level, text: &str) {
    rig.emit(RunEvent::Notice { level, text: text.into() });
}

/// A whole investigation of a crash.
fn investigate(mut rig: Rig) -> Rig {
    rig.emit(RunEvent::Model { name: "small-4b".into(), url: String::new(), window: Some(8192) });
    command(&mut rig, "gcc -g list.c", b"", Some(Status::Exited(0)));
    command(&mut rig, "ls /missing", b"ls: cannot access '/missing'\n", Some(Status::Exited(2)));
    rig.source(FILE, CODE);
    let places = vec![CodeLocation { file: FILE.into(), line: 7, function: "sum".into() }];
    rig.emit(DebugEvent::Breakpoints {
        breakpoints: vec![Breakpoint { number: 1, enabled: true, places, ..Default::default() }],
    });
    rig.emit(ChatEvent::Question { text: "why does it crash?".into() }).emit(ChatEvent::TurnStarted);
    rig.emit(ChatEvent::Request)
        .emit(ChatEvent::Reasoning { text: "I should run it and see where it stops.".into() });
    call(&mut rig, Actor::Agent, "gdb_run", json!({}), Ok("Stopped: SIGSEGV in sum at list.c:9"));
    print(&mut rig, Terminal::Console, "(gdb) run\nProgram received signal \x1b[31mSIGSEGV\x1b[m\n(gdb) ");
    print(&mut rig, Terminal::Program, "building 3 nodes\n");
    stop_at(&mut rig, 9);
    call(&mut rig, Actor::Agent, "gdb_print", json!({"expr": "haed"}), Err("No symbol \"haed\"."));
    call(&mut rig, Actor::Agent, "gdb_print", json!({"expr": "head"}), Ok("head = 0x0"));
    rig.emit(ChatEvent::Request).emit(ChatEvent::Reasoning { text: "The pointer is null.".into() });
    rig.emit(ChatEvent::Answer { text: ANSWER.into() });
    rig.emit(ChatEvent::Usage(Usage { prompt: 2000, cached: 0, completion: 100 }));
    rig.emit(ChatEvent::TurnEnded { outcome: Outcome::Answered, detail: None });
    rig
}
