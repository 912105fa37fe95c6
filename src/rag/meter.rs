//! Shows progress with the time left, once the work has lasted a moment.

use std::time::{Duration, Instant};

use crate::bus::{Progress, Scope};

pub struct Meter {
    task: &'static str,
    unit: &'static str,
    scope: Scope,
    progress: Option<Progress>,
    started: Instant,
    reported: Instant,
}

impl Meter {
    const EVERY: Duration = Duration::from_millis(400);

    pub fn new(task: &'static str, unit: &'static str, scope: &Scope) -> Self {
        let started = Instant::now();
        Self { task, unit, scope: scope.clone(), progress: None, started, reported: started }
    }

    pub fn report(&mut self, done: u64, total: u64) {
        if self.reported.elapsed() < Self::EVERY || done == 0 {
            return;
        }
        self.reported = Instant::now();
        let left = match (self.started.elapsed().as_secs_f64() * total.saturating_sub(done) as f64
            / done as f64) as u64
        {
            seconds @ ..90 => format!("{seconds} s"),
            seconds => format!("{} min", (seconds + 30) / 60),
        };
        let progress = self.progress.get_or_insert_with(|| self.scope.progress(self.task));
        progress.update(format!("{done} of {total} {}, {left} left", self.unit), Some(done), Some(total));
    }
}
