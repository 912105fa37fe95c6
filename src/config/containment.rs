//! `[containment]`: the caps on a contained run.

use std::num::NonZeroU32;

use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ContainmentSettings {
    /// A sandbox never gets more than half of the memory that is available.
    pub memory_mib: NonZeroU32,
    /// What a run writes is held in memory, so this is never more than a quarter of what is available.
    pub disk_mib: NonZeroU32,
    pub processes: NonZeroU32,
    pub cpu_seconds: NonZeroU32,
}

impl Default for ContainmentSettings {
    fn default() -> Self {
        let cap = |value| NonZeroU32::new(value).unwrap_or(NonZeroU32::MIN);
        Self { memory_mib: cap(4096), disk_mib: cap(2048), processes: cap(1024), cpu_seconds: cap(600) }
    }
}
