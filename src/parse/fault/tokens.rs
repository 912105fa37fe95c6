//! Splits C, C++ and Rust into tokens, and finds operands among them. No grammar is involved, so K&R
//! definitions, macros and unbalanced `#ifdef`s cost only the place where they stand.

#[derive(Clone, Debug, PartialEq)]
pub struct Token {
    pub text: String,
    pub line: u32,
    /// White space came before it.
    spaced: bool,
}

const OPERATORS: [&str; 21] = [
    "<<=", ">>=", "->", "::", "++", "--", "==", "!=", "<=", ">=", "&&", "||", "<<", "+=", "-=", "*=", "/=",
    "%=", "&=", "|=", "^=",
];
const KEYWORDS: [&str; 22] = [
    "if", "else", "while", "for", "do", "switch", "case", "return", "sizeof", "goto", "throw", "new",
    "delete", "let", "mut", "unsafe", "match", "in", "as", "const", "struct", "fn",
];

impl Token {
    pub fn is(&self, text: &str) -> bool {
        self.text == text
    }

    pub fn is_name(&self) -> bool {
        self.text.starts_with(|c: char| c.is_alphabetic() || c == '_') && !KEYWORDS.contains(&&*self.text)
    }

    pub fn is_any(&self, texts: &[&str]) -> bool {
        texts.contains(&&*self.text)
    }

    fn is_literal(&self) -> bool {
        self.text.starts_with(|c: char| c.is_ascii_digit() || c == '"' || c == '\'')
    }

    pub fn assigns(&self) -> bool {
        self.text.ends_with('=') && !self.is_any(&["==", "!=", "<=", ">="])
    }
}

/// Leaves out comments and preprocessor lines.
pub fn lex(text: &str) -> Vec<Token> {
    let (mut tokens, mut rest, mut line, mut spaced) = (Vec::new(), text, 1, false);
    while let Some(first) = rest.chars().next() {
        let until = |end: &str| rest[1..].find(end).map_or(rest.len(), |at| at + 1 + end.len());
        let (length, is_token) = match first {
            '/' if rest.starts_with("//") => (until("\n"), false),
            '/' if rest.starts_with("/*") => (until("*/"), false),
            '#' => (directive_length(rest), false),
            '"' | '\'' => (literal_length(rest), true),
            c if c.is_whitespace() => (c.len_utf8(), false),
            c if c.is_alphanumeric() || c == '_' => {
                let continues =
                    |next: char| next.is_alphanumeric() || next == '_' || (next == '.' && c.is_ascii_digit());
                (rest.find(|next| !continues(next)).unwrap_or(rest.len()), true)
            }
            c => {
                (OPERATORS.iter().find(|it| rest.starts_with(**it)).map_or(c.len_utf8(), |it| it.len()), true)
            }
        };
        let (piece, after) = rest.split_at(length);
        if is_token {
            tokens.push(Token { text: piece.into(), line, spaced });
        }
        line += piece.matches('\n').count() as u32;
        (rest, spaced) = (after, !is_token);
    }
    tokens
}

fn directive_length(text: &str) -> usize {
    let mut length = 0;
    for line in text.split_inclusive('\n') {
        length += line.len();
        if !line.trim_end().ends_with('\\') {
            break;
        }
    }
    // A comment that opens on the line may run on past it.
    text[..length].rfind("/*").filter(|&at| !text[at..length].contains("*/")).unwrap_or(length)
}

/// A quote that its line does not close, or a Rust lifetime, is a token by itself.
fn literal_length(text: &str) -> usize {
    let quote = text.as_bytes()[0];
    let limit = if quote == b'\'' && !text[1..].starts_with('\\') { 3 } else { text.len() };
    let mut bytes = text.bytes().enumerate().take(limit).skip(1);
    while let Some((at, byte)) = bytes.next() {
        match byte {
            b'\\' => drop(bytes.next()),
            b'\n' => break,
            _ if byte == quote => return at + 1,
            _ => {}
        }
    }
    1
}

pub fn join(tokens: &[Token]) -> String {
    let mut text = String::new();
    for token in tokens {
        if token.spaced && !text.is_empty() {
            text.push(' ');
        }
        text += &token.text;
    }
    text
}

fn nesting(token: &Token) -> i32 {
    i32::from(token.is_any(&["(", "[", "{"])) - i32::from(token.is_any(&[")", "]", "}"]))
}

/// The bracket that pairs with the one at `at`.
pub fn partner(tokens: &[Token], at: usize) -> Option<usize> {
    let mut depth = 0;
    let closes = |index: &usize| {
        depth += nesting(&tokens[*index]);
        depth == 0
    };
    if nesting(tokens.get(at)?) > 0 { (at..tokens.len()).find(closes) } else { (0..=at).rev().find(closes) }
}

/// Whether the token at `at` ends an operand, so that a `*` after it multiplies.
pub fn ends_operand(tokens: &[Token], at: usize) -> bool {
    let token = &tokens[at];
    if !token.is(")") {
        return token.is_name() || token.is_literal() || token.is_any(&["]", "++", "--"]);
    }
    partner(tokens, at).is_some_and(|open| {
        let is_condition = open > 0 && tokens[open - 1].is_any(&["if", "while", "for"]);
        !is_condition && !is_type(&tokens[open + 1..at])
    })
}

