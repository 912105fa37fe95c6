//! The words of a query and of a chunk, as the keyword index and the embedding model get them.

use std::collections::HashSet;

use crate::protocol::knowledge::Kind;
use crate::text::file_name;

/// Later words of a very long query are left out of the keyword search.
const MAX_TERMS: usize = 32;
const STOP_WORDS: &str = "a about an and are as at be but by can could do does for from has have how i if in into \
                          is it its me my of on or should so that the their them then there this to was what when \
                          where which while who why will with would you your";
const SYNTAX_WORDS: &str = "auto bool break case char const continue define defined double else endif extern false \
                            float fn for if ifdef ifndef impl include inline int let mut null param pub return self \
                            sizeof static struct switch true typedef uint unsigned void while";

/// The parts of the names in `text`: `HTTPServer_v2` gives `HTTP`, `Server` and `v`.
pub fn parts(text: &str) -> impl Iterator<Item = &str> {
    text.split(|it: char| !it.is_alphabetic()).flat_map(|mut word| {
        std::iter::from_fn(move || {
            let bytes = word.as_bytes();
            let is_hump = |&at: &usize| {
                bytes[at].is_ascii_uppercase()
                    && (bytes[at - 1].is_ascii_lowercase()
                        || bytes.get(at + 1).is_some_and(u8::is_ascii_lowercase))
            };
            let part;
            (part, word) = word.split_at((1..bytes.len()).find(is_hump).unwrap_or(bytes.len()));
            Some(part).filter(|part| !part.is_empty())
        })
    })
}

fn is_listed(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed.eq_ignore_ascii_case(word))
}

fn tokens(query: &str) -> impl Iterator<Item = &str> {
    let tokens = query.split(|it: char| !it.is_alphanumeric() && it != '_' && it != ':');
    tokens.map(|token| token.trim_matches(':')).filter(|token| token.contains(char::is_alphanumeric))
}

/// The names that a query asks about: its one word, or those that no sentence would have.
pub fn identifiers(query: &str) -> Vec<&str> {
    let all: Vec<_> = tokens(query).take(MAX_TERMS).collect();
    let is_code = |word: &&str| word.contains(['_', ':']) || parts(word).count() > 1;
    if all.len() == 1 { all } else { all.into_iter().filter(is_code).collect() }
}

/// Whether it asks how to do something, and not where something is done or about a name.
pub fn asks_how(query: &str) -> bool {
    tokens(query).next().is_some_and(|first| is_listed("how can what is", first))
        && identifiers(query).is_empty()
}

/// Any of these may match. Each is quoted, so that FTS5 reads none of it as syntax.
pub fn terms(query: &str) -> Vec<String> {
    let telling: Vec<_> = tokens(query).filter(|token| !is_listed(STOP_WORDS, token)).collect();
    let words = if telling.is_empty() { tokens(query).collect() } else { telling };
    let of_names = words.iter().filter(|word| parts(word).count() > 1).flat_map(|word| parts(word));
    let mut seen = HashSet::new();
    let all = words.iter().copied().chain(of_names.filter(|part| part.len() > 2));
    all.filter(|word| seen.insert(word.to_lowercase()))
        .take(MAX_TERMS)
        .map(|word| format!("\"{word}\""))
        .collect()
}

/// A heading for the keyword index, which splits `snake_case` by itself but not `camelCase`.
pub fn indexed_heading(heading: &str) -> String {
    let words = heading.split(|it: char| !it.is_alphabetic());
    let humped = words.filter(|word| parts(word).count() > 1).flat_map(parts);
    humped.fold(heading.to_owned(), |all, part| format!("{all} {part}"))
}

/// What is embedded for a chunk. A text model makes more of code as its distinct words than as punctuation,
/// and reads a third of the tokens.
pub fn passage(kind: Kind, path: &str, heading: &str, text: &str) -> String {
    match kind {
        Kind::Log => text.into(),
        Kind::Doc | Kind::Text => format!("{heading}\n{}", without_links(text)),
        Kind::Code => {
            let file = file_name(path);
            let mut seen = HashSet::new();
            let words = [heading, file, text].into_iter().flat_map(parts).map(str::to_lowercase);
            let fresh =
                words.filter(|it| it.len() > 1 && seen.insert(it.clone()) && !is_listed(SYNTAX_WORDS, it));
            Some(fresh.collect::<Vec<_>>().join(" "))
                .filter(|it| !it.is_empty())
                .unwrap_or_else(|| file.into())
        }
    }
}

/// The target of a Markdown link is many tokens with little meaning.
fn without_links(text: &str) -> String {
    let mut parts = text.split("](");
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |all, part| all + "]" + part.split_once(')').map_or(part, |(_, rest)| rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_question_for_the_docs_is_told_from_one_for_the_code() {
        let asked = ["How do I dim it?", "Where is it dimmed?", "How does lv_dim work?", "dim the screen"];
        assert_eq!(asked.map(asks_how), [true, false, false, false]);
    }

    #[test]
    fn names_are_told_from_words_and_split_into_parts() {
        assert_eq!(Vec::from_iter(parts("HTTPServer_v2::éte")), ["HTTP", "Server", "v", "éte"]);
        assert_eq!(
            identifiers("does ring_push() call Pool::take or readAll?"),
            ["ring_push", "Pool::take", "readAll"]
        );
        assert_eq!(identifiers(" main() "), ["main"]);
        assert_eq!(terms("how is \"a_ring*\" NEAR(-x)"), ["\"a_ring\"", "\"NEAR\"", "\"x\"", "\"ring\""]);
    }
}
