//! Makes runs to contrast a wrong output with: those on a part of the input that print nothing but right output.

use std::ops::Range;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;

use super::contrast::SLACK;
use super::shrinking::{MAX_BYTES, largest_input, pieces};
use crate::run::rig::{Ending, Excerpt};
use crate::triage::case::Case;
use crate::triage::failure::Symptom;
use crate::triage::source::{Cost, Means, Source};

const MAX_STRETCHES: usize = 16;
const SHARE_OF_TIME: f32 = 0.05;

pub struct NearInputs;

#[async_trait]
impl Source for NearInputs {
    fn activity(&self) -> &'static str {
        "Running it on parts of its input"
    }

    fn cost(&self, case: &Case) -> Option<Cost> {
        let ends_well = matches!(case.failure.symptom, Symptom::WrongOutput { status: 0, .. });
        (case.allows_experiments() && ends_well && !case.has_passing_runs()).then_some(Cost::Search(8))
    }

    async fn gather(&self, case: &mut Case, means: &mut Means<'_>) -> Result<()> {
        let Some(run) = &case.run else { return Ok(()) };
        let Some(path) = largest_input(run, means).await? else { return Ok(()) };
        let until = means.after_share(SHARE_OF_TIME) + Duration::from_secs(1);
        let Some(lab) = means.bench.steady(case, means.deadline).await? else { return Ok(()) };
        let bytes = lab.rig.read_file(&path, MAX_BYTES).await?;
        let whole = lab.failing.within(Duration::from_secs_f32(3.0 * lab.baseline.seconds) + SLACK);
        let attempts: Vec<_> = cuts(&bytes)
            .into_iter()
            .map(|kept| whole.reading(Excerpt { path: path.clone(), kept }))
            .collect();
        let outcomes = lab.rig.run(&attempts, until).await?;
        // Where the output only ends too soon, the same output is just as wrong.
        let passing = attempts.into_iter().zip(outcomes).filter(|(_, it)| {
            it.ending == Ending::Exited(0) && it.right_start == it.length && it.digest != lab.baseline.digest
        });
        lab.near.extend(passing.map(|(attempt, _)| attempt));
        Ok(())
    }
}

/// What is kept of the input: its lines up to each of a few places, and all but those between two such places.
fn cuts(bytes: &[u8]) -> Vec<Vec<Range<usize>>> {
    let lines = pieces(bytes, 0..bytes.len(), |last, _| last == b'\n');
    let stretches = lines.chunks(lines.len().div_ceil(MAX_STRETCHES).max(1));
    let mut all = Vec::new();
    for (start, end) in stretches.map(|it| (it[0].start, it[it.len() - 1].end)) {
        all.push(Vec::from_iter(Some(0..start)));
        all.extend((end < bytes.len()).then(|| vec![0..start, end..bytes.len()]));
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cuts_are_of_whole_lines_and_begin_with_nothing() {
        let input = "a\nb\nc";
        let kept = |cut: Vec<Range<usize>>| String::from_iter(cut.into_iter().map(|it| &input[it]));
        let all: Vec<_> = cuts(input.as_bytes()).into_iter().map(kept).collect();
        assert_eq!(all, ["", "b\nc", "a\n", "a\nc", "a\nb\n"]);
    }
}
