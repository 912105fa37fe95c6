//! What two runs can be compared by. A new kind of fact is one more extractor.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde_json::Value;

use super::addresses::{steady, steady_value};
use super::compare_memory::Memory;
use super::describe::{self, Calls};
use crate::journal::{Blobs, Recording};
use crate::profile::Profile;
use crate::protocol::debug::DebugEvent;
use crate::protocol::event::{Body, Event, Seq};
use crate::protocol::finding::FindingEvent;
use crate::protocol::lab::{Answer, HitKind, LabEvent, in_session};
use crate::protocol::perf::PerfEvent;
use crate::protocol::triage::TriageEvent;

const EXTRACTORS: &[fn(&Seen) -> Vec<Fact>] =
    &[stops, watched, printed, hits, hooks, findings, faults, profiles];

/// Nothing in it depends on addresses, process ids or time.
#[derive(Clone, Debug)]
pub struct Fact {
    pub kind: &'static str,
    /// What it is about: a function, an expression or a claim.
    pub symbol: String,
    pub reading: Reading,
    pub seq: Seq,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Reading {
    /// Something that happened. Each time counts, and so does the order.
    Happened(String),
    /// Only the last one counts.
    Total(String),
    /// A part of a sample, which differs by chance. Only the last sample counts.
    Share { part: f64, samples: u64 },
}

struct Seen<'a> {
    event: &'a Event,
    /// For a result, the tool's name and arguments.
    call: Option<(String, Value)>,
    blobs: &'a Blobs,
}

/// With its images and snapshots, and what it lacks.
pub fn of(recording: &Recording) -> Result<(Vec<Fact>, Memory, Vec<String>)> {
    let (mut events, blobs) = (recording.events()?, recording.blobs());
    let (mut calls, mut facts) = (Calls::default(), Vec::new());
    let (mut private, mut memory) = (BTreeSet::new(), Memory::default());
    for event in &mut events {
        // A private debugger's stops are the means of a diagnosis, which is compared by its result.
        match &event.body {
            Body::Lab(lab) => memory.read(event.seq, lab),
            Body::Debug(DebugEvent::Opened { shared: false }) => _ = private.insert(event.origin.debugger),
            Body::Debug(_) if private.contains(&event.origin.debugger) => continue,
            _ => {}
        }
        let seen = Seen { call: calls.follow(&event), event: &event, blobs: &blobs };
        facts.extend(EXTRACTORS.iter().flat_map(|extract| extract(&seen)));
    }
    Ok((facts, memory, events.damage.sentences(&blobs)))
}

impl Fact {
    /// A hook's hits are collected in batches, so they are in order only among themselves.
    pub fn is_hit(&self) -> bool {
        matches!(self.kind, "call" | "return" | "write" | "read")
    }
}

impl Seen<'_> {
    fn fact(&self, kind: &'static str, symbol: &str, reading: Reading) -> Fact {
        Fact { kind, symbol: steady(symbol), reading, seq: self.event.seq }
    }

    fn happened(&self, kind: &'static str, symbol: &str, what: &str) -> Vec<Fact> {
        vec![self.fact(kind, symbol, Reading::Happened(steady(what)))]
    }
}

fn stops(seen: &Seen) -> Vec<Fact> {
    let stop = match &seen.event.body {
        Body::Debug(DebugEvent::Stopped(stop)) => stop,
        Body::Debug(DebugEvent::Exited { summary, .. }) => return seen.happened("stop", "exit", summary),
        _ => return Vec::new(),
    };
    // Where a program is caught by an interrupt or an attach is a matter of timing.
    let is_interrupt = matches!(stop.signal.as_deref(), Some("SIGINT" | "SIGSTOP" | "0"));
    if is_interrupt || matches!(stop.reason.as_str(), "" | "attached" | "interrupted") {
        return seen.happened("stop", "interrupt", "interrupted");
    }
    let frame = stop.frame.clone().unwrap_or_default();
    // It was asked for by name, and its line moves between versions.
    if stop.summary == "temporary breakpoint" && seen.event.origin.call.is_some() {
        return seen.happened("stop", &frame.function, "reached");
    }
    let why = stop.signal.as_ref().unwrap_or(&stop.reason);
    seen.happened("stop", &frame.function, &format!("{why} in {}", describe::place(&frame)))
}

fn watched(seen: &Seen) -> Vec<Fact> {
    let Body::Debug(DebugEvent::Stopped(stop)) = &seen.event.body else { return Vec::new() };
    let change = stop.summary.split_once(": ").filter(|_| stop.reason.ends_with("watchpoint-trigger"));
    let Some((_, change)) = change else { return Vec::new() };
    seen.happened("value", change.split(' ').next().unwrap_or(change), change)
}

