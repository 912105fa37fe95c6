//! Registers, instructions and bytes.

use std::ops::Range;
use std::sync::atomic::Ordering;

use anyhow::{Context, Result};

use super::fetcher::Fetcher;
use crate::bus::Scope;
use crate::gdb::classify::is_pure;
use crate::gdb::mi::is_refusal;
use crate::gdb::mi::{self, Value};
use crate::gdb::{Calls, Debugger, frames, shorten};
use crate::protocol::inspect::{Inspected, Listing, ListingRow, MemoryPage, Register};

const MAX_REGISTER_BYTES: usize = 600;
const MAX_PAGE_BYTES: u64 = 16 * 1024;
const MAX_LINE_BYTES: usize = 300;
/// A listing begins with its function unless that is further back than this.
const BYTES_BEFORE: u64 = 1024;
/// Near the end of a mapping, the longer ones cannot be read.
const BYTES_AFTER: [u64; 3] = [768, 64, 1];
/// Stepping this near to the end of a listing fetches another.
const MARGIN_INSTRUCTIONS: usize = 40;

impl Debugger {
    pub(super) async fn registers(
        &self,
        all: bool,
        kept: &mut Fetcher,
        scope: &Scope,
    ) -> Result<Vec<Register>> {
        if kept.register_names.is_empty() {
            // MI does not tell which are the general ones.
            let general = self.console("info registers", scope).await?;
            kept.general_registers =
                general.lines().filter_map(|line| Some(line.split_once(' ')?.0.into())).collect();
            let names = self.mi("-data-list-register-names", scope).await?.fields;
            kept.register_names =
                names["register-names"].items().iter().map(|name| name.str().into()).collect();
        }
        let number = |name| kept.register_names.iter().position(|known| known == name);
        let general = kept.general_registers.iter().filter(|_| !all).filter_map(number);
        let numbers: String = general.map(|number| format!(" {number}")).collect();
        let commands = ["x", "N"].map(|format| format!("-data-list-register-values {format}{numbers}"));
        let mut replies = self.mi_all(&commands, scope).await?.into_iter();
        let (hex, natural) = replies.next().zip(replies.next()).context("gdb gave no answer.")?;
        let (hex, natural) = (hex?.fields, natural?.fields);
        let pairs = hex["register-values"].items().iter().zip(natural["register-values"].items());
        let register = |(hex, natural): (&Value, &Value)| {
            let name = kept.register_names.get(hex["number"].number::<usize>()?)?.clone();
            let (hex, natural) = (hex["value"].str(), shorten(natural["value"].str(), MAX_REGISTER_BYTES));
            let is_changed = kept.values.note(kept.stop, format!("${name}"), hex.into());
            // A vector register is a union, which is enough to see once.
            let hex = if hex.starts_with('{') { String::new() } else { hex.into() };
            Some(Register { name, hex, natural, is_changed })
        };
        Ok(pairs.filter_map(register).collect())
    }

    async fn disassemble(&self, start: u64, end: u64, mode: u8, scope: &Scope) -> Result<Value> {
        Ok(self.mi(&format!("-data-disassemble -s {start:#x} -e {end:#x} -- {mode}"), scope).await?.fields)
    }

    /// An instruction shortly before `anchor`. They differ in length, so it has to be a known one.
    async fn start_before(&self, anchor: u64, scope: &Scope) -> Option<u64> {
        let there = self.disassemble(anchor, anchor.saturating_add(1), 0, scope).await.ok()?;
        let offset: u64 = there["asm_insns"].items().first()?["offset"].number()?;
        if offset <= BYTES_BEFORE {
            return anchor.checked_sub(offset);
        }
        let line = self
            .console(&format!("info line *{:#x}", anchor.checked_sub(BYTES_BEFORE / 4)?), scope)
            .await
            .ok()?;
        let start = line.split_once("starts at address 0x")?.1.split(' ').next()?;
        u64::from_str_radix(start, 16).ok().filter(|start| anchor.abs_diff(*start) <= 4 * BYTES_BEFORE)
    }

    pub(super) async fn listing(&self, anchor: u64, kept: &mut Fetcher, scope: &Scope) -> Result<Listing> {
        let start = self.start_before(anchor, scope).await.unwrap_or(anchor);
        let mut listing = Listing { anchor, ..Listing::default() };
        for after in BYTES_AFTER {
            match self.disassemble(start, anchor.saturating_add(after), 4, scope).await {
                Err(error) if is_refusal(&error) => {
                    listing.failure = Some(error.to_string());
                }
                fields => {
                    (listing.rows, listing.failure) = (self.listing_rows(&fields?, scope).await, None);
                    break;
                }
            }
        }
        kept.listed = listing.rows.iter().filter_map(ListingRow::address).collect();
        kept.listed.truncate(kept.listed.len().saturating_sub(MARGIN_INSTRUCTIONS));
        Ok(listing)
    }

