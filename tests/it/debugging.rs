//! Debugging by keyboard: the real binary in a terminal, on a real gdb, here and over SSH.

use std::time::{Duration, SystemTime};

use crate::parts::{require, tool_home};
use crate::support::model::{ScriptedModel, Step};
use crate::support::run::{Sandbox, events};
use crate::support::sshd::Sshd;
use crate::support::terminal::Terminal;

const SIZE: (u16, u16) = (160, 50);

/// Returns at `main`.
fn open(sandbox: &Sandbox, flags: &[String], command: &[&str]) -> Terminal {
    let args: Vec<_> =
        flags.iter().map(String::as_str).chain(["--"]).chain(command.iter().copied()).collect();
    // Rust's printers are found through `rustc`.
    let rustup = tool_home("RUSTUP_HOME");
    let ide = Terminal::start_with(sandbox, &[("RUSTUP_HOME", &rustup)], &args, SIZE);
    ide.wait_for("STOPPED").wait_for("▶ 0").wait_gone("The variables show here");
    ide
}

trait Debugging {
    fn at(&self, line: u32) -> &Self;
    fn cursor_to(&self, line: u32) -> &Self;
    fn find(&self, text: &str) -> &Self;
}

impl Debugging for Terminal {
    #[track_caller]
    fn at(&self, line: u32) -> &Self {
        self.wait_until(&format!("a stop at line {line}"), |screen| {
            screen.contains(&format!(" {line}▶")) && screen.contains("STOPPED")
        });
        self
    }

    fn cursor_to(&self, line: u32) -> &Self {
        self.keys("1 :").enter(&line.to_string())
    }

    fn find(&self, text: &str) -> &Self {
        self.keys("Home /").enter(text)
    }
}

/// Declares a test that runs once here and once over SSH.
macro_rules! here_and_over_ssh {
    ($($test:ident needs $compiler:literal;)*) => {$(
        mod $test {
            use super::*;

            #[test]
            fn here() {
                require!("tmux", "gdb", $compiler);
                super::$test(&[]);
            }

            #[test]
            fn over_ssh() {
                require!("tmux", "gdb", "sshd", $compiler);
                let home = tool_home("RUSTUP_HOME");
                let path = std::env::var("PATH").unwrap();
                let sshd = Sshd::with_config(&format!("SetEnv HOME=DIR/home LANG=C.UTF-8 \"RUSTUP_HOME={home}\" \"PATH={path}\""));
                super::$test(&sshd.flags());
            }
        }
    )*};
}

here_and_over_ssh! {
    a_c_program needs "gcc";
    a_cpp_program needs "g++";
    a_rust_program needs "rustc";
    a_running_program needs "gcc";
}

fn a_c_program(flags: &[String]) {
    let sandbox = Sandbox::new();
    let ide = open(&sandbox, flags, &[&sandbox.compile("panes/orchard.c", &[])]);
    ide.at(41).keys("n").at(42).wait_for("*▸ pear = {height = 3, name = \"pear\", next = 0x0}");
    ide.cursor_to(45)
        .keys("t")
        .at(45)
        .keys("s")
        .at(17)
        .wait_for("ladder = 1")
        .wait_for(" 1 main orchard.c:45");
    ide.keys("u").at(45).wait_for("total = 0").keys("d").at(17).wait_for("ladder = 1");

    ide.keys("2").find("tree").keys("Right").wait_for("    height = 5");
    ide.keys("Down =").wait_for("Set tree.height, now 5").enter("40").wait_for("*    height = 40");
    ide.keys("x").wait_for("28 00 00 00 70 6c 75 6d");
    ide.keys("8")
        .wait_for("rax ")
        .find("rip")
        .wait_for("rip ")
        .keys("7")
        .wait_for("pick:")
        .wait_for("int apples =")
        .keys("s")
        .wait_for("*rip ");
    ide.keys("1 f").at(45).wait_for("returned 40");

    ide.keys("c 0")
        .wait_for("total 600")
        .wait_for("owner?")
        .enter("Ann")
        .wait_for("hello Ann")
        .wait_for("EXITED");
    ide.keys("C-g R").at(41).quit();
}

fn a_cpp_program(flags: &[String]) {
    let sandbox = Sandbox::new();
    let ide = open(&sandbox, flags, &[&sandbox.compile("panes/depot.cpp", &[])]);
    ide.cursor_to(27).keys("t").at(27).wait_for("stock = len 2 {[\"figs\"] = 12, [\"nuts\"] = 7}");
    ide.keys("2")
        .find("stock")
        .keys("Enter")
        .wait_for("    [\"nuts\"] = 7")
        .keys("n")
        .at(29)
        .wait_for("*    [\"nuts\"] = 8");
    ide.find("serials").keys("Enter").wait_for("[3] = 3");
    for range in ["[900000…999999]", "[990000…999999]", "[999000…999999]", "[999900…999999]"] {
        ide.wait_until(range, |_| ide.keys("End").screen().contains(range));
        ide.find(range).keys("Enter");
    }
    ide.wait_until("the last element", |_| ide.keys("End").screen().contains("[999999] = 999999"));

    ide.keys("C").wait_for("exception throw").keys("c").at(16).wait_for("depth = 0").wait_for("64+");
    ide.keys("4 End").at(29).wait_for("302 main depot.cpp:29").wait_for("301 descend");
    ide.keys("o")
        .type_text("dscnd")
        .wait_for("descend(int)")
        .keys("Enter")
        .wait_for("static int descend")
        .quit();
}

