use std::fs;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;

use super::testing::{numbered, record};
use super::{CACHE_FILE, Index, Recording, Target};
use crate::protocol::event::{Body, Event};
use crate::protocol::playback::MarkKind;
use crate::state::State;

fn body() -> impl Strategy<Value = Body> {
    let text = prop::sample::select(vec!["a", "é\n", "\x1b[3", "1m字", "\x1b[2J\x1b[5;5H", "\"\\", "word "]);
    (0..13, text, 0..3u64).prop_map(|(kind, text, id)| {
        let stop = json!({"type": "gdb.stopped", "reason": text, "summary": text, "frame": {"line": id}});
        let mut line = match kind {
            0 => json!({"type": "note", "text": text}),
            1 => json!({"type": "chat.answer", "text": text}),
            2 => json!({"type": "chat.request"}),
            3 => json!({"type": "tool.called", "name": text, "arguments": {"n": 1.5}}),
            4 => json!({"type": "tool.finished", "ok": id > 0, "text": text, "data": {}}),
            5 => json!({"type": "wire.started", "id": id, "command": text}),
            6 => json!({"type": "wire.output", "id": id, "stream": "stdout", "data": {"base64": "/wA="}}),
            7 if id == 0 => json!({"type": "gdb.opened", "shared": true}),
            8 => stop,
            9 => json!({"type": "gdb.resized", "terminal": "console", "rows": 5 + id, "cols": 9 - id}),
            10 => json!({"type": "finding", "claim": text, "evidence": [], "check": [{"tool": text}]}),
            _ => json!({"type": "gdb.output", "terminal": "console", "data": text}),
        };
        (line["seq"], line["t"]) = (1.into(), 0.into());
        let body = Event::parse(&line.to_string()).unwrap().body;
        assert!(!matches!(body, Body::Unknown { .. }), "{line}");
        body
    })
}

/// All of a state, and what its console shows.
fn picture(state: &State) -> (Vec<u8>, Vec<u8>) {
    (rmp_serde::to_vec_named(state).unwrap(), state.debug.console.cells().state_formatted())
}

fn index(recording: &Recording) -> Index {
    Index::open(recording, &mut |_, _| true).unwrap()
}

fn notes(texts: impl Iterator<Item = String>) -> Vec<Event> {
    numbered(texts.map(|text| crate::protocol::run::RunEvent::Note { text }.into()))
}

proptest! {
    #![proptest_config(Config { cases: 8, rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..Config::default() })]

    #[test]
    fn seek_equals_fold(bodies in prop::collection::vec(body(), 80..160)) {
        let events = numbered(bodies);
        let (recording, dir) = record(&events);
        let (built, loaded) = (index(&recording), index(&recording));
        prop_assert!(dir.path().join(CACHE_FILE).exists());
        let is_stop = |event: &&Event| MarkKind::of(event).any(|kind| kind == MarkKind::Stop);
        let stops: Vec<_> = events.iter().filter(is_stop).map(|event| event.seq).collect();
        let mut folded = State::default();
        for event in &events {
            folded.apply(event);
            for (index, target) in [(&built, Target::Event(event.seq)), (&loaded, Target::Time(event.t + 1))] {
                let (state, mut rest) = index.seek(target).unwrap();
                prop_assert!(picture(&state) == picture(&folded), "at {}", event.seq);
                prop_assert_eq!(rest.next(), events.get(event.seq as usize).cloned());
            }
            let around = [stops.iter().rfind(|&&seq| seq < event.seq), stops.iter().find(|&&seq| seq > event.seq)];
            let found = [loaded.previous_mark(MarkKind::Stop, event.seq), loaded.next_mark(MarkKind::Stop, event.seq)];
            prop_assert_eq!(found, around.map(|seq| seq.copied()));
        }
    }

    #[test]
    fn any_cut_opens(bodies in prop::collection::vec(body(), 1..8)) {
        let (recording, _dir) = record(&numbered(bodies));
        let whole = fs::read(recording.events_path()).unwrap();
        for length in 0..=whole.len() {
            fs::write(recording.events_path(), &whole[..length]).unwrap();
            let index = index(&recording);
            let lines = whole.iter().take(length + 1).filter(|&&byte| byte == b'\n').count();
            prop_assert_eq!(index.seek(Target::END).unwrap().0.seq, lines as u64);
            let is_between_lines = length == 0 || whole[length - 1] == b'\n' || whole[length] == b'\n';
            prop_assert_eq!(index.damage(false).is_empty(), is_between_lines);
        }
    }
}

#[test]
fn a_stale_or_broken_cache_changes_nothing() {
    let (recording, dir) = record(&notes((0..200).map(|n| format!("old {n}"))));
    let end = || picture(&index(&recording).seek(Target::END).unwrap().0);
    let (old, cache) = (end(), dir.path().join(CACHE_FILE));
    let good = fs::read(&cache).unwrap();
    for at in (0..good.len()).step_by(good.len() / 20).chain(good.len() - 24..good.len()) {
        let mut broken = good.clone();
        broken[at] ^= 0x55;
        fs::write(&cache, broken).unwrap();
        assert!(end() == old, "with byte {at} changed");
    }
    let (other, _other_dir) = record(&notes((0..200).map(|n| format!("new {n}"))));
    fs::rename(other.events_path(), recording.events_path()).unwrap();
    assert!(end() != old);
}

#[test]
fn a_corrupt_number_costs_one_event() {
    let (recording, _dir) = record(&notes((0..5).map(|n| n.to_string())));
    let text = fs::read_to_string(recording.events_path()).unwrap();
    for wrong in ["\"seq\":9003,", "\"seq\":1,"] {
        fs::write(recording.events_path(), text.replace("\"seq\":3,", wrong)).unwrap();
        assert_eq!(recording.events().unwrap().map(|event| event.seq).collect::<Vec<_>>(), [1, 2, 4, 5]);
    }
}
