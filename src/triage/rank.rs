//! Orders the evidence by how likely each place is to be the one to change, and decides whether a cause is known.

use super::case::Case;
use super::evidence::{Birth, Block, Claim, Declaration, Effect, Evidence, Part, Release, Reported};
use crate::program::own::is_own_file;
use crate::protocol::triage::{Basis, Kind};

pub const MAX_SUSPECTS: usize = 10;
/// What a function gains for each further kind of evidence that names it, and how often.
const AGREEMENT: f32 = 5.0;
const MAX_AGREEMENTS: usize = 3;
const RELEASE_THEN_USE: f32 = 76.0;
/// What is left of a line's weight for each line of its function that is listed already.
const REPETITION: f32 = 0.55;
/// Beside runs that pass, the evidence narrows the fault down far enough for several lines of a function to be worth it.
const NARROW_REPETITION: f32 = 0.9;

pub struct Ranking<'a> {
    /// All of it, the weightiest first.
    pub evidence: Vec<&'a Evidence>,
    /// One for each line, the likeliest first.
    pub suspects: Vec<&'a Evidence>,
    pub cause: Option<&'a Evidence>,
}

/// Whether the evidence is enough to say why the program fails. A line that merely made or copied a value is not: the
/// value may be right, and its use wrong.
pub fn establishes_cause(evidence: &Evidence) -> bool {
    match (&evidence.part, evidence.basis) {
        // Many changes make a failure go away that are no mending of it.
        _ if let Claim::Mutated(mutant) = &evidence.claim => {
            matches!(mutant.effect, Effect::Cures { is_sole: true, .. })
        }
        _ if let Claim::Changed { is_alone: false, .. } = evidence.claim => false,
        (_, Basis::Proven) => true,
        (Part::Origin(birth), Basis::Observed) => match birth {
            Birth::Damage | Birth::Library { is_failure: true, .. } => true,
            Birth::Unset => matches!(evidence.claim, Claim::Declared(Declaration::Uninitialised(_))),
            _ => false,
        },
        _ => false,
    }
}

pub fn has_cause(case: &Case) -> bool {
    case.steps().iter().chain(&case.evidence).any(establishes_cause)
}

fn weight_of_failure(kind: Kind) -> f32 {
    match kind {
        // The allocator notices damage long after it was done.
        Kind::HeapCorruption => 30.0,
        Kind::ExitStatus | Kind::WrongOutput => 45.0,
        Kind::TestFailure => 35.0,
        Kind::Assertion | Kind::UncaughtException | Kind::Abort => 60.0,
        _ => 70.0,
    }
}

fn weight_of_claim(claim: &Claim, kind: Kind) -> f32 {
    match claim {
        Claim::Failed => weight_of_failure(kind),
        Claim::Called { depth } if matches!(kind, Kind::TestFailure | Kind::WrongOutput) => {
            34.0 - 3.0 * *depth as f32
        }
        Claim::Covered { score, .. }
            if matches!(kind, Kind::TestFailure | Kind::WrongOutput | Kind::ExitStatus) =>
        {
            30.0 + 50.0 * score.powi(4)
        }
        Claim::Covered { score, .. } => 30.0 + 25.0 * score,
        Claim::Parted { .. } => 50.0,
        Claim::Called { depth } => 52.0 - 5.0 * *depth as f32,
        Claim::Reported { role: Reported::EarlierError, .. } => 86.0,
        Claim::ShouldChange { .. } | Claim::HoldsLock { .. } | Claim::TakesLock | Claim::Thrown => 74.0,
        Claim::Loops { .. } | Claim::Fills { .. } | Claim::BaseCase => 72.0,
        Claim::Skipped { is_branch: true, .. } => 66.0,
        Claim::Freed(_)
        | Claim::Reported { role: Reported::Freed | Reported::LastWrite | Reported::OtherAccess, .. } => 64.0,
        Claim::Allocated(Block::Overrun) | Claim::Declared(Declaration::Overrun(_))
            if kind != Kind::UseAfterFree =>
        {
            62.0
        }
        Claim::Reported { role: Reported::Allocated, .. } if kind == Kind::BufferOverflow => 62.0,
        Claim::Recurses | Claim::Waits { .. } | Claim::Printed { .. } => 56.0,
        Claim::Wraps { is_release: true } => 50.0,
        Claim::Skipped { .. } | Claim::Decided | Claim::Wraps { .. } => 42.0,
        Claim::Propagated | Claim::Reported { role: Reported::ThreadCreated, .. } => 20.0,
        _ => 40.0,
    }
}

