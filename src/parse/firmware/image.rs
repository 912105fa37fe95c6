//! What an ELF file holds: its architecture, sections and symbols.

use anyhow::{Context, Result};
use object::{Object, ObjectSection, ObjectSymbol, SectionFlags, SymbolKind, elf};
use serde::Serialize;

use super::symbols::{Kind, Symbol, Symbols};
use crate::profile::symbol::demangle;

/// Enough for `Architecture::of`.
pub const HEAD_BYTES: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Architecture {
    /// ELF's number for it.
    pub machine: u16,
    pub is_64_bit: bool,
    pub is_big_endian: bool,
}

/// Each with its name, and the starts of the names of its cross gdbs.
const KNOWN: &[(u16, bool, &str, &[&str])] = &[
    (elf::EM_RISCV, true, "riscv64", &["riscv64-unknown-elf", "riscv64-elf", "riscv-none-elf"]),
    (
        elf::EM_RISCV,
        false,
        "riscv32",
        &["riscv32-unknown-elf", "riscv32-esp-elf", "riscv64-unknown-elf", "riscv-none-elf"],
    ),
    (elf::EM_ARM, false, "arm", &["arm-none-eabi", "arm-linux-gnueabihf"]),
    (elf::EM_AARCH64, true, "aarch64", &["aarch64-none-elf", "aarch64-linux-gnu"]),
    (elf::EM_XTENSA, false, "xtensa", &["xtensa-esp32-elf", "xtensa-esp-elf"]),
    (elf::EM_AVR, false, "avr", &["avr"]),
    (elf::EM_MIPS, false, "mips", &["mips-elf"]),
    (elf::EM_X86_64, true, "x86_64", &[]),
    (elf::EM_386, false, "i386", &[]),
];

impl Architecture {
    /// `None` unless `head` is the start of an ELF file.
    pub fn of(head: &[u8]) -> Option<Self> {
        let [0x7f, b'E', b'L', b'F', class, order, .., low, high] = *head.first_chunk::<HEAD_BYTES>()? else {
            return None;
        };
        let machine =
            if order == 2 { u16::from_be_bytes([low, high]) } else { u16::from_le_bytes([low, high]) };
        Some(Self { machine, is_64_bit: class == 2, is_big_endian: order == 2 })
    }

    pub fn named(name: &str) -> Result<Self, String> {
        match KNOWN.iter().find(|known| known.2 == name) {
            Some(&(machine, is_64_bit, ..)) => Ok(Self { machine, is_64_bit, is_big_endian: false }),
            None => {
                Err(format!("use one of {}", Vec::from_iter(KNOWN.iter().map(|known| known.2)).join(", ")))
            }
        }
    }

    fn known(self) -> Option<(&'static str, &'static [&'static str])> {
        KNOWN.iter().find(|it| (it.0, it.1) == (self.machine, self.is_64_bit)).map(|it| (it.2, it.3))
    }

    pub fn name(self) -> String {
        self.known().map_or_else(|| format!("ELF machine {}", self.machine), |(name, _)| name.into())
    }

    pub fn is_riscv(self) -> bool {
        self.machine == elf::EM_RISCV
    }

    /// The gdbs that may know it, best first. A cross gdb often lacks Python, so it comes second where it can.
    pub fn debuggers(self) -> Vec<String> {
        let cross = self.known().map_or(&[][..], |(_, prefixes)| prefixes).iter();
        let mut names: Vec<_> = cross.map(|prefix| format!("{prefix}-gdb")).collect();
        // Each Xtensa core has registers of its own, which only its maker's gdb knows.
        names.insert(if self.machine == elf::EM_XTENSA { names.len() } else { 0 }, "gdb-multiarch".into());
        names.push("gdb".into());
        names
    }
}

pub struct Image {
    pub architecture: Architecture,
    pub entry: u64,
    pub sections: Vec<Section>,
    pub symbols: Symbols,
    pub has_debug_info: bool,
    /// It needs a loader, as a Linux program does.
    pub is_hosted: bool,
}

/// One that takes memory on the target.
#[derive(Serialize)]
pub struct Section {
    pub name: String,
    pub address: u64,
    pub size: u64,
    /// Such as `r-x`.
    pub access: String,
}

pub(super) fn open(bytes: &[u8]) -> Result<(object::File<'_>, Architecture)> {
    let architecture = Architecture::of(bytes).context("it is not an ELF file")?;
    let file =
        object::File::parse(bytes).map_err(|error| anyhow::anyhow!("it is damaged or cut short: {error}"))?;
    Ok((file, architecture))
}

pub(super) fn has_flag(section: &object::Section, flag: u32) -> bool {
    matches!(section.flags(), SectionFlags::Elf { sh_flags } if sh_flags & u64::from(flag) != 0)
}

impl Image {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let (file, architecture) = open(bytes)?;
        let section = |section: object::Section| {
            let letter = |flag, letter| if has_flag(&section, flag) { letter } else { '-' };
            Section {
                name: section.name().unwrap_or_default().into(),
                address: section.address(),
                size: section.size(),
                access: format!("r{}{}", letter(elf::SHF_WRITE, 'w'), letter(elf::SHF_EXECINSTR, 'x')),
            }
        };
        let symbol = |symbol: object::Symbol| {
            let name = symbol.name().ok().filter(|name| is_own_name(name))?;
            symbol.section_index()?;
            let kind = match symbol.kind() {
                SymbolKind::Text => Kind::Function,
                SymbolKind::Data => Kind::Data,
                SymbolKind::Unknown | SymbolKind::Label => Kind::Label,
                _ => return None,
            };
            let is_thumb = kind == Kind::Function && architecture.machine == elf::EM_ARM;
            let address = symbol.address() & !u64::from(is_thumb);
            Some(Symbol { name: demangle(name.into()), address, kind, size: symbol.size() })
        };
        let has = |name| file.section_by_name(name).is_some();
        Ok(Self {
            architecture,
            entry: file.entry(),
            sections: file
                .sections()
                .filter(|it| has_flag(it, elf::SHF_ALLOC) && it.size() > 0)
                .map(section)
                .collect(),
            symbols: Symbols::new(file.symbols().chain(file.dynamic_symbols()).filter_map(symbol).collect()),
            has_debug_info: has(".debug_info"),
            is_hosted: has(".interp") || has(".note.ABI-tag"),
        })
    }
}

/// Not one of the assembler's marks.
fn is_own_name(name: &str) -> bool {
    !name.is_empty() && !name.starts_with(".L") && !name.starts_with('$') && !name.contains(char::is_control)
}
