//! What test frameworks print about a check that fails.

use std::sync::LazyLock;

use regex::Regex;

use super::last_words;
use super::own::is_test_file;
use crate::protocol::triage::{Check, Site};
use crate::text::between;

/// The lines after a check's place that can belong to it.
const MAX_LINES: usize = 12;

static PLACE: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"([\w./+-]+\.(?:c|cc|cpp|cxx|h|hh|hpp|rs))[:(](\d+)\)?[:,]?\s*(.*)").ok());
static VALUES: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r"(?i)\b(?:expected|wanted):? (.+?)[,;]? (?:but )?(?:got|was|actual|found):? (.+?)\.?$").ok()
});

/// The first failed check in `output`, and where it is.
pub fn first(output: &str) -> Option<(Site, Check)> {
    let lines: Vec<_> = output.lines().collect();
    let of_line = |at: usize| {
        let found = PLACE.as_ref()?.captures(lines[at])?;
        let later: Vec<_> = lines[at + 1..].iter().take(MAX_LINES).map(|line| line.trim_end()).collect();
        let check = match found[3].trim_end() {
            "Failure" => googletest(&later),
            "FAILED:" => catch2(&later),
            words => plain(words, is_test_file(&found[1]))?,
        };
        Some((Site { file: Some(found[1].into()), line: found[2].parse().ok(), ..Site::default() }, check))
    };
    let panic = last_words::panics(output).into_iter().rfind(|it| it.message.starts_with("assertion"));
    let may_have_check = |&at: &usize| {
        ["Fail", "FAIL", "fail", "xpected", "error", " != "].iter().any(|it| lines[at].contains(it))
    };
    panic
        .map(|it| (it.site, rust(&it.message)))
        .or_else(|| (0..lines.len()).filter(may_have_check).find_map(of_line))
}

/// The side that is written out is the one that was expected, whichever it is.
fn compared(left: (&str, &str), right: (&str, &str)) -> Check {
    let is_literal = |(expression, value): (&str, &str)| expression == value;
    let (actual, expected) =
        if is_literal(left) && !is_literal(right) { (right, left) } else { (left, right) };
    let expression = Some(actual.0.into()).filter(|it: &String| !it.is_empty());
    Check { expression, actual: Some(actual.1.into()), expected: Some(expected.1.into()) }
}

fn googletest(lines: &[&str]) -> Check {
    let after =
        |start: &str| lines.iter().take(3).find_map(|it| it.trim().strip_prefix(start)).map(String::from);
    let first = lines.first().copied().unwrap_or_default();
    if first.starts_with("Expected equality") {
        let mut sides = Vec::<(&str, &str)>::new();
        for line in lines[1..].iter().take_while(|line| line.starts_with("  ")).map(|line| line.trim()) {
            match (line.strip_prefix("Which is: "), sides.last_mut()) {
                (Some(value), Some(side)) => side.1 = value,
                _ => sides.push((line, line)),
            }
        }
        if let [left, right, ..] = sides[..] {
            return compared(left, right);
        }
    } else if let Some((condition, values)) =
        first.strip_prefix("Expected: ").and_then(|it| it.split_once(", actual: "))
    {
        return Check { expression: Some(condition.into()), actual: Some(values.into()), expected: None };
    }
    let expression = after("Value of: ").or(Some(first.into()));
    Check { expression, actual: after("Actual: "), expected: after("Expected: ") }
}

fn catch2(lines: &[&str]) -> Check {
    let condition = lines.first().and_then(|it| it.split_once("( ")?.1.strip_suffix(" )"));
    let expansion = lines.iter().skip_while(|it| !it.starts_with("with expansion")).skip(1);
    let expansion: Vec<_> = expansion.take_while(|it| it.starts_with(' ')).map(|it| it.trim()).collect();
    let expansion = expansion.join(" ");
    match (condition.and_then(|it| it.split_once(" == ")), expansion.split_once(" == ")) {
        (Some((left, right)), Some(values)) => {
            compared((left, without_hex(values.0)), (right, without_hex(values.1)))
        }
        _ => {
            let reason = lines.iter().skip_while(|it| !it.starts_with("due to")).take(2).map(|it| it.trim());
            let actual =
                Some(expansion).filter(|it| !it.is_empty()).unwrap_or(Vec::from_iter(reason).join(" "));
            Check {
                expression: condition.map(Into::into),
                actual: Some(actual).filter(|it| !it.is_empty()),
                expected: None,
            }
        }
    }
}

/// Catch2 adds it to a number over 255.
fn without_hex(value: &str) -> &str {
    value
        .split_once(" (0x")
        .filter(|(number, _)| number.parse::<i128>().is_ok())
        .map_or(value, |(number, _)| number)
}

