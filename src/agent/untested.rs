//! Keeps code that nobody has compiled out of an answer about a failure, as the answer streams.

const FENCE: &str = "```";
const LANGUAGES: [&str; 9] = ["", "c", "cpp", "c++", "cc", "h", "rust", "rs", "diff"];
const LEFT_OUT: &str = "*(Code that was not tested is left out.)*";

#[derive(Default)]
pub(super) struct CodeFilter {
    /// An open block, or backticks that may begin one.
    held: String,
    pub has_left_out: bool,
}

impl CodeFilter {
    /// Gives what may be shown by now. A block may if `is_known` holds for each of its lines.
    pub fn feed(&mut self, text: &str, is_known: &dyn Fn(&str) -> bool) -> String {
        self.held += text;
        let mut free = String::new();
        loop {
            let start = self.held.find(FENCE).unwrap_or(self.held.trim_end_matches('`').len());
            free.extend(self.held.drain(..start));
            let inner = self.held.trim_start_matches('`');
            let fence = &self.held[..self.held.len() - inner.len()];
            let Some(end) = inner.find(fence).filter(|_| fence.len() >= FENCE.len()) else { return free };
            let block: String = self.held.drain(..end + 2 * fence.len()).collect();
            free += &self.judge(block, is_known);
        }
    }

    pub fn finish(&mut self, is_known: &dyn Fn(&str) -> bool) -> String {
        let rest = std::mem::take(&mut self.held);
        if rest.starts_with(FENCE) { self.judge(rest, is_known) } else { rest }
    }

    fn judge(&mut self, block: String, is_known: &dyn Fn(&str) -> bool) -> String {
        let (language, code) =
            block.trim_matches('`').split_once('\n').unwrap_or(("", block.trim_matches('`')));
        let is_source = LANGUAGES.contains(&&*language.trim().to_lowercase());
        let lines = code
            .lines()
            .filter(|line| !line.starts_with("@@") && !line.starts_with("+++") && !line.starts_with("---"));
        // A quoted line often has its number before it, and a remark after it.
        let lines = lines.map(|line| line.split("//").next().unwrap_or(line));
        let mut lines = lines.map(|line| {
            line.trim_start_matches(|it: char| it.is_ascii_digit() || "+-:| \t".contains(it)).trim()
        });
        if !is_source || lines.all(|line| !line.contains(char::is_alphanumeric) || is_known(line)) {
            return block;
        }
        self.has_left_out = true;
        LEFT_OUT.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quote_and_a_command_pass_and_new_code_does_not_however_the_stream_is_cut() {
        let kept = "`p` is NULL:\n```c\n12  p = 0; // here\n}\n```\nRun\n```sh\nmake\n```\nTry ";
        let answer = format!("{kept}\n```c\np = &q;\n```\nor\n```\np = r;");
        for size in [1, 2, 7, 500] {
            let (mut filter, is_known) = (CodeFilter::default(), |line: &str| line == "p = 0;");
            let pieces = answer.as_bytes().chunks(size).map(|it| str::from_utf8(it).unwrap());
            let shown: String = pieces.map(|piece| filter.feed(piece, &is_known)).collect();
            assert_eq!(shown + &filter.finish(&is_known), format!("{kept}\n{LEFT_OUT}\nor\n{LEFT_OUT}"));
        }
    }
}
