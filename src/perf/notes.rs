//! What limits a profile, and the remedy.

use std::collections::BTreeMap;

use crate::profile::units::percent;
use crate::profile::{Cost, Profile, RUNNING, THREAD_STATE};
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
        let remedy = match profile.is_wall_clock() {
            true => "Give the program more work, or raise the frequency",
            false => {
                "The program was brief or mostly waiting: give it more work, or record with the clock `wall`"
            }
        };
        notes.push(format!("Only {}, so the shares are rough. {remedy}.", plural(whole.samples, "sample")));
    }
    let mut unseen = Cost::default();
    let (mut unnamed, mut without_callers) = (BTreeMap::<&str, Cost>::new(), Cost::default());
    for stack in &profile.stacks {
        // A wait has a name of its own, so it matters little that libc has none for its insides.
        let is_waiting = profile.function(profile.nodes[stack.leaf as usize].function).is_wait();
        let mut functions = profile.chain(stack.leaf).map(|id| profile.function(id)).peekable();
        if functions.next_if(|leaf| leaf.library == THREAD_STATE).is_some_and(|state| state.name == RUNNING) {
            unseen += stack.cost;
        } else if let Some(leaf) = functions.peek().filter(|leaf| leaf.lacks_symbol() && !is_waiting) {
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
    if unseen.share(whole) >= NOTABLE_UNNAMED_SHARE {
        notes.push(format!(
            "For {} of the time a thread ran and could not be stopped for its stack, since a debugger had it or a \
             stop would have cut a call short. The clock `cpu` shows that part.",
            percent(unseen.share(whole))
        ));
    }
    if without_callers.share(whole) > 0.5 && !profile.is_wall_clock() {
        notes.push(
            "Most samples have no callers. Record with `dwarf` stacks, or build with -fno-omit-frame-pointer and \
             record with `fp`."
                .into(),
        );
    }
    notes
}
