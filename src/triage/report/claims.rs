//! The words for a piece of evidence.

use std::fmt;

use super::experiments;
use crate::program::arch::signed;
use crate::protocol::triage::Basis;
use crate::triage::evidence::{
    Birth, Block, Claim, Declaration, Evidence, Lock, Number, Part, Release, Reported, Thing,
};
use crate::triage::probe::Datum;

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_pointer { write!(f, "{:#x}", self.bits) } else { signed(self.bits, self.size).fmt(f) }
    }
}

impl fmt::Display for Thing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Expression(name) | Self::Symbol { name, offset: 0 } => write!(f, "`{name}`"),
            Self::Symbol { name, offset } => write!(f, "the word at `{name}`+{offset}"),
            Self::Word(address) => write!(f, "the word at {address:#x}"),
            Self::ReturnAddress(Some(function)) => write!(f, "the return address of `{function}`"),
            Self::ReturnAddress(None) => f.write_str("a return address"),
            Self::FramePointer => f.write_str("the saved frame pointer"),
            Self::Canary(function) => write!(f, "the stack canary of `{function}`"),
            Self::SizeField(Some(bytes)) => write!(f, "the heap's size field after a block of {bytes} bytes"),
            Self::SizeField(None) => f.write_str("the size field of a heap block"),
            Self::FreeLink => f.write_str("the link inside a block that was already freed"),
        }
    }
}

impl fmt::Display for Lock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.name {
            Some(name) => write!(f, "`{name}`"),
            None => write!(f, "the lock at {:#x}", self.address),
        }
    }
}

/// Without the quotes around an expression.
pub fn bare(what: &Thing) -> String {
    match what {
        Thing::Expression(name) | Thing::Symbol { name, offset: 0 } => name.clone(),
        other => other.to_string(),
    }
}

pub fn listed(data: &[Datum]) -> String {
    data.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}

/// The `role` field of a step or a related place.
pub fn role(evidence: &Evidence) -> &'static str {
    match &evidence.claim {
        _ if evidence.part == Part::Keeper => "kept",
        Claim::Failed => "fault",
        Claim::Called { .. } | Claim::LedToOrigin => "caller",
        Claim::Wrote { .. }
        | Claim::KernelWrote { .. }
        | Claim::Overwrote { .. }
        | Claim::Took { .. }
        | Claim::Made { .. } => "last-write",
        Claim::Reported { role: Reported::LastWrite, .. } => "last-write",
        Claim::Passed { .. } => "passed",
        Claim::Returned { .. } => "returned",
        Claim::Freed(_) | Claim::Reported { role: Reported::Freed, .. } => "freed",
        Claim::Allocated(_) | Claim::Reported { role: Reported::Allocated, .. } => "allocated",
        Claim::Wraps { is_release: true } => "freed-by",
        Claim::Wraps { .. } => "allocated-by",
        Claim::Declared(_) => "declared",
        Claim::Decided | Claim::BaseCase => "condition",
        Claim::Skipped { .. } => "skipped",
        Claim::Fills { .. } => "fills-buffer",
        Claim::HoldsLock { .. } | Claim::Reported { role: Reported::HoldsLock, .. } => "holds-lock",
        Claim::TakesLock => "takes-lock",
        Claim::Waits { .. } => "waits",
        Claim::Loops { .. } => "loop",
        Claim::ShouldChange { .. } => "loop-step",
        Claim::Recurses => "recursion",
        Claim::Covered { .. } => "covered",
        Claim::Parted { .. } => "parted",
        Claim::Mutated(_) => "mutated",
        Claim::Changed { .. } => "changed",
        Claim::Thrown => "thrown",
        Claim::Propagated => "propagated",
        Claim::Printed { .. } => "printed",
        Claim::Reported { role: Reported::EarlierError, .. } => "earlier-report",
        Claim::Reported { role: Reported::OtherAccess, .. } => "other-access",
        Claim::Reported { role: Reported::ThreadCreated, .. } => "thread-created",
    }
}

/// The value before and after.
pub fn change(claim: &Claim) -> (Option<String>, Option<String>) {
    let (old, new) = match claim {
        Claim::Wrote { old, new, .. } | Claim::Freed(Release::Holding { old, new, .. }) => (*old, Some(*new)),
        Claim::KernelWrote { new, .. } => (None, Some(*new)),
        Claim::Overwrote { old, new, .. } => (*old, *new),
        _ => (None, None),
    };
    (old.map(|it| it.to_string()), new.map(|it| it.to_string()))
}

