//! Holds a run's output against that of a right run.

use memchr::memmem;

use crate::protocol::triage::Difference;
use crate::text;

pub const MAX_EXPECTED_BYTES: usize = 16 << 20;
const SHOWN_BYTES: usize = 120;
/// How much of a long line is shown before its first difference.
const LEAD_BYTES: usize = 40;

/// Editors change line ends, and add one at the end of a file.
pub fn evened(bytes: &[u8]) -> Vec<u8> {
    let mut lines: Vec<_> =
        bytes.split(|&byte| byte == b'\n').map(|it| it.strip_suffix(b"\r").unwrap_or(it)).collect();
    while lines.pop_if(|line| line.is_empty()).is_some() {}
    lines.join(&b'\n')
}

/// What a right run prints on standard output, by a file that the user saved. A run has printed `stdout` and `stderr`.
pub fn standard_output(file: &[u8], stdout: &[u8], stderr: &str) -> Vec<u8> {
    let is_text =
        str::from_utf8(stdout).is_ok() && !stdout.contains(&0) && !stdout.starts_with("\u{feff}".as_bytes());
    let has_bare_returns = evened(stdout).contains(&b'\r');
    let mut right =
        evened(&if is_text && !has_bare_returns { text::decode(file).into_bytes() } else { file.into() });
    // The file may have been saved with `2>&1`.
    right.insert(0, b'\n');
    right.push(b'\n');
    for line in
        stderr.lines().filter(|line| !line.is_empty() && memmem::find(stdout, line.as_bytes()).is_none())
    {
        if let Some(at) = memmem::find(&right, format!("\n{line}\n").as_bytes()) {
            right.drain(at..=at + line.len());
        }
    }
    evened(&right[1..])
}

/// With the offset in `stdout` of the first wrong byte, or of its last byte if it only ends too soon.
pub fn difference(stdout: &[u8], right: &[u8]) -> Option<(Difference, Option<u64>)> {
    let printed = evened(stdout);
    if printed == right {
        return None;
    }
    let lines = |all| {
        <[u8]>::split(all, |&byte| byte == b'\n').filter(move |_| !<[u8]>::is_empty(all)).collect::<Vec<_>>()
    };
    let (ours, theirs) = (lines(&printed[..]), lines(right));
    let number = ours.iter().zip(&theirs).take_while(|(ours, theirs)| ours == theirs).count();
    let (ours, theirs) = (ours.get(number), theirs.get(number));
    let column = ours
        .zip(theirs)
        .map_or(0, |(ours, theirs)| ours.iter().zip(*theirs).take_while(|(a, b)| a == b).count());
    let shown = |line: &&[u8]| {
        let skipped = if line.len() > SHOWN_BYTES { column.saturating_sub(LEAD_BYTES) } else { 0 };
        let rest =
            String::from_utf8_lossy(&line[skipped..line.len().min(skipped + 2 * SHOWN_BYTES)]).into_owned();
        format!("{}{}", if skipped > 0 { "…" } else { "" }, text::shorten(&rest, SHOWN_BYTES))
    };
    let before: usize = stdout.split_inclusive(|&byte| byte == b'\n').take(number).map(<[u8]>::len).sum();
    let offset = stdout.len().checked_sub(1).map(|last| last.min(before + column) as u64);
    Some((Difference { line: number + 1, actual: ours.map(shown), expected: theirs.map(shown) }, offset))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compare(file: &[u8], stdout: &str, stderr: &str) -> Option<(usize, Option<String>, Option<u64>)> {
        let right = standard_output(file, stdout.as_bytes(), stderr);
        difference(stdout.as_bytes(), &right).map(|(it, offset)| (it.line, it.actual, offset))
    }

    #[test]
    fn the_file_may_be_saved_in_any_usual_way() {
        for file in
            [&b"a\nb\n"[..], b"a\r\nb", b"\xef\xbb\xbfa\nb\n\n", b"\xff\xfea\0\n\0b\0", b"a\nwarning\nb\n"]
        {
            assert_eq!(compare(file, "a\nb\n", "warning\n"), None);
        }
    }

    #[test]
    fn the_first_wrong_byte_is_found() {
        assert_eq!(
            compare(b"one\nsum 12\n", "one\r\nsum 13\r\n", ""),
            Some((2, Some("sum 13".into()), Some(10)))
        );
        assert_eq!(compare(b"one\ntwo\n", "one\n", ""), Some((2, None, Some(3))));
        assert_eq!(compare(b"one\n", "", ""), Some((1, None, None)));
        assert_eq!(compare(b"", "x", ""), Some((1, Some("x".into()), Some(0))));
    }
}
