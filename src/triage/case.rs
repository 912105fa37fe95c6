//! All that is known of one failure so far.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::evidence::{Evidence, Mutant, Number, Part, Thing};
use super::failure::Failure;
use super::hints::Hints;
use super::past::Mark;
use super::scene::Spot;
use crate::program::arch::Register;
use crate::protocol::footprint::Obstacle;
use crate::protocol::invocation::Invocation;
use crate::protocol::triage::{Check, Commit, Frequency, Kind, Parting, Site, SmallerInput};
use crate::run::suite::Suite;
use crate::run::timeline::{Course, Unreachable};

pub struct Case {
    pub failure: Failure,
    /// All but the steps of the trail.
    pub evidence: Vec<Evidence>,
    pub trail: Option<Trail>,
    /// What is still worth following back.
    pub open: Vec<Question>,
    /// Whether running again led to the same failure. `None` when nothing was run again.
    pub is_reproduced: Option<bool>,
    /// It ended well, and has a leak checker, which cannot work under gdb.
    pub may_leak: bool,
    /// The command that builds the program with a sanitizer, where that would tell more.
    pub sanitizer_build: Option<String>,
    /// The command that builds the program with the debug info that it lacks.
    pub debug_build: Option<String>,
    /// What could not be found out.
    pub setbacks: Vec<Setback>,
    /// The names of the sources that have begun, in their order.
    pub sources: Vec<&'static str>,
    pub hints: Arc<Hints>,
    /// The run that fails, if it can be made again. In a suite it is that of one test.
    pub run: Option<Invocation>,
    pub suite: Option<Suite>,
    /// With this, the failure is that of a test's check.
    pub check: Option<Check>,
    pub results: Results,
    /// How a person can visit its run, and the moment at which that run fails, or else ends.
    pub course: Option<Arc<Course>>,
    pub end: Option<Mark>,
}

/// What the experiments have shown, apart from evidence about places.
#[derive(Default)]
pub struct Results {
    /// The standard output of a right run, with its line ends evened out.
    pub right_output: Option<Vec<u8>>,
    pub frequency: Option<Frequency>,
    pub smaller_input: Option<SmallerInput>,
    /// Some part of the input was seen to pass.
    pub has_near_inputs: bool,
    /// Each line that the failing run executes, with its score by Ochiai's formula. The highest comes first.
    pub spectrum: Vec<(Site, f32)>,
    /// By file, those of the lines that no run which passes executes.
    pub only_failing: Arc<BTreeMap<String, Vec<u32>>>,
    /// With the first line of each way, the failing one first.
    pub parting: Option<(Parting, [Option<Evidence>; 2])>,
    pub commit: Option<Commit>,
    /// How many mutants were tried, and how many there are.
    pub mutants: Option<(usize, usize)>,
    /// The likeliest of those with which the failure is gone.
    pub proof: Option<(Site, Mutant)>,
}

/// The way of a value, from where it was seen back to where it began.
#[derive(Clone, Default)]
pub struct Trail {
    /// What was followed.
    pub start: Option<(Thing, Number)>,
    /// The newest first.
    pub steps: Vec<Evidence>,
    pub end: End,
}

#[derive(Clone, Default)]
pub enum End {
    /// The last step is where the value or the damage began.
    #[default]
    Origin,
    /// The machine code does not tell where the value was before.
    Lost,
    TooLong,
    NeverWritten(Thing),
    /// The damage that was looked for is not there, or only the allocator did it.
    NoDamageSeen,
    NoEarlierRelease,
    Unreachable(Unreachable),
    /// gdb failed, in these words.
    Failed(String),
    /// A contained run did this instead, perhaps because of the obstacle.
    OtherFailure(Option<Box<Failure>>, Option<Obstacle>),
    /// No stop of another run is like the user's.
    NoSuchStop,
}

