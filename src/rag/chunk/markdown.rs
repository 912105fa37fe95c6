//! Splits Markdown and MDX by heading. Lines keep their numbers throughout.

use std::ops::Range;

use super::jsx;
use super::windows::{Chunk, PROSE_BYTES, windows};

pub(super) fn split(name: &str, text: &str, is_mdx: bool) -> Vec<Chunk> {
    let mut lines: Vec<String> = text.lines().map(String::from).collect();
    let title = take_front_matter(&mut lines);
    let mut headings = Vec::new();
    for prose in outside_fences(&lines) {
        let clean = jsx::strip(&lines[prose.clone()].join("\n"), is_mdx);
        for (line, clean) in lines[prose.clone()].iter_mut().zip(clean.split('\n')) {
            *line = clean.trim_end().into();
        }
        headings.extend(prose.clone().filter_map(|at| heading(&lines[..prose.end], at)));
    }

    // A title in the front matter stands for the H1.
    let mut trail: Vec<(usize, String)> = title.into_iter().map(|title| (1, title)).collect();
    let mut chunks = Vec::new();
    let (mut start, mut body) = (0, 0);
    for next in headings.into_iter().map(Some).chain([None]) {
        let end = next.as_ref().map_or(lines.len(), |it| it.lines.start).max(body);
        // A heading with no text of its own still shows in the breadcrumbs below it.
        let has_children =
            next.as_ref().is_some_and(|it| trail.last().is_none_or(|(level, _)| it.level > *level));
        if !has_children || lines[body..end].iter().any(|line| !line.trim().is_empty()) {
            let crumbs: Vec<_> = trail.iter().map(|(_, title)| title.as_str()).collect();
            let breadcrumb = if crumbs.is_empty() { name.into() } else { crumbs.join(" > ") };
            chunks.extend(windows(&lines, start..end, &breadcrumb, PROSE_BYTES, 0));
        }
        if let Some(Heading { lines, level, title }) = next {
            trail.retain(|(above, _)| *above < level);
            trail.push((level, title));
            (start, body) = (lines.start, lines.end);
        }
    }
    chunks
}

struct Heading {
    lines: Range<usize>,
    level: usize,
    title: String,
}

fn heading(lines: &[String], at: usize) -> Option<Heading> {
    let line =
        Some(lines[at].trim_start()).filter(|line| lines[at].len() - line.len() < 4 && !line.is_empty())?;
    let title = line.trim_start_matches('#');
    let (level, title, length) = match line.len() - title.len() {
        level @ 1..=6 if title.starts_with([' ', '\t']) => (level, title, 1),
        _ => {
            let rule = lines.get(at + 1)?.trim();
            let stands_alone =
                (at == 0 || lines[at - 1].trim().is_empty()) && !line.starts_with(['-', '*', '|', '>']);
            let mark =
                ['=', '-'].iter().position(|&mark| rule.len() > 1 && rule.chars().all(|it| it == mark));
            (mark.filter(|_| stands_alone)? + 1, line, 2)
        }
    };
    let title = title.split(" {#").next().unwrap_or(title);
    let closed = title.trim_end_matches('#');
    let title = if closed.ends_with(' ') { closed } else { title };
    Some(Heading {
        lines: at..at + length,
        level,
        title: title.replace('`', "").replace("**", "").trim().into(),
    })
}

/// Blanks the front matter, and gives its title.
fn take_front_matter(lines: &mut [String]) -> Option<String> {
    let fence = lines.first().map(|it| it.trim_end().to_owned()).filter(|it| it == "---" || it == "+++")?;
    // A page may also open with a rule.
    lines.get(1).filter(|line| line.contains([':', '=']) || line.trim_end() == fence)?;
    let end = 1 + lines[1..].iter().position(|line| line.trim_end() == fence)?;
    let matter: Vec<_> = lines[..=end].iter_mut().map(std::mem::take).collect();
    let title =
        matter.iter().find_map(|line| line.strip_prefix("title")?.trim_start().strip_prefix([':', '=']))?;
    Some(title.trim().trim_matches(['"', '\'']).into())
}

fn outside_fences(lines: &[String]) -> Vec<Range<usize>> {
    let (mut ranges, mut start) = (Vec::new(), 0);
    let mut open: Option<&str> = None;
    for (at, line) in lines.iter().enumerate() {
        let line = line.trim();
        let rest = line.trim_start_matches(if line.starts_with('~') { '~' } else { '`' });
        let marks = &line[..line.len() - rest.len()];
        match open {
            None if marks.len() >= 3 && !rest.contains('`') => {
                ranges.push(start..at);
                open = Some(marks);
            }
            Some(fence) if marks.starts_with(fence) && rest.is_empty() => (open, start) = (None, at + 1),
            _ => {}
        }
    }
    ranges.extend(open.is_none().then_some(start..lines.len()));
    ranges
}
