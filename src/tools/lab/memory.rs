//! Tools that read, capture and write the target's memory.

use std::sync::Arc;

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::common::{bench, listed, marking_missing, place};
use crate::bus::Scope;
use crate::lab::firmware::layout::{self, sign_extended};
use crate::lab::{Bench, files};
use crate::protocol::lab::{Change, in_session, show};
use crate::protocol::memory_place::{hex_bytes, signed_number};
use crate::protocol::payload::hex;
use crate::protocol::tool::Class;
use crate::text::plural;
use crate::tools::{Context, Effect, Output, Tool};

const MAX_READ_BYTES: u64 = 64 << 10;
const MAX_WRITE_BYTES: usize = 1 << 20;
const USUAL_DUMP_BYTES: u64 = 64;
/// In the prompt for approval.
const SHOWN_BYTES: usize = 64;
/// In a snapshot's result.
const MAX_VALUES: usize = 2000;

/// Read memory as hex, and as a number if it is 1, 2, 4 or 8 bytes.
#[derive(Deserialize, JsonSchema)]
pub struct MemoryRead {
    /// A symbol, a field such as ctrl.mode, symbol+offset or an address.
    addr: String,
    /// In bytes. By default the symbol's.
    size: Option<u64>,
    session: Option<String>,
}

/// Show memory as a hex dump.
#[derive(Deserialize, JsonSchema)]
pub struct MemoryHexdump {
    addr: String,
    size: Option<u64>,
    session: Option<String>,
}

/// Write a number or bytes to memory, with a snapshot before and after.
#[derive(Deserialize, JsonSchema)]
pub struct MemoryWrite {
    addr: String,
    /// A number, or a place for its address.
    value: Option<String>,
    /// Of the number: 1, 2, 4 or 8. By default the symbol's.
    size: Option<u64>,
    /// In place of a number: bytes in hex, such as "2a 00 ff".
    data: Option<String>,
    session: Option<String>,
}

/// Capture memory in the recording, and tell which fields changed since its last snapshot.
#[derive(Deserialize, JsonSchema)]
pub struct TakeSnapshot {
    addr: String,
    /// In bytes. By default the symbol's.
    size: Option<u64>,
    label: Option<String>,
    /// A JSON struct schema on this machine, in place of the debug info.
    schema: Option<String>,
    session: Option<String>,
}

/// Compare two snapshots of this run field by field.
#[derive(Deserialize, JsonSchema)]
pub struct SnapshotDiff {
    /// A label.
    a: String,
    b: String,
    /// For a label that several sessions have.
    session_a: Option<String>,
    session_b: Option<String>,
}

