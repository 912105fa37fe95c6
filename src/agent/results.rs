//! Keeps the results that were too long for the model or were folded, so that it can page through them.

use std::collections::VecDeque;

use crate::text::head_and_tail;

const MAX_KEPT_BYTES: usize = 8 << 20;

#[derive(Default)]
pub(super) struct Results {
    kept: VecDeque<(u64, String)>,
    last_handle: u64,
}

impl Results {
    /// `text` if it fits in `bytes`, else its head and tail with a handle for the rest.
    pub fn fit(&mut self, text: &str, bytes: usize) -> String {
        if text.len() <= bytes {
            return text.into();
        }
        self.last_handle += 1;
        self.kept.push_back((self.last_handle, text.into()));
        while self.kept.len() > 1 && self.kept.iter().map(|(_, it)| it.len()).sum::<usize>() > MAX_KEPT_BYTES
        {
            self.kept.pop_front();
        }
        let (handle, lines) = (self.last_handle, text.lines().count());
        format!("{}\n[read_result with handle {handle} has all {lines} lines]", head_and_tail(text, bytes))
    }

    /// About `bytes` of a kept result, from `line` on, counted from 1.
    pub fn page(&self, handle: u64, line: usize, bytes: usize) -> Result<String, String> {
        let Some((_, text)) = self.kept.iter().find(|(kept, _)| *kept == handle) else {
            return Err(format!("No result has the handle {handle}. Make the call again."));
        };
        let mut page = String::new();
        for (index, text) in text.lines().enumerate().skip(line.saturating_sub(1)) {
            if !page.is_empty() && page.len() + text.len() > bytes {
                return Ok(format!("{page}[goes on at line {}]", index + 1));
            }
            page += &head_and_tail(text, bytes);
            page.push('\n');
        }
        if page.is_empty() {
            Err(format!("That result has {} lines.", text.lines().count()))
        } else {
            Ok(page)
        }
    }
}
