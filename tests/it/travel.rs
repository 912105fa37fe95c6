//! The trail and the reverse keys: the real binary in a terminal, on a real gdb, here and over SSH.

use crate::parts::require;
use crate::support::run::{Sandbox, events};
use crate::support::sshd::Sshd;
use crate::support::terminal::Terminal;

const SIZE: (u16, u16) = (160, 50);

/// Returns at `main`.
fn open(sandbox: &Sandbox, flags: &[String], command: &[&str], size: (u16, u16)) -> Terminal {
    let args: Vec<_> =
        flags.iter().map(String::as_str).chain(["--"]).chain(command.iter().copied()).collect();
    let ide = Terminal::start(sandbox, &args, size);
    ide.wait_for("STOPPED").wait_for("▶ 0");
    ide
}

fn orders(sandbox: &Sandbox, flags: &[String], size: (u16, u16)) -> Terminal {
    open(sandbox, flags, &[&sandbox.compile("panes/orders.c", &[]), &sandbox.write("prices", "123")], size)
}

trait Travelling {
    fn in_past(&self, line: u32, summary: &str) -> &Self;
    fn back(&self, keys: &str, line: u32) -> &Self;
    fn cursor_to(&self, line: u32) -> &Self;
    fn value(&self, name: &str) -> String;
}

impl Travelling for Terminal {
    #[track_caller]
    fn in_past(&self, line: u32, summary: &str) -> &Self {
        self.wait_until(&format!("the past at line {line}, {summary}"), |screen| {
            let is_told =
                |row: &str| row.starts_with(" PAST ") && row.contains(&format!(":{line} · {summary}"));
            screen.lines().any(is_told) && screen.contains(&format!(" {line}▶"))
        });
        self
    }

    #[track_caller]
    fn back(&self, keys: &str, line: u32) -> &Self {
        self.keys(keys).in_past(line, "stepped back")
    }

    fn cursor_to(&self, line: u32) -> &Self {
        self.keys("1 :").enter(&line.to_string())
    }

    fn value(&self, name: &str) -> String {
        let label = format!(" {name} = ");
        // The source assigns to it too.
        let shown = |screen: &str| {
            let mut values = screen.split(&label).skip(1).filter_map(|rest| rest.split_whitespace().next());
            values.find(|value| !value.ends_with(';')).map(String::from)
        };
        shown(&self.wait_until(&label, |screen| shown(screen).is_some())).unwrap()
    }
}

fn walk_a_trail_and_step_back(flags: &[String]) {
    let sandbox = Sandbox::new();
    let ide = orders(&sandbox, flags, SIZE);
    ide.keys("c").wait_for("SIGSEGV, Segmentation fault").wait_for("total = 17999994");
    let drawn = [ide.value("lot"), ide.value("stamp")];

    // From the crash, over a long loop, and into a recursion from its end. The file is open again there.
    ide.back("r n", 58).back("r n", 57).wait_for("total = 9000000");
    assert_eq!([ide.value("lot"), ide.value("stamp")], drawn, "the clock and the random bytes are pinned");
    ide.back("r n", 56).back("r n", 55).back("r n", 54).back("r n", 50).back("r s", 21);
    ide.wait_for("levels = 3").back("r s", 20).back("r s", 21).wait_for("levels = 2");
    ide.keys("r f").in_past(19, "back at the call").wait_for("levels = 3");
    ide.keys("r f").in_past(52, "back at the call").back("r n", 52).back("r n", 51);
    ide.keys("n").in_past(52, "stepped").wait_for("digit = 3").back("r n", 51).wait_for("digit = 2");

    // The last of three million hits, then the last that a condition lets through.
    ide.cursor_to(28).keys("b").wait_for("● 28").keys("r c").in_past(28, "back at a breakpoint");
    ide.wait_for("round = 2999999").keys("B").enter("round == 2999990").wait_for("◐ 28");
    ide.keys("r c").wait_for("round = 2999990").in_past(28, "back at a breakpoint");
    ide.keys("b").wait_gone("◐ 28").keys("W").enter("turns").keys("Enter").wait_for("turns changes");
    ide.keys("r c").in_past(27, "just before a write to turns").keys("C-g g").enter("p turns");
    ide.wait_for("= 2999990").keys("C-g W").wait_for("your stop · orders.c:58 · SIGSEGV");

    ide.keys("C-g i").enter("/triage origin=true").wait_for("Finding:");
    assert_eq!(ide.screen().matches("in cancel wrote").count(), 1, "{}", ide.screen());
    ide.keys("C-g w").wait_for("1 orders.c:35 in cancel (proven)").wait_for("35 ▲");
    ide.keys("Enter").in_past(35, "just before the write").wait_for("next = 0x5555");
    ide.keys("n").in_past(36, "stepped").wait_for("next = 0x0").back("r n", 35).back("r n", 55);
    assert_eq!(ide.value("lot"), drawn[0]);
    ide.click("← orders.c:56").in_past(56, "just before the write");
    ide.keys("O").enter("total").wait_for("wrote `total`: 8999997 -> 9000000").in_past(56, "traced total");
    ide.keys("Enter").in_past(52, "just before the write").wait_for("digit = 3");
    ide.keys("BSpace")
        .wait_for("your stop · orders.c:58")
        .keys("C-g g")
        .enter("p total")
        .wait_for("= 17999994");
    ide.quit();

    let recording =
        glob::glob(&sandbox.path(".local/share/backtrail/sessions/*-*")).unwrap().next().unwrap().unwrap();
    let is_told = |event: &serde_json::Value| event.to_string().contains("orders getrandom");
    assert!(!events(recording.to_str().unwrap()).iter().any(is_told), "the random bytes are recorded");

    let replay = Terminal::start(&sandbox, &["replay", "last", "--at", "end"], (80, 24));
    replay.wait_for("orders.c").keys("C-g w").wait_for("1 orders.c:35 in cancel (proven)");
    replay.wait_for("35 ▲    order->next = NULL;").keys("q").wait_for_exit();
}

