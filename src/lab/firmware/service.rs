//! Position-independent code, as the bytes to load.

use anyhow::{Context, Result, bail, ensure};
use object::{
    Object, ObjectKind, ObjectSection, ObjectSymbol, Relocation, RelocationFlags, RelocationKind,
    SectionKind, elf,
};

use super::image::{self};
use crate::gdb::Architecture;

pub const MAX_BYTES: u64 = 1 << 20;
const REMEDY: &str = "Link it with -static -nostdlib, compile it with -mcmodel=medany -fno-jump-tables on RISC-V, and \
                      keep addresses out of its initialised data";

pub struct Service {
    pub architecture: Architecture,
    pub bytes: Vec<u8>,
    /// From its start.
    pub entry: u64,
    /// That its start must have.
    pub alignment: u64,
    /// It was linked for one address, and the linker's records, which would show a use of that, were dropped.
    pub is_unchecked: bool,
}

impl Service {
    /// `entry` is a function to call in place of the file's entry point.
    pub fn parse(bytes: &[u8], entry: Option<&str>) -> Result<Self> {
        let (file, architecture) = image::open(bytes)?;
        let is_loaded = |section: &object::Section| {
            let is_for_loader = [".got", ".interp", ".eh_frame"]
                .iter()
                .any(|it| section.name().is_ok_and(|name| name.starts_with(it)));
            let holds_content =
                !matches!(section.kind(), SectionKind::Metadata | SectionKind::Note | SectionKind::Elf(_));
            image::has_flag(section, elf::SHF_ALLOC) && section.size() > 0 && holds_content && !is_for_loader
        };
        let sections: Vec<_> = file.sections().filter(is_loaded).collect();
        let is_linked = file.kind() != ObjectKind::Relocatable;
        let kept = sections.iter().flat_map(ObjectSection::relocations);
        let unresolved = kept.filter(|(_, it)| !is_linked || !is_relative(it, architecture));
        let left: Vec<u64> =
            file.dynamic_relocations().into_iter().flatten().chain(unresolved).map(|(at, _)| at).collect();
        if let Some(first) = left.first() {
            bail!(
                "it has relocations ({}, the first at {first:#x}), so it would not run where it is put. {REMEDY}",
                left.len()
            );
        }
        ensure!(file.section_by_name(".relr.dyn").is_none(), "it has relocations, in .relr.dyn. {REMEDY}");
        ensure!(is_linked, "it is an object file. {REMEDY}");

        let alignment = sections.iter().map(ObjectSection::align).max().context("it has no code")?.max(1);
        let start = sections.iter().map(ObjectSection::address).min().unwrap_or(0) / alignment * alignment;
        let size =
            sections.iter().map(|it| it.address().saturating_add(it.size()) - start).max().unwrap_or(0);
        ensure!(size <= MAX_BYTES, "its sections span {size} bytes, and the limit is 1 MiB");
        let mut loaded = vec![0; size as usize];
        for section in &sections {
            let data = section.data().ok().context("it is damaged or cut short")?;
            loaded
                .iter_mut()
                .skip((section.address() - start) as usize)
                .zip(data)
                .for_each(|(to, from)| *to = *from);
        }
        let named = |name| file.symbol_by_name(name).with_context(|| format!("it has no function `{name}`"));
        let entry = entry.map(named).transpose()?.map_or(file.entry(), |symbol| symbol.address());
        let entry = entry.checked_sub(start).filter(|&entry| entry < size);
        let has_records = file.sections().any(|section| section.relocations().next().is_some());
        Ok(Self {
            architecture,
            bytes: loaded,
            entry: entry.context("its entry point is outside its code. Name the function with --entry")?,
            alignment,
            is_unchecked: file.kind() == ObjectKind::Executable && !has_records,
        })
    }
}

/// A distance within the code, which holds wherever it is loaded. `ld --emit-relocs` keeps these too.
fn is_relative(relocation: &Relocation, architecture: Architecture) -> bool {
    match relocation.flags() {
        RelocationFlags::Elf { r_type } if architecture.is_riscv() => matches!(
            r_type,
            elf::R_RISCV_NONE
                | elf::R_RISCV_BRANCH..=elf::R_RISCV_CALL_PLT
                | elf::R_RISCV_PCREL_HI20..=elf::R_RISCV_PCREL_LO12_S
                | elf::R_RISCV_ADD8..=elf::R_RISCV_SUB64
                | elf::R_RISCV_ALIGN..=elf::R_RISCV_RVC_JUMP
                | elf::R_RISCV_RELAX..=elf::R_RISCV_32_PCREL
        ),
        _ => matches!(relocation.kind(), RelocationKind::Relative | RelocationKind::PltRelative),
    }
}
