//! `systemd_read_journal`.

use std::fmt;

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::command::{systemd, unit};
use crate::exec::Command;
use crate::protocol::tool::Class;
use crate::text::{head_and_tail, printable};
use crate::tools::commands::{bounded, writes};
use crate::tools::{Context, Effect, Output, Tool};

const MAX_LINES: usize = 5000;
const MAX_MESSAGE_BYTES: usize = 4096;
const FIELDS: &str = "--output-fields=MESSAGE,PRIORITY,SYSLOG_IDENTIFIER,_COMM,_PID,_SYSTEMD_UNIT";

#[derive(Serialize)]
pub struct Entry {
    /// In UTC.
    time: String,
    /// From 0, an emergency, to 7, debug output.
    priority: Option<u8>,
    unit: Option<String>,
    program: Option<String>,
    pid: Option<u32>,
    message: String,
}

impl Entry {
    fn parse(line: &str) -> Option<Self> {
        let fields: Value = serde_json::from_str(line).ok()?;
        let text = |name: &str| field_text(&fields[name]);
        let time = jiff::Timestamp::from_microsecond(text("__REALTIME_TIMESTAMP")?.parse().ok()?).ok()?;
        Some(Self {
            time: format!("{time:.3}"),
            priority: text("PRIORITY").and_then(|it| it.parse().ok()),
            unit: text("_SYSTEMD_UNIT"),
            program: text("SYSLOG_IDENTIFIER").or_else(|| text("_COMM")),
            pid: text("_PID").and_then(|it| it.parse().ok()),
            message: head_and_tail(&text("MESSAGE").unwrap_or_default(), MAX_MESSAGE_BYTES).into(),
        })
    }
}

/// A field with control characters is an array of bytes, and one that occurs twice an array of its values.
fn field_text(field: &Value) -> Option<String> {
    match field {
        Value::String(text) => Some(text.clone()),
        Value::Array(items) => match serde_json::from_value::<Vec<u8>>(field.clone()) {
            Ok(bytes) => Some(String::from_utf8_lossy(&bytes).into()),
            Err(_) => field_text(items.first()?),
        },
        _ => None,
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pid = self.pid.map(|pid| format!("[{pid}]")).unwrap_or_default();
        let line = format!("{} {}{pid}: {}", self.time, self.program.as_deref().unwrap_or("?"), self.message);
        f.write_str(&printable(&line))
    }
}

pub struct Excerpt {
    pub entries: Vec<Entry>,
    /// The account may see only its own messages.
    pub is_partial: bool,
}

pub fn command(unit: Option<&str>, lines: usize) -> Command {
    let (lines, unit) = (format!("--lines={lines}"), unit.map(|name| format!("--unit={name}")));
    let mut argv = vec!["journalctl", "--no-pager", "--all", "--output=json", FIELDS, &lines];
    argv.extend(unit.as_deref());
    // JSON output silences the hint that messages are hidden, so a plain call asks for it.
    let with_hint = ["sh", "-c", r#"journalctl --lines=0 >/dev/null; exec "$@""#, "sh"];
    systemd(&[&with_hint[..], &argv].concat())
        .shown_as(Command::program(&argv).to_string())
        .hide_output()
        .max_output(32 << 20)
}

pub async fn read(command: Command, context: &Context) -> Result<Excerpt> {
    let output = context.execute(command).await?;
    let is_partial = ["not seeing messages", "insufficient permissions"]
        .iter()
        .any(|it| output.stderr_text().contains(it));
    let output = if is_partial { output } else { output.checked()? };
    Ok(Excerpt { entries: output.stdout_text().lines().filter_map(Entry::parse).collect(), is_partial })
}

/// Read the newest entries of the system's log, or of one service's.
#[derive(Deserialize, JsonSchema)]
pub struct ReadJournal {
    service_name: Option<String>,
    /// 50 by default.
    lines: Option<usize>,
    #[serde(default)]
    sudo: bool,
}

impl ReadJournal {
    fn command(&self) -> Result<Command> {
        let unit = self.service_name.as_deref().filter(|name| !name.is_empty()).map(unit).transpose()?;
        Ok(command(unit, bounded("lines", self.lines, 50, MAX_LINES)?).sudo(self.sudo))
    }
}

impl Tool for ReadJournal {
    const NAME: &'static str = "systemd_read_journal";
    const CLASS: Class = Class::Read;

    async fn effect(&self, _: &Context) -> Result<Option<Effect>> {
        Ok(self.sudo.then_some(writes(self.command()?, Vec::new())))
    }

    async fn run(self, context: &Context) -> Result<Output> {
        let Excerpt { entries, is_partial } = read(self.command()?, context).await?;
        let mut lines: Vec<_> = entries.iter().map(Entry::to_string).collect();
        if is_partial {
            lines.push("[This account sees only its own messages. Set sudo to true for all of them.]".into());
        } else if entries.is_empty() {
            lines.push("The journal has no entries for that. systemd_list_services lists the names.".into());
        }
        Output::new(lines.join("\n"), json!({"entries": entries, "partial": is_partial}))
    }
}
