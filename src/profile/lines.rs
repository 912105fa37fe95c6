//! Where in the source the time went.

use std::collections::BTreeMap;

use super::{FunctionId, Heat, Line, Profile};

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
