//! What a real run did to the world around it, and what a contained run was kept from.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

const NAMED_FILES: usize = 3;

/// What a real run has been seen to change or reach so far.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Footprint {
    /// In the order in which it first touched them.
    pub files: Vec<FileChange>,
    pub reached: BTreeSet<Reach>,
    /// With any of these, it may have done more.
    pub gaps: BTreeSet<Gap>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileChange {
    pub path: String,
    pub change: Change,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Change {
    /// It was opened for writing, or its mode, owner or times were set.
    Written,
    /// It was opened only to add to its end.
    Appended,
    Created,
    Removed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reach {
    Network,
    /// A Unix socket or a FIFO.
    Socket,
    Signal,
    SharedMemory,
    Device,
    /// The kernel's settings, mounts, clock or modules.
    System,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Gap {
    NotWatched,
    TooManyCalls,
    TooLarge,
    UnwatchedChild,
    /// It used io_uring, or did something else that the watch could not follow.
    Obscured,
}

/// A cap, or a part of the containment, that a contained run has likely met.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Obstacle {
    Memory,
    Processes,
    Disk,
    Time,
    Network,
    Device,
    ForeignOwner,
    CrossDevice,
    ReadOnly,
}

/// How often the program was started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunCounts {
    pub real: u32,
    pub contained: u32,
}

impl Footprint {
    pub fn is_complete(&self) -> bool {
        self.gaps.is_empty()
    }

    pub fn is_harmless(&self) -> bool {
        self.is_complete() && self.files.is_empty() && self.reached.is_empty()
    }
}

impl std::ops::Sub for RunCounts {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        Self { real: self.real - earlier.real, contained: self.contained - earlier.contained }
    }
}

/// It follows "the run": "wrote /srv/ledger and used the network".
impl fmt::Display for Footprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut deeds: Vec<_> = self.files.iter().take(NAMED_FILES).map(ToString::to_string).collect();
        let more = self.files.len().saturating_sub(NAMED_FILES);
        deeds.extend((more > 0).then(|| format!("changed {more} more")));
        deeds.extend(self.reached.iter().map(ToString::to_string));
        deeds.extend(self.gaps.iter().map(ToString::to_string));
        match &deeds[..] {
            [] => f.write_str("changed nothing"),
            [only] => f.write_str(only),
            [most @ .., last] => write!(f, "{} and {last}", most.join(", ")),
        }
    }
}

impl fmt::Display for FileChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = match self.change {
            Change::Written => "wrote",
            Change::Appended => "added to",
            Change::Created => "created",
            Change::Removed => "removed",
        };
        write!(f, "{verb} {}", crate::text::printable(&self.path))
    }
}

impl fmt::Display for Reach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Network => "used the network",
            Self::Socket => "used a Unix socket or a FIFO",
            Self::Signal => "signalled another process",
            Self::SharedMemory => "used shared memory or a queue",
            Self::Device => "opened a device",
            Self::System => "changed the system's settings",
        })
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NotWatched => "could not be watched",
            Self::TooManyCalls => "made too many system calls to be watched to its end",
            Self::TooLarge => "changed more than could be saved",
            Self::UnwatchedChild => "started processes that could not be watched in full",
            Self::Obscured => "did something that the watch could not follow",
        })
    }
}

/// It follows "the contained run".
impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Memory => "met its cap on memory (containment.memory_mib)",
            Self::Processes => "met its cap on processes (containment.processes)",
            Self::Disk => "met its cap on what it may write (containment.disk_mib)",
            Self::Time => "met its cap on time",
            Self::Network => "could reach no network and no other program's socket",
            Self::Device => "could open no device",
            Self::ForeignOwner => "could not write another user's file (EOVERFLOW)",
            Self::CrossDevice => "could not rename a folder, or move a file between folders of / (EXDEV)",
            Self::ReadOnly => "met a file that is read-only inside the sandbox",
        })
    }
}
