//! What a failing program, its runtime and the kernel leave behind.

pub mod heap;
pub mod kernel;
pub mod last_words;
pub mod maps;
pub mod outline;
pub mod sanitizer;
pub mod source;
pub mod tokens;
pub mod x86;

/// `0x1f` or `1f`.
pub fn hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text.strip_prefix("0x").unwrap_or(text), 16).ok()
}

/// The first `0x…` in `text`.
pub fn first_hex(text: &str) -> Option<u64> {
    let digits = &text[text.find("0x")? + 2..];
    hex(digits.split(|c: char| !c.is_ascii_hexdigit()).next()?)
}

/// The text between the first `open` and the next `close`.
pub fn between<'a>(text: &'a str, open: &str, close: &str) -> Option<&'a str> {
    Some(text.split_once(open)?.1.split_once(close)?.0)
}

/// A function's name without template arguments, parameters and clone suffixes.
pub fn plain_name(function: &str) -> String {
    let function = function.replace("(anonymous namespace)::", "");
    let (path, operator) = match function.find("operator") {
        Some(at) if !function[at + 8..].starts_with(|c: char| c.is_alphanumeric() || c == '_') => {
            let symbol = &function[at + 8..];
            let length = if symbol.starts_with("()") { 2 } else { symbol.find('(').unwrap_or(symbol.len()) };
            (&function[..at], &function[at..at + 8 + length])
        }
        _ => (&*function, ""),
    };
    let mut depth = 0;
    let mut plain = String::new();
    for c in path.chars() {
        match c {
            '<' | '(' | '[' => depth += 1,
            '>' | ')' | ']' => depth = 0.max(depth - 1),
            _ if depth == 0 => plain.push(c),
            _ => {}
        }
    }
    if depth == 0 {
        plain += operator;
    }
    let plain = plain.trim().trim_end_matches(" const");
    let plain = if operator.is_empty() { plain.rsplit(' ').next().unwrap_or(plain) } else { plain };
    plain.split(['.', '@']).next().unwrap_or(plain).into()
}

/// The last part of a function's name, as a call in the source spells it.
pub fn short_name(function: &str) -> String {
    plain_name(function).rsplit("::").next().unwrap_or_default().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_lose_their_decoration() {
        for (full, plain) in [
            ("parse.constprop.0", "parse"),
            ("strlen@plt", "strlen"),
            ("int ns::Box<std::pair<int, int> >::get(int) const", "ns::Box::get"),
            ("(anonymous namespace)::load(char const*) [clone .cold]", "load"),
            ("Grid::operator[](unsigned long)", "Grid::operator[]"),
            ("operator delete(void*)", "operator delete"),
            ("app::main::{closure#0}", "app::main::{closure#0}"),
        ] {
            assert_eq!(plain_name(full), plain);
        }
    }
}
