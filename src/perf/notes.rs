//! What limits a profile, and the remedy.

use std::collections::BTreeMap;

use crate::profile::units::percent;
use crate::profile::{Cost, Profile};
use crate::text::plural;

const FEW_SAMPLES: u64 = 50;
const NOTABLE_UNNAMED_SHARE: f64 = 0.05;

/// Folded stacks carry too little to judge, so they get none.
pub fn about(profile: &Profile) -> Vec<String> {
    if profile.event.is_empty() {
        return Vec::new();
    }
    let (whole, mut notes) = (profile.total(), Vec::new());
    if whole.samples < FEW_SAMPLES {
        notes.push(format!(
            "Only {}, so the shares are rough. The program was brief or mostly waiting: give it more work, or \
             look at what it waits for with gdb.",
            plural(whole.samples, "sample")
        ));
    }
    let (mut unnamed, mut without_callers) = (BTreeMap::<&str, Cost>::new(), Cost::default());
    for stack in &profile.stacks {
        let mut functions = profile.chain(stack.leaf).map(|id| profile.function(id)).peekable();
        if let Some(leaf) = functions.peek().filter(|leaf| leaf.lacks_symbol()) {
            *unnamed.entry(leaf.library_name()).or_default() += stack.cost;
        }
        if functions.filter(|function| !function.library.is_empty()).nth(1).is_none() {
            without_callers += stack.cost;
        }
    }
    for (library, cost) in unnamed.into_iter().filter(|(_, cost)| cost.share(whole) >= NOTABLE_UNNAMED_SHARE)
    {
        let (place, remedy) = match library {
            "" => ("no known file", "For the kernel, record with sudo. For a JIT, have it write a perf map"),
            "kernel" => ("the kernel", "Record with sudo, or run `sudo sysctl kernel.kptr_restrict=0`"),
            name => (name, "Use a build that is not stripped, or install its debug symbols on the target"),
        };
        notes.push(format!(
            "No symbols for {} of the time, in {place}. {remedy}.",
            percent(cost.share(whole))
        ));
    }
    if without_callers.share(whole) > 0.5 {
        notes.push(
            "Most samples have no callers. Record with `dwarf` stacks, or build with -fno-omit-frame-pointer and \
             record with `fp`."
                .into(),
        );
    }
    notes
}
