//! Syntax highlighting. A file is coloured in chunks, on another thread, and only where it is looked at.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use ratatui::style::Style;
use ratatui::text::{Line, Span};
use syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxReference, SyntaxSet};
use tokio::sync::Notify;

use super::text;
use crate::text::{Lines, file_name};
use crate::ui::look::theme::Theme;

const CHUNK_LINES: usize = 64;
/// How far before a chunk the parser starts when it has not come from the top.
const RUN_UP_LINES: usize = 192;
/// Longer lines stay plain, since the patterns are slow on them.
const MAX_LINE_BYTES: usize = 1000;
const MAX_SNIPPET_LINES: usize = 200;
/// When the user scrolls fast, older wishes are forgotten.
const MAX_WANTED: usize = 8;

static SYNTAXES: LazyLock<SyntaxSet> = LazyLock::new(SyntaxSet::load_defaults_newlines);
static CHUNK_DONE: Notify = Notify::const_new();

/// Ends when some lines that were drawn plain have their colours.
pub async fn progressed() {
    CHUNK_DONE.notified().await;
}

type Role = fn(&Theme) -> Style;
/// The end of a run of bytes, and its role.
type Tokens = Vec<(usize, Option<Role>)>;

/// The first that fits a scope decides.
static ROLES: LazyLock<Vec<(Scope, Role)>> = LazyLock::new(|| {
    let roles: [(&str, Role); 21] = [
        ("comment", |theme| theme.comment),
        ("string", |theme| theme.string),
        ("constant", |theme| theme.number),
        ("keyword.control.import", |theme| theme.preprocessor),
        ("keyword.operator.word", |theme| theme.keyword),
        ("keyword.operator", |_| Style::new()),
        ("keyword", |theme| theme.keyword),
        ("storage.type", |theme| theme.type_name),
        ("storage", |theme| theme.keyword),
        ("support.type", |theme| theme.type_name),
        ("support", |theme| theme.function),
        ("entity.name.function", |theme| theme.function),
        ("entity.name.constant", |theme| theme.number),
        ("entity.name", |theme| theme.type_name),
        ("variable.function", |theme| theme.function),
        ("variable.language", |theme| theme.keyword),
        ("meta.annotation", |theme| theme.preprocessor),
        ("markup.inserted", |theme| theme.added),
        ("markup.deleted", |theme| theme.removed),
        ("meta.diff.range", |theme| theme.accent),
        ("meta.diff.header", |theme| theme.dim),
    ];
    roles.into_iter().filter_map(|(scope, role)| Some((Scope::new(scope).ok()?, role))).collect()
});

/// `language` is a file's ending or the tag of a code block.
fn syntax(language: &str) -> Option<&'static SyntaxReference> {
    // syntect takes `.h` for Objective-C and `.s` for R.
    let language = match language {
        "h" | "hh" | "hpp" | "hxx" | "tcc" | "ipp" | "inl" | "C" | "cu" | "c++" => "cpp",
        "shell" | "console" => "sh",
        "" | "s" | "S" => return None,
        other => other,
    };
    SYNTAXES.find_syntax_by_token(language)
}

#[derive(Clone)]
struct Parser(ParseState, ScopeStack);

impl Parser {
    fn new(syntax: &SyntaxReference) -> Self {
        Self(ParseState::new(syntax), ScopeStack::new())
    }

    fn line(&mut self, line: &str) -> Tokens {
        if line.len() > MAX_LINE_BYTES {
            return Tokens::new();
        }
        let role = |stack: &ScopeStack| {
            let role_of = |scope: &Scope| ROLES.iter().find(|(known, _)| known.is_prefix_of(*scope));
            stack.as_slice().iter().rev().find_map(role_of).map(|(_, role)| *role)
        };
        let mut tokens = Tokens::new();
        for (at, change) in self.0.parse_line(&format!("{line}\n"), &SYNTAXES).unwrap_or_default() {
            if at > tokens.last().map_or(0, |(end, _)| *end) {
                tokens.push((at.min(line.len()), role(&self.1)));
            }
            let _ = self.1.apply(&change);
        }
        tokens.push((line.len(), role(&self.1)));
        tokens
    }
}

fn styled(line: &str, tokens: &[(usize, Option<Role>)], theme: &Theme) -> Line<'static> {
    let mut start = 0;
    let mut spans = Vec::new();
    for &(end, role) in tokens.iter().chain(&[(line.len(), None)]) {
        if let Some(part) = line.get(start..end).filter(|part| !part.is_empty()) {
            spans.push(Span::styled(part.to_owned(), role.map(|role| role(theme)).unwrap_or_default()));
            start = end;
        }
    }
    spans.into()
}