/// Locals are left out: one that is not yet set holds what chance left there.
fn printed(seen: &Seen) -> Vec<Fact> {
    let (Some((tool, arguments)), Some(text)) = (&seen.call, describe::observation(seen.event)) else {
        return Vec::new();
    };
    let expression = match tool.as_str() {
        "gdb_print" => "expr",
        "evaluate" => "expression",
        "map_get" => "map_expr",
        "enumerate" => "container_expr",
        _ => return Vec::new(),
    };
    seen.happened("value", arguments[expression].as_str().unwrap_or_default(), text.trim())
}

/// gdb's counts include the hits that did not stop the program. A temporary breakpoint is gone before its hit is
/// sure to be told.
fn hits(seen: &Seen) -> Vec<Fact> {
    let Body::Debug(DebugEvent::Breakpoints { breakpoints, .. }) = &seen.event.body else {
        return Vec::new();
    };
    let mut by_symbol = BTreeMap::<&str, u64>::new();
    for point in breakpoints.iter().filter(|point| point.hits > 0 && !point.is_temporary) {
        let function = point.places.first().map(|place| &place.function).filter(|name| !name.is_empty());
        let hits = by_symbol.entry(function.unwrap_or(&point.location)).or_default();
        *hits = hits.saturating_add(point.hits);
    }
    by_symbol
        .into_iter()
        .map(|(symbol, hits)| seen.fact("hits", symbol, Reading::Total(hits.to_string())))
        .collect()
}

fn hooks(seen: &Seen) -> Vec<Fact> {
    let fact = |kind, symbol, reading| Fact { kind, symbol, reading, seq: seen.event.seq };
    match &seen.event.body {
        Body::Lab(LabEvent::Hit(hit)) => {
            let kind = match hit.kind {
                HitKind::Entry | HitKind::Reached => "call",
                HitKind::Return => "return",
                HitKind::Write => "write",
                HitKind::Read | HitKind::Access => "read",
            };
            let by = hit
                .site
                .as_ref()
                .and_then(|site| site.function.as_ref())
                .filter(|_| matches!(kind, "write" | "read"));
            let by = by.map(|function| format!(" by {function}")).unwrap_or_default();
            let row = |(name, detail): (&str, String)| {
                let what = format!("{}{by}", detail.trim_start_matches([':', ' ']));
                fact(kind, in_session(&hit.session, name), Reading::Happened(what))
            };
            hit.rows(steady_value).into_iter().map(row).collect()
        }
        Body::Lab(LabEvent::Missing(it)) => {
            vec![fact(
                "missing",
                in_session(&it.session, &it.name),
                Reading::Total("not in the image".into()),
            )]
        }
        Body::Lab(LabEvent::Injected(it)) => {
            let answer = |answer: &Answer| {
                if let Answer::Value(value) = answer { value.to_string() } else { "no answer".into() }
            };
            let mailbox =
                it.mailbox.as_ref().map(|it| format!(", mailbox {}", answer(it))).unwrap_or_default();
            let what = format!("{:?}: direct {}{mailbox}", it.args, answer(&it.direct));
            vec![fact("service", format!("cmd {:#x}", it.cmd), Reading::Happened(what))]
        }
        _ => Vec::new(),
    }
}

fn findings(seen: &Seen) -> Vec<Fact> {
    let Body::Finding(FindingEvent::Recorded(finding)) = &seen.event.body else { return Vec::new() };
    vec![seen.fact("finding", &finding.claim, Reading::Total("recorded".into()))]
}

fn faults(seen: &Seen) -> Vec<Fact> {
    let Body::Triage(TriageEvent::Reported { report, .. }) = &seen.event.body else { return Vec::new() };
    let place = report.location.as_ref().map(|site| format!(" in {}", site.function)).unwrap_or_default();
    vec![seen.fact("fault", "triage", Reading::Total(format!("{}{place}", report.kind)))]
}

fn profiles(seen: &Seen) -> Vec<Fact> {
    let Body::Perf(PerfEvent::Shown { profile, .. }) = &seen.event.body else { return Vec::new() };
    let Some(profile) = seen.blobs.read(&profile.blob).ok().and_then(|bytes| Profile::from_blob(&bytes))
    else {
        return Vec::new();
    };
    let (total, mut parts) = (profile.total(), BTreeMap::<String, f64>::new());
    for stack in &profile.stacks {
        if let Some(leaf) = profile.chain(stack.leaf).next() {
            *parts.entry(steady(&profile.function(leaf).name)).or_default() += stack.cost.share(total);
        }
    }
    let share = |part| Reading::Share { part, samples: total.samples };
    parts.into_iter().map(|(function, part)| seen.fact("profile", &function, share(part))).collect()
}
