//! `session.json`: what a recording is, at a glance. It can be rebuilt from the events.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::HEADER_FILE;
use crate::protocol::chat::ChatEvent;
use crate::protocol::debug::DebugEvent;
use crate::protocol::event::{Body, Event};
use crate::protocol::lab::{LabEvent, Snapshot};
use crate::protocol::tool::ToolEvent;
use crate::text::decode;

const MAX_BYTES: u64 = 16 << 20;
/// So many fit into `MAX_BYTES`. The events name the rest.
const MAX_SNAPSHOTS: usize = 20_000;
pub const FORMAT: &str = "backtrail-session/1";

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
    pub findings: u64,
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

    pub(super) fn add(&mut self, event: &Event) {
        self.counts.add(event);
        if let Body::Lab(LabEvent::Snapshot(Snapshot { label, address, size, file, sha256, .. })) =
            &event.body
            && self.snapshots.len() < MAX_SNAPSHOTS
        {
            self.snapshots.push(serde_json::json!({
                "seq": event.seq, "label": label, "address": address, "size": size, "file": file, "sha256": sha256
            }));
        }
    }

    /// `None` when the file is missing or cut. A format that this release cannot read is an error.
    pub(super) fn load(dir: &Path) -> Result<Option<Self>> {
        let Ok(bytes) = super::read_regular(&dir.join(HEADER_FILE), MAX_BYTES) else { return Ok(None) };
        let Ok(json) = serde_json::from_str::<serde_json::Value>(&decode(&bytes)) else { return Ok(None) };
        if let Some(format) = json["format"].as_str() {
            check_format(format, &dir.display().to_string())?;
        }
        Ok(serde_json::from_value(json).ok())
    }

    pub(super) fn save(&self, dir: &Path) -> std::io::Result<()> {
        super::save_private(&dir.join(HEADER_FILE), (serde_json::to_string_pretty(self)? + "\n").as_bytes())
    }
}

/// A minor version, as in `backtrail-session/1.2`, only adds what a reader may skip.
pub fn check_format(format: &str, whose: &str) -> Result<()> {
    if format.split('.').next() != Some(FORMAT) {
        bail!("{whose} has the format {format}, and this backtrail reads {FORMAT}. Upgrade backtrail");
    }
    Ok(())
}

impl Counts {
    pub fn add(&mut self, event: &Event) {
        self.events += 1;
        match event.body {
            Body::Chat(ChatEvent::Question { .. }) => self.questions += 1,
            Body::Tool(ToolEvent::Called { .. }) => self.tool_calls += 1,
            Body::Debug(DebugEvent::Stopped(_)) => self.stops += 1,
            Body::Finding(_) => self.findings += 1,
            _ => {}
        }
    }
}
