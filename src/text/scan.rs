//! Picks numbers and words out of what other programs print.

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
