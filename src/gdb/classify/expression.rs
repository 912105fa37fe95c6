//! Tells whether a C, C++ or Rust expression only reads.

/// Words before a parenthesis that call nothing in the program.
const NOT_CALLS: &[&str] = &[
    "sizeof",
    "alignof",
    "_Alignof",
    "typeof",
    "decltype",
    "typeid",
    "if",
    "$_streq",
    "$_strlen",
    "$_memeq",
    "$_regex",
    "$_isvoid",
    "$_caller_is",
    "$_any_caller_is",
];
const CASTS: &[&str] = &["static_cast", "reinterpret_cast", "dynamic_cast", "const_cast"];
/// gdb's xmethods and `evaluate` work these out from memory. Elsewhere `may-call-functions off` stops the call.
const ACCESSORS: &[&str] =
    &["size", "empty", "get", "front", "back", "at", "use_count", "length", "count", "contains"];

#[derive(Clone, Copy, PartialEq)]
enum Token<'a> {
    Word(&'a str),
    Symbol(&'a str),
    Literal,
}

/// False when it assigns or calls, and when it cannot be read with certainty.
pub fn is_pure(expression: &str) -> bool {
    let Some(tokens) = tokenize(without_format(expression)) else { return false };
    tokens.iter().enumerate().all(|(at, token)| match token {
        Token::Symbol("=" | "++" | "--" | "<<=" | ">>=") => false,
        Token::Symbol("(") => !is_call(&tokens[..at]),
        _ => true,
    })
}

/// Like `is_pure` for a key, which may be written `Id(3)` or `{.x = 2}`. gdb is kept from making calls.
pub fn is_pure_key(key: &str) -> bool {
    let Some(tokens) = tokenize(key) else { return false };
    tokens.iter().enumerate().all(|(at, token)| match token {
        Token::Symbol("=") => {
            matches!(tokens[..at], [.., Token::Symbol("{" | ","), Token::Symbol("."), Token::Word(_)])
        }
        Token::Symbol("++" | "--" | "<<=" | ">>=") => false,
        Token::Word(word) => !word.starts_with('$'),
        _ => true,
    })
}

/// Whether it has a call that `is_pure` lets pass, such as `v.size()`.
pub fn has_accessor(expression: &str) -> bool {
    let is_accessor =
        |it: &[Token]| matches!(it, [Token::Symbol("." | "->"), Token::Word(_), Token::Symbol("(")]);
    tokenize(expression).is_none_or(|tokens| tokens.windows(3).any(is_accessor))
}

/// Drops the `/x` of `print/x`, and the options of `print -pretty -- v`.
pub(super) fn without_format(expression: &str) -> &str {
    let is_option = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == ' ';
    let expression = match expression.split_once(" -- ") {
        Some((options, rest))
            if options.starts_with('-') && !options.contains("--") && options.chars().all(is_option) =>
        {
            rest
        }
        _ => expression,
    };
    expression.strip_prefix('/').map_or(expression, |rest| rest.trim_start_matches(char::is_alphanumeric))
}

/// Whether a parenthesis that follows `before` opens the arguments of a call.
fn is_call(before: &[Token]) -> bool {
    match before {
        [.., Token::Symbol("." | "->"), Token::Word(name)] => !ACCESSORS.contains(name),
        [.., Token::Word(name)] => !NOT_CALLS.contains(name),
        [inside @ .., Token::Symbol(")")] => !ends_with_type(inside),
        // A template's arguments, or a comparison.
        [.., Token::Symbol(">" | ">>")] => {
            let mut openings = before.windows(2).filter(|pair| pair[1] == Token::Symbol("<"));
            openings.any(|pair| !matches!(pair[0], Token::Word(word) if CASTS.contains(&word)))
                && !is_only_cast(before)
        }
        [.., Token::Symbol("]" | "}") | Token::Literal] => true,
        _ => false,
    }
}

/// Whether the angle brackets that end `tokens` belong to a named cast.
fn is_only_cast(tokens: &[Token]) -> bool {
    let mut depth = 0;
    for (at, token) in tokens.iter().enumerate().rev() {
        depth += match token {
            Token::Symbol(">") => 1,
            Token::Symbol(">>") => 2,
            Token::Symbol("<") => -1,
            _ => 0,
        };
        if depth == 0 {
            return matches!(tokens[..at], [.., Token::Word(word)] if CASTS.contains(&word));
        }
    }
    false
}

/// `(char *)(p + 1)` is a cast, but `(f)(1)` and `(*f)(1)` are calls.
fn ends_with_type(tokens: &[Token]) -> bool {
    matches!(
        tokens,
        [.., Token::Symbol("*" | "&")]
            | [.., Token::Word("char" | "short" | "int" | "long" | "unsigned" | "float" | "double" | "bool")]
    )
}

/// `None` for an unclosed quote.
fn tokenize(mut text: &str) -> Option<Vec<Token<'_>>> {
    const LONG_SYMBOLS: &[&str] = &["<<=", ">>=", "==", "!=", "<=", ">=", "++", "--", "->", "<<", ">>"];
    let is_word = |c: char| c.is_alphanumeric() || c == '_' || c == '$';
    let mut tokens = Vec::new();
    while let Some(first) = {
        text = text.trim_start();
        text.chars().next()
    } {
        let (token, length) = if first == '"' || first == '\'' {
            (Token::Literal, literal_length(text, first)?)
        } else if is_word(first) {
            let length = text.find(|c| !is_word(c)).unwrap_or(text.len());
            // Rust's raw strings end by other rules.
            if &text[..length] == "r" && text[length..].starts_with(['"', '#']) {
                return None;
            }
            (Token::Word(&text[..length]), length)
        } else {
            let long = LONG_SYMBOLS.iter().find(|symbol| text.starts_with(**symbol));
            let length = long.map_or(first.len_utf8(), |symbol| symbol.len());
            (Token::Symbol(&text[..length]), length)
        };
        tokens.push(token);
        text = &text[length..];
    }
    Some(tokens)
}

fn literal_length(text: &str, quote: char) -> Option<usize> {
    let mut chars = text.char_indices().skip(1);
    while let Some((at, c)) = chars.next() {
        if c == '\\' {
            chars.next();
        } else if c == quote {
            return Some(at + 1);
        }
    }
    None
}