fn a_rust_program(flags: &[String]) {
    let sandbox = Sandbox::new();
    let ide = open(&sandbox, flags, &[&sandbox.compile("panes/harbour.rs", &[])]);
    ide.cursor_to(16).keys("t").at(16).wait_for("ship = {name = \"Tern\", berth = Some {4}}");
    ide.wait_for("fees = len 2 {[\"pilot\"] = 80")
        .keys("n")
        .at(17)
        .wait_for("*▸ cargo = len 4 {10, 20, 30, 40}");
    ide.keys("2")
        .find("cargo")
        .keys("Right")
        .wait_for("[0] = 10")
        .keys("Down =")
        .enter("11")
        .wait_for("[0] = 11");
    ide.cursor_to(18).keys("L").enter("{total} t on {ship.name}").wait_for("◆ 18");
    ide.cursor_to(19).keys("t").at(19).wait_for("101 t on \"Tern\"");
    ide.keys("C").wait_for("panicking.rs").keys("c").wait_for(" 0 std::panicking::rust_panic").at(19).quit();
}

fn a_running_program(flags: &[String]) {
    let sandbox = Sandbox::new();
    let ide = open(&sandbox, flags, &[&sandbox.compile("panes/orchard.c", &[]), "grow"]);
    ide.keys("w").enter("ticks++").wait_for("A watch is read again");
    ide.keys("w").enter("ticks").wait_for("ticks = 0").keys("w").enter("total");
    ide.wait_until("the second watch", |screen| screen.matches("  total = ").count() == 2);
    ide.keys("c").wait_for("Watch  live").wait_for("total = 75").wait_for("█");
    assert!(ide.screen().contains("RUNNING") && !ide.screen().contains("interrupt"), "{}", ide.screen());
    ide.keys("p").wait_for("STOPPED").keys("5").wait_for("2 rest orchard.c:25");
    ide.keys("Down Enter").at(25).wait_for("nothing = 0x0").quit();
}

#[test]
fn breakpoints_of_each_kind_stop_where_they_should_and_are_remembered() {
    require!("tmux", "gdb", "gcc");
    let sandbox = Sandbox::new();
    let program = sandbox.compile("panes/orchard.c", &[]);
    let ide = open(&sandbox, &[], &[&program]);
    ide.cursor_to(17).keys("B").enter("nonsense > 1").wait_for("No symbol \"nonsense\"");
    ide.keys("B").enter("ladder == 2").wait_for("◐ 17");
    ide.cursor_to(18).keys("L").enter("100% \"of\" {apples} {typo}").wait_for("◆ 18");
    ide.cursor_to(19).keys("#").enter("3").wait_for("skip 3");
    ide.cursor_to(46).keys("b").wait_for("● 46").keys("E").wait_for("○ 46");
    ide.keys("w").enter("harvest * 2").wait_for("harvest * 2 = 0");
    let run = |ide: &Terminal| {
        ide.keys("1 c").at(17).wait_for("ladder = 2").wait_for("100% \"of\" 5 <No symbol");
        ide.keys("c").at(19).wait_for("ladder = 4").wait_for("harvest * 2 = 100");
    };
    run(&ide);
    ide.keys("R").at(17).wait_for("ladder = 2").keys("c").at(19).wait_for("ladder = 4").quit();

    let ide = open(&sandbox, &[], &[&program]);
    run(ide.wait_for("○ 46"));
    ide.keys("b").wait_gone("● 19").keys("W").enter("harvest").keys("Enter").wait_for("harvest changes");
    ide.keys("c").wait_for("harvest changed from 50 to 75");
    ide.keys("6 End D").wait_gone("harvest changes").quit();
    let alone = sandbox.run(&["tool", "gdb_list_breakpoints", "{}", "--", &program]).expect(0);
    assert!(!alone.stdout.contains("orchard.c"), "a script met the person's breakpoints: {}", alone.stdout);
}

#[test]
fn the_reverse_keys_go_through_gdbs_recording_while_there_is_one() {
    require!("tmux", "gdb", "gcc");
    let sandbox = Sandbox::new();
    let ide = open(&sandbox, &[], &[&sandbox.compile("panes/orchard.c", &[])]);
    ide.keys("r r").wait_for("· recording");
    ide.cursor_to(46).keys("t").at(46).wait_for("total = 75");
    ide.keys("r n").at(44).keys("r n").at(45).wait_for("total = 50");
    ide.keys("r c").at(41).wait_for("goes no further");
    // The C library's vector instructions are no obstacle after a restart.
    ide.keys("n").at(42).keys("R").at(41).wait_for("· recording");
    ide.cursor_to(47).keys("t").at(47).wait_for("total 75").keys("r n").at(46).quit();
}

