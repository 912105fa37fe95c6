//! For a loop or a recursion that does not end: the condition that should end it, and the lines that should change
//! what it reads.

use anyhow::Result;
use async_trait::async_trait;

use crate::protocol::triage::Site;
use crate::triage::case::Case;
use crate::triage::evidence::{Claim, Evidence};
use crate::triage::failure::{Busy, Failure, Spin, Symptom};
use crate::triage::scene::Scene;
use crate::triage::source::{Cost, Means, Source};

const MAX_PLACES: usize = 3;

pub struct Loops;

#[async_trait]
impl Source for Loops {
    fn activity(&self) -> &'static str {
        "Reading the loop"
    }

    fn cost(&self, case: &Case) -> Option<Cost> {
        matches!(case.failure.symptom, Symptom::Busy(Busy { spin: Some(_), .. }) | Symptom::Recursion { .. })
            .then_some(Cost::Reading)
    }

    async fn gather(&self, case: &mut Case, _: &mut Means<'_>) -> Result<()> {
        case.evidence.extend(find(&case.failure).await?);
        Ok(())
    }
}

pub async fn find(failure: &Failure) -> Result<Vec<Evidence>> {
    match (&failure.symptom, &failure.scene) {
        (Symptom::Busy(Busy { spin: Some(spin), .. }), Some(scene)) => of_loop(scene, spin).await,
        (Symptom::Recursion { calls, .. }, Some(scene)) => of_recursion(scene, calls).await,
        _ => Ok(Vec::new()),
    }
}

async fn of_loop(scene: &Scene, spin: &Spin) -> Result<Vec<Evidence>> {
    let place = scene.place(0);
    let Some((source, _)) = scene.source_of(&place).await? else { return Ok(Vec::new()) };
    let at = |line| Site { line: Some(line), code: source.code(line), ..place.clone() };
    let head = [(*spin.lines.start(), Vec::new())];
    let exits =
        if spin.exits.is_empty() { &head[..] } else { &spin.exits[..spin.exits.len().min(MAX_PLACES)] };
    let conditions = exits
        .iter()
        .map(|(line, values)| Evidence::observed(Claim::Loops { unchanged: values.clone() }, at(*line)));
    let loops = source.loops_around(*spin.lines.start()).into_iter().filter(|it| it.lines == spin.lines);
    let steps = loops.flat_map(|it| source.steps_of(&it));
    let steps = steps
        .take(MAX_PLACES)
        .map(|set| Evidence::inferred(Claim::ShouldChange { name: set.target }, at(set.line)));
    Ok(conditions.chain(steps).collect())
}

async fn of_recursion(scene: &Scene, calls: &[Site]) -> Result<Vec<Evidence>> {
    let mut found: Vec<_> =
        calls.iter().map(|site| Evidence::observed(Claim::Recurses, site.clone())).collect();
    for call in calls.iter().take(MAX_PLACES) {
        let Some((source, line)) = scene.source_of(call).await? else { continue };
        let test = source.guard(line).or(source.early_returns(line).first().map(|condition| condition.line));
        let site = test.map(|line| Site { line: Some(line), code: source.code(line), ..call.clone() });
        found.extend(site.map(|site| Evidence::inferred(Claim::BaseCase, site)));
    }
    Ok(found)
}
