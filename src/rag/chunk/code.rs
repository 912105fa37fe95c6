//! Splits C, C++ and Rust by definition.

use std::ops::Range;

use tree_sitter::{Node, Parser};

use super::windows::{Chunk, Standing, windows};
use crate::program::syntax::grammar;

const CODE_BYTES: usize = 2400;
/// What lies between definitions and has fewer words than this, such as a banner, joins its neighbour.
const FEWEST_WORDS: usize = 8;
const MAX_NESTING: usize = 64;

/// A name, and the lines (from 0) that define it.
struct Item {
    name: String,
    standing: Standing,
    lines: Range<usize>,
    name_line: usize,
    /// Whether it gets a chunk to itself.
    stands_alone: bool,
}

/// `None` for another language.
pub(super) fn split(name: &str, extension: &str, text: &str) -> Option<Vec<Chunk>> {
    let language = grammar(&format!(".{extension}"), text)?;
    let mut parser = Parser::new();
    parser.set_language(&language).ok()?;
    let lines: Vec<_> = text.lines().collect();
    let mut finder = Finder { text, lines: &lines, items: Vec::new() };
    finder.walk(parser.parse(without_markers(text), None)?.root_node(), "", 0);
    Some(cut(name, &lines, &finder.items))
}

/// Blanks macros that expand to a keyword or to nothing, which the parser would take for types: one alone
/// on its line, or one before a return type. Every byte keeps its place.
fn without_markers(text: &str) -> String {
    let is_word = |it: char| it.is_ascii_alphanumeric() || it == '_';
    let blank = |line: &str| {
        let (word, rest) = line.split_at(line.find(|it| !is_word(it)).unwrap_or(line.len()));
        let head = rest.split_once('(').map(|(head, _)| head).filter(|it| !it.contains(['=', ',', '"', '/']));
        let has_type =
            head.is_some_and(|head| head.split([' ', '*', '&']).filter(|it| !it.is_empty()).count() > 1);
        let is_macro = word.contains('_') && !word.contains(char::is_lowercase);
        if is_macro && (has_type || rest.trim().is_empty()) {
            " ".repeat(word.len()) + rest
        } else {
            line.into()
        }
    };
    text.split_inclusive('\n').map(blank).collect()
}

/// Every line lands in one chunk: a definition's own, or one for the lines between.
fn cut(file: &str, lines: &[&str], items: &[Item]) -> Vec<Chunk> {
    let mut by_line: Vec<_> = items.iter().collect();
    by_line.sort_by_key(|item| item.name_line);
    let named_in = |range: Range<usize>| {
        let before = |line| by_line.partition_point(|item| item.name_line < line);
        &by_line[before(range.start)..before(range.end)]
    };
    let mut sections: Vec<(Range<usize>, Option<&str>)> = Vec::new();
    let mut done = 0;
    for item in items.iter().filter(|item| item.stands_alone).map(Some).chain([None]) {
        let gap = done..item.map_or(lines.len(), |item| item.lines.start).clamp(done, lines.len());
        let words = lines[gap.clone()].iter().flat_map(|line| line.split(|it: char| !it.is_alphabetic()));
        let is_slight =
            named_in(gap.clone()).is_empty() && words.filter(|it| it.len() > 1).count() < FEWEST_WORDS;
        match sections.last_mut() {
            Some((last, _)) if is_slight => last.end = gap.end,
            _ => sections.push((gap.clone(), None)),
        }
        done = item.map_or(gap.end, |item| item.lines.end.clamp(gap.end, lines.len()));
        sections
            .extend(item.filter(|_| done > gap.end).map(|item| (gap.end..done, Some(item.name.as_str()))));
    }
    let mut chunks = Vec::new();
    for (range, heading) in sections {
        for mut chunk in windows(lines, range, heading.unwrap_or(file), CODE_BYTES, 0) {
            let named = named_in(chunk.line as usize - 1..chunk.end_line as usize);
            for item in named.iter().filter(|item| chunk.text.contains(last_part(&item.name))) {
                let tails = item.name.match_indices("::").map(|(at, _)| &item.name[at + 2..]);
                chunk.symbols.extend(tails.chain([&*item.name]).map(|name| (name.into(), item.standing)));
            }
            if let (None, [only]) = (heading, named)
                && (only.lines.len() as u32 + 2) * 2 > chunk.end_line - chunk.line
            {
                chunk.heading.clone_from(&only.name);
            }
            chunks.push(chunk);
        }
    }
    chunks
}

fn last_part(name: &str) -> &str {
    name.rsplit("::").next().unwrap_or(name)
}

struct Finder<'a> {
    text: &'a str,
    lines: &'a [&'a str],
    items: Vec<Item>,
}

