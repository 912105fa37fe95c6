//! Writes folded stacks, as flamegraph.pl, inferno and speedscope read them.

use std::io::{self, Write};

use super::{Cost, Profile};

/// Sorted lines of `thread;outer;inner WEIGHT`. A comparison has two weights, the older first.
pub fn write(profile: &Profile, out: &mut impl Write) -> io::Result<()> {
    let functions = profile.functions.iter().map(|function| function.name.replace(';', ":"));
    let threads = profile.threads.iter().map(|thread| thread.name.replace(' ', "_").replace(';', ":"));
    let names: Vec<String> = functions.chain(threads).collect();
    // Stacks are sorted and merged by the ranks of their names, which take less room than their text.
    let mut sorted: Vec<&str> = names.iter().map(String::as_str).collect();
    sorted.sort_unstable();
    sorted.dedup();
    let ranks: Vec<u32> =
        names.iter().map(|name| sorted.partition_point(|it| **it < **name) as u32).collect();

    let mut stacks: Vec<(Vec<u32>, Cost)> = Vec::with_capacity(profile.stacks.len());
    for stack in &profile.stacks {
        let thread =
            Some(profile.functions.len() + stack.thread as usize).filter(|&it| !names[it].is_empty());
        let frames = profile.chain(stack.leaf).map(|function| function as usize).chain(thread);
        let mut frames: Vec<u32> = frames.map(|name| ranks[name]).collect();
        frames.reverse();
        stacks.push((frames, stack.cost));
    }
    stacks.sort_unstable_by(|a, b| a.0.cmp(&b.0));

    let is_comparison = profile.total().before > 0;
    for same in stacks.chunk_by(|a, b| a.0 == b.0) {
        for (depth, &rank) in same[0].0.iter().enumerate() {
            out.write_all(if depth > 0 { b";" } else { b"" })?;
            out.write_all(sorted[rank as usize].as_bytes())?;
        }
        let cost: Cost = same.iter().map(|(_, cost)| *cost).sum();
        if is_comparison {
            write!(out, " {}", cost.before)?;
        }
        writeln!(out, " {}", cost.weight)?;
    }
    out.flush()
}
