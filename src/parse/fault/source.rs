//! The expressions of a source line that could have faulted or produced a value. They are candidates only:
//! the debugger checks each against what the program holds.

use super::tokens::{
    Token, bare, ends_operand, expression_from, join, lex, operand_after, operand_before, partner, split,
};

/// A generated line may be of any length.
const MAX_STATEMENT_TOKENS: usize = 400;
const MAX_CODE_CHARS: usize = 160;

pub struct Source {
    text: String,
    tokens: Vec<Token>,
}

/// The tokens of a line, with the rest of the statements that it is part of.
#[derive(Clone, Copy)]
pub struct Statement<'a>(pub &'a [Token]);

#[derive(Debug, PartialEq)]
pub struct Dereference {
    pub pointer: String,
    pub index: Option<String>,
    /// The whole access, such as `p->next`.
    pub access: String,
}

#[derive(Debug, PartialEq)]
pub struct Call {
    /// Such as `table->ops.open`.
    pub callee: String,
    pub name: String,
    /// The object of a method call, as a pointer.
    pub receiver: Option<String>,
    pub arguments: Vec<String>,
    pub line: u32,
}

#[derive(Debug, PartialEq)]
pub struct Assignment {
    pub to: String,
    pub from: String,
    pub line: u32,
}

/// What a right-hand side does with a value.
#[derive(Debug, PartialEq)]
pub enum Operand {
    Constant(u64),
    /// A variable, member or element.
    Place(String),
    Call(String),
    Computed,
}

pub struct Function<'a> {
    parameters: Vec<&'a [Token]>,
    pub body: Statement<'a>,
}

impl Source {
    pub fn new(text: String) -> Self {
        Self { tokens: lex(&text), text }
    }

    pub fn code(&self, line: u32) -> Option<String> {
        let text = self.text.lines().nth((line as usize).checked_sub(1)?)?;
        Some(text.split_whitespace().collect::<Vec<_>>().join(" ").chars().take(MAX_CODE_CHARS).collect())
    }

    pub fn statement(&self, line: u32) -> Statement<'_> {
        let tokens = &self.tokens;
        let first = tokens.partition_point(|token| token.line < line);
        let after = tokens.partition_point(|token| token.line <= line);
        if first == after {
            return Statement(&[]);
        }
        let is_boundary = |token: &Token| token.is_any(&[";", "{", "}"]);
        let start = tokens[..first].iter().rposition(is_boundary).map_or(0, |at| at + 1);
        let end = tokens[after - 1..].iter().position(is_boundary).map_or(tokens.len(), |at| after + at);
        let start = start.max(first.saturating_sub(MAX_STATEMENT_TOKENS / 2));
        Statement(&tokens[start..end.min(start + MAX_STATEMENT_TOKENS)])
    }

    pub fn calls(&self) -> Vec<Call> {
        Statement(&self.tokens).calls()
    }

    /// The definition of `name` that holds `line`.
    pub fn function(&self, name: &str, line: u32) -> Option<Function<'_>> {
        let tokens = &self.tokens[..];
        let definition = |at: usize| {
            let close = partner(tokens, at + 1).filter(|_| tokens[at + 1].is("("))?;
            tokens
                .get(close + 1)
                .filter(|next| next.is_name() || next.is_any(&["{", ":", "->", "const", "struct"]))?;
            let open = close + tokens[close..].iter().position(|token| token.is("{"))?;
            let end = partner(tokens, open).unwrap_or(tokens.len() - 1);
            let parameters = split(&tokens[at + 2..close], &[","]);
            (tokens[end].line >= line).then(|| Function { parameters, body: Statement(&tokens[open..=end]) })
        };
        let after = tokens.partition_point(|token| token.line <= line);
        (0..after).rev().filter(|&at| tokens[at].is(name)).find_map(definition)
    }
}

