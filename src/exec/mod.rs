//! Runs commands on the target: this machine, or one behind SSH.

mod capture;
mod channel;
mod command;
mod enclosure;
mod executor;
mod files;
mod invocation;
mod kill;
mod link;
mod local;
mod lookup;
mod process;
mod process_secrets;
mod run;
mod shell;
mod ssh;
mod stat;
mod sudo;
mod sudo_access;
mod targets;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;
mod transfer;
mod tunnel;

pub use capture::SPOOL_CAP_BYTES;
pub use channel::{Reader, Writer};
pub use command::{Command, Output, quote};
pub use executor::{Enclosure, Executor};
pub use files::{WriteOptions, Written};
pub use invocation::shell_line;
pub use local::is_credential;
pub use lookup::NoSuchProcess;
pub use process::{Control, Process};
pub use ssh::Address;
pub use stat::Stat;
pub use targets::Targets;
pub use transfer::{Endpoint, transfer};
pub use tunnel::Tunnel;

use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::protocol::payload::hex;

/// A panic in one task must not spread to each that shares its data.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Hex digits that no program on the target can guess.
pub fn nonce() -> anyhow::Result<String> {
    let mut bytes = [0; 8];
    getrandom::fill(&mut bytes)
        .map_err(|error| anyhow::anyhow!("The system gives no random bytes: {error}"))?;
    Ok(hex(&bytes))
}

/// A password from the environment, which the bus then keeps out of its events.
fn secret_variable(name: &str, bus: &crate::bus::Bus) -> Option<String> {
    std::env::var(name).ok().inspect(|value| drop(bus.secrets().conceal(value)))
}
