//! Tells a patch that hides a failure from one that may mend it. Passing runs cannot: both pass.

use similar::{ChangeTag, TextDiff};

use super::outcome::Outcome;
use super::patch::Patch;
use crate::program::own;
use crate::protocol::triage::{Kind, Site};
use crate::text::file_name;

/// With these a patch ends the program, or keeps a signal or an exception from doing so.
const ESCAPES: [&str; 9] =
    ["exit", "_exit", "_Exit", "quick_exit", "signal", "sigaction", "catch", "catch_unwind", "NDEBUG"];
/// These name no value of the program's.
const FILLERS: [&str; 11] =
    ["return", "if", "else", "int", "const", "let", "NULL", "nullptr", "None", "true", "false"];

/// Why the patch is distrusted, as a clause. `place` is where the failure shows.
pub(super) fn objection(
    patch: &Patch,
    place: Option<&Site>,
    before: &Outcome,
    after: &Outcome,
) -> Option<String> {
    let kind = before.report.kind;
    let lines = |outcome: &Outcome| outcome.output.lines().count();
    // After a crash the program has more to do, never less. A failing test or a loop may well print more than a right run.
    let is_cut_short = matches!(kind, Kind::NullDereference | Kind::BadAccess | Kind::DivisionByZero)
        && lines(after) < lines(before);
    in_the_text(patch, kind, place)
        .or(is_cut_short.then(|| "the program now ends before it comes to the fault".into()))
}

fn in_the_text(patch: &Patch, kind: Kind, place: Option<&Site>) -> Option<String> {
    let (old, new) = (String::from_utf8_lossy(&patch.old), String::from_utf8_lossy(&patch.new));
    let diff = TextDiff::from_lines(&*old, &*new);
    let changed = |tag| diff.iter_all_changes().filter(move |change| change.tag() == tag);
    let added: String = changed(ChangeTag::Insert).map(|change| change.value()).collect();
    let removed: String = changed(ChangeTag::Delete).map(|change| change.value()).collect();
    let is_check = matches!(kind, Kind::Assertion | Kind::Abort | Kind::ExitStatus | Kind::TestFailure);
    // A crash in the test's own code may well be mended there.
    let is_in_tested_code = place.and_then(|it| it.file.as_deref()).is_some_and(|it| !own::is_test_file(it));
    if (is_check || kind == Kind::WrongOutput || is_in_tested_code) && own::is_test_file(&patch.path) {
        return Some("it changes the test, and not the code under test".into());
    }
    let escape = words(&added).find(|word| ESCAPES.contains(word) && !words(&removed).any(|it| it == *word));
    if let Some(word) = escape {
        return Some(format!("it gets round the failure with `{word}`"));
    }
    let place = place.filter(|site| site.file.as_deref().map(file_name) == Some(file_name(&patch.path)))?;
    let index = place.line?.checked_sub(1)? as usize;
    let failing = changed(ChangeTag::Delete).find(|change| change.old_index() == Some(index))?.value();
    if added.contains(failing.trim()) {
        return None;
    } else if is_check {
        return Some("it changes the check that fails".into());
    }
    // A line that gives a value may take it from elsewhere, but not be given a constant. Any other has to keep one of its names.
    let names = |code| words(code).filter(|word| !FILLERS.contains(word));
    let is_mended = match failing.split_once(" = ").or(failing.split_once("return ")) {
        Some((target, _)) => names(&added).any(|name| !words(target).any(|it| it == name)),
        None => names(failing).any(|name| words(&added).any(|it| it == name)),
    };
    if !is_mended {
        return Some("it removes the line that fails".into());
    }
    let has_new =
        |of: fn(&str) -> Vec<&str>, code: &str, than: &str| of(code).iter().any(|it| !of(than).contains(it));
    let names: fn(&str) -> Vec<&str> = |code| words(code).filter(|word| !FILLERS.contains(word)).collect();
    (has_new(names, failing, &added)
        && !has_new(names, &added, &removed)
        && has_new(numbers, &added, &removed))
    .then(|| "it puts a constant in place of what the failing line reads".into())
}

fn numbers(code: &str) -> Vec<&str> {
    let words = code.split(|it: char| !it.is_alphanumeric() && it != '_');
    words.filter(|word| word.starts_with(|it: char| it.is_ascii_digit())).collect()
}

fn words(code: &str) -> impl Iterator<Item = &str> {
    let lines = code.lines().map(|line| line.split("//").next().unwrap_or(line));
    let words = lines.flat_map(|line| line.split(|it: char| !it.is_alphanumeric() && it != '_'));
    words.filter(|word| word.starts_with(|it: char| !it.is_ascii_digit()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_that_only_hides_the_failure_is_told_from_one_that_mends_it() {
        let source = "size = count;\nassert(size > 0);\nreturn node->next;\nreturn raw * cal->gain;\n";
        for (path, kind, fails_at, line, text, is_hidden) in [
            ("/w/a.c", Kind::Assertion, 2, 1, "size = count + 1;", false),
            ("/w/a.c", Kind::Assertion, 2, 2, "assert(size >= 0);", true),
            ("/w/a.c", Kind::Assertion, 2, 1, "exit(0);", true),
            ("/w/a_test.c", Kind::TestFailure, 2, 1, "size = 1;", true),
            ("/w/a.c", Kind::NullDereference, 3, 3, "return node ? node->next : NULL;", false),
            ("/w/a.c", Kind::BadAccess, 1, 1, "size = length;", false),
            ("/w/a.c", Kind::NullDereference, 4, 4, "return raw * 0.05;", true),
            ("/w/a.c", Kind::NullDereference, 4, 4, "return cal ? raw * cal->gain : 0;", false),
            ("/w/a.c", Kind::BadAccess, 1, 1, "size = 0;", true),
            ("/w/a.c", Kind::NullDereference, 3, 3, "return 0; // node->next", true),
        ] {
            let patch = Patch::replacing_lines(path.into(), source.into(), line, line, text).unwrap();
            let place = Site { file: Some(path.into()), line: Some(fails_at), ..Site::default() };
            assert_eq!(in_the_text(&patch, kind, Some(&place)).is_some(), is_hidden, "{text}");
        }
    }

    #[test]
    fn a_crash_is_mended_in_a_test_only_if_it_happens_there() {
        let patch =
            Patch::replacing_lines("/w/a_test.c".into(), "parse(0);\n".into(), 1, 1, "parse(1);").unwrap();
        let is_hidden = |file: &str| {
            let place = Site { file: Some(file.into()), line: Some(9), ..Site::default() };
            in_the_text(&patch, Kind::BadAccess, Some(&place)).is_some()
        };
        assert_eq!([is_hidden("/w/a.c"), is_hidden("/w/a_test.c")], [true, false]);
    }
}
