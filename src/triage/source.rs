//! What it takes to be a source of evidence, and what a source may use.

use std::time::{Duration, Instant};

use anyhow::Result;
use async_trait::async_trait;

use super::case::Case;
use super::experiments::Bench;
use super::failure::Debuggee;
use super::landmarks::Landmarks;
use super::past::Past;
use crate::run::{Runner, Startup};

/// One way of finding out.
#[async_trait]
pub trait Source: Sync {
    /// What it does, for the progress line: "Tracing the bad value".
    fn activity(&self) -> &'static str;

    fn name(&self) -> &'static str {
        std::any::type_name::<Self>().rsplit("::").next().unwrap_or_default()
    }

    /// `None` when it has nothing to add to the case as that stands. It is asked again after each other source.
    fn cost(&self, case: &Case) -> Option<Cost>;

    /// Adds to the case. It is called once at most. An error ends only this source, and the report tells of it.
    async fn gather(&self, case: &mut Case, means: &mut Means<'_>) -> Result<()>;
}

/// The cheapest come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cost {
    /// It reads the stop and the source.
    Reading,
    /// It runs the program about this often, to tell whether there is a fault at all.
    Check(u32),
    /// It runs the program about this often, to find the cause. That is done only on request.
    Search(u32),
}

pub struct Means<'a> {
    /// The gdb in which the failure was seen.
    pub debuggee: &'a Debuggee,
    pub runner: &'a Runner,
    /// How to start the program again. `None` for a core or an attached process.
    pub startup: Option<Startup>,
    /// The command that builds the program, if the user has given it.
    pub build: Option<&'a str>,
    /// Once a source has opened it. It stands wherever the last source left it.
    pub past: Option<Past>,
    /// How long the first run took.
    pub run_time: Duration,
    pub deadline: Instant,
    /// How much of the time that is left a past may use.
    pub trail_share: f32,
    pub bench: Bench<'a>,
    pub landmarks: &'a Landmarks,
    /// Shows the case as it stands.
    pub publish: &'a (dyn Fn(&Case) + Sync),
}

impl Means<'_> {
    /// When this share of the time that is left will be used up.
    pub fn after_share(&self, share: f32) -> Instant {
        Instant::now() + self.deadline.saturating_duration_since(Instant::now()).mul_f32(share)
    }

    /// Ends the reruns, or returns a recording gdb to where the person was.
    pub async fn close(self) -> Result<()> {
        self.bench.close().await;
        match self.past {
            Some(past) => past.timeline.close().await,
            None => Ok(()),
        }
    }
}
