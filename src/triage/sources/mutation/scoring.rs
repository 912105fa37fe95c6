//! Sums the mutants up by line and by function.

use std::collections::HashMap;

use super::candidate::{Candidate, Tried, plausibility};
use crate::protocol::triage::{Basis, Site};
use crate::triage::evidence::{Claim, Effect, Evidence, Mutant};
use crate::triage::experiments::Spectrum;

const MAX_LINES: usize = 40;
/// More mutants of a function than this that have an effect say no more.
const ENOUGH: f32 = 6.0;
/// A line with few mutants must not come first by the luck of one.
const DOUBT: f32 = 3.0;
/// A cure is believed only beside this many runs that pass, or one and the expected output.
const MIN_PASSING: usize = 2;

#[derive(Default, Clone, Copy)]
struct Tally {
    /// Those that change anything, and those of them that change only the failure.
    live: f32,
    telling: f32,
    cures: f32,
}

/// The higher, the more it tells.
fn grade(result: &Tried) -> u8 {
    match result {
        Tried::Cures(..) => 4,
        Tried::Improves(_) => 3,
        Tried::Breaks(_) => 2,
        Tried::AltersOnly => 1,
        _ => 0,
    }
}

/// For each line its most telling mutant, the best first. `is_searched` tells that no likely mutant is untried.
pub fn evidence(
    all: &[Candidate],
    spectrum: &Spectrum,
    has_right_output: bool,
    is_searched: bool,
) -> Vec<Evidence> {
    let site = |it: &Candidate| &*spectrum.survey.blocks[it.block].site;
    let function = |it: &Candidate| (&site(it).file, &site(it).function);
    let (mut lines, mut functions) = (HashMap::<_, Tally>::new(), HashMap::<_, Tally>::new());
    for it in all.iter().filter(|it| !matches!(it.result, Tried::Untried | Tried::Same)) {
        for tally in [
            lines.entry((function(it), site(it).line)).or_default(),
            functions.entry(function(it)).or_default(),
        ] {
            tally.live += 1.0;
            tally.telling += f32::from(grade(&it.result) > 0);
            tally.cures += f32::from(grade(&it.result) > 1);
        }
    }
    let cured =
        |it: &Candidate| if let Tried::Cures(_, cured) = &it.result { Some(cured.len()) } else { None };
    let most_cured = all.iter().filter_map(cured).max();
    let best: Vec<_> = all.iter().filter(|it| cured(it).is_some() && cured(it) == most_cured).collect();
    let real_passing = spectrum.passing.iter().filter(|it| it.run.is_some()).count();
    let is_believed = real_passing >= MIN_PASSING && most_cured == Some(spectrum.failing.len())
        || has_right_output && real_passing > 0 && best.len() > 1;
    let cures: Vec<_> = all.iter().filter(|it| cured(it).is_some()).collect();
    let is_sole =
        is_searched && is_believed && cures.windows(2).all(|pair| function(pair[0]) == function(pair[1]));
    let scored = |it: &Candidate| {
        let (line, whole) = (lines[&(function(it), site(it).line)], functions[&function(it)]);
        let (density, support) = (line.telling / (line.live + DOUBT), whole.cures.min(ENOUGH) / ENOUGH);
        let (suspicion, plausible) = (spectrum.scores[it.block], plausibility(it.mutation));
        let (effect, score) = match &it.result {
            Tried::Cures(passing, others) => {
                let share = (1 + others.len()) as f32 / (1 + spectrum.failing.len()) as f32;
                let is_sole = is_sole && Some(others.len()) == most_cured;
                let effect = Effect::Cures { passing: *passing, cured: others.clone(), is_sole };
                (effect, 0.5 * share + 0.1 * suspicion + 0.2 * plausible + 0.1 * support + 0.1 * density)
            }
            Tried::Improves(share) => (Effect::Improves, 0.45 * share + 0.25 * support + 0.3 * density),
            Tried::Breaks(name) => {
                (Effect::Breaks(name.clone()), suspicion * (0.6 + 0.2 * support + 0.2 * density))
            }
            _ => (Effect::Alters, suspicion.powi(4) * (0.4 + 0.6 * density)),
        };
        Mutant {
            mutation: it.mutation,
            patch: it.patch.clone(),
            original: it.original.clone(),
            effect,
            score,
        }
    };
    let mut telling: Vec<_> =
        all.iter().filter(|it| grade(&it.result) > 0).map(|it| (it, scored(it))).collect();
    telling.sort_by(|(one, first), (other, second)| {
        grade(&other.result).cmp(&grade(&one.result)).then(second.score.total_cmp(&first.score))
    });
    let mut found = Vec::<Evidence>::new();
    for (it, mutant) in telling {
        if found.len() < MAX_LINES && !found.iter().any(|known| known.site == *site(it)) {
            let basis = if cured(it).is_some() { Basis::Proven } else { Basis::Observed };
            found.push(Evidence::new(Claim::Mutated(Box::new(mutant)), Site::clone(site(it)), basis));
        }
    }
    found
}
