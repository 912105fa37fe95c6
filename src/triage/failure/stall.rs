//! What the threads of a hung program do, as types.

use std::ops::RangeInclusive;
use std::time::Duration;

use crate::protocol::triage::Site;
use crate::triage::evidence::Lock;
use crate::triage::probe::Datum;
use crate::triage::scene::Scene;

#[derive(Clone)]
pub struct Waiter {
    pub scene: Scene,
    pub site: Option<Site>,
    pub wait: Wait,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Wait {
    Lock {
        lock: Lock,
        holder: Holder,
    },
    /// For this thread to end.
    Join(u32),
    Call {
        callee: Option<String>,
        name: Option<&'static str>,
        descriptor: Option<(u64, String)>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Holder {
    /// gdb's number for it.
    Thread(u32),
    /// The kernel's id for a thread that is not there any more.
    Gone(u32),
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Busy {
    pub after: Duration,
    pub thread: u32,
    /// The user's innermost function that does not return.
    pub function: Option<String>,
    pub forks: u64,
    /// The lines on which the samples fell, and their number.
    pub samples: Option<(RangeInclusive<u32>, usize)>,
    pub spin: Option<Spin>,
}

/// The loop that does not end.
#[derive(Clone, Debug, PartialEq)]
pub struct Spin {
    pub lines: RangeInclusive<u32>,
    /// The line of each condition that could end it, with those of its values that did not change.
    pub exits: Vec<(u32, Vec<Datum>)>,
    /// It was seen to come no nearer to its end.
    pub is_stuck: bool,
}
