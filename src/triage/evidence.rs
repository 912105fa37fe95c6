//! What the sources find: typed claims about places, each with how it is known. No sentence is written here.

use super::past::Mark;
use super::probe::Datum;
use super::scene::Stack;
use crate::program::arch::Mutation;
use crate::protocol::triage::{Basis, Commit, Site};
use crate::run::rig::Patch;

#[derive(Clone, Debug, PartialEq)]
pub struct Evidence {
    pub claim: Claim,
    pub site: Site,
    pub basis: Basis,
    pub part: Part,
    /// The other values on the line at that time.
    pub values: Vec<Datum>,
    pub stack: Stack,
    /// The moment of the run at which it can be seen.
    pub mark: Option<Mark>,
}

/// What the place has to do with the failure.
#[derive(Clone, Debug, PartialEq)]
pub enum Part {
    /// The claim says all.
    Context,
    /// The bad value passed through it.
    Carrier,
    /// The bad value, or the damage, began here.
    Origin(Birth),
    /// It kept a pointer that became stale.
    Keeper,
    /// It gave a value to an origin or to its condition, at this many removes.
    Input { depth: u32, is_origin: bool },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Birth {
    Constant,
    Computed,
    /// This library function gave it. `is_failure` tells that it is the function's way to say that it failed.
    Library {
        function: String,
        is_failure: bool,
    },
    /// It was read from outside the program.
    Read,
    /// Nothing set the memory.
    Unset,
    /// The memory was written by something that had no business there, or given back while in use.
    Damage,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Claim {
    /// The failure shows here.
    Failed,
    /// It is on the stack, this many of the user's frames from the failure.
    Called {
        depth: usize,
    },
    Wrote {
        what: Thing,
        old: Option<Number>,
        new: Number,
        through: Option<String>,
        is_local: bool,
    },
    KernelWrote {
        what: Thing,
        new: Number,
        through: Option<String>,
    },
    Overwrote {
        what: Thing,
        old: Option<Number>,
        new: Option<Number>,
        through: Option<String>,
    },
    Passed {
        argument: Option<(String, String)>,
        callee: String,
    },
    Took {
        function: String,
    },
    Returned {
        value: Number,
    },
    /// It put the value together in a register.
    Made {
        value: Number,
    },
    Freed(Release),
    Allocated(Block),
    /// It is the caller of a function that only wraps an allocation or a release.
    Wraps {
        is_release: bool,
    },
    Declared(Declaration),
    /// It is on the stack of the trail's origin.
    LedToOrigin,
    /// Its condition let a place of the trail run.
    Decided,
    /// It would have set `name` at line `assignment`. With `is_branch`, it is the condition that went round that.
    Skipped {
        name: String,
        assignment: u32,
        is_branch: bool,
    },
    /// By the source, it writes to the array that ran over.
    Fills {
        array: String,
    },
    HoldsLock {
        thread: u32,
        lock: Lock,
    },
    /// By the source, it takes a lock that nobody has given back.
    TakesLock,
    Waits {
        thread: u32,
    },
    /// It tests whether to leave a loop, and these values stay as they are.
    Loops {
        unchanged: Vec<Datum>,
    },
    /// It sets a name that the loop's condition reads.
    ShouldChange {
        name: String,
    },
    Recurses,
    /// It tests whether to end a recursion.
    BaseCase,
    Thrown,
    Propagated,
    Printed {
        text: String,
    },
    /// A checker's report names it, under this title.
    Reported {
        role: Reported,
        title: String,
    },
    /// Of the runs that fail and of those that pass, so many of so many execute it. The most suspicious line has a `score` of 1.
    Covered {
        failing: (usize, usize),
        passing: (usize, usize),
        score: f32,
    },
    /// The failing run first goes another way here than the passing run of this name, which has these values.
    Parted {
        passing: String,
        theirs: Vec<Datum>,
    },
    Mutated(Box<Mutant>),
    /// The first bad commit changed it, and the failure is gone without that change. `is_alone` if no other is needed.
    Changed {
        commit: Commit,
        is_alone: bool,
    },
}

/// One changed instruction, and what it did to the failure.
#[derive(Clone, Debug, PartialEq)]
pub struct Mutant {
    pub mutation: Mutation,
    pub patch: Patch,
    pub original: Vec<u8>,
    pub effect: Effect,
    /// Among those of the same effect, from 0 to 1.
    pub score: f32,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    /// The failure is gone, and so is that of the tests in `cured`. `passing` runs were seen to pass still. With
    /// `is_sole`, no change to another function does as well.
    Cures { passing: usize, cured: Vec<String>, is_sole: bool },
    /// The failure is gone, but this run, which passed, now fails.
    Breaks(String),
    /// More of the output is right.
    Improves,
    /// The wrong part of the result changes, and nothing else.
    Alters,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Release {
    /// The allocator then put its own records where the value was read.
    Holding {
        what: Thing,
        function: &'static str,
        old: Option<Number>,
        new: Number,
    },
    /// What the pointer points to went back to the kernel, through this function.
    Unmapped {
        function: Option<String>,
    },
    FirstTime,
    BeforeWrite,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Block {
    NeverSet(Thing),
    Overrun,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Declaration {
    Uninitialised(Thing),
    InitialValue(Thing),
    Overrun(String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reported {
    /// A bad access that the program survived.
    EarlierError,
    Freed,
    Allocated,
    LastWrite,
    OtherAccess,
    HoldsLock,
    ThreadCreated,
}

/// Something in memory.
#[derive(Clone, Debug, PartialEq)]
pub enum Thing {
    Expression(String),
    Symbol {
        name: String,
        offset: u64,
    },
    Word(u64),
    ReturnAddress(Option<String>),
    FramePointer,
    Canary(String),
    /// With the size of the block before it.
    SizeField(Option<u64>),
    FreeLink,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Lock {
    pub address: u64,
    pub name: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Number {
    pub bits: u64,
    pub size: u64,
    pub is_pointer: bool,
}

impl Evidence {
    pub fn new(claim: Claim, site: Site, basis: Basis) -> Self {
        Self {
            claim,
            site,
            basis,
            part: Part::Context,
            values: Vec::new(),
            stack: Stack::default(),
            mark: None,
        }
    }

    pub fn observed(claim: Claim, site: Site) -> Self {
        Self::new(claim, site, Basis::Observed)
    }

    pub fn inferred(claim: Claim, site: Site) -> Self {
        Self::new(claim, site, Basis::Inferred)
    }

    pub fn with_part(self, part: Part) -> Self {
        Self { part, ..self }
    }
}

impl Thing {
    /// The member or variable that an assignment to it would name last.
    pub fn last_name(&self) -> Option<&str> {
        let (Self::Expression(text) | Self::Symbol { name: text, offset: 0 }) = self else { return None };
        let before_subscript = if text.ends_with(']') { text.rsplit_once('[')?.0 } else { text };
        before_subscript
            .rsplit(|c: char| !c.is_alphanumeric() && c != '_')
            .next()
            .filter(|name| !name.is_empty())
    }
}

impl Number {
    pub fn pointer(bits: u64) -> Self {
        Self { bits, size: 8, is_pointer: true }
    }
}