/// Colours a short text at once.
pub fn snippet(language: &str, code: &str, theme: &Theme) -> Vec<Line<'static>> {
    let mut parser = syntax(language).map(Parser::new);
    let line = |(at, line): (usize, &String)| {
        let parser = parser.as_mut().filter(|_| at < MAX_SNIPPET_LINES);
        styled(line, &parser.map(|parser| parser.line(line)).unwrap_or_default(), theme)
    };
    text::clean_lines(code).iter().enumerate().map(line).collect()
}

/// The lines of a source file.
#[derive(Clone)]
pub struct Code(Arc<File>);

struct File {
    language: String,
    lines: Arc<Lines>,
    work: Mutex<Work>,
}

#[derive(Default)]
struct Work {
    wanted: Vec<usize>,
    has_worker: bool,
    /// With the parser as it stood at the chunk's end.
    done: HashMap<usize, (Vec<Tokens>, Option<Parser>)>,
}

impl Code {
    pub fn new(path: &str, text: String) -> Self {
        Self::of(path, Arc::new(Lines::new(text)))
    }

    pub fn of(path: &str, lines: Arc<Lines>) -> Self {
        let language = match file_name(path).rsplit_once('.') {
            Some((_, ending)) => ending,
            // The headers of the C++ library have no ending.
            None => "cpp",
        };
        Self(Arc::new(File { language: language.into(), lines, work: Mutex::default() }))
    }

    pub fn len(&self) -> usize {
        self.0.lines.count()
    }

    /// A line, counted from 0, with no tabs or control characters.
    pub fn text(&self, index: usize) -> String {
        let raw = self.0.lines.get(index).unwrap_or_default();
        text::expand_tabs(raw).replace(['\r', '\x0c'], "").replace(char::is_control, "\u{fffd}")
    }

    /// Never waits: the line is plain until its chunk is done.
    pub fn line(&self, index: usize, theme: &Theme) -> Line<'static> {
        let chunk = index / CHUNK_LINES;
        let mut work = self.work();
        if let Some(tokens) = work.done.get(&chunk).map(|(lines, _)| lines.get(index % CHUNK_LINES)) {
            return styled(&self.text(index), tokens.map_or(&[], Vec::as_slice), theme);
        }
        if !work.wanted.contains(&chunk) {
            work.wanted.insert(0, chunk);
            work.wanted.truncate(MAX_WANTED);
        }
        if !work.has_worker {
            let code = self.clone();
            work.has_worker =
                std::thread::Builder::new().name("highlight".into()).spawn(move || code.work_off()).is_ok();
        }
        self.text(index).into()
    }

    fn work(&self) -> MutexGuard<'_, Work> {
        self.0.work.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn work_off(&self) {
        loop {
            let mut work = self.work();
            let Some(&chunk) = work.wanted.first() else {
                work.has_worker = false;
                return;
            };
            let parser = chunk.checked_sub(1).and_then(|before| work.done.get(&before)?.1.clone());
            drop(work);
            let start = chunk * CHUNK_LINES;
            let mut parser = parser.or_else(|| self.run_up(start));
            let lines = start..self.len().min(start + CHUNK_LINES);
            let tokens = lines.filter_map(|index| Some(parser.as_mut()?.line(&self.text(index)))).collect();
            let mut work = self.work();
            work.done.insert(chunk, (tokens, parser));
            work.wanted.retain(|wanted| *wanted != chunk);
            CHUNK_DONE.notify_one();
        }
    }

    /// A parser that has read up to `line`, from the end of an earlier function if there is one near.
    fn run_up(&self, line: usize) -> Option<Parser> {
        let mut parser = Parser::new(syntax(&self.0.language)?);
        let earliest = line.saturating_sub(RUN_UP_LINES);
        let closing = (earliest..line).rev().find(|&index| self.text(index).starts_with('}'));
        for index in closing.map_or(earliest, |index| index + 1)..line {
            parser.line(&self.text(index));
        }
        Some(parser)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::parts::eventually;
    use crate::ui::testing::look;

    #[test]
    fn the_end_of_a_huge_file_is_coloured_without_reading_the_rest() {
        let theme = look().theme;
        let code =
            Code::new("big.c", "int f(void) {\n\t/* one\n\t   two */\n\treturn 1;\n}\n".repeat(20_000));
        assert_eq!(code.len(), 100_000);
        let style_of = |index, word: &str| {
            let line = code.line(index, &theme);
            line.spans.iter().find(|span| span.content.contains(word)).map(|span| span.style)
        };
        eventually("colours", || (style_of(99_998, "return") == Some(theme.keyword)).then_some(()));
        assert_eq!(style_of(99_997, "two"), Some(theme.comment));
        assert_eq!(code.work().done.len(), 1);
    }
}
