//! The IDE in a real terminal, with a real gdb.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::parts::{eventually, require};
use crate::support::model::{ScriptedModel, Step};
use crate::support::run::{Sandbox, events};
use crate::support::sshd::Sshd;
use crate::support::terminal::Terminal;

const SMALL: (u16, u16) = (80, 24);
const LARGE: (u16, u16) = (160, 50);
const READY: &str = "Ask a question";

fn status_line(screen: &str) -> &str {
    screen.lines().rev().nth(1).unwrap_or_default()
}

#[track_caller]
fn wait_for_status(terminal: &Terminal, text: &str) {
    terminal.wait_until(&format!("{text:?} in the status line"), |screen| status_line(screen).contains(text));
}

fn investigate_and_replay(flags: &[String]) {
    let sandbox = Sandbox::new();
    let (program, session) = (sandbox.compile("ledger.c", &[]), sandbox.path("session"));
    let model = ScriptedModel::start(vec![
        Step::call("gdb_break", json!({"location": "total"})),
        Step::call("gdb_run", json!({})),
        Step::think("One of the accounts is null.", "It reads through a null pointer at ledger.c:12."),
        Step::say("You printed the count."),
    ]);
    let url = model.url();
    let mut args: Vec<&str> = flags.iter().map(String::as_str).collect();
    args.extend(["why does it crash?", "--model-url", &url, "--session-dir", &session, "--", &program]);
    let terminal = Terminal::start(&sandbox, &args, LARGE);
    terminal.wait_for("One of the accounts is null.").wait_for("null pointer at ledger.c:12");
    wait_for_status(&terminal, "ledger.c:10");
    wait_for_status(terminal.keys("F10"), "ledger.c:11");
    terminal.keys("C-g g").enter("print count * 1111").wait_for("= 2222");
    terminal.keys("C-g i").enter("what did I do?").wait_for("You printed the count.").wait_gone("interrupt");
    assert!(model.prompt(3).contains("print count * 1111"));

    let live = terminal.screen();
    terminal.quit();
    let replayed = sandbox.run(&["replay", &session, "--at", "end", "--screen", "160x50"]).expect(0).stdout;
    assert!(replayed == live, "live:\n{live}\nreplayed:\n{replayed}");

    let replay = Terminal::start(&sandbox, &["replay", &session], LARGE);
    replay
        .wait_for("REPLAY")
        .wait_for("Space")
        .keys("$")
        .wait_for("You printed the count.")
        .keys("F9")
        .wait_for("nothing runs")
        .quit();
}

#[test]
fn ask_step_type_quit_and_the_replay_shows_the_same_screen() {
    require!("tmux", "gdb", "gcc");
    investigate_and_replay(&[]);
}

#[test]
fn the_same_over_ssh() {
    require!("tmux", "gdb", "gcc", "sshd");
    let sshd = Sshd::start();
    investigate_and_replay(&sshd.flags());
}

#[test]
fn with_no_model_it_debugs_by_key_and_by_the_input() {
    require!("tmux", "gdb", "gcc");
    let sandbox = Sandbox::new();
    let editor = sandbox.write("editor", "#!/bin/sh\nprintf 'editing %s\\n' \"$1 ${2##*/}\"; read -r line\n");
    std::fs::set_permissions(&editor, std::fs::Permissions::from_mode(0o755)).unwrap();
    let program = sandbox.compile("ledger.c", &[]);
    let terminal = Terminal::start_with(&sandbox, &[("EDITOR", &editor)], &["--", &program], LARGE);
    terminal.wait_for("18▶").keys("c").wait_for("12▶").wait_for("ledger.c:20");
    wait_for_status(&terminal, "SIGSEGV");
    wait_for_status(&terminal, "no model");

    terminal.keys("y").wait_for("Copied");
    eventually("the copy", || terminal.tmux(&["show-buffer"]).contains("sum += accounts[i]").then_some(()));
    terminal.keys("e").wait_for("editing +12 ledger.c").keys("C-c Enter").wait_for("12▶");

    terminal.keys("i").type_text(">info fil").keys("Tab").wait_for("❯ >info files").keys("C-u");
    terminal.enter(">print 6 * 7 * 101").wait_for("4242").enter("!echo $((7 * 11))x").wait_for("77x");
    terminal.paste("first\nsecond").wait_for("❯ first\n   second").quit();

    let again = Terminal::start(&sandbox, &[], SMALL);
    again.wait_for(READY).keys("Up").wait_for("❯ !echo").quit();
}

