//! Runs commands on the target: this machine, or one behind SSH.

mod capture;
mod channel;
mod command;
mod executor;
mod files;
mod kill;
mod local;
mod process;
mod run;
mod shell;
mod sudo;
mod targets;
#[cfg(test)]
mod tests;

pub use command::{Command, Output, quote};
pub use executor::{Executor, Link};
pub use files::{WriteOptions, Written};
pub use process::{Control, Process, Reader, Writer};
pub use targets::Targets;

use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::protocol::payload::hex;

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Hex digits that no program on the target can guess.
pub fn nonce() -> anyhow::Result<String> {
    let mut bytes = [0; 8];
    getrandom::fill(&mut bytes)
        .map_err(|error| anyhow::anyhow!("The system gives no random bytes: {error}"))?;
    Ok(hex(&bytes))
}
