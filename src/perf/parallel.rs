//! Folds a large `perf script` file on several cores.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use crate::profile::read::{self, Detail, Folding, Reader};

pub(super) const PIECE_BYTES: usize = 128 * 1024;

/// Each part has its own copy of the stacks until they are joined.
const MAX_PARTS: u64 = 8;
const SMALLEST_PART_BYTES: u64 = 8 << 20;

/// `None` when the file is small, cannot be split between samples, or has anything wrong with it.
pub(super) fn fold(file: &File, size: u64, detail: Detail) -> Option<Folding> {
    let cores = std::thread::available_parallelism().ok()?.get() as u64;
    fold_in(cores.min(MAX_PARTS).min(size / SMALLEST_PART_BYTES), file, size, detail)
}

fn fold_in(parts: u64, file: &File, size: u64, detail: Detail) -> Option<Folding> {
    if parts < 2 {
        return None;
    }
    let inner = (1..parts).map(|part| next_sample(file, size / parts * part));
    let bounds: Vec<u64> = [Some(0)].into_iter().chain(inner).chain([Some(size)]).collect::<Option<_>>()?;
    let foldings = std::thread::scope(|threads| {
        let start = |ends: &[u64]| {
            let range = ends[0]..ends[1];
            std::thread::Builder::new().spawn_scoped(threads, move || fold_range(file, range, detail))
        };
        let running: Vec<_> = bounds.windows(2).map(start).collect();
        running.into_iter().map(|thread| thread.ok()?.join().ok()?).collect::<Option<_>>()
    });
    read::join(foldings?)
}

/// A blank line ends each sample that has a stack.
fn next_sample(file: &File, from: u64) -> Option<u64> {
    let mut piece = vec![0; PIECE_BYTES];
    let length = file.read_at(&mut piece, from).ok()?;
    memchr::memmem::find(&piece[..length], b"\n\n").map(|at| from + at as u64 + 2)
}

fn fold_range(file: &File, mut range: Range<u64>, detail: Detail) -> Option<Folding> {
    let (mut reader, mut piece) = (Reader::new(detail), vec![0; PIECE_BYTES]);
    while !range.is_empty() {
        let piece = &mut piece[..(range.end - range.start).min(PIECE_BYTES as u64) as usize];
        file.read_exact_at(piece, range.start).ok()?;
        reader.feed(piece).ok()?;
        range.start += piece.len() as u64;
    }
    reader.finish().ok()
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;
    use crate::profile::testing::{folded_text, profile};

    fn fold_in_three(text: &str) -> Option<Folding> {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(text.as_bytes()).unwrap();
        fold_in(3, &file, text.len() as u64, Detail::Addresses)
    }

    #[test]
    fn parts_add_up_to_the_whole_or_leave_the_file_to_one_pass() {
        let sample =
            |n: u32| format!("app {} 1.5: {n} cycles: \n\t{n} f{} (/a)\n\t1 main (/a)\n\n", n % 4, n / 7);
        let text: String = (1..=60).map(sample).collect();
        let joined = fold_in_three(&text).unwrap();
        assert_eq!(folded_text(&joined.profile), folded_text(&profile(&text)));
        let (_, stack, _) = joined.addresses.stacks().find(|(.., cost)| cost.weight == 60).unwrap();
        let last = &joined.addresses.sites[stack[0] as usize];
        assert_eq!((&*joined.profile.function(last.function).name, last.address), ("f8", Some(0x60)));

        assert!(fold_in_three(&text[..text.len() - 5]).is_none());
        assert!(fold_in_three(&(text.clone() + &text.replace("cycles", "faults").repeat(2))).is_none());
    }
}
