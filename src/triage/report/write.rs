//! The report's fields.

use super::{claims, experiments, notes, symptom};
use crate::gdb::shorten;
use crate::protocol::triage::{Basis, Check, Hop, Related, Report, Suspect, Trail};
use crate::triage::case::{self, Case};
use crate::triage::evidence::{Claim, Evidence, Part};
use crate::triage::failure::{Failure, Symptom};
use crate::triage::rank::{Ranking, rank};
use crate::triage::scene::Stack;

const OUTPUT_LINES: usize = 3;
const OUTPUT_LINE_BYTES: usize = 160;
const MAX_STACK_ENTRIES: usize = 10;

pub fn report(case: &Case) -> Report {
    let (failure, Ranking { evidence, suspects, cause }) = (&case.failure, rank(case));
    let summary = symptom::of_case(case);
    let suspect = |it: &&Evidence| Suspect { site: it.site.clone(), basis: it.basis, why: claims::why(it) };
    Report {
        kind: case.kind(),
        cause: cause.map(|it| format!("{} {}.", it.site, claims::why(it))),
        location: failure.location.clone(),
        suspects: suspects.iter().map(suspect).collect(),
        related: related(case, &evidence),
        facts: notes::facts(case),
        stack: stack(&failure.stack),
        origin: case.trail.as_ref().map(|found| Trail { reproduced: case.is_reproduced, ..trail(found) }),
        output: if case.check.as_ref().is_some_and(|it| *it != Check::default()) {
            Vec::new()
        } else {
            last_lines(failure, &summary)
        },
        advice: notes::advice(case),
        summary,
        sources: case.sources.iter().map(ToString::to_string).collect(),
        ..experiments::fields(case)
    }
}

pub fn trail(trail: &case::Trail) -> Trail {
    let hop = |step: &Evidence| {
        let (old, new) = claims::change(&step.claim);
        let (values, stack) = (step.values.iter().map(ToString::to_string).collect(), stack(&step.stack));
        Hop {
            role: claims::role(step).into(),
            site: step.site.clone(),
            action: claims::action(step),
            basis: Some(step.basis),
            old,
            new,
            values,
            stack,
        }
    };
    let (expr, value) =
        trail.start.as_ref().map(|(what, value)| (claims::bare(what), value.to_string())).unwrap_or_default();
    Trail {
        expr,
        value,
        steps: trail.steps.iter().map(hop).collect(),
        end: notes::end(&trail.end),
        ..Trail::default()
    }
}

/// The trail from its origin on, and then the weightiest of the rest. Three steps leave room for that.
fn related(case: &Case, ranked: &[&Evidence]) -> Vec<Related> {
    let has_seen_write = !case.steps().is_empty();
    let is_telling = |it: &&Evidence| match (&it.part, &it.claim) {
        (_, Claim::Failed | Claim::Called { .. } | Claim::LedToOrigin | Claim::Decided) => false,
        (_, Claim::Covered { .. } | Claim::Mutated(_) | Claim::Changed { .. }) => false,
        // What the source only suggested gives way to what was seen.
        (_, Claim::Fills { .. } | Claim::Skipped { .. }) if has_seen_write => it.basis != Basis::Inferred,
        (part, _) => matches!(part, Part::Context | Part::Keeper),
    };
    let steps = || case.steps().iter().rev();
    let mut related: Vec<Related> = Vec::new();
    for it in steps().take(3).chain(ranked.iter().copied().filter(is_telling)).chain(steps().skip(3)) {
        let place =
            Related { role: claims::role(it).into(), site: it.site.clone(), note: claims::action(it) };
        let is_known = related.iter().any(|it| it.role == place.role && it.site.is_same_line(&place.site));
        related.extend((related.len() < Report::MAX_RELATED && !is_known).then_some(place));
    }
    related
}

fn stack(stack: &Stack) -> Vec<String> {
    let label = |(site, count): &(crate::protocol::triage::Site, usize)| {
        let place = site
            .file
            .as_deref()
            .zip(site.line)
            .map(|(file, line)| format!(" ({}:{line})", crate::text::file_name(file)));
        let times = if *count > 1 { format!(" x{count}") } else { String::new() };
        format!("{}{}{times}", site.function, place.unwrap_or_default())
    };
    let all: Vec<_> = stack.callee.iter().cloned().chain(stack.entries.iter().map(label)).collect();
    let is_cut = stack.is_cut || all.len() > MAX_STACK_ENTRIES;
    all.into_iter().take(MAX_STACK_ENTRIES).chain(is_cut.then(|| "…".into())).collect()
}

/// The program's last lines, unless the summary is made of them.
fn last_lines(failure: &Failure, summary: &str) -> Vec<String> {
    use Symptom::{Assertion, Checker, Exception, Healthy, Panic};
    if matches!(failure.symptom, Healthy(_) | Panic(_) | Exception { .. } | Assertion { .. } | Checker { .. })
    {
        return Vec::new();
    }
    let lines = failure
        .output
        .lines()
        .rev()
        .map(str::trim)
        .filter(|line| !line.is_empty() && !summary.contains(line));
    let mut lines: Vec<_> = lines.take(OUTPUT_LINES).map(|line| shorten(line, OUTPUT_LINE_BYTES)).collect();
    lines.reverse();
    lines
}
