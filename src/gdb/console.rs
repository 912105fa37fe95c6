//! The mirror of gdb's console. Commands that go through MI leave no trace there, so they are added above the
//! line that the person is typing.

use std::sync::atomic::Ordering;
use std::sync::{Arc, LazyLock, Mutex};

use regex::bytes::Regex;

use super::lock;
use super::recorder::{Recorder, Tail};
use crate::bus::Scope;
use crate::protocol::debug::Terminal;
use crate::protocol::event::Actor;
use crate::text;

const ERASE_LINE: &[u8] = b"\r\x1b[K";
const MAX_LINE_BYTES: usize = 2048;
const MAX_ECHO_BYTES: usize = 16 * 1024;
/// Of the console's text as it is read back.
const MAX_ROWS: u16 = 200;

/// SIGSTOP is how backtrail pauses the program, many times a second for live reads.
static INTERRUPTED: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r"(\r\n)?(Program|Thread [^\r\n]*) received signal SIGSTOP, [^\r\n]*\r\n").ok()
});

pub(super) struct Console {
    recorder: Arc<Recorder>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// What drew the line that the cursor is on.
    line: Vec<u8>,
    /// The prompt and what was typed at it, while the person is not typing. gdb does not draw it again after
    /// it has printed a stop.
    prompt: Option<Vec<u8>>,
    is_prompt_shown: bool,
    /// The person gave the last command, so what follows is theirs.
    is_users: bool,
    users: Vec<u8>,
    all: Tail,
    cols: u16,
}

impl Console {
    /// No pane shows a private debugger's console, so it is left out of the recording.
    pub fn new(scope: &Scope, is_recorded: bool) -> Self {
        let state = State { prompt: Some(Vec::new()), cols: 80, ..State::default() };
        let console = Self { recorder: Recorder::new(Terminal::Console, scope), state: Mutex::new(state) };
        console.record(is_recorded);
        console
    }

    pub fn record(&self, is_on: bool) {
        self.recorder.is_on.store(is_on, Ordering::Relaxed);
    }

    /// Bytes from gdb's terminal.
    pub fn write(&self, bytes: &[u8]) {
        let bytes = INTERRUPTED.as_ref().map_or(bytes.into(), |line| line.replace_all(bytes, b""));
        let mut state = lock(&self.state);
        // That line comes behind an empty one.
        if bytes.is_empty() || state.is_prompt_shown && *bytes == *b"\r\n" {
            return;
        }
        let drawn = state.place(&bytes);
        self.recorder.write(&drawn);
    }

    /// Text that gdb's terminal does not get.
    pub fn print(&self, text: &str) {
        self.write(for_terminal(text).as_bytes());
    }

    /// Adds whole lines of an answer.
    pub fn add(&self, text: &str) {
        if !text.trim().is_empty() {
            self.insert(&for_terminal(&format!("{}\n", text.trim_end())), None);
        }
    }

    /// Adds a command, behind a prompt that tells who gave it.
    pub fn add_command(&self, actor: Actor, command: &str) {
        let prompt = match actor {
            Actor::User | Actor::System => "(gdb)",
            Actor::Agent => "\x1b[36m(agent)\x1b[m",
            Actor::Client => "\x1b[35m(client)\x1b[m",
        };
        self.insert(&format!("{prompt} {}\r\n", for_terminal(command)), Some(actor));
    }

    fn insert(&self, lines: &str, actor: Option<Actor>) {
        let mut state = lock(&self.state);
        state.hold_prompt();
        if let Some(actor) = actor {
            state.is_users = actor == Actor::User;
        }
        let gap = if state.is_prompt_shown || state.line.is_empty() { "" } else { "\r\n" };
        let drawn = state.place(format!("{gap}{lines}").as_bytes());
        self.recorder.write(&drawn);
    }

    /// Draws the line of a console that has no terminal behind it.
    pub fn set_prompt(&self, line: &str) {
        let mut state = lock(&self.state);
        let start = if state.is_prompt_shown || state.line.is_empty() { ERASE_LINE } else { b"\r\n" };
        (state.prompt, state.is_prompt_shown) = (Some(line.into()), true);
        self.recorder.write(&[start, line.as_bytes()].concat());
    }

    /// gdb may print by itself from now on, which must not run into a half-typed line.
    pub fn hold_prompt(&self) {
        lock(&self.state).hold_prompt();
    }

