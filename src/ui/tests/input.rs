//! The input: its grammar, history and completion.

use crossterm::event::Event;

use super::*;
use crate::protocol::command::{Command, Completion};
use crate::protocol::tool::{Class, ToolSpec};
use crate::ui::cx::Request;

fn rig() -> Rig {
    let mut rig = Rig::new("agent", 80, 24);
    let parameters = json!({"required": ["host"], "properties": {"host": {"type": "string"}, "password": {"type": "string"}}});
    rig.host.tools = vec![ToolSpec {
        name: "log_in".into(),
        description: "Logs in".into(),
        class: Class::Write,
        parameters,
    }];
    rig
}

fn sent(rig: &mut Rig) -> Vec<String> {
    let describe = |command| match command {
        Command::Ask(text) => format!("ask {text}"),
        Command::Model(name) => format!("model {name}"),
        Command::Note(text) => format!("note {text}"),
        Command::Tool { name, arguments } => format!("{name} {arguments}"),
        _ => "other".into(),
    };
    rig.sent().into_iter().map(describe).collect()
}

#[test]
fn each_kind_of_line_becomes_its_command() {
    let mut rig = rig();
    for line in ["why?", ">bt", "!ls", "/note odd", "/log_in board", ""] {
        rig.type_text(line).keys("enter");
    }
    let tools = [r#"gdb_send_command {"command":"bt"}"#, r#"linux_run_command {"command":"ls"}"#];
    assert_eq!(sent(&mut rig), ["ask why?", tools[0], tools[1], "note odd", r#"log_in {"host":"board"}"#]);
}

#[test]
fn a_wrong_line_stays_to_be_mended() {
    let mut rig = rig();
    rig.type_text("/layuot debug").keys("enter").shows("Did you mean `layout`?").shows("❯ /layuot debug");
}

#[test]
fn it_grows_with_its_lines_and_a_paste_sends_nothing() {
    let mut rig = rig();
    rig.type_text("one").keys("ctrl-j").input(Event::Paste("two\r\nthree\r".into()));
    assert_eq!([rig.find("❯ one").1, rig.find("three").1], [18, 20]);
    assert_eq!(sent(rig.keys("enter")), ["ask one\ntwo\nthree"]);
    rig.type_text(&"word ".repeat(20)).type_text("end");
    assert_eq!([rig.find("❯ word").1, rig.find("word end").1], [20, 21]);
}

#[test]
fn history_comes_back_and_keeps_the_draft() {
    let mut rig = rig();
    rig.type_text("first").keys("enter").type_text("second").keys("enter").type_text("draft");
    rig.keys("up").shows("❯ second").keys("up up").shows("❯ first").keys("down down").shows("❯ draft");
    rig.keys("ctrl-c").lacks("❯ draft").keys("ctrl-r").type_text("drf").keys("enter").shows("❯ draft");
}

#[test]
fn a_password_stays_out_of_the_history_file() {
    let mut rig = rig();
    for line in ["/log_in board hunter2", "the password is hunter2", "/log_in board"] {
        rig.type_text(line).keys("enter");
    }
    let kept = rig
        .requests
        .drain(..)
        .filter_map(|r| if let Request::Remember(line) = r { Some(line) } else { None });
    assert_eq!(kept.collect::<Vec<_>>(), ["/log_in board"]);
}

#[test]
fn tab_completes_commands_tools_and_parameters() {
    let mut rig = rig();
    rig.type_text("/l")
        .shows("Logs in")
        .type_text("o")
        .keys("tab")
        .shows("❯ /log_in")
        .type_text("h")
        .keys("tab");
    rig.shows("❯ /log_in host=").keys("ctrl-u").type_text("/theme l").keys("tab").shows("❯ /theme light");
}

#[test]
fn tab_asks_the_target_and_cycles_through_its_answers() {
    let mut rig = rig();
    rig.host.completions = vec!["info frame".into(), "info frame-filter".into()];
    rig.type_text(">info fr").keys("tab").shows("❯ >info frame").shows("│ frame-filter");
    rig.keys("tab tab").shows("❯ >info frame-filter");
    assert_eq!(*rig.host.asked.lock().unwrap(), [Completion::Gdb("info fr".into())]);
}

#[test]
fn tab_escapes_a_file_name_for_the_shell() {
    let mut rig = rig();
    rig.host.completions = vec!["~/my log$(id)".into()];
    rig.type_text(r"!cat ~/my\ l").keys("tab").shows(r"❯ !cat ~/my\ log\$\(id\)");
    assert_eq!(*rig.host.asked.lock().unwrap(), [Completion::Path("~/my l".into())]);
    rig.host.completions = vec!["log 1".into(), "log(2)".into()];
    rig.keys("ctrl-c").type_text("!cat l").keys("tab").shows("❯ !cat log").lacks(r"❯ !cat log\");
}
