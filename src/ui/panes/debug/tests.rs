use insta::assert_snapshot;

use crate::config::ui::PaneId;
use crate::protocol::command::Command;
use crate::protocol::debug::{
    Access, Breakpoint, BreakpointKind, CodeLocation, DebugCommand, DebugEvent, Frame, SourceText, Stop,
};
use crate::protocol::inspect::{
    BreakCommand, Fold, FramePage, Inspected, Listing, ListingRow, MemoryPage, Node, PaneCommand, Register,
    Spot, Thread, ThreadPage, Want,
};
use crate::protocol::playback::Playback;
use crate::ui::cx::{Request, Workspace};
use crate::ui::testing::Rig;

const FILE: &str = "/src/orchard.c";
const CODE: &str = "static int pick(struct tree *tree, int ladder)
{
\tint apples = tree->height * ladder;
\tharvest += apples;
\treturn apples;
}

int main(void)
{
\treturn pick(&plum, 2);
}
";

fn frame(level: u32, function: &str, line: u32) -> Frame {
    let (address, file) = (0x401136 + 0x40 * u64::from(level), Some(FILE.into()));
    Frame { level, address, function: function.into(), file, line: Some(line), library: None }
}

fn node(path: &str, name: &str, fold: Fold, value: &str, type_name: &str) -> Node {
    Node {
        path: path.into(),
        depth: path.matches('/').count() as u16,
        name: name.into(),
        fold,
        value: value.into(),
        type_name: type_name.into(),
        expression: name.into(),
        number: value.parse().ok(),
        ..Node::default()
    }
}

fn breakpoint(number: u32, line: u32) -> Breakpoint {
    let places = vec![CodeLocation { file: FILE.into(), line, function: "pick".into() }];
    Breakpoint { number, location: format!("{FILE}:{line}"), enabled: true, places, ..Breakpoint::default() }
}

fn stop_in(rig: &mut Rig, stack: Vec<Frame>) {
    let stop = Stop { summary: "breakpoint 1".into(), frame: stack.first().cloned(), ..Stop::default() };
    rig.emit(DebugEvent::Stopped(stop)).emit(DebugEvent::Context { stack, locals: Vec::new() });
}

fn fetched() -> Vec<Inspected> {
    let register = |name: &str, hex: &str, natural: &str, is_changed| Register {
        name: name.into(),
        hex: hex.into(),
        natural: natural.into(),
        is_changed,
    };
    let source = |line, text: &str| ListingRow::Source { file: FILE.into(), line, text: text.into() };
    let instruction = |address, text: &str| ListingRow::Instruction { address, text: text.into() };
    let thread = |id, frame, inside: Option<&str>| Thread {
        id,
        name: "orchard".into(),
        frame,
        inside: inside.map(Into::into),
        ..Thread::default()
    };
    let watches = [0, 5, 15, 30, 20, 75].map(|value| {
        let unknown = Node { is_unset: true, ..node("total", "total", Fold::Leaf, "<needs a stop>", "") };
        Inspected::Watches {
            rows: vec![node("harvest", "harvest", Fold::Leaf, &value.to_string(), "int"), unknown],
            is_live: true,
        }
    });
    let others = [
        Inspected::Variables {
            rows: vec![
                node("tree", "tree", Fold::Open, "0x7ffe10 → {height = 5, name = \"梅\"}", "struct tree *"),
                node("tree/0", "height", Fold::Leaf, "5", "int"),
                node("tree/1", "name", Fold::Closed, "\"梅\x1b[2J\"", "char [8]"),
                node("ladder", "ladder", Fold::Leaf, "2", "int"),
                Node { is_changed: true, ..node("apples", "apples", Fold::Leaf, "10", "int") },
            ],
        },
        Inspected::Registers {
            registers: vec![
                register("rax", "0xa", "10", true),
                register("rip", "0x401136", "0x401136 <pick+16>", false),
                register("eflags", "0x202", "[ IF ]", false),
            ],
        },
        Inspected::Disassembly(Listing {
            anchor: 0x401136,
            rows: vec![
                ListingRow::Function("pick".into()),
                source(3, "int apples = tree->height * ladder;"),
                instruction(0x401132, "imul   -0x1c(%rbp),%eax"),
                source(4, "harvest += apples;"),
                instruction(0x401136, "add    %eax,0x2ef4(%rip)"),
            ],
            failure: None,
        }),
        Inspected::Threads(ThreadPage {
            total: 2,
            threads: vec![
                thread(1, frame(0, "pick", 4), None),
                thread(2, frame(1, "rest", 25), Some("pause")),
            ],
            ..ThreadPage::default()
        }),
        Inspected::Examined { label: "tree".into(), address: 0x7ffe10 },
        Inspected::Memory(MemoryPage {
            start: 0x7ffd00,
            hex: "05000000706c756d".repeat(36) + &"??".repeat(224),
            changed: vec![0x110],
        }),
    ];
    watches.into_iter().chain(others).collect()
}

fn stopped(mut rig: Rig) -> Rig {
    stop_in(rig.source(FILE, CODE), vec![frame(0, "pick", 4), frame(1, "main", 10)]);
    let other = |number, kind, location: &str| Breakpoint {
        number,
        kind,
        location: location.into(),
        enabled: true,
        ..Breakpoint::default()
    };
    let breakpoints = vec![
        Breakpoint { hits: 2, addresses: vec![0x401136], ..breakpoint(1, 4) },
        Breakpoint { condition: Some("ladder > 2".into()), skip: 3, ..breakpoint(2, 3) },
        Breakpoint { kind: BreakpointKind::Log, message: Some("got {apples}".into()), ..breakpoint(3, 5) },
        Breakpoint { enabled: false, ..breakpoint(4, 10) },
        other(5, BreakpointKind::Watch(Access::Write), "hw watchpoint harvest"),
        other(6, BreakpointKind::Catch, "catchpoint exception throw"),
    ];
    rig.emit(DebugEvent::Breakpoints { breakpoints });
    fetched().into_iter().for_each(|inspected| _ = rig.emit(DebugEvent::Inspected(inspected)));
    rig
}

