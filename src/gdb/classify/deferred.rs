//! Finds the expressions of a command that gdb evaluates at later stops, such as conditions.

use super::expression::without_format;
use super::table::{self, Rule};
use super::{applied_command, split_condition, split_word};

/// Its names are looked up at `place`, else at `breakpoint`, else in the selected frame.
#[derive(Debug, Default, PartialEq)]
pub struct Deferred<'a> {
    pub place: &'a str,
    pub breakpoint: Option<u32>,
    pub expression: &'a str,
}

impl<'a> Deferred<'a> {
    /// Those of console input that is otherwise harmless.
    pub fn in_command(text: &'a str) -> Vec<Self> {
        text.lines().flat_map(Self::in_line).filter(|it| !it.expression.is_empty()).collect()
    }

    fn in_line(line: &'a str) -> Vec<Self> {
        let (mut word, mut rest) = split_word(line.trim());
        while let (Some(Rule::Select), Some(inner)) = (table::rule(word), applied_command(rest)) {
            (word, rest) = split_word(inner);
        }
        let here = |expression: &'a str| Self { expression: expression.trim(), ..Self::default() };
        let (subject, condition) = split_condition(rest);
        match table::rule(word) {
            Some(Rule::Look) if word == "display" => vec![here(without_format(rest))],
            Some(Rule::Break) => vec![Self { place: subject, ..here(condition) }],
            Some(Rule::Trap) if word.starts_with("cond") => {
                let (number, condition) = split_word(rest.trim_start_matches("-force").trim_start());
                vec![Self { breakpoint: number.parse().ok(), ..here(condition) }]
            }
            // What is watched is also evaluated at once, with calls forbidden, but for a part that is skipped.
            Some(Rule::Trap) if ["&&", "||", "?"].iter().any(|it| subject.contains(it)) => {
                vec![here(subject), here(condition)]
            }
            Some(Rule::Trap) => vec![here(condition)],
            _ => Vec::new(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_command_gives_what_it_leaves_to_be_evaluated() {
        for (command, expected) in [
            ("b a.cpp:3 if m[i] == 2", "a.cpp:3|0|m[i] == 2"),
            ("tbreak add(int i, int j) if(*p)", "add(int i, int j)|0|(*p)"),
            ("break 'main'if m[1]", "'main'|0|m[1]"),
            ("break main i !p", "main|0|!p"),
            ("thread apply all break if a == b", "|0|a == b"),
            ("cond -force 2 p->x", "|2|p->x"),
            ("bt\ndisplay/x m[1]", "|0|m[1]"),
            ("watch i if *p", "|0|*p"),
            ("watch n && m[1]", "|0|n && m[1]"),
            ("break diff.c:3\nwatch m[1]\nprint m[1]\ndisplay\ncondition 2", ""),
        ] {
            let told =
                |it: &Deferred| format!("{}|{}|{}", it.place, it.breakpoint.unwrap_or(0), it.expression);
            assert_eq!(Deferred::in_command(command).iter().map(told).collect::<String>(), expected);
        }
    }
}
