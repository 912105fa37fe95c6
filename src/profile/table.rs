//! Self and total cost by function.

use super::tree::CallTree;
use super::{Cost, FunctionId, Profile, ROOT};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Row {
    pub function: FunctionId,
    pub own: Cost,
    /// Of the samples that have it on their stack. Recursion counts once.
    pub total: Cost,
}

/// The functions of a top-down tree, with the most self cost first.
pub fn rows(profile: &Profile, tree: &CallTree) -> Vec<Row> {
    let empty = |function| Row { function, own: Cost::default(), total: Cost::default() };
    let mut rows: Vec<_> = (0..).take(profile.functions.len()).map(empty).collect();
    let mut open_calls = vec![0u32; rows.len()];
    let mut pending: Vec<_> = tree.children(ROOT).iter().map(|&id| (id, true)).collect();
    while let Some((id, is_entry)) = pending.pop() {
        let frame = tree.frame(id);
        let (row, open) = (&mut rows[frame.function as usize], &mut open_calls[frame.function as usize]);
        if !is_entry {
            *open -= 1;
            continue;
        }
        row.own += tree.own(id);
        if *open == 0 {
            row.total += frame.cost;
        }
        *open += 1;
        pending.push((id, false));
        pending.extend(tree.children(id).iter().map(|&child| (child, true)));
    }
    rows.retain(|row| !row.total.is_zero());
    let name = |row: &Row| &profile.function(row.function).name;
    let size = |row: &Row| (row.own.weight, row.total.weight);
    rows.sort_by(|a, b| size(b).cmp(&size(a)).then_with(|| name(a).cmp(name(b))));
    rows
}
