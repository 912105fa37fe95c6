//! What the commands on recordings share.

use std::io::IsTerminal;
use std::path::Path;
use std::str::FromStr;

use anyhow::{Result, bail};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::output;
use crate::app::terminal_prompt;
use crate::config::Settings;
use crate::exec::is_credential;
use crate::journal::Recording;
use crate::protocol::prompt::{Prompt, Reply};
use crate::reports::describe;
use crate::reports::library::Library;

/// Less than this is indexed in a blink.
const SLOW_BYTES: u64 = 8 << 20;

pub fn open(name: &Path, settings: &Settings) -> Result<Recording> {
    Library::new(&settings.dirs).open(name)
}

/// Puts the real values back into a recorded subject or check. The error says what is missing, and how to give it.
pub fn reveal<T: Serialize + DeserializeOwned>(
    recorded: &T,
    recording: &Recording,
    settings: &Settings,
) -> Result<T> {
    let mut json = serde_json::to_value(recorded)?;
    let variable = |name: &str| std::env::var(name).ok().filter(|_| !is_credential(name));
    if let Err(masked) = Library::new(&settings.dirs).originals(recording.dir()).restore(&mut json, variable)
    {
        bail!(
            "The recording has `{}`, and the secret's value is not on this machine. Set it if it is a variable, or \
             give the program with its arguments after --.",
            describe::label(&masked)
        );
    }
    Ok(serde_json::from_value(json)?)
}

#[derive(Clone, Copy)]
pub struct Size {
    pub cols: u16,
    pub rows: u16,
}

impl FromStr for Size {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let side = |text: &str| text.parse().ok().filter(|side| (1..=1000).contains(side));
        let sides = text.split_once(['x', 'X', '×']).and_then(|(cols, rows)| side(cols).zip(side(rows)));
        sides
            .map(|(cols, rows)| Self { cols, rows })
            .ok_or("write it as 120x40, with each side from 1 to 1000")
    }
}

/// Shows the indexing on stderr: as a bar on a terminal, else as a line for each quarter.
pub fn progress() -> impl FnMut(u64, u64) -> bool {
    let (mut bar, mut told) = (None, None);
    move |done, total| {
        if total >= SLOW_BYTES && std::io::stderr().is_terminal() {
            let style = || ProgressStyle::with_template("Indexing {wide_bar} {percent:>3}%").ok();
            let new =
                || ProgressBar::new(total).with_style(style().unwrap_or_else(ProgressStyle::default_bar));
            bar.get_or_insert_with(|| new().with_finish(ProgressFinish::AndClear)).set_position(done);
        } else if total >= SLOW_BYTES && told.replace(done * 4 / total) != Some(done * 4 / total) {
            output::warn(&format!("indexing: {}%", done * 100 / total));
        }
        true
    }
}

/// Asks on the terminal.
pub async fn consent(question: &str, settings: &Settings) -> Result<()> {
    if settings.has_agreed {
        return Ok(());
    }
    if !(std::io::stdin().is_terminal() && std::io::stderr().is_terminal()) {
        bail!("{question} There is no terminal to ask on, so nothing was done. Add --yes to agree.");
    }
    match terminal_prompt::ask(Prompt::choose(question, "", &[('y', "yes"), ('n', "no")])).await {
        Reply::Chose('y') => Ok(()),
        _ => bail!("Nothing was done."),
    }
}
