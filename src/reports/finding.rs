//! Records a claim, once its evidence has been found in the recording.

use std::collections::VecDeque;

use anyhow::{Result, bail, ensure};

use super::describe::{self, Calls};
use crate::bus::Scope;
use crate::protocol::debug::DebugEvent;
use crate::protocol::event::{Body, Event, Seq};
use crate::protocol::finding::{Citation, Finding, FindingEvent, Step};
use crate::protocol::tool::ToolEvent;
use crate::protocol::triage::TriageEvent;
use crate::protocol::wire::WireEvent;

pub const TOOL: &str = "finding_record";
const MAX_CLAIM_BYTES: usize = 4000;
const MAX_REFERENCES: usize = 32;
pub const MAX_STEPS: usize = 32;
const SHORTEST_QUOTE: usize = 3;
/// How many events `Reference::Since` cites, and a refusal offers.
const NEWEST: usize = 5;

/// A way to point at evidence.
#[derive(Clone, Debug)]
pub enum Reference {
    Event(Seq),
    /// The newest result of the tool of this name, or else the newest observation that holds this text.
    Text(String),
    /// The last signals, exits and diagnoses after this event. With none, the end of the last command on the target.
    Since(Seq),
}

/// Fails, and records nothing, unless every reference names an observation of this run.
pub async fn record_finding(
    scope: &Scope,
    claim: &str,
    references: Vec<Reference>,
    check: Vec<Step>,
) -> Result<Finding> {
    let claim = claim.trim();
    ensure!(!claim.is_empty(), "The claim is empty. Say in one sentence what was established.");
    ensure!(claim.len() <= MAX_CLAIM_BYTES, "The claim is over {MAX_CLAIM_BYTES} bytes. Shorten it.");
    ensure!(references.len() <= MAX_REFERENCES, "Cite {MAX_REFERENCES} events at most.");
    ensure!(check.len() <= MAX_STEPS, "A check has {MAX_STEPS} calls at most.");
    ensure!(
        check.is_empty() || check.iter().any(|step| step.expect.as_ref().is_some_and(can_fail)),
        "The check expects nothing, so it cannot fail. Give one of its calls an `expect`."
    );
    scope.bus.flush().await;
    let events = scope.bus.recording().events()?;
    let evidence = tokio::task::spawn_blocking(move || cite(events, &references)).await??;
    let finding = Finding { claim: claim.into(), evidence, check };
    scope.emit(FindingEvent::Recorded(finding.clone()));
    Ok(finding)
}

pub fn can_fail(expect: &serde_json::Value) -> bool {
    match expect {
        serde_json::Value::String(text) => !text.trim().is_empty(),
        serde_json::Value::Object(fields) => {
            fields.values().any(|field| field.is_null() || field == "" || can_fail(field))
        }
        serde_json::Value::Array(all) => all.iter().any(can_fail),
        other => !other.is_null(),
    }
}

/// What has been found for one reference. A weak match serves when there is no strong one.
#[derive(Clone, Default)]
struct Found {
    strong: VecDeque<Citation>,
    weak: Option<Citation>,
}