#[test]
fn an_edited_source_is_flagged_until_it_is_rebuilt() {
    require!("tmux", "gdb", "cc");
    let sandbox = Sandbox::new();
    let code =
        |value: &str| format!("int main(void)\n{{\n    int answer = {value};\n    return answer;\n}}\n");
    let (source, program) = (sandbox.write("my code/it's.c", code("41")), sandbox.path("my code/it"));
    assert!(
        std::process::Command::new("cc").args(["-g", &source, "-o", &program]).status().unwrap().success()
    );
    let built = std::fs::File::open(&program).unwrap();
    built.set_modified(SystemTime::now() - Duration::from_secs(60)).unwrap();
    let ide = open(&sandbox, &[], &[&program]);
    ide.wait_for("Newer than the binary").cursor_to(4).keys("b").wait_for("●  4");

    sandbox.write("my code/it's.c", code("typo"));
    ide.keys("m")
        .wait_for("&& gcc -g")
        .keys("Enter")
        .wait_for("The build failed")
        .wait_for("undeclared")
        .at(3);
    sandbox.write("my code/it's.c", code("42"));
    ide.keys("m")
        .at(4)
        .wait_for("int answer = 42;")
        .wait_for("   answer = 42")
        .wait_gone("Newer than")
        .quit();
}

#[test]
fn a_program_without_source_is_stepped_by_instruction() {
    require!("tmux", "gdb", "gcc");
    let sandbox = Sandbox::new();
    let ide = open(&sandbox, &[], &[&sandbox.compile("panes/orchard.c", &["-g0"])]);
    let current = |screen: &str| {
        screen
            .lines()
            .find_map(|line| Some(line.split_once("▶ ")?.0.to_owned()).filter(|it| !it.contains('│')))
    };
    let before =
        current(&ide.wait_for("No source for main").wait_until("an instruction", |it| current(it).is_some()));
    ide.keys("n")
        .wait_until("the next instruction", |screen| current(screen).is_some_and(|now| Some(now) != before));
    ide.wait_for("(gdb) nexti").quit();
}

#[test]
fn a_held_key_queues_no_steps_and_a_replay_shows_what_was_fetched() {
    require!("tmux", "gdb", "gcc");
    let sandbox = Sandbox::new();
    let recording = sandbox.path("recording");
    let flags = ["--session-dir".into(), recording.clone()];
    let ide = open(&sandbox, &flags, &[&sandbox.compile("panes/orchard.c", &[])]);
    // The program waits in this line for as long as the key is held.
    ide.cursor_to(51).keys("t").at(51).keys("n").wait_for("RUNNING").type_text(&"n".repeat(50));
    ide.keys("0").enter("Ann").at(52).keys("C-g . 2").wait_for("owner = \"Ann\"").find("plum").keys("Right");
    ide.wait_for("    height = 5").at(52).quit();
    let stops = events(&recording).into_iter().filter(|event| event["type"] == "gdb.stopped").count();
    assert_eq!(stops, 3);
    let replayed = sandbox.run(&["replay", &recording, "--at", "end", "--screen", "160x50"]).expect(0);
    replayed.says(&[" 52▶", "owner = \"Ann\"", "    height = 5"]);
}

#[test]
fn the_agent_is_asked_about_a_variable_and_told_what_was_done_by_key() {
    require!("tmux", "gdb", "gcc");
    let sandbox = Sandbox::new();
    let model = ScriptedModel::start(vec![Step::say("You set it yourself.")]);
    let ide =
        open(&sandbox, &["--model-url".into(), model.url()], &[&sandbox.compile("panes/orchard.c", &[])]);
    ide.cursor_to(45).keys("t").at(45).wait_for("row = 1").keys("B").enter("row == 4").wait_for("◐ 45");
    ide.keys("2").find("total").keys("=").enter("99").wait_for("*  total = 99");
    ide.keys("a").wait_for("You set it yourself.").quit();
    let prompt = model.prompt(0);
    for part in ["`total` (int) is 99 in main at orchard.c:45", "set var total = 99", "if row == 4"] {
        assert!(prompt.contains(part), "no {part:?} in:\n{prompt}");
    }
}

#[test]
fn a_rust_crate_that_is_called_main_stops_at_its_main() {
    require!("tmux", "gdb", "rustc");
    let sandbox = Sandbox::new();
    let program = sandbox.compile("faults/panic_index.rs", &["--crate-name", "main"]);
    open(&sandbox, &[], &[&program]).wait_for("▶ 0 main::main").quit();
}
