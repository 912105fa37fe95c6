//! The part of a large source file that a pane needs first.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};

/// A smaller file is read and stored about as fast as an excerpt.
const MIN_FILE_BYTES: u64 = 256 << 10;
/// On each side. No terminal is taller than both sides together.
const MARGIN_LINES: usize = 250;
const MAX_BYTES: u64 = 128 << 10;
const BUFFER_BYTES: usize = 32 << 10;

/// The lines around `line`, which keep their numbers since all before them are left empty. `None` for a file that is
/// small or longer than `limit`.
pub fn around(path: &str, line: u32, limit: usize) -> Option<Vec<u8>> {
    let is_large = |size| (MIN_FILE_BYTES..=limit as u64).contains(&size);
    std::fs::metadata(path).ok().filter(|facts| facts.is_file() && is_large(facts.len()))?;
    let skipped = (line as usize).saturating_sub(MARGIN_LINES + 1);
    let mut file = BufReader::with_capacity(BUFFER_BYTES, File::open(path).ok()?);
    skip_lines(&mut file, skipped)?;
    let (mut text, mut rest) = (vec![b'\n'; skipped], file.take(MAX_BYTES));
    for _ in 0..=2 * MARGIN_LINES {
        rest.read_until(b'\n', &mut text).ok()?;
    }
    // Such long lines may not reach to the one that is wanted.
    (rest.limit() > 0).then_some(text)
}

fn skip_lines(file: &mut impl BufRead, mut count: usize) -> Option<()> {
    while count > 0 {
        let block = file.fill_buf().ok().filter(|block| !block.is_empty())?;
        let breaks = memchr::memchr_iter(b'\n', block).count();
        let used =
            if breaks < count { block.len() } else { memchr::memchr_iter(b'\n', block).nth(count - 1)? + 1 };
        file.consume(used);
        count = count.saturating_sub(breaks);
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lines_of_an_excerpt_keep_their_numbers() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, (1..=50_000).map(|number| format!("line {number}\n")).collect::<String>())
            .unwrap();
        let path = file.path().to_str().unwrap();
        for wanted in [1, 251, 252, 31_234, 50_000] {
            let text = String::from_utf8(around(path, wanted, 1 << 20).unwrap()).unwrap();
            assert_eq!(text.lines().nth(wanted as usize - 1), Some(format!("line {wanted}").as_str()));
            assert!(text.lines().filter(|line| !line.is_empty()).count() <= 2 * MARGIN_LINES + 1);
        }
        assert_eq!((around(path, 60_000, 1 << 20), around(path, 1, 1000)), (None, None));
    }
}
