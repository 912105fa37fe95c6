//! A binary's call frame information: for each address, where the caller's registers are.

use std::ops::Range;

use anyhow::Result;
use gimli::{
    BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, EndianSlice, LittleEndian, Register, RegisterRule,
    UnwindContext, UnwindExpression, UnwindSection, Vendor,
};
use object::{Architecture, Object, ObjectSection};

use crate::perf::symbols::{Binary, section};

type Reader<'a> = EndianSlice<'a, LittleEndian>;

pub(super) struct Rules {
    pub function: Range<u64>,
    /// The caller's stack pointer.
    pub base: CfaRule<usize>,
    pub registers: Vec<(Register, RegisterRule<usize>)>,
    pub return_address: Register,
    /// The caller was interrupted, and made no call.
    pub is_signal_frame: bool,
    table: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    EhFrame,
    DebugFrame,
}

struct Table {
    kind: Kind,
    bytes: Vec<u8>,
    bases: BaseAddresses,
    vendor: Vendor,
    /// The code of each entry and its offset, in the order of the code.
    entries: Vec<(Range<u64>, usize)>,
}

pub(super) struct CallFrames(Vec<Table>);

impl CallFrames {
    pub fn of(binary: &Binary) -> Result<Self> {
        let (elf, debug) = (binary.elf()?, binary.debug_elf()?);
        let address = |name| elf.section_by_name(name).map_or(0, |section| section.address());
        let bases = BaseAddresses::default().set_eh_frame(address(".eh_frame")).set_text(address(".text"));
        let vendor =
            if elf.architecture() == Architecture::Aarch64 { Vendor::AArch64 } else { Vendor::Default };
        let sections = [
            (Kind::EhFrame, section(&elf, ".eh_frame")?),
            (Kind::DebugFrame, section(&debug, ".debug_frame")?),
        ];
        let tables = sections.map(|(kind, bytes)| {
            let table =
                Table { kind, bytes: bytes.into(), bases: bases.clone(), vendor, entries: Vec::new() };
            let entries = match kind {
                Kind::EhFrame => table.index(&table.eh_frame()),
                Kind::DebugFrame => table.index(&table.debug_frame()),
            };
            Table { entries, ..table }
        });
        Ok(Self(tables.into()))
    }

    pub fn at(&self, address: u64) -> Option<Rules> {
        self.0.iter().enumerate().find_map(|(number, table)| match table.kind {
            Kind::EhFrame => table.rules(&table.eh_frame(), address, number),
            Kind::DebugFrame => table.rules(&table.debug_frame(), address, number),
        })
    }

    pub fn expression(
        &self,
        rules: &Rules,
        at: UnwindExpression<usize>,
    ) -> Option<gimli::Expression<Reader<'_>>> {
        let bytes = self.0[rules.table].bytes.get(at.offset..)?.get(..at.length)?;
        Some(gimli::Expression(EndianSlice::new(bytes, LittleEndian)))
    }
}

impl Table {
    fn eh_frame(&self) -> EhFrame<Reader<'_>> {
        let mut section = EhFrame::new(&self.bytes, LittleEndian);
        section.set_address_size(8);
        section.set_vendor(self.vendor);
        section
    }

    fn debug_frame(&self) -> DebugFrame<Reader<'_>> {
        let mut section = DebugFrame::new(&self.bytes, LittleEndian);
        section.set_address_size(8);
        section.set_vendor(self.vendor);
        section
    }

    fn index<'a, S: UnwindSection<Reader<'a>>>(&self, section: &S) -> Vec<(Range<u64>, usize)> {
        let (mut all, mut entries) = (section.entries(&self.bases), Vec::new());
        while let Ok(Some(entry)) = all.next() {
            if let CieOrFde::Fde(partial) = entry
                && let Ok(entry) = partial.parse(S::cie_from_offset)
            {
                entries.push((entry.initial_address()..entry.end_address(), entry.offset()));
            }
        }
        entries.sort_by_key(|(code, _)| code.start);
        entries
    }

    fn rules<'a, S: UnwindSection<Reader<'a>>>(
        &self,
        section: &S,
        address: u64,
        table: usize,
    ) -> Option<Rules> {
        let before = &self.entries[..self.entries.partition_point(|(code, _)| code.start <= address)];
        let (function, offset) = before.last().filter(|(code, _)| code.contains(&address))?.clone();
        let entry = section.fde_from_offset(&self.bases, offset.into(), S::cie_from_offset).ok()?;
        let mut context = UnwindContext::new();
        let row = entry.unwind_info_for_address(section, &self.bases, &mut context, address).ok()?;
        Some(Rules {
            function,
            base: row.cfa().clone(),
            registers: row.registers().cloned().collect(),
            return_address: entry.cie().return_address_register(),
            is_signal_frame: entry.is_signal_trampoline(),
            table,
        })
    }
}
