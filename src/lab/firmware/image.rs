//! What an ELF file holds: its architecture, sections and symbols.

use anyhow::{Context, Result};
use object::{Object, ObjectSection, ObjectSymbol, SectionFlags, SymbolKind, elf};
use serde::Serialize;

use super::symbols::{Kind, Symbol, Symbols};
use crate::gdb::Architecture;
use crate::profile::symbol::demangle;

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
