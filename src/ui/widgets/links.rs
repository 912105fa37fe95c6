//! Finds `file:line` in text.

use std::ops::Range;
use std::sync::LazyLock;

use ratatui::style::Style;
use ratatui::text::Line;
use regex::Regex;

use super::text;
use crate::ui::cx::Location;

/// Only the endings of source files, so that `example.com:80` is no link.
static LINK: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let file =
        r"[^\s:;,()\[\]{}<>`'\x22=*|│]+\.(?:c|h|cc|hh|cpp|hpp|cxx|hxx|tcc|inl|inc|ipp|C|rs|s|S|cu|zig|go)";
    Regex::new(&format!(r"({file})(?::| line |, line )([1-9][0-9]{{0,8}})")).ok()
});

/// Each link, with its range of bytes.
pub fn find(text: &str) -> Vec<(Range<usize>, Location)> {
    let link = |found: regex::Captures| {
        Some((found.get(0)?.range(), Location { file: found[1].into(), line: found[2].parse().ok()? }))
    };
    LINK.iter().flat_map(|pattern| pattern.captures_iter(text)).filter_map(link).collect()
}

pub fn at_column(text: &str, column: usize) -> Option<Location> {
    let mut links = find(text).into_iter();
    links
        .find(|(bytes, _)| text::columns(text, bytes.clone()).contains(&column))
        .map(|(_, location)| location)
}

pub fn underline(lines: &mut [Line<'static>], style: Style) {
    for line in lines.iter_mut().filter(|line| line.spans.iter().any(|span| span.content.contains('.'))) {
        for (bytes, _) in find(&text::plain(line)) {
            text::restyle(line, bytes, style);
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn source_lines_are_links_and_addresses_are_not() {
        let text =
            "See (src/a-b.cpp:12:3), `/x/lib.rs:7` and list.c, line 9; not example.com:80 or 10.0.0.1:22.";
        let found: Vec<_> =
            super::find(text).into_iter().map(|(_, at)| format!("{} {}", at.file, at.line)).collect();
        assert_eq!(found, ["src/a-b.cpp 12", "/x/lib.rs 7", "list.c 9"]);
    }
}
