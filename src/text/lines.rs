//! A text whose lines are found by number.

use memchr::{memchr, memchr_iter};

/// Counting the breaks of a block is over ten times as fast as listing them.
const BLOCK_BYTES: usize = 1024;

pub struct Lines {
    text: String,
    /// How many line breaks there are up to the end of each block.
    breaks: Vec<usize>,
}

impl Lines {
    pub fn new(text: String) -> Self {
        let mut total = 0;
        let count = |block| {
            total += memchr_iter(b'\n', block).count();
            total
        };
        Self { breaks: text.as_bytes().chunks(BLOCK_BYTES).map(count).collect(), text }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn count(&self) -> usize {
        self.breaks.last().map_or(0, |total| total + usize::from(!self.text.ends_with('\n')))
    }

    /// Counted from 0, and without its line break.
    pub fn get(&self, index: usize) -> Option<&str> {
        let start = if index == 0 { 0 } else { self.break_after(index - 1)? + 1 };
        let rest = Some(&self.text[start..]).filter(|rest| !rest.is_empty())?;
        let Some(end) = memchr(b'\n', rest.as_bytes()) else { return Some(rest) };
        Some(rest[..end].strip_suffix('\r').unwrap_or(&rest[..end]))
    }

    fn break_after(&self, index: usize) -> Option<usize> {
        let block = self.breaks.partition_point(|&total| total <= index);
        let earlier = block.checked_sub(1).map_or(0, |before| self.breaks[before]);
        let start = block * BLOCK_BYTES;
        let bytes = self.text.as_bytes().get(start..)?;
        Some(start + memchr_iter(b'\n', bytes).nth(index - earlier)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lines_are_those_of_the_standard_library() {
        let short = ["", "\n", "a", "a\n", "\n\né\n\nlast", "one\r\ntwo\n\n"].map(String::from);
        let around_blocks = (BLOCK_BYTES - 3..BLOCK_BYTES + 3).flat_map(|size| {
            ["\n".repeat(size), format!("{}\né\n", "x".repeat(size)).repeat(3), "é\n".repeat(size) + "last"]
        });
        for text in short.into_iter().chain(around_blocks).chain(["x".repeat(3 * BLOCK_BYTES) + "\ny"]) {
            let lines = Lines::new(text.clone());
            let found: Vec<_> = (0..).map_while(|index| lines.get(index)).collect();
            assert_eq!(found, text.lines().collect::<Vec<_>>());
            assert_eq!((lines.count(), lines.get(usize::MAX)), (found.len(), None));
        }
    }
}
