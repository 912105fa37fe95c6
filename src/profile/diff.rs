//! Two profiles as one, in which every cost has a `before`.

use rustc_hash::FxHashMap;

use super::builder::Builder;
use super::symbol::without_clone_suffix;
use super::table::Row;
use super::units::time;
use super::{Cost, FunctionId, Line, Profile, ROOT, Thread};
use crate::text::{capitalized, count};

/// Functions and threads are matched by name alone, since a rebuilt program has other paths and ids.
pub fn compare(old: &Profile, new: &Profile) -> Profile {
    let mut builder = Builder::default();
    let mut by_name = FxHashMap::<&str, FunctionId>::default();
    let mut lines = Vec::new();
    for (side, other, is_old) in [(new, old, false), (old, new, true)] {
        let mut functions = vec![0];
        for function in &side.functions[1..] {
            let name = without_clone_suffix(&function.name);
            let add = || {
                let id = builder.function(name.into(), function.library.clone());
                builder.set_inlined(id, function.inlined);
                id
            };
            functions.push(*by_name.entry(name).or_insert_with(add));
        }
        let mut nodes = vec![ROOT];
        for node in &side.nodes[1..] {
            // Folded stacks start with the thread's name, which the other side does not have as a frame.
            let is_thread = node.parent == ROOT
                && side.threads.iter().all(|thread| thread.name.is_empty())
                && other
                    .threads
                    .iter()
                    .any(|it| it.name.replace(' ', "_") == side.function(node.function).name);
            let (parent, function) = (nodes[node.parent as usize], functions[node.function as usize]);
            nodes.push(if is_thread { ROOT } else { builder.child(parent, function) });
        }
        let by_name = |thread: &Thread| builder.thread(Thread { name: thread.name.clone(), tid: None });
        let threads: Vec<_> = side.threads.iter().map(by_name).collect();
        for stack in &side.stacks {
            let cost =
                if is_old { Cost { before: stack.cost.weight, ..Cost::default() } } else { stack.cost };
            builder.add(nodes[stack.leaf as usize], threads[stack.thread as usize], cost);
        }
        if !is_old {
            let renumber = |line: &Line| Line { function: functions[line.function as usize], ..line.clone() };
            lines = side.lines.iter().map(renumber).collect();
        }
    }
    let event = if old.event == new.event { new.event.clone() } else { String::new() };
    Profile { lines, ..builder.finish(event) }
}

/// The largest change of self share first.
pub fn sort_by_change(rows: &mut [Row], whole: Cost) {
    rows.sort_by(|a, b| b.own.change(whole).abs().total_cmp(&a.own.change(whole).abs()));
}

/// How the whole has changed, which shares alone cannot show: `CPU time 1.90 s → 310 ms (-84%)`.
pub fn overall(whole: Cost, profile: &Profile) -> String {
    let (what, show): (_, fn(u64) -> String) = match profile.kind_of_time() {
        Some(kind) => (capitalized(kind), time),
        None => ("Total".into(), count),
    };
    let growth = match whole.before {
        0 => String::new(),
        before => format!(" ({:+.0}%)", (whole.weight as f64 / before as f64 - 1.0) * 100.0),
    };
    format!("{what} {} → {}{growth}", show(whole.before), show(whole.weight))
}
