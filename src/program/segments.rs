//! The loadable segments of an ELF file or a core, of any word size and byte order.

use object::Endianness;
use object::elf::{FileHeader32, FileHeader64, PF_W, PT_LOAD};
use object::read::elf::{FileHeader, ProgramHeader};

pub struct Segment {
    pub offset: u64,
    pub address: u64,
    /// In the file.
    pub size: u64,
    pub is_writable: bool,
}

/// `head` is the start of the file, where linkers put the program headers.
pub fn segments(head: &[u8]) -> Option<Vec<Segment>> {
    read::<FileHeader64<_>>(head).or_else(|| read::<FileHeader32<_>>(head))
}

fn read<Header: FileHeader<Endian = Endianness>>(head: &[u8]) -> Option<Vec<Segment>> {
    let header = Header::parse(head).ok()?;
    let endian = header.endian().ok()?;
    let segment = |it: &Header::ProgramHeader| {
        let (offset, size) = it.file_range(endian);
        Segment {
            offset,
            size,
            address: it.p_vaddr(endian).into(),
            is_writable: it.p_flags(endian) & PF_W != 0,
        }
    };
    let all = header.program_headers(endian, head).ok()?;
    Some(all.iter().filter(|it| it.p_type(endian) == PT_LOAD).map(segment).collect())
}

impl Segment {
    /// Of the byte at `offset` in the file, if that is in this segment.
    pub fn address_of(&self, offset: u64) -> Option<u64> {
        self.address.checked_add(offset.checked_sub(self.offset).filter(|&into| into < self.size)?)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_32_bit_big_endian_file_is_read() {
        let mut head = b"\x7fELF\x01\x02\x01".to_vec();
        head.resize(52, 0);
        (head[31], head[43], head[45]) = (52, 32, 1);
        head.extend([1, 0x1000, 0x40_1000, 0, 0x200, 0x200, 5, 0x1000].map(u32::to_be_bytes).concat());
        let found = super::segments(&head).unwrap();
        assert_eq!([0x1010, 0x1200].map(|offset| found[0].address_of(offset)), [Some(0x40_1010), None]);
        assert!(super::segments(&head[..40]).is_none());
    }
}
