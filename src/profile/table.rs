//! Self and total cost by function.

use super::tree::CallTree;
use super::{Cost, FunctionId, Inlined, NodeId, Profile, ROOT};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Row {
    pub function: FunctionId,
    /// With the library code that is inlined into it, which has none of its own.
    pub own: Cost,
    /// Of the samples that have it on their stack. Recursion counts once.
    pub total: Cost,
}

/// The functions of a top-down tree, with the most self cost first.
pub fn rows(profile: &Profile, tree: &CallTree) -> Vec<Row> {
    let empty = |function| Row { function, own: Cost::default(), total: Cost::default() };
    let mut rows: Vec<_> = (0..).take(profile.functions.len()).map(empty).collect();
    let mut open_calls = vec![0u32; rows.len()];
    // A frame is entered with the function that is charged for its caller, and left with `None`.
    let outermost = |&id: &NodeId| (id, Some(tree.frame(id).function));
    let mut pending: Vec<_> = tree.children(ROOT).iter().map(outermost).collect();
    while let Some((id, outer)) = pending.pop() {
        let frame = tree.frame(id);
        let open = &mut open_calls[frame.function as usize];
        let Some(outer) = outer else {
            *open -= 1;
            continue;
        };
        let is_library = profile.function(frame.function).inlined == Some(Inlined::Library);
        let charged = if is_library { outer } else { frame.function };
        rows[charged as usize].own += tree.own(id);
        if *open == 0 {
            rows[frame.function as usize].total += frame.cost;
        }
        *open += 1;
        pending.push((id, None));
        pending.extend(tree.children(id).iter().map(|&child| (child, Some(charged))));
    }
    rows.retain(|row| !row.total.is_zero());
    let name = |row: &Row| &profile.function(row.function).name;
    let size = |row: &Row| (row.own.weight, row.total.weight);
    rows.sort_by(|a, b| size(b).cmp(&size(a)).then_with(|| name(a).cmp(name(b))));
    rows
}
