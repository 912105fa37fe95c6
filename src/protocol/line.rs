//! Reads an event from its line of `events.jsonl`.

use std::borrow::Cow;

use serde::de::value::{BorrowedStrDeserializer, StringDeserializer};
use serde::de::{DeserializeSeed, Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::event::{Actor, Body, DebuggerId, Event, Origin, Seq};
use super::inspect::Inspected;
use super::tagged::{Reader, Tagged, Word};
use super::tool::CallId;

impl Event {
    /// Only a broken envelope is an error.
    pub fn parse(line: &str) -> serde_json::Result<Self> {
        if let Ok(OnePass(event)) = serde_json::from_str(line) {
            return Ok(event);
        }
        let Envelope { seq, t, kind, actor, target, debugger, call } = serde_json::from_str(line)?;
        let body = serde_json::from_str(line).ok().and_then(Body::of_json);
        let body = body.unwrap_or_else(|| Body::Unknown { r#type: kind.into_owned() });
        Ok(Self { seq, t, body, origin: Origin { actor, target, debugger, call } })
    }
}

impl Body {
    /// Its keys may be in any order, as after `jq --sort-keys`.
    pub fn of_json(mut json: Value) -> Option<Self> {
        let object = json.as_object_mut()?;
        for tag in [Inspected::TAG, Self::TAG] {
            if let Some(name) = object.shift_remove(tag) {
                object.shift_insert(0, tag.into(), name);
            }
        }
        Reader::read(&mut serde_json::Deserializer::from_str(&json.to_string())).ok()
    }
}

#[derive(Deserialize)]
struct Envelope<'a> {
    seq: Seq,
    t: u64,
    #[serde(rename = "type", borrow)]
    kind: Cow<'a, str>,
    #[serde(default)]
    actor: Actor,
    target: Option<String>,
    debugger: Option<DebuggerId>,
    call: Option<CallId>,
}

/// An event of a known type, with its keys in the order that backtrail writes.
struct OnePass(Event);

impl<'de> Deserialize<'de> for OnePass {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(EventVisitor).map(Self)
    }
}

struct EventVisitor;

impl<'de> Visitor<'de> for EventVisitor {
    type Value = Event;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("an event")
    }

    fn visit_map<A: MapAccess<'de>>(self, object: A) -> Result<Event, A::Error> {
        let mut fields = BodyFields { object, seq: None, t: None, origin: Origin::default() };
        let body = Body::read(&mut fields)?;
        let (seq, t) = fields.seq.zip(fields.t).ok_or_else(|| Error::custom("no `seq` or no `t`"))?;
        Ok(Event { seq, t, body, origin: fields.origin })
    }
}

/// Keeps the envelope's fields as they go by, and passes on the others.
struct BodyFields<A> {
    object: A,
    seq: Option<Seq>,
    t: Option<u64>,
    origin: Origin,
}

impl<'de, A: MapAccess<'de>> BodyFields<A> {
    fn next_own_key(&mut self) -> Result<Option<Cow<'de, str>>, A::Error> {
        while let Some(Word(key)) = self.object.next_key()? {
            match &*key {
                "seq" => self.seq = self.object.next_value()?,
                "t" => self.t = self.object.next_value()?,
                "actor" => self.origin.actor = self.object.next_value()?,
                "target" => self.origin.target = self.object.next_value()?,
                "debugger" => self.origin.debugger = self.object.next_value()?,
                "call" => self.origin.call = self.object.next_value()?,
                _ => return Ok(Some(key)),
            }
        }
        Ok(None)
    }
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for BodyFields<A> {
    type Error = A::Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, A::Error> {
        let read = |key| match key {
            Cow::Borrowed(key) => seed.deserialize(BorrowedStrDeserializer::new(key)),
            Cow::Owned(key) => seed.deserialize(StringDeserializer::new(key)),
        };
        self.next_own_key()?.map(read).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, A::Error> {
        self.object.next_value_seed(seed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::run::RunEvent;

    #[test]
    fn a_note_has_the_published_shape() {
        let line = r#"{"seq":3,"t":70,"type":"note","text":"look here","actor":"user"}"#;
        let event = Event::parse(line).unwrap();
        assert_eq!(event.body, RunEvent::Note { text: "look here".into() }.into());
        assert_eq!(serde_json::to_string(&event).unwrap(), line);
    }

    #[test]
    fn unknown_types_fields_and_actors_are_skipped() {
        let event = Event::parse(r#"{"seq":1,"t":0,"type":"gdb.teleported","actor":"robot"}"#).unwrap();
        assert_eq!(event.body, Body::Unknown { r#type: "gdb.teleported".into() });
        assert_eq!(event.origin.actor, Actor::System);
        let event = Event::parse(r#"{"seq":1,"t":0,"type":"note","text":"x","col\nour":"red"}"#).unwrap();
        assert_eq!(event.body, RunEvent::Note { text: "x".into() }.into());
    }

    #[test]
    fn a_line_without_its_number_time_or_type_is_no_event() {
        for line in [r#"{"t":0,"type":"run.ended"}"#, r#"{"seq":1,"type":"run.ended"}"#, r#"{"seq":1,"t":0}"#]
        {
            assert!(Event::parse(line).is_err(), "{line}");
        }
    }

    #[test]
    fn recorded_lines_are_read_in_one_pass_and_alike_in_any_order_of_keys() {
        let recordings = [
            include_str!("../../assets/recordings/greenhouse/events.jsonl"),
            include_str!("../../assets/firmware/golden/fields/events.jsonl"),
            include_str!("../../assets/firmware/golden/service/events.jsonl"),
        ];
        for line in recordings.into_iter().flat_map(str::lines) {
            let OnePass(event) = serde_json::from_str(line).unwrap();
            let object: serde_json::Map<String, Value> = serde_json::from_str(line).unwrap();
            let reversed = Value::Object(object.into_iter().rev().collect()).to_string();
            assert_eq!(Event::parse(&reversed).unwrap(), event);
        }
    }
}
