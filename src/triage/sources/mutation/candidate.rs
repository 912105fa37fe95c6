//! One mutant of the program, and what is known of it.

use crate::program::arch::Mutation;
use crate::run::rig::{Ending, Outcome, Patch};
use crate::triage::experiments::Experiments;

pub struct Candidate {
    pub block: usize,
    pub mutation: Mutation,
    pub patch: Patch,
    pub original: Vec<u8>,
    pub result: Tried,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Tried {
    Untried,
    Same,
    /// It fails in another way, or spoils output that was right.
    Other,
    TimedOut,
    /// Only the wrong part of the result is different.
    Alters,
    /// The same, and runs that pass were seen to pass still.
    AltersOnly,
    /// The same, but a run that passed now fails.
    AltersOthers,
    /// This share of the wrong part has become right.
    Improves(f32),
    /// The failure was gone in one run.
    Passes,
    /// It has only switched the check or the test off.
    Silences,
    Breaks(String),
    /// With how many passing runs still pass, and the other failing tests that now do.
    Cures(usize, Vec<String>),
}

/// How likely a change of this kind is to undo a slip, and not merely to go round it.
pub fn plausibility(mutation: Mutation) -> f32 {
    match mutation {
        Mutation::MoveBoundary | Mutation::SwapSign | Mutation::SwapLogic => 1.0,
        Mutation::Constant { .. } => 0.9,
        Mutation::Invert => 0.7,
        Mutation::Force => 0.5,
        Mutation::SkipStore | Mutation::SkipJump => 0.4,
        Mutation::SkipCall => 0.3,
    }
}

impl Tried {
    pub fn of(outcome: &Outcome, lab: &Experiments) -> Self {
        if lab.is_cured(outcome) {
            return Self::Passes;
        }
        Self::of_failure(outcome, &lab.baseline, lab.right_output.as_deref(), lab.is_output_steady)
    }

    fn of_failure(
        outcome: &Outcome,
        baseline: &Outcome,
        right: Option<&[u8]>,
        is_output_steady: bool,
    ) -> Self {
        let is_same_output = outcome.digest == baseline.digest || !is_output_steady;
        let ends_well = outcome.ending == Ending::Exited(0);
        match (&outcome.ending, right) {
            (Ending::TimedOut, _) => Self::TimedOut,
            _ if is_same_output && outcome.ends_like(baseline) => {
                if outcome.last_words == baseline.last_words { Self::Same } else { Self::Alters }
            }
            (Ending::Killed(_), _) => Self::Other,
            _ if !ends_well && outcome.ending != baseline.ending => Self::Other,
            (_, None) if outcome.ends_like(baseline) => Self::Alters,
            (_, None) => Self::Other,
            (_, Some(right)) => {
                let word = right[baseline.right_start.min(right.len())..]
                    .iter()
                    .take_while(|it| it.is_ascii_alphanumeric());
                let (before, after) =
                    (baseline.right_start + baseline.right_end, outcome.right_start + outcome.right_end);
                let keeps_the_rest =
                    outcome.right_start >= baseline.right_start && outcome.right_end >= baseline.right_end;
                if outcome.right_start >= baseline.right_start + word.count().max(1) {
                    Self::Improves(
                        (after.saturating_sub(before) as f32
                            / right.len().saturating_sub(before).max(1) as f32)
                            .min(1.0),
                    )
                } else if keeps_the_rest && ends_well && outcome.length > 0 && !is_same_output {
                    Self::Alters
                } else {
                    Self::Other
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_change_that_keeps_the_right_output_tells_of_the_fault() {
        let printed = |digest, right_start, right_end| Outcome {
            ending: Ending::Exited(0),
            length: 12,
            digest,
            right_start,
            right_end,
            ..Outcome::default()
        };
        let of = |outcome| Tried::of_failure(&outcome, &printed(1, 4, 0), Some(b"sum 12, n 34"), true);
        assert_eq!(of(printed(1, 4, 0)), Tried::Same);
        assert_eq!(of(printed(2, 5, 0)), Tried::Alters);
        assert_eq!(of(printed(2, 10, 0)), Tried::Improves(0.75));
        assert_eq!(of(printed(2, 2, 0)), Tried::Other);
        assert_eq!(
            of(Outcome { ending: Ending::Killed("SIGSEGV".into()), ..printed(2, 10, 0) }),
            Tried::Other
        );
    }
}
