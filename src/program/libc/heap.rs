//! Walks the chunks of a 64-bit glibc heap, to find the first one whose header is damaged.

const WORD: usize = 8;
const MIN_CHUNK: u64 = 32;
const FLAGS: u64 = 7;
const PREVIOUS_IN_USE: u64 = 1;
const IS_MMAPPED: u64 = 2;
const PAGE: u64 = 4096;
const LISTS: usize = 64;
/// The sizes of the thread cache's chunk in the releases since 2.26, each with where the heads of its lists are.
const CACHE_LAYOUTS: [(u64, usize); 3] = [(0x250, 64), (0x290, 128), (0x300, 152)];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Damage {
    /// The address of the size field that cannot be right.
    pub header: u64,
    pub value: u64,
    /// The block before it: the pointer that malloc gave out, and its usable size. When a size was changed to
    /// one that looks valid, the walk fails a chunk late, and the damaged header is this block's.
    pub block: u64,
    pub block_size: u64,
}

fn word(bytes: &[u8], at: usize) -> Option<u64> {
    Some(u64::from_le_bytes(*bytes.get(at..)?.first_chunk()?))
}

fn size_at(bytes: &[u8], header: usize) -> Option<u64> {
    word(bytes, header).map(|value| value & !FLAGS)
}

/// Where the heads of the lists would be, if the chunk has the size of a thread cache.
fn heads_in(bytes: &[u8], header: usize) -> Option<usize> {
    let (_, heads) = CACHE_LAYOUTS.iter().find(|(size, _)| size_at(bytes, header) == Some(*size))?;
    Some(header + WORD + heads)
}

/// Where the first chunk's size field is. Until glibc 2.42 that chunk was always the thread cache.
fn first_header(bytes: &[u8]) -> Option<usize> {
    let is_first = |at: &usize| {
        word(bytes, *at).is_some_and(|value| {
            value & (PREVIOUS_IN_USE | IS_MMAPPED | 8) == PREVIOUS_IN_USE
                && (MIN_CHUNK..1 << 40).contains(&value)
        })
    };
    let early = || (WORD..PAGE as usize).step_by(2 * WORD);
    // A thread's arena comes before its chunks, and ends with how much memory it has and has ever had.
    let is_pages =
        |at: usize| word(bytes, at).is_some_and(|size| size > 0 && size < 1 << 40 && size % PAGE == 0);
    let follows_arena = |at: &usize| {
        [2, 3].into_iter().any(|back| {
            at.checked_sub((back + 1) * WORD).is_some_and(|it| is_pages(it) && is_pages(it + WORD))
        })
    };
    let found = match word(bytes, 0)? {
        0 => Some(WORD).filter(is_first),
        _ => early().filter(follows_arena).find(is_first),
    };
    // A static program has its thread-local storage before the chunks.
    found.or_else(|| early().find(|at| heads_in(bytes, *at).is_some()))
}

fn headers(bytes: &[u8]) -> impl Iterator<Item = usize> {
    let next = |at: &usize| at.checked_add(size_at(bytes, *at).filter(|&size| size >= MIN_CHUNK)? as usize);
    std::iter::successors(first_header(bytes), next).take_while(|&at| at < bytes.len())
}

/// Since glibc 2.42 the cache is made when it is first needed, anywhere. It counts the room that is left in each list,
/// which is the same for all the empty ones. That tells it from a block of the program's.
fn is_late_cache(bytes: &[u8], header: usize, heads: usize) -> bool {
    let room =
        |list: usize| bytes.get(header + WORD + 2 * list..)?.first_chunk().map(|it| u16::from_le_bytes(*it));
    let empty: Vec<_> =
        (0..LISTS).filter(|list| word(bytes, heads + list * WORD) == Some(0)).map(room).collect();
    empty.len() > 1 && empty[0].is_some_and(|room| room > 0) && empty.iter().all(|room| *room == empty[0])
}

/// The address of each head of the thread cache's free lists, and the block that it points to.
pub fn free_lists(base: u64, bytes: &[u8]) -> Vec<(u64, u64)> {
    let cache = |(index, header): (usize, usize)| {
        let may_be_late = size_at(bytes, header) == Some(CACHE_LAYOUTS[2].0);
        heads_in(bytes, header)
            .filter(|&heads| if may_be_late { is_late_cache(bytes, header, heads) } else { index == 0 })
    };
    let Some(heads) = headers(bytes).enumerate().filter_map(cache).last() else { return Vec::new() };
    let heads = (heads..).step_by(WORD).take(LISTS);
    heads.filter_map(|at| Some((base + at as u64, word(bytes, at).filter(|&block| block != 0)?))).collect()
}

