//! MI over any byte stream: numbers commands, pairs them with their answers, and passes on the rest.

use std::collections::VecDeque;
use std::sync::Mutex;

use tokio::sync::oneshot;

use super::error::{Error, Refusal};
use super::record::{self, Record, StreamKind, Value};
use super::request::Done;
use crate::exec::lock;
use crate::text::{file_name, printable};

/// A longer record is dropped, and its command fails.
const MAX_RECORD_BYTES: usize = 64 << 20;
/// Of one command's printed output.
const MAX_OUTPUT_BYTES: usize = 4 << 20;

pub type Answer = oneshot::Receiver<Result<Done, Error>>;

/// What gdb says that answers no command.
pub enum Notice {
    Async {
        class: String,
        fields: Value,
    },
    /// A command set the program running. `*running` follows, but only after the caller has its answer.
    Resumed,
    /// `^error` after `^running`: the program did not move after all.
    Aborted(String),
    Text(String),
    /// How a download is going, which cannot wait for the end of its command.
    Download(String),
}

pub struct Engine {
    write: Box<dyn Fn(String) + Send + Sync>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    last_token: u64,
    writes: u64,
    pending: VecDeque<Pending>,
    line: Vec<u8>,
    /// The warnings since the last answer. They explain a bare "Command aborted."
    warnings: String,
    ended: Option<String>,
}

struct Pending {
    token: u64,
    output: String,
    answer: oneshot::Sender<Result<Done, Error>>,
}

impl Engine {
    /// `write` takes whole lines for gdb, and never waits.
    pub fn new(write: impl Fn(String) + Send + Sync + 'static) -> Self {
        Self { write: Box::new(write), state: Mutex::default() }
    }

    /// Sends `commands` in one write, so that they cost one round trip and no other command comes between.
    pub fn send(&self, commands: &[impl AsRef<str>]) -> Vec<Answer> {
        let mut state = lock(&self.state);
        let mut lines = String::new();
        let mut answers = Vec::new();
        for command in commands.iter().map(AsRef::as_ref) {
            let (answer, receiver) = oneshot::channel();
            answers.push(receiver);
            if let Some(reason) = &state.ended {
                let _ = answer.send(Err(Error::Ended(reason.clone())));
            } else if command.contains(|c: char| c.is_ascii_control()) || !command.starts_with('-') {
                let _ = answer.send(Err(Refusal::new(format!("{command:?} is not one MI command.")).into()));
            } else {
                state.last_token += 1;
                let token = state.last_token;
                lines += &format!("{token}{command}\n");
                state.pending.push_back(Pending { token, output: String::new(), answer });
            }
        }
        if !lines.is_empty() {
            state.writes += 1;
            (self.write)(lines);
        }
        answers
    }

    /// How often commands have been sent.
    pub fn writes(&self) -> u64 {
        lock(&self.state).writes
    }

    pub fn is_busy(&self) -> bool {
        !lock(&self.state).pending.is_empty()
    }

