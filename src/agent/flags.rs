//! Finds what an answer says against the facts, or without them.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use super::conclusion::is_at;
use super::shown::{self, Shown};
use crate::protocol::chat::Conclusion;
use crate::protocol::triage::{Basis, Kind, Report};

/// Symptoms that rule each other out, and the words that name them.
const SYMPTOMS: [(Kind, &[&str]); 7] = [
    (Kind::NullDereference, &["null pointer dereference", "null dereference"]),
    (Kind::DivisionByZero, &["division by zero", "divide by zero", "divides by zero"]),
    (Kind::StackOverflow, &["infinite recursion"]),
    (Kind::Deadlock, &["deadlock"]),
    (Kind::BusyLoop, &["infinite loop", "endless loop"]),
    (Kind::DoubleFree, &["double free", "freed twice"]),
    (Kind::OutOfMemory, &["out of memory"]),
];
const NEVER_SET: [&str; 8] = [
    "never set",
    "never assigned",
    "never initiali",
    "never allocated",
    "not initiali",
    "not been initiali",
    "not properly initiali",
    "uninitiali",
];
const HEALTHY: [&str; 4] = ["does not crash", "doesn't crash", "is no bug", "works correctly"];
const DENIALS: [&str; 6] = ["not ", "no ", "n't ", "rather than ", "instead of ", "avoid"];

static LINE: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"(?i)\bline (\d+)").ok());
/// An address, or a number that a name in backticks is said to have.
static VALUE: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"\b(0x[0-9a-fA-F]+)\b|` (?:is|was|equals|holds|=) `?-?(\d+)\b").ok());

pub(super) fn check(
    words: &str,
    conclusion: Option<&Conclusion>,
    report: Option<&Report>,
    shown: &Shown,
) -> Vec<String> {
    // Code in an answer is a proposal, and claims nothing.
    let mut prose: String = words.split("```").step_by(2).collect();
    prose.extend(conclusion.map(|it| format!("\n{} {} {}", it.fault, it.cause, it.why)));
    let against =
        report.into_iter().flat_map(|report| contradictions(&prose.to_lowercase(), conclusion, report));
    let mut flags: Vec<_> = against.map(|fact| format!("Against the facts: {fact}")).collect();
    let unseen = Vec::from_iter(unseen(&prose, shown));
    flags
        .extend((!unseen.is_empty()).then(|| format!("Unverified: no tool returned {}.", unseen.join(", "))));
    flags
}

pub(super) fn names_a_line(words: &str) -> bool {
    shown::places(words).next().is_some() || LINE.iter().any(|line| line.is_match(words))
}

fn unseen(prose: &str, shown: &Shown) -> BTreeSet<String> {
    let captures = |pattern: &'static Option<Regex>| {
        let found = pattern.iter().flat_map(|it| it.captures_iter(prose));
        found.filter_map(|it| Some(it.get(1).or(it.get(2))?.as_str()))
    };
    let places = shown::places(prose).filter(|place| shown.code(place).is_none()).map(|it| it.to_string());
    let lines =
        captures(&LINE).filter(|line| !shown.lines().any(|(place, _)| place.line.to_string() == *line));
    let values =
        captures(&VALUE).filter(|it| shown::number(it).is_some_and(|it| it > 0 && !shown.has_number(it)));
    places
        .chain(lines.map(|it| format!("line {it}")))
        .chain(values.map(|it| format!("the value {it}")))
        .collect()
}

fn contradictions(prose: &str, conclusion: Option<&Conclusion>, report: &Report) -> Vec<String> {
    let asserts = |phrases: &[&str]| {
        let mut found = phrases.iter().flat_map(|phrase| prose.match_indices(phrase));
        found.any(|(at, _)| {
            !DENIALS.iter().any(|it| prose[prose.floor_char_boundary(at.saturating_sub(16))..at].contains(it))
        })
    };
    let (mut found, kind, told) = (Vec::new(), report.kind, report.text().to_lowercase());
    let is_exclusive = SYMPTOMS.iter().any(|(known, _)| *known == kind);
    let is_other = |(other, phrases): &&(Kind, &[&str])| {
        *other != kind && asserts(phrases) && !phrases.iter().any(|phrase| told.contains(phrase))
    };
    if let Some((other, _)) = SYMPTOMS.iter().find(is_other).filter(|_| is_exclusive) {
        found.push(format!("triage saw {kind}, not {other}."));
    } else if asserts(&HEALTHY) {
        found.push(format!("triage saw {kind}."));
    }
    let root = report.origin.as_ref().and_then(|trail| trail.steps.last());
    if let Some(write) = root.filter(|hop| hop.role == "last-write" && asserts(&NEVER_SET)) {
        found.push(format!("the value was set: {} {}.", write.site, write.action));
    }
    // A hang is at every line of its loop or cycle, and an exit at the test before it as well.
    let is_one_place =
        !matches!(kind, Kind::BusyLoop | Kind::Deadlock | Kind::StackOverflow | Kind::ExitStatus);
    if let (Some(conclusion), Some(site)) = (conclusion, report.location.as_ref().filter(|_| is_one_place))
        && site.line.is_some()
        && !is_at(&conclusion.fault, site)
    {
        found.push(format!("the fault is at {site}, not {}.", conclusion.fault));
    }
    let proven = report.suspects.first().filter(|it| it.basis == Basis::Proven);
    if let (Some(conclusion), Some(proven)) = (conclusion.filter(|it| it.fix.is_none()), proven)
        && !is_at(&conclusion.cause, &proven.site)
    {
        found.push(format!(
            "an experiment proves a cause at {}, and none at {}.",
            proven.site, conclusion.cause
        ));
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_denial_a_proposal_and_what_was_shown_are_not_flagged() {
        let mut shown = Shown::default();
        shown.learn(r#"{"path": "/src/ring.c"}"#, "11\tint n = 255;\n12\treturn p->n;");
        let report =
            Report { kind: Kind::NullDereference, summary: "`p` is NULL".into(), ..Report::default() };
        let flags = |words| check(words, None, Some(&report), &shown);
        assert!(
            flags(
                "It is not a deadlock. At src/ring.c:12 `n` is 255, or 0xff: line 11.\n```c\nn = 0x77;\n```"
            )
            .is_empty()
        );
        assert_eq!(
            flags("A deadlock at ring.c:13 and line 40: `n` is 7, at 0xbeef."),
            [
                "Against the facts: triage saw null-dereference, not deadlock.",
                "Unverified: no tool returned line 40, ring.c:13, the value 0xbeef, the value 7."
            ]
        );
    }
}
