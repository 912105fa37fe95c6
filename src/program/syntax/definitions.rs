//! What a file defines outside its functions: types, macros and variables.

use std::ops::RangeInclusive;

use tree_sitter::Node;

use super::tree::{Syntax, last_name, lines_of};

const WITH_BODY: [&str; 4] = ["struct_specifier", "union_specifier", "enum_specifier", "class_specifier"];
const NAMED: [&str; 7] = [
    "struct_item",
    "enum_item",
    "type_item",
    "const_item",
    "static_item",
    "alias_declaration",
    "preproc_function_def",
];
const HOLDERS: [&str; 11] = [
    "translation_unit",
    "source_file",
    "namespace_definition",
    "linkage_specification",
    "declaration_list",
    "template_declaration",
    "mod_item",
    "preproc_ifdef",
    "preproc_if",
    "preproc_else",
    "ERROR",
];

#[derive(Debug, PartialEq)]
pub struct Definition {
    /// A typedef of a struct has two.
    pub names: Vec<String>,
    pub lines: RangeInclusive<u32>,
    pub is_type: bool,
}

impl Syntax {
    pub fn definitions(&self) -> Vec<Definition> {
        let Some(tree) = self.tree(None) else { return Vec::new() };
        let (mut found, mut open, mut cursor) = (Vec::new(), vec![tree.root_node()], tree.walk());
        while let Some(node) = open.pop() {
            if HOLDERS.contains(&node.kind()) {
                open.extend(node.named_children(&mut cursor));
            } else {
                found.extend(self.definition(node));
            }
        }
        found.sort_by_key(|it| *it.lines.start());
        found
    }

    fn definition(&self, node: Node) -> Option<Definition> {
        let kind = node.kind();
        let with_body =
            |node: Node| WITH_BODY.contains(&node.kind()) && node.child_by_field_name("body").is_some();
        let tag =
            [Some(node), node.child_by_field_name("type")].into_iter().flatten().find(|it| with_body(*it));
        let mut names = Vec::from_iter(tag.and_then(|it| self.field(it, "name")));
        if NAMED.contains(&kind) || kind == "preproc_def" {
            names.extend(self.field(node, "name"));
        } else if matches!(kind, "type_definition" | "declaration") {
            let mut cursor = node.walk();
            let declared = node.children_by_field_name("declarator", &mut cursor);
            let is_variable = |it: &Node| kind == "type_definition" || !self.text_of(*it).ends_with(')');
            names.extend(declared.filter(is_variable).map(|it| self.text_of(last_name(it))));
        }
        // A macro's node takes in the line break that ends it.
        let lines = lines_of(node);
        let last = lines.end() - u32::from(node.end_position().column == 0 && lines.end() > lines.start());
        let is_type =
            tag.is_some() || matches!(kind, "type_definition" | "struct_item" | "enum_item" | "type_item");
        (!names.is_empty()).then(|| Definition { names, lines: *lines.start()..=last, is_type })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn types_macros_and_variables_are_found_and_prototypes_are_not() {
        let source = "#ifndef A_H\n#define MOST 4\ntypedef struct node {\n  int n;\n} Node;\nint count(Node *);\n\
                      static Node nodes[MOST] = {0};\nint main(void) { int local; }\n#endif\n";
        let found = Syntax::new("a.c", source.into()).definitions();
        let found: Vec<_> = found.iter().map(|it| (it.names.join(" "), it.lines.clone())).collect();
        assert_eq!(found, [("MOST".into(), 2..=2), ("node Node".into(), 3..=5), ("nodes".into(), 7..=7)]);
    }
}
