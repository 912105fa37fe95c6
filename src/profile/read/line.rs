//! What the readers of both formats need for one line.

use crate::text::{decode, printable};

pub(super) const MAX_DEPTH: usize = 10_000;

/// What became of a line.
#[derive(PartialEq)]
pub(super) enum Verdict {
    Taken,
    Unreadable,
    TooDeep,
}

pub(super) fn is_blank_or_comment(line: &[u8]) -> bool {
    matches!(line.trim_ascii_start(), [] | [b'#', ..])
}

/// A name from a file, as text that is safe to show on one line.
pub(super) fn name_text(bytes: &[u8]) -> String {
    printable(&decode(bytes)).replace(['\t', '\n'], " ")
}

pub(super) fn number(digits: &[u8]) -> Option<u64> {
    let push = |value: u64, &digit: &u8| {
        digit.is_ascii_digit().then(|| value.checked_mul(10)?.checked_add(u64::from(digit - b'0')))?
    };
    if digits.is_empty() { None } else { digits.iter().try_fold(0, push) }
}
