//! A bench's hooks, and the hits that they have had.

use std::collections::{BTreeMap, VecDeque};

use super::firmware::layout::Layout;
use crate::protocol::lab::{Hit, Hook};

#[derive(Default)]
pub(super) struct Ledger {
    pub hooks: BTreeMap<u32, Armed>,
    /// The counts of removed hooks, by address and name.
    pub retired: BTreeMap<(u64, String), u64>,
    pub last_id: u32,
    pub hits: VecDeque<Hit>,
    /// Those that are no longer kept included.
    pub total: u64,
}

pub(super) struct Armed {
    pub hook: Hook,
    /// Tells apart two hooks on the same bytes.
    pub kind: String,
    pub layout: Layout,
    /// Without the returns.
    pub count: u64,
}

impl Ledger {
    pub fn next_id(&mut self) -> u32 {
        self.last_id += 1;
        self.last_id
    }

    pub fn armed(&self) -> impl Iterator<Item = &Armed> {
        self.hooks.values()
    }

    /// Keeps only its count.
    pub fn retire(&mut self, id: u32) {
        if let Some(Armed { hook, count, .. }) = self.hooks.remove(&id) {
            *self.retired.entry((hook.address, hook.name)).or_default() += count;
        }
    }
}