/// A number, or the address of a place.
pub(super) async fn word(value: &Value, bench: &Bench, scope: &Scope) -> Result<u64> {
    let text = match value {
        Value::Bool(is_set) => return Ok((*is_set).into()),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    match signed_number(&text) {
        Err(problem) if !value.is_string() || text.trim().starts_with('-') => {
            bail!("Bad argument: {problem}.")
        }
        Err(_) => Ok(bench.locate(&place(&text)?, "value", scope).await?.address),
        Ok(number) => Ok(number),
    }
}

async fn read(
    addr: &str,
    size: Option<u64>,
    session: Option<&str>,
    is_dump: bool,
    context: &Context,
) -> Result<Output> {
    let (place, bench) = (place(addr)?, bench(session, context).await?);
    let found = bench.locate(&place, "read", &context.scope).await?;
    let size =
        size.or(found.size).unwrap_or(if is_dump { USUAL_DUMP_BYTES } else { bench.machine.word_size });
    ensure!(
        (1..=MAX_READ_BYTES).contains(&size),
        "A read has 1 byte to 64 KiB, not {size} bytes. A snapshot holds more."
    );
    let bytes = bench.read(found.address, size, &context.scope).await?;
    let mut data = json!({"address": found.address, "size": size, "hex": hex(&bytes)});
    let mut text = format!("{:#x}: {}", found.address, layout::spaced_hex(&bytes));
    if is_dump {
        text = layout::hexdump(found.address, &bytes);
        data["dump"] = json!(text);
    } else if [1, 2, 4, 8].contains(&size) {
        let number = layout::unsigned(&bytes, bench.machine.is_big_endian);
        (data["value"], data["signed"]) = (json!(number), json!(sign_extended(number, 8 * size as u32)));
        text += &format!(" = {number} ({number:#x})");
    }
    Output::new(text, data)
}

fn changes(changes: &[Change], total: u64) -> String {
    listed(changes.iter().map(|change| format!("  {change}")), total, "")
}

impl Tool for MemoryRead {
    const NAME: &'static str = "memory_read";
    const CLASS: Class = Class::Observe;

    async fn run(self, context: &Context) -> Result<Output> {
        marking_missing(read(&self.addr, self.size, self.session.as_deref(), false, context).await)
    }
}

impl Tool for MemoryHexdump {
    const NAME: &'static str = "memory_hexdump";
    const CLASS: Class = Class::Observe;

    async fn run(self, context: &Context) -> Result<Output> {
        marking_missing(read(&self.addr, self.size, self.session.as_deref(), true, context).await)
    }
}

impl MemoryWrite {
    /// The target, the address and the bytes.
    async fn plan(&self, context: &Context) -> Result<(Arc<Bench>, u64, Vec<u8>)> {
        let (place, bench) = (place(&self.addr)?, bench(self.session.as_deref(), context).await?);
        let found = bench.locate(&place, "write", &context.scope).await?;
        let bytes = match (&self.value, &self.data) {
            (None, Some(data)) => hex_bytes(data).map_err(|problem| anyhow!("Bad argument: {problem}."))?,
            (Some(value), None) => {
                let size = self.size.or(found.size).filter(|size| [1, 2, 4, 8].contains(size));
                let size = size.context(
                    "A number takes 1, 2, 4 or 8 bytes. Give that as `size`, or give bytes as `data`.",
                )?;
                let (number, bits) = (word(&json!(value), &bench, &context.scope).await?, 8 * size as u32);
                let is_negative = value.trim().starts_with('-');
                let fits = if is_negative {
                    sign_extended(number, bits) == number.cast_signed()
                } else {
                    number.unbounded_shr(bits) == 0
                };
                ensure!(fits, "{value} does not fit into {}.", plural(size, "byte"));
                let mut bytes = number.to_le_bytes()[..size as usize].to_vec();
                if bench.machine.is_big_endian {
                    bytes.reverse();
                }
                bytes
            }
            _ => bail!("Give either `value` or `data`."),
        };
        ensure!((1..=MAX_WRITE_BYTES).contains(&bytes.len()), "A write has 1 byte to 1 MiB.");
        ensure!(
            self.size.is_none_or(|size| size == bytes.len() as u64),
            "`data` has {} bytes, unlike `size`.",
            bytes.len()
        );
        ensure!(found.address.checked_add(bytes.len() as u64).is_some(), "The range leads past 64 bits.");
        Ok((bench, found.address, bytes))
    }
}

impl Tool for MemoryWrite {
    const NAME: &'static str = "memory_write";
    const CLASS: Class = Class::Write;

    async fn effect(&self, context: &Context) -> Result<Option<Effect>> {
        let (bench, address, bytes) = self.plan(context).await?;
        let (size, more) = (bytes.len() as u64, if bytes.len() > SHOWN_BYTES { " …" } else { "" });
        let shown = layout::spaced_hex(&bytes[..bytes.len().min(SHOWN_BYTES)]);
        let (place, subject) = (in_session(&bench.session, &self.addr), &bench.subject);
        let action =
            format!("write {} at {place} ({address:#x}) in {subject}: {shown}{more}", plural(size, "byte"));
        Ok(Some(Effect { memory: Some(address..address + size), ..Effect::new(Class::Write, action) }))
    }

    async fn run(self, context: &Context) -> Result<Output> {
        let (bench, address, bytes) = self.plan(context).await?;
        let ([before, after], has_held) =
            bench.write(&place(&self.addr)?, address, &bytes, &context.scope).await?;
        let caveat =
            if has_held { "" } else { " It reads back differently, as a device register or ROM does." };
        let size = plural(bytes.len() as u64, "byte");
        let text = format!(
            "Wrote {size} at {address:#x}.{caveat}{}",
            changes(after.telling_changes(usize::MAX), after.changed)
        );
        let data = json!({
            "address": address, "size": bytes.len(), "reads_back": has_held,
            "before": before.label, "after": after.label, "changes": after.changes,
        });
        Output::new(text, data)
    }
}

impl Tool for TakeSnapshot {
    const NAME: &'static str = "snapshot";
    const CLASS: Class = Class::Observe;

    async fn run(self, context: &Context) -> Result<Output> {
        let schema = self.schema.as_ref().map(|path| files::schema(path.as_ref())).transpose()?;
        let (place, bench) = (place(&self.addr)?, bench(self.session.as_deref(), context).await?);
        let taken =
            bench.snapshot(&place, self.size, self.label.as_deref(), schema.as_ref(), &context.scope).await;
        marking_missing(taken.and_then(|(snapshot, capture)| {
            let set: Vec<_> = capture.fields.iter().filter(|field| field.value != 0).collect();
            let lines = match snapshot.since {
                Some(_) => changes(&snapshot.changes, snapshot.changed),
                None => listed(
                    set.iter().map(|it| format!("  {} = {}", it.name, show(&it.value))),
                    set.len() as u64,
                    " that are not 0",
                ),
            };
            let values: Map<_, _> =
                capture.fields.into_iter().take(MAX_VALUES).map(|it| (it.name, it.value)).collect();
            let mut data = json!(snapshot);
            data["values"] = values.into();
            Output::new(format!("Snapshot {}{lines}", snapshot.headline()), data)
        }))
    }
}

impl Tool for SnapshotDiff {
    const NAME: &'static str = "snapshot_diff";
    const CLASS: Class = Class::Read;

    async fn run(self, context: &Context) -> Result<Output> {
        let (lab, recording) = (&context.services.lab, context.scope.bus.recording().clone());
        let a = lab.snapshot(&self.a, self.session_a.as_deref()).await?;
        let b = lab.snapshot(&self.b, self.session_b.as_deref()).await?;
        let compare = move || {
            anyhow::Ok(layout::differences(
                &b.place,
                &recording.read_snapshot(&a)?,
                &recording.read_snapshot(&b)?,
            ))
        };
        let found = tokio::task::spawn_blocking(compare).await?.context("Cannot read a snapshot")?;
        let text = format!("{} from {} to {}.", plural(found.total, "change"), self.a, self.b);
        Output::new(text + &changes(&found.changes, found.total), found)
    }
}