/// The pointer that malloc gave out for the block that holds `address`.
pub fn block_around(base: u64, bytes: &[u8], address: u64) -> Option<u64> {
    headers(bytes).map(|at| base + (at + WORD) as u64).take_while(|&block| block <= address).last()
}

/// Whether the block that holds `address` is in the thread cache, in a bin or in the top. The fast bins are not seen.
pub fn is_free(base: u64, length: u64, bytes: &[u8], address: u64) -> bool {
    const MAX_CACHED: usize = 16;
    let at = |address: u64| word(bytes, address.checked_sub(base)? as usize);
    let Some(block) = block_around(base, bytes, address) else { return false };
    // Since glibc 2.32 a link is mixed with its own address.
    let next =
        |&cached: &u64| at(cached).map(|link| if at(link).is_some() { link } else { link ^ (cached >> 12) });
    let is_cached = |(_, head): (u64, u64)| {
        std::iter::successors(Some(head), next).take(MAX_CACHED).any(|it| it == block)
    };
    let following = block - 8 + at(block - 8).map_or(0, |size| size & !FLAGS);
    free_lists(base, bytes).into_iter().any(is_cached)
        || following > base + length
        || at(following).is_some_and(|header| header & PREVIOUS_IN_USE == 0)
}

/// `bytes` is the start of a heap mapping of `length` bytes at `base`.
pub fn find_damage(base: u64, length: u64, bytes: &[u8]) -> Option<Damage> {
    let word = |at: usize| word(bytes, at);
    let mut at = first_header(bytes)?;
    let mut previous: Option<(usize, u64)> = None;
    loop {
        let value = word(at)?;
        let size = value & !FLAGS;
        let end = ((at - WORD) as u64).saturating_add(size);
        // A free chunk repeats its size just before the next header.
        let agrees =
            value & PREVIOUS_IN_USE != 0 || previous.is_none_or(|(_, size)| word(at - WORD) == Some(size));
        if size < MIN_CHUNK || !size.is_multiple_of(16) || value & IS_MMAPPED != 0 || end > length || !agrees
        {
            let (header, size) = previous?;
            let (block, block_size) = (base + (header + WORD) as u64, size - WORD as u64);
            return Some(Damage { header: base + at as u64, value, block, block_size });
        }
        if end == length {
            return None;
        }
        previous = Some((at, size));
        at += size as usize;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn heap(headers: &[(usize, u64)]) -> Vec<u8> {
        let mut bytes = vec![0; 0x1000];
        for (at, value) in [(8, 0x291), (0x298, 0x21), (0x2b8, 0x31), (0x2e8, 0xd21)].iter().chain(headers) {
            bytes[*at..at + 8].copy_from_slice(&value.to_le_bytes());
        }
        bytes
    }

    #[test]
    fn a_whole_heap_has_no_damage() {
        assert_eq!(find_damage(0x5000, 0x1000, &heap(&[])), None);
        assert_eq!(find_damage(0x5000, 0x1000, &heap(&[])[..0x2c0]), None);
    }

    #[test]
    fn a_block_is_free_in_the_thread_cache_in_a_bin_and_in_the_top() {
        let is_free = |headers, address| is_free(0x5000, 0x1000, &heap(headers), address);
        assert!(!is_free(&[], 0x52a8) && is_free(&[], 0x5400));
        assert!(is_free(&[(0x90, 0x52a0)], 0x52a8) && is_free(&[(0x2b8, 0x30)], 0x52a8));
    }

    #[test]
    fn a_cache_that_came_late_is_found_behind_a_block_of_its_size() {
        let mut bytes = vec![0; 0x1000];
        for (at, value) in [(8, 0x21), (0x28, 0x301), (0x328, 0x301), (0x3c8, 0x5010), (0x628, 0x9e1_u64)] {
            bytes[at..at + 8].copy_from_slice(&value.to_le_bytes());
        }
        (0..76).for_each(|list| bytes[0x330 + 2 * list] = if list == 0 { 15 } else { 16 });
        assert_eq!(free_lists(0x5000, &bytes), [(0x53c8, 0x5010)]);
        assert_eq!(find_damage(0x5000, 0x1000, &bytes), None);
        bytes[0x28] = 0x48;
        assert_eq!(find_damage(0x5000, 0x1000, &bytes).map(|damage| damage.block), Some(0x5010));
    }

    #[test]
    fn an_overrun_is_laid_at_the_block_before_it() {
        for value in [0x4141_4141_4141_4141, 0, 0x30] {
            let damage = find_damage(0x5000, 0x1000, &heap(&[(0x2b8, value)]));
            assert_eq!(damage, Some(Damage { header: 0x52b8, value, block: 0x52a0, block_size: 24 }));
        }
    }
}
