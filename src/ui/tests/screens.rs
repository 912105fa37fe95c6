//! What the panes and the layouts look like.

use insta::assert_snapshot;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::config::ui::PaneId;
use crate::protocol::playback::Playback;
use crate::ui::cx::Workspace;
use crate::ui::testing::look;
use crate::ui::widgets::{markdown, text};

#[test]
fn each_pane() {
    for pane in [PaneId::Answer, PaneId::Reasoning, PaneId::Wire, PaneId::Console, PaneId::Program] {
        let rows = if pane == PaneId::Answer { 24 } else { 10 };
        let screen = investigate(Rig::of_pane(pane, 60, rows)).screen();
        assert_snapshot!(
            pane.name(),
            screen.lines().take(usize::from(rows) - 4).collect::<Vec<_>>().join("\n")
        );
    }
}

#[test]
fn the_agent_layout() {
    for (cols, rows) in [(80, 24), (160, 50)] {
        assert_snapshot!(format!("agent_{cols}x{rows}"), investigate(Rig::new("agent", cols, rows)).screen());
    }
}

#[test]
fn markdown_of_every_kind() {
    let source = "# Title\nA `std::vector<int>` and a map<K, V>, with a [link](http://a.example).\n\n\
        1. first, which is long enough to wrap around\n   - nested\n2. second\n\n> quoted\n\n\
        | Name | What it holds |\n|---|---|\n| 名前 | a value that is too long for the row |\n\n\
        ```\n\tindented\n```\n---\n- [x] done";
    let rows: Vec<_> = markdown::render(source, 36, &look().theme).iter().map(text::plain).collect();
    assert_snapshot!(rows.iter().map(|row| row.trim_end()).collect::<Vec<_>>().join("\n"));
}

#[test]
fn code_in_an_answer_is_highlighted() {
    let rig = investigate(Rig::of_pane(PaneId::Answer, 60, 24));
    assert_eq!(Some(rig.cell("for (; head").fg), rig.look.theme.keyword.fg);
    assert_eq!(Some(rig.cell("list.c:8").fg), rig.look.theme.link.fg);
}

#[test]
fn a_screen_drawn_once_equals_one_drawn_after_every_event() {
    for layout in ["agent", "debug"] {
        let mut rig = investigate(Rig::new(layout, 80, 24));
        rig.source(FILE, &(1..200).map(|n| format!("line_{n}();\n")).collect::<String>());
        for line in [3, 4, 60, 61, 62, 63, 59, 199] {
            stop_at(&mut rig, line);
            assert_eq!(crate::ui::screen(look(), &rig.state, &rig.host, 80, 24), rig.screen());
        }
    }
}

#[test]
fn a_tab_stands_out_until_its_output_is_seen() {
    let mut rig = Rig::new("agent", 80, 24);
    let (plain, news) = (rig.look.theme.dim.fg, rig.look.theme.warning.fg);
    print(&mut rig, Terminal::Program, "hello");
    assert_eq!(Some(rig.cell(" Program ─").fg), news);
    assert_eq!(Some(rig.click("Program ─").shows("hello").click("Console").cell(" Program ─").fg), plain);
}

#[test]
fn slow_work_shows_as_a_bar() {
    let mut rig = Rig::new("agent", 80, 24);
    let (task, detail) = ("Downloading".to_owned(), "1.0 of 4.0 GB".into());
    rig.emit(RunEvent::Progress { task: task.clone(), detail, done: Some(1), total: Some(4) });
    rig.shows("Downloading ━━━╌╌╌╌╌╌╌╌╌╌╌╌ 25% 1.0 of 4.0 GB");
    rig.emit(RunEvent::ProgressEnded { task }).lacks("Downloading");
}

#[test]
fn an_error_is_seen_in_every_layout_and_past_a_zoom() {
    for layout in look().layouts.keys() {
        let mut rig = investigate(Rig::new(layout, 80, 24));
        notice(&mut rig, Level::Error, "gdb is missing");
        rig.shows("gdb is missing");
    }
    let mut rig = Rig::of_pane(PaneId::Wire, 80, 24);
    notice(&mut rig, Level::Error, "gdb is missing");
    rig.keys("down").shows("gdb is missing").keys("esc").lacks("gdb is missing");
}

#[test]
fn a_replay_is_marked_and_runs_nothing() {
    let mut rig = investigate(Rig::new("agent", 80, 24));
    rig.requests.clear();
    rig.playback =
        Some(Playback { paused: true, position: 1_000_000, length: 9_000_000, ..Playback::default() });
    rig.keys("f9").shows("nothing runs").keys("a ctrl-g g x enter f9");
    assert!(rig.requests.is_empty());
    rig.keys("space");
    assert!(matches!(rig.sent()[..], [crate::protocol::command::Command::Playback(_)]));
    rig.run("show.answer").keys("home").click("▸ gdb_run").shows("Stopped: SIGSEGV");
}

#[test]
fn no_escape_code_from_outside_reaches_a_cell() {
    let hostile = "a\x1b]52;c;aGk=\x07b\x1b[2Jc\u{9b}31m\x00\x08\u{202e}d";
    let mut rig = Rig::new("agent", 160, 50);
    rig.emit(RunEvent::Model { name: hostile.into(), url: String::new(), window: None });
    rig.emit(ChatEvent::Question { text: hostile.into() })
        .emit(ChatEvent::Reasoning { text: hostile.into() });
    rig.emit(ChatEvent::Answer { text: format!("{hostile} &#27;[2J\n```\n{hostile}\n```") });
    call(&mut rig, Actor::User, hostile, json!({ hostile: hostile }), Err(hostile));
    command(&mut rig, hostile, hostile.as_bytes(), Some(Status::Killed(hostile.into())));
    print(&mut rig, Terminal::Console, hostile);
    rig.source(FILE, hostile);
    stop_at(&mut rig, 1);
    rig.shows("❯ abc");
    assert!(!rig.screen().contains(|c: char| (c.is_control() && c != '\n') || c == '\u{202e}'));
}

proptest! {
    #![proptest_config(Config { cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_actions_and_clicks_at_any_size_leave_it_standing(
        size in (0u16..90, 0u16..26),
        steps in prop::collection::vec((any::<prop::sample::Index>(), (0u16..90, 0u16..26), (0u16..90, 0u16..26)), 30),
    ) {
        let mut rig = investigate(Rig::new("agent", size.0, size.1));
        let names: Vec<_> = rig.look.actions.all().map(|(_, action)| action.name.clone()).collect();
        for (action, from, to) in steps {
            rig.run(&names[action.index(names.len())]).type_text("/語").drag(from, to);
        }
        prop_assert!(rig.screen().lines().all(|line| text::width(line) <= size.0.into()));
    }
}

#[test]
fn a_banner_tells_what_esc_would_do() {
    let mut rig = Rig::of_pane(PaneId::Wire, 80, 24);
    notice(&mut rig, Level::Error, "gdb is missing");
    rig.shows(" closes").emit(ChatEvent::TurnStarted).shows(" interrupts").lacks(" closes");
}

#[test]
fn a_failed_look_up_is_told_after_an_early_enter() {
    let mut rig = Rig::new("agent", 80, 24);
    rig.host.look_up_error = Some("The recording is gone.");
    rig.act(|ide, cx| {
        ide.run("recording.search", cx);
        ide.settle(cx);
        ide.run("dialog.accept", cx);
    });
    rig.shows("The recording is gone.").lacks("Search the recording");
}