/// `next` is the step before it in time.
fn weight(evidence: &Evidence, next: Option<&Evidence>, kind: Kind) -> f32 {
    // A function that returns a constant is mostly right to, and its caller fails to check.
    let returns_constant = |it: &Evidence| {
        matches!(it.claim, Claim::Returned { .. }) && it.part == Part::Origin(Birth::Constant)
    };
    let passes = |it: &Evidence| matches!(it.claim, Claim::Passed { .. });
    // A new object begins with zeros, and whoever uses it is to expect that.
    let initialises = matches!(evidence.claim, Claim::Wrote { old, new, .. } if new.bits == 0 && old.is_none_or(|old| old.bits == 0));
    match &evidence.part {
        _ if let Claim::Mutated(mutant) = &evidence.claim => match mutant.effect {
            Effect::Cures { is_sole, .. } => (if is_sole { 200.0 } else { 130.0 }) + 100.0 * mutant.score,
            Effect::Improves => 85.0 + 40.0 * mutant.score,
            Effect::Breaks(_) => 70.0 + 40.0 * mutant.score,
            Effect::Alters => 45.0 + 42.0 * mutant.score,
        },
        _ if matches!(evidence.claim, Claim::Changed { .. }) => 350.0,
        _ if evidence.basis == Basis::Proven => 120.0,
        _ if establishes_cause(evidence) => 100.0,
        Part::Origin(_) if returns_constant(evidence) => 60.0,
        Part::Origin(Birth::Constant) if initialises => 54.0,
        Part::Origin(Birth::Computed) => 74.0,
        Part::Origin(Birth::Damage) if matches!(evidence.claim, Claim::Overwrote { .. }) => 48.0,
        Part::Origin(Birth::Read) => 58.0,
        Part::Origin(_) if matches!(evidence.claim, Claim::Declared(Declaration::InitialValue(_))) => 44.0,
        Part::Origin(_) => 66.0,
        Part::Carrier if next.is_some_and(returns_constant) => 76.0,
        // An assertion on a parameter blames the first caller that passed the value on.
        Part::Carrier if passes(evidence) && !next.is_some_and(passes) && kind == Kind::Assertion => 70.0,
        Part::Carrier => 53.0,
        Part::Keeper => 68.0,
        Part::Input { depth, is_origin } => (if *is_origin { 55.0 } else { 46.0 }) - 7.0 * *depth as f32,
        Part::Context if evidence.claim == Claim::Freed(Release::BeforeWrite) => 70.0,
        Part::Context => weight_of_claim(&evidence.claim, kind),
    }
}

fn function_of(evidence: &Evidence) -> (Option<&str>, &str) {
    (evidence.site.file.as_deref(), &evidence.site.function)
}

/// A function that has had memory released, and is still near the failure, is the one that kept the pointer.
fn releases_then_uses(evidence: &Evidence, case: &Case) -> bool {
    let is_near = |it: &&Evidence| matches!(it.claim, Claim::Failed | Claim::Called { depth: ..=1 });
    evidence.claim == Claim::Wraps { is_release: true }
        && case.evidence.iter().filter(is_near).any(|it| function_of(it) == function_of(evidence))
}

