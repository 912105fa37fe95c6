//! Recordings for unit tests.

use tempfile::TempDir;

use super::{Header, Recording, Writer};
use crate::protocol::event::{Body, Event, Origin};

/// A millisecond apart, from one debugger and one call.
pub fn numbered(bodies: impl IntoIterator<Item = Body>) -> Vec<Event> {
    let origin = Origin { debugger: Some(1), call: Some(1), ..Origin::default() };
    (1..).zip(bodies).map(|(seq, body)| Event { seq, t: seq * 1000, body, origin: origin.clone() }).collect()
}

pub fn record(events: &[Event]) -> (Recording, TempDir) {
    let dir = tempfile::tempdir().unwrap();
    let mut writer = Writer::create(dir.path(), Header::new("test", "local")).unwrap();
    writer.append(events).unwrap();
    writer.finish().unwrap();
    (Recording::open(dir.path()).unwrap(), dir)
}