fn rust(message: &str) -> Check {
    let sides = message
        .rsplit_once(" right: ")
        .and_then(|(rest, right)| Some((rest.rsplit_once(" left: ")?.1, right)));
    match sides {
        Some((left, right)) if between(message, "`", "`") == Some("left == right") => {
            compared(("", left), ("", right))
        }
        _ => Check {
            expression: Some(message.trim_start_matches("assertion failed: ").into()),
            ..Check::default()
        },
    }
}

/// Rust prints both values of an `assert_eq!`, and only its `code` tells whether the expected one came first.
pub fn in_order_of(check: Check, code: &str) -> Check {
    let bare = |text: &str| text.replace("vec!", "").replace([' ', '&'], "");
    let (Some((_, arguments)), Some(left)) = (code.split_once("assert_eq!("), &check.actual) else {
        return check;
    };
    let arguments = bare(arguments);
    // A call such as `expected_len(x)` may be the very code under test.
    let is_expected_variable = arguments.split_once(',').is_some_and(|(first, _)| {
        ["expect", "want"].iter().any(|it| first.starts_with(it)) && !first.contains('(')
    });
    if check.expected.is_some()
        && (is_expected_variable || arguments.starts_with(&format!("{},", bare(left))))
    {
        return Check { actual: check.expected, expected: check.actual, ..check };
    }
    check
}

/// A project's own macro, or that of a small framework. The C library's `assert` is a fault of its own kind.
fn plain(words: &str, is_in_test: bool) -> Option<Check> {
    if let Some(values) = VALUES.as_ref()?.captures(words) {
        return Some(compared(("", &values[2]), ("", &values[1])));
    }
    // A compiler's complaint about a test's input has a column, or a colon after "error".
    if is_in_test && (words == "error" || words.starts_with('(') && words.contains(" != ")) {
        let expression = between(words, "(", ")").map(|it| it.replace(" != ", " == "));
        return Some(Check { expression, ..Check::default() });
    }
    let says_so = ["FAIL", "check failed", "Check failed", "test failed", "Test failed"]
        .iter()
        .any(|it| words.contains(it));
    says_so.then(|| Check { expression: Some(words.into()), ..Check::default() })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(output: &str) -> String {
        let Some((site, Check { expression, actual, expected })) = first(output) else {
            return String::new();
        };
        [Some(site.to_string()), expression, actual, expected].map(Option::unwrap_or_default).join("|")
    }

    #[test]
    fn the_expected_side_of_assert_eq_may_come_first() {
        let check = rust("assertion `left == right` failed left: [1, 2] right: [1]");
        for (code, actual) in [
            ("assert_eq!(vec![1,2], f());", "[1]"),
            ("assert_eq!( expected, f()", "[1]"),
            ("assert_eq!(f(), [1]);", "[1, 2]"),
            ("assert_eq!(expected_sizes(a, b), [1]);", "[1, 2]"),
        ] {
            assert_eq!(in_order_of(check.clone(), code).actual.unwrap(), actual, "{code}");
        }
    }

    #[test]
    fn each_framework_gives_its_place_and_its_values() {
        for (output, expected) in [
            (
                "a.cc:9: Failure\nExpected equality of these values:\n  5\n  f(2)\n    Which is: 3\n[  FAILED  ]",
                "a.cc:9|f(2)|3|5",
            ),
            (
                "a.cc:9: Failure\r\nValue of: ok()\r\n  Actual: false\r\nExpected: true",
                "a.cc:9|ok()|false|true",
            ),
            ("a.cc:9: Failure\nExpected: (n) < (2), actual: 3 vs 2", "a.cc:9|(n) < (2)|3 vs 2|"),
            ("t/a.cpp:4: FAILED:\n  REQUIRE( f(2) == 5 )\nwith expansion:\n  3 == 5\n\n", "a.cpp:4|f(2)|3|5"),
            (
                "thread 't' panicked at a.rs:7:5:\nassertion `left == right` failed\n  left: 3\n right: 5\n",
                "a.rs:7||3|5",
            ),
            ("test/a.c:12:test_sum:FAIL: Expected 5 Was 3", "a.c:12||3|5"),
            ("\tSums   test.c:147 error \n", "test.c:147|||"),
            ("test.c:9 (3 != 5)", "test.c:9|3 == 5||"),
            ("tests/a.c:2: error: no such type", ""),
            ("app: a.c:3: main: Assertion `n' failed.", ""),
            ("input.c:2:14: error: expected ';' after expression", ""),
        ] {
            assert_eq!(read(output), expected);
        }
    }
}