impl Function<'_> {
    pub fn parameter_index(&self, name: &str) -> Option<usize> {
        let is_self = |parameter: &&&[Token]| parameter.last().is_some_and(|last| last.is("self"));
        let mut parameters = self.parameters.iter().filter(|parameter| !is_self(parameter));
        parameters.position(|parameter| parameter.iter().any(|token| token.is(name)))
    }

    /// How many places in the body may change the variable.
    pub fn changes_to(&self, name: &str) -> usize {
        // After a type, a star declares a pointer. Elsewhere it reaches through one.
        let is_through = |at: usize| {
            self.body.0[at].is("*")
                && !(at > 0 && (self.body.0[at - 1].is_name() || self.body.0[at - 1].is("*")))
        };
        let uses = self
            .body
            .0
            .windows(3)
            .enumerate()
            .filter(|(_, near)| near[1].is(name) && !near[0].is_any(&[".", "->"]));
        let changes = uses.filter(|(at, near)| {
            (near[2].assigns() && !is_through(*at))
                || near[2].is_any(&["++", "--"])
                || (near[0].is_any(&["++", "--", "&"]) && !near[2].is_any(&["->", "["]))
        });
        changes.count()
    }

    pub fn changes_member(&self, member: &str) -> bool {
        let changes = |near: &[Token]| near[2].assigns() || near[2].is_any(&["++", "--"]);
        self.body.0.windows(3).any(|near| near[0].is(".") && near[1].is(member) && changes(near))
    }

    pub fn first_mention(&self, name: &str) -> Option<u32> {
        self.body.0.iter().find(|token| token.is(name)).map(|token| token.line)
    }

    /// The line with the condition of the innermost loop that holds `line`.
    pub fn loop_around(&self, line: u32) -> Option<u32> {
        let tokens = self.body.0;
        let condition = |at: usize| {
            let start = if tokens[at].is("do") || tokens[at].is("loop") {
                at + 1
            } else {
                at + 1 + operand_after(tokens, at + 1).len().min(partner(tokens, at + 1)? - at)
            };
            let brace = start + tokens.get(start..)?.iter().position(|token| token.is_any(&["{", ";"]))?;
            let end = if tokens[brace].is("{") { partner(tokens, brace)? } else { brace };
            let head = if tokens[at].is("do") { tokens.get(end + 1)? } else { &tokens[at] };
            (tokens[at].line <= line && line <= tokens[end].line.max(head.line)).then_some(head.line)
        };
        (0..tokens.len())
            .rev()
            .filter(|&at| tokens[at].is_any(&["while", "for", "do", "loop"]))
            .find_map(condition)
    }

    /// Each `return` with a value: its line and expression.
    pub fn returns(&self) -> Vec<(u32, String)> {
        let tokens = self.body.0;
        let returns = (0..tokens.len()).filter(|&at| tokens[at].is("return"));
        let found = returns.map(|at| (tokens[at].line, join(expression_from(tokens, at + 1))));
        found.filter(|(_, value)| !value.is_empty()).collect()
    }
}

/// As gdb may evaluate it. `p++` becomes `p`, which is at most an element off.
fn readable(tokens: &[Token]) -> String {
    join(&tokens.iter().filter(|token| !token.is_any(&["++", "--"])).cloned().collect::<Vec<_>>())
}