    /// Takes bytes from gdb. `notify` has seen all that came before an answer by the time its caller does.
    pub fn feed(&self, bytes: &[u8], mut notify: impl FnMut(Notice)) {
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            let line = {
                let mut state = lock(&self.state);
                if state.line.len() < MAX_RECORD_BYTES {
                    state.line.extend_from_slice(piece);
                }
                if !piece.ends_with(b"\n") {
                    continue;
                }
                std::mem::take(&mut state.line)
            };
            match record::parse(&line) {
                Some(Record::Result { token, class, fields }) => {
                    self.answer(token, &class, fields, &mut notify)
                }
                Some(Record::Async { class, fields }) => notify(Notice::Async { class, fields }),
                Some(Record::Stream { kind, text }) => self.print(kind, text, &mut notify),
                Some(Record::Prompt) => {}
                None => self.unparsed(&line, &mut notify),
            }
        }
    }

    /// An answer that cannot be read still ends its command.
    fn unparsed(&self, line: &[u8], notify: &mut impl FnMut(Notice)) {
        let head = line.iter().position(|byte| !byte.is_ascii_digit()).filter(|&at| line[at] == b'^');
        match head.and_then(|at| std::str::from_utf8(&line[..at]).ok()?.parse().ok()) {
            Some(token) => {
                let why = format!(
                    "gdb's answer is malformed or over {} MiB. Ask for less.",
                    MAX_RECORD_BYTES >> 20
                );
                self.answer(
                    Some(token),
                    "error",
                    Value::Tuple(vec![("msg".into(), Value::Text(why))]),
                    notify,
                );
            }
            None => self.print(StreamKind::Console, String::from_utf8_lossy(line).into_owned(), notify),
        }
    }

    fn print(&self, kind: StreamKind, text: String, notify: &mut impl FnMut(Notice)) {
        if let Some(news) = text.strip_prefix("debuginfod: ") {
            return notify(Notice::Download(news.trim_end().into()));
        }
        let mut state = lock(&self.state);
        if kind == StreamKind::Log && state.warnings.len() < 4096 {
            state.warnings += &text;
        }
        let Some(Pending { output, .. }) = state.pending.front_mut() else {
            drop(state);
            return notify(Notice::Text(text));
        };
        if output.len() < MAX_OUTPUT_BYTES {
            *output += &text;
            if output.len() >= MAX_OUTPUT_BYTES {
                *output += &format!("\n[cut at {} MiB]\n", MAX_OUTPUT_BYTES >> 20);
            }
        }
    }

    fn answer(&self, token: Option<u64>, class: &str, fields: Value, notify: &mut impl FnMut(Notice)) {
        let mut state = lock(&self.state);
        let warnings = std::mem::take(&mut state.warnings);
        let at = state.pending.iter().position(|pending| Some(pending.token) == token);
        // gdb answers in order, so the answers to any older commands were lost.
        let mut done: Vec<_> = at.map(|at| state.pending.drain(..=at).collect()).unwrap_or_default();
        drop(state);
        let message = || match fields["msg"].str() {
            "Command aborted." if !warnings.is_empty() => {
                warnings.trim().trim_start_matches("Warning:\n").into()
            }
            // gdb 18 colours the names in it.
            message => printable(message.trim()).into_owned(),
        };
        match (class, done.pop()) {
            ("error", Some(pending)) => drop(pending.answer.send(Err(Refusal::new(message()).into()))),
            ("error", None) if token.is_some() => notify(Notice::Aborted(message())),
            (_, Some(Pending { output, answer, .. })) => {
                let resumed = class == "running";
                if resumed {
                    notify(Notice::Resumed);
                }
                let _ = answer.send(Ok(Done { fields, output, resumed }));
            }
            (_, None) => {}
        }
        done.into_iter().for_each(|pending| drop(pending.answer.send(Err(Error::LinkLost))));
    }

    /// What gdb has said, since its last answer, of a fault in itself.
    pub fn internal_error(&self) -> Option<String> {
        let state = lock(&self.state);
        let (place, what) = state.warnings.lines().find_map(|line| line.split_once(": internal-error: "))?;
        Some(printable(&format!("{}: {what}", file_name(place))).into())
    }

    /// Fails every command that waits. After `Error::Ended`, later ones fail too.
    pub fn fail(&self, failure: &Error) {
        let mut state = lock(&self.state);
        if let Error::Ended(reason) = failure {
            state.ended.get_or_insert_with(|| reason.clone());
        }
        state.line.clear();
        state.pending.drain(..).for_each(|pending| drop(pending.answer.send(Err(failure.clone()))));
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    fn engine() -> (Engine, Arc<Mutex<String>>) {
        let written = Arc::new(Mutex::new(String::new()));
        let sink = written.clone();
        (Engine::new(move |lines| *lock(&sink) += &lines), written)
    }

    #[test]
    fn answers_find_their_commands_wherever_the_stream_is_cut() {
        let stream = b"~\"one\\n\"\n1^done\n(gdb) \n=x,a=\"b\"\n2^error,msg=\"no\"\n";
        for cut in 0..stream.len() {
            let (engine, written) = engine();
            let mut answers = engine.send(&["-a", "-b"]);
            let mut notices = 0;
            engine.feed(&stream[..cut], |_| notices += 1);
            engine.feed(&stream[cut..], |_| notices += 1);
            assert_eq!(*lock(&written), "1-a\n2-b\n");
            assert_eq!(answers[0].try_recv().unwrap().unwrap().output, "one\n");
            assert_eq!(answers[1].try_recv().unwrap().unwrap_err().to_string(), "no");
            assert_eq!(notices, 1);
        }
    }

    #[test]
    fn an_error_after_running_carries_its_cause() {
        let (engine, _) = engine();
        let _answers = engine.send(&["-exec-next"]);
        let mut aborted = None;
        let stream = b"1^running\n&\"Warning:\\n\"\n&\"Cannot insert breakpoint 4.\\n\"\n1^error,msg=\"Command aborted.\"\n";
        engine.feed(stream, |notice| {
            if let Notice::Aborted(why) = notice {
                aborted = Some(why);
            }
        });
        assert_eq!(aborted.as_deref(), Some("Cannot insert breakpoint 4."));
    }

    #[test]
    fn a_line_break_cannot_smuggle_in_a_second_command() {
        let (engine, written) = engine();
        assert!(engine.send(&["-a\nshell id"])[0].try_recv().unwrap().is_err());
        assert_eq!(*lock(&written), "");
    }

    #[test]
    fn an_unreadable_answer_fails_its_command() {
        let (engine, _) = engine();
        let mut answers = engine.send(&["-a"]);
        engine.feed(b"1^done,value=\"cut\n", |_| {});
        assert!(answers[0].try_recv().unwrap().unwrap_err().to_string().contains("malformed"));
    }
}
