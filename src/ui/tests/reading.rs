//! Scrolling, search, selection, folds and links.

use crossterm::event::MouseEventKind;

use super::*;
use crate::config::ui::PaneId;
use crate::protocol::command::Command;
use crate::ui::cx::Request;

fn copied(rig: &mut Rig) -> Option<String> {
    rig.requests
        .drain(..)
        .find_map(|request| if let Request::Copy(text) = request { Some(text) } else { None })
}

fn asked(rig: &mut Rig) -> String {
    let question = |command| if let Command::Ask(text) = command { Some(text) } else { None };
    rig.sent().into_iter().filter_map(question).collect()
}

fn body(rig: &Rig) -> Vec<String> {
    rig.screen().lines().skip(1).take(7).map(Into::into).collect()
}

#[test]
fn a_stream_stays_still_while_it_is_read_even_as_old_entries_go() {
    let mut rig = Rig::of_pane(PaneId::Wire, 60, 12);
    let mut next = 0..;
    let mut add = |rig: &mut Rig, count| {
        next.by_ref().take(count).for_each(|n| command(rig, &format!("job {n};"), b"", None))
    };
    add(&mut rig, 495);
    rig.shows("job 494;").mouse(MouseEventKind::ScrollUp, (5, 5));
    let before = body(&rig);
    add(&mut rig, 20);
    assert_eq!(body(&rig), before);
    rig.shows("↓ 23").keys("end");
    add(&mut rig, 1);
    rig.shows("job 515;");
}

#[test]
fn a_terminals_scrollback_stays_still_and_is_searched() {
    let mut rig = Rig::of_pane(PaneId::Console, 60, 12);
    print(&mut rig, Terminal::Console, &(0..100).map(|n| format!("row {n}.\n")).collect::<String>());
    rig.keys("ctrl-g /").type_text("row 17.").keys("enter").shows("row 18.").shows("scrollback");
    let before = body(&rig);
    print(&mut rig, Terminal::Console, "fresh\n");
    assert_eq!(body(&rig), before);
    assert_eq!(copied(rig.keys("y")).unwrap(), "row 17.");
    rig.keys("esc").shows("fresh").lacks("scrollback");
}

#[test]
fn search_marks_matches_and_goes_round() {
    let mut rig = investigate(Rig::of_pane(PaneId::Answer, 60, 12));
    rig.keys("/").type_text("GDB_").keys("enter").shows("No match.");
    rig.keys("/").type_text("gdb_print").keys("enter");
    assert_eq!(Some(rig.cell("gdb_print").bg), rig.look.theme.search_match.bg);
    assert!(copied(rig.keys("y")).unwrap().contains("head"));
    assert!(copied(rig.keys("n").shows("went round").keys("y")).unwrap().contains("haed"));
}

#[test]
fn a_drag_copies_by_screen_columns() {
    let mut rig = Rig::of_pane(PaneId::Answer, 60, 12);
    rig.emit(ChatEvent::Answer { text: "日本語 one\ntwo 👩‍🔬 three".into() });
    let (from, to) = (rig.find("本"), rig.find("👩‍🔬"));
    assert_eq!(copied(rig.drag(from, to)).unwrap(), "本語 one\ntwo 👩‍🔬");
    assert_eq!(copied(rig.keys("esc home v down y")).unwrap(), "日本語 one\ntwo 👩‍🔬 three");
}

#[test]
fn calls_fold_by_key_and_by_click_and_the_users_own_start_open() {
    let mut rig = investigate(Rig::of_pane(PaneId::Answer, 60, 30));
    rig.lacks("Stopped: SIGSEGV")
        .click("gdb_run")
        .shows("Stopped: SIGSEGV")
        .keys("enter")
        .lacks("Stopped: SIGSEGV");
    rig.keys("o").shows("head = 0x0").keys("o").lacks("head = 0x0");
    call(&mut rig, Actor::User, "gdb_send_command", json!({"command": "p 1"}), Ok("$1 = 1"));
    rig.shows("▾ > p 1").shows("$1 = 1");
}

#[test]
fn a_link_leads_to_its_source_line() {
    let mut rig = investigate(Rig::new("agent", 160, 50));
    assert!(copied(rig.click("list.c:8").keys("y")).unwrap().contains("i <= 3"));
    rig.run("show.answer").keys("home l ctrl-g . e");
    let edit = rig
        .requests
        .drain(..)
        .find_map(|request| if let Request::Edit(at) = request { Some(at) } else { None });
    assert_eq!(edit.map(|at| (at.file, at.line)), Some((FILE.into(), 9)));
}

#[test]
fn one_key_asks_about_what_is_under_the_cursor() {
    let mut rig = investigate(Rig::new("debug", 160, 50));
    assert!(asked(rig.keys("a")).contains("list.c:9"));
    assert!(asked(rig.keys("v down a")).contains("head = head->next;"));
    assert!(asked(rig.run("show.wire").keys("f2")).contains("`ls /missing` mean? (exit 2)"));
    assert!(asked(rig.run("show.console").keys("f2")).contains("signal SIGSEGV"));
}
