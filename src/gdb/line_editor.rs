//! A small line editor, for a gdb that has no terminal of its own.

use super::classify::{self, Shape};

const MAX_HISTORY: usize = 500;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Typed {
    Run(String),
    Interrupt,
}

#[derive(Default)]
pub(super) struct LineEditor {
    line: String,
    /// The lines of an open `define`, `commands` or the like, and how many `end`s they lack.
    block: String,
    depth: usize,
    history: Vec<String>,
    /// How far back in the history the line is.
    recalled: usize,
}

impl LineEditor {
    /// The prompt and as much of the line's end as fits in `cols`.
    pub fn display(&self, cols: usize) -> String {
        let prompt = if self.depth == 0 { "(gdb) " } else { ">" };
        let hidden = self.line.chars().count().saturating_sub(cols.saturating_sub(prompt.len() + 1));
        prompt.chars().chain(self.line.chars().skip(hidden)).collect()
    }

    pub fn feed(&mut self, keys: &[u8]) -> Vec<Typed> {
        let keys = String::from_utf8_lossy(keys).replace("\r\n", "\r");
        let mut keys = keys.chars();
        let mut requests = Vec::new();
        while let Some(key) = keys.next() {
            match key {
                '\r' | '\n' => requests.extend(self.enter().map(Typed::Run)),
                '\x03' => {
                    *self = Self { history: std::mem::take(&mut self.history), ..Self::default() };
                    requests.push(Typed::Interrupt);
                }
                '\x08' | '\x7f' => drop(self.line.pop()),
                '\x15' => self.line.clear(),
                '\x17' => self.line.truncate(self.line.trim_end().rfind(' ').map_or(0, |at| at + 1)),
                '\x1b' if matches!(keys.next(), Some('[' | 'O')) => {
                    match keys.find(|key| ('@'..='~').contains(key)) {
                        Some('A') => self.recall(self.recalled + 1),
                        Some('B') => self.recall(self.recalled.saturating_sub(1)),
                        _ => {}
                    }
                }
                key if key.is_control() => {}
                key => self.line.push(key),
            }
        }
        requests
    }

    fn recall(&mut self, back: usize) {
        self.recalled = back.min(self.history.len());
        self.line = self.history.get(self.history.len() - self.recalled).cloned().unwrap_or_default();
    }

    fn enter(&mut self) -> Option<String> {
        let line = std::mem::take(&mut self.line);
        self.recalled = 0;
        if line.trim().is_empty() && self.depth == 0 {
            let repeats = |last: &&String| classify::shape(last) == Shape::Motion { restarts: false };
            return self.history.last().filter(repeats).cloned();
        }
        if self.history.len() == MAX_HISTORY {
            self.history.remove(0);
        }
        self.history.push(line.clone());
        let is_python = self.block.starts_with("py");
        if line.trim() == "end" {
            self.depth = self.depth.saturating_sub(1);
        } else if classify::opens_block(&line) && !is_python {
            self.depth += 1;
        }
        self.block += &line;
        self.block.push('\n');
        (self.depth == 0).then(|| std::mem::take(&mut self.block).trim_end().into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn runs(commands: &[&str]) -> Vec<Typed> {
        commands.iter().map(|command| Typed::Run(command.to_string())).collect()
    }

    #[test]
    fn lines_are_edited_recalled_and_repeated() {
        let mut editor = LineEditor::default();
        assert_eq!(editor.feed(b"p y\x7fx\r\rnext\r\r\x1b[A\x1b[A\r"), runs(&["p x", "next", "next", "p x"]));
    }

    #[test]
    fn a_block_is_sent_whole() {
        let mut editor = LineEditor::default();
        assert_eq!(editor.feed(b"define go\rif 1\rnext\rend\r"), []);
        assert_eq!(editor.display(80), ">");
        assert_eq!(editor.feed(b"end\r"), runs(&["define go\nif 1\nnext\nend\nend"]));
    }
}
