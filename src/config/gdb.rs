//! `[gdb]`: the debugger.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct GdbSettings {
    pub path: Option<String>,
    /// The target's libraries on the host, for a cross-built program.
    pub sysroot: Option<PathBuf>,
    /// From a folder in the debug info to the folder that has the source now.
    pub source_map: BTreeMap<String, String>,
}
