//! What glibc, the C++ runtimes and Rust print before they end a program.

use crate::protocol::triage::Site;
use crate::text::between;

#[derive(Clone, Debug, PartialEq)]
pub enum LastWords {
    Assertion {
        condition: String,
    },
    /// glibc's allocator found its own records wrong.
    Heap {
        message: String,
    },
    StackProtector,
    /// A `_FORTIFY_SOURCE` check.
    Fortify,
    Exception {
        type_name: String,
        message: Option<String>,
    },
    AllocationFailed {
        bytes: String,
    },
    StackOverflow,
    /// The runtime's reason for calling `std::terminate` or `abort`.
    Terminate {
        reason: String,
    },
}

const ALLOCATOR_PREFIXES: [&str; 14] = [
    "malloc(): ",
    "free(): ",
    "realloc(): ",
    "munmap_chunk(): ",
    "mremap_chunk(): ",
    "malloc_consolidate(): ",
    "tcache_thread_shutdown(): ",
    "int_mallinfo(): ",
    "double free or corruption",
    "corrupted size vs. prev_size",
    "corrupted double-linked list",
    "invalid fastbin entry",
    "Fatal glibc error: malloc",
    "sysmalloc: Assertion",
];

const TERMINATE_REASONS: [&str; 4] = [
    "pure virtual method called",
    "terminate called without an active exception",
    "terminate called recursively",
    "*** longjmp causes uninitialized stack frame ***",
];

/// Only the last lines count: a program may have printed anything earlier.
pub fn parse(output: &str) -> Option<LastWords> {
    let mut lines: Vec<&str> = output.lines().rev().filter(|line| !line.trim().is_empty()).take(12).collect();
    lines.reverse();
    let found = (0..lines.len()).rev().find_map(|at| Some((at, from_line(lines[at], &lines[at + 1..])?)));
    let (at, words) = found?;
    // The runtime follows a pure virtual call with a vaguer line.
    let before = at.checked_sub(1).filter(|&before| lines[before].contains(TERMINATE_REASONS[0]));
    before.and_then(|before| from_line(lines[before], &[])).or(Some(words))
}

fn from_line(line: &str, later: &[&str]) -> Option<LastWords> {
    let line = line.trim_end();
    if let Some(at) = ALLOCATOR_PREFIXES.iter().filter_map(|prefix| line.find(prefix)).min() {
        return Some(LastWords::Heap { message: line[at..].into() });
    }
    if let Some(condition) = assertion(line) {
        return Some(LastWords::Assertion { condition: condition.into() });
    }
    if let Some(type_name) = between(line, "terminate called after throwing an instance of '", "'") {
        let what = later.join(" ").split_once("what():").map(|(_, what)| what.trim().to_owned());
        return Some(LastWords::Exception { type_name: type_name.into(), message: what });
    }
    if let Some((_, rest)) = line.split_once("uncaught exception of type ") {
        let (type_name, message) =
            rest.split_once(": ").map_or((rest, None), |(name, what)| (name, Some(what.into())));
        return Some(LastWords::Exception { type_name: type_name.into(), message });
    }
    if let Some(bytes) = between(line, "memory allocation of ", " bytes failed") {
        return Some(LastWords::AllocationFailed { bytes: bytes.into() });
    }
    if let Some(reason) = TERMINATE_REASONS.iter().find(|reason| line.contains(**reason)) {
        return Some(LastWords::Terminate { reason: (*reason).into() });
    }
    let plain = [
        ("*** stack smashing detected ***", LastWords::StackProtector),
        ("*** buffer overflow detected ***", LastWords::Fortify),
        ("has overflowed its stack", LastWords::StackOverflow),
    ];
    plain.into_iter().find(|(text, _)| line.contains(text)).map(|(_, words)| words)
}

/// In the words of glibc, libstdc++, musl or GLib.
fn assertion(line: &str) -> Option<&str> {
    let quoted = line.split_once("Assertion `").or_else(|| line.split_once("Assertion '"));
    if let Some((_, rest)) = quoted {
        return Some(rest.rsplit_once("' failed")?.0);
    }
    let (_, rest) =
        line.split_once("Assertion failed: ").or_else(|| line.split_once("assertion failed: "))?;
    Some(
        rest.rsplit_once(" (")
            .filter(|(_, place)| place.contains(": "))
            .map_or(rest, |(condition, _)| condition),
    )
}

#[derive(Clone, Debug, PartialEq)]
pub struct Panic {
    pub thread: String,
    pub site: Site,
    pub message: String,
}

/// Rust's panic messages, the oldest first.
pub fn panics(output: &str) -> Vec<Panic> {
    let lines: Vec<&str> = output.lines().map(str::trim_end).collect();
    let panic = |at: usize| {
        let (head, rest) = lines[at].split_once(" panicked at ")?;
        let thread = between(head, "thread '", "'")?.into();
        // Before Rust 1.73 the message came first, in quotes.
        let (message, place) = match rest.strip_prefix('\'').and_then(|rest| rest.rsplit_once("', ")) {
            Some((message, place)) => (message.into(), place),
            None => {
                let ends =
                    |line: &str| line.is_empty() || line.starts_with("note: ") || line == "stack backtrace:";
                let message =
                    lines[at + 1..].iter().take(4).take_while(|line| !ends(line)).map(|line| line.trim());
                (message.collect::<Vec<_>>().join(" "), rest.trim_end_matches(':'))
            }
        };
        let (file, line) = place.rsplit_once(':')?.0.rsplit_once(':')?;
        let site = Site { file: Some(file.into()), line: line.parse().ok(), ..Site::default() };
        Some(Panic { thread, site, message })
    };
    (0..lines.len()).filter_map(panic).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_runtime_is_understood() {
        let assertion = |condition: &str| LastWords::Assertion { condition: condition.into() };
        let exception =
            LastWords::Exception { type_name: "std::out_of_range".into(), message: Some("map::at".into()) };
        for (output, words) in [
            ("app: a.c:3: main: Assertion `c == 'x'' failed.\r\n", assertion("c == 'x'")),
            ("Assertion failed: n > 0 (a.c: main: 3)", assertion("n > 0")),
            (
                "working...free(): invalid pointer",
                LastWords::Heap { message: "free(): invalid pointer".into() },
            ),
            (
                "terminate called after throwing an instance of 'std::out_of_range'\n  what():  map::at\n",
                exception.clone(),
            ),
            (
                "libc++abi: terminating due to uncaught exception of type std::out_of_range: map::at",
                exception,
            ),
            (
                "pure virtual method called\nterminate called without an active exception",
                LastWords::Terminate { reason: "pure virtual method called".into() },
            ),
        ] {
            assert_eq!(parse(output), Some(words));
        }
    }

    #[test]
    fn old_output_is_no_last_word() {
        assert_eq!(parse(&format!("free(): invalid pointer\n{}", "more\n".repeat(20))), None);
    }

    #[test]
    fn panics_are_read_in_both_forms() {
        let found = panics(
            "thread 'w' (12) panicked at src/a.rs:4:9:\nno key\nnote: run with\nthread 'main' panicked at 'old', b.rs:7:1",
        );
        let told: Vec<_> =
            found.iter().map(|it| format!("{} {} {}", it.thread, it.site, it.message)).collect();
        assert_eq!(told, ["w a.rs:4 no key", "main b.rs:7 old"]);
    }
}
