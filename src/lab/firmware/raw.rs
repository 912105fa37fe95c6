//! A raw image: memory as it is loaded, with no header to say where.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use object::elf;

use super::layout::sign_extended;
use super::symbols::{Kind, Symbol, Symbols};
use crate::gdb::Architecture;

/// An ELF file of one section, which begins with its entry point, for gdb and QEMU to load.
pub fn as_elf(image: &[u8], address: u64, architecture: Architecture) -> Result<Vec<u8>> {
    let (word, size) = (if architecture.is_64_bit { 8 } else { 4 }, image.len() as u64);
    let end = address.checked_add(size).filter(|end| word == 8 || *end <= 1 << 32);
    ensure!(size > 0, "it is empty");
    ensure!(end.is_some(), "at {address:#x} it does not fit into the addresses of {}", architecture.name());
    let names = b"\0.image\0.shstrtab\0";
    let (header_size, segment_size, section_size) = if word == 8 { (64, 56, 64) } else { (52, 32, 40) };
    let sections_at = header_size + segment_size;
    let names_at = sections_at + 3 * section_size;
    let image_at = names_at + names.len() as u64;

    let mut file = vec![0x7f, b'E', b'L', b'F', word as u8 / 4, 1, 1];
    file.resize(16, 0);
    let mut put = |fields: &[(u64, usize)]| {
        fields.iter().for_each(|(value, width)| file.extend(&value.to_le_bytes()[..*width]));
    };
    put(&[(elf::ET_EXEC.into(), 2), (architecture.machine.into(), 2), (1, 4)]);
    put(&[(address, word), (header_size, word), (sections_at, word), (0, 4)]);
    put(&[header_size, segment_size, 1, section_size, 3, 2].map(|value| (value, 2)));
    // The segment's flags come second in a 64-bit file, and next to last in a 32-bit one.
    let (flags, early) = (u64::from(elf::PF_R | elf::PF_W | elf::PF_X), word - 4);
    put(&[(elf::PT_LOAD.into(), 4), (flags, early)]);
    put(&[image_at, address, address, size, size].map(|value| (value, word)));
    put(&[(flags, 4 - early), (1, word)]);
    let mut section = |name, kind: u32, flags: u32, address, at, size| {
        put(&[(name, 4), (kind.into(), 4), (flags.into(), word), (address, word), (at, word), (size, word)]);
        put(&[(0, 8), (0, word), (0, word)]);
    };
    section(0, elf::SHT_NULL, 0, 0, 0, 0);
    section(
        1,
        elf::SHT_PROGBITS,
        elf::SHF_ALLOC | elf::SHF_WRITE | elf::SHF_EXECINSTR,
        address,
        image_at,
        size,
    );
    section(8, elf::SHT_STRTAB, 0, 0, names_at, names.len() as u64);
    Ok([&file, &names[..], image].concat())
}

/// The places that RISC-V code calls by `jal` or by `auipc` and `jalr`. One that is only called through a pointer
/// is not among them.
pub fn called_functions(image: &[u8], address: u64) -> Symbols {
    let word_at = |at: usize| Some(u64::from(u32::from_le_bytes(*image.get(at..)?.first_chunk()?)));
    let (mut called, mut at) = (BTreeSet::from([0]), 0);
    while let Some(word) = word_at(at) {
        let next = word_at(at + 4).unwrap_or(0);
        let distance = match word & 0xfff {
            0xef => {
                let bits =
                    word >> 31 << 20 | word & 0xf_f000 | (word >> 20 & 1) << 11 | (word >> 21 & 0x3ff) << 1;
                Some(sign_extended(bits, 21))
            }
            0x97 if next & 0xf_ffff == 0x80e7 => {
                Some(sign_extended(word & 0xffff_f000, 32) + sign_extended(next >> 20, 12))
            }
            _ => None,
        };
        called.extend(
            distance.and_then(|it| (at as u64).checked_add_signed(it)).filter(|&to| to < image.len() as u64),
        );
        at += if word & 3 == 3 { 4 } else { 2 };
    }
    let symbol = |offset: u64| {
        let address = address.wrapping_add(offset);
        Symbol { name: format!("sub_{address:x}"), address, kind: Kind::Function, size: 0 }
    };
    Symbols::new(called.into_iter().map(symbol).collect())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;
    use crate::lab::firmware::image::Image;
    use crate::lab::firmware::service::Service;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_damaged_file_gives_an_error_or_code_that_holds_its_entry(damage in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..12)) {
            let mut file = as_elf(&[0x13; 40], 0x8000_0000, Architecture::named("riscv64").unwrap()).unwrap();
            for (at, byte) in damage {
                *at.get_mut(&mut file) = byte;
            }
            let _ = Image::parse(&file);
            prop_assert_eq!(called_functions(&file, 0x1000).all()[0].address, 0x1000);
            if let Ok(service) = Service::parse(&file, None) {
                prop_assert!(service.entry < service.bytes.len() as u64);
            }
        }
    }

    #[test]
    fn a_wrapped_image_reads_back_in_either_word_size() {
        for name in ["riscv32", "riscv64"] {
            let architecture = Architecture::named(name).unwrap();
            let image = Image::parse(&as_elf(&[1; 10], 0x8000_0000, architecture).unwrap()).unwrap();
            let section = &image.sections[0];
            assert_eq!((image.architecture, image.entry), (architecture, 0x8000_0000));
            assert_eq!((&*section.name, section.address, section.size), (".image", 0x8000_0000, 10));
            assert!(as_elf(&[1; 10], u64::MAX - 4, architecture).is_err());
        }
    }
}
