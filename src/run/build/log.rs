//! What a build printed.

use crate::text;

const SHOWN_LINES: usize = 12;

/// The lines of a build's output from the first error on, or else the last ones.
pub fn first_errors(output: &str) -> String {
    let output = text::printable(output);
    let lines: Vec<_> = output.lines().collect();
    let first = lines.iter().position(|line| line.contains("error:") || line.starts_with("error["));
    let shown = lines.iter().skip(first.unwrap_or(lines.len().saturating_sub(SHOWN_LINES))).take(SHOWN_LINES);
    text::head_and_tail(&shown.copied().collect::<Vec<_>>().join("\n"), 4000).into_owned()
}