impl Statement<'_> {
    fn positions<'s>(&'s self, texts: &'s [&str]) -> impl Iterator<Item = usize> + 's {
        (0..self.0.len()).filter(|&at| self.0[at].is_any(texts))
    }

    fn follows_operand(&self, at: usize) -> bool {
        at > 0 && ends_operand(self.0, at - 1)
    }

    pub fn dereferences(&self) -> Vec<Dereference> {
        let tokens = self.0;
        let dereference = |at: usize| {
            let before = operand_before(tokens, at);
            let start = at - before.len();
            let (pointer, index, access) = match &*tokens[at].text {
                "*" if !self.follows_operand(at) => {
                    let pointer = operand_after(tokens, at + 1);
                    (pointer, None, &tokens[at..=at + pointer.len()])
                }
                "->" | "." => (before, None, tokens.get(start..at + 2)?),
                "[" => {
                    let close = partner(tokens, at)?;
                    (before, Some(readable(&tokens[at + 1..close])), &tokens[start..=close])
                }
                _ => return None,
            };
            let pointer = readable(bare(pointer));
            (!pointer.is_empty()).then(|| Dereference { pointer, index, access: readable(access) })
        };
        self.positions(&["*", "->", ".", "["]).filter_map(dereference).collect()
    }

    pub fn divisors(&self) -> Vec<String> {
        let divisor = |at: usize| match self.0[at].assigns() {
            true => expression_from(self.0, at + 1),
            false => operand_after(self.0, at + 1),
        };
        self.positions(&["/", "%", "/=", "%="]).map(|at| readable(bare(divisor(at)))).collect()
    }

    pub fn calls(&self) -> Vec<Call> {
        let tokens = self.0;
        let call = |at: usize| {
            let callee = bare(operand_before(tokens, at));
            let callee = if callee.first()?.is("*") { &callee[1..] } else { callee };
            let inside = &tokens[at + 1..partner(tokens, at).unwrap_or(tokens.len())];
            let receiver = match callee {
                [object @ .., operator, _] if operator.is("->") => Some(readable(object)),
                [object @ .., operator, _] if operator.is(".") => Some(format!("&{}", readable(object))),
                _ => None,
            };
            let arguments =
                split(inside, &[","]).into_iter().map(|argument| readable(bare(argument))).collect();
            Some(Call {
                callee: readable(callee),
                name: callee.last()?.text.clone(),
                receiver,
                arguments,
                line: tokens[at].line,
            })
        };
        self.positions(&["("]).filter(|&at| self.follows_operand(at)).filter_map(call).collect()
    }

    /// The pointers that it gives to `free`, `realloc` or `delete`.
    pub fn released(&self) -> Vec<String> {
        let calls = self.calls().into_iter().filter(|call| ["free", "realloc"].contains(&&*call.name));
        let deleted = self.positions(&["delete"]).map(|at| {
            let is_array = self.0.get(at + 1).is_some_and(|next| next.is("["));
            readable(expression_from(self.0, at + if is_array { 3 } else { 1 }))
        });
        calls.filter_map(|call| call.arguments.into_iter().next()).chain(deleted).collect()
    }

    pub fn assignments(&self) -> Vec<Assignment> {
        let tokens = self.0;
        let assignment = |at: usize| {
            let end = at - usize::from(at > 0 && tokens[at - 1].is_any(&["++", "--"]));
            let mut start = end - operand_before(tokens, end).len();
            // In `char *p = …` the star is part of the type.
            let stars = tokens[..start].iter().rev().take_while(|token| token.is("*")).count();
            if !self.follows_operand(start - stars)
                && !tokens[..start - stars].last().is_some_and(|it| it.is(">"))
            {
                start -= stars;
            }
            let from = expression_from(tokens, at + 1);
            let last = from.iter().rposition(|token| token.is("=")).filter(|_| split(from, &["="]).len() > 1);
            let from = join(&from[last.map_or(0, |at| at + 1)..]);
            Assignment { to: readable(&tokens[start..end]), from, line: tokens[at].line }
        };
        self.positions(&["="]).map(assignment).collect()
    }

    /// The variables, members and elements that it names, each once, and those inside their subscripts.
    pub fn places(&self) -> Vec<String> {
        let tokens = self.0;
        let mut places = Vec::new();
        for at in (0..tokens.len()).filter(|&at| tokens[at].is_name()) {
            let operand = operand_after(tokens, at);
            let is_member = at > 0 && tokens[at - 1].is_any(&[".", "->", "::"]);
            let place = readable(operand);
            if !is_member && !operand.iter().any(|token| token.is("(")) && !places.contains(&place) {
                places.push(place);
            }
        }
        places
    }
}

/// What `expression` may evaluate to: one operand, or one for each arm of a `?:`.
pub fn operands(expression: &str) -> Vec<Operand> {
    let tokens = lex(expression);
    let arms = split(bare(&tokens), &["?", ":"]);
    arms.iter().skip(usize::from(arms.len() > 1)).map(|arm| operand(bare(arm))).collect()
}

