use crossterm::event::MouseEventKind;
use ratatui::style::Modifier;

use crate::config::Settings;
use crate::profile::testing::{id, profile};
use crate::profile::{Heat, Line};
use crate::protocol::command::Command;
use crate::protocol::debug::SourceText;
use crate::protocol::perf::{PerfEvent, StoredProfile};
use crate::ui::Look;
use crate::ui::testing::Rig;

const SOURCE: &str =
    "void scan(void) {\n    for (int i = 0; i < n; i++)\n        strcmp(words[i], word);\n}\n";

/// Each stack is its thread, its milliseconds and its frames from the outermost.
fn store(rig: &mut Rig, title: &str, stacks: &[(&str, u64, &str)]) -> StoredProfile {
    let sample = |&(thread, ms, frames): &(&str, u64, &str)| {
        let library = |name| if name == "strcmp" { "/lib/libc.so.6" } else { "/bin/app" };
        let frames: String =
            frames.rsplit(' ').map(|name| format!("\t1 {name} ({})\n", library(name))).collect();
        format!("{thread} 1.0: {} cpu-clock: \n{frames}\n", ms * 1_000_000)
    };
    let mut profile = profile(&stacks.iter().map(sample).collect::<String>());
    for (line, own, in_runtime) in [(2, 200_000_000, 0), (3, 0, 500_000_000)] {
        let heat = Heat { own, in_runtime, total: own + in_runtime };
        profile.lines.push(Line {
            function: id(&profile, "scan"),
            file: "/src/app.c".into(),
            line,
            heat,
            wait: None,
        });
    }
    let sources = [("/src/app.c".into(), SourceText::Stored(rig.blob(SOURCE.as_bytes())))].into();
    let blob = rig.blob(&serde_json::to_vec(&profile).unwrap());
    StoredProfile { title: title.into(), blob, notes: Vec::new(), sources }
}

fn showing(mut rig: Rig) -> Rig {
    let stacks = [
        ("app 1", 500, "main count scan strcmp"),
        ("app 1", 200, "main count scan"),
        ("app 1", 99, "main save strcmp"),
        ("app 1", 1, "main tiny"),
        ("checker 2", 200, "verify crc32"),
    ];
    let profile = store(&mut rig, "./app", &stacks);
    rig.emit(PerfEvent::Shown { profile, baseline: None });
    rig
}

fn rig() -> Rig {
    showing(Rig::new("profile", 80, 24))
}

#[test]
fn each_view_fits_a_small_terminal() {
    let mut rig = rig();
    insta::assert_snapshot!("flame", rig.screen());
    insta::assert_snapshot!("treemap", rig.keys("]").screen());
    insta::assert_snapshot!("functions", rig.keys("]").screen());
}

#[test]
fn keys_move_zoom_and_invert() {
    let mut rig = rig();
    rig.shows("▶scan").keys("up").shows("▶strcmp").keys("down down right").shows("save  total 9.9%");
    rig.keys("f").lacks("count").shows("zoomed").keys("backspace").shows("count").lacks("verify");
    rig.keys("esc").shows("verify");
    // Too thin to draw, so the graph zooms until it is not.
    rig.keys("/").type_text("tiny").keys("enter").shows("▶tiny").lacks("verify");
    rig.keys("/")
        .type_text("strcmp")
        .keys("enter v")
        .shows("▶strcmp 59.9%")
        .keys("down")
        .shows("scan  this path 50.0%");
}

#[test]
fn the_mouse_selects_zooms_and_sorts() {
    let mut rig = rig();
    rig.click("crc32").shows("▶crc32").shows("count").click("crc32").lacks("count");
    rig.mouse(MouseEventKind::Down(crossterm::event::MouseButton::Right), (5, 5)).shows("count");
    rig.click("Treemap").click("▏strcmp").shows("▶strcmp").click("▶strcmp").lacks("crc32");
    rig.click("Functions").click("Total");
    assert!(rig.find("main").1 < rig.find("crc32").1);
    rig.click("Total");
    assert!(rig.find("main").1 > rig.find("crc32").1);
}

#[test]
fn a_search_tells_its_share_of_the_chosen_thread() {
    let mut rig = rig();
    rig.keys("/").type_text("s(can|trcmp)").keys("enter").shows("79.9% matched").keys("n").shows("▶strcmp");
    rig.keys("t")
        .type_text("checker")
        .keys("enter")
        .shows("thread checker (2)")
        .shows("no match")
        .lacks("scan ");
    rig.shows("crc32 100.0%");
}

#[test]
fn enter_opens_the_source_and_one_key_asks_about_the_frame() {
    let mut rig = rig();
    rig.keys("up a");
    let [Command::Ask(question)] = &rig.sent()[..] else { panic!("no question") };
    assert!(
        question.contains("`strcmp` takes 59.9%") && question.contains("from scan < count < main"),
        "{question}"
    );
    assert!(question.contains("app.c:3: `strcmp(words[i], word);`"), "{question}");
    rig.keys("enter").shows("50.0%    3▶").keys("w").shows("20.0%    2▶").shows("app.c:2, self 20.0%");
}

#[test]
fn the_table_leads_the_other_panes() {
    let mut rig = showing(Rig::new("profile", 160, 50));
    rig.keys("tab home").act(|_, _| {}).shows("▶strcmp").keys("s home").act(|_, _| {}).shows("▶main");
}

#[test]
fn a_second_profile_can_be_compared_with_the_first() {
    let mut rig = rig();
    rig.keys("d").shows("only one profile");
    let profile =
        store(&mut rig, "./app", &[("app 7", 50, "main count scan"), ("checker 8", 200, "verify crc32")]);
    rig.emit(PerfEvent::Shown { profile, baseline: None }).lacks("strcmp 5").keys("d");
    rig.shows("CPU time 1.00 s → 250 ms (-75%)").shows("strcmp");
    insta::assert_snapshot!("comparison", rig.keys("] ]").screen());
}

#[test]
fn a_failed_recording_takes_the_old_profile_off_the_screen() {
    let mut rig = rig();
    rig.emit(PerfEvent::Recording { title: "./app 2".into() }).shows("profile of ./app 2").lacks("strcmp");
    rig.emit(PerfEvent::Failed { reason: "No samples.".into() }).shows("No samples.").lacks("strcmp");
}

#[test]
fn the_agents_first_profile_brings_the_layout_and_leaves_the_keys_with_the_input() {
    let mut rig = showing(Rig::new("agent", 80, 24));
    rig.shows("▶scan").type_text("rather").shows("rather");
    assert!(rig.sent().is_empty());
}

#[test]
fn without_colours_the_selection_still_stands_out() {
    let mut settings = Settings::default();
    settings.ui.theme = Some("no-color".into());
    let rig = showing(Rig::with_look(Look::in_true_color(&settings).unwrap(), "profile", 80, 24));
    assert!(rig.buffer.content.iter().all(|cell| cell.bg == ratatui::style::Color::Reset));
    assert!(rig.cell("▶scan").modifier.contains(Modifier::REVERSED));
    assert!(!rig.cell("▏count").modifier.contains(Modifier::REVERSED));
}

#[test]
fn no_size_and_no_key_breaks_a_view() {
    for (cols, rows) in [(40, 10), (41, 11), (47, 13), (120, 36), (300, 12)] {
        let mut rig = showing(Rig::new("profile", cols, rows));
        for _ in 0..3 {
            rig.keys("k k k k l l f j j j j j h v j l f backspace v s R end enter w W shift-tab ]");
        }
        rig.shows("Flame");
    }
}