pub enum Setback {
    /// The subject is no program that can be started.
    Core,
    Attached,
    /// There is something to follow, and no search was asked for.
    NotAsked,
    /// With the cause, in words that name the remedy.
    Failed {
        activity: &'static str,
        error: anyhow::Error,
    },
    OutOfTime,
    /// A contained run without gdb did not fail, perhaps because of the obstacle.
    Unlike(Option<Obstacle>),
}

/// A value that is being followed back.
#[derive(Clone)]
pub struct Sought {
    pub bits: u64,
    pub size: u64,
    pub role: Role,
    pub holder: Holder,
}

/// What the value is used as, which tells what makes it wrong.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Pointer,
    /// A distance from a pointer that is valid.
    Offset,
    Number,
    /// The outcome of a test, whose bits may not be known.
    Condition,
}

#[derive(Clone)]
pub enum Holder {
    /// `offset` is into a vector register.
    Register { name: Register, offset: u64, spot: Spot },
    /// It was read at `spot`, through the pointer in `base`.
    Memory { address: u64, name: Option<String>, spot: Option<Spot>, base: Option<Register> },
}

/// Something to follow back from a moment, which is this many removes from the trail.
#[derive(Clone)]
pub struct Question {
    pub mark: Mark,
    pub depth: u32,
    pub about: About,
}

#[derive(Clone)]
pub enum About {
    Value(Sought),
    /// The condition that let this instruction run.
    Guard(Spot),
    /// A stale pointer, for the place that kept it.
    Keeper(Sought),
}

impl Case {
    pub fn new(mut failure: Failure) -> Self {
        let (evidence, open, setbacks) = (std::mem::take(&mut failure.evidence), Vec::new(), Vec::new());
        Self {
            failure,
            evidence,
            trail: None,
            open,
            is_reproduced: None,
            may_leak: false,
            sanitizer_build: None,
            debug_build: None,
            setbacks,
            sources: Vec::new(),
            hints: Arc::default(),
            run: None,
            suite: None,
            check: None,
            results: Results::default(),
            course: None,
            end: None,
        }
    }

    pub fn kind(&self) -> Kind {
        if self.check.is_some() { Kind::TestFailure } else { self.failure.kind() }
    }

    /// Nothing is wrong with how the program runs, only with what it gives.
    pub fn is_wrong_result(&self) -> bool {
        matches!(self.kind(), Kind::TestFailure | Kind::WrongOutput)
    }

    /// Whether other tests pass, or the user has named runs that do.
    pub fn has_passing_runs(&self) -> bool {
        self.suite.iter().flat_map(|it| &it.others).any(|it| it.has_passed) || !self.hints.passing.is_empty()
    }

    /// Whether it has been seen to pass as it is, so that no run which passes shows anything.
    pub fn is_flaky(&self) -> bool {
        self.results.frequency.is_some_and(|it| it.failed < it.runs)
    }

    /// Whether runs without gdb can tell the failure from a pass.
    pub fn allows_experiments(&self) -> bool {
        use Kind::{Blocked, BusyLoop, DataRace, Deadlock, Leak, OutOfMemory, Unknown};
        let is_unfit = matches!(
            self.kind(),
            Kind::None | Blocked | BusyLoop | DataRace | Deadlock | Leak | OutOfMemory | Unknown
        );
        self.run.is_some() && self.is_reproduced != Some(false) && !is_unfit && !self.is_flaky()
    }

    pub fn steps(&self) -> &[Evidence] {
        self.trail.as_ref().map_or(&[], |trail| &trail.steps)
    }

    /// The step at which the trail begins, if it was followed that far.
    pub fn origin(&self) -> Option<&Evidence> {
        self.steps().last().filter(|step| matches!(step.part, Part::Origin(_)))
    }
}

impl Sought {
    pub fn number(&self) -> Number {
        Number { bits: self.bits, size: self.size, is_pointer: self.role == Role::Pointer }
    }
}
