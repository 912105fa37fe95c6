//! Copies through the terminal (OSC 52), which works over SSH too.

use std::io::Write;
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;

/// Some terminals drop a longer sequence without a word.
const MAX_BYTES: usize = 72 * 1024;

/// Returns what to tell the user.
pub fn copy(text: &str) -> Result<String> {
    ensure!(text.len() <= MAX_BYTES, "That is over the clipboard's limit of 72 KiB. Select less.");
    let mut stdout = std::io::stdout().lock();
    write!(stdout, "\x1b]52;c;{}\x07", BASE64_STANDARD.encode(text))?;
    stdout.flush()?;
    if std::env::var_os("TMUX").is_some() {
        let text = text.to_owned();
        std::thread::Builder::new().spawn(move || copy_through_tmux(&text))?;
    }
    Ok(match text.lines().count() {
        1 => format!("Copied {} characters.", text.chars().count()),
        lines => format!("Copied {lines} lines."),
    })
}

/// By default tmux ignores the sequence from a program, but sends its own when asked this way.
fn copy_through_tmux(text: &str) -> std::io::Result<()> {
    let mut tmux = Command::new("tmux");
    tmux.args(["load-buffer", "-w", "-"]).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    let mut tmux = tmux.spawn()?;
    let written = tmux.stdin.take().map_or(Ok(()), |mut stdin| stdin.write_all(text.as_bytes()));
    tmux.wait().and(written)
}
