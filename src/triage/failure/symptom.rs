//! A failure, as types. `report` has the words for them.

use std::time::Duration;

use anyhow::Result;

use super::lead::Lead;
use super::stall::{Busy, Waiter};
use crate::program::kernel::OomKill;
use crate::program::last_words::Panic;
use crate::program::libc::heap::Damage;
use crate::program::maps::Region;
use crate::program::sanitizer::Finding;
use crate::protocol::footprint::Obstacle;
use crate::protocol::subject::Subject;
use crate::protocol::triage::{Difference, Kind, Site};
use crate::run::timeline::Descent;
use crate::triage::evidence::{Evidence, Thing};
use crate::triage::probe::Datum;
use crate::triage::scene::{Scene, Stack, calls};

/// No program can map the first page, and most not the first sixteen.
pub const NULL_REACH: u64 = 64 << 10;

#[derive(Clone)]
pub struct Failure {
    pub symptom: Symptom,
    pub location: Option<Site>,
    pub stack: Stack,
    /// Of the line at the location.
    pub values: Vec<Datum>,
    pub notes: Vec<Note>,
    pub gaps: Vec<Gap>,
    /// What was seen on the way to it.
    pub evidence: Vec<Evidence>,
    pub lead: Option<Lead>,
    /// The stop, while gdb is still at it.
    pub scene: Option<Scene>,
    /// The way to the process that failed.
    pub lineage: Vec<Descent>,
    /// What the program has printed.
    pub output: String,
}

