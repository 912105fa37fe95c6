//! Who calls a function, and what it calls.

use rustc_hash::FxHashMap;

use super::{Cost, FunctionId, Profile};

/// Each list has the largest cost first. A sample counts once for each relative, however deep it recurses.
pub struct Relatives {
    pub callers: Vec<(FunctionId, Cost)>,
    pub callees: Vec<(FunctionId, Cost)>,
}

#[derive(Default)]
struct Tally(FxHashMap<FunctionId, (Cost, Option<usize>)>);

pub fn of(profile: &Profile, function: FunctionId) -> Relatives {
    let (mut callers, mut callees) = (Tally::default(), Tally::default());
    for (index, stack) in profile.stacks.iter().enumerate() {
        for (inner, outer) in profile.chain(stack.leaf).zip(profile.chain(stack.leaf).skip(1)) {
            if inner == function {
                callers.add(outer, stack.cost, index);
            }
            if outer == function {
                callees.add(inner, stack.cost, index);
            }
        }
    }
    Relatives { callers: callers.sorted(), callees: callees.sorted() }
}

impl Tally {
    fn add(&mut self, function: FunctionId, cost: Cost, stack: usize) {
        let (sum, last_stack) = self.0.entry(function).or_default();
        if last_stack.replace(stack) != Some(stack) {
            *sum += cost;
        }
    }

    fn sorted(self) -> Vec<(FunctionId, Cost)> {
        let mut costs: Vec<_> = self.0.into_iter().map(|(function, (cost, _))| (function, cost)).collect();
        costs.sort_by_key(|&(function, cost)| (std::cmp::Reverse(cost.weight), function));
        costs
    }
}
