//! A text whose lines are found by number.

/// What lies past 4 GiB has no number.
pub struct Lines {
    text: String,
    /// Half the size of `usize`, which counts in a file of a million lines.
    ends: Vec<u32>,
}

impl Lines {
    pub fn new(text: String) -> Self {
        let breaks = || memchr::memchr_iter(b'\n', text.as_bytes());
        let unended = (!text.is_empty() && !text.ends_with('\n')).then_some(text.len());
        let mut ends = Vec::with_capacity(breaks().count() + 1);
        ends.extend(breaks().chain(unended).map_while(|end| u32::try_from(end).ok()));
        Self { text, ends }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn count(&self) -> usize {
        self.ends.len()
    }

    /// Counted from 0, and without its line break.
    pub fn get(&self, index: usize) -> Option<&str> {
        let end = *self.ends.get(index)? as usize;
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before] as usize + 1);
        let line = &self.text[start..end];
        Some(line.strip_suffix('\r').unwrap_or(line))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lines_are_those_of_the_standard_library() {
        for text in ["", "\n", "a", "a\n", "\n\né\n\nlast", "one\r\ntwo\n\n"] {
            let lines = Lines::new(text.into());
            let found: Vec<_> = (0..).map_while(|index| lines.get(index)).collect();
            assert_eq!(found, text.lines().collect::<Vec<_>>());
            assert_eq!(lines.count(), found.len());
        }
    }
}
