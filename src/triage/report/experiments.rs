//! The words and the fields for a suite, and for what the experiments have shown.

use crate::program::arch::Mutation;
use crate::program::{checks, last_words};
use crate::protocol::payload::hex;
use crate::protocol::triage::{Commit, Experiment, Frequency, Group, Report, Site, SmallerInput, Tests};
use crate::run::suite::{Suite, Test};
use crate::text::{file_name, plural};
use crate::triage::case::Case;
use crate::triage::evidence::{Effect, Mutant};
use crate::triage::failure::Symptom;

const NAMED_TESTS: usize = 4;

pub fn fields(case: &Case) -> Report {
    let results = &case.results;
    let experiment = |(site, mutant): &(Site, Mutant)| Experiment {
        site: site.clone(),
        change: change(mutant, site),
        module: mutant.patch.module.to_string(),
        address: mutant.patch.address,
        old: hex(&mutant.original),
        new: hex(&mutant.patch.bytes),
        passing: if let Effect::Cures { passing, .. } = mutant.effect { passing } else { 0 },
    };
    Report {
        tests: case.suite.as_ref().map(|suite| tests(case, suite)),
        check: case.check.clone(),
        difference: if let Symptom::WrongOutput { difference, .. } = &case.failure.symptom {
            Some(difference.clone())
        } else {
            None
        },
        experiment: results.proof.as_ref().map(experiment),
        smaller_input: results.smaller_input.clone(),
        commit: results.commit.clone(),
        frequency: results.frequency,
        parting: results.parting.as_ref().map(|(parting, _)| parting.clone()),
        ..Report::default()
    }
}

/// Tests are grouped when one change cures them, or else when they fail at one place.
fn tests(case: &Case, Suite { chosen, others, .. }: &Suite) -> Tests {
    let mut failing: Vec<_> = [chosen].into_iter().chain(others.iter().filter(|it| !it.has_passed)).collect();
    let (failed, mut groups) = (failing.iter().map(|it| it.name.clone()).collect(), Vec::<Group>::new());
    if let Some((site, Mutant { effect: Effect::Cures { cured, .. }, .. })) = &case.results.proof {
        let is_cured = |it: &mut &Test| it.name == chosen.name || cured.contains(&it.name);
        let tests = failing.extract_if(.., is_cured).map(|it| it.name.clone()).collect();
        groups.push(Group { reason: format!("one change to {site} makes them pass"), tests });
    }
    for test in failing {
        let panic = || last_words::panics(&test.output).pop().map(|it| it.site);
        let Some(site) = checks::first(&test.output).map(|(site, _)| site).or_else(panic) else { continue };
        let reason = format!("they fail at {site}");
        match groups.iter_mut().find(|group| group.reason == reason) {
            Some(group) => group.tests.push(test.name.clone()),
            None => groups.push(Group { reason, tests: vec![test.name.clone()] }),
        }
    }
    groups.retain(|group| group.tests.len() > 1);
    let passed = others.iter().filter(|it| it.has_passed).count();
    Tests {
        name: chosen.name.clone(),
        command: chosen.run.to_string(),
        program: chosen.run.program.clone(),
        passed,
        failed,
        groups,
    }
}

fn named(tests: &[String]) -> String {
    let more = tests.len().checked_sub(NAMED_TESTS + 1).map(|more| format!(" and {} more", more + 1));
    let names: Vec<_> = tests.iter().take(NAMED_TESTS).map(|name| format!("`{name}`")).collect();
    names.join(", ") + &more.unwrap_or_default()
}

