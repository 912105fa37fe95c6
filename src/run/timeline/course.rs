//! What all runs of one timeline have in common.

use std::fmt;
use std::sync::OnceLock;

use super::pins::Readings;
use crate::program::shift::Layout;
use crate::run::Startup;

/// One step on the way from the program that is started to the process that matters.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Descent {
    /// Into the child of this fork of the process, counted from 1.
    Fork(u32),
    Exec,
}

pub struct Course {
    pub startup: Startup,
    pub lineage: Vec<Descent>,
    /// A function whose every call counts as a fault, although it raises no signal.
    pub alarm: Option<&'static str>,
    /// Without the debug info of installed libraries, a run starts several times as fast.
    pub needs_library_info: bool,
    /// Those of the real run, where they were noted.
    pub readings: Readings,
    /// Of the run in whose addresses moments are named. The first run sets it, unless it is set.
    pub layout: OnceLock<Layout>,
}

/// A moment of one course is no moment of another, however like it that is.
impl PartialEq for Course {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl fmt::Debug for Course {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Course({})", self.startup.invocation)
    }
}

impl Course {
    /// In the process that is started.
    pub fn new(startup: Startup) -> Self {
        Self {
            startup,
            lineage: Vec::new(),
            alarm: None,
            needs_library_info: false,
            readings: Readings::default(),
            layout: OnceLock::new(),
        }
    }
}
