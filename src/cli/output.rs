//! Writes to stdout and stderr. A closed pipe is no reason to panic, and foreign text is made harmless.

use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Result, ensure};
use serde::Serialize;

use crate::app::{App, stdout};
use crate::text::printable;

pub fn line(text: &str) {
    stdout::write(&format!("{}\n", printable(text)));
}

pub fn json(value: &impl Serialize) -> Result<()> {
    stdout::write(&format!("{}\n", serde_json::to_string_pretty(value)?));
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