pub fn rank(case: &Case) -> Ranking<'_> {
    let (steps, kind) = (case.steps(), case.kind());
    let on_trail =
        steps.iter().enumerate().map(|(index, step)| (weight(step, steps.get(index + 1), kind), step));
    let mut weighed: Vec<_> =
        on_trail.chain(case.evidence.iter().map(|it| (weight(it, None, kind), it))).collect();
    for (weight, it) in weighed.iter_mut().filter(|(_, it)| releases_then_uses(it, case)) {
        // In a recursion, a caller further out may have the name of the one that released it.
        let has_failed = case.failure.location.as_ref().is_some_and(|site| site.function == it.site.function);
        *weight = RELEASE_THEN_USE + if has_failed { 3.0 * AGREEMENT } else { 0.0 };
    }
    weighed.sort_by(|one, other| other.0.total_cmp(&one.0));
    let mut lines: Vec<(f32, &Evidence)> = Vec::new();
    let is_stripped = weighed.iter().all(|(_, it)| it.site.file.is_none());
    let is_own = |it: &Evidence| {
        it.site
            .file
            .as_deref()
            .map_or(is_stripped || it.part != Part::Context || it.claim == Claim::Failed, is_own_file)
    };
    for &(weight, evidence) in weighed.iter().filter(|(_, it)| is_own(it)) {
        if !lines.iter().any(|(_, known)| known.site.is_same_line(&evidence.site)) {
            let agreeing = weighed.iter().filter(|(_, other)| function_of(other) == function_of(evidence));
            let mut kinds: Vec<_> = agreeing.map(|(_, it)| std::mem::discriminant(&it.claim)).collect();
            kinds.dedup();
            lines.push((weight + AGREEMENT * (kinds.len() - 1).min(MAX_AGREEMENTS) as f32, evidence));
        }
    }
    let has_contrast =
        case.is_wrong_result() && case.evidence.iter().any(|it| matches!(it.claim, Claim::Covered { .. }));
    let is_narrow = |it: &Evidence| {
        it.basis == Basis::Proven
            || has_contrast && matches!(it.claim, Claim::Covered { .. } | Claim::Mutated(_))
    };
    let cause = weighed.first().map(|(_, it)| *it).filter(|first| establishes_cause(first));
    // However much other evidence agrees on another function, a stated cause is the first suspect.
    let of_cause = cause.and_then(|cause| lines.iter().position(|(_, it)| it.site.is_same_line(&cause.site)));
    let mut suspects = Vec::from_iter(of_cause.map(|index| lines.remove(index).1));
    while suspects.len() < MAX_SUSPECTS {
        let left = |&(weight, it): &(f32, &Evidence)| {
            weight
                * (if is_narrow(it) { NARROW_REPETITION } else { REPETITION })
                    .powi(suspects.iter().filter(|listed| function_of(listed) == function_of(it)).count()
                        as i32)
        };
        let Some(best) =
            (0..lines.len()).rev().max_by(|&one, &other| left(&lines[one]).total_cmp(&left(&lines[other])))
        else {
            break;
        };
        suspects.push(lines.remove(best).1);
    }
    let evidence = weighed.into_iter().map(|(_, evidence)| evidence).collect();
    Ranking { cause, evidence, suspects }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::triage::Site;
    use crate::triage::case::Trail;
    use crate::triage::evidence::{Number, Thing};
    use crate::triage::failure::{Failure, Symptom};

    fn seen(claim: Claim, function: &str, line: u32) -> Evidence {
        Evidence::observed(
            claim,
            Site { file: Some("/a.c".into()), line: Some(line), function: function.into(), code: None },
        )
    }

    fn write(function: &str, line: u32, part: Part) -> Evidence {
        let claim = Claim::Wrote {
            what: Thing::Word(8),
            old: None,
            new: Number::pointer(0),
            through: None,
            is_local: false,
        };
        seen(claim, function, line).with_part(part)
    }

    /// The lines of the suspects, and that of the cause.
    fn ranked(steps: Vec<Evidence>) -> (Vec<u32>, Option<u32>) {
        let mut case = Case::new(Failure::new(Symptom::Panic(None)));
        case.evidence = vec![seen(Claim::Failed, "use", 1), seen(Claim::Called { depth: 1 }, "main", 2)];
        case.trail = Some(Trail { steps, ..Trail::default() });
        let Ranking { suspects, cause, .. } = rank(&case);
        (suspects.iter().filter_map(|it| it.site.line).collect(), cause.and_then(|it| it.site.line))
    }

    #[test]
    fn the_last_copy_and_a_mere_origin_are_no_cause() {
        assert_eq!(ranked(vec![write("copy", 3, Part::Carrier)]), (vec![1, 3, 2], None));
        assert_eq!(ranked(vec![write("set", 4, Part::Origin(Birth::Computed))]), (vec![4, 1, 2], None));
    }

    #[test]
    fn an_experiment_or_damage_that_was_seen_is() {
        let proven = Evidence { basis: Basis::Proven, ..write("set", 4, Part::Origin(Birth::Constant)) };
        assert_eq!(ranked(vec![write("copy", 3, Part::Carrier), proven]), (vec![4, 1, 3, 2], Some(4)));
        let damage = write("fill", 5, Part::Origin(Birth::Damage));
        assert_eq!(ranked(vec![damage.clone()]).1, Some(5));
        assert_eq!(ranked(vec![Evidence { basis: Basis::Inferred, ..damage }]).1, None);
    }

    #[test]
    fn whoever_does_not_check_a_result_comes_before_whoever_returned_it() {
        let returned = seen(Claim::Returned { value: Number::pointer(0) }, "find", 6)
            .with_part(Part::Origin(Birth::Constant));
        assert_eq!(ranked(vec![write("load", 7, Part::Carrier), returned]).0, [7, 1, 6, 2]);
    }

    #[test]
    fn the_function_that_releases_and_goes_on_to_the_failure_comes_first() {
        let released = |function| vec![seen(Claim::Wraps { is_release: true }, function, 8)];
        assert_eq!(ranked(released("main")).0[0], 8);
        assert_eq!(ranked(released("elsewhere")).0[0], 1);
    }

    #[test]
    fn a_line_is_listed_once_and_one_function_does_not_crowd_out_the_others() {
        let steps = [1, 11, 12].map(|line| write("use", line, Part::Carrier));
        assert_eq!(ranked(steps.into()).0, [1, 2, 11, 12]);
    }
}
