//! Writes to stdout and stderr. A closed pipe is no reason to panic, and foreign text is made harmless.

use std::io::Write;

use anyhow::Result;
use serde::Serialize;

use crate::app::App;
use crate::parse::text::printable;

pub fn line(text: &str) {
    let _ = writeln!(std::io::stdout(), "{}", printable(text));
}

pub fn json(value: &impl Serialize) -> Result<()> {
    let _ = writeln!(std::io::stdout(), "{}", serde_json::to_string_pretty(value)?);
    Ok(())
}

pub fn warn(text: &str) {
    let _ = writeln!(std::io::stderr(), "backtrail: {}", printable(text));
}

pub fn where_recorded(app: &App) {
    let dir = app.dir.to_string_lossy();
    let _ = writeln!(std::io::stderr(), "To see it again: backtrail replay {}", shell_words::quote(&dir));
}
