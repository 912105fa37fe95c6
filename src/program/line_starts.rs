//! Where the lines of a function begin, for stepping backwards through it.

use std::collections::VecDeque;

use super::code::Code;

/// The positions at which the program can last have entered a line.
#[derive(Debug, PartialEq)]
pub struct EarlierLines {
    /// The last one is among these, unless it is the function's entry.
    pub next: Vec<usize>,
    /// Those, and the ones from which they are soonest reached.
    pub near: Vec<usize>,
}

impl Code {
    /// Only lines of `files` count, so that code which is inlined from a header is stepped over. The line that sets up
    /// the frame does not, since its variables have no values yet.
    fn starts_line(&self, position: usize, files: &[&str]) -> bool {
        let counted = |at: usize| self.line(at).filter(|line| files.contains(&&*line.file));
        let Some(line) = counted(position).filter(|_| Some(position) != self.entry) else { return false };
        let ways_in = self.predecessors(position);
        ways_in.is_empty() || ways_in.iter().any(|&way| (0..=way).rev().find_map(counted) != Some(line))
    }

    /// For a frame that is about to run `position`, or `has_begun` it. `near` has about `most` beyond `next`.
    pub fn earlier_lines(
        &self,
        position: usize,
        has_begun: bool,
        files: &[&str],
        most: usize,
    ) -> EarlierLines {
        let mut is_seen = vec![false; self.instructions.len()];
        let (mut found, mut open) = (Vec::new(), VecDeque::from([position]));
        let mut next = None;
        if has_begun && self.starts_line(position, files) {
            (found, next, is_seen[position]) = (vec![position], Some(1), true);
        }
        while let Some(from) =
            open.pop_front().filter(|_| found.len() < next.map_or(usize::MAX, |it: usize| it + most))
        {
            let mut ways = vec![from];
            while let Some(at) = ways.pop() {
                let is_caught = self.predecessors(at).is_empty() && Some(at) != self.entry;
                // An exception comes to its handler from any call.
                let calls =
                    (0..self.instructions.len()).filter(|&it| is_caught && self.instructions[it].is_call());
                for way in self.predecessors(at).iter().copied().chain(calls) {
                    match (std::mem::replace(&mut is_seen[way], true), self.starts_line(way, files)) {
                        (true, _) => {}
                        (false, true) => {
                            found.push(way);
                            open.push_back(way);
                        }
                        (false, false) => ways.push(way),
                    }
                }
            }
            next.get_or_insert(found.len());
        }
        EarlierLines { next: found[..next.unwrap_or(0)].to_vec(), near: found }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::program::arch::by_gdb_name;
    use crate::program::code::Line;

    #[test]
    fn a_line_is_entered_from_each_way_into_it_and_a_header_has_no_lines() {
        let cpu = by_gdb_name("i386:x86-64").unwrap();
        // push; test; je +2; nop; nop; nop; ret
        let instructions = cpu.sweep(0, &[0x55, 0x85, 0xff, 0x74, 2, 0x90, 0x90, 0x90, 0xc3], false);
        let lines = [("a.c", 1), ("a.c", 2), ("a.c", 2), ("a.c", 3), ("a.h", 9), ("a.c", 4), ("a.c", 5)];
        let lines = lines.map(|(file, number)| Some(Line { file: file.into(), number }));
        let code = Code::new(cpu, instructions.into_iter().zip(lines).collect(), Some(0));
        let earlier = |position| {
            let EarlierLines { mut next, mut near } = code.earlier_lines(position, false, &["a.c"], 9);
            next.sort_unstable();
            near.sort_unstable();
            (next, near)
        };
        assert_eq!(earlier(6), (vec![5], vec![1, 3, 5]));
        assert_eq!(earlier(5).0, [1, 3]);
        assert_eq!(earlier(2).0, [1]);
        assert_eq!(earlier(1), (vec![], vec![]));
        assert_eq!(code.earlier_lines(3, true, &["a.c"], 9).next, [3]);
    }
}
