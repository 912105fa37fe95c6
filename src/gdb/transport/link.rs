//! What the transports share. Each is a task behind a pair of channels.

use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::sync::mpsc;

use crate::exec::{Executor, Reader, quote};

/// The watchdog on the target counts on this rate.
pub(super) const HEARTBEAT: Duration = Duration::from_secs(1);
pub(super) const QUEUE_CHUNKS: usize = 64;
pub(super) const READ_BYTES: usize = 64 * 1024;

/// Shell functions that free an attached process. Both watchdogs start with them.
pub(super) const LET_GO: &str = include_str!("let_go.sh");

/// Sanitizers must stop in gdb and not just exit, and LeakSanitizer fails under ptrace. gdb starts the program
/// through `$SHELL`, which has to be one whose quoting is known.
const PREAMBLE: &str = r#"unset TMUX TMUX_PANE
export ASAN_OPTIONS="abort_on_error=1:$ASAN_OPTIONS:detect_leaks=0" LSAN_OPTIONS="$LSAN_OPTIONS:detect_leaks=0"
shell=${SHELL:-/bin/sh}
"#;

pub(super) fn preamble(machine: &Executor) -> String {
    let shell = machine.enclosure().map_or("/bin/sh", |enclosure| &enclosure.start_shell);
    format!("{PREAMBLE}export SHELL={}\n", quote(shell))
}

/// Shell words that stand before the program, and run the code in `WRAPPER_VARIABLE` just before it starts.
pub const WRAPPER: &str = r#"/bin/sh -c 'eval "$BACKTRAIL_START"; unset BACKTRAIL_START; exec "$@"' sh"#;
pub const WRAPPER_VARIABLE: &str = "BACKTRAIL_START";

/// What `PREAMBLE` makes of a sanitizer's variable, for a value that comes later. `None` for any other variable.
pub fn sanitizer_options(name: &str, value: &str) -> Option<String> {
    match name {
        "ASAN_OPTIONS" => Some(format!("abort_on_error=1:{value}:detect_leaks=0")),
        "LSAN_OPTIONS" => Some(format!("{value}:detect_leaks=0")),
        _ => None,
    }
}

/// For a terminal.
pub enum Input {
    Keys(Vec<u8>),
    Resize { rows: u16, cols: u16 },
}

pub enum Incoming {
    Mi(Vec<u8>),
    Console(Vec<u8>),
    LinkDown,
    LinkUp,
    /// gdb is gone, and so is all that was made for it.
    Ended(String),
}

pub enum Outgoing {
    Mi(String),
    Console(Input),
    /// The process that the watchdog must free if backtrail is lost.
    Attached(Option<Attached>),
    /// Ends a gdb that would not quit. Dropping the sender does the same.
    Terminate,
}

#[derive(Clone, Copy)]
pub struct Attached {
    pub pid: u32,
    /// A signal had stopped it before the attach, so it must not be woken.
    pub was_stopped: bool,
}

/// As `heed` in `let_go.sh` reads it.
pub(super) fn heartbeat(attached: Option<Attached>) -> String {
    match attached {
        Some(Attached { pid, was_stopped: true }) => format!("{pid} stopped\n"),
        _ => format!("{}\n", attached.map_or(0, |it| it.pid)),
    }
}

pub struct Transport {
    pub pid: u32,
    /// gdb has a terminal of its own, with its line editor.
    pub has_console: bool,
    /// On the target, if a later run could join this gdb.
    pub folder: Option<String>,
    pub outgoing: mpsc::UnboundedSender<Outgoing>,
    pub incoming: mpsc::Receiver<Incoming>,
}

/// Which gdb to run, and where.
#[derive(Clone)]
pub struct Launch {
    pub machine: Executor,
    pub gdb: String,
    pub sudo: bool,
}

impl Launch {
    /// Shell code that becomes gdb. `options` is shell code too.
    pub(super) fn script(&self, options: &str) -> String {
        let (preamble, gdb) = (preamble(&self.machine), quote(&self.gdb));
        format!(
            r#"{preamble}exec {gdb} -q -iex 'set pagination off' -iex "set environment SHELL=$shell" {options}"#
        )
    }
}

/// Byte by byte, so that nothing after the line is taken.
pub(super) async fn read_line(reader: &mut Reader) -> String {
    let mut line = Vec::new();
    while let Ok(byte) = reader.read_u8().await
        && byte != b'\n'
        && line.len() < 4096
    {
        line.push(byte);
    }
    String::from_utf8_lossy(&line).trim().into()
}