#[derive(Clone)]
pub enum Symptom {
    Healthy(Health),
    /// What is at hand cannot tell which fault it is. The failure's gaps say why.
    Unknown {
        signal: Option<String>,
    },
    BadAccess(Box<BadAccess>),
    BadCall {
        target: u64,
        region: Region,
        pointer: Option<Datum>,
    },
    /// The program counter is in no code, and nothing tells how it got there.
    LostJump {
        target: u64,
        region: Region,
    },
    /// `value` is what the overwritten word holds now.
    Smashed {
        what: Thing,
        value: Option<u64>,
        has_returned: bool,
    },
    Fortified {
        callee: Option<String>,
    },
    Recursion {
        function: String,
        times: u64,
        is_estimate: bool,
        calls: Vec<Site>,
    },
    /// With the size of the frames, when that is known.
    StackUsedUp {
        bytes: Option<u64>,
    },
    Arithmetic {
        trouble: Arithmetic,
        divisor: Option<Datum>,
    },
    Trap(Trap),
    /// `sender` is `None` when the program sent it itself.
    Signalled {
        signal: String,
        sender: Option<u64>,
    },
    Aborted(Abort),
    Assertion {
        condition: Option<String>,
    },
    Exception {
        type_name: String,
        message: Option<String>,
    },
    Panic(Option<Panic>),
    Heap(Box<HeapFault>),
    /// Its stacks hold only the user's frames.
    Checker {
        finding: Box<Finding>,
        kind: Kind,
    },
    /// Each thread waits for the next.
    Deadlock(Vec<Waiter>),
    Busy(Busy),
    /// The most telling thread comes first.
    Blocked {
        waiters: Vec<Waiter>,
        threads: usize,
        after: Duration,
    },
    AllocationFailed {
        bytes: String,
    },
    OomKilled(OomKill),
    Ended(Ending),
    /// It has ended with `status`. `offset` is that of the first wrong byte, if it has printed one.
    WrongOutput {
        difference: Difference,
        offset: Option<u64>,
        status: i32,
    },
    /// systemd tells how a unit's process ended, and there is no core.
    UnitEnded {
        unit: String,
        pid: u32,
        ending: Ending,
    },
    /// Nothing is known to be wrong, but the user asks where this line of output came from.
    Printed(String),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Health {
    Ended,
    StillRuns,
    CoreWithoutFault,
    NoCrash { unit: String, within: Duration },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Ending {
    Status(i32),
    Signal(String),
    OomKiller,
    /// backtrail has ended it after this time.
    TimeLimit(Duration),
}

#[derive(Clone, Debug, PartialEq)]
pub struct BadAccess {
    /// `None` when a handler has hidden it.
    pub signal: Option<String>,
    /// `None` for one that no program can have.
    pub address: Option<u64>,
    pub region: Region,
    pub is_write: Option<bool>,
    pub callee: Option<String>,
    pub culprit: Option<Culprit>,
}

/// The expression that made an access bad.
#[derive(Clone, Debug, PartialEq)]
pub enum Culprit {
    Pointer(Datum),
    Index { index: Datum, array: Datum },
    Length(Datum),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Arithmetic {
    DivisionByZero,
    QuotientOverflow,
    FloatDivisionByZero,
    Float,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Trap {
    SystemCallRefused,
    Breakpoint,
    ByCompiler,
    IllegalInstruction(Option<String>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Abort {
    Called,
    /// With the runtime's reason.
    Terminated(String),
    ThreadNotJoined(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct HeapFault {
    pub complaint: Complaint,
    pub is_double_free: bool,
    /// What was given to `free`.
    pub pointer: Option<Datum>,
    pub damage: Option<Damage>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Complaint {
    /// glibc's own words.
    Message(String),
    Crashed {
        signal: String,
        function: &'static str,
    },
}

#[derive(Clone)]
pub enum Note {
    ForkedChild(u32),
    HasHandler(String),
    EndedByHandler,
    Recovered(Box<Failure>),
    RecoveredFromPanic,
    Before(Box<Failure>),
    /// In a copy that this command built with the sanitizers, or else under valgrind.
    FoundByChecker {
        build: Option<String>,
    },
    Afterwards(Box<Failure>),
    AtAnotherTime(Box<Failure>),
    /// The text in this array runs on for this many bytes.
    Overrun(Datum, usize),
    FaultedBeforeReturn(Culprit),
    FromCore(Subject),
    ReportsInAll(usize),
    PanicNames(Site),
    /// The run was a contained one, and has likely met this.
    MetObstacle(Obstacle),
    /// It may be halfway through its work, so it was not ended. `output` is the file to which it prints.
    LeftRunning {
        pid: u32,
        output: Option<String>,
    },
    /// The test of this name fails in the suite, and passed in so many runs by itself.
    PassesAlone(String, u32),
    /// It was run this often, until it failed or for as long as was asked.
    Repeated(u32),
    /// The output is as expected only once the line ends of both are evened out.
    LineEndsDiffer,
}

/// Something that triage needs, and lacks.
#[derive(Clone, Debug, PartialEq)]
pub enum Gap {
    /// The core was made by another build of this file.
    OtherBuild(String),
    MissingLibrary(String),
    /// With gdb's complaint.
    UnreadableDebugInfo(String),
    /// With gdb's complaint.
    UnreadableState(String),
    NoDebugInfo,
    NoSource,
}

impl Failure {
    pub fn new(symptom: Symptom) -> Self {
        let (location, stack, lead, scene) = (None, Stack::default(), None, None);
        let (values, notes, gaps, evidence, lineage, output) = Default::default();
        Self { symptom, location, stack, values, notes, gaps, evidence, lead, scene, lineage, output }
    }

    pub async fn at(scene: &Scene, symptom: Symptom, lead: Option<Lead>) -> Result<Self> {
        let (location, mut stack) = (calls::own_site(scene).await?, scene.stack());
        // Without its debug info, a library has no name for the variant of a routine that this CPU gets.
        if stack.callee.is_none() && scene.own() == Some(1) && scene.is_in_library(0) {
            stack.callee = calls::callee(scene, 1).await?;
        }
        Ok(Self { location, stack, lead, scene: Some(scene.clone()), ..Self::new(symptom) })
    }

    /// At a stop that the program has gone on from, so that only the frames are left.
    pub async fn formerly_at(scene: &Scene, symptom: Symptom, lead: Option<Lead>) -> Result<Self> {
        let location = match scene.own() {
            Some(own) => Some(scene.site(own).await?),
            None => None,
        };
        Ok(Self { location, stack: scene.stack(), lead, ..Self::new(symptom) })
    }

    pub fn kind(&self) -> Kind {
        self.symptom.kind()
    }

    /// Whether another run has failed in the same way, at the same place, and come there by the same calls.
    pub fn is_like(&self, other: &Self) -> bool {
        // A function's name may be spelled otherwise without a library's debug info.
        let key = |site: &Site| (site.line, site.line.map_or(site.function.clone(), |_| String::new()));
        let calls = |it: &Self| it.stack.entries.iter().map(|(site, _)| key(site)).collect::<Vec<_>>();
        let is_same_place = self.location.as_ref().map(key) == other.location.as_ref().map(key);
        self.kind() == other.kind()
            && is_same_place
            && (self.location.is_none() || calls(self) == calls(other))
    }
}

impl Culprit {
    pub fn datum(&self) -> &Datum {
        let (Self::Pointer(datum) | Self::Index { index: datum, .. } | Self::Length(datum)) = self;
        datum
    }
}

impl BadAccess {
    fn kind(&self) -> Kind {
        let is_low = self.address.is_some_and(|address| address < NULL_REACH);
        // A member of a null pointer has a small, aligned address. Any other small number was never a pointer.
        let is_null = |bits: u64| bits == 0 || is_low && bits < 4096 && bits.is_multiple_of(4);
        match (&self.culprit, &self.region) {
            (Some(Culprit::Length(_)), _) | (_, Region::PastEndOf(_)) => Kind::BufferOverflow,
            (Some(Culprit::Pointer(pointer)), _) if pointer.bits.is_some_and(is_null) => {
                Kind::NullDereference
            }
            (None, Region::Unmapped | Region::Unknown) if is_low => Kind::NullDereference,
            _ => Kind::BadAccess,
        }
    }
}

impl Symptom {
    pub fn kind(&self) -> Kind {
        match self {
            Self::Healthy(_) | Self::Printed(_) => Kind::None,
            Self::Unknown { .. } => Kind::Unknown,
            Self::BadAccess(access) => access.kind(),
            Self::BadCall { .. } | Self::LostJump { .. } => Kind::BadJump,
            Self::Smashed { .. } | Self::Fortified { .. } => Kind::BufferOverflow,
            Self::Recursion { .. } | Self::StackUsedUp { .. } => Kind::StackOverflow,
            Self::Arithmetic {
                trouble: Arithmetic::DivisionByZero | Arithmetic::FloatDivisionByZero,
                ..
            } => Kind::DivisionByZero,
            Self::Arithmetic { .. } => Kind::UndefinedBehavior,
            Self::Trap(_) | Self::Signalled { .. } | Self::Aborted(_) => Kind::Abort,
            Self::Assertion { .. } => Kind::Assertion,
            Self::Exception { type_name, .. } if type_name == "std::bad_alloc" => Kind::OutOfMemory,
            Self::Exception { .. } => Kind::UncaughtException,
            Self::Panic(_) => Kind::Panic,
            Self::Heap(fault) if fault.is_double_free => Kind::DoubleFree,
            Self::Heap(_) => Kind::HeapCorruption,
            Self::Checker { kind, .. } => *kind,
            Self::Deadlock(_) => Kind::Deadlock,
            Self::Busy(_) => Kind::BusyLoop,
            Self::Blocked { .. } => Kind::Blocked,
            Self::AllocationFailed { .. } | Self::OomKilled(_) => Kind::OutOfMemory,
            Self::Ended(_) => Kind::ExitStatus,
            Self::WrongOutput { .. } => Kind::WrongOutput,
            Self::UnitEnded { ending: Ending::OomKiller, .. } => Kind::OutOfMemory,
            Self::UnitEnded { ending: Ending::Signal(signal), .. } if signal == "SIGABRT" => Kind::Abort,
            Self::UnitEnded { ending: Ending::Signal(signal), .. }
                if ["SIGSEGV", "SIGBUS"].contains(&&**signal) =>
            {
                Kind::BadAccess
            }
            Self::UnitEnded { .. } => Kind::ExitStatus,
        }
    }

    /// The value that the summary blames.
    pub fn culprit(&self) -> Option<&Datum> {
        match self {
            Self::BadAccess(access) => access.culprit.as_ref().map(Culprit::datum),
            Self::BadCall { pointer: datum, .. } | Self::Arithmetic { divisor: datum, .. } => datum.as_ref(),
            Self::Heap(fault) => fault.pointer.as_ref(),
            _ => None,
        }
    }
}