#[test]
fn a_trail_is_walked_and_stepped_back_here() {
    require!("tmux", "gdb", "gcc");
    walk_a_trail_and_step_back(&[]);
}

#[test]
fn a_trail_is_walked_and_stepped_back_over_ssh() {
    require!("tmux", "gdb", "gcc", "sshd");
    let sshd = Sshd::start();
    walk_a_trail_and_step_back(&sshd.flags());
}

#[test]
fn another_moment_is_never_shown_and_no_step_back_touches_a_file() {
    require!("tmux", "gdb", "gcc");
    let sandbox = Sandbox::new();
    let ide = open(&sandbox, &[], &[&sandbox.compile("panes/lottery.c", &[])], (80, 24));
    ide.keys("r n").wait_for("No line of the program runs").wait_for("STOPPED");
    ide.cursor_to(21).keys("t").wait_for(" 21▶").wait_for("size = 3");
    // Each of these lies before another write to the file, so a checkpoint from after it would be wrong.
    ide.back("r n", 17).back("r n", 19).back("r n", 18).wait_for("size = 2");
    ide.keys("n").in_past(19, "stepped").keys("n").in_past(17, "stepped").wait_for("size = 3");
    ide.keys("BSpace").wait_for("your stop · lottery.c:21");
    assert_eq!(std::fs::read_to_string(sandbox.path("tickets")).unwrap(), "+++");

    ide.cursor_to(24).keys("t").wait_for(" 24▶").keys("r n").wait_for("`draw`");
    ide.wait_for("STOPPED").wait_for(" 24▶").quit();
}

#[test]
fn steps_go_back_over_a_pinned_call_and_from_a_pause() {
    require!("tmux", "gdb", "gcc");
    let sandbox = Sandbox::new();
    let ide = orders(&sandbox, &[], SIZE);
    ide.cursor_to(45).keys("t").wait_for(" 45▶").back("r n", 44).back("r n", 43).back("r n", 41);
    ide.wait_for("lot = 0 ").quit();

    let ide = open(&sandbox, &[], &[&sandbox.compile("panes/ticker.c", &[])], SIZE);
    // In a sandbox the process id is small, and the count passes it on the way.
    ide.keys("c").wait_for("RUNNING").wait_for("count 100").keys("p").wait_for("interrupted");
    let ticks = ide.value("ticks");
    assert_eq!(ide.back("r n", 11).value("ticks"), ticks);
    ide.quit();
}

#[test]
fn a_passing_run_is_shown_beside_the_failing_one_where_they_part() {
    require!("tmux", "gdb", "gcc");
    let (sandbox, program) = crate::triage::results::totals();
    let flags = ["--expect", "right", "--passing", "small"].map(String::from);
    let ide = open(&sandbox, &flags, &[&program, "large"], SIZE);
    ide.keys("C-g i").enter("/triage origin=true").keys("C-g w").wait_for("The runs part at");
    let screen = ide.wait_until("the search's end", |screen| {
        screen.contains("(proven)") && !screen.contains("interrupt")
    });
    let is_beside = |row: &str| row.contains("amount = 150") && row.contains("│ amount = 1 ");
    assert!(screen.lines().any(is_beside), "{screen}");
    ide.click("The same moment of the run that passes")
        .wait_for("where the passing run parts")
        .wait_for("amount = 1 ");
    ide.click("This run fails").in_past(7, "where the failing run parts").keys("C-g g").enter("p amount");
    ide.wait_for("= 150").quit();
}