/// What the line did, as a clause that follows its place: "wrote `p`: 0x4052a0 -> 0x0".
pub fn action(evidence: &Evidence) -> String {
    let change = match change(&evidence.claim) {
        (Some(old), Some(new)) if old != new => format!(": {old} -> {new}"),
        (_, Some(new)) => format!(": {new}"),
        _ => String::new(),
    };
    let by = |through: &Option<String>| {
        through.as_ref().map(|name| format!(", through {name}")).unwrap_or_default()
    };
    let clause = match &evidence.claim {
        Claim::Failed => "is where it fails".into(),
        Claim::Called { depth: 1 } => "called the function that fails".into(),
        Claim::Called { .. } => "is on the way to the failure".into(),
        Claim::LedToOrigin => "made the call in which the trail begins".into(),
        Claim::Wrote { what, through, .. } => format!("wrote {what}{}{change}", by(through)),
        Claim::KernelWrote { what, new, through } => {
            format!("had the kernel fill {what} with {new}{}", by(through))
        }
        Claim::Overwrote { what, through, .. } => format!("overwrote {what}{}{change}", by(through)),
        Claim::Passed { argument: Some((argument, parameter)), .. } => {
            format!("passed `{argument}` as `{parameter}`")
        }
        Claim::Passed { callee, .. } => format!("passed it to `{callee}`"),
        Claim::Took { function } => format!("took the value from `{function}`"),
        Claim::Returned { value } => format!("returned {value}"),
        Claim::Made { value } => format!("made the value {value}"),
        Claim::Freed(Release::Holding { what, function, .. }) if evidence.basis == Basis::Inferred => {
            format!(
                "freed the memory in which {what} now lies, and nothing has set it since {function} wrote there"
            )
        }
        Claim::Freed(Release::Holding { what, function, .. }) => {
            format!("freed the block that holds {what}, and {function} overwrote it{change}")
        }
        Claim::Freed(Release::Unmapped { function }) => {
            format!("gave back the memory that it points to{}, so the pointer is stale", by(function))
        }
        Claim::Freed(Release::FirstTime) => "freed it the first time".into(),
        Claim::Freed(Release::BeforeWrite) => "freed the block before that write".into(),
        Claim::Allocated(Block::NeverSet(what)) => {
            format!("allocated the memory of {what}, and nothing has set it since")
        }
        Claim::Allocated(Block::Overrun) => "allocated the block that was overrun".into(),
        Claim::Wraps { is_release } => {
            format!("led to that {}", if *is_release { "release" } else { "allocation" })
        }
        Claim::Declared(Declaration::Uninitialised(what)) => {
            format!("left {what} uninitialised: nothing wrote it in that call")
        }
        Claim::Declared(Declaration::InitialValue(what)) => {
            format!("gave {what} its initial value, and nothing has written it since")
        }
        Claim::Declared(Declaration::Overrun(name)) => format!("declares `{name}`"),
        Claim::Decided => "tested the condition that led there".into(),
        Claim::Skipped { name, assignment, is_branch: true } => {
            format!("went round line {assignment}, which sets `{name}`")
        }
        Claim::Skipped { name, .. } => format!("would have set `{name}`"),
        Claim::Fills { array } => format!("writes to `{array}`, going by the source"),
        Claim::HoldsLock { thread, lock } => format!("is where thread {thread} took {lock}"),
        Claim::TakesLock => "takes the same lock, going by the source".into(),
        Claim::Waits { thread } => format!("is where thread {thread} waits"),
        Claim::Loops { unchanged } if unchanged.is_empty() => "does not end the loop".into(),
        Claim::Loops { unchanged } => {
            format!("does not end the loop, and these never change: {}", listed(unchanged))
        }
        Claim::ShouldChange { name } => format!("sets `{name}`, which the loop's condition reads"),
        Claim::Recurses => "makes the recursive call".into(),
        Claim::BaseCase => "tests whether to end the recursion".into(),
        Claim::Covered { failing: (failing, 2..), passing: (passing, all), .. } => {
            format!("runs in {failing} of the runs that fail, and in {passing} of the {all} that pass")
        }
        Claim::Covered { passing: (passing, all), .. } => {
            format!("runs when it fails, and in {passing} of the {all} runs that pass")
        }
        Claim::Parted { passing, theirs } if theirs.is_empty() || evidence.values.is_empty() => {
            format!("is where it first goes another way than `{passing}`, which passes")
        }
        Claim::Parted { passing, theirs } => format!(
            "is where it first goes another way, with {}, while `{passing}` passes with {}",
            listed(&evidence.values),
            listed(theirs)
        ),
        Claim::Mutated(mutant) => experiments::effect(mutant, &evidence.site),
        Claim::Changed { commit, is_alone } => format!(
            "was changed by {}, and without that change{} the failure is gone",
            experiments::commit(commit),
            if *is_alone { "" } else { " and others" }
        ),
        Claim::Thrown => "threw it first".into(),
        Claim::Propagated => "panicked in turn".into(),
        Claim::Printed { text } => format!("printed {text:?}"),
        Claim::Reported { role: Reported::EarlierError, title } => {
            format!("made an earlier error that the program survived: {title}")
        }
        Claim::Reported { title, .. } => format!("is named in the report: {title}"),
    };
    match &evidence.part {
        Part::Origin(Birth::Library { function, is_failure: true }) => {
            format!("{clause}, which is how `{function}` fails, and nothing checked it")
        }
        Part::Keeper => format!("kept the pointer: it {clause}"),
        _ => clause,
    }
}

/// The same, with what makes it a suspect.
pub fn why(evidence: &Evidence) -> String {
    match &evidence.part {
        Part::Input { .. } if evidence.claim != Claim::LedToOrigin => {
            format!("{}, which bears on the trail", action(evidence))
        }
        _ => action(evidence),
    }
}
