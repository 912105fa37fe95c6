//! Sorts gdb commands and expressions into the gate's classes. What is not known to be harmless is a write.

mod deferred;
mod expression;
mod table;
#[cfg(test)]
mod tests;

pub use deferred::Deferred;
pub use expression::{has_accessor, is_pure, is_pure_key};

use crate::protocol::tool::Class;
use table::Rule;

/// What a line does, as far as running it is concerned.
#[derive(Debug, PartialEq, Eq)]
pub enum Shape<'a> {
    /// It sets the program running. `restarts` when it runs it from the start.
    Motion {
        restarts: bool,
    },
    /// `shell` or `!`, with the command for the shell.
    Shell(&'a str),
    /// It has several lines, or reads further ones up to an `end`.
    Script,
    Quit,
    Plain,
}

/// The class of console input: that of its worst line.
pub fn command(text: &str) -> Class {
    // gdb joins a line that ends in a backslash to the next, which would hide a word from the table.
    if text.contains("\\\n") || text.contains(|c: char| c.is_control() && c != '\n' && c != '\t') {
        return Class::Write;
    }
    text.lines().map(line_class).max().unwrap_or(Class::Read)
}

/// The class of setting a breakpoint at `location`, which may carry a condition.
pub fn location(location: &str) -> Class {
    if location.contains(char::is_control) || !is_pure_location(location) {
        Class::Write
    } else {
        Class::Observe
    }
}

pub fn shape(text: &str) -> Shape<'_> {
    let text = text.trim();
    let (word, rest) = split_word(text);
    match table::rule(word) {
        _ if text.contains('\n') => Shape::Script,
        Some(Rule::Block) => Shape::Script,
        Some(Rule::Shell) => Shape::Shell(rest),
        Some(Rule::Start) => Shape::Motion { restarts: true },
        Some(Rule::Step | Rule::RunTo | Rule::Divert) => Shape::Motion { restarts: false },
        Some(Rule::Quit) => Shape::Quit,
        _ => Shape::Plain,
    }
}

/// Whether a line that is typed here opens a block that runs to an `end`.
pub fn opens_block(line: &str) -> bool {
    let (word, rest) = split_word(line.trim());
    let is_one_liner = !rest.is_empty() && matches!(word, "py" | "python" | "gu" | "guile");
    matches!(table::rule(word), Some(Rule::Block)) && !is_one_liner
}

/// Splits off the command word as gdb does: `p/x v` and `p*v` both start with `p`.
fn split_word(line: &str) -> (&str, &str) {
    let is_part = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    let end = if line.starts_with(['!', '|']) { 1 } else { line.find(|c| !is_part(c)).unwrap_or(line.len()) };
    (&line[..end], line[end..].trim_start())
}

/// What stands before the word `if`, which gdb also takes as `i`, and what follows it.
fn split_condition(arguments: &str) -> (&str, &str) {
    let condition_at = |(at, _)| {
        let (before, (word, condition)) = (&arguments[..at], split_word(&arguments[at..]));
        let starts_a_word = before.is_empty() || before.ends_with([' ', '\t', ')', '\'', '"']);
        let is_in_signature = before.matches('(').count() > before.matches(')').count();
        (starts_a_word && (word == "if" || word == "i" && at > 0 && !is_in_signature))
            .then_some((before.trim(), condition))
    };
    arguments.match_indices('i').find_map(condition_at).unwrap_or((arguments, ""))
}

fn line_class(line: &str) -> Class {
    let mut line = line.trim();
    // Prefixes such as `thread apply all` are peeled off in a loop, so that no input can nest deeply.
    loop {
        if line.is_empty() || line.starts_with('#') {
            return Class::Read;
        }
        let (word, rest) = split_word(line);
        let when = |harmless: bool, class| if harmless { class } else { Class::Write };
        return match table::rule(word) {
            Some(Rule::Look) => when(is_pure(rest), Class::Read),
            Some(Rule::Locate) => when(is_pure_location(rest), Class::Read),
            Some(Rule::Info) => when(is_harmless_info(rest), Class::Read),
            Some(Rule::Text) => Class::Read,
            Some(Rule::Set) => when(is_display_setting(rest), Class::Read),
            Some(Rule::Select) => match applied_command(rest) {
                Some(inner) if matches!(shape(inner), Shape::Plain) => {
                    line = inner;
                    continue;
                }
                Some(_) => Class::Write,
                None => when(is_selection(rest), Class::Read),
            },
            Some(Rule::Step | Rule::Trap) => when(is_pure(rest), Class::Observe),
            Some(Rule::RunTo | Rule::Break) => when(is_pure_location(rest), Class::Observe),
            Some(Rule::Start) => when(matches!(rest, "" | "&"), Class::Observe),
            Some(Rule::Record) => when(matches!(rest, "" | "full" | "stop"), Class::Observe),
            Some(Rule::Quit) => when(rest.is_empty(), Class::Observe),
            Some(Rule::Block | Rule::Shell | Rule::Divert) | None => Class::Write,
        };
    }
}

/// The command in `apply all -q COMMAND` or `apply 1 2-4 COMMAND`.
fn applied_command(arguments: &str) -> Option<&str> {
    let mut rest = arguments.strip_prefix("apply")?.strip_prefix([' ', '\t'])?.trim_start();
    loop {
        let (word, tail) = rest.split_once([' ', '\t']).unwrap_or((rest, ""));
        let is_range = !word.is_empty() && word.chars().all(|c| c.is_ascii_digit() || "-.".contains(c));
        if !is_range && !matches!(word, "all" | "level" | "-q" | "-c" | "-s" | "-ascending") {
            return Some(rest);
        }
        rest = tail.trim_start();
    }
}

/// The arguments of `frame` or `thread` that only pick one. Any other word may abbreviate `apply`.
fn is_selection(arguments: &str) -> bool {
    let (word, _) = split_word(arguments);
    let picks =
        word.chars().all(|c| c.is_ascii_digit() || c == '.') || matches!(word, "level" | "function" | "find");
    picks && is_pure(arguments)
}

fn is_harmless_info(arguments: &str) -> bool {
    match split_word(arguments) {
        // These take a regular expression or a name, which gdb does not evaluate.
        ("functions" | "variables" | "types" | "sources" | "sharedlibrary" | "address", _) => true,
        ("line" | "scope", location) => is_pure_location(location),
        _ => is_pure(arguments),
    }
}

fn is_display_setting(arguments: &str) -> bool {
    let (word, rest) = split_word(arguments);
    // A word that gdb does not know as a setting makes `set` evaluate its whole line.
    table::DISPLAY_SETTINGS.contains(&word) && is_pure(rest)
}

/// `add(int, int)` names a function and calls nothing. An address and a condition are expressions.
fn is_pure_location(location: &str) -> bool {
    let (place, condition) = split_condition(location);
    let has_address = place.split(',').any(|part| part.trim_start().starts_with('*'));
    // A place that is more than a name may hold an expression, so it is checked whole.
    let is_name = !has_address
        && !place.contains('$')
        && place.split('(').next().is_some_and(|it| !it.trim().contains([' ', '\t']));
    let ends_at_signature = place.split_once(')').is_none_or(|(_, tail)| matches!(tail.trim(), "" | "const"));
    (is_name && ends_at_signature || is_pure(place)) && is_pure(condition)
}
