//! The stacks of a profile by address, from which lines and inlined frames can be found.

use rustc_hash::FxHashMap;

use crate::profile::{Cost, FunctionId, ThreadId};

const MAX_FRAMES: usize = 64_000_000;

pub type SiteId = u32;

/// One address in one function.
#[derive(Debug)]
pub struct Site {
    pub function: FunctionId,
    /// An offset in the file or an address in the process, depending on perf's version and options.
    pub address: Option<u64>,
    /// How far into its symbol it is.
    pub into_symbol: Option<u64>,
    /// The text itself gives it as an inlined frame.
    pub is_inlined: bool,
}

/// A part of a file in a process's memory.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Mapping {
    pub path: String,
    pub start: u64,
    pub length: u64,
    pub offset: u64,
}

#[derive(Default)]
pub struct Addresses {
    pub sites: Vec<Site>,
    pub mappings: Vec<Mapping>,
    /// A key is the thread, and then the sites from the innermost.
    stacks: FxHashMap<Box<[u32]>, Cost>,
    frames: usize,
    key: Vec<u32>,
}

impl Mapping {
    /// Where in the file `address` is.
    pub fn offset_of(&self, address: u64) -> Option<u64> {
        self.offset.checked_add(address.checked_sub(self.start).filter(|&into| into < self.length)?)
    }
}

impl Addresses {
    pub(super) fn add(&mut self, thread: ThreadId, sites: impl Iterator<Item = SiteId>, cost: Cost) {
        self.key.clear();
        self.key.extend(std::iter::once(thread).chain(sites));
        if let Some(known) = self.stacks.get_mut(&self.key[..]) {
            *known += cost;
        } else if self.is_whole() {
            self.frames += self.key.len();
            self.stacks.insert(self.key[..].into(), cost);
        }
    }

    /// False when there were too many stacks to keep.
    pub fn is_whole(&self) -> bool {
        self.frames < MAX_FRAMES
    }

    pub fn stacks(&self) -> impl Iterator<Item = (ThreadId, &[SiteId], Cost)> {
        self.stacks.iter().map(|(key, cost)| (key[0], &key[1..], *cost))
    }

    /// Takes in those of another part of the text, whose functions and threads now have these ids.
    pub(super) fn absorb(&mut self, part: Self, functions: &[FunctionId], threads: &[ThreadId]) {
        let first = self.sites.len() as SiteId;
        for (thread, sites, cost) in part.stacks() {
            self.add(threads[thread as usize], sites.iter().map(|site| first + site), cost);
        }
        let renumber = |site: Site| Site { function: functions[site.function as usize], ..site };
        self.sites.extend(part.sites.into_iter().map(renumber));
        self.mappings.extend(part.mappings);
    }
}