fn cite(events: impl Iterator<Item = Event>, references: &[Reference]) -> Result<Vec<Citation>> {
    let mut found = vec![Found::default(); references.len()];
    let (mut calls, mut offers) = (Calls::default(), VecDeque::new());
    for event in events {
        let call = calls.follow(&event);
        let tool = call.as_ref().map(|(name, _)| name.as_str());
        let text = match &event.body {
            Body::Tool(ToolEvent::Called { name, arguments }) if name != TOOL => {
                Some(describe::call(name, arguments).into())
            }
            _ if tool == Some(TOOL) => None,
            _ => describe::observation(&event),
        };
        let Some(text) = text else { continue };
        let citation = |text: &str| {
            let lead =
                call.as_ref().map(|(name, arguments)| format!("{}: ", describe::call(name, arguments)));
            Citation { seq: event.seq, label: describe::label(&(lead.unwrap_or_default() + text)) }
        };
        let is_stop = matches!(event.body, Body::Debug(DebugEvent::Stopped(_) | DebugEvent::Exited { .. }));
        // A call's arguments are its caller's own words, so a quote from them proves nothing.
        let is_quotable = !matches!(
            event.body,
            Body::Tool(ToolEvent::Called { .. }) | Body::Wire(WireEvent::Started { .. })
        );
        for (reference, found) in references.iter().zip(&mut found) {
            match reference {
                Reference::Event(seq) if *seq == event.seq => found.strong = [citation(&text)].into(),
                Reference::Text(name) if tool == Some(name) => found.strong = [citation(&text)].into(),
                Reference::Text(quote) if is_quotable && quote.len() >= SHORTEST_QUOTE => {
                    if let Some(at) = text.find(quote) {
                        found.weak = Some(citation(&text[text[..at].rfind('\n').map_or(0, |end| end + 1)..]));
                    }
                }
                Reference::Since(seq) if event.seq > *seq && tells_outcome(&event) => {
                    keep_if_news(&mut found.strong, citation(&text));
                }
                Reference::Since(seq) if event.seq > *seq => {
                    if matches!(event.body, Body::Wire(WireEvent::Ended { .. })) {
                        found.weak = Some(citation(&text));
                    }
                }
                _ => {}
            }
        }
        if is_stop || tool.is_some() {
            keep_newest(&mut offers, citation(&text));
        }
    }
    gather(references, found, &offers)
}

/// The stops that a rerun makes on its way tell nothing.
fn tells_outcome(event: &Event) -> bool {
    match &event.body {
        Body::Debug(DebugEvent::Stopped(stop)) => stop.signal.is_some(),
        Body::Debug(DebugEvent::Exited { .. }) | Body::Triage(TriageEvent::Reported { .. }) => true,
        _ => false,
    }
}

/// Each rerun ends as the first run did.
fn keep_if_news(citations: &mut VecDeque<Citation>, citation: Citation) {
    if citations.iter().all(|earlier| earlier.label != citation.label) {
        keep_newest(citations, citation);
    }
}

fn keep_newest(citations: &mut VecDeque<Citation>, citation: Citation) {
    if citations.len() == NEWEST {
        citations.pop_front();
    }
    citations.push_back(citation);
}

fn gather(references: &[Reference], found: Vec<Found>, offers: &VecDeque<Citation>) -> Result<Vec<Citation>> {
    let remedy = if offers.is_empty() {
        "Nothing has been observed yet: run or inspect the program first.".into()
    } else {
        let lines: String = offers.iter().map(|it| format!("\n  {}: {}", it.seq, it.label)).collect();
        format!(
            "Cite events by number, by the name of a tool, or by a quote from its result. The newest:{lines}"
        )
    };
    ensure!(!references.is_empty(), "Refused: a finding needs evidence. {remedy}");
    let mut evidence = Vec::new();
    for (reference, Found { strong, weak }) in references.iter().zip(found) {
        match (strong.is_empty(), weak, reference) {
            (false, ..) => evidence.extend(strong),
            (true, Some(weak), _) => evidence.push(weak),
            (.., Reference::Event(seq)) => {
                bail!("Refused: event {seq} is no tool result, stop or output of this run. {remedy}")
            }
            (.., Reference::Text(text)) => bail!("Refused: no result of this run holds {text:?}. {remedy}"),
            (.., Reference::Since(seq)) => bail!("Refused: nothing was observed after event {seq}."),
        }
    }
    evidence.sort_by_key(|citation| citation.seq);
    evidence.dedup_by_key(|citation| citation.seq);
    Ok(evidence)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_expectation_that_every_result_meets_is_none() {
        for empty in
            [json!(" "), json!({}), json!([]), json!([""]), json!({"location": {}}), json!({"a": []})]
        {
            assert!(!can_fail(&empty), "{empty}");
        }
        for real in [json!(0), json!(["x"]), json!({"location": {"line": 3}}), json!({"stdout": ""})] {
            assert!(can_fail(&real), "{real}");
        }
    }
}
