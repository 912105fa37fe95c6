//! Where a source file's functions lie, which lines feed a given line, and which prints a given text.

use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use regex::Regex;

use super::tokens::{Token, lex, partner};

/// Between a function's parameters and its body stand qualifiers and a result type at most.
const MAX_SUFFIX_TOKENS: usize = 16;
/// A format with less fixed text would match almost any line.
const MIN_FIXED_BYTES: usize = 3;

/// A conversion of printf or of Rust's `format!`, or an escape.
static HOLE: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"%[-+ #0-9.*hljztL]*[a-zA-Z%]|\{[^{}]*\}|\\.").ok());

#[derive(Debug, PartialEq)]
pub struct Definition {
    pub name: String,
    pub lines: RangeInclusive<u32>,
    /// The names that it calls, in order.
    pub calls: Vec<String>,
}

pub fn functions(text: &str) -> Vec<Definition> {
    let tokens = lex(text);
    let is_call = |at: usize| tokens[at].is_name() && tokens.get(at + 1).is_some_and(|it| it.is("("));
    let body = |at: usize| {
        let close = partner(&tokens, at + 1)?;
        let mut suffix = tokens[close + 1..].iter().take(MAX_SUFFIX_TOKENS);
        let open = close + 1 + suffix.position(|token| token.is_any(&["{", ";", "}", "=", "(", ")"]))?;
        Some((open, partner(&tokens, open).filter(|_| tokens[open].is("{"))?))
    };
    let (mut found, mut at) = (Vec::new(), 0);
    while at < tokens.len() {
        if let Some((open, close)) = is_call(at).then(|| body(at)).flatten() {
            let calls = (open..close).filter(|&at| is_call(at)).map(|at| tokens[at].text.clone()).collect();
            let lines = tokens[at].line..=tokens[close].line;
            found.push(Definition { name: tokens[at].text.clone(), lines, calls });
            at = close;
        }
        at += 1;
    }
    found
}

/// For each variable that `line` reads, the nearest line before it in its function that sets it. The nearest first.
pub fn inputs(text: &str, line: u32) -> Vec<(u32, String)> {
    let Some(function) = functions(text).into_iter().find(|it| it.lines.contains(&line)) else {
        return Vec::new();
    };
    let tokens = lex(text);
    let from = |line: u32| tokens.partition_point(|token| token.line < line);
    let mut found =
        writes(&tokens[from(*function.lines.start())..from(line)], &tokens[from(line)..from(line + 1)]);
    let mut seen = HashSet::new();
    found.reverse();
    found.retain(|(_, name)| seen.insert(name.clone()));
    found
}

/// The lines of the innermost loop around `line` that set a variable of its condition.
pub fn loop_steps(text: &str, line: u32) -> Vec<(u32, String)> {
    let tokens = lex(text);
    let steps = |at: usize| {
        tokens.get(at + 1).filter(|it| tokens[at].is_any(&["for", "while"]) && it.is("("))?;
        let close = partner(&tokens, at + 1)?;
        let first = close + tokens[close..].iter().position(|token| token.is_any(&["{", ";"]))?;
        let end = if tokens[first].is("{") { partner(&tokens, first)? } else { first };
        (tokens[end].line >= line).then(|| writes(&tokens[at..=end], &tokens[at + 1..close]))
    };
    (0..tokens.partition_point(|token| token.line <= line)).rev().find_map(steps).unwrap_or_default()
}

/// One for each line of `tokens` that sets a name of `readers`.
fn writes(tokens: &[Token], readers: &[Token]) -> Vec<(u32, String)> {
    let written = tokens.windows(2).filter_map(|pair| match pair {
        [name, operator] if name.is_name() && (operator.assigns() || operator.is_any(&["++", "--"])) => {
            Some(name)
        }
        [operator, name] if operator.is_any(&["++", "--"]) && name.is_name() => Some(name),
        _ => None,
    });
    let read = written.filter(|name| readers.iter().any(|reader| reader.is(&name.text)));
    let mut found: Vec<_> = read.map(|name| (name.line, name.text.clone())).collect();
    found.dedup_by_key(|(line, _)| *line);
    found
}

