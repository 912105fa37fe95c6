//! A sampled profile, its text formats, and the figures and layouts drawn from it. No I/O.

mod builder;
pub mod colour;
mod cost;
pub mod diff;
pub mod folded;
pub mod inlining;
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

/// The event of a profile in which every thread is sampled, whether it runs or waits.
pub const WALL_CLOCK: &str = "wall-clock";
/// Stands for the library of the innermost frame of such a profile, which tells what the thread waits for.
pub const THREAD_STATE: &str = "[thread state]";
/// The state of a running thread whose stack could not be taken.
pub const RUNNING: &str = "[running]";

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
    pub lines: Vec<Line>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Function {
    /// Demangled, and in full.
    pub name: String,
    /// The path of its program or library, or nothing.
    pub library: String,
    /// For one that is inlined wherever it was seen.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inlined: Option<Inlined>,
}

/// Whose source an inlined function is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Inlined {
    Own,
    Library,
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Line {
    pub function: FunctionId,
    pub file: String,
    pub line: u32,
    #[serde(flatten)]
    pub heat: Heat,
    /// In a wall-clock profile, the wait that takes most of its direct time, such as `lock`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wait: Option<String>,
}

/// Weights, over all threads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Heat {
    /// In the line's own instructions.
    pub own: u64,
    /// In the kernel, the runtime and library source, called from this line.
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

    pub fn is_wall_clock(&self) -> bool {
        self.event == WALL_CLOCK
    }

    /// What a weight is nanoseconds of, if it is a time.
    pub fn kind_of_time(&self) -> Option<&'static str> {
        let total = self.total();
        match &*self.event {
            "cpu-clock" | "task-clock" if total.weight > total.samples => Some("CPU time"),
            WALL_CLOCK => Some("thread time"),
            _ => None,
        }
    }

    pub fn is_timed(&self) -> bool {
        self.kind_of_time().is_some()
    }

    /// `1,204 samples of cpu-clock, 2.41 s of CPU time`, for `part` of this profile.
    pub fn summary(&self, part: Cost) -> String {
        let mut text = plural(part.samples, "sample");
        if !self.event.is_empty() {
            text += &format!(" of {}", self.event);
        }
        if let Some(kind) = self.kind_of_time() {
            text += &format!(", {} of {kind}", units::time(part.weight));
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

    /// Its library, and whether it is inlined: `app, inlined`.
    pub fn home(&self) -> String {
        format!("{}{}", self.library_name(), if self.inlined.is_some() { ", inlined" } else { "" })
    }

    pub fn is_wait(&self) -> bool {
        self.library == THREAD_STATE && self.name != RUNNING
    }

    /// What a thread waits for, such as `lock`, if this frame tells that.
    pub fn wait(&self) -> Option<&str> {
        self.is_wait().then(|| self.name.trim_matches(['[', ']']))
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

pub use cost::{Cost, ratio};
