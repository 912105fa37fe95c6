//! Reads, captures and writes the target's memory, and calls its functions.

use std::collections::HashMap;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;

use super::firmware::layout;
use super::firmware::schema::Schema;
use super::{Bench, lock};
use crate::bus::Scope;
use crate::gdb::hooks::SERVICE;
use crate::gdb::mi::{Error, ReadMemory, RefusalKind, WriteMemory};
use crate::gdb::python;
use crate::journal::MAX_SNAPSHOT_BYTES;
use crate::protocol::lab::{Capture, LabEvent, Occasion, Snapshot};
use crate::protocol::memory_place::MemoryPlace;

/// In one command to gdb.
const CHUNK_BYTES: usize = 32 << 10;
/// In the event. `snapshot_diff` gives more.
const MAX_LISTED_CHANGES: usize = 200;
const MAX_LABEL_CHARS: usize = 200;
/// Of those before and after a write. Older ones are in the recording only.
const MAX_KEPT_OF_WRITES: usize = 1000;

fn keep(snapshots: &mut Vec<Snapshot>, snapshot: Snapshot) {
    let is_of_write = |it: &Snapshot| it.occasion != Occasion::Asked;
    snapshots.push(snapshot);
    if snapshots.iter().filter(|it| is_of_write(it)).count() > MAX_KEPT_OF_WRITES
        && let Some(oldest) = snapshots.iter().position(is_of_write)
    {
        snapshots.remove(oldest);
    }
}

python::functions! {
    in SERVICE;
    fn call(address: u64, arguments: &[i64], seconds: f64) -> Value;
}

impl Bench {
    pub async fn read(&self, address: u64, size: u64, scope: &Scope) -> Result<Vec<u8>> {
        self.alone(self.read_stopped(address, size, scope), scope).await
    }

    async fn read_stopped(&self, address: u64, size: u64, scope: &Scope) -> Result<Vec<u8>> {
        let end = address.checked_add(size).context("The range leads past 64 bits.")?;
        let mut bytes = Vec::new();
        for start in (address..end).step_by(CHUNK_BYTES) {
            let wanted = (end - start).min(CHUNK_BYTES as u64);
            let unreadable = |at: u64| {
                anyhow!("The target cannot read its memory at {at:#x}. Check the address and the size.")
            };
            let got = match self.debugger.batch(ReadMemory { address: start, length: wanted }, scope).await? {
                Err(refusal) if refusal.kind == RefusalKind::MemoryUnreadable => Vec::new(),
                memory => memory?.starting_at(start),
            };
            if (got.len() as u64) < wanted {
                return Err(unreadable(start + got.len() as u64));
            }
            bytes.extend(got);
        }
        Ok(bytes)
    }

    /// By default the size is the schema's or the symbol's, and the label is the place with a number.
    pub async fn snapshot(
        &self,
        place: &MemoryPlace,
        size: Option<u64>,
        label: Option<&str>,
        schema: Option<&Schema>,
        scope: &Scope,
    ) -> Result<(Snapshot, Capture)> {
        let numbered = || {
            let earlier = lock(&self.common.snapshots)
                .iter()
                .filter(|it| it.occasion == Occasion::Asked && it.place == place.to_string())
                .count();
            format!("{place}#{}", earlier + 1)
        };
        let label = label.map_or_else(numbered, Into::into);
        ensure!(
            label.chars().count() <= MAX_LABEL_CHARS,
            "A label has at most {MAX_LABEL_CHARS} characters."
        );
        let take = async {
            let found = self.locate(place, "snapshot", scope).await?;
            let named = || self.common.schemas.iter().find(|it| it.name == Some(place.to_string()));
            let size = size.or(schema.map(|it| it.size)).or(found.size).or_else(|| named().map(|it| it.size));
            let size = size.with_context(|| format!("Nothing tells how large {place} is. Give the size."))?;
            self.capture(place, found.address, size, (Occasion::Asked, label), schema, scope).await
        };
        self.alone(take, scope).await
    }

