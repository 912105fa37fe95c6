use std::time::Duration;

use super::deck::Deck;
use crate::journal::Target;
use crate::journal::testing::{numbered, record};
use crate::protocol::debug::{DebugEvent, Stop};
use crate::protocol::event::Event;
use crate::protocol::playback::{Direction, MarkKind, Source};
use crate::state::SharedState;

fn with_deck(events: &[Event], test: impl FnOnce(&mut Deck, &dyn Fn() -> u64)) {
    let ((recording, dir), state) = (record(events), SharedState::default());
    let source = Source::Recorded(dir.path().into());
    let mut deck = Deck::load(&recording, source, state.clone(), &mut |_, _| true).unwrap();
    deck.seek(Target::Event(0)).unwrap();
    test(&mut deck, &|| state.read().seq);
}

#[test]
fn a_step_to_a_stop_lands_where_its_variables_are_known() {
    let context = DebugEvent::Context { stack: Vec::new(), locals: Vec::new() };
    let stop = [DebugEvent::Running, DebugEvent::Stopped(Stop::default()), context];
    with_deck(&numbered(stop.into_iter().cycle().take(10).map(Into::into)), |deck, seq| {
        let mut step = |direction| deck.step(direction, Some(MarkKind::Stop)).ok().map(|()| seq());
        assert_eq!([Direction::Forward; 4].map(&mut step), [Some(3), Some(6), Some(9), None]);
        assert_eq!([Direction::Back; 3].map(&mut step), [Some(6), Some(3), None]);
    });
}

#[test]
fn playing_keeps_the_pace_and_skips_idle_time_if_asked() {
    let mut events = numbered(std::iter::repeat_n(DebugEvent::Running.into(), 3));
    (events[1].t, events[2].t) = (4_000_000, 600_000_000);
    with_deck(&events, |deck, seq| {
        let second = |deck: &mut Deck| {
            deck.play(Duration::from_secs(1));
            seq()
        };
        deck.playback.skips_idle = false;
        deck.change_speed(1);
        assert_eq!([second(deck), second(deck), second(deck)], [1, 2, 2]);
        deck.playback.skips_idle = true;
        assert_eq!(second(deck), 3);
    });
}
