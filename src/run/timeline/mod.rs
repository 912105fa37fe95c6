//! The moments of a run, and the way back to them. All addresses are those of the first run.

mod checkpoints;
mod counters;
mod course;
mod cursor;
mod driver;
mod likeness;
mod moment;
mod passes;
mod pins;
mod reverse;
mod runs;
mod search;
mod stopped;
mod stops;

pub use course::{Course, Descent};
pub use cursor::word_at;
pub use driver::Lookout;
pub use likeness::Unlike;
pub use moment::{Moment, Route, Trigger, Unreachable, Written};
pub use pins::{Readings, pin};
pub use reverse::{Reverse, is_recording};
pub use runs::{KEEP_ORPHANS, Purpose, Runs, is_fatal};
pub use search::Aftermath;
pub use stops::{Stops, note_stops};

use std::sync::Arc;

use anyhow::Result;

use crate::gdb::Debugger;
use crate::program::shift::Shift;

pub enum Timeline {
    /// Each move runs the program again, from its start or a checkpoint: a search twice, and a few times more in a hot loop.
    Rerun(Box<Runs>),
    /// Each move goes through gdb's recording, at some 100,000 instructions a second.
    Recorded(Box<Reverse>),
}

impl Timeline {
    /// The gdb that stands at the present moment, its thread, and where things lie in its process.
    pub fn position(&self) -> (Arc<Debugger>, u32, Shift) {
        match self {
            Self::Rerun(runs) => (runs.run.gdb.clone(), runs.thread, runs.shift),
            Self::Recorded(reverse) => (reverse.gdb.clone(), reverse.thread, Shift::default()),
        }
    }

    pub fn now(&self) -> Moment {
        match self {
            Self::Rerun(runs) => runs.now.clone(),
            Self::Recorded(reverse) => reverse.now.clone(),
        }
    }

    pub fn course(&self) -> Option<Arc<Course>> {
        if let Self::Rerun(runs) = self { Some(runs.course.clone()) } else { None }
    }

    pub async fn go_to(&mut self, moment: &Moment) -> Result<()> {
        match self {
            Self::Rerun(runs) => runs.go_to(moment.route()?).await.map(drop),
            Self::Recorded(reverse) => reverse.go_to(moment).await,
        }
    }

    /// Goes to the last time before `before` that one of `triggers` fired. If none did, it goes to `before`.
    pub async fn back_to(&mut self, triggers: &[Trigger], before: &Moment) -> Result<bool> {
        match self {
            Self::Rerun(runs) => runs.back_to(triggers, before.route()?).await,
            Self::Recorded(reverse) => reverse.back_to(triggers, before).await,
        }
    }

    /// Goes to the last write before the present moment. `entry` is the call whose stack frame holds the memory.
    pub async fn back_to_write(
        &mut self,
        address: u64,
        size: u64,
        entry: Option<Trigger>,
    ) -> Result<Written> {
        match self {
            Self::Rerun(runs) => runs.back_to_write(address, size, entry).await,
            Self::Recorded(reverse) => reverse.back_to_write(address, size).await,
        }
    }

    /// For what only a run of our own allows, such as changing it.
    pub fn runs(&mut self) -> Option<&mut Runs> {
        if let Self::Rerun(runs) = self { Some(runs) } else { None }
    }

    #[crate::boxed]
    pub async fn close(self) -> Result<()> {
        match self {
            Self::Rerun(runs) => {
                runs.close().await;
                Ok(())
            }
            Self::Recorded(reverse) => reverse.close().await,
        }
    }
}
