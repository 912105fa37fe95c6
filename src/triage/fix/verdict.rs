//! What two runs say of a patch.

use serde::Serialize;

use super::outcome::Outcome;
use crate::protocol::triage::Kind;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Gone,
    /// There is another fault now, which the first may have hidden.
    Changed,
    /// The runs cannot tell.
    Unjudged,
    Remains,
    BrokeBuild,
    /// The failing run passes, and one that passed fails.
    BrokeTests,
    /// The failing run passes only because the patch hides the failure.
    Silenced,
}

impl Verdict {
    /// `expect` is text that a right run prints.
    pub(super) fn of(before: &Outcome, after: &Outcome, expect: Option<&str>) -> Self {
        let is_right = |outcome: &Outcome| expect.map(|text| outcome.output.contains(text));
        // So ends a program that containment keeps from its work, and mending that mends nothing.
        let is_hindered = before.obstacle.is_some()
            && matches!(before.report.kind, Kind::ExitStatus | Kind::Blocked | Kind::OutOfMemory);
        // Refusing bad input with an error is the right end of many a crash.
        let is_wanted_error = after.report.kind == Kind::ExitStatus
            && before.has_fault()
            && (is_right(after) == Some(true) && is_right(before) == Some(false)
                || after.prints_as_expected && !before.prints_as_expected);
        match (before.has_fault(), after.has_fault() && !is_wanted_error) {
            _ if is_hindered => Self::Unjudged,
            (true, true) if before.fails_like(after) => Self::Remains,
            (true, true) => Self::Changed,
            (false, true) => Self::Remains,
            _ if is_right(after) == Some(false) => Self::Remains,
            (true, false) => Self::Gone,
            (false, false) if is_right(before) == Some(false) => Self::Gone,
            (false, false) => Self::Unjudged,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::footprint::Obstacle;
    use crate::protocol::triage::Report;

    fn outcome((kind, output): (Kind, &str)) -> Outcome {
        Outcome { report: Report { kind, ..Report::default() }, output: output.into(), ..Outcome::default() }
    }

    #[test]
    fn only_a_fault_that_was_seen_can_be_gone() {
        let (crash, well) = ((Kind::NullDereference, ""), (Kind::None, "sum 3"));
        for (before, after, expect, verdict) in [
            (crash, well, None, Verdict::Gone),
            (crash, well, Some("sum 4"), Verdict::Remains),
            (crash, crash, None, Verdict::Remains),
            (crash, (Kind::BusyLoop, "sum 3"), Some("sum 3"), Verdict::Changed),
            (crash, (Kind::ExitStatus, "bad input"), None, Verdict::Changed),
            (crash, (Kind::ExitStatus, "bad input"), Some("bad input"), Verdict::Gone),
            (well, crash, None, Verdict::Remains),
            (well, well, None, Verdict::Unjudged),
            (well, well, Some("sum"), Verdict::Unjudged),
            (well, (Kind::None, "sum 4"), Some("sum 4"), Verdict::Gone),
        ] {
            assert_eq!(
                Verdict::of(&outcome(before), &outcome(after), expect),
                verdict,
                "{before:?} {after:?}"
            );
        }
    }

    #[test]
    fn a_failure_that_containment_caused_is_not_the_programs() {
        let cut_off =
            Outcome { obstacle: Some(Obstacle::Network), ..outcome((Kind::ExitStatus, "no route")) };
        assert_eq!(Verdict::of(&cut_off, &outcome((Kind::None, "")), None), Verdict::Unjudged);
    }
}
