use std::sync::Arc;

use crate::protocol::debug::{DebugCommand, DebugEvent, Frame, Stop, TravelCommand};
use crate::protocol::event::Origin;
use crate::protocol::triage::{
    Basis, Destination, Hop, Kind, Parting, Report, Site, Suspect, Trail, TriageEvent, Way,
};
use crate::ui::testing::Rig;

const FILE: &str = "/src/cart.c";
const CODE: &str =
    "int price(int amount)\n{\n    if (amount > 100)\n        return amount - 11;\n    return amount;\n}\n";

fn site(line: u32) -> Site {
    let code = CODE.lines().nth(line as usize - 1).map(|it| it.trim().into());
    Site { file: Some(FILE.into()), line: Some(line), function: "price".into(), code }
}

fn report(lines: &[u32], revised: bool) -> TriageEvent {
    let suspect = |&line: &u32| Suspect { site: site(line), basis: Basis::Observed, why: "did it".into() };
    let way = |line, value: &str| Way { next: site(line), values: vec![value.into()] };
    let (failing, passing) = (way(4, "amount = 150"), way(5, "amount = 1"));
    let report = Report {
        kind: Kind::TestFailure,
        summary: "The test `large` fails.".into(),
        suspects: lines.iter().map(suspect).collect(),
        parting: Some(Parting { site: site(3), name: "small".into(), failing, passing }),
        ..Report::default()
    };
    TriageEvent::Reported { report: Arc::new(report), revised }
}

fn visits(rig: &mut Rig) -> Vec<Destination> {
    let visit = |it| if let DebugCommand::Travel(TravelCommand::Visit(to)) = it { Some(to) } else { None };
    rig.sent_to_debugger().into_iter().filter_map(visit).collect()
}

#[test]
fn the_layout_has_the_suspects_the_parting_and_the_marks() {
    let mut rig = Rig::new("agent", 80, 24);
    rig.source(FILE, CODE).emit(report(&[3], false));
    rig.emit(TriageEvent::Contrasted { only_failing: Arc::new([(FILE.into(), vec![4])].into()) });
    insta::assert_snapshot!(rig.shows("Ctrl-G w trail").keys("ctrl-g w").screen());
}

#[test]
fn the_cursor_is_on_the_first_suspect_until_it_is_moved_and_then_stays_with_its_place() {
    let mut rig = Rig::new("debug", 160, 50);
    rig.source(FILE, CODE).keys("ctrl-g w").emit(report(&[3, 4], false)).emit(report(&[5, 3, 4], true));
    rig.keys("enter down").emit(report(&[4, 1, 5, 3], true)).keys("enter");
    assert_eq!(visits(&mut rig), [5, 3].map(|line| Destination::Suspect(site(line))));

    let step = Hop { site: site(4), action: "wrote `total`".into(), ..Hop::default() };
    let trail = Trail { expr: "total".into(), steps: vec![step], ..Trail::default() };
    rig.emit(TriageEvent::Traced { number: Some(9), trail: Arc::new(trail) }).keys("enter");
    assert_eq!(visits(&mut rig), [Destination::Step { trace: Some(9), index: 0 }]);
}

#[test]
fn the_persons_own_stop_follows_its_gdb_while_they_are_in_the_past() {
    let stop = |line| {
        let frame =
            Frame { function: "price".into(), file: Some(FILE.into()), line: Some(line), ..Frame::default() };
        Stop { frame: Some(frame), ..Stop::default() }
    };
    let arrival = |line| DebugEvent::Arrived { destination: None, stop: stop(line) };
    let stop = |line| DebugEvent::Stopped(stop(line));
    let past = Origin { debugger: Some(7), ..Origin::default() };
    let mut rig = Rig::new("debug", 80, 24);
    rig.source(FILE, CODE).emit(stop(4)).emit(DebugEvent::Seeking).shows("SEEKING");
    rig.emit_from(past.clone(), arrival(3));
    rig.shows(" PAST  cart.c:3").emit(stop(5)).shows(" PAST  cart.c:3");
    rig.emit(DebugEvent::Seeking).emit_from(past.clone(), stop(1)).shows("3▶");
    rig.emit_from(past, arrival(1));
    rig.emit(DebugEvent::Returned).shows(" STOPPED  your stop · cart.c:5");
}
