//! Tells two builds of a program apart by the start of their ELF files, which a core holds too.

/// The headers and the notes lie within this.
pub const HEAD_BYTES: usize = 4096;

fn build_id(head: &[u8]) -> Option<&[u8]> {
    // The type of the note, and its owner. The length of the id stands before them.
    let at = memchr::memmem::find(head, b"\x03\0\0\0GNU\0")?;
    let length = u32::from_le_bytes(*head.get(at.checked_sub(4)?..)?.first_chunk()?);
    head.get(at + 8..)?.get(..length as usize)
}

/// False also when one of them is not at hand.
pub fn are_other_builds(one: &[u8], other: &[u8]) -> bool {
    // Stripping changes the file's own header, and not the program headers that follow it.
    let layout = |head| <[u8]>::get(head, 64..288).filter(|_| head.starts_with(b"\x7fELF"));
    match build_id(one).zip(build_id(other)) {
        Some((one, other)) => one != other,
        None => layout(one).zip(layout(other)).is_some_and(|(one, other)| one != other),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_build_id_decides_and_the_layout_stands_in_for_it() {
        let head = |id: &[u8], size: u8| [b"\x7fELF", &[size; 300][..], id].concat();
        let (a, b) = (b"\x02\0\0\0\x03\0\0\0GNU\0aa", b"\x02\0\0\0\x03\0\0\0GNU\0bb");
        assert!(are_other_builds(&head(a, 1), &head(b, 1)) && !are_other_builds(&head(a, 1), &head(a, 2)));
        assert!(are_other_builds(&head(b"", 1), &head(b"", 2)) && !are_other_builds(&head(b"", 1), b""));
    }
}