/// A string literal that a line of output may have come from.
#[derive(Debug, PartialEq)]
pub struct Format {
    pub line: u32,
    /// The parts that are printed as they stand.
    fixed: Vec<String>,
    /// The first variable, member or element that is printed with it.
    pub value: Option<String>,
}

impl Format {
    /// How much of `output` it explains. More is a better match.
    pub fn fit(&self, output: &str) -> Option<usize> {
        self.fixed.iter().try_fold(output, |rest, part| Some(rest.split_once(part.as_str())?.1))?;
        Some(self.fixed.iter().map(String::len).sum())
    }
}

pub fn formats(text: &str) -> Vec<Format> {
    let (tokens, Some(hole)) = (lex(text), HOLE.as_ref()) else { return Vec::new() };
    let format = |(at, token): (usize, &Token)| {
        let literal = token.text.strip_prefix('"')?.strip_suffix('"')?;
        let parts = hole.split(literal).map(str::trim).filter(|part| !part.is_empty());
        let fixed: Vec<_> = parts.map(String::from).collect();
        let mut captured =
            hole.find_iter(literal).filter_map(|it| it.as_str().strip_prefix('{')?.split([':', '}']).next());
        let captured = captured.find(|name| name.starts_with(char::is_alphabetic)).map(String::from);
        let value = captured.or_else(|| value_after(&tokens[at + 1..]));
        (fixed.concat().len() >= MIN_FIXED_BYTES).then_some(Format { line: token.line, fixed, value })
    };
    tokens.iter().enumerate().filter_map(format).collect()
}

/// The next argument, unless reading it could change the program.
fn value_after(tokens: &[Token]) -> Option<String> {
    let (_, rest) = tokens.split_first().filter(|(first, _)| first.is_any(&[",", "<<"]))?;
    let value = &rest[..rest.iter().position(|token| token.is_any(&[",", "<<", ")", ";"]))?];
    let is_plain = |token: &Token| {
        token.is_name()
            || token.is_any(&[".", "->", "[", "]"])
            || token.text.bytes().all(|it| it.is_ascii_digit())
    };
    (value.first()?.is_name() && value.iter().all(is_plain))
        .then(|| value.iter().map(|it| &*it.text).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn functions_are_told_from_declarations_calls_and_loops() {
        let source = "int f(int);\nstruct S {\n int g() const {\n  while (f(1)) { h(); }\n }\n};\nfn k(a: u8) -> Vec<u8> { f(a) }";
        let found: Vec<_> =
            functions(source).into_iter().map(|it| (it.name, it.lines, it.calls.join(" "))).collect();
        assert_eq!(found, [("g".into(), 3..=5, "f h".into()), ("k".into(), 7..=7, "f".into())]);
        assert!(functions("int f( {{ \"").is_empty());
    }

    #[test]
    fn the_lines_that_feed_a_line_or_end_a_loop_are_found() {
        let source = "int f(int n) {\n int k = 0;\n k = n;\n while (n > 0) {\n  for (;;) g();\n  k += 2;\n  --n;\n }\n n = 1;\n return a[k];\n}";
        assert_eq!(inputs(source, 10), [(6, "k".into())]);
        assert_eq!(loop_steps(source, 6), [(7, "n".into())]);
        assert_eq!([loop_steps(source, 9), inputs(source, 99)], [[], []]);
    }

    #[test]
    fn a_format_fits_its_output_and_names_only_a_value_that_is_safe_to_read() {
        for (code, value) in [
            (r#"printf("sum: %5.1f kg\n", box->all[2], n);"#, Some("box->all[2]")),
            (r#"cout << "sum: " << total << " kg";"#, Some("total")),
            (r#"println!("sum: {total:.1} kg");"#, Some("total")),
            (r#"printf("sum: %d kg\n", next(&p));"#, None),
            (r#"printf("sum: %d kg\n", n++);"#, None),
        ] {
            let format = &formats(code)[0];
            assert_eq!(format.value.as_deref(), value, "{code}");
            assert!(format.fit("sum: 12.5 kg").is_some() && format.fit("kg: 12").is_none(), "{code}");
        }
        assert!(formats(r#"printf("%d\n", n);"#).is_empty());
    }
}
