//! Recognises a password or a token in a sentence that a person typed.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

/// What follows "password is" in a question about a program, and is no password.
const ORDINARY: &str = "a accepted always an and are as at before being buffer but by changed check copied correct \
    corrupted empty entered expired field file for freed from hash here if in incorrect input invalid is it length \
    long longer missing needed never not null nullptr of on only or over prompt read rejected required right set \
    short shorter so still stored string that the then there this to too truncated typed unknown unset used valid was \
    when which with wrong";

/// The places in `text` that hold a password or a token.
pub fn typed_secrets(text: &str) -> Vec<Range<usize>> {
    const VALUE: &str = r#"(?:"([^"\n]+)"|'([^'\n]+)'|`([^`\n]+)`|([^\s"'`]\S*))"#;
    const WORD: &str = r"(?:password|passwd|passphrase|pw)";
    static PATTERNS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
        [
            format!(r"(?:\b|_){WORD}(?: (?:for|of) \S+)?(?:\s+is:?\s+|\s*[:=]\s*){VALUE}"),
            format!(r"(?:\b(?:with|using|use|and|sudo|(?:as|user|username) \S+|\S+@\S+)|[,(-])\s*(?:the |my )?{WORD}\s+{VALUE}"),
            format!(r"\b{WORD}\s+(?:\x22([^\x22\n]+)\x22|'([^'\n]+)'|(\S*[\d!@#$%^&*]\S*))"),
            r"(?:^|[\s/])[a-z_][\w.-]*:([^\s@/:]+)@[\w\[]".into(),
            r"\b(?:login|log in as|credentials)(?: is| are|:)? [a-z_][\w-]*[/:](\S+)".into(),
            r"(?:\b|_)(?:token|api[ _-]?key|secret|bearer)(?:\s+is\s+|\s*[:=]\s*|\s+)[\x22']?([\w.+/=-]{16,})".into(),
        ]
        .iter()
        .filter_map(|pattern| Regex::new(&format!("(?i){pattern}")).ok())
        .collect()
    });
    let mut places: Vec<Range<usize>> = Vec::new();
    for captures in PATTERNS.iter().flat_map(|pattern| pattern.captures_iter(text)) {
        let Some(found) = captures.iter().skip(1).flatten().next() else { continue };
        let is_quoted = text[..found.start()].ends_with(['"', '\'', '`']);
        let value = if is_quoted {
            found.as_str()
        } else {
            found.as_str().trim_end_matches([',', '.', ';', '?', ')'])
        };
        let is_ordinary = !is_quoted && ORDINARY.split(' ').any(|word| word.eq_ignore_ascii_case(value));
        let place = found.start()..found.start() + value.len();
        if !place.is_empty()
            && !is_ordinary
            && places.iter().all(|it| it.end <= place.start || place.end <= it.start)
        {
            places.push(place);
        }
    }
    places.sort_by_key(|place| place.start);
    places
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn typed_passwords_are_found_and_talk_about_passwords_is_not() {
        let found =
            |text: &'static str| typed_secrets(text).into_iter().map(|at| &text[at]).collect::<Vec<_>>();
        for (text, secret) in [
            ("connect to 10.0.0.2 as pi with password raspberry, then look", "raspberry"),
            ("user debian, password debian.", "debian"),
            ("The password is 'two words' ok", "two words"),
            ("the password for root is hunter2", "hunter2"),
            ("ssh root@board password letmein", "letmein"),
            ("password S3cret!", "S3cret!"),
            ("DB_PASSWORD=abc", "abc"),
            ("go to pi:raspberry@board", "raspberry"),
            ("login debian/debian", "debian"),
            ("my api key is sk-0123456789abcdefXYZ", "sk-0123456789abcdefXYZ"),
        ] {
            assert_eq!(found(text), [secret], "{text}");
        }
        for text in
            ["why does the password check crash?", "password is NULL here", "token = next(p)", "pi@board:22"]
        {
            assert_eq!(found(text), [""; 0], "{text}");
        }
    }
}
