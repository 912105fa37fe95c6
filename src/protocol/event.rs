//! The envelope of an event, and the families of its body.

use serde::de::{Error, MapAccess};
use serde::{Deserialize, Serialize};

pub use super::Seq;
use super::chat::ChatEvent;
use super::debug::{DebugEvent, SourceText};
use super::finding::FindingEvent;
use super::knowledge::KnowledgeEvent;
use super::lab::LabEvent;
use super::payload::BlobId;
use super::perf::PerfEvent;
use super::plugin::PluginEvent;
use super::run::RunEvent;
use super::tagged::Tagged;
use super::tool::{CallId, ToolEvent};
use super::triage::TriageEvent;
use super::wire::WireEvent;

pub type DebuggerId = u32;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Actor {
    User,
    Agent,
    /// A script or an MCP client.
    Client,
    #[default]
    #[serde(other)]
    System,
}

/// Who caused an event, and where.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Origin {
    pub actor: Actor,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub debugger: Option<DebuggerId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call: Option<CallId>,
}

/// A body shares its JSON object with the envelope, so no body may have a field named `seq`, `t`,
/// `type`, `actor`, `target`, `debugger` or `call`.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Event {
    pub seq: Seq,
    /// Microseconds since the run began.
    pub t: u64,
    #[serde(flatten)]
    pub body: Body,
    #[serde(flatten)]
    pub origin: Origin,
}

/// Declares the families of events. The part of `type` before the dot picks the family.
macro_rules! families {
    ($($prefix:pat => $variant:ident($family:ty),)*) => {
        #[derive(Clone, Debug, PartialEq, Serialize)]
        #[serde(untagged)]
        pub enum Body {
            $($variant($family),)*
            /// Written by another release. It keeps its place in the order and changes nothing.
            Unknown { r#type: String },
        }

        $(impl From<$family> for Body {
            fn from(event: $family) -> Self {
                Self::$variant(event)
            }
        })*

        impl Tagged for Body {
            const TAG: &'static str = "type";

            fn variant<'de, A: MapAccess<'de>>(name: &str, fields: A) -> Result<Self, A::Error> {
                match name.split_once('.').map_or(name, |(family, _)| family) {
                    $($prefix => <$family>::variant(name, fields).map(Self::$variant),)*
                    _ => Err(Error::unknown_variant(name, &[])),
                }
            }
        }
    };
}

families! {
    "run" | "note" | "prompt" => Run(RunEvent),
    "chat" => Chat(ChatEvent),
    "tool" => Tool(ToolEvent),
    "finding" => Finding(FindingEvent),
    "triage" => Triage(TriageEvent),
    "perf" => Perf(PerfEvent),
    "rag" => Knowledge(KnowledgeEvent),
    "wire" => Wire(WireEvent),
    "gdb" => Debug(DebugEvent),
    "lab" => Lab(LabEvent),
    "plugin" => Plugin(PluginEvent),
}

impl Event {
    /// The blobs that a pane needs to show it. They are sent to viewers, and missed when they are gone.
    pub fn blobs(&self) -> Vec<&BlobId> {
        match &self.body {
            Body::Debug(DebugEvent::Source { text, .. }) => text.blob().into_iter().collect(),
            Body::Wire(WireEvent::Cut { blob, .. }) => blob.iter().collect(),
            Body::Perf(PerfEvent::Shown { profile, baseline, .. }) => {
                let sources = profile.sources.values().filter_map(SourceText::blob);
                sources.chain([profile].into_iter().chain(baseline).map(|it| &it.blob)).collect()
            }
            Body::Knowledge(KnowledgeEvent::Searched(search)) => {
                search.hits.iter().filter_map(|hit| hit.file.as_ref()).collect()
            }
            _ => Vec::new(),
        }
    }
}
