//! Just enough of ELF to turn an offset in a file into the address that its debug info uses.

/// Enough for the program headers, which linkers put first.
pub(super) const HEAD_BYTES: usize = 4096;
const PT_LOAD: u64 = 1;

#[derive(Debug, PartialEq)]
pub(super) struct Segment {
    offset: u64,
    address: u64,
    size: u64,
}

/// Of any word size and byte order, since the target may differ from the host.
pub(super) fn segments(head: &[u8]) -> Option<Vec<Segment>> {
    let [0x7f, b'E', b'L', b'F', class, order, ..] = *head else { return None };
    let read = |at: usize, size: usize| {
        let bytes = head.get(at..at.checked_add(size)?)?.iter();
        let push = |value: u64, &byte: &u8| value << 8 | u64::from(byte);
        Some(if order == 2 { bytes.fold(0, push) } else { bytes.rev().fold(0, push) })
    };
    let word = if class == 2 { 8 } else { 4 };
    let (table, stride, count) = (read(24 + word, word)?, read(30 + 3 * word, 2)?, read(32 + 3 * word, 2)?);
    let entries = (0..count).filter_map(|index| usize::try_from(table.checked_add(index * stride)?).ok());
    let segment = |at: usize| {
        let field = |index: usize| read(at + index * word, word);
        read(at, 4).filter(|&kind| kind == PT_LOAD)?;
        Some(Segment { offset: field(1)?, address: field(2)?, size: field(4)? })
    };
    Some(entries.filter_map(segment).collect())
}

pub(super) fn address_of(segments: &[Segment], offset: u64) -> Option<u64> {
    segments.iter().find_map(|segment| {
        segment.address.checked_add(offset.checked_sub(segment.offset).filter(|&into| into < segment.size)?)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_32_bit_big_endian_file_is_read() {
        let mut head = b"\x7fELF\x01\x02".to_vec();
        head.resize(52, 0);
        (head[31], head[43], head[45]) = (52, 32, 1);
        head.extend(
            [1, 0x1000, 0x40_1000, 0x40_1000, 0x200, 0x200, 5, 0x1000].map(u32::to_be_bytes).concat(),
        );
        let found = segments(&head).unwrap();
        assert_eq!([0x1010, 0x1200].map(|offset| address_of(&found, offset)), [Some(0x40_1010), None]);
        assert_eq!(segments(&head[..40]), None);
    }
}
