//! Registers, instructions and bytes.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};

use super::changes::Changes;
use crate::bus::Scope;
use crate::gdb::classify::is_pure;
use crate::gdb::mi::{
    AddressIn, Disassemble, Instruction, ReadMemory, RegisterNames, RegisterValue, RegisterValues, Request,
};
use crate::gdb::{Debugger, frames};
use crate::program::code::Line;
use crate::protocol::inspect::{Inspected, Listing, ListingRow, MemoryPage, Register};
use crate::text::shorten;

const MAX_REGISTER_BYTES: usize = 600;
const MAX_PAGE_BYTES: u64 = 16 * 1024;
const MAX_LINE_BYTES: usize = 300;
/// A listing begins with its function unless that is further back than this.
const BYTES_BEFORE: u64 = 1024;
/// Near the end of a mapping, the longer ones cannot be read.
const BYTES_AFTER: [u64; 3] = [768, 64, 1];

/// What is known of one process's registers.
#[derive(Default)]
pub(super) struct Registers {
    names: Vec<String>,
    general: Vec<usize>,
    changes: Changes<usize, String>,
}

impl Registers {
    pub async fn fetch(
        &mut self,
        gdb: &Debugger,
        all: bool,
        stop: u64,
        scope: &Scope,
    ) -> Result<Vec<Register>> {
        if self.names.is_empty() {
            // MI does not tell which are the general ones.
            let general = gdb.console("info registers", scope).await?;
            self.names = gdb.request(RegisterNames, scope).await?;
            let number =
                |line: &str| self.names.iter().position(|it| line.split_once(' ').unzip().0 == Some(it));
            self.general = general.lines().filter_map(number).collect();
        }
        let numbers = if all { Vec::new() } else { self.general.clone() };
        let formats = [RegisterValues::Hex(numbers.clone()), RegisterValues::Natural(numbers)];
        let [hex, natural] = gdb.batch(formats.map(Request::with_users_styles), scope).await?;
        let register = |(hex, natural): (RegisterValue, RegisterValue)| {
            Some(Register {
                name: self.names.get(hex.number)?.clone(),
                natural: shorten(&natural.text, MAX_REGISTER_BYTES),
                is_changed: self.changes.note(stop, hex.number, hex.text.clone()),
                // A vector register is a union, which is enough to see once.
                hex: if hex.text.starts_with('{') { String::new() } else { hex.text },
            })
        };
        Ok(hex?.into_iter().zip(natural?).filter_map(register).collect())
    }
}

/// An instruction shortly before `anchor`. They differ in length, so it has to be a known one.
async fn start_before(gdb: &Debugger, anchor: u64, scope: &Scope) -> Option<u64> {
    let there =
        gdb.request(Disassemble(anchor..anchor.saturating_add(1)).with_users_styles(), scope).await.ok()?;
    let (_, offset) = there.into_iter().next()?.function?;
    if offset <= BYTES_BEFORE {
        return anchor.checked_sub(offset);
    }
    let line =
        gdb.console(&format!("info line *{:#x}", anchor.checked_sub(BYTES_BEFORE / 4)?), scope).await.ok()?;
    let start = line.split_once("starts at address 0x")?.1.split(' ').next()?;
    u64::from_str_radix(start, 16).ok().filter(|start| anchor.abs_diff(*start) <= 4 * BYTES_BEFORE)
}

pub(super) async fn listing(gdb: &Debugger, anchor: u64, scope: &Scope) -> Result<Listing> {
    let start = start_before(gdb, anchor, scope).await.unwrap_or(anchor);
    let mut failure = None;
    for after in BYTES_AFTER {
        match gdb.batch(Disassemble(start..anchor.saturating_add(after)).with_users_styles(), scope).await? {
            Ok(code) => {
                return Ok(Listing { anchor, rows: listing_rows(gdb, code, scope).await, failure: None });
            }
            Err(refusal) => failure = Some(refusal.message),
        }
    }
    Ok(Listing { anchor, rows: Vec::new(), failure })
}