pub fn facts(case: &Case) -> Vec<String> {
    let (Report { tests, experiment, smaller_input, commit: first_bad, .. }, mut facts) =
        (fields(case), Vec::new());
    if let Some(Experiment { module, address, old, new, .. }) = experiment {
        facts.push(format!(
            "The experiment: the instruction at {address:#x} in {} was {new} in place of {old}. `backtrail verify` repeats it.",
            file_name(&module)
        ));
    }
    if let Some((tried, all)) =
        case.results.mutants.filter(|(tried, all)| tried < all && case.results.proof.is_none())
    {
        facts.push(format!(
            "There was time for {tried} of {all} small changes to the code. --budget allows more."
        ));
    }
    facts.extend(first_bad.map(|it| format!("It first fails with {}.", commit(&it))));
    facts.extend(smaller_input.as_ref().map(smaller));
    match case.results.frequency {
        Some(Frequency { failed: failed @ 1.., runs }) if failed < runs => facts.push(format!(
            "It fails in {failed} of {runs} runs. A run may pass by chance, so no experiment was made."
        )),
        Some(Frequency { failed: failed @ 1.., .. }) if case.hints.repeat > 1 => {
            facts.push(format!("It fails in each of {failed} runs."))
        }
        _ => {}
    }
    if let Some(Tests { command, passed, failed, groups, .. }) = tests {
        let (all, others) = (passed + failed.len(), &failed[1..]);
        facts.extend(groups.iter().map(|it| {
            format!("{} fail for one reason, as {}: {}.", it.tests.len(), it.reason, named(&it.tests))
        }));
        let rest: Vec<_> =
            others.iter().filter(|name| !groups.iter().any(|it| it.tests.contains(name))).cloned().collect();
        let also = if rest.is_empty() { String::new() } else { format!(" Also failing: {}.", named(&rest)) };
        facts.push(format!(
            "Of {}, {passed} pass.{also} This one runs alone as: {command}",
            plural(all as u64, "test")
        ));
    }
    facts
}

fn smaller(SmallerInput { args, file, bytes_before, bytes, text, saved }: &SmallerInput) -> String {
    let args = args.as_ref().map(|args| format!("the arguments `{}`", shell_words::join(args)));
    let name = |file: &str| if file == "-" { "its input".into() } else { file_name(file).to_owned() };
    let file = file.as_deref().map(|file| format!("{bytes} of the {bytes_before} bytes of {}", name(file)));
    let text = text.as_ref().map(|text| format!(": {text:?}")).unwrap_or_default();
    let saved = saved.as_ref().map(|path| format!(" They are in {path}.")).unwrap_or_default();
    format!(
        "It fails in the same way with only {}{text}.{saved}",
        Vec::from_iter(args.into_iter().chain(file)).join(" and ")
    )
}

pub fn commit(Commit { id, subject }: &Commit) -> String {
    id.as_ref().map_or(subject.clone(), |id| format!("commit {id} ({subject:?})"))
}

/// The compiler may have turned a condition round, or moved a constant by one, so only what the line shows is named.
fn change(mutant: &Mutant, site: &Site) -> String {
    let numbers = site.code.iter().flat_map(|code| code.split(|c: char| !c.is_alphanumeric() && c != '_'));
    match mutant.mutation {
        Mutation::Constant { from, to }
            if (from < 0) == (to < 0) && numbers.into_iter().any(|it| it.parse() == Ok(from.abs())) =>
        {
            return format!("with {} in place of {}", to.abs(), from.abs());
        }
        Mutation::Constant { .. } => "with a constant changed",
        Mutation::Invert => "with its condition inverted",
        Mutation::MoveBoundary => "with its comparison off by one",
        Mutation::Force => "with its condition held to one answer",
        Mutation::SwapLogic => "with its \"and\" and \"or\" swapped",
        Mutation::SwapSign => "with plus and minus swapped",
        Mutation::SkipStore => "without its assignment",
        Mutation::SkipCall => "without its call",
        Mutation::SkipJump => "without its jump",
    }
    .into()
}

pub fn effect(mutant: &Mutant, site: &Site) -> String {
    let change = change(mutant, site);
    match &mutant.effect {
        Effect::Cures { passing: 0, .. } => format!("decides it: {change}, the failure is gone"),
        Effect::Cures { passing, .. } => {
            format!(
                "decides it: {change}, the failure is gone, and {} that passed still pass",
                plural(*passing as u64, "run")
            )
        }
        Effect::Breaks(name) => format!("bears on it: {change}, the failure is gone, but `{name}` fails"),
        Effect::Improves => format!("bears on it: {change}, more of the output is right"),
        Effect::Alters => format!("bears on it: {change}, the wrong result changes and nothing else does"),
    }
}
