//! The lines that differ from a given one by one of the commonest slips: a bound, an index or an operator.

use std::ops::Range;

use tree_sitter::Node;

use super::tree::{Syntax, lines_of, nodes};

/// Each is mistaken for the other.
const CONFUSED: [(&str, &str); 5] = [("<", "<="), (">", ">="), ("==", "!="), ("&&", "||"), ("+", "-")];

impl Syntax {
    /// Each is the whole line, with its indentation.
    pub fn near_misses(&self, line: u32) -> Vec<String> {
        let Some(tree) = self.tree(Some(line)) else { return Vec::new() };
        let rewritten = |(bytes, new): (Range<usize>, String)| {
            let before = self.text[..bytes.start].rsplit('\n').next().unwrap_or_default();
            format!("{before}{new}{}", self.text[bytes.end..].lines().next().unwrap_or_default())
        };
        let on_line =
            nodes(tree.root_node(), &(line..=line)).into_iter().filter(|it| lines_of(*it) == (line..=line));
        on_line.filter_map(|node| self.slips(node)).flatten().map(rewritten).collect()
    }

    /// The bytes to replace, and their new text.
    fn slips(&self, node: Node) -> Option<Vec<(Range<usize>, String)>> {
        match node.kind() {
            "binary_expression" => {
                let operator = node.child_by_field_name("operator")?;
                let sign = operator.kind();
                let (a, b) = CONFUSED.into_iter().find(|(a, b)| sign == *a || sign == *b)?;
                let mut slips = vec![(operator.byte_range(), if sign == a { b } else { a }.to_owned())];
                if a == "+" && self.field(node, "right")? == "1" {
                    slips.push((node.byte_range(), self.field(node, "left")?));
                }
                Some(slips)
            }
            "subscript_expression" | "index_expression" => {
                let index = node.named_child(1)?;
                let index =
                    if index.kind() == "subscript_argument_list" { index.named_child(0)? } else { index };
                let end = Some(index.end_byte()).filter(|_| self.is_place(index))?;
                Some(vec![(end..end, " + 1".into()), (end..end, " - 1".into())])
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_bound_index_and_operator_of_the_line_gives_its_slips() {
        for (path, head) in [("a.c", "void f()"), ("a.cpp", "void f()"), ("a.rs", "fn f()")] {
            let syntax =
                Syntax::new(path, format!("{head} {{\r\n  x = a[i] < b[n - 1];\r\n  y = x * 2;\r\n}}\r\n"));
            let expected = [
                "  x = a[i] <= b[n - 1];",
                "  x = a[i + 1] < b[n - 1];",
                "  x = a[i - 1] < b[n - 1];",
                "  x = a[i] < b[n + 1];",
                "  x = a[i] < b[n];",
            ];
            assert_eq!(syntax.near_misses(2), expected, "{path}");
            assert!(syntax.near_misses(3).is_empty());
        }
    }
}
