//! Keeps a run's secrets out of its events, its blobs and all that a model reads.
//!
//! backtrail's own, such as an SSH password, travel as handles. The program's are learned from its arguments and
//! variables and are masked, while whatever starts the program keeps the real values.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock, RwLockReadGuard};

use anyhow::{Result, anyhow};
use serde_json::Value;

use crate::journal;
use crate::protocol::chat::ChatEvent;
use crate::protocol::debug::{DebugEvent, Terminal};
use crate::protocol::event::{Actor, Body, DebuggerId, Origin};
use crate::protocol::payload::Payload;
use crate::protocol::run::RunEvent;
use crate::protocol::tool::ToolEvent;
use crate::protocol::wire::{CommandId, Stream, WireEvent};
use crate::secrets::{self, HANDLE_PREFIX, Known, Originals, Secret, StreamMask, each_string, typed_secrets};

/// A shorter secret of backtrail's own is not searched for, since no program has it.
const SHORTEST_MASKED: usize = 12;
/// A terminal's stream has no end at which held bytes could be let go, and its echo must not lag.
const TERMINAL_LEAD: usize = 3;

#[derive(Default)]
pub struct Secrets {
    pub(super) known: Arc<RwLock<Known>>,
    inner: Mutex<Inner>,
}

#[derive(Default)]
struct Inner {
    /// The first has the handle `@secret1`.
    values: Vec<String>,
    streams: HashMap<Source, StreamMask>,
    originals: Originals,
    originals_file: Option<PathBuf>,
    shows_programs: bool,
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
            inner.values.push(value.into());
            inner.values.len() - 1
        });
        self.add((value.len() >= SHORTEST_MASKED).then(|| value.into()));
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

    /// From now on the program's secrets are not learned, and so not masked.
    pub fn show_programs(&self) {
        self.inner().shows_programs = true;
    }

    /// Takes up the real values that `file` has of a resumed run, and keeps those of this run there.
    pub fn keep_originals_in(&self, file: PathBuf, earlier: Originals) {
        earlier.real().for_each(|(name, real)| self.learn_all(secrets::in_value(name, real)));
        let mut inner = self.inner();
        (inner.originals, inner.originals_file) = (earlier, Some(file));
    }

    /// `words` are a program's arguments in their order, or its variables as `NAME=VALUE`.
    pub fn learn(&self, words: &[impl AsRef<str>]) {
        self.learn_all(secrets::in_words(words));
    }

    pub fn learn_variables(&self, variables: &BTreeMap<String, String>) {
        self.learn(&Vec::from_iter(variables.iter().map(|(name, value)| format!("{name}={value}"))));
    }

    fn learn_all(&self, found: Vec<Secret>) {
        if !self.inner().shows_programs {
            self.add(found);
        }
    }

    fn add(&self, found: impl IntoIterator<Item = Secret>) {
        let mut known = self.known.write().unwrap_or_else(PoisonError::into_inner);
        found.into_iter().for_each(|secret| known.add(secret));
    }

    /// Puts the real values into the arguments of a call that would otherwise run or write a mask or a handle.
    pub fn reveal(&self, arguments: &mut Value) -> Result<()> {
        let mut typed = Vec::new();
        for key in ["args", "env"] {
            let Some(words) = arguments.get_mut(key) else { continue };
            each_string(words, "", &mut |_, text| {
                for (index, value) in self.inner().values.iter().enumerate().rev() {
                    let handle = format!("{HANDLE_PREFIX}{}", index + 1);
                    typed.extend(text.contains(&handle).then(|| Secret::from(&**value)));
                    *text = text.replace(&handle, value);
                }
            });
        }
        self.learn_all(typed);
        if self.known().is_empty() {
            return Ok(());
        }
        self.inner().originals.restore(arguments, |_| None).map_err(|masked| {
            anyhow!(
                "`{}` has a mask in place of a value, so nothing was done. Leave the program's arguments as they \
                 are, or give each masked one exactly as it was shown. In a file, change only lines without a mask.",
                crate::text::head_and_tail(&masked, 200)
            )
        })
    }

    pub fn mask(&self, text: &str) -> String {
        self.known().mask_with_keys("", text)
    }

    /// Masks the known values, and leaves private keys as they are.
    pub fn mask_values(&self, text: &mut String, data: &mut Value) {
        let known = self.known();
        if !known.is_empty() {
            *text = known.mask("", text);
            each_string(data, "", &mut |name, text| *text = known.mask(name, text));
        }
    }

    /// For memory, in which nothing may move.
    pub fn blank(&self, bytes: Vec<u8>) -> Vec<u8> {
        self.known().blank(&bytes).unwrap_or(bytes)
    }

    /// For output that is stored outside the events. `None` is its end.
    pub fn mask_chunk(&self, stream: &mut StreamMask, chunk: Option<&[u8]>) -> Vec<u8> {
        match chunk {
            Some(chunk) => stream.push(chunk, &self.known(), 0),
            None => stream.release(&self.known()),
        }
    }

    /// Hands `send` the masked event, after any output that was held back and is now due.
    pub(super) fn screen(&self, origin: &Origin, mut body: Body, mut send: impl FnMut(Body)) {
        let describes_run = self.learn_from(origin, &body);
        let mut inner = self.inner();
        let known = self.known();
        let of_terminal = |terminal| Source::Terminal {
            debugger: origin.debugger,
            is_console: terminal == Terminal::Console,
        };
        match &mut body {
            Body::Wire(WireEvent::Output { id, stream, data }) => {
                let source = Source::Command { id: *id, is_stderr: *stream == Stream::Stderr };
                data.0 = inner.streams.entry(source).or_default().push(&data.0, &known, 0);
                return send(body);
            }
            Body::Debug(DebugEvent::Output { terminal, data }) => {
                let stream = inner.streams.entry(of_terminal(*terminal)).or_default();
                data.0 = stream.push(&data.0, &known, TERMINAL_LEAD);
                return send(body);
            }
            Body::Wire(WireEvent::Ended { id, .. }) => {
                for stream in [Stream::Stdout, Stream::Stderr] {
                    let source = Source::Command { id: *id, is_stderr: stream == Stream::Stderr };
                    let rest = inner.streams.remove(&source).map(|mut it| it.release(&known));
                    if let Some(rest) = rest.filter(|rest| !rest.is_empty()) {
                        send(WireEvent::Output { id: *id, stream, data: Payload(rest) }.into());
                    }
                }
            }
            Body::Debug(DebugEvent::Stopped(_) | DebugEvent::Exited { .. }) => {
                let terminal = Terminal::Program;
                let rest = inner.streams.get_mut(&of_terminal(terminal)).map(|it| it.release(&known));
                if let Some(rest) = rest.filter(|rest| !rest.is_empty()) {
                    send(DebugEvent::Output { terminal, data: Payload(rest) }.into());
                }
            }
            _ => {}
        }
        // These can hold a private key, which is known by its shape.
        if !known.is_empty() || matches!(body, Body::Tool(_) | Body::Chat(ChatEvent::Message { .. })) {
            let changed = mask_fields(&mut body, &known);
            if describes_run && inner.originals.add(&changed) {
                inner.save_originals();
            }
        }
        send(body);
    }

    /// True if the event says how something is run, so that what is masked in it may be needed again.
    fn learn_from(&self, origin: &Origin, body: &Body) -> bool {
        let mut words = match body {
            Body::Run(RunEvent::Started { subject: Some(subject), .. })
            | Body::Debug(DebugEvent::Loaded { subject }) => serde_json::json!(subject),
            // What the model writes is its own guess.
            Body::Tool(ToolEvent::Called { .. }) if origin.actor == Actor::Agent => Value::Null,
            Body::Tool(ToolEvent::Called { name, arguments }) => secrets::given_in_call(name, arguments),
            _ => return false,
        };
        each_string(&mut words, "", &mut |name, text| self.learn_all(secrets::in_value(name, text)));
        true
    }

    fn inner(&self) -> MutexGuard<'_, Inner> {
        self.inner.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whoever needs both takes `inner` first.
    fn known(&self) -> RwLockReadGuard<'_, Known> {
        self.known.read().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Inner {
    fn lookup(&self, handle: &str) -> Option<&str> {
        let number: usize = handle.strip_prefix(HANDLE_PREFIX)?.parse().ok()?;
        self.values.get(number.checked_sub(1)?).map(String::as_str)
    }

    fn save_originals(&self) {
        if let (Some(file), Ok(json)) = (&self.originals_file, serde_json::to_vec(&self.originals)) {
            // Without the file, `verify` and `resume` ask for the values.
            let _ = journal::save_private(file, &json);
        }
    }
}

/// Gives each string that changed: its name, its masked form and its real one.
fn mask_fields(body: &mut Body, known: &Known) -> Vec<[String; 3]> {
    let (mut json, mut changed) = (serde_json::to_value(&*body).unwrap_or_default(), Vec::new());
    each_string(&mut json, "", &mut |name, text| {
        let masked = known.mask_with_keys(name, text);
        if masked != *text {
            changed.push([name.into(), masked.clone(), std::mem::replace(text, masked)]);
        }
    });
    if !changed.is_empty() {
        let kind = json["type"].as_str().unwrap_or_default().into();
        *body = Body::of_json(json).unwrap_or(Body::Unknown { r#type: kind });
    }
    changed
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