    /// From now on gdb's line editor has the cursor.
    pub fn user_types(&self) {
        let mut state = lock(&self.state);
        if let Some(prompt) = state.prompt.take().filter(|_| state.is_prompt_shown) {
            state.line.clone_from(&prompt);
            state.is_users = true;
            state.log(&[ERASE_LINE, &prompt].concat());
        }
        (state.is_prompt_shown, state.is_users) = (false, true);
    }

    pub fn is_users(&self) -> bool {
        lock(&self.state).is_users
    }

    pub fn cols(&self) -> u16 {
        lock(&self.state).cols
    }

    pub fn resized(&self, cols: u16) {
        lock(&self.state).cols = cols;
    }

    /// The person's commands since the last call, with gdb's answers.
    pub fn take_users_text(&self) -> String {
        let mut state = lock(&self.state);
        let whole_lines = memchr::memrchr(b'\n', &state.users).map_or(0, |at| at + 1);
        let bytes: Vec<u8> = state.users.drain(..whole_lines).collect();
        render(&bytes, state.cols)
    }

    pub fn recent_text(&self) -> String {
        let state = lock(&self.state);
        render(state.all.last(MAX_ECHO_BYTES), state.cols)
    }
}

impl State {
    fn hold_prompt(&mut self) {
        if self.prompt.is_none() {
            (self.prompt, self.is_prompt_shown) = (Some(self.line.clone()), true);
        }
    }

    /// Gives what draws `bytes` above the prompt.
    fn place(&mut self, bytes: &[u8]) -> Vec<u8> {
        let mut drawn = Vec::new();
        if std::mem::take(&mut self.is_prompt_shown) {
            drawn.extend(ERASE_LINE);
            self.line.clear();
        }
        drawn.extend(bytes);
        self.log(&drawn);
        match memchr::memrchr(b'\n', bytes) {
            Some(at) => self.line = bytes[at + 1..].to_vec(),
            None => self.line.extend(bytes),
        }
        if self.line.len() > MAX_LINE_BYTES {
            self.line = b" ".into();
        }
        if let Some(prompt) = &mut self.prompt {
            if self.line.ends_with(b"(gdb) ") {
                (*prompt, self.is_prompt_shown) = (self.line.clone(), true);
            } else if self.line.is_empty() {
                drawn.extend(&*prompt);
                self.is_prompt_shown = true;
            }
        }
        drawn
    }

    fn log(&mut self, bytes: &[u8]) {
        self.all.push(bytes);
        if self.is_users {
            self.users.extend(bytes);
            if self.users.len() > 4 * MAX_ECHO_BYTES {
                self.users.drain(MAX_ECHO_BYTES..self.users.len() - MAX_ECHO_BYTES);
            }
        }
    }
}

fn for_terminal(text: &str) -> String {
    text::printable(&text::head_and_tail(text, MAX_ECHO_BYTES)).replace('\n', "\r\n")
}

/// What a terminal would show, since a typed line is full of corrections.
fn render(bytes: &[u8], cols: u16) -> String {
    let mut terminal = vt100::Parser::new(MAX_ROWS, cols, 0);
    terminal.process(bytes);
    let contents = terminal.screen().contents();
    let lines = contents.lines().map(str::trim_end).filter(|line| !matches!(*line, "" | "(gdb)"));
    lines.collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bus::testing::TestBus;

    #[tokio::test]
    async fn the_agent_writes_above_a_half_typed_line_and_is_not_taken_for_the_user() {
        let test = TestBus::start();
        let console = Console::new(&test.scope(), true);
        console.write(b"(gdb) ");
        console.user_types();
        console.write(b"prinx\x08\x1b[Kt");
        console.add_command(Actor::Agent, "continue");
        console.write(b"Breakpoint 1\r\n");
        console.user_types();
        console.write(b" x\r\n$1 = 3\r\n(gdb) ");
        test.bus.flush().await;
        let screen = test.bus.state().read().debug.console.cells().contents();
        assert_eq!(screen, "(agent) continue\nBreakpoint 1\n(gdb) print x\n$1 = 3\n(gdb) ");
        assert_eq!(console.take_users_text(), "(gdb) print x\n$1 = 3");
        assert_eq!(console.take_users_text(), "");
    }
}