fn operand(tokens: &[Token]) -> Operand {
    let text = join(tokens);
    let number = text.trim_end_matches(['u', 'U', 'l', 'L']);
    let number = number
        .parse::<i64>()
        .ok()
        .map(|number| number as u64)
        .or_else(|| super::hex(number.strip_prefix("0x")?));
    let is_null = ["NULL", "nullptr", "false", "'\\0'", "{}", "{0}"].contains(&&*text)
        || text.ends_with("null_mut()")
        || text.ends_with("ptr::null()");
    if let Some(constant) = number.or(is_null.then_some(0)) {
        return Operand::Constant(constant);
    }
    if tokens.is_empty() || operand_after(tokens, 0).len() < tokens.len() || tokens[0].is_any(&["&", "-"]) {
        return Operand::Computed;
    }
    match partner(tokens, tokens.len() - 1).filter(|&open| open > 0 && tokens[open].is("(")) {
        Some(open) => Operand::Call(tokens[open - 1].text.clone()),
        None => Operand::Place(text),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn source(text: &str) -> Source {
        Source::new(text.into())
    }

    #[test]
    fn every_way_to_dereference_is_found() {
        let source = source("if (n) *out++ = a * ((struct s *)p)->v[i + 1]\n + (*pp)->x;");
        let found = source.statement(2).dereferences();
        let pointers: Vec<_> = found.iter().map(|it| (&*it.pointer, it.index.as_deref())).collect();
        let member = "((struct s *)p)->v";
        assert_eq!(
            pointers,
            [("out", None), ("p", None), (member, Some("i + 1")), ("pp", None), ("*pp", None)]
        );
    }

    #[test]
    fn assignments_calls_and_divisors_are_taken_apart() {
        let source = source("char *p = q = find(t->map, f(1, 2)); *d = s % (n - 1); (*t->run)(p);");
        let statement = source.statement(1);
        let assigned: Vec<_> =
            statement.assignments().into_iter().map(|it| format!("{}<{}", it.to, it.from)).collect();
        assert_eq!(assigned, ["p<find(t->map, f(1, 2))", "q<find(t->map, f(1, 2))", "*d<s % (n - 1)"]);
        assert_eq!(statement.divisors(), ["n - 1"]);
        let calls = statement.calls();
        assert_eq!(calls[0].arguments, ["t->map", "f(1, 2)"]);
        assert_eq!((&*calls[2].callee, calls[2].receiver.as_deref()), ("t->run", Some("t")));
    }

    #[test]
    fn an_old_style_definition_has_parameters_and_returns() {
        let source = source(
            "int f();\nint f(a, b)\nchar *a; int b;\n{\n if (b) return f(a, 0);\n b++;\n return 0;\n}",
        );
        let function = source.function("f", 7).unwrap();
        assert_eq!(function.parameter_index("b"), Some(1));
        assert_eq!((function.changes_to("a"), function.changes_to("b")), (0, 1));
        assert_eq!(function.returns(), [(5, "f(a, 0)".into()), (7, "0".into())]);
    }

    #[test]
    fn a_right_hand_side_is_classified() {
        assert_eq!(
            operands("ok ? (char *)t[i].name : NULL"),
            [Operand::Place("t[i].name".into()), Operand::Constant(0)]
        );
        assert_eq!(operands("db->find(key)"), [Operand::Call("find".into())]);
        assert_eq!(operands("a - b"), [Operand::Computed]);
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default() })]

        #[test]
        fn no_text_makes_it_panic(text in r##"(f|é|1|return|int|->|\+\+|[-*/&=.,;:?(){}\[\]'"#\\\n ]){0,40}"##) {
            let source = source(&text);
            let statement = source.statement(1);
            let _ = (statement.dereferences(), statement.divisors(), statement.calls(), statement.assignments());
            let _ = (statement.places(), operands(&text), source.function("f", 1).map(|function| function.returns()));
        }
    }
}