    async fn listing_rows(&self, fields: &Value, scope: &Scope) -> Vec<ListingRow> {
        let (mut rows, mut function) = (Vec::new(), "");
        for group in fields["asm_insns"].items() {
            // Without line numbers, the instructions are not grouped.
            let is_bare = group["address"].is_present();
            let instructions =
                if is_bare { std::slice::from_ref(group) } else { group["line_asm_insn"].items() };
            for (index, instruction) in instructions.iter().enumerate() {
                let name = instruction["func-name"].str();
                if std::mem::replace(&mut function, name) != name && !name.is_empty() {
                    rows.push(ListingRow::Function(shorten(&frames::short_function(name), MAX_LINE_BYTES)));
                }
                if let (0, Some(file), Some(line)) = (index, group["fullname"].text(), group["line"].number())
                    && let Ok(source) = self.source(file, scope).await
                {
                    let text = shorten(source.line(line).unwrap_or_default().trim(), MAX_LINE_BYTES);
                    rows.push(ListingRow::Source { file: file.into(), line, text });
                }
                let text = shorten(instruction["inst"].str(), MAX_LINE_BYTES);
                rows.extend(
                    instruction["address"].address().map(|address| ListingRow::Instruction { address, text }),
                );
            }
        }
        rows
    }

    pub(super) async fn memory_page(
        &self,
        range: &Range<u64>,
        kept: &mut Fetcher,
        scope: &Scope,
    ) -> Result<MemoryPage> {
        let (start, length) = (range.start, range.end.saturating_sub(range.start).min(MAX_PAGE_BYTES));
        let blocks = match self.mi(&format!("-data-read-memory-bytes {start:#x} {length}"), scope).await {
            Err(error) if is_refusal(&error) => Value::Missing,
            reply => reply?.fields,
        };
        let mut digits = vec![*b"??"; length as usize];
        for block in blocks["memory"].items() {
            let offset = block["begin"].address().unwrap_or(start).wrapping_sub(start) as usize;
            let read = block["contents"].str().as_bytes().as_chunks::<2>().0;
            digits.iter_mut().skip(offset).zip(read).for_each(|(byte, read)| *byte = *read);
        }
        let is_changed = |at: &u32| kept.bytes.note(kept.stop, start + u64::from(*at), digits[*at as usize]);
        let changed = (0..length as u32).filter(is_changed).collect();
        Ok(MemoryPage { start, hex: String::from_utf8_lossy(digits.as_flattened()).into(), changed })
    }

    /// A pointer or a number is the address. Anything else stands for its own.
    pub(super) async fn address_of(&self, expression: &str, scope: &Scope) -> Result<u64> {
        anyhow::ensure!(
            is_pure(expression),
            "`{expression}` assigns or calls. Give an address, a pointer or a variable."
        );
        let (language, limit) =
            (self.language_option(scope).await, self.settings.gdb.timeouts.eval_seconds.0);
        let read = async |expression: &str| {
            let command = format!("-data-read-memory-bytes{language} -- {} 1", mi::quote(expression));
            let fields = self.mi_calling(&command, Calls::Forbidden, limit, scope).await?.fields;
            fields["memory"]
                .items()
                .first()
                .and_then(|block| block["begin"].address())
                .context("gdb gave no address.")
        };
        match read(expression).await {
            Err(error) => read(&format!("&({expression})")).await.map_err(|_| error),
            address => address,
        }
    }

    pub(super) async fn examine(&self, label: String, expression: &str, scope: &Scope) -> Result<()> {
        let had_examined = self.ide.has_examined.swap(true, Ordering::Relaxed);
        let address = self.address_of(expression, scope).await.inspect_err(|_| {
            self.ide.has_examined.store(had_examined, Ordering::Relaxed);
            self.invalidate();
        });
        let address = address.with_context(|| format!("Cannot show the memory at {label}"))?;
        self.echo(&format!("x/64xb {address:#x}"), scope);
        self.inspected(Inspected::Examined { label, address });
        Ok(())
    }

    /// The top of the stack, unless the person has chosen something.
    pub(super) async fn examine_by_default(&self, scope: &Scope) -> Result<Option<Inspected>> {
        let address = self.address_of("$sp", scope).await?;
        let is_unchosen = !self.ide.has_examined.load(Ordering::Relaxed);
        Ok(is_unchosen.then(|| Inspected::Examined { label: "$sp".into(), address }))
    }
}
