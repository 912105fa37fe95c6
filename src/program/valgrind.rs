//! Reports of valgrind's memcheck, in the words that AddressSanitizer has for the same errors.

use super::names::plain_name;
use super::sanitizer::{Finding, Stack, StackFrame};
use crate::protocol::triage::Site;

/// With these, it prints only errors, and the full path of each source.
pub const OPTIONS: [&str; 6] = [
    "-q",
    "--fullpath-after=",
    "--track-origins=yes",
    "--leak-check=full",
    "--show-leak-kinds=definite",
    "--vgdb=no",
];
pub const UNINITIALISED: &str = "use of an uninitialised value";

/// Every report in `output`, the oldest first.
pub fn parse(output: &str) -> Vec<Finding> {
    let lines: Vec<_> =
        output.lines().filter_map(|line| Some(line.strip_prefix("==")?.split_once("==")?.1.trim())).collect();
    lines.split(|line| line.is_empty()).filter_map(finding).collect()
}

fn finding(lines: &[&str]) -> Option<Finding> {
    let mut stacks: Vec<Stack> = Vec::new();
    for line in lines.iter().filter(|line| !line.starts_with("Thread ")) {
        match frame(line) {
            Some(frame) => stacks.last_mut()?.frames.push(frame),
            None => stacks.push(Stack { title: line.to_string(), frames: Vec::new() }),
        }
    }
    let headline = std::mem::take(&mut stacks.first_mut()?.title);
    let block = stacks.get(1).and_then(|stack| stack.title.split_once(" is ")).map_or("", |(_, rest)| rest);
    let is_freed = block.contains("free'd") && !block.contains("recently");
    let access = headline.strip_prefix("Invalid ").filter(|access| access.contains(" of size "));
    let error = match headline.as_str() {
        _ if access.is_some() && is_freed && block.contains("inside") => "heap-use-after-free",
        _ if access.is_some() && block.contains("a block of size") => "heap-buffer-overflow",
        text if text.starts_with("Invalid free") && is_freed => "double-free",
        text if text.starts_with("Invalid free") => "attempting free of memory that malloc did not give",
        text if text.starts_with("Mismatched free") => "alloc-dealloc-mismatch",
        text if text.contains("are definitely lost") => "detected memory leaks",
        // A system call may well be given a structure's padding.
        text if text.contains("uninitialised") && !text.starts_with("Syscall") => UNINITIALISED,
        _ => return None,
    };
    let position = match headline.split_once(" are definitely lost") {
        Some((amount, _)) => Some(amount.into()),
        None => Some(block.trim_end_matches(" alloc'd").trim_end_matches(" free'd").to_string())
            .filter(|it| !it.is_empty()),
    };
    for (index, stack) in stacks.iter_mut().enumerate() {
        let is_allocation = stack.title.contains("alloc") || index == 0 && error.contains("leak");
        stack.title = if is_allocation {
            "allocated"
        } else if index > 0 {
            "freed by"
        } else {
            ""
        }
        .into();
    }
    stacks.retain(|stack| !stack.frames.is_empty());
    let access = access.map(String::from);
    Some(Finding { tool: "valgrind".into(), error: error.into(), access, position, stacks, variable: None })
}

/// `at 0x1091: f(int) (/src/a.c:7)` or `by 0x4841: malloc (in /lib/vgpreload.so)`.
fn frame(line: &str) -> Option<StackFrame> {
    let rest = line.strip_prefix("at 0x").or(line.strip_prefix("by 0x"))?.split_once(": ")?.1;
    let (function, place) =
        rest.strip_suffix(')').and_then(|rest| rest.rsplit_once(" (")).unwrap_or((rest, ""));
    let line = place.rsplit_once(':').and_then(|(file, line)| Some((file.to_string(), line.parse().ok()?)));
    // Its own allocator may come with debug info, and glibc's sources have relative paths.
    let is_foreign =
        line.as_ref().is_some_and(|(file, _)| file.contains("vg_replace_") || !file.starts_with('/'));
    let is_foreign = is_foreign || place.contains("vgpreload_");
    let module = if is_foreign { Some("/usr/lib/libc.so") } else { place.strip_prefix("in ") };
    let (file, line) = line.filter(|_| !is_foreign).unzip();
    Some(StackFrame {
        site: Site { function: plain_name(function), file, line, ..Site::default() },
        module: module.map(String::from),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::triage::Kind;

    #[test]
    fn each_error_has_its_kind_and_its_stacks() {
        let found = parse(
            "==7== Invalid read of size 4
==7==    at 0x109180: Cache<int>::get(int) (/my src/a.cpp:12)
==7==  Address 0x4a42040 is 0 bytes inside a block of size 4 free'd
==7==    at 0x484317B: free (vg_replace_malloc.c:872)
==7==    by 0x109177: main (/my src/a.cpp:20)
==7==  Block was alloc'd at
==7==    at 0x48407B4: malloc (in /usr/libexec/valgrind/vgpreload_memcheck-amd64-linux.so)
==7== 
the program's own words
==7== Invalid write of size 1
==7==    at 0x109: main (/a.c:5)
==7==  Address 0x0 is not stack'd, malloc'd or (recently) free'd
==7== 
==7== 40 bytes in 1 blocks are definitely lost in loss record 1 of 1
==7==    at 0x109: main (/a.c:3)",
        );
        assert_eq!(
            found.iter().map(Finding::kind).collect::<Vec<_>>(),
            [Some(Kind::UseAfterFree), Some(Kind::Leak)]
        );
        let stacks = &found[0].stacks;
        assert_eq!(
            stacks.iter().map(|stack| &*stack.title).collect::<Vec<_>>(),
            ["", "freed by", "allocated"]
        );
        assert_eq!(stacks[0].frames[0].site.to_string(), "a.cpp:12 in Cache::get");
        assert_eq!(found[0].position.as_deref(), Some("0 bytes inside a block of size 4"));
    }
}
