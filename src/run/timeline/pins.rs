//! Pins the clock, the random bytes and the libraries' addresses of a run to those of an earlier one.

use anyhow::Result;

use serde::{Deserialize, Serialize};

use crate::bus::Scope;
use crate::gdb::Debugger;

use crate::gdb::python::{self, HIDDEN, Module};

pub(super) static PINS: Module = python::module!("pins", []);

static LIBRARIES: Module = python::module!("pin_libraries", [PINS, HIDDEN]);

python::functions! {
    in LIBRARIES;
    fn begin(for_calls: [&str; 3], known: Option<&Readings>, for_mmap: [&str; 2]) -> ();
}

python::functions! {
    in PINS;

    fn readings() -> Readings;
}

/// What a run has got from the clock and the kernel's random bytes. It may hold keys, so it is never recorded.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Readings(serde_json::Map<String, serde_json::Value>);

impl Readings {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Of the latest start in a gdb that `pin` was called for.
    pub async fn of(gdb: &Debugger, scope: &Scope) -> Result<Self> {
        match gdb.is_installed(&PINS) {
            true => Ok(gdb.python(readings(), scope).await?),
            false => Ok(Self::default()),
        }
    }
}

/// Each later start gets `known`, and whatever the start before it got beyond those. Without `known`, a start's
/// readings are only noted. Nothing is pinned behind gdbserver, or on a CPU with 32-bit addresses.
pub async fn pin(gdb: &Debugger, known: Option<&Readings>, scope: &Scope) -> Result<()> {
    if let Some(cpu) = gdb.cpu().filter(|cpu| cpu.word == 8 && gdb.is_native()) {
        let [address, .., file, _] = cpu.system_calls.arguments;
        gdb.python(
            begin([cpu.arguments[0], cpu.arguments[1], cpu.results[0]], known, [address, file]),
            scope,
        )
        .await?;
    }
    Ok(())
}
