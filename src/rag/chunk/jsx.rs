//! Takes JSX, HTML and comments out of prose, and keeps what they enclose and every line break.

const HTML_TAGS: &str = "a b br center code dd details div dl dt em h1 h2 h3 h4 hr i iframe img kbd li ol p picture \
                         pre section source span strong sub summary sup table tbody td th thead tr ul video";
/// Bounds the search for the end of what may be no tag at all.
const MAX_TAG_BYTES: usize = 4000;

pub(super) fn strip(text: &str, is_mdx: bool) -> String {
    let mut clean = String::with_capacity(text.len());
    let mut rest = text;
    while let Some(first) = rest.chars().next() {
        let near = &rest[..rest.floor_char_boundary(MAX_TAG_BYTES)];
        let through = |end: &str| near.find(end).map(|at| at + end.len());
        let (mut kept, mut dropped) = (first.len_utf8(), None);
        match first {
            '`' => kept = code_span(near),
            '<' if near.starts_with("<!--") => dropped = through("-->"),
            '{' if near.starts_with("{/*") => dropped = through("*/}"),
            'i' | 'e' if is_mdx && (clean.is_empty() || clean.ends_with('\n')) => dropped = statement(near),
            '<' => {
                dropped = tag(near, clean.ends_with(char::is_alphanumeric), is_mdx);
                // Inside a sentence, a tag such as a link to an API stands for a word.
                if let Some((tag, after)) = dropped.map(|length| rest.split_at(length)) {
                    let before = clean.chars().rev().take_while(|&it| it != '\n');
                    let mut beside = before.chain(after.chars().take_while(|&it| it != '\n'));
                    if tag.ends_with("/>") && beside.any(|it| !it.is_whitespace()) {
                        clean += &label(tag).unwrap_or_default();
                    }
                }
            }
            _ => {}
        }
        let (taken, after) = rest.split_at(dropped.unwrap_or(kept));
        clean.extend(taken.chars().filter(|&it| dropped.is_none() || it == '\n'));
        rest = after;
    }
    clean
}

/// The length of the span that starts here, or of its backticks when nothing closes it.
fn code_span(text: &str) -> usize {
    let (ticks, rest) = text.split_at(text.len() - text.trim_start_matches('`').len());
    let paragraph = rest.split("\n\n").next().unwrap_or(rest);
    paragraph.find(ticks).map_or(ticks.len(), |at| at + 2 * ticks.len())
}

/// An import or export lasts to the end of the line on which its brackets close.
fn statement(text: &str) -> Option<usize> {
    text.strip_prefix("import ").or(text.strip_prefix("export "))?;
    let mut depth = 0;
    let end = text.find(|it| {
        depth += i32::from("{([".contains(it)) - i32::from("})]".contains(it));
        it == '\n' && depth <= 0
    });
    Some(end.unwrap_or(text.len()))
}

/// The length of the tag that starts here. `Vec<T>` and `<stdio.h>` are none.
fn tag(text: &str, follows_word: bool, is_mdx: bool) -> Option<usize> {
    let inner = text[1..].trim_start_matches('/');
    let name = &inner[..inner.find(|it: char| !it.is_ascii_alphanumeric() && it != '.')?];
    let is_component = name.starts_with(char::is_uppercase) && (is_mdx || name.contains(char::is_lowercase));
    let is_html = HTML_TAGS.split(' ').any(|it| it == name);
    let may_be_here = !follows_word || text.starts_with("</");
    if !(is_html || is_component && may_be_here)
        || !inner[name.len()..].starts_with([' ', '\n', '\t', '/', '>'])
    {
        return None;
    }
    let (mut quote, mut depth) = (None, 0);
    let end = text.find(|it| {
        match (quote, it) {
            (Some(open), _) => quote = quote.filter(|_| it != open),
            (None, '"' | '\'') if depth == 0 => quote = Some(it),
            (None, '{') => depth += 1,
            (None, '}') => depth -= 1,
            _ => {}
        }
        it == '>' && quote.is_none() && depth <= 0
    });
    end.map(|at| at + 1)
}

fn label(tag: &str) -> Option<String> {
    let value = |name: &&str| tag.split_once(&format!(" {name}=\""))?.1.split('"').next();
    let text = ["display", "label", "title", "name"].iter().find_map(value)?;
    let entities = [("&quot;", "\""), ("&lt;", "<"), ("&gt;", ">"), ("&amp;", "&"), ("\n", " ")];
    Some(entities.iter().fold(text.to_owned(), |text, (entity, plain)| text.replace(entity, plain)))
}
