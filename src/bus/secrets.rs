//! Keeps the run's secrets out of its events. A secret travels as a handle, and a long one is also masked
//! wherever it turns up. A short one is not: `debian` may be a password, and `/home/debian` must stay readable.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde_json::Value;

use crate::protocol::chat::ChatEvent;
use crate::protocol::debug::{DebugEvent, Terminal};
use crate::protocol::event::{Body, DebuggerId, Origin};
use crate::protocol::payload::Payload;
use crate::protocol::wire::{CommandId, Stream, WireEvent};
use crate::secrets::{StreamMask, typed_secrets};

const HANDLE_PREFIX: &str = "@secret";
const SHORTEST_MASKED: usize = 12;
/// A terminal's stream has no end at which held bytes could be let go, and its echo must not lag.
const TERMINAL_LEAD: usize = 3;

#[derive(Default)]
pub struct Secrets(Mutex<Inner>);

#[derive(Default)]
struct Inner {
    /// The first has the handle `@secret1`.
    values: Vec<String>,
    masked: Vec<Vec<u8>>,
    streams: HashMap<Source, StreamMask>,
}

#[derive(PartialEq, Eq, Hash)]
enum Source {
    Command { id: CommandId, is_stderr: bool },
    Terminal { debugger: Option<DebuggerId>, is_console: bool },
}

impl Secrets {
    /// The handle of `value`. A handle stays as it is.
    pub fn conceal(&self, value: &str) -> String {
        let mut inner = self.inner();
        if inner.lookup(value).is_some() {
            return value.into();
        }
        let index = inner.values.iter().position(|known| known == value).unwrap_or_else(|| {
            if value.len() >= SHORTEST_MASKED {
                inner.masked.push(value.into());
            }
            inner.values.push(value.into());
            inner.values.len() - 1
        });
        format!("{HANDLE_PREFIX}{}", index + 1)
    }

    /// The value behind a handle. Other text stays as it is. Only a connection may call this.
    pub fn resolve(&self, text: &str) -> String {
        self.inner().lookup(text).unwrap_or(text).into()
    }

    /// Swaps the passwords and tokens in what a person typed for handles.
    pub fn conceal_typed(&self, text: &str) -> String {
        let mut concealed = text.to_owned();
        for place in typed_secrets(text).into_iter().rev() {
            concealed.replace_range(place.clone(), &self.conceal(&text[place]));
        }
        concealed
    }

    pub fn mask(&self, text: &str) -> String {
        self.inner().mask(text)
    }

    /// For output that is stored outside the events.
    pub fn mask_chunk(&self, stream: &mut StreamMask, chunk: &[u8]) -> Vec<u8> {
        stream.push(chunk, &self.inner().masked, 0)
    }

    /// Hands `send` the masked event, after any output that was held back and is now due.
    pub(super) fn screen(&self, origin: &Origin, mut body: Body, mut send: impl FnMut(Body)) {
        let mut inner = self.inner();
        match &mut body {
            Body::Wire(WireEvent::Output { id, stream, data }) => {
                inner.mask_stream(Source::Command { id: *id, is_stderr: *stream == Stream::Stderr }, data, 0);
            }
            Body::Debug(DebugEvent::Output { terminal, data }) => {
                let source = Source::Terminal {
                    debugger: origin.debugger,
                    is_console: *terminal == Terminal::Console,
                };
                inner.mask_stream(source, data, TERMINAL_LEAD);
            }
            Body::Wire(WireEvent::Ended { id, .. }) => {
                for stream in [Stream::Stdout, Stream::Stderr] {
                    let source = Source::Command { id: *id, is_stderr: stream == Stream::Stderr };
                    let rest = inner.streams.remove(&source).map(StreamMask::finish).unwrap_or_default();
                    if !rest.is_empty() {
                        send(WireEvent::Output { id: *id, stream, data: Payload(rest) }.into());
                    }
                }
            }
            // These can hold a private key, which is known by its shape.
            Body::Tool(_) | Body::Chat(ChatEvent::Message { .. }) => inner.mask_fields(&mut body),
            _ if !inner.masked.is_empty() => inner.mask_fields(&mut body),
            _ => {}
        }
        send(body);
    }

    fn inner(&self) -> MutexGuard<'_, Inner> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Inner {
    fn lookup(&self, handle: &str) -> Option<&str> {
        let number: usize = handle.strip_prefix(HANDLE_PREFIX)?.parse().ok()?;
        self.values.get(number.checked_sub(1)?).map(String::as_str)
    }

    fn mask(&self, text: &str) -> String {
        let mut stream = StreamMask::default();
        let mut bytes = stream.push(text.as_bytes(), &self.masked, 0);
        bytes.extend(stream.finish());
        String::from_utf8_lossy(&bytes).into_owned()
    }

    fn mask_stream(&mut self, source: Source, data: &mut Payload, lead: usize) {
        data.0 = self.streams.entry(source).or_default().push(&data.0, &self.masked, lead);
    }

    fn mask_fields(&self, body: &mut Body) {
        let Ok(mut json) = serde_json::to_value(&*body) else { return };
        if self.mask_json(&mut json) {
            let kind = json["type"].as_str().unwrap_or_default().into();
            *body = Body::of_json(json).unwrap_or(Body::Unknown { r#type: kind });
        }
    }

    /// Whether anything changed.
    fn mask_json(&self, json: &mut Value) -> bool {
        let mut changed = false;
        match json {
            Value::String(text) if text.len() >= SHORTEST_MASKED => {
                let masked = self.mask(text);
                changed = masked != *text;
                *text = masked;
            }
            Value::Array(items) => items.iter_mut().for_each(|item| changed |= self.mask_json(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| changed |= self.mask_json(field)),
            _ => {}
        }
        changed
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bus::testing::TestBus;
    use crate::protocol::run::Level;
    use crate::protocol::wire::Status;

    #[test]
    fn a_typed_password_becomes_a_handle_that_resolves() {
        let secrets = Secrets::default();
        let question = secrets.conceal_typed("as debian with password debian, list /home/debian");
        assert_eq!(question, "as debian with password @secret1, list /home/debian");
        assert_eq!(secrets.resolve("@secret1"), "debian");
        assert_eq!(secrets.conceal("@secret1"), "@secret1");
        assert_eq!(secrets.mask("/home/debian"), "/home/debian");
    }

    #[tokio::test]
    async fn a_long_token_reaches_no_event_even_in_pieces() {
        let test = TestBus::start();
        let scope = test.scope();
        test.bus.secrets().conceal("tok-0123456789");
        scope.emit(WireEvent::Started { id: 1, command: "echo tok-0123456789".into() });
        for piece in ["a tok-01", "23456789 b tok"] {
            scope.emit(WireEvent::Output { id: 1, stream: Stream::Stdout, data: Payload(piece.into()) });
        }
        scope.emit(WireEvent::Ended { id: 1, status: Status::Exited(0) });
        scope.notice(Level::Info, "sent tok-0123456789");
        let recorded = serde_json::to_string(&test.events().await).unwrap();
        assert!(!recorded.contains("tok-0") && !recorded.contains("23456789"), "{recorded}");
        assert_eq!(test.bus.state().read().wire.commands[0].tail, b"a [secret] b tok");
    }
}
