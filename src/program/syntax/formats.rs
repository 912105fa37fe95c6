//! The string literals that a line of output may have come from.

use std::sync::LazyLock;

use regex::Regex;
use tree_sitter::Node;

use super::tree::{Syntax, all_nodes, first_line};

/// A format with less fixed text would match almost any line.
const MIN_FIXED_BYTES: usize = 3;

/// A conversion of printf or of Rust's `format!`, or an escape.
static HOLE: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"%[-+ #0-9.*hljztL]*[a-zA-Z%]|\{[^{}]*\}|\\.").ok());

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

impl Syntax {
    /// Whether `word` stands after a quotation mark on some line, which needs no parsing.
    pub fn has_quoted(&self, word: &str) -> bool {
        self.text.lines().any(|line| line.split_once('"').is_some_and(|(_, rest)| rest.contains(word)))
    }

    pub fn formats(&self) -> Vec<Format> {
        let Some(tree) = self.tree(None) else { return Vec::new() };
        let literals = all_nodes(tree.root_node()).into_iter().filter(|node| node.kind() == "string_literal");
        literals.filter_map(|literal| self.format(literal)).collect()
    }

    fn format(&self, node: Node) -> Option<Format> {
        let (hole, literal) = (HOLE.as_ref()?, self.text.get(node.byte_range())?.trim_matches('"'));
        let fixed: Vec<_> =
            hole.split(literal).map(str::trim).filter(|it| !it.is_empty()).map(String::from).collect();
        let mut captured =
            hole.find_iter(literal).filter_map(|it| it.as_str().strip_prefix('{')?.split([':', '}']).next());
        let captured = captured.find(|name| name.starts_with(char::is_alphabetic)).map(String::from);
        let value = captured.or_else(|| self.value_after(node));
        (fixed.concat().len() >= MIN_FIXED_BYTES).then(|| Format { line: first_line(node), fixed, value })
    }

    /// The next argument, unless reading it could change the program.
    fn value_after(&self, literal: Node) -> Option<String> {
        let parent = literal.parent()?;
        let next = match parent.kind() {
            "binary_expression" => parent.parent()?.child_by_field_name("right")?,
            "token_tree" => {
                let rest = self.text.get(literal.end_byte()..parent.end_byte() - 1)?;
                let argument = rest.split(',').nth(1)?.trim();
                return self
                    .mentions_in(argument)
                    .into_iter()
                    .map(|it| it.text)
                    .find(|text| text == argument);
            }
            _ => literal.next_named_sibling()?,
        };
        self.is_place(next).then(|| self.text_of(next))
    }
}