async fn listing_rows(gdb: &Debugger, code: Vec<Instruction>, scope: &Scope) -> Vec<ListingRow> {
    let (mut rows, mut last_function) = (Vec::new(), String::new());
    for Instruction { address, text, function, line, starts_line, .. } in code {
        let (name, _) = function.unwrap_or_default();
        if name != last_function && !name.is_empty() {
            rows.push(ListingRow::Function(shorten(&frames::short_function(&name), MAX_LINE_BYTES)));
        }
        last_function = name;
        if let Some(Line { file, number: line }) = line.filter(|_| starts_line)
            && let Ok(source) = gdb.source(&file, scope).await
        {
            let text = shorten(source.line(line).unwrap_or_default().trim(), MAX_LINE_BYTES);
            rows.push(ListingRow::Source { file: file.to_string(), line, text });
        }
        rows.push(ListingRow::Instruction { address, text: shorten(&text, MAX_LINE_BYTES) });
    }
    rows
}

pub(super) async fn memory_page(
    gdb: &Debugger,
    range: &Range<u64>,
    mut has_changed: impl FnMut(u64, Option<u8>) -> bool,
    scope: &Scope,
) -> Result<MemoryPage> {
    let (start, length) = (range.start, range.end.saturating_sub(range.start).min(MAX_PAGE_BYTES));
    let mut bytes = vec![None; length as usize];
    for (address, block) in
        gdb.batch(ReadMemory { address: start, length }, scope).await?.unwrap_or_default().0
    {
        let places = bytes.iter_mut().skip(address.wrapping_sub(start) as usize);
        places.zip(block).for_each(|(place, byte)| *place = Some(byte));
    }
    let changed =
        (0..length as u32).filter(|&at| has_changed(start + u64::from(at), bytes[at as usize])).collect();
    let hex = bytes.iter().map(|byte| byte.map_or("??".into(), |byte| format!("{byte:02x}"))).collect();
    Ok(MemoryPage { start, hex, changed })
}

/// A pointer or a number is the address. Anything else stands for its own.
async fn address_of(gdb: &Debugger, expression: &str, scope: &Scope) -> Result<u64> {
    anyhow::ensure!(
        is_pure(expression),
        "`{expression}` assigns or calls. Give an address, a pointer or a variable."
    );
    let language = gdb.expression_language(scope).await;
    let readings = [expression.into(), format!("&({expression})")];
    let [held, own] =
        gdb.batch(readings.map(|it| AddressIn(it).language(language).with_users_styles()), scope).await?;
    Ok(held.or_else(|refusal| own.map_err(|_| refusal))?)
}

/// The memory pane has been given an address, or is about to be.
#[derive(Default)]
struct HasExamined(AtomicBool);

pub(super) async fn examine(gdb: &Debugger, label: String, expression: &str, scope: &Scope) -> Result<()> {
    let has_examined = gdb.extension::<HasExamined>();
    let had_examined = has_examined.0.swap(true, Ordering::Relaxed);
    let address = address_of(gdb, expression, scope).await.inspect_err(|_| {
        has_examined.0.store(had_examined, Ordering::Relaxed);
        gdb.invalidate();
    });
    let address = address.with_context(|| format!("Cannot show the memory at {label}"))?;
    gdb.echo(&format!("x/64xb {address:#x}"), scope);
    gdb.emit(Inspected::Examined { label, address });
    Ok(())
}

/// The top of the stack, unless the person has chosen something.
pub(super) async fn examine_by_default(gdb: &Debugger, scope: &Scope) -> Result<Option<Inspected>> {
    let address = address_of(gdb, "$sp", scope).await?;
    let is_unchosen = !gdb.extension::<HasExamined>().0.load(Ordering::Relaxed);
    Ok(is_unchosen.then(|| Inspected::Examined { label: "$sp".into(), address }))
}