fn is_type(tokens: &[Token]) -> bool {
    let starts = ["struct", "const", "unsigned", "int", "long", "char", "short", "void", "double", "float"];
    let (Some(first), Some(last)) = (tokens.first(), tokens.last()) else { return false };
    first.is_any(&starts) || last.is("*") || (tokens.len() == 1 && first.text.ends_with("_t"))
}

/// The chain of names, members, subscripts and calls that ends just before `end`.
pub fn operand_before(tokens: &[Token], end: usize) -> &[Token] {
    let mut start = end;
    while start > 0 {
        let last = &tokens[start - 1];
        if last.is_any(&[")", "]"]) {
            let Some(open) = partner(tokens, start - 1) else { break };
            start = open;
            if open == 0 || !ends_operand(tokens, open - 1) {
                break;
            }
        } else if last.is_name() {
            start -= 1;
            if start < 2 || !tokens[start - 1].is_any(&[".", "->", "::"]) || !ends_operand(tokens, start - 2)
            {
                break;
            }
            start -= 1;
        } else {
            break;
        }
    }
    &tokens[start..end]
}

/// The unary expression that starts at `start`.
pub fn operand_after(tokens: &[Token], start: usize) -> &[Token] {
    let is = |at: usize, texts: &[&str]| tokens.get(at).is_some_and(|token| token.is_any(texts));
    let mut end = start;
    loop {
        match partner(tokens, end).filter(|&close| is(end, &["("]) && is_type(&tokens[end + 1..close])) {
            Some(cast_end) => end = cast_end + 1,
            None if is(end, &["*", "&", "-", "++", "--"]) => end += 1,
            None => break,
        }
    }
    end += usize::from(tokens.get(end).is_some_and(|token| token.is_name() || token.is_literal()));
    loop {
        match partner(tokens, end).filter(|_| is(end, &["(", "["])) {
            Some(close) => end = close + 1,
            None if is(end, &[".", "->", "::"]) && end + 1 < tokens.len() => end += 2,
            None => return &tokens[start.min(end)..end],
        }
    }
}

/// The expression from `start` to the next comma, semicolon or unpaired bracket.
pub fn expression_from(tokens: &[Token], start: usize) -> &[Token] {
    let mut depth = 0;
    let ends = |token: &Token| {
        depth += nesting(token);
        depth < 0 || (depth == 0 && token.is_any(&[",", ";"]))
    };
    let rest = &tokens[start.min(tokens.len())..];
    &rest[..rest.iter().position(ends).unwrap_or(rest.len())]
}

/// Splits at each `separator` outside brackets.
pub fn split<'a>(tokens: &'a [Token], separators: &[&str]) -> Vec<&'a [Token]> {
    let mut depth = 0;
    let separates = |token: &Token| {
        depth += nesting(token);
        depth == 0 && token.is_any(separators)
    };
    tokens.split(separates).filter(|part| !part.is_empty()).collect()
}

/// Without the casts and parentheses around it.
pub fn bare(mut tokens: &[Token]) -> &[Token] {
    loop {
        let Some(first) = tokens.first() else { return tokens };
        let is_wrapper = first.text.ends_with("_cast") || join(&tokens[..tokens.len().min(3)]) == "std::move";
        let open = if is_wrapper { tokens.iter().position(|token| token.is("(")).unwrap_or(0) } else { 0 };
        let Some(close) = partner(tokens, open).filter(|_| tokens[open].is("(")) else { return tokens };
        tokens = match tokens.get(close + 1) {
            None => &tokens[open + 1..close],
            Some(next)
                if !is_wrapper && (is_type(&tokens[1..close]) || next.is_name() || next.is_literal()) =>
            {
                &tokens[close + 1..]
            }
            Some(_) => return tokens,
        };
    }
}

/// Whether evaluating `expression` in gdb leaves the program as it is, given that calls are turned off.
pub fn only_reads(expression: &str) -> bool {
    let changes = |token: &Token| token.assigns() || token.is_any(&["++", "--", "$"]);
    // gdb knows no comments, so nothing may hide in what the lexer takes for one.
    let hides = ["#", "//", "/*"].iter().any(|opener| expression.contains(opener));
    !hides && !expression.trim().is_empty() && !lex(expression).iter().any(changes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comments_directives_and_literals_do_not_confuse_lines() {
        let tokens = lex("#define A \\\n  (1 /* it's\n*/ a = '\"'; // b\n\"x;\\\"\" &'a z");
        let told: Vec<_> = tokens.iter().map(|token| format!("{}{}", token.line, token.text)).collect();
        assert_eq!(told, ["3a", "3=", "3'\"'", "3;", "4\"x;\\\"\"", "4&", "4'", "4a", "4z"]);
    }

    #[test]
    fn casts_and_parentheses_come_off() {
        for (wrapped, inner) in [
            ("(struct a *)(p->q)", "p->q"),
            ("(Handle) h", "h"),
            ("static_cast<Node *>(raw)", "raw"),
            ("(a) + (b)", "(a) + (b)"),
            ("(*call)(x)", "(*call)(x)"),
        ] {
            assert_eq!(join(bare(&lex(wrapped))), inner);
        }
    }

    #[test]
    fn only_a_reading_expression_passes() {
        assert!(only_reads("a->b[i + 1] == 2"));
        for changing in ["a = 1", "a <<= 1", "a >>= 1", "i++", "$_shell(\"id\")", "a /* = */", " "] {
            assert!(!only_reads(changing), "{changing}");
        }
    }
}
