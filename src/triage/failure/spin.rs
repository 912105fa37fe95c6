//! Which loop a busy function does not leave, and whether it comes any nearer to leaving it.

use std::collections::HashSet;

use anyhow::Result;

use super::stall::Spin;
use crate::program::syntax::{Condition, Loop, Syntax, Usage};
use crate::triage::probe::Datum;
use crate::triage::scene::{Scene, naming};

/// The function at one moment.
pub struct Look {
    pub line: u32,
    /// What the conditions of its loops read.
    pub tested: Vec<Datum>,
    /// The values of all its variables.
    pub variables: Vec<Option<String>>,
}

pub async fn look(scene: &Scene, frame: usize) -> Result<Option<Look>> {
    let site = scene.place(frame);
    let (Some(line), source) = (site.line, scene.source_of(&site).await?) else { return Ok(None) };
    let exits = source.iter().flat_map(|(source, line)| source.loops_around(*line)).flat_map(|it| it.exits);
    let mentions =
        exits.flat_map(|exit| exit.mentions).filter(|it| it.usage != Usage::Dereferenced).collect();
    let tested = naming::evaluate(scene, frame, mentions)
        .await?
        .into_iter()
        .map(|it| it.datum)
        .filter(|it| it.bits.is_some());
    let variables =
        scene.probe.variables(scene.at(frame)).await?.into_iter().map(|variable| variable.value).collect();
    Ok(Some(Look { line, tested: tested.collect(), variables }))
}

/// The outermost loop that is seen to go round is the one that does not end. If none is, it is the innermost.
pub fn find(source: &Syntax, looks: &[Look]) -> Option<Spin> {
    let first = looks.first()?;
    let mut loops = source.loops_around(first.line);
    loops.retain(|it| looks.iter().all(|look| it.lines.contains(&look.line)));
    let values = |text: &str| {
        looks.iter().filter_map(|look| look.tested.iter().find(|it| it.expr == text)).collect::<Vec<_>>()
    };
    let has_changed = |text: &str| values(text).windows(2).any(|pair| pair[0].bits != pair[1].bits);
    let goes_round =
        |it: &&Loop| it.exits.iter().take(1).flat_map(|it| &it.mentions).any(|it| has_changed(&it.text));
    let endless = loops.iter().rfind(goes_round).or(loops.first())?;
    let unchanged = |exit: &Condition| {
        let steady = exit.mentions.iter().filter(|it| !has_changed(&it.text));
        (exit.line, steady.filter_map(|it| values(&it.text).first().copied().cloned()).collect::<Vec<_>>())
    };
    let exits: Vec<_> = endless.exits.iter().map(unchanged).collect();
    let mentions = || endless.exits.iter().flat_map(|exit| &exit.mentions);
    // A condition that calls a library may read a clock or a file.
    let is_defined_here = |name: &str| source.functions().iter().any(|function| function.name == name);
    let asks_outside = endless.exits.iter().any(|exit| {
        exit.has_call && !source.calls(exit.line..=exit.line).iter().all(|it| is_defined_here(&it.name))
    });
    let states: HashSet<_> = looks
        .iter()
        .map(|look| (&look.variables, look.tested.iter().map(|it| it.bits).collect::<Vec<_>>()))
        .collect();
    let is_repeating = 2 * states.len() <= looks.len() && !first.tested.is_empty();
    let is_never_set = exits.iter().any(|(_, values)| !values.is_empty())
        && !mentions().any(|it| has_changed(&it.text))
        && source.steps_of(endless).is_empty();
    let only_computes = source
        .calls(endless.lines.clone())
        .iter()
        .all(|call| endless.exits.iter().any(|exit| exit.has_call && exit.line == call.line));
    let is_stuck = !asks_outside && (is_repeating || is_never_set) && only_computes;
    Some(Spin { lines: endless.lines.clone(), exits, is_stuck })
}
