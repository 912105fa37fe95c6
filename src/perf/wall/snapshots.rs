//! What the sampler writes: gzipped lines of JSON, of which the first names the CPU and each other is a round.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::profile::{RUNNING, ratio};

const DAMAGED: &str = "The sampler's file is cut off or damaged. Check for a full disk, and record again";

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Machine {
    X86_64,
    Aarch64,
}

#[derive(Deserialize)]
pub(super) struct Round {
    /// Since the last.
    pub nanoseconds: u64,
    /// Of each process in which it has changed.
    pub code: BTreeMap<u32, Vec<Code>>,
    pub samples: Vec<Sample>,
}

/// An executable mapping.
#[derive(Deserialize)]
pub(super) struct Code {
    pub start: u64,
    pub end: u64,
    pub offset: u64,
    pub path: String,
}

#[derive(Deserialize)]
pub(super) struct Sample {
    pub pid: u32,
    pub tid: u32,
    pub name: String,
    /// `None` when the thread is where its last sample had it.
    pub state: Option<State>,
    /// By their DWARF numbers, and then the program counter. Few are known of a thread that waits.
    #[serde(default)]
    pub registers: Vec<Option<u64>>,
    /// From the stack pointer up, in Base64.
    #[serde(default)]
    pub stack: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum State {
    Running,
    Lock,
    /// A futex that is not known to be a lock, without a time limit and with one.
    Condition,
    Timed,
    /// A sleep, a poll or a futex that goes on after a stop, as when gdb has attached. The kernel does not say which.
    Resumed,
    Sleep,
    File,
    Socket,
    Pipe,
    Device,
    Poll,
    Child,
    Signal,
    Stopped,
    Other,
}

impl State {
    pub fn frame_name(self) -> &'static str {
        match self {
            Self::Running => RUNNING,
            Self::Lock => "[lock]",
            Self::Condition => "[condition or join]",
            Self::Timed | Self::Resumed => "[timed wait]",
            Self::Sleep => "[sleeping]",
            Self::File => "[file I/O]",
            Self::Socket => "[socket I/O]",
            Self::Pipe => "[pipe I/O]",
            Self::Device => "[terminal or device I/O]",
            Self::Poll => "[poll]",
            Self::Child => "[child process]",
            Self::Signal => "[signal]",
            Self::Stopped => "[stopped]",
            Self::Other => "[other wait]",
        }
    }

    /// Whether it only waits for other threads, whose own samples then tell why that takes time.
    pub fn is_idle(self) -> bool {
        matches!(self, Self::Condition | Self::Child | Self::Signal)
    }

    /// The kernel cannot tell one use of a futex from another, but the names of the innermost functions can.
    pub fn told_by(self, functions: impl Iterator<Item = impl AsRef<str>>) -> Self {
        const LOCKS: [&str; 7] = ["lock", "mutex", "rwlock", "rdlock", "wrlock", "rawmutex", "rawrwlock"];
        const OTHERS: [&str; 8] =
            ["cond", "condvar", "condition", "join", "clockjoin", "sem", "barrier", "recv"];
        if !matches!(self, Self::Condition | Self::Timed | Self::Resumed) {
            return self;
        }
        for name in functions.map(|name| name.as_ref().to_lowercase()) {
            let has =
                |words: &[&str]| name.split(|c: char| !c.is_alphanumeric()).any(|it| words.contains(&it));
            if has(&OTHERS) {
                return self;
            } else if has(&LOCKS) {
                return Self::Lock;
            } else if self == Self::Resumed && name.ends_with("sleep") {
                return Self::Sleep;
            } else if self == Self::Resumed && has(&["poll"]) {
                return Self::Poll;
            }
        }
        self
    }
}

pub(super) fn read(file: &Path) -> Result<(Machine, impl Iterator<Item = Result<Round>>)> {
    let mut lines = BufReader::new(flate2::read::GzDecoder::new(File::open(file)?)).lines();
    let machine = serde_json::from_str(&lines.next().context(DAMAGED)?.context(DAMAGED)?).context(DAMAGED)?;
    Ok((machine, lines.map(|line| serde_json::from_str(&line.context(DAMAGED)?).context(DAMAGED))))
}

/// Of the time, the share in which no thread ran or was ready to.
pub fn waiting_share(file: &Path) -> Result<f64> {
    let (mut waited, mut whole) = (0u64, 0u64);
    for round in read(file)?.1 {
        let Round { nanoseconds, samples, .. } = round?;
        if !samples.is_empty() {
            let is_running = samples.iter().any(|sample| sample.state == Some(State::Running));
            whole = whole.saturating_add(nanoseconds);
            waited = waited.saturating_add(if is_running { 0 } else { nanoseconds });
        }
    }
    Ok(ratio(waited, whole))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_innermost_telling_name_decides_what_a_futex_is() {
        let told = |names: &[&str]| State::Condition.told_by(names.iter());
        assert_eq!(told(&["syscall", "std::sys::sync::mutex::futex::Mutex::lock_contended"]), State::Lock);
        assert_eq!(told(&["pthread_rwlock_wrlock"]), State::Lock);
        assert_eq!(told(&["pthread_cond_wait", "take_lock"]), State::Condition);
        assert_eq!(told(&["read_block", "clock"]), State::Condition);
        assert_eq!(State::Resumed.told_by(["clock_nanosleep"].iter()), State::Sleep);
    }
}
