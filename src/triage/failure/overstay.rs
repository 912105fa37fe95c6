//! Decides what becomes of a program that is still there when its time is up.

use std::time::{Duration, Instant};

use super::hang::Hang;

/// How long a program may run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Patience {
    /// After this it counts as hung, because somebody said so.
    Exactly(Duration),
    /// It is looked at after `first`. One that may only be slow gets until `last`.
    Default { first: Duration, last: Duration },
}

/// The time that the program itself has had, without that which gdb took.
pub struct Allowance {
    patience: Patience,
    pub spent: Duration,
    limit: Duration,
}

impl Patience {
    pub fn first(self) -> Duration {
        let (Self::Exactly(first) | Self::Default { first, .. }) = self;
        first
    }
}

impl Allowance {
    pub fn new(patience: Patience) -> Self {
        Self { patience, spent: Duration::ZERO, limit: patience.first() }
    }

    pub fn left(&self) -> Duration {
        self.limit.saturating_sub(self.spent)
    }

    pub fn spend(&mut self, since: Instant) {
        self.spent += since.elapsed();
    }

    /// The time that was allowed, for the report.
    pub fn limit(&self) -> Duration {
        self.limit
    }

    /// Gives the time that it gets in all, if it gets more.
    pub fn extend_for(&mut self, hang: &Hang) -> Option<Duration> {
        let Patience::Default { last, .. } = self.patience else { return None };
        (!hang.is_stuck && self.limit < last).then(|| {
            self.limit = last;
            last
        })
    }
}
