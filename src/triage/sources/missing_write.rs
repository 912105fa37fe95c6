//! When the bad value is only what the memory started with, the fault is a write that never happened. This finds the
//! lines that would have made it, and the branch that went round them.

use anyhow::Result;
use async_trait::async_trait;

use crate::gdb::mi::Location;
use crate::protocol::triage::{Basis, Site};
use crate::run::timeline::Trigger;
use crate::triage::case::Case;
use crate::triage::evidence::{Birth, Block, Claim, Declaration, Evidence, Part};
use crate::triage::scene::Scene;
use crate::triage::source::{Cost, Means, Source};

const MAX_FILES: usize = 4;
const MAX_BRANCHES: usize = 12;
const MAX_UNSEEN: usize = 3;

pub struct MissingWrite;

/// The name that was never given a better value, and whether it is a local variable's.
fn unset(origin: &Evidence) -> Option<(&str, bool)> {
    let (what, is_local) = match (&origin.claim, &origin.part) {
        (Claim::Allocated(Block::NeverSet(what)) | Claim::Declared(Declaration::InitialValue(what)), _) => {
            (what, false)
        }
        (Claim::Declared(Declaration::Uninitialised(what)), _) => (what, true),
        (Claim::Wrote { what, is_local, .. }, Part::Origin(Birth::Constant))
            if origin.basis != Basis::Proven =>
        {
            (what, *is_local)
        }
        _ => return None,
    };
    let name = what.last_name()?;
    Some((name, is_local && *what == crate::triage::evidence::Thing::Expression(name.into())))
}

#[async_trait]
impl Source for MissingWrite {
    fn activity(&self) -> &'static str {
        "Finding the write that never happened"
    }

    fn cost(&self, case: &Case) -> Option<Cost> {
        case.origin().and_then(unset).map(|_| Cost::Search(2))
    }

    async fn gather(&self, case: &mut Case, means: &mut Means<'_>) -> Result<()> {
        let (Some(past), Some(origin)) = (&mut means.past, case.origin()) else { return Ok(()) };
        let fault = past.fault.clone();
        past.go_to(&fault).await?;
        let scene = past.scene.clone();
        let places =
            case.steps().iter().flat_map(|step| &step.stack.entries).chain(&case.failure.stack.entries);
        let mut found = candidates(&scene, origin, places.map(|(site, _)| site).collect()).await?;
        let mut branches = Vec::new();
        for (index, Evidence { site: Site { file, line, .. }, claim, .. }) in
            found.iter().enumerate().take(MAX_BRANCHES)
        {
            if let (Some(file), Some(line), Claim::Skipped { is_branch: true, .. }) =
                (file.clone(), *line, claim)
            {
                let located = scene.probe.locate(Location::Line { file, line }).await?;
                branches
                    .extend(located.into_iter().flat_map(|it| it.addresses).map(|address| (address, index)));
            }
        }
        let triggers: Vec<_> = branches.iter().map(|&(address, _)| Trigger::instruction(address)).collect();
        let has_run = !triggers.is_empty() && past.back_to(&triggers).await?;
        if let Some(&(_, index)) = branches.iter().find(|(address, _)| has_run && *address == past.scene.pc())
        {
            case.evidence.push(Evidence {
                basis: Basis::Observed,
                mark: Some(past.mark()),
                ..found.remove(index)
            });
        }
        // A condition that was never tested has gone round nothing, so its assignment is named instead.
        for mut unseen in found.into_iter().take(MAX_UNSEEN) {
            if let Claim::Skipped { assignment, is_branch, .. } = &mut unseen.claim {
                (unseen.site.line, *is_branch) = (Some(*assignment), false);
            }
            case.evidence.push(Evidence { site: scene.probe.quoted(unseen.site).await?, ..unseen });
        }
        Ok(())
    }
}

/// The assignments to the name in the files of `places`, each at its condition if it has one. Those in the functions
/// of `places` come first.
pub async fn candidates(scene: &Scene, origin: &Evidence, places: Vec<&Site>) -> Result<Vec<Evidence>> {
    let Some((name, is_local)) = unset(origin) else { return Ok(Vec::new()) };
    let (mut files, mut found): (Vec<&Site>, Vec<Evidence>) = (vec![&origin.site], Vec::new());
    for place in places.iter().filter(|_| !is_local) {
        files.extend((!files.iter().any(|known| known.file == place.file)).then_some(*place));
    }
    for file in files.into_iter().take(MAX_FILES) {
        let Some((source, at)) = scene.source_of(file).await? else { continue };
        let scope = source
            .function_at(at)
            .filter(|_| is_local)
            .map_or(1..=u32::MAX, |function| at..=*function.lines.end());
        for line in source
            .lines_with(name)
            .into_iter()
            .filter(|line| scope.contains(line) && (file != &origin.site || *line != at))
        {
            // A member is set through something, and a variable by its name alone.
            let is_it = |set: &crate::program::syntax::Assignment| {
                set.name == name
                    && (is_local || source.declaration(name, line).is_none() || set.target != name)
            };
            let Some(function) = source
                .assignments(line..=line)
                .iter()
                .find(|set| is_it(set))
                .and_then(|_| source.function_at(line))
            else {
                continue;
            };
            let known = places.iter().find(|place| {
                place.file == file.file && place.line.is_some_and(|it| function.lines.contains(&it))
            });
            let (guard, function) =
                (source.guard(line), known.map_or(function.name, |place| place.function.clone()));
            let at = guard.unwrap_or(line);
            let site = Site { file: file.file.clone(), line: Some(at), function, code: source.code(at) };
            found.push(Evidence::inferred(
                Claim::Skipped { name: name.into(), assignment: line, is_branch: guard.is_some() },
                site,
            ));
        }
    }
    found.sort_by_key(|it| !places.iter().any(|place| place.function == it.site.function));
    Ok(found)
}
