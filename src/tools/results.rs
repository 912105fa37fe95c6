//! Keeps the results that were too long for a model or were folded, so that it can page through them.

use std::collections::VecDeque;

use serde_json::{Value, json};

use super::groups::small_tool;
use crate::protocol::tool::ToolSpec;
use crate::text::head_and_tail;

pub const READ_RESULT: &str = "read_result";
const MAX_KEPT_BYTES: usize = 8 << 20;

#[derive(Default)]
pub struct Results {
    kept: VecDeque<(u64, String)>,
    last_handle: u64,
}

impl Results {
    pub fn tool() -> ToolSpec {
        let page = json!({"handle": {"type": "integer"}, "line": {"type": "integer"}});
        small_tool(READ_RESULT, "Reads on in a result that was cut.", page, &["handle"])
    }

    /// `text` if it fits in `bytes`, else its head and tail with a handle for the rest.
    pub fn fit(&mut self, text: &str, bytes: usize) -> String {
        if text.len() <= bytes {
            return text.into();
        }
        let (handle, lines) = (self.keep(text.into()), text.lines().count());
        format!("{}\n[{READ_RESULT} with handle {handle} has all {lines} lines]", head_and_tail(text, bytes))
    }

    /// Gives its handle. The oldest results make room for it.
    pub fn keep(&mut self, text: String) -> u64 {
        self.last_handle += 1;
        self.kept.push_back((self.last_handle, text));
        while self.kept.len() > 1 && self.kept.iter().map(|(_, it)| it.len()).sum::<usize>() > MAX_KEPT_BYTES
        {
            self.kept.pop_front();
        }
        self.last_handle
    }

    /// The result of `read_result`: about `bytes` of a kept result, from a line on, counted from 1.
    pub fn read(&self, arguments: &Value, bytes: usize) -> Result<String, String> {
        let number = |name: &str| arguments[name].as_u64().or_else(|| arguments[name].as_str()?.parse().ok());
        let handle = number("handle")
            .ok_or("Give the `handle` that the cut result names, and the `line` to start at.")?;
        let line = number("line").unwrap_or(1) as usize;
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
