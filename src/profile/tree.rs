//! The tree behind a flame graph, from the callers down or from the hot functions up, and its layout.

use super::builder::push;
use super::{Cost, FunctionId, NodeId, Profile, ROOT, ThreadId};

/// The inverted tree can be as large as all stacks laid end to end, so it stops at frames thinner than this.
const THINNEST_INVERTED: f64 = 1e-5;

#[derive(Clone, Copy, Debug)]
pub struct Frame {
    pub parent: NodeId,
    pub function: FunctionId,
    /// With all frames above it.
    pub cost: Cost,
}

pub struct CallTree {
    frames: Vec<Frame>,
    /// The children of frame `i`, widest first, are `children[starts[i]..starts[i + 1]]`.
    starts: Vec<u32>,
    children: Vec<NodeId>,
}

/// A frame in a picture that is 1 wide.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bar {
    pub frame: NodeId,
    pub depth: usize,
    pub left: f64,
    pub right: f64,
}

impl CallTree {
    pub fn top_down(profile: &Profile, thread: Option<ThreadId>) -> Self {
        let bare = |node: &super::Node| Frame {
            parent: node.parent,
            function: node.function,
            cost: Cost::default(),
        };
        let mut frames: Vec<_> = profile.nodes.iter().map(bare).collect();
        for stack in profile.stacks.iter().filter(|stack| thread.is_none_or(|id| id == stack.thread)) {
            frames[stack.leaf as usize].cost += stack.cost;
        }
        for id in (1..frames.len()).rev() {
            let Frame { parent, cost, .. } = frames[id];
            frames[parent as usize].cost += cost;
        }
        Self::index(frames, profile)
    }

    /// Starts from the functions in which samples fell, and goes on to their callers.
    pub fn inverted(profile: &Profile, thread: Option<ThreadId>) -> Self {
        let stacks = profile.stacks.iter().filter(|stack| thread.is_none_or(|id| id == stack.thread));
        // Each stack walks outwards, and those that have come the same way stay side by side.
        let mut walkers: Vec<_> =
            stacks.map(|stack| (profile.nodes[stack.leaf as usize], stack.cost)).collect();
        let whole: Cost = walkers.iter().map(|(_, cost)| *cost).sum();
        let mut frames = vec![Frame { parent: ROOT, function: 0, cost: whole }];
        let mut pending = vec![(ROOT, 0..walkers.len())];
        while let Some((parent, range)) = pending.pop() {
            let mut start = range.start;
            walkers[range.clone()].sort_unstable_by_key(|(node, _)| node.function);
            for group in walkers[range].chunk_by_mut(|a, b| a.0.function == b.0.function) {
                let (function, end) = (group[0].0.function, start + group.len());
                if function != profile.nodes[ROOT as usize].function {
                    let cost = group.iter().map(|(_, cost)| *cost).sum();
                    let frame = push(&mut frames, Frame { parent, function, cost });
                    if cost.extent(whole) >= THINNEST_INVERTED {
                        group.iter_mut().for_each(|(node, _)| *node = profile.nodes[node.parent as usize]);
                        pending.push((frame, start..end));
                    }
                }
                start = end;
            }
        }
        Self::index(frames, profile)
    }

    fn index(frames: Vec<Frame>, profile: &Profile) -> Self {
        let in_use = || (0..).zip(&frames).skip(1).filter(|(_, frame)| !frame.cost.is_zero());
        let mut starts = vec![0u32; frames.len() + 1];
        in_use().for_each(|(_, frame)| starts[frame.parent as usize] += 1);
        let mut end = 0;
        for start in &mut starts {
            end += *start;
            *start = end;
        }
        let mut children = vec![ROOT; end as usize];
        for (id, frame) in in_use() {
            starts[frame.parent as usize] -= 1;
            children[starts[frame.parent as usize] as usize] = id;
        }
        let whole = frames[ROOT as usize].cost;
        let name = |frame: &Frame| &profile.function(frame.function).name;
        for bounds in starts.windows(2) {
            children[bounds[0] as usize..bounds[1] as usize].sort_unstable_by(|&a, &b| {
                let (a, b) = (&frames[a as usize], &frames[b as usize]);
                b.cost.extent(whole).total_cmp(&a.cost.extent(whole)).then_with(|| name(a).cmp(name(b)))
            });
        }
        Self { frames, starts, children }
    }

    pub fn frame(&self, id: NodeId) -> &Frame {
        &self.frames[id as usize]
    }

    pub fn total(&self) -> Cost {
        self.frame(ROOT).cost
    }

    pub fn children(&self, id: NodeId) -> &[NodeId] {
        &self.children[self.starts[id as usize] as usize..self.starts[id as usize + 1] as usize]
    }

    /// The part of a frame that none of its children has.
    pub fn own(&self, id: NodeId) -> Cost {
        self.frame(id).cost.without(self.children(id).iter().map(|&child| self.frame(child).cost).sum())
    }

    /// In a comparison, the most that any frame's share has moved.
    pub fn largest_change(&self) -> f64 {
        self.frames.iter().map(|frame| frame.cost.change(self.total()).abs()).fold(0.0, f64::max)
    }

    /// From the root to `id`, both included.
    pub fn path(&self, id: NodeId) -> Vec<NodeId> {
        let parent = |&id: &NodeId| (id != ROOT).then(|| self.frame(id).parent);
        let mut path: Vec<_> = std::iter::successors(Some(id), parent).collect();
        path.reverse();
        path
    }

    /// The matching frames that have no match above them, widest first. Their costs add up.
    pub fn outermost(&self, matches: impl Fn(FunctionId) -> bool) -> Vec<NodeId> {
        let (mut found, mut pending) = (Vec::new(), self.children(ROOT).to_vec());
        while let Some(id) = pending.pop() {
            if matches(self.frame(id).function) { found.push(id) } else { pending.extend(self.children(id)) }
        }
        let extent = |id: NodeId| self.frame(id).cost.extent(self.total());
        found.sort_by(|&a, &b| extent(b).total_cmp(&extent(a)));
        found
    }

    /// `zoom` and its callers at full width, and what it calls down to a width of `thinnest`.
    pub fn layout(&self, zoom: NodeId, thinnest: f64) -> Vec<Bar> {
        let full = |(depth, frame)| Bar { frame, depth, left: 0.0, right: 1.0 };
        let mut bars: Vec<_> = self.path(zoom).into_iter().enumerate().map(full).collect();
        let scale = self.frame(zoom).cost.extent(self.total());
        let mut next = bars.len() - 1;
        while let Some(&Bar { frame, depth, mut left, .. }) = bars.get(next) {
            for &child in self.children(frame) {
                let width = self.frame(child).cost.extent(self.total()) / scale;
                if width.is_nan() || width < thinnest {
                    break;
                }
                bars.push(Bar { frame: child, depth: depth + 1, left, right: left + width });
                left += width;
            }
            next += 1;
        }
        bars
    }
}
