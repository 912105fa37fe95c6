//! A source file, parsed as far as it is asked about.

use std::ops::RangeInclusive;
use std::sync::{Mutex, PoisonError};

use tree_sitter::{Language, Node, Parser, Point, Range, Tree};

/// Of a larger file, only the definitions around a line are parsed.
const MAX_WHOLE_BYTES: usize = 48 << 10;
const MAX_CODE_CHARS: usize = 160;

pub struct Syntax {
    pub(super) text: String,
    pub(super) language: Language,
    /// Each with the bytes that it covers.
    trees: Mutex<Vec<(std::ops::Range<usize>, Tree)>>,
}

/// The grammar for a file of this name and content, if it is C, C++ or Rust.
pub fn grammar(path: &str, text: &str) -> Option<Language> {
    Some(match path.rsplit_once('.')?.1 {
        "rs" => tree_sitter_rust::LANGUAGE.into(),
        "C" | "cc" | "cpp" | "cxx" | "c++" | "hh" | "hpp" | "hxx" | "ino" | "ipp" | "tcc" => {
            tree_sitter_cpp::LANGUAGE.into()
        }
        "h" if text.lines().any(has_cpp_syntax) => tree_sitter_cpp::LANGUAGE.into(),
        "c" | "h" => tree_sitter_c::LANGUAGE.into(),
        _ => return None,
    })
}

fn has_cpp_syntax(line: &str) -> bool {
    let line = line.trim();
    let starts = ["class ", "namespace ", "template<", "template <", "virtual ", "public:", "using "];
    let is_comment = line.starts_with(['*', '/']);
    starts.iter().any(|it| line.starts_with(it))
        || !is_comment && (line.contains("std::") || line.ends_with(" override"))
}

impl Syntax {
    /// A file of another kind, such as a parser generator's, is read as C.
    pub fn new(path: &str, text: String) -> Self {
        Self::with(grammar(path, &text).unwrap_or(tree_sitter_c::LANGUAGE.into()), text)
    }

    fn with(language: Language, text: String) -> Self {
        Self { text, language, trees: Mutex::default() }
    }

    /// An expression in this file's language, as the first line of a file of its own.
    pub(super) fn fragment(&self, expression: &str) -> Self {
        let head =
            if self.language.id_for_node_kind("function_item", true) == 0 { "void f()" } else { "fn f()" };
        Self::with(self.language.clone(), format!("{head} {{ {}; }}", expression.replace('\n', " ")))
    }

    /// The text of a line, as a report quotes it.
    pub fn code(&self, line: u32) -> Option<String> {
        let text = self.text.lines().nth((line as usize).checked_sub(1)?)?;
        Some(text.split_whitespace().collect::<Vec<_>>().join(" ").chars().take(MAX_CODE_CHARS).collect())
    }

    /// The lines in which `words` stand.
    pub fn lines_with(&self, words: &str) -> Vec<u32> {
        (1..).zip(self.text.lines()).filter(|(_, text)| text.contains(words)).map(|(line, _)| line).collect()
    }

    /// A tree that holds `line`, or with `None` the whole file.
    pub(super) fn tree(&self, line: Option<u32>) -> Option<Tree> {
        let bytes = line
            .filter(|_| self.text.len() > MAX_WHOLE_BYTES)
            .map_or(0..self.text.len(), |it| self.around(it));
        let mut trees = self.trees.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, tree)) = trees.iter().find(|(known, _)| *known == bytes) {
            return Some(tree.clone());
        }
        let point =
            |byte: usize| Point::new(memchr::memchr_iter(b'\n', &self.text.as_bytes()[..byte]).count(), 0);
        let (start_byte, end_byte) = (bytes.start, bytes.end);
        let range =
            Range { start_byte, end_byte, start_point: point(start_byte), end_point: point(end_byte) };
        let mut parser = Parser::new();
        parser.set_language(&self.language).ok()?;
        parser.set_included_ranges(&[range]).ok()?;
        let tree = parser.parse(&self.text, None)?;
        trees.push((bytes, tree.clone()));
        Some(tree)
    }

    /// From the closing brace in the first column before `line` to the next one.
    fn around(&self, line: u32) -> std::ops::Range<usize> {
        let start: usize =
            self.text.split_inclusive('\n').take(line.saturating_sub(1) as usize).map(str::len).sum();
        let after =
            |brace: usize| self.text[brace + 1..].find('\n').map_or(self.text.len(), |end| brace + end + 2);
        let end = self.text[start..].find("\n}").map_or(self.text.len(), |brace| after(start + brace));
        self.text[..start].rfind("\n}").map_or(0, after)..end
    }

    pub(super) fn text_of(&self, node: Node) -> String {
        self.text.get(node.byte_range()).unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" ")
    }

    pub(super) fn field(&self, node: Node, name: &str) -> Option<String> {
        node.child_by_field_name(name).map(|child| self.text_of(child))
    }
}

pub(super) fn first_line(node: Node) -> u32 {
    node.start_position().row as u32 + 1
}

pub(super) fn lines_of(node: Node) -> RangeInclusive<u32> {
    first_line(node)..=node.end_position().row as u32 + 1
}

/// `root` and the named nodes under it that touch `lines`, each before its children.
pub(super) fn nodes<'a>(root: Node<'a>, lines: &RangeInclusive<u32>) -> Vec<Node<'a>> {
    let (mut found, mut open, mut cursor) = (Vec::new(), vec![root], root.walk());
    while let Some(node) = open.pop() {
        let span = lines_of(node);
        if span.start() <= lines.end() && span.end() >= lines.start() {
            found.push(node);
            let first_child = open.len();
            open.extend(node.named_children(&mut cursor));
            open[first_child..].reverse();
        }
    }
    found
}

pub(super) fn all_nodes(root: Node) -> Vec<Node> {
    nodes(root, &(0..=u32::MAX))
}

pub(super) fn is_field(child: Node, parent: Node, name: &str) -> bool {
    parent.child_by_field_name(name) == Some(child)
}

/// The last name in an expression: `next` in `node->next[1]`, and `get` in `ns::get<int>`.
pub(super) fn last_name<'a>(mut node: Node<'a>) -> Node<'a> {
    let inner = |node: Node<'a>| {
        let named =
            ["field", "name", "argument", "declarator", "function"].map(|it| node.child_by_field_name(it));
        named.into_iter().flatten().next().or(node.named_child(0))
    };
    while let Some(next) = inner(node).filter(|_| node.kind() != "destructor_name") {
        node = next;
    }
    node
}
