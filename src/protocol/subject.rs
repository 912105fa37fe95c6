//! What a run debugs.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::invocation::Invocation;

/// Paths are on the target, except the ELF of a `Remote` or a `Kernel`, which gdb reads on the host.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Subject {
    Program(Invocation),
    Pid {
        pid: u32,
    },
    Name {
        name: String,
    },
    Core {
        program: String,
        core: String,
    },
    /// A gdb stub at `HOST:PORT`.
    Remote {
        address: String,
        program: String,
    },
    /// Firmware, in a QEMU that backtrail starts.
    Kernel {
        program: String,
        /// QEMU replays a run that it has just recorded, and can go back through it.
        #[serde(default)]
        is_reversible: bool,
    },
}

impl Subject {
    pub fn program(&self) -> Option<&str> {
        match self {
            Self::Program(Invocation { program, .. })
            | Self::Core { program, .. }
            | Self::Remote { program, .. }
            | Self::Kernel { program, .. } => Some(program),
            Self::Pid { .. } | Self::Name { .. } => None,
        }
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Program(invocation) => invocation.fmt(f),
            Self::Pid { pid } => write!(f, "process {pid}"),
            Self::Name { name } => write!(f, "process {name}"),
            Self::Core { program, core } => write!(f, "core {core} of {program}"),
            Self::Remote { address, program } => write!(f, "{program} at {address}"),
            Self::Kernel { program, .. } => write!(f, "{program} in QEMU"),
        }
    }
}
