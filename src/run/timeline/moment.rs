//! Names a moment of a run by counting, so that another run can be stopped at the same one.

use std::ops::RangeInclusive;
use std::sync::Arc;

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
    /// It is about to run the instruction, and the person's condition holds.
    Conditional {
        address: u64,
        condition: String,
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
    /// It faults, at this instruction if one is given. It is the only trigger of its stage.
    Fault {
        address: Option<u64>,
    },
    /// It passes a milestone, which is counted at full speed. It is the only trigger of its stage.
    Pass(Milestone),
}

impl Trigger {
    pub fn instruction(address: u64) -> Self {
        Self::Instruction { address, stack: 0..=u64::MAX }
    }
}

/// The `count`th time that one of `triggers` fires, after the stage before.
#[derive(Clone, Debug, PartialEq)]
pub struct Stage {
    pub triggers: Arc<[Trigger]>,
    pub count: u64,
}

impl Stage {
    pub fn milestone(&self) -> Option<&Milestone> {
        if let [Trigger::Pass(milestone)] = &*self.triggers { Some(milestone) } else { None }
    }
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
    pub stages: Vec<Stage>,
}

impl Route {
    pub fn then(&self, triggers: &[Trigger], count: u64) -> Self {
        let mut route = self.clone();
        route.stages.push(Stage { triggers: triggers.into(), count });
        route
    }

    /// Its first `stages` stages, and `count` firings of the next.
    pub fn until(&self, stages: usize, count: u64) -> Self {
        let partial = self.stages.get(stages).filter(|_| count > 0).map(|it| Stage { count, ..it.clone() });
        Self { stages: self.stages.iter().take(stages).cloned().chain(partial).collect() }
    }

    /// To the firing before its last one. `None` if that is the first of its stage.
    pub fn one_less(&self) -> Option<Self> {
        let last = self.stages.last().filter(|last| last.count > 1)?;
        Some(self.until(self.stages.len() - 1, last.count - 1))
    }

    /// What is left of it at `start`. `None` unless it leads through that.
    pub fn after(&self, start: &Self) -> Option<Self> {
        let Some((last, whole)) = start.stages.split_last() else { return Some(self.clone()) };
        let (next, rest) = self.stages.strip_prefix(whole)?.split_first()?;
        let count = next.count.checked_sub(last.count).filter(|_| next.triggers == last.triggers)?;
        let unfinished = (count > 0).then(|| Stage { count, ..next.clone() });
        Some(Self { stages: unfinished.into_iter().chain(rest.iter().cloned()).collect() })
    }

    /// Orders the beginnings of one route.
    pub fn length(&self) -> (usize, u64) {
        (self.stages.len(), self.stages.last().map_or(0, |last| last.count))
    }

    pub fn last_triggers(&self) -> &[Trigger] {
        self.stages.last().map_or(&[], |stage| &stage.triggers)
    }

    pub fn ends_in_write(&self) -> bool {
        matches!(self.last_triggers(), [Trigger::Write { .. }])
    }

    pub fn ends_in_fault(&self) -> bool {
        matches!(self.last_triggers(), [Trigger::Fault { .. }])
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Moment {
    Reached(Route),
    /// The number of an instruction in gdb's recording, or `None` for its end.
    Recorded(Option<u64>),
    /// No route is known that leads to it.
    Unnamed,
}

impl Moment {
    pub fn route(&self) -> Result<&Route, Unreachable> {
        if let Self::Reached(route) = self { Ok(route) } else { Err(Unreachable::Diverged) }
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_route_goes_on_from_each_of_its_beginnings_and_from_no_other() {
        let [a, b] = [[Trigger::instruction(1)], [Trigger::instruction(2)]];
        let (start, route) = (Route::default(), Route::default().then(&a, 5).then(&b, 3));
        assert_eq!(route.after(&start), Some(route.clone()));
        assert_eq!(route.after(&route.until(0, 2)), Some(start.then(&a, 3).then(&b, 3)));
        assert_eq!(route.after(&route.until(1, 0)), Some(start.then(&b, 3)));
        assert_eq!(route.after(&route), Some(start.clone()));
        for other in [start.then(&a, 6), start.then(&b, 1), start.then(&a, 4).then(&b, 1), route.then(&a, 1)]
        {
            assert_eq!(route.after(&other), None);
        }
        assert_eq!((route.one_less(), route.until(1, 1).one_less()), (Some(route.until(1, 2)), None));
    }
}
