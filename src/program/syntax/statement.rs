//! What one statement names and calls.

use std::ops::RangeInclusive;

use tree_sitter::Node;

use super::tree::{Syntax, all_nodes, first_line, is_field, last_name, lines_of, nodes};

/// A generated statement may be of any length.
const MAX_STATEMENT_LINES: u32 = 12;
const MAX_MENTIONS: usize = 32;
const MAX_EXPRESSION_BYTES: usize = 120;
const STATEMENTS: [&str; 7] = [
    "expression_statement",
    "declaration",
    "return_statement",
    "let_declaration",
    "condition_clause",
    "parenthesized_expression",
    "call_expression",
];
const EFFECTS: [&str; 9] = [
    "call_expression",
    "assignment_expression",
    "compound_assignment_expr",
    "update_expression",
    "macro_invocation",
    "new_expression",
    "string_literal",
    "compound_literal_expression",
    "ERROR",
];

/// A variable, a member or an element that a statement names. Reading it changes nothing.
#[derive(Clone, Debug, PartialEq)]
pub struct Mention {
    pub text: String,
    pub usage: Usage,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Usage {
    Read,
    Assigned,
    /// It is reached through, as `p` is in `p->next`, `*p`, `p[0]` and `p.next`.
    Dereferenced,
    /// It is, or is part of, the subscript of this array.
    Index(String),
    Divisor,
    /// It is given to the function of this name.
    Argument(String),
}

#[derive(Debug, PartialEq)]
pub struct Call {
    pub name: String,
    /// The object of a method call comes first.
    pub arguments: Vec<String>,
    pub line: u32,
}

impl Syntax {
    /// What the statements on `line` name, each once, and a whole before its parts.
    pub fn mentions(&self, line: u32) -> Vec<Mention> {
        self.tree(Some(line))
            .map_or(Vec::new(), |tree| self.mentions_among(statement(tree.root_node(), line)))
    }

    /// The same for an expression in this file's language.
    pub fn mentions_in(&self, expression: &str) -> Vec<Mention> {
        self.fragment(expression).mentions(1)
    }

    pub(super) fn mentions_among(&self, nodes: Vec<Node>) -> Vec<Mention> {
        let mut found: Vec<Mention> = Vec::new();
        for node in nodes {
            // The grammar leaves the arguments of a Rust macro unparsed.
            let is_macro =
                node.kind() == "token_tree" && node.parent().is_some_and(|it| it.kind() != "token_tree");
            let inner = if is_macro { self.mentions_in(&self.text_of(node)) } else { Vec::new() };
            for mention in self.mention(node).into_iter().chain(inner) {
                match found.iter_mut().find(|known| known.text == mention.text) {
                    Some(known) if matches!(known.usage, Usage::Read | Usage::Assigned) => *known = mention,
                    Some(_) => {}
                    None => found.push(mention),
                }
            }
            if found.len() >= MAX_MENTIONS {
                break;
            }
        }
        found
    }

    fn mention(&self, node: Node) -> Option<Mention> {
        let (parent, text) = (node.parent()?, self.text_of(node));
        let is_other_name = match parent.kind() {
            "call_expression" => is_field(node, parent, "function") && node.kind() == "qualified_identifier",
            kind => {
                [
                    "function_declarator",
                    "function_item",
                    "macro_invocation",
                    "token_tree",
                    "template_function",
                ]
                .contains(&kind)
                    || kind.ends_with("_identifier")
            }
        };
        let is_place = self.is_place(node) && !is_other_name && text.len() <= MAX_EXPRESSION_BYTES;
        is_place.then(|| Mention { text, usage: self.usage(node) })
    }

    pub(super) fn is_place(&self, node: Node) -> bool {
        let is_access = match node.kind() {
            "identifier" | "this" | "self" | "qualified_identifier" => true,
            "field_expression" | "subscript_expression" | "index_expression" => true,
            "pointer_expression" | "unary_expression" => node.child(0).is_some_and(|it| it.kind() == "*"),
            _ => false,
        };
        is_access && !all_nodes(node).iter().any(|inner| EFFECTS.contains(&inner.kind()))
    }