impl Finder<'_> {
    fn walk(&mut self, parent: Node, owner: &str, depth: usize) {
        if depth > MAX_NESTING {
            return;
        }
        // The first line of the comments and attributes that lead up to the next node, and the line after them.
        let mut lead: Option<Range<usize>> = None;
        let mut after_last = 0;
        for node in parent.named_children(&mut parent.walk()) {
            let lines = lines_of(node);
            let start = lead.take().filter(|lead| lines.start <= lead.end).map_or(lines.start, |it| it.start);
            if !node.kind().ends_with("comment") && node.kind() != "attribute_item" {
                self.visit(node, start..lines.end, owner, depth);
                after_last = lines.end;
            } else if lines.start >= after_last {
                lead = Some(start..lines.end);
            }
        }
    }

    fn visit(&mut self, node: Node, lines: Range<usize>, owner: &str, depth: usize) {
        let field = |name| node.child_by_field_name(name);
        let is_documented = lines.start < node.start_position().row;
        match node.kind() {
            "function_definition" | "function_item" | "macro_definition" => {
                self.add(name_of(node), owner, Standing::Definition, lines, true);
                // A conditional or a macro can make the parser take the rest of the file for this body.
                if let Some(body) = field("body").filter(|_| node.has_error()) {
                    self.rescue(body, owner, depth);
                }
            }
            "struct_specifier" | "class_specifier" | "union_specifier" | "enum_specifier" | "struct_item"
            | "union_item" | "enum_item" | "trait_item" => {
                self.add_type(node, field("name"), lines, owner, depth)
            }
            "type_definition" | "declaration" | "field_declaration" | "function_signature_item" => {
                let is_alias = node.kind() == "type_definition";
                if let Some(inner) = field("type").filter(|it| it.child_by_field_name("body").is_some()) {
                    if is_alias {
                        self.add(name_of(node), owner, Standing::Definition, lines.clone(), true);
                    }
                    return self.add_type(inner, inner.child_by_field_name("name"), lines, owner, depth);
                }
                let is_function = declarators(node).any(|it| it.kind() == "function_declarator");
                let is_extern = self.source(node).starts_with("extern ");
                let is_value = is_alias || !(is_function || is_extern || node.kind() != "declaration");
                let standing = if is_value { Standing::Value } else { Standing::Declaration };
                if is_function || node.kind() != "field_declaration" {
                    self.add(name_of(node), owner, standing, lines, is_function && is_documented);
                }
            }
            "preproc_def"
            | "preproc_function_def"
            | "enumerator"
            | "enum_variant"
            | "const_item"
            | "static_item"
            | "type_item"
            | "alias_declaration" => self.add(name_of(node), owner, Standing::Value, lines, false),
            "template_declaration" => {
                if let Some(inner) =
                    node.named_children(&mut node.walk()).last().filter(|_| depth < MAX_NESTING)
                {
                    self.visit(inner, lines, owner, depth + 1);
                }
            }
            "impl_item" | "mod_item" | "namespace_definition" => {
                let name = field("type").or(field("name")).map(|name| self.qualified(owner, name));
                field("body")
                    .into_iter()
                    .for_each(|body| self.walk(body, name.as_deref().unwrap_or(owner), depth + 1));
            }
            "linkage_specification" | "declaration_list" | "foreign_mod_item" | "ERROR" => {
                self.walk(node, owner, depth + 1)
            }
            kind if kind.starts_with("preproc_") => self.walk(node, owner, depth + 1),
            _ => self.rescue(node, owner, depth),
        }
    }

    /// Finds the functions that start in the first column inside a node that cannot have any.
    fn rescue(&mut self, parent: Node, owner: &str, depth: usize) {
        for node in parent.named_children(&mut parent.walk()).filter(|_| depth < MAX_NESTING) {
            if node.kind() != "function_definition" || node.start_position().column > 0 {
                self.rescue(node, owner, depth + 1);
                continue;
            }
            let lines = lines_of(node);
            for open in self.items.iter_mut().rev().take(8).filter(|it| it.lines.contains(&lines.start)) {
                open.lines.end = lines.start;
            }
            self.visit(node, lines, owner, depth + 1);
        }
    }

    /// The type keeps the lines before its first method.
    fn add_type(&mut self, node: Node, name: Option<Node>, lines: Range<usize>, owner: &str, depth: usize) {
        let body = node.child_by_field_name("body");
        if body.is_none() && node.kind().ends_with("_specifier") {
            return self.add(name, owner, Standing::Declaration, lines, false);
        }
        let own = self.items.len();
        self.add(name, owner, Standing::Definition, lines, true);
        let members = self.items.len();
        let inner = name.map(|name| self.qualified(owner, name));
        body.into_iter().for_each(|body| self.walk(body, inner.as_deref().unwrap_or(owner), depth + 1));
        let first_method = self.items[members..].iter().find(|it| it.stands_alone).map(|it| it.lines.start);
        for item in &mut self.items[own..members] {
            item.lines.end = first_method.filter(|&line| line > item.name_line).unwrap_or(item.lines.end);
        }
    }

    fn add(
        &mut self,
        name: Option<Node>,
        owner: &str,
        standing: Standing,
        lines: Range<usize>,
        stands_alone: bool,
    ) {
        let Some(node) = name.filter(|it| !it.is_missing() && it.start_position().row < self.lines.len())
        else {
            return;
        };
        let (name, name_line) = (self.qualified(owner, node), node.start_position().row);
        self.items.push(Item { name, standing, lines, name_line, stands_alone });
    }

    /// Without template arguments, which nobody types in a search.
    fn qualified(&self, owner: &str, name: Node) -> String {
        let mut depth = 0;
        let plain = self.source(name).chars().filter(|&it| {
            depth += i32::from(it == '<');
            let keep = depth == 0 && !it.is_whitespace();
            depth -= i32::from(it == '>' && depth > 0);
            keep
        });
        let name: String = plain.take(200).collect();
        if owner.is_empty() { name } else { format!("{owner}::{name}") }
    }

    fn source(&self, node: Node) -> &str {
        self.text.get(node.byte_range()).unwrap_or_default()
    }
}

/// A directive and a line comment end at the start of the line after them.
fn lines_of(node: Node) -> Range<usize> {
    node.start_position().row..node.end_position().row + usize::from(node.end_position().column > 0)
}

/// From the outermost to the name itself.
fn declarators(node: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    std::iter::successors(node.child_by_field_name("declarator"), |node| match node.kind() {
        "parenthesized_declarator" | "reference_declarator" | "attributed_declarator" => node.named_child(0),
        _ => node.child_by_field_name("declarator"),
    })
}

fn name_of(node: Node<'_>) -> Option<Node<'_>> {
    declarators(node).last().or_else(|| node.child_by_field_name("name"))
}
