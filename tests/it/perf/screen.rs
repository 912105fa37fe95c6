//! The Profile layout in a real terminal, the agent, and the demo script.

use std::process::Command;

use serde_json::json;

use super::{Rig, marked_line};
use crate::parts::require;
use crate::support::model::{ScriptedModel, Step};
use crate::support::run::{BINARY, Owned, Ran, Sandbox};
use crate::support::terminal::Terminal;

#[test]
fn profile_records_over_ssh_and_opens_on_the_hot_line() {
    require!("tmux");
    let Some(rig) = Rig::over_ssh() else { return };
    let (program, model) = (rig.planted(), ScriptedModel::start(vec![Step::say("It squares in a loop.")]));
    let (url, mut args) = (model.url(), Vec::from_iter(rig.flags.iter().map(String::as_str)));
    args.extend(["profile", "--model-url", &url, "--", &program, "3"]);
    let terminal = Terminal::start(&rig.home, &args, (80, 24));
    terminal.wait_for("▶hot").wait_for(&format!("{}▶", marked_line("planted.c", "HOT")));
    terminal
        .click("warm")
        .wait_for("▶warm")
        .keys("Left")
        .wait_for("▶hot")
        .keys("a")
        .wait_for("It squares in a loop.");
    assert!(model.prompt(0).contains("sink += i * i"));
    terminal.keys("r").wait_for("d compare").wait_for("▶hot").keys("d").wait_for("before → after");
    terminal.keys("p").wait_for("no graphics").quit();
}

#[test]
fn a_packed_recording_can_be_explored_without_the_program_or_its_perf_data() {
    require!("tmux");
    let Some(rig) = Rig::local() else { return };
    let (program, session) = (rig.planted(), rig.home.path("session"));
    rig.home.run(&["profile", "--session-dir", &session, "--", &program, "2"]).expect(0);
    rig.home.run(&["sessions", "pack", &session, "--output", "run.backtrail"]).expect(0);
    let elsewhere = Sandbox::new();
    std::fs::copy(rig.home.path("run.backtrail"), elsewhere.path("run.backtrail")).unwrap();
    drop(rig);
    let terminal = Terminal::start(&elsewhere, &["replay", "run.backtrail", "--at", "end"], (80, 24));
    terminal.wait_for("▶hot").wait_for("sink += i * i").keys("/").enter("warm");
    terminal.wait_for("% matched").wait_for("▶warm").keys("v").wait_for("inverted").quit();
}

#[test]
fn flame_opens_a_comparison_of_two_files() {
    require!("tmux");
    let home = Sandbox::new();
    home.write("old", "main;scan 900\nmain;save 100\n");
    home.write("new", "main;scan 1\nmain;save 9\n");
    let terminal = Terminal::start(&home, &["flame", "new", "--diff", "old"], (160, 50));
    terminal.wait_for("scan 90.0% → 10.0%").wait_for("-80.0").keys("d").wait_for("save 90.0%").quit();
}

#[test]
fn profile_prints_its_account_where_there_is_no_terminal() {
    let Some(rig) = Rig::local() else { return };
    let program = rig.planted();
    let args = ["profile", "--duration", "0.5", "--call-graph", "fp", "--", &program, "0"];
    rig.home.run(&args).expect(0).says(&["Stopped after 0.5 s", "Hot functions", "in hot: for (long"]);
    rig.home.run(&["profile"]).expect(2).says(&["Name something that runs"]);
}

#[test]
fn the_agent_can_profile_a_process_that_gdb_has_paused() {
    require!("gdb", "tmux");
    let Some(rig) = Rig::local() else { return };
    let program = rig.planted();
    let process = Owned(Command::new(&program).arg("0").spawn().unwrap());
    for subject in [&["--pid", &process.0.id().to_string()][..], &["--", &program, "5"]] {
        let steps = vec![Step::call("perf_record", json!({ "duration": 1 })), Step::say("hot")];
        let model = ScriptedModel::start(steps);
        let args = ["ask", "why is it slow?", "--approve", "read-only", "--model-url", &model.url()];
        rig.home.run(&[&args, subject].concat()).expect(0);
        let (prompt, line) = (model.prompt(1), marked_line("planted.c", "HOT"));
        assert!(prompt.contains(&format!("planted.c:{line} in hot")), "{prompt}");
    }
}

#[test]
fn the_demo_script_has_the_agent_profile_the_bundled_program_or_a_gui() {
    require!("gdb", "tmux");
    let Some(rig) = Rig::over_ssh() else { return };
    let demo = |out: &str, more: &[&str]| {
        let model =
            ScriptedModel::start(vec![Step::call("perf_record", json!({ "duration": 1 })), Step::say("So.")]);
        let mut script = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/profile-demo"));
        script.env_clear().envs(rig.home.variables()).env("BACKTRAIL", BINARY).current_dir(rig.home.dir());
        let ran =
            Ran::of(script.args(&rig.flags).args(["--model-url", &model.url(), "--out", out]).args(more));
        let ran = ran.expect(0).says(&["The recording is at"]);
        assert!(
            !ran.stdout.contains("recorded nothing")
                && image::open(rig.home.path(&format!("{out}/heatmap.png"))).is_ok()
        );
        model.prompt(1)
    };
    assert!(demo("bundled", &[]).contains("word_count.c:"));

    let (cookie, seen) = ("00ff0a112233445566778899aabbccdd", rig.home.path("seen"));
    let gui = format!(
        r#"{{ echo $DISPLAY; od -An -tx1 -v "$XAUTHORITY" | tr -d ' \n'; }} >{seen}; {} 1"#,
        rig.planted()
    );
    demo("gui", &["--cookie", cookie, "--display=:7", "--", "/bin/sh", "-c", &gui]);
    let seen = std::fs::read_to_string(seen).unwrap();
    assert!(seen.starts_with(":7\nffff") && seen.ends_with(&format!("0010{cookie}")), "{seen}");
    assert!(!std::fs::read_to_string(rig.home.path("gui/session/events.jsonl")).unwrap().contains(cookie));
}