    async fn capture(
        &self,
        place: &MemoryPlace,
        address: u64,
        size: u64,
        (occasion, label): (Occasion, String),
        schema: Option<&Schema>,
        scope: &Scope,
    ) -> Result<(Snapshot, Capture)> {
        ensure!(
            (1..=MAX_SNAPSHOT_BYTES).contains(&size),
            "A snapshot has 1 byte to 16 MiB, not {size} bytes."
        );
        // The hits that led here come first in the recording.
        self.collect(scope).await?;
        let bytes = scope.bus.secrets().blank(self.read_stopped(address, size, scope).await?);
        let layout = self.layout(place, address, size, schema, scope).await?;
        let pointers = layout.pointers(&bytes);
        let names: HashMap<_, _> =
            pointers.iter().copied().zip(self.names_of(&pointers, scope).await?).collect();
        let earlier = if occasion == Occasion::AfterWrite { Occasion::BeforeWrite } else { Occasion::Asked };
        let is_same = |it: &&Snapshot| {
            (&it.session, it.address, it.size, it.occasion) == (&self.session, address, size, earlier)
        };
        let last = lock(&self.common.snapshots).iter().rfind(is_same).cloned();
        let (recording, session, place) =
            (scope.bus.recording().clone(), self.session.clone(), place.to_string());
        let store = move || {
            let capture = layout.decode(bytes, |address| names.get(&address).cloned().flatten());
            let (file, sha256) = recording.store_snapshot(&capture.bytes)?;
            let fields = serde_json::to_vec(&capture.fields)?;
            let fields =
                (!capture.fields.is_empty()).then(|| recording.blobs().store(&fields)).transpose()?;
            let old = last.as_ref().map(|last| recording.read_snapshot(last)).transpose()?;
            let mut found = old.map(|old| layout::differences(&place, &old, &capture)).unwrap_or_default();
            found.changes.truncate(MAX_LISTED_CHANGES);
            let (since, changes, changed) = (last.map(|last| last.label), found.changes, found.total);
            anyhow::Ok((
                Snapshot {
                    session,
                    label,
                    occasion,
                    place,
                    address,
                    size,
                    file,
                    sha256,
                    fields,
                    since,
                    changes,
                    changed,
                },
                capture,
            ))
        };
        let (snapshot, capture) =
            tokio::task::spawn_blocking(store).await?.context("Cannot store the snapshot")?;
        keep(&mut lock(&self.common.snapshots), snapshot.clone());
        scope.emit(LabEvent::Snapshot(snapshot.clone()));
        Ok((snapshot, capture))
    }

    /// Gives the snapshots before and after, and whether the bytes read back as they were written.
    pub async fn write(
        &self,
        place: &MemoryPlace,
        address: u64,
        bytes: &[u8],
        scope: &Scope,
    ) -> Result<([Snapshot; 2], bool)> {
        self.require_free_run()?;
        let size = bytes.len() as u64;
        let write = async {
            let (before, _) = self
                .capture(
                    place,
                    address,
                    size,
                    (Occasion::BeforeWrite, format!("before writing {place}")),
                    None,
                    scope,
                )
                .await?;
            // Half a write is worse than a late cancel.
            let lasting = &scope.lasting();
            let mut written = Ok(());
            for (start, chunk) in (address..=u64::MAX).step_by(CHUNK_BYTES).zip(bytes.chunks(CHUNK_BYTES)) {
                written = self.debugger.request(WriteMemory { address: start, bytes: chunk }, lasting).await;
                if written.is_err() {
                    break;
                }
            }
            self.debugger.invalidate();
            let (after, now) = self
                .capture(
                    place,
                    address,
                    size,
                    (Occasion::AfterWrite, format!("after writing {place}")),
                    None,
                    lasting,
                )
                .await?;
            written?;
            Ok(([before, after], now.bytes == bytes))
        };
        self.alone(write, scope).await
    }

    /// Gives what it returned. Hooks record what it does.
    pub async fn call(&self, address: u64, arguments: &[i64], scope: &Scope) -> Result<Value> {
        self.require_free_run()?;
        let call = async {
            // Abandoned half-way, the call would leave the target running inside it.
            let lasting = &scope.lasting();
            let settings = &self.common.settings;
            let time = settings.gdb.timeouts.call_seconds.0;
            // The script ends a call that hangs by itself, unless the target is wedged.
            let patience = time + settings.experiments.stop_seconds.0;
            let called =
                self.ask(call(address, arguments, time.as_secs_f64()).within(patience), lasting).await;
            if called.as_ref().is_err_and(|error| matches!(error.downcast_ref(), Some(Error::Overdue { .. })))
            {
                return Err(self
                    .give_up("The call did not return, and the target would not stop.", lasting)
                    .await);
            }
            self.debugger.invalidate();
            self.collect(lasting).await?;
            called
        };
        self.alone(call, scope).await
    }

    fn require_free_run(&self) -> Result<()> {
        ensure!(
            !self.is_replay(),
            "With --reverse QEMU replays a recorded run, which cannot be changed. Leave that option out."
        );
        Ok(())
    }
}
