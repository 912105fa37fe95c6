use super::testing::TestBus;
use crate::journal::Recording;
use crate::protocol::event::Body;
use crate::protocol::payload::Payload;
use crate::protocol::run::RunEvent;
use crate::protocol::wire::{Stream, WireEvent};

fn note(text: impl ToString) -> RunEvent {
    RunEvent::Note { text: text.to_string() }
}

#[tokio::test(flavor = "multi_thread")]
async fn many_producers_make_one_gapless_order() {
    let test = TestBus::start();
    let producers = (0..4).map(|producer| {
        let scope = test.scope();
        tokio::spawn(async move {
            for n in 0..500 {
                scope.emit_bulk(note(format!("{producer} {n}")), 1 << 20).await;
            }
        })
    });
    futures::future::try_join_all(producers).await.unwrap();

    let events = test.events().await;
    assert!(events.iter().map(|event| event.seq).eq(1..=2000));
    assert!(events.is_sorted_by_key(|event| event.t));
    let of_first = events.iter().filter_map(|event| match &event.body {
        Body::Run(RunEvent::Note { text }) => text.strip_prefix("0 ")?.parse::<u32>().ok(),
        _ => None,
    });
    assert!(of_first.eq(0..500));
    assert_eq!(test.bus.state().read().seq, 2000);
}

#[tokio::test]
async fn a_recording_cut_at_any_byte_opens_with_its_whole_events() {
    let test = TestBus::start();
    let scope = test.scope();
    scope.emit(note("naïve ✓"));
    scope.emit(WireEvent::Started { id: 1, command: "cat".into() });
    scope.emit(WireEvent::Output { id: 1, stream: Stream::Stdout, data: Payload(vec![0xff, b'\n']) });
    test.bus.close().await;
    let events = test.events().await;

    let path = test.dir.path().join("events.jsonl");
    let whole = std::fs::read(&path).unwrap();
    for cut in 0..=whole.len() {
        std::fs::write(&path, &whole[..cut]).unwrap();
        let complete = whole.iter().take(cut + 1).filter(|&&byte| byte == b'\n').count();
        let read: Vec<_> = Recording::open(test.dir.path()).unwrap().events().unwrap().collect();
        assert_eq!(read, events[..complete], "cut at byte {cut}");
    }
}

#[tokio::test]
async fn a_subscriber_gets_what_it_picks_until_the_close() {
    let test = TestBus::start();
    test.scope().emit(note("before"));
    let mut notes = test.bus.subscribe(|event| matches!(event.body, Body::Run(_)));
    test.scope().emit(WireEvent::Started { id: 1, command: "true".into() });
    test.scope().emit(note("after"));
    test.bus.close().await;
    assert_eq!(notes.recv().await.unwrap().body, note("after").into());
    assert_eq!(notes.recv().await.unwrap().body, RunEvent::Ended.into());
    assert!(notes.recv().await.is_none());
}

#[tokio::test(flavor = "multi_thread")]
async fn the_end_is_the_last_event_though_others_still_come() {
    let test = TestBus::start();
    let (scope, mut notes) = (test.scope(), test.bus.subscribe(|_| true));
    let producer = tokio::spawn(async move {
        loop {
            scope.emit_bulk(note("late"), 1 << 16).await;
            tokio::task::yield_now().await;
        }
    });
    notes.recv().await.unwrap();
    test.bus.close().await;
    producer.abort();
    assert_eq!(test.events().await.pop().unwrap().body, RunEvent::Ended.into());
}
