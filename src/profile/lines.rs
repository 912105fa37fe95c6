//! Where in the source the time went.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

use super::{FunctionId, Profile};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Line {
    pub function: FunctionId,
    pub file: String,
    pub line: u32,
    #[serde(flatten)]
    pub heat: Heat,
}

/// Weights, over all threads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Heat {
    /// In the line's own instructions.
    pub own: u64,
    /// In the kernel and the C or C++ runtime, called from this line.
    pub in_runtime: u64,
    /// With everything that it calls.
    pub total: u64,
}

impl Heat {
    /// What no other line of the program can be blamed for.
    pub fn direct(self) -> u64 {
        self.own.saturating_add(self.in_runtime)
    }
}

impl AddAssign for Heat {
    fn add_assign(&mut self, other: Self) {
        self.own = self.own.saturating_add(other.own);
        self.in_runtime = self.in_runtime.saturating_add(other.in_runtime);
        self.total = self.total.saturating_add(other.total);
    }
}

/// The lines that take time themselves, hottest first.
pub fn hottest(profile: &Profile) -> Vec<&Line> {
    let mut lines: Vec<_> = profile.lines.iter().filter(|line| line.heat.direct() > 0).collect();
    lines.sort_by_key(|line| std::cmp::Reverse(line.heat.direct()));
    lines
}

/// Hottest first. Of a call and the inlined code behind it, the inlined code comes first.
pub fn of_function(profile: &Profile, function: FunctionId) -> Vec<&Line> {
    let mut lines: Vec<_> = profile.lines.iter().filter(|line| line.function == function).collect();
    lines.sort_by_key(|line| std::cmp::Reverse(line.heat.total.saturating_add(line.heat.direct())));
    lines
}

/// By line number, whichever function the code ended up in.
pub fn of_file(profile: &Profile, file: &str) -> BTreeMap<u32, Heat> {
    let mut heats = BTreeMap::<u32, Heat>::new();
    for line in profile.lines.iter().filter(|line| line.file == file) {
        *heats.entry(line.line).or_default() += line.heat;
    }
    heats
}