    fn usage(&self, mut node: Node) -> Usage {
        while let Some(parent) = node.parent() {
            let is_first = parent.named_child(0) == Some(node);
            let operator = self.field(parent, "operator").unwrap_or_default();
            match parent.kind() {
                "field_expression" => return Usage::Dereferenced,
                "subscript_expression" | "index_expression" if is_first => return Usage::Dereferenced,
                "subscript_expression" | "index_expression" => {
                    return Usage::Index(
                        parent.named_child(0).map(|it| self.text_of(it)).unwrap_or_default(),
                    );
                }
                "pointer_expression" | "unary_expression" if self.text_of(parent).starts_with('*') => {
                    return Usage::Dereferenced;
                }
                _ if ["/", "%", "/=", "%="].contains(&&*operator) && !is_first => return Usage::Divisor,
                "assignment_expression" if is_first && ["=", ""].contains(&&*operator) => {
                    return Usage::Assigned;
                }
                "init_declarator" | "declaration" | "let_declaration" if !is_field(node, parent, "value") => {
                    return Usage::Assigned;
                }
                "argument_list" | "arguments" => {
                    let callee = parent.parent().and_then(|call| call.child_by_field_name("function"));
                    return Usage::Argument(callee.map(|it| self.text_of(last_name(it))).unwrap_or_default());
                }
                "delete_expression" => return Usage::Argument("delete".into()),
                kind if kind.ends_with("_expression") && kind != "call_expression" => node = parent,
                "subscript_argument_list" | "pointer_declarator" | "reference_declarator" => node = parent,
                _ => break,
            }
        }
        Usage::Read
    }

    /// The calls that begin in `lines`. The construction of a C++ variable counts as a call of its type.
    pub fn calls(&self, lines: RangeInclusive<u32>) -> Vec<Call> {
        let Some(tree) = self.tree(Some(*lines.start())) else { return Vec::new() };
        let mut found = nodes(tree.root_node(), &lines);
        found.retain(|node| lines.contains(&first_line(*node)));
        found.into_iter().filter_map(|node| self.call(node)).collect()
    }

    pub(super) fn call(&self, node: Node) -> Option<Call> {
        let (callee, list) = match node.kind() {
            "call_expression" => {
                (node.child_by_field_name("function")?, node.child_by_field_name("arguments")?)
            }
            "declaration" => {
                let declarator = node.child_by_field_name("declarator")?;
                let list =
                    declarator.child_by_field_name("value").or(declarator.child_by_field_name("parameters"));
                (node.child_by_field_name("type")?, list.filter(|it| it.kind().ends_with("_list"))?)
            }
            _ => return None,
        };
        let receiver = callee.named_child(0).filter(|_| callee.kind() == "field_expression");
        let mut cursor = list.walk();
        let arguments = receiver.into_iter().chain(list.named_children(&mut cursor));
        let arguments = arguments.filter(|it| it.kind() != "comment").map(|it| self.text_of(it)).collect();
        Some(Call { name: self.text_of(last_name(callee)), arguments, line: first_line(node) })
    }
}

/// The nodes that begin on `line`, or on another line of a statement that it is part of.
fn statement(root: Node, line: u32) -> Vec<Node> {
    let has_block =
        |node: &Node| all_nodes(*node).iter().any(|it| ["block", "compound_statement"].contains(&it.kind()));
    let is_short = |node: &Node| lines_of(*node).count() as u32 <= MAX_STATEMENT_LINES;
    let (mut first, mut last) = (line, line);
    for node in nodes(root, &(line..=line)) {
        if STATEMENTS.contains(&node.kind()) && is_short(&node) && !has_block(&node) {
            (first, last) = (first.min(first_line(node)), last.max(*lines_of(node).end()));
        }
    }
    let mut found = nodes(root, &(first..=last));
    found.retain(|node| first_line(*node) >= first);
    found
}
