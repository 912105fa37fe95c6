//! What the debugged program prints, and the keys that it gets.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use memchr::memmem;
use tokio::sync::{mpsc, watch};

use super::recorder::{Recorder, Tail};
use super::transport::Input;
use super::transport::tty::Tty;
use crate::bus::Scope;
use crate::exec::{Command, Executor, lock};
use crate::protocol::debug::Terminal;
use crate::text;

/// Written to the terminal behind the program's output, to learn when all of that has arrived. Terminals ignore it.
const MARK: &str = "\x1b]7777;backtrail\x07";
const MARK_TIMEOUT: Duration = Duration::from_secs(3);
/// With `h` after it, it enters the alternate screen, and with `l` it leaves that.
const ALTERNATE_SCREEN: &[u8] = b"\x1b[?1049";
/// Back to the usual margins, screen, characters, colours, cursor and cursor keys.
const RESTORE: &str = "\x1b[r\x1b[?1049l\x1b(B\x1b[m\x1b[?25h\x1b[?1l";

pub struct ProgramTerminal {
    /// The path and the input of the present terminal.
    tty: Mutex<(String, mpsc::UnboundedSender<Input>)>,
    output: Arc<Output>,
}

struct Output {
    recorder: Arc<Recorder>,
    text: Mutex<Text>,
    marks: watch::Sender<()>,
}

#[derive(Default)]
struct Text {
    tail: Tail,
    unreported: usize,
    of_this_run: usize,
    /// Of all runs, with what the tail no longer has.
    total: u64,
    is_full_screen: bool,
}

impl ProgramTerminal {
    pub fn new(tty: Tty, scope: &Scope) -> Self {
        let recorder = Recorder::new(Terminal::Program, scope);
        let output = Arc::new(Output { recorder, text: Mutex::default(), marks: watch::Sender::new(()) });
        Self { tty: Mutex::new(output.follow(tty)), output }
    }

    /// A terminal without tmux behind it is lost with the link.
    pub fn replace(&self, tty: Tty) {
        *lock(&self.tty) = self.output.follow(tty);
    }

    pub fn path(&self) -> String {
        lock(&self.tty).0.clone()
    }

    pub fn rename(&self, path: &str) {
        lock(&self.tty).0 = path.into();
    }

    pub fn send(&self, input: Input) {
        let _ = lock(&self.tty).1.send(input);
    }

    pub fn begin_run(&self) {
        let mut text = lock(&self.output.text);
        (text.unreported, text.of_this_run) = (0, 0);
    }

    pub fn flush(&self) {
        self.output.recorder.flush();
    }

    /// Waits until all that the program has printed so far has arrived.
    pub async fn await_output(&self, machine: &Executor, sudo: bool, scope: &Scope) {
        if lock(&self.tty).1.is_closed() {
            return;
        }
        let mut marks = self.output.marks.subscribe();
        let print = Command::script(r#"printf %s "$2" >"$1""#, &[&self.path(), MARK]);
        let print = print.sudo(sudo).quiet();
        let round_trip = async {
            if machine.run(print, scope).await.is_ok_and(|output| output.success()) {
                let _ = marks.changed().await;
            }
        };
        let _ = tokio::time::timeout(MARK_TIMEOUT, round_trip).await;
    }

    /// A full-screen program that was killed has left the terminal raw, and on its other screen.
    pub async fn restore(&self, machine: &Executor, sudo: bool, scope: &Scope) {
        if std::mem::take(&mut lock(&self.output.text).is_full_screen) {
            let restore =
                Command::script(r#"stty sane <"$1"; printf %s "$2" >"$1""#, &[&self.path(), RESTORE]);
            // The next run merely looks untidy.
            let _ = machine.run(restore.sudo(sudo).timeout(MARK_TIMEOUT).quiet(), scope).await;
        }
    }

    /// The last 128 KiB that the program has printed since it was started, free of escape codes.
    pub fn output(&self) -> String {
        let text = lock(&self.output.text);
        readable(text.tail.last(text.of_this_run))
    }

    /// The part of `output` from `offset` on, and the next offset. An unfinished line is given again.
    pub fn output_since(&self, offset: u64) -> (String, u64) {
        let text = lock(&self.output.text);
        // An offset past the end is of an earlier gdb.
        let count = text.total.checked_sub(offset).unwrap_or(text.total).min(text.of_this_run as u64);
        let bytes = text.tail.last(count as usize);
        let unfinished = bytes.len() - memchr::memrchr(b'\n', bytes).map_or(0, |at| at + 1);
        (readable(bytes), text.total - unfinished as u64)
    }

    /// The part of `output` that this has not given before.
    pub fn take_new_output(&self) -> String {
        let mut text = lock(&self.output.text);
        let count = std::mem::take(&mut text.unreported);
        readable(text.tail.last(count))
    }
}

impl Output {
    fn follow(
        self: &Arc<Self>,
        Tty { path, input, mut output }: Tty,
    ) -> (String, mpsc::UnboundedSender<Input>) {
        let sink = self.clone();
        tokio::spawn(async move {
            while let Some(bytes) = output.recv().await {
                sink.push(bytes);
            }
        });
        (path, input)
    }

    fn push(&self, mut bytes: Vec<u8>) {
        let whole_mark =
            memmem::find(&bytes, MARK.as_bytes()).map(|at| bytes.drain(at..at + MARK.len()).len());
        let mut text = lock(&self.text);
        let seam = [text.tail.last(MARK.len() - 1), &bytes[..bytes.len().min(MARK.len() - 1)]].concat();
        text.tail.push(&bytes);
        if let Some(at) = memmem::rfind(&bytes, ALTERNATE_SCREEN) {
            text.is_full_screen = bytes.get(at + ALTERNATE_SCREEN.len()) == Some(&b'h');
        }
        text.unreported = text.unreported.saturating_add(bytes.len());
        text.of_this_run = text.of_this_run.saturating_add(bytes.len());
        text.total += bytes.len() as u64;
        self.recorder.write(&bytes);
        if whole_mark.is_some() || memmem::find(&seam, MARK.as_bytes()).is_some() {
            self.marks.send_replace(());
        }
    }
}

fn readable(bytes: &[u8]) -> String {
    text::printable(&String::from_utf8_lossy(bytes)).into_owned()
}
