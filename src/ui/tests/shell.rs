//! Focus, layouts, help, the palette, and the keys that stop things.

use super::*;
use crate::protocol::command::Interrupt;
use crate::protocol::debug::{DebugCommand, Motion};
use crate::ui::cx::Request;

fn typed(rig: &mut Rig) -> Vec<u8> {
    let bytes = |command| if let DebugCommand::Type { bytes, .. } = command { bytes } else { Vec::new() };
    rig.sent_to_debugger().into_iter().flat_map(bytes).collect()
}

fn quits(rig: &mut Rig) -> bool {
    rig.requests.drain(..).any(|request| matches!(request, Request::Quit))
}

#[test]
fn stepping_keys_work_everywhere_and_letters_only_in_the_source() {
    let mut rig = investigate(Rig::new("debug", 80, 24));
    let moves = [Motion::Continue, Motion::Next, Motion::Step, Motion::Finish].map(DebugCommand::Move);
    assert_eq!(rig.keys("c n s f").sent_to_debugger(), moves);
    for pane in ["show.input", "show.console", "show.answer"] {
        assert_eq!(rig.run(pane).keys("f5 f10 f11 shift-f11").sent_to_debugger(), moves);
        assert_eq!(rig.keys("ctrl-g c ctrl-g n ctrl-g s ctrl-g f").sent_to_debugger(), moves);
    }
    assert_eq!(rig.run("show.input").keys("c n s f").shows("❯ cnsf").sent_to_debugger(), []);
}

#[test]
fn a_terminal_gets_every_key_but_the_leader_the_bound_function_keys_and_quit() {
    let mut rig = Rig::new("debug", 80, 24);
    rig.keys("ctrl-g g p tab esc ctrl-c ctrl-p ctrl-z alt-1 up pageup f12 ctrl-g f5 ctrl-g ctrl-g enter");
    assert_eq!(typed(&mut rig), b"p\t\x1b\x03\x10\x1a\x1b1\x1b[A\x1b[5~\x1b[24~\x1b[15~\x07\r");
    assert!(quits(rig.keys("ctrl-q")));
}

#[test]
fn a_paste_into_a_terminal_cannot_end_its_bracket() {
    let mut rig = Rig::new("debug", 80, 24);
    print(&mut rig, Terminal::Console, "\x1b[?2004h");
    rig.run("show.console").input(crossterm::event::Event::Paste("a\x1b[201~\nb".into()));
    assert_eq!(typed(&mut rig), b"\x1b[200~a\rb\x1b[201~");
}

#[test]
fn ctrl_c_interrupts_what_is_busy_and_quits_only_when_pressed_twice_in_a_row() {
    let mut rig = Rig::new("agent", 80, 24);
    assert!(!quits(rig.keys("ctrl-c").shows("again to quit").keys("down ctrl-c")));
    assert!(quits(rig.keys("ctrl-c")));
    rig.emit(ChatEvent::TurnStarted).emit(DebugEvent::Running).requests.clear();
    rig.keys("esc ctrl-c");
    let interrupt =
        |request: &Request| if let Request::Interrupt(what) = request { Some(*what) } else { None };
    let interrupts: Vec<_> = rig.requests.iter().filter_map(interrupt).collect();
    assert_eq!(interrupts, [Interrupt::Agent, Interrupt::Agent, Interrupt::Program]);
    assert!(!quits(rig.keys("ctrl-c ctrl-c")));
}

#[test]
fn panes_zoom_hide_and_come_back() {
    let mut rig = investigate(Rig::new("agent", 80, 24));
    let before = rig.screen();
    rig.keys("ctrl-g z").shows("zoomed").lacks("Console").keys("ctrl-g z");
    assert_eq!(rig.screen(), before);
    rig.keys("tab ctrl-g x").lacks("## Cause").shows("Answer is hidden");
    assert_eq!(rig.find("Reasoning"), (2, 0));
    rig.keys("ctrl-g v").type_text("ans").keys("enter ctrl-g i");
    assert_eq!(rig.screen(), before);
}

#[test]
fn dividers_move_by_key_and_by_mouse_and_each_layout_keeps_its_own() {
    let mut rig = Rig::new("agent", 80, 24);
    let (x, _) = rig.find("┬");
    assert_eq!(rig.keys("tab > >").find("┬"), (x + 8, 0));
    assert_eq!(rig.drag((x + 8, 3), (20, 3)).find("┬"), (20, 0));
    let (_, y) = rig.find("Console");
    assert_eq!(rig.drag((70, y), (70, y - 3)).find("Console").1, y - 3);
    assert_eq!(rig.keys("alt-2 alt-1").find("┬"), (20, 0));
    assert_eq!(rig.drag((20, 3), (0, 3)).find("┬"), (12, 0));
    assert_eq!(rig.keys("ctrl-g =").find("┬"), (x, 0));
}

#[test]
fn a_click_raises_a_tab_and_one_in_the_gutter_sets_a_breakpoint() {
    let mut rig = investigate(Rig::new("agent", 80, 24));
    rig.click("Wire").shows("cannot access").click("10  ");
    assert_eq!(rig.sent_to_debugger(), [DebugCommand::ToggleBreakpoint { file: FILE.into(), line: 10 }]);
}

#[test]
fn the_palette_runs_an_action_and_names_its_key() {
    let mut rig = Rig::new("agent", 80, 24);
    rig.keys("ctrl-p").type_text("step over").shows("F10").keys("enter").lacks("Commands");
    assert_eq!(rig.sent_to_debugger(), [DebugCommand::Move(Motion::Next)]);
}

#[test]
fn help_and_the_leaders_menu_come_from_the_keymap() {
    let mut rig = Rig::new("agent", 80, 24);
    rig.keys("f1").type_text("step over").shows("F10, Ctrl-G n").lacks("Step into").keys("esc");
    rig.keys("ctrl-g").shows("z Zoom in or out").keys("esc").lacks("Zoom");
}
