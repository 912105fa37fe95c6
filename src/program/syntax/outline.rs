//! The structure around a line: its function, its loop, its conditions, and what sets a name.

use std::ops::RangeInclusive;

use tree_sitter::Node;

use super::statement::Mention;
use super::tree::{Syntax, all_nodes, first_line, last_name, lines_of, nodes};

const FUNCTIONS: [&str; 2] = ["function_definition", "function_item"];
const LOOPS: [&str; 7] = [
    "while_statement",
    "for_statement",
    "do_statement",
    "for_range_loop",
    "while_expression",
    "for_expression",
    "loop_expression",
];
const CHOICES: [&str; 4] = ["if_statement", "if_expression", "switch_statement", "match_expression"];
const LEAVING: [&str; 6] = [
    "break_statement",
    "return_statement",
    "goto_statement",
    "throw_statement",
    "break_expression",
    "return_expression",
];

#[derive(Debug, PartialEq)]
pub struct Function {
    pub name: String,
    pub lines: RangeInclusive<u32>,
    /// The names that it calls, in order.
    pub calls: Vec<String>,
}

#[derive(Debug, PartialEq)]
pub struct Assignment {
    /// Such as `node->next`.
    pub target: String,
    /// The last name in the target.
    pub name: String,
    pub line: u32,
}

#[derive(Debug, PartialEq)]
pub struct Condition {
    pub line: u32,
    pub mentions: Vec<Mention>,
    pub has_call: bool,
}

#[derive(Debug, PartialEq)]
pub struct Loop {
    pub lines: RangeInclusive<u32>,
    /// What can end it: its own condition first, and then each `if` that leaves it.
    pub exits: Vec<Condition>,
}

impl Syntax {
    /// Those that no other holds.
    pub fn functions(&self) -> Vec<Function> {
        let Some(tree) = self.tree(None) else { return Vec::new() };
        let mut found: Vec<_> =
            all_nodes(tree.root_node()).into_iter().filter_map(|it| self.function(it)).collect();
        found.dedup_by(|inner, outer| inner.lines.end() < outer.lines.end());
        found
    }

    pub fn function_at(&self, line: u32) -> Option<Function> {
        nodes(self.tree(Some(line))?.root_node(), &(line..=line))
            .into_iter()
            .rev()
            .find_map(|it| self.function(it))
    }

    fn function(&self, node: Node) -> Option<Function> {
        FUNCTIONS.contains(&node.kind()).then(|| Function {
            name: self.text_of(last_name(node)),
            lines: lines_of(node),
            calls: all_nodes(node).into_iter().filter_map(|it| self.call(it)).map(|call| call.name).collect(),
        })
    }

    /// Whatever in `lines` assigns, initialises or steps something.
    pub fn assignments(&self, lines: RangeInclusive<u32>) -> Vec<Assignment> {
        let Some(tree) = self.tree(Some(*lines.start())) else { return Vec::new() };
        let assignment = |node: Node| {
            let target = match node.kind() {
                "assignment_expression" | "compound_assignment_expr" => node.child_by_field_name("left")?,
                "update_expression" | "field_initializer" => node.named_child(0)?,
                "init_declarator" => last_name(node.child_by_field_name("declarator")?),
                "let_declaration" => node.child_by_field_name("pattern")?,
                _ => return None,
            };
            let (name, line) = (self.text_of(last_name(target)), first_line(node));
            lines.contains(&line).then(|| Assignment { target: self.text_of(target), name, line })
        };
        nodes(tree.root_node(), &lines).into_iter().filter_map(assignment).collect()
    }

    /// The last line before `line`, in its function, that declares a variable of this name.
    pub fn declaration(&self, name: &str, line: u32) -> Option<u32> {
        let (start, tree) = (*self.function_at(line)?.lines.start(), self.tree(Some(line))?);
        let declares = |node: &Node| {
            let mut cursor = node.walk();
            let field = if node.kind() == "let_declaration" { "pattern" } else { "declarator" };
            let mut declared = node.children_by_field_name(field, &mut cursor);
            node.kind().ends_with("declaration") && declared.any(|it| self.text_of(last_name(it)) == name)
        };
        nodes(tree.root_node(), &(start..=line)).into_iter().rfind(declares).map(first_line)
    }

    /// The loops that hold `line`, the innermost first.
    pub fn loops_around(&self, line: u32) -> Vec<Loop> {
        let Some(tree) = self.tree(Some(line)) else { return Vec::new() };
        let exits = |node: Node| self.condition(node).into_iter().chain(self.ways_out(node)).collect();
        let around = nodes(tree.root_node(), &(line..=line)).into_iter().rev();
        let loops = around.filter(|node| LOOPS.contains(&node.kind()));
        loops.map(|node| Loop { lines: lines_of(node), exits: exits(node) }).collect()
    }

    /// What sets, inside the loop, something that its conditions read.
    pub fn steps_of(&self, of: &Loop) -> Vec<Assignment> {
        let is_read = |set: &Assignment| {
            of.exits.iter().flat_map(|exit| &exit.mentions).any(|it| it.text == set.target)
        };
        let mut steps: Vec<_> = self.assignments(of.lines.clone()).into_iter().filter(is_read).collect();
        steps.dedup_by_key(|step| step.line);
        steps
    }

    /// The conditions under which the function around `line` returns before it comes to that line.
    pub fn early_returns(&self, line: u32) -> Vec<Condition> {
        let Some(tree) = self.tree(Some(line)) else { return Vec::new() };
        let function =
            nodes(tree.root_node(), &(line..=line)).into_iter().rfind(|it| FUNCTIONS.contains(&it.kind()));
        function.into_iter().flat_map(|node| self.ways_out(node)).filter(|it| it.line < line).collect()
    }

    /// The line of the innermost condition that `line` stands under.
    pub fn guard(&self, line: u32) -> Option<u32> {
        let tree = self.tree(Some(line))?;
        let choices = nodes(tree.root_node(), &(line..=line)).into_iter().rev();
        choices.filter(|node| CHOICES.contains(&node.kind())).map(first_line).next()
    }

    fn ways_out(&self, node: Node) -> Vec<Condition> {
        let leaves = |branch: Node| all_nodes(branch).iter().any(|it| LEAVING.contains(&it.kind()));
        let choices = all_nodes(node).into_iter().filter(|it| it.kind().starts_with("if_") && leaves(*it));
        choices.filter_map(|choice| self.condition(choice)).collect()
    }

    fn condition(&self, node: Node) -> Option<Condition> {
        let condition = node.child_by_field_name("condition")?;
        let parts = all_nodes(condition);
        let has_call = parts.iter().any(|it| it.kind() == "call_expression");
        Some(Condition { line: first_line(condition), mentions: self.mentions_among(parts), has_call })
    }
}
