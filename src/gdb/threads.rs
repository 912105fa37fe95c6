//! The threads that gdb has announced. It takes long to list thousands.

use std::collections::BTreeMap;

#[derive(Default)]
pub(super) struct KnownThreads {
    /// Each with the id of its thread group.
    pub announced: BTreeMap<u32, u32>,
    /// Announcements may have been missed.
    pub has_gaps: bool,
}

impl KnownThreads {
    /// In rising order. `None` when gdb has to be asked.
    pub fn ids(&self) -> Option<Vec<u32>> {
        (!self.has_gaps).then(|| self.announced.keys().copied().collect())
    }

    pub fn may_be_several(&self) -> bool {
        self.has_gaps || self.announced.len() > 1
    }

    pub fn has_one_in(&self, group: u32) -> bool {
        self.announced.values().any(|it| *it == group)
    }
}
