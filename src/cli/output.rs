//! Writes to stdout and stderr. A closed pipe is no reason to panic, and foreign text is made harmless.

use std::io::{ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Result, ensure};
use serde::Serialize;

use crate::app::App;
use crate::parse::text::printable;

static IS_LOST: AtomicBool = AtomicBool::new(false);

/// As it is. A failure is told once, and decides the exit status.
pub fn raw(text: &str) {
    let mut stdout = std::io::stdout().lock();
    if let Err(error) = stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush())
        && error.kind() != ErrorKind::BrokenPipe
        && !IS_LOST.swap(true, Relaxed)
    {
        warn(&format!("cannot write the output: {error}"));
    }
}

/// Whether some of stdout could not be written, although its reader had not left.
pub fn is_lost() -> bool {
    IS_LOST.load(Relaxed)
}

pub fn line(text: &str) {
    raw(&format!("{}\n", printable(text)));
}

pub fn json(value: &impl Serialize) -> Result<()> {
    raw(&format!("{}\n", serde_json::to_string_pretty(value)?));
    Ok(())
}

/// Refuses an `output` that is `input` under any name. `what` says what the input is.
pub fn spare(input: &Path, what: &str, output: &Path) -> Result<()> {
    let identity = |path: &Path| path.metadata().ok().map(|about| (about.dev(), about.ino()));
    let is_same = identity(input).is_some_and(|it| Some(it) == identity(output));
    ensure!(!is_same, "{} is the {what} itself. Name another file.", output.display());
    Ok(())
}

pub fn warn(text: &str) {
    let _ = writeln!(std::io::stderr(), "backtrail: {}", printable(text));
}

pub fn where_recorded(app: &App) {
    let dir = app.dir.to_string_lossy();
    let _ = writeln!(std::io::stderr(), "To see it again: backtrail replay {}", shell_words::quote(&dir));
}
