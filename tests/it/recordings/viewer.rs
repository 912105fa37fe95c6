use super::{CLAIM, ask, frame, investigation, notes};
use crate::parts::require;
use crate::support::run::Sandbox;
use crate::support::terminal::Terminal;

const SIZE: (u16, u16) = (120, 40);

#[test]
fn a_replay_moves_by_key_link_search_and_click_and_runs_nothing() {
    require!("gdb", "tmux", "cc");
    let sandbox = Sandbox::new();
    let program = sandbox.compile("shelf.c", &[]);
    let dir = ask(&sandbox, "run", investigation(), &[&program]);
    std::fs::remove_file(&program).unwrap();
    let before = std::fs::read(format!("{dir}/events.jsonl")).unwrap();

    let viewer = Terminal::start(&sandbox, &["replay", &dir], SIZE);
    viewer.wait_for("REPLAY").keys("F F F").wait_for("ended").wait_for("returns NULL for id 3");
    viewer.click("gdb_print {\"expr\":\"item\"}:").wait_for("paused").wait_gone(CLAIM);
    viewer.keys("*").wait_for(CLAIM).wait_gone("returns NULL");
    viewer.keys("^").wait_for(" #1 ").click("◆").wait_for("Finding:");
    viewer.keys("^").wait_for(" #1 ").keys("H").type_text("NULL FOR").wait_for("recording: 1 ");
    viewer.keys("Enter").wait_for("returns NULL for");
    viewer.keys("M-2 K").wait_for("total += item->price").wait_for("· SIGSEGV");
    viewer.keys("K").wait_for("· breakpoint").keys("F10").wait_for("· SIGSEGV");
    viewer.keys("F10").wait_for("There is no later stop").keys("F9").wait_for("nothing runs");
    assert_eq!(viewer.keys("q").wait_for_exit(), 0);
    assert_eq!(std::fs::read(format!("{dir}/events.jsonl")).unwrap(), before);
}

#[test]
fn the_live_ide_looks_back_opens_others_and_outlives_sigkill_on_disk() {
    require!("tmux");
    let sandbox = Sandbox::new();
    notes(&sandbox, ".local/share/backtrail/sessions/older", 3);
    let ide = Terminal::start(&sandbox, &["--session-dir", "run"], SIZE);
    ide.wait_for("help").enter("/note alpha").wait_for("▎ alpha").enter("/note omega").wait_for("▎ omega");
    ide.keys("C-g H").type_text("alpha").wait_for("recording: 1 ").keys("Enter");
    ide.wait_for("REPLAY OF THIS RUN").wait_for("▎ alpha").wait_gone("▎ omega");
    ide.keys("q").wait_gone("REPLAY").wait_for("▎ omega");
    ide.keys("C-g Y").wait_for("Recordings: 1").keys("Enter").wait_for("note 3.").wait_gone("omega");
    ide.keys("q").wait_gone("REPLAY").enter("/note last words").wait_for("▎ last words").signal("KILL");
    frame(&sandbox, "run", "end").expect(0).says(&["alpha", "omega", "last words"]);
}
