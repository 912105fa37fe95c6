//! `session.json`: what a recording is, at a glance. It can be rebuilt from the events.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use crate::protocol::chat::ChatEvent;
use crate::protocol::debug::DebugEvent;
use crate::protocol::event::{Body, Event};
use crate::protocol::tool::ToolEvent;

const FILE: &str = "session.json";
const FORMAT: &str = "backtrail-session/1";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Header {
    pub format: String,
    pub name: String,
    /// RFC 3339.
    pub started: String,
    pub target: String,
    pub versions: BTreeMap<String, String>,
    pub counts: Counts,
    pub snapshots: Vec<serde_json::Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Counts {
    pub events: u64,
    pub questions: u64,
    pub tool_calls: u64,
    pub stops: u64,
}

impl Header {
    pub fn new(name: &str, target: &str) -> Self {
        Self {
            format: FORMAT.into(),
            name: name.into(),
            started: jiff::Timestamp::now().to_string(),
            target: target.into(),
            versions: BTreeMap::from([("backtrail".into(), env!("CARGO_PKG_VERSION").into())]),
            ..Self::default()
        }
    }

    /// `None` when the file is missing or cut. A format that this release cannot read is an error.
    pub(super) fn load(dir: &Path) -> Result<Option<Self>> {
        let Ok(bytes) = std::fs::read(dir.join(FILE)) else { return Ok(None) };
        let Ok(json) = serde_json::from_slice::<serde_json::Value>(&bytes) else { return Ok(None) };
        if let Some(format) = json["format"].as_str()
            && format.split('.').next() != Some(FORMAT)
        {
            bail!(
                "{} has the format {format}, and this backtrail reads {FORMAT}. Upgrade backtrail.",
                dir.display()
            );
        }
        Ok(serde_json::from_value(json).ok())
    }

    pub(super) fn save(&self, dir: &Path) -> std::io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(dir)?;
        file.write_all((serde_json::to_string_pretty(self)? + "\n").as_bytes())?;
        file.persist(dir.join(FILE))?;
        Ok(())
    }

    pub(super) fn count(&mut self, event: &Event) {
        self.counts.events += 1;
        match event.body {
            Body::Chat(ChatEvent::Question { .. }) => self.counts.questions += 1,
            Body::Tool(ToolEvent::Called { .. }) => self.counts.tool_calls += 1,
            Body::Debug(DebugEvent::Stopped(_)) => self.counts.stops += 1,
            _ => {}
        }
    }
}
