//! `finding_record`.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;

use super::catalog::no_such_tool;
use super::{Context, Output, Tool, arguments};
use crate::protocol::event::Seq;
use crate::protocol::finding::Step;
use crate::protocol::tool::Class;
use crate::reports::{self, Reference};

/// Record an established fact with the evidence for it. Refused without evidence.
#[derive(Deserialize, JsonSchema)]
pub struct FindingRecord {
    claim: String,
    /// Each an event's number, the name of a tool you called, or an exact quote from a result.
    evidence: Vec<Evidence>,
    /// Tool calls that show it again on a fresh run, from the start of the program.
    #[serde(default)]
    check: Vec<Step>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "each piece of evidence is an event's number or a string")]
enum Evidence {
    Number(Seq),
    Text(String),
}

impl From<Evidence> for Reference {
    fn from(evidence: Evidence) -> Self {
        match evidence {
            Evidence::Number(seq) => Self::Event(seq),
            Evidence::Text(text) => {
                let text = text.trim();
                text.trim_start_matches('#').parse().map_or_else(|_| Self::Text(text.into()), Self::Event)
            }
        }
    }
}

impl Tool for FindingRecord {
    const NAME: &'static str = reports::FINDING_TOOL;
    const CLASS: Class = Class::Read;

    async fn run(self, context: &Context) -> Result<Output> {
        let specs = context.services.tools.get().map_or(&[][..], Vec::as_slice);
        for step in &self.check {
            let spec = specs
                .iter()
                .find(|it| it.name == step.tool)
                .ok_or_else(|| no_such_tool(&step.tool, specs))?;
            if let Err(problem) = arguments::check(spec, step.arguments.clone().into()) {
                anyhow::bail!("In the check: {problem} Call it as {}.", arguments::signature(spec));
            }
        }
        let references = self.evidence.into_iter().map(Reference::from).collect();
        let finding = reports::record_finding(&context.scope, &self.claim, references, self.check).await?;
        let cited: String =
            finding.evidence.iter().map(|it| format!("\n  #{} {}", it.seq, it.label)).collect();
        Output::new(format!("Recorded, on this evidence:{cited}"), finding)
    }
}