#[test]
fn a_write_waits_for_approval_and_esc_interrupts_the_agent() {
    require!("tmux");
    let sandbox = Sandbox::new();
    let made = sandbox.path("made");
    let touch = Step::call("linux_run_command", json!({"command": format!("touch {made}")}));
    let model = ScriptedModel::start(vec![touch, Step::stall("Let me think")]);
    let terminal = Terminal::start(&sandbox, &["--model-url", &model.url()], SMALL);
    terminal.wait_for(READY).enter("make a file").type_text("and then").wait_for("Your answer is needed");
    terminal.type_text("yay").wait_for("❯ and thenyay");
    assert!(!std::path::Path::new(&made).exists());
    terminal.answer('y').wait_for("Let me think").keys("Escape").wait_for("Interrupted").quit();
    assert!(std::path::Path::new(&made).exists());
}

#[test]
fn hostile_output_stays_in_its_pane() {
    require!("tmux", "gdb", "gcc");
    let sandbox = Sandbox::new();
    let terminal = Terminal::start(&sandbox, &["--", &sandbox.compile("hostile_output.c", &[])], LARGE);
    terminal.wait_for("7▶").keys("c C-g v").enter("program").wait_for("日本").wait_for("name?");
    // The output and the news that the program runs come by different ways, in either order.
    wait_for_status(&terminal, "RUNNING");
    let screen = terminal.screen();
    assert!(screen.starts_with("─ Source") && status_line(&screen).contains("RUNNING"), "{screen}");
    let outer = terminal.tmux(&[
        "display",
        "-p",
        "#{alternate_on}#{mouse_any_flag} #{pane_title}",
        ";",
        "list-buffers",
    ]);
    assert!(outer.starts_with("11 ") && !outer.contains("forged"), "{outer}");
    terminal.enter("Ada").wait_for("hello, ");
    wait_for_status(&terminal, "EXITED");
    terminal.quit();
}

#[test]
fn the_terminal_is_restored_on_a_signal_and_while_suspended() {
    require!("tmux");
    let sandbox = Sandbox::new();
    let terminal = Terminal::start(&sandbox, &[], SMALL);
    assert!(!terminal.wait_for(READY).is_plain());
    assert!(terminal.type_text("draft").keys("C-z").wait_for("suspended").is_plain());
    terminal.keys("Enter").wait_for("❯ draft").type_text("!").wait_for("❯ draft!");
    terminal.signal("TERM").wait_for_exit();
}

#[test]
fn the_run_ends_in_order_when_its_terminal_goes_away() {
    require!("tmux");
    let sandbox = Sandbox::new();
    let session = sandbox.path("session");
    Terminal::start(&sandbox, &["--session-dir", &session], SMALL).wait_for(READY);
    eventually("the end of the run", || events(&session).pop().filter(|event| event["type"] == "run.ended"));
}

#[test]
fn a_tiny_terminal_is_told_the_size_and_recovers() {
    require!("tmux");
    let sandbox = Sandbox::new();
    let terminal = Terminal::start(&sandbox, &[], (30, 6));
    terminal.wait_for("Too small").wait_for("40x10").resize((1, 1)).resize(SMALL).wait_for(READY);
    assert_eq!(terminal.keys("C-c").wait_for("again to quit").keys("C-c").wait_for_exit(), 0);
}

#[test]
fn a_long_burst_of_keys_arrives_whole() {
    require!("tmux");
    let sandbox = Sandbox::new();
    Terminal::start(&sandbox, &[], SMALL)
        .wait_for(READY)
        .type_text(&("word ".repeat(500) + "end"))
        .wait_for("word end");
}

#[test]
fn no_color_leaves_only_attributes() {
    require!("tmux");
    let sandbox = Sandbox::new();
    let has_color = |value| {
        let terminal = Terminal::start_with(&sandbox, &[("NO_COLOR", value)], &[], SMALL);
        let styled = terminal.wait_for(READY).tmux(&["capture-pane", "-p", "-e"]);
        assert!(styled.contains("\x1b[1"), "nothing is bold in {styled:?}");
        styled.contains("38;")
    };
    assert_eq!([has_color(""), has_color("1")], [true, false]);
}

#[test]
fn a_mistake_in_a_theme_is_reported_on_the_plain_terminal() {
    require!("tmux");
    let sandbox = Sandbox::new();
    sandbox.write(".config/backtrail/themes/mine.toml", "\u{feff}[styles]\r\ncoment = 'red'\r\n");
    let terminal = Terminal::start(&sandbox, &["--theme", "mine"], LARGE);
    assert_eq!(terminal.wait_for_exit(), 2);
    terminal.wait_for("mine.toml:2: unknown style `coment`. Did you mean `comment`?");
    sandbox.write(".config/backtrail/config.toml", "[ui]\nkeymap = 'emcas'");
    Terminal::start(&sandbox, &[], LARGE)
        .wait_for("config.toml:2: there is no keymap `emcas`. Did you mean `emacs`?");
}
