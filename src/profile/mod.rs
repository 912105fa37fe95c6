//! A sampled profile, its text formats, and the figures and layouts drawn from it. No I/O.

mod builder;
pub mod colour;
pub mod diff;
pub mod folded;
pub mod lines;
pub mod picture;
pub mod read;
pub mod relatives;
pub mod symbol;
pub mod table;
pub mod tree;
pub mod treemap;
pub mod units;

use crate::text::{file_name, plural};
use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

pub type FunctionId = u32;
pub type NodeId = u32;
pub type ThreadId = u32;

/// The node above every outermost frame. It is its own parent, and its function is `all`.
pub const ROOT: NodeId = 0;

/// Stacks share their common callers, so the size follows the number of distinct stacks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    /// What was sampled, such as `cpu-clock`. Folded stacks do not say.
    pub event: String,
    pub functions: Vec<Function>,
    pub threads: Vec<Thread>,
    /// A parent comes before its children.
    pub nodes: Vec<Node>,
    pub stacks: Vec<Stack>,
    pub lines: Vec<lines::Line>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Function {
    /// Demangled, and in full.
    pub name: String,
    /// The path of its program or library, or nothing.
    pub library: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Thread {
    pub name: String,
    pub tid: Option<u32>,
}

/// A function, as called through one chain of callers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "(NodeId, FunctionId)", into = "(NodeId, FunctionId)")]
pub struct Node {
    pub parent: NodeId,
    pub function: FunctionId,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "(NodeId, ThreadId, u64, u64)", into = "(NodeId, ThreadId, u64, u64)")]
pub struct Stack {
    pub leaf: NodeId,
    pub thread: ThreadId,
    pub cost: Cost,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    pub samples: u64,
    /// The sum of the samples' periods. Shares come from this, as in `perf report`.
    pub weight: u64,
    /// In a comparison, the weight in the older profile.
    pub before: u64,
}

impl Profile {
    pub fn total(&self) -> Cost {
        self.stacks.iter().map(|stack| stack.cost).sum()
    }

    pub fn function(&self, id: FunctionId) -> &Function {
        &self.functions[id as usize]
    }

    /// The functions of the stack that ends in `leaf`, innermost first.
    pub fn chain(&self, leaf: NodeId) -> impl Iterator<Item = FunctionId> {
        std::iter::successors(Some(leaf), |&id| Some(self.nodes[id as usize].parent))
            .take_while(|&id| id != ROOT)
            .map(|id| self.nodes[id as usize].function)
    }

    /// Whether a weight is in nanoseconds of CPU time.
    pub fn is_timed(&self) -> bool {
        let total = self.total();
        matches!(&*self.event, "cpu-clock" | "task-clock") && total.weight > total.samples
    }

    /// `1,204 samples of cpu-clock, 2.41 s of CPU time`, for `part` of this profile.
    pub fn summary(&self, part: Cost) -> String {
        let mut text = plural(part.samples, "sample");
        if !self.event.is_empty() {
            text += &format!(" of {}", self.event);
        }
        if self.is_timed() {
            text += &format!(", {} of CPU time", units::time(part.weight));
        }
        text
    }

    /// The busiest first.
    pub fn thread_costs(&self) -> Vec<(ThreadId, Cost)> {
        let mut costs: Vec<_> = (0..).zip(vec![Cost::default(); self.threads.len()]).collect();
        for stack in &self.stacks {
            costs[stack.thread as usize].1 += stack.cost;
        }
        costs.sort_by_key(|(_, cost)| std::cmp::Reverse(cost.weight));
        costs
    }

    /// Reads the blob of a recording, which may be damaged.
    pub fn from_blob(bytes: &[u8]) -> Option<Self> {
        let profile: Self = serde_json::from_slice(bytes).ok()?;
        let is_function = |id: FunctionId| (id as usize) < profile.functions.len();
        let is_ordered = |(id, node): (NodeId, &Node)| node.parent < id.max(1) && is_function(node.function);
        let is_known = |stack: &Stack| {
            (stack.leaf as usize) < profile.nodes.len() && (stack.thread as usize) < profile.threads.len()
        };
        let is_sound = !profile.nodes.is_empty()
            && (0..).zip(&profile.nodes).all(is_ordered)
            && profile.stacks.iter().all(is_known)
            && profile.lines.iter().all(|line| is_function(line.function));
        is_sound.then_some(profile)
    }
}

impl Function {
    pub fn short_name(&self) -> String {
        symbol::shorten(&self.name)
    }

    pub fn library_name(&self) -> &str {
        match &*self.library {
            "[kernel.kallsyms]" => "kernel",
            path => file_name(path),
        }
    }

    /// A frame without a symbol is named after its library, in brackets.
    pub fn lacks_symbol(&self) -> bool {
        self.name.starts_with('[') && self.name.ends_with(']')
    }
}

impl std::fmt::Display for Thread {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.tid {
            Some(tid) => write!(f, "{} ({tid})", self.name),
            None => f.write_str(&self.name),
        }
    }
}

impl Cost {
    pub fn is_zero(self) -> bool {
        self == Self::default()
    }

    /// From 0 to 1.
    pub fn share(self, whole: Self) -> f64 {
        ratio(self.weight, whole.weight)
    }

    pub fn share_before(self, whole: Self) -> f64 {
        ratio(self.before, whole.before)
    }

    /// How much its share has grown since the older profile.
    pub fn change(self, whole: Self) -> f64 {
        self.share(whole) - self.share_before(whole)
    }

    /// How much of a picture it takes. In a comparison that is the mean of both shares, so that what has
    /// gone is as visible as what is new.
    pub fn extent(self, whole: Self) -> f64 {
        let sides = u8::from(whole.weight > 0) + u8::from(whole.before > 0);
        (self.share(whole) + self.share_before(whole)) / f64::from(sides.max(1))
    }

    fn without(self, part: Self) -> Self {
        Self {
            samples: self.samples.saturating_sub(part.samples),
            weight: self.weight.saturating_sub(part.weight),
            before: self.before.saturating_sub(part.before),
        }
    }
}

pub fn ratio(part: u64, whole: u64) -> f64 {
    if whole == 0 { 0.0 } else { part as f64 / whole as f64 }
}

impl AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        self.samples = self.samples.saturating_add(other.samples);
        self.weight = self.weight.saturating_add(other.weight);
        self.before = self.before.saturating_add(other.before);
    }
}

impl std::iter::Sum for Cost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        let mut sum = Self::default();
        costs.for_each(|cost| sum += cost);
        sum
    }
}

impl From<(NodeId, FunctionId)> for Node {
    fn from((parent, function): (NodeId, FunctionId)) -> Self {
        Self { parent, function }
    }
}

impl From<Node> for (NodeId, FunctionId) {
    fn from(node: Node) -> Self {
        (node.parent, node.function)
    }
}

impl From<(NodeId, ThreadId, u64, u64)> for Stack {
    fn from((leaf, thread, samples, weight): (NodeId, ThreadId, u64, u64)) -> Self {
        Self { leaf, thread, cost: Cost { samples, weight, before: 0 } }
    }
}

impl From<Stack> for (NodeId, ThreadId, u64, u64) {
    fn from(stack: Stack) -> Self {
        (stack.leaf, stack.thread, stack.cost.samples, stack.cost.weight)
    }
}

#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;