fn wants(rig: &Rig) -> Vec<Want> {
    let shown = rig.requests.iter().rev().find_map(|request| match request {
        Request::Send(Command::Debug(DebugCommand::Pane(PaneCommand::Show(wants)))) => Some(wants.clone()),
        _ => None,
    });
    shown.unwrap_or_default()
}

#[test]
fn each_pane_shows_a_stop_and_has_a_question() {
    for pane in super::PANES {
        let mut rig = stopped(Rig::of_pane(pane, 60, 14));
        assert_snapshot!(pane.name(), rig.screen());
        let [Command::Ask(question)] = &rig.keys("a").sent()[..] else { panic!("{pane:?} asks nothing") };
        assert!(!question.starts_with("Explain this"), "{pane:?} has no question of its own");
    }
}

#[test]
fn the_layout_suits_a_small_and_a_large_terminal() {
    for (cols, rows) in [(80, 24), (200, 60)] {
        assert_snapshot!(format!("layout_{cols}x{rows}"), stopped(Rig::new("debug", cols, rows)).screen());
    }
}

#[test]
fn no_key_or_size_upsets_a_pane_with_or_without_a_stop() {
    for (pane, (cols, rows)) in
        super::PANES.into_iter().flat_map(|pane| [(pane, (40, 10)), (pane, (121, 37))])
    {
        for mut rig in [Rig::new("debug", cols, rows), stopped(Rig::new("debug", cols, rows))] {
            for keys in [
                "end pagedown right left y a",
                "home b t enter esc",
                "B esc L esc W esc = esc x esc / 0 enter",
            ] {
                rig.run(&format!("show.{}", pane.name())).keys(keys).keys("esc").shows("local");
            }
        }
    }
}

#[test]
fn only_what_is_in_sight_is_fetched() {
    let mut rig = stopped(Rig::new("debug", 80, 24));
    assert!(matches!(&wants(&rig)[..], [Want::Age { .. }, Want::Variables(unfolded)] if unfolded.is_empty()));
    assert_eq!(wants(rig.keys("2 down down right z")), [Want::Variables(vec!["tree/1".into()])]);
    assert_eq!(wants(rig.keys("8 z")), [Want::Registers { all: false }]);
}

#[test]
fn a_deep_stack_is_paged_and_a_replay_follows_the_pages() {
    let frames = |levels: std::ops::Range<u32>| levels.map(|level| frame(level, "descend", 3)).collect();
    let page = DebugEvent::Inspected(Inspected::Frames(FramePage {
        first: 64,
        frames: frames(64..128),
        is_last: false,
    }));
    let [mut live, mut replay] = [(); 2].map(|()| Rig::of_pane(PaneId::Stack, 60, 14));
    replay.playback = Some(Playback { paused: true, position: 0, length: 1, ..Default::default() });
    stop_in(&mut live, frames(0..64));
    stop_in(&mut replay, frames(0..64));
    assert_eq!(wants(live.shows("64+")), []);
    assert_eq!(wants(live.keys(&"pagedown ".repeat(9))), [Want::Frames(0..128)]);
    live.emit(page.clone()).shows("128+").shows("64 descend");
    replay.emit(page).shows("96 descend");
}

#[test]
fn without_source_the_source_pane_shows_instructions_and_breaks_at_them() {
    let mut rig = stopped(Rig::of_pane(PaneId::Source, 60, 14));
    rig.emit(DebugEvent::Source { path: FILE.into(), text: SourceText::Missing("gone".into()) });
    rig.shows("--source-map").shows("401136▶ add").sent();
    let add = BreakCommand::Add { spot: Spot::Address(0x401132), condition: None, skip: 0 };
    assert_eq!(rig.keys("up up b").sent_to_debugger(), [DebugCommand::Pane(PaneCommand::Break(add))]);
}

#[test]
fn a_recording_cannot_claim_endless_rows() {
    for (pane, rows) in [(PaneId::Stack, super::MAX_ROWS + 1), (PaneId::Threads, super::MAX_ROWS)] {
        let mut rig = Rig::of_pane(pane, 60, 14);
        stop_in(&mut rig, (0..64).map(|level| frame(level, "descend", 3)).collect());
        let frames = FramePage { first: u32::MAX, frames: Vec::new(), is_last: true };
        let threads = ThreadPage { total: u32::MAX, ..ThreadPage::default() };
        rig.emit(DebugEvent::Inspected(Inspected::Frames(frames)));
        rig.emit(DebugEvent::Inspected(Inspected::Threads(threads)));
        rig.act(|ide, _| assert_eq!(ide.focused().view().unwrap().len(), rows));
    }
}

#[test]
fn an_enter_before_the_list_of_places_opens_the_best_match() {
    let mut rig = stopped(Rig::of_pane(PaneId::Source, 60, 14));
    rig.source("/src/cellar.c", "int barrels;\n").act(|ide, cx| {
        super::opener::open(cx);
        ide.settle(cx);
        ide.handle(crossterm::event::Event::Paste("cellar".into()), cx);
        ide.run("dialog.accept", cx);
    });
    rig.shows("int barrels;");
}
