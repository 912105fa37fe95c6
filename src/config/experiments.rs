//! `[experiments]`: the simulator, and what describes an image that lacks debug info.

use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;

use super::gdb::Seconds;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ExperimentSettings {
    /// In place of `qemu-system-ARCH`.
    pub qemu: Option<String>,
    /// QEMU's options that choose the machine. RISC-V has a default.
    pub qemu_args: Option<Vec<String>>,
    /// How long a run is recorded for reverse execution.
    pub reverse_seconds: Seconds,
    /// How long a target may take to stop before it counts as wedged.
    pub stop_seconds: Seconds,
    pub symbol_file: Option<PathBuf>,
    /// Added to each address of `symbol_file`.
    pub bias: i64,
    pub schemas: Vec<PathBuf>,
    pub mailbox: Option<PathBuf>,
}

impl Default for ExperimentSettings {
    fn default() -> Self {
        Self {
            qemu: None,
            qemu_args: None,
            reverse_seconds: Seconds(Duration::from_secs(2)),
            stop_seconds: Seconds(Duration::from_secs(10)),
            symbol_file: None,
            bias: 0,
            schemas: Vec::new(),
            mailbox: None,
        }
    }
}
