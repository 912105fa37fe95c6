//! Names a moment of a run by counting, so that another run can be stopped at the same one.

use std::ops::RangeInclusive;

/// Something that a program does many times.
#[derive(Clone, Debug, PartialEq)]
pub enum Trigger {
    Write {
        address: u64,
        size: u64,
    },
    /// It is about to run the instruction, with its stack pointer in this range. That tells the calls of a
    /// recursion, and threads, apart.
    Instruction {
        address: u64,
        stack: RangeInclusive<u64>,
    },
    /// It enters a library function, with this first argument if one is given.
    Call {
        function: &'static str,
        argument: Option<u64>,
    },
    /// It gives the memory at this address back to the kernel.
    Unmap {
        address: u64,
    },
    /// A system call returns, and the memory then holds `bits`.
    KernelWrite {
        address: u64,
        size: u64,
        bits: u64,
    },
}

impl Trigger {
    pub fn instruction(address: u64) -> Self {
        Self::Instruction { address, stack: 0..=u64::MAX }
    }
}

/// The `count`th time that one of `triggers` fires, after the stage before.
#[derive(Clone, Debug, PartialEq)]
pub struct Stage {
    pub triggers: Vec<Trigger>,
    pub count: u64,
}

/// A few instructions that the program can be made to count its own passes through.
#[derive(Clone, Debug, PartialEq)]
pub struct Milestone {
    pub address: u64,
    pub bytes: Vec<u8>,
    /// What to add to the address to come to free space for the code that counts.
    pub spare: u64,
}

/// A way from the start of a run to one of its moments.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Route {
    /// First, this many passes through a milestone, at full speed.
    pub skip: Option<(Milestone, u64)>,
    pub stages: Vec<Stage>,
}

impl Route {
    pub fn then(&self, triggers: &[Trigger], count: u64) -> Self {
        let mut route = self.clone();
        route.stages.push(Stage { triggers: triggers.to_vec(), count });
        route
    }

    pub fn ends_in_write(&self) -> bool {
        matches!(self.stages.last().map(|stage| &stage.triggers[..]), Some([Trigger::Write { .. }]))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Moment {
    /// The program's nth fault, counted from 1.
    Fault(u32),
    Reached(Route),
    /// The number of an instruction in gdb's recording, or `None` for its end.
    Recorded(Option<u64>),
}

/// How the last write to some memory came about.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Written {
    /// `is_done` tells that the program stands after the instruction, and not before it.
    ByProgram {
        old: Option<u64>,
        new: u64,
        is_done: bool,
    },
    ByKernel,
    /// `since_entry` tells that only the present call of the function that owns the stack slot was searched.
    Never {
        since_entry: bool,
    },
}

/// Why a moment cannot be reached.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Unreachable {
    #[error("A later run took another course. Threads, time or chance may steer this program.")]
    Diverged,
    #[error("The time for the search is used up. --budget allows more.")]
    OutOfTime,
    #[error(
        "This target has no hardware watchpoints, or too few, so the writes to memory cannot be found. With gdb's `record` on before the fault, none are needed."
    )]
    NoWatchpoints,
    #[error("It was not changed since gdb's recording began.")]
    BeforeRecording,
}
