//! Gathers stacks into a profile, keeping each function, thread and chain of callers once.

use rustc_hash::FxHashMap;

use super::{Cost, Function, FunctionId, Inlined, Node, NodeId, Profile, ROOT, Stack, Thread, ThreadId};

pub(super) struct Builder {
    profile: Profile,
    functions: FxHashMap<(String, String), FunctionId>,
    threads: FxHashMap<Thread, ThreadId>,
    /// Those that do not directly follow their parent.
    nodes: FxHashMap<Node, NodeId>,
    stacks: FxHashMap<(NodeId, ThreadId), u32>,
}

impl Default for Builder {
    fn default() -> Self {
        let profile = Profile {
            functions: vec![Function { name: "all".into(), library: String::new(), inlined: None }],
            nodes: vec![Node { parent: ROOT, function: 0 }],
            ..Profile::default()
        };
        Self {
            profile,
            functions: FxHashMap::default(),
            threads: FxHashMap::default(),
            nodes: FxHashMap::default(),
            stacks: FxHashMap::default(),
        }
    }
}

impl Builder {
    pub fn function(&mut self, name: String, library: String) -> FunctionId {
        *self.functions.entry((name, library)).or_insert_with_key(|(name, library)| {
            push(
                &mut self.profile.functions,
                Function { name: name.clone(), library: library.clone(), inlined: None },
            )
        })
    }

    pub fn set_inlined(&mut self, function: FunctionId, inlined: Option<Inlined>) {
        self.profile.functions[function as usize].inlined = inlined;
    }

    pub fn thread(&mut self, thread: Thread) -> ThreadId {
        *self.threads.entry(thread).or_insert_with_key(|it| push(&mut self.profile.threads, it.clone()))
    }

    pub fn child(&mut self, parent: NodeId, function: FunctionId) -> NodeId {
        let (node, next) = (Node { parent, function }, parent + 1);
        // A new stack's frames come one after another. Most nodes are found that way, without a cache miss.
        match self.profile.nodes.get(next as usize) {
            Some(known) if *known == node => return next,
            Some(_) => {}
            None => return push(&mut self.profile.nodes, node),
        }
        *self.nodes.entry(node).or_insert_with(|| push(&mut self.profile.nodes, node))
    }

    pub fn add(&mut self, leaf: NodeId, thread: ThreadId, cost: Cost) {
        let stacks = &mut self.profile.stacks;
        let new = || push(stacks, Stack { leaf, thread, cost: Cost::default() });
        let index = *self.stacks.entry((leaf, thread)).or_insert_with(new);
        stacks[index as usize].cost += cost;
    }

    /// Adds all stacks of `part`, and gives the ids that its functions and its threads now have.
    pub fn absorb(&mut self, part: Profile) -> (Vec<FunctionId>, Vec<ThreadId>) {
        let named = part.functions.into_iter().skip(1).map(|it| self.function(it.name, it.library));
        let functions: Vec<_> = std::iter::once(0).chain(named).collect();
        let threads: Vec<_> = part.threads.into_iter().map(|thread| self.thread(thread)).collect();
        let mut nodes = vec![ROOT];
        for node in &part.nodes[1..] {
            nodes.push(self.child(nodes[node.parent as usize], functions[node.function as usize]));
        }
        for Stack { leaf, thread, cost } in part.stacks {
            self.add(nodes[leaf as usize], threads[thread as usize], cost);
        }
        (functions, threads)
    }

    pub fn so_far(&self) -> &Profile {
        &self.profile
    }

    pub fn finish(self, event: String) -> Profile {
        Profile { event, ..self.profile }
    }
}

/// Gives the index of the new item. The reader's limits keep it within 32 bits.
pub(super) fn push<T>(items: &mut Vec<T>, item: T) -> u32 {
    items.push(item);
    (items.len() - 1) as u32
}
