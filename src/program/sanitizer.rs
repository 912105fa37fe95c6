//! Reports of AddressSanitizer, LeakSanitizer, ThreadSanitizer and UndefinedBehaviorSanitizer.

use super::names::plain_name;
use crate::protocol::triage::{Kind, Site};
use crate::text::between;
use crate::text::file_name;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Finding {
    pub tool: String,
    /// The tool's name for it, such as `heap-use-after-free`, or UBSan's whole sentence.
    pub error: String,
    /// Such as `WRITE of size 4`.
    pub access: Option<String>,
    /// Where the address lies, such as `0 bytes to the right of 40-byte region`.
    pub position: Option<String>,
    /// The first one is the fault's own.
    pub stacks: Vec<Stack>,
    /// The variable that was overrun: its name and where it is declared.
    pub variable: Option<(String, Site)>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stack {
    /// The line above it, such as `freed by thread T0 here:`.
    pub title: String,
    pub frames: Vec<StackFrame>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct StackFrame {
    pub site: Site,
    pub module: Option<String>,
}

impl Finding {
    /// `None` for a signal that the sanitizer only passed on.
    pub fn kind(&self) -> Option<Kind> {
        let has = |words: &[&str]| words.iter().any(|word| self.error.contains(word));
        Some(match &*self.tool {
            "UndefinedBehaviorSanitizer" if has(&["division by zero"]) => Kind::DivisionByZero,
            "UndefinedBehaviorSanitizer" if !has(&["SEGV"]) => Kind::UndefinedBehavior,
            "LeakSanitizer" | "valgrind" if has(&["leak"]) => Kind::Leak,
            _ if has(&["SEGV", "FPE", "BUS", "ILL", "ABRT"]) => return None,
            _ if has(&["stack-overflow"]) && !has(&["buffer"]) => Kind::StackOverflow,
            _ if has(&["use-after"]) => Kind::UseAfterFree,
            _ if has(&["double-free"]) => Kind::DoubleFree,
            _ if has(&["allocation size", "allocation-size", "out of memory", "out-of-memory", "calloc"]) => {
                Kind::OutOfMemory
            }
            _ if has(&["overflow", "underflow", "negative-size", "unknown-crash"]) => Kind::BufferOverflow,
            _ if has(&["attempting", "mismatch"]) => Kind::HeapCorruption,
            _ if has(&["data race"]) => Kind::DataRace,
            _ if has(&["lock-order-inversion", "double lock"]) => Kind::Deadlock,
            _ if has(&["thread leak"]) => Kind::Leak,
            _ => Kind::UndefinedBehavior,
        })
    }
}

/// Every report in `output`, the oldest first.
pub fn parse(output: &str) -> Vec<Finding> {
    let mut findings: Vec<Finding> = Vec::new();
    let (mut is_open, mut in_stack, mut title) = (false, false, "");
    for line in output.lines().map(str::trim) {
        if let Some(finding) = headline(line) {
            in_stack = false;
            findings.push(finding);
            (is_open, title) = (true, "");
            continue;
        }
        let Some(finding) = findings.last_mut().filter(|_| is_open) else { continue };
        if let Some(frame) = frame(line) {
            if !in_stack {
                finding.stacks.push(Stack { title: title.into(), frames: Vec::new() });
            }
            finding.stacks.last_mut().into_iter().for_each(|stack| stack.frames.push(frame.clone()));
            in_stack = true;
        } else if let Some(summary) = line.strip_prefix("SUMMARY: ") {
            if finding.tool == "LeakSanitizer" {
                finding.position =
                    summary.split_once(": ").map(|(_, total)| total.trim_end_matches('.').into());
            }
            is_open = false;
        } else {
            in_stack = false;
            detail(finding, line);
            title = if line.is_empty() { title } else { line };
        }
    }
    findings
}

fn headline(line: &str) -> Option<Finding> {
    if let Some((place, error)) = line.split_once(": runtime error: ") {
        let site = place_of(place.rsplit(' ').next()?)?;
        let stacks = vec![Stack { title: String::new(), frames: vec![StackFrame { site, module: None }] }];
        return Some(Finding {
            tool: "UndefinedBehaviorSanitizer".into(),
            error: error.into(),
            stacks,
            ..Finding::default()
        });
    }
    let (_, rest) = line.split_once("ERROR: ").or_else(|| line.split_once("WARNING: "))?;
    let (tool, rest) =
        rest.split_once(": ").filter(|(tool, _)| tool.ends_with("Sanitizer") && !tool.contains(' '))?;
    let ends = [" on address", " on unknown", " on 0x", " (pid=", ": ", " (0x"];
    let error = &rest[..ends.iter().filter_map(|end| rest.find(end)).min().unwrap_or(rest.len())];
    let error =
        if error == "attempting free" { "attempting free of memory that malloc did not give" } else { error };
    Some(Finding { tool: tool.into(), error: error.into(), ..Finding::default() })
}

fn detail(finding: &mut Finding, line: &str) {
    if line.contains(" of size ") && line.contains(" at 0x") && finding.access.is_none() {
        finding.access = line.split_once(" at 0x").map(|(access, _)| access.to_lowercase());
    } else if let Some((_, position)) = line.split_once(" is located ").filter(|_| finding.position.is_none())
    {
        let end = [" [0x", " defined in ", " in frame"].iter().filter_map(|end| position.find(end)).min();
        finding.position = Some(position[..end.unwrap_or(position.len())].into());
        let site = between(position, "defined in '", "'").and_then(place_of);
        finding.variable = between(position, "global variable '", "'").map(str::to_owned).zip(site);
    } else if let Some(place) = line.strip_prefix("Location is ") {
        finding.position = Some(place.split(" at 0x").next().unwrap_or(place).into());
    } else if line.contains("<== Memory access")
        && let Some(name) = between(line, "'", "'")
    {
        let bound = |open, close| between(line, open, close)?.parse::<u64>().ok();
        let size = bound(", ", ")").zip(bound("[", ",")).map_or(0, |(end, start)| end.saturating_sub(start));
        let how =
            ["underflows", "overflows"].into_iter().find(|how| line.contains(how)).unwrap_or("is inside");
        finding.position = Some(format!("{how} the {size}-byte local variable `{name}`"));
        let owner =
            finding.stacks.last().and_then(|stack| stack.frames.first()).map(|frame| frame.site.clone());
        let line = between(line, "(line ", ")").and_then(|line| line.parse().ok());
        finding.variable = owner.map(|owner| (name.into(), Site { line: line.or(owner.line), ..owner }));
    }
}

/// `#1 0x55 in f(int) /src/a.c:7:3`, `#1 f /src/a.c:7 (app+0x12)` or `#2 0x7f (/lib/libc.so.6+0x27)`.
fn frame(line: &str) -> Option<StackFrame> {
    let (number, rest) = line.strip_prefix('#')?.split_once(' ')?;
    number.parse::<u32>().ok()?;
    let mut rest = rest.split(" (BuildId: ").next()?.trim();
    if rest.starts_with("0x") {
        rest = rest.split_once(' ').map_or("", |(_, rest)| rest).trim_start();
    }
    rest = rest.strip_prefix("in ").unwrap_or(rest);
    let mut module = None;
    if let Some((before, inside)) = rest.strip_suffix(')').and_then(|rest| rest.rsplit_once('('))
        && inside.contains("+0x")
    {
        (rest, module) = (before.trim_end(), Some(inside));
    }
    // A path may hold spaces, and so may a C++ signature.
    let split =
        rest.find(" /").or_else(|| rest.rfind(' ')).map(|at| (&rest[..at], place_of(&rest[at + 1..])));
    let (function, site) = match split {
        Some((function, Some(site))) => (function, site),
        _ => (rest.trim_end_matches(" <null>"), Site::default()),
    };
    let function = match (function, module) {
        ("" | "<null>", Some(module)) => file_name(module).into(),
        _ => plain_name(function),
    };
    let module = module.and_then(|module| module.rsplit_once('+')).map(|(path, _)| path.into());
    Some(StackFrame { site: Site { function, ..site }, module })
}

/// `file:line` or `file:line:column`.
fn place_of(text: &str) -> Option<Site> {
    let number =
        |text: &'_ str| text.rsplit_once(':').and_then(|(head, tail)| Some((head.len(), tail.parse().ok()?)));
    let last = number(text)?;
    let (length, line) = number(&text[..last.0]).unwrap_or(last);
    Some(Site { file: Some(text[..length].into()), line: Some(line), ..Site::default() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_use_after_free_has_three_stacks() {
        let found = parse(
            "==7==ERROR: AddressSanitizer: heap-use-after-free on address 0x602 at pc 0x55 bp 0x7f sp 0x7f
READ of size 4 at 0x602 thread T0
    #0 0x55 in Cache<int, long>::get(int, char const*) const /my src/a.cpp:12:7
    #1 0x7f  (/lib/libc.so.6+0x271c9) (BuildId: ab12)

0x602 is located 0 bytes inside of 4-byte region [0x602,0x606)
freed by thread T0 here:
    #0 0x7f in __interceptor_free ../../src/libsanitizer/asan/asan_malloc_linux.cpp:52

previously allocated by thread T0 here:
    #0 0x55 in make (/bin/app+0x11)
SUMMARY: AddressSanitizer: heap-use-after-free
    #9 0x1 in later a.c:1",
        );
        let [finding] = &found[..] else { panic!("{found:?}") };
        assert_eq!(finding.kind(), Some(Kind::UseAfterFree));
        assert_eq!(finding.access.as_deref(), Some("read of size 4"));
        assert_eq!(finding.position.as_deref(), Some("0 bytes inside of 4-byte region"));
        let frames: Vec<_> =
            finding.stacks.iter().flat_map(|stack| &stack.frames).map(|it| it.site.to_string()).collect();
        assert_eq!(
            frames,
            [
                "a.cpp:12 in Cache::get",
                "libc.so.6+0x271c9",
                "asan_malloc_linux.cpp:52 in __interceptor_free",
                "make"
            ]
        );
        assert_eq!(finding.stacks[0].frames[0].site.file.as_deref(), Some("/my src/a.cpp"));
        assert_eq!(finding.stacks[1].title, "freed by thread T0 here:");
    }

    #[test]
    fn the_other_tools_are_told_apart() {
        let found = parse(
            "a.c:5:12: runtime error: signed integer overflow: 1 + 2147483647
WARNING: ThreadSanitizer: data race (pid=3)
  Write of size 4 at 0x55 by thread T2:
    #0 work /a.c:6 (app+0x11)
==1==ERROR: AddressSanitizer: SEGV on unknown address 0x0
==1==ERROR: AddressSanitizer: attempting double-free on 0x602 in thread T0:
==1==ERROR: LeakSanitizer: detected memory leaks
ERROR: my Sanitizer: not a report",
        );
        let kinds: Vec<_> = found.iter().map(Finding::kind).collect();
        let expected = [
            Some(Kind::UndefinedBehavior),
            Some(Kind::DataRace),
            None,
            Some(Kind::DoubleFree),
            Some(Kind::Leak),
        ];
        assert_eq!(kinds, expected);
        assert_eq!(found[1].stacks[0].frames[0].site.to_string(), "a.c:6 in work");
    }
}
