//! Faults that glibc's allocator notices, or dies of.

use anyhow::Result;

use super::probe::Probe;
use super::scene::Scene;
use super::{Diagnosis, Lead, suspect};
use crate::parse::fault::heap::{self, Damage};
use crate::parse::fault::maps::Mapping;
use crate::protocol::triage::{Kind, Report};

pub const RELEASERS: [&str; 5] = ["free", "realloc", "int_free", "operator delete", "operator delete[]"];
pub const ALLOCATORS: [&str; 8] = [
    "malloc",
    "calloc",
    "int_malloc",
    "memalign",
    "posix_memalign",
    "aligned_alloc",
    "operator new",
    "operator new[]",
];
/// Of each heap, this much is searched.
const MAX_HEAP_BYTES: u64 = 16 << 20;
const MAX_MESSAGE_BYTES: usize = 100;
const READ_BYTES: u64 = 256 << 10;
/// A thread's arena starts on such a boundary.
const ARENA_ALIGNMENT: u64 = 64 << 20;

/// `message` is glibc's.
pub async fn aborted(probe: &Probe, scene: &Scene, message: &str) -> Result<Diagnosis> {
    let damage = find_damage(probe, scene).await?;
    let released = match scene.own() {
        Some(own) => suspect::of_release(probe, scene, own).await?,
        None => None,
    };
    let named = released.as_ref().and_then(|suspect| {
        Some(format!(", given `{}` ({:#x})", suspect.datum.as_ref()?.expr, suspect.bits))
    });
    let (pointer, message) = (named.unwrap_or_default(), crate::gdb::shorten(message, MAX_MESSAGE_BYTES));
    // "double free or corruption" means what it says, so the heap decides. `(out)` is never a double free.
    let is_certain = message.contains("double free detected") || message.contains("(fasttop)");
    if is_certain || (message.contains("double free") && !message.contains("(out)") && damage.is_none()) {
        let report = Report::new(Kind::DoubleFree, format!("glibc says \"{message}\"{pointer}"));
        return Diagnosis::at(probe, scene, report, Some(Lead::FreedTwice(released.map(|it| it.bits)))).await;
    }
    let report = Report::new(Kind::HeapCorruption, format!("glibc says \"{message}\"{pointer}"));
    let released = released.filter(|_| message.contains("invalid") || message.contains("(out)"));
    corrupted(probe, scene, report, damage, released.map(Lead::Value)).await
}

pub async fn crash_in_allocator(probe: &Probe, scene: &Scene, signal: &str) -> Result<Option<Diagnosis>> {
    let Some(own) = scene.own() else { return Ok(None) };
    let Some(function) = scene.is_calling(probe, own, &[&RELEASERS[..], &ALLOCATORS].concat()).await? else {
        return Ok(None);
    };
    let report = Report::new(Kind::HeapCorruption, format!("{signal} inside {function}"));
    corrupted(probe, scene, report, find_damage(probe, scene).await?, None).await.map(Some)
}

async fn corrupted(
    probe: &Probe,
    scene: &Scene,
    mut report: Report,
    damage: Option<Damage>,
    other: Option<Lead>,
) -> Result<Diagnosis> {
    let Some(damage) = damage else {
        let lead = other.or(Some(Lead::FreeList));
        return Diagnosis::at(probe, scene, report, lead).await;
    };
    let Damage { value, block, block_size, .. } = damage;
    report.facts.push(format!(
        "The heap is whole up to the {block_size}-byte block at {block:#x}. The size field after it holds {value:#x}, \
         so the damage was done earlier than this line."
    ));
    Diagnosis::at(probe, scene, report, Some(Lead::Heap(damage))).await
}

/// The heaps of the process, the main one first.
pub async fn heaps<'a>(probe: &Probe, scene: &'a Scene) -> Result<Vec<&'a Mapping>> {
    // A core does not name its heap.
    let end = probe.number(scene.at(0), "*(char**)&__curbrk - 1").await?;
    let is_heap = |mapping: &&Mapping| {
        let is_arena = mapping.name.is_empty() && mapping.start.is_multiple_of(ARENA_ALIGNMENT);
        let is_main =
            mapping.name == "[heap]" || end.is_some_and(|end| (mapping.start..mapping.end).contains(&end));
        mapping.allows('w') && (is_main || is_arena)
    };
    Ok(scene.maps.0.iter().filter(is_heap).take(8).collect())
}

pub async fn read(probe: &Probe, scene: &Scene, heap: &Mapping) -> Result<Vec<u8>> {
    let end = heap.end.min(heap.start + MAX_HEAP_BYTES);
    let mut bytes = Vec::new();
    for start in (heap.start..end).step_by(READ_BYTES as usize) {
        bytes.extend(probe.read(scene.at(0), start, READ_BYTES.min(end - start)).await?);
    }
    Ok(bytes)
}

async fn find_damage(probe: &Probe, scene: &Scene) -> Result<Option<Damage>> {
    for heap in heaps(probe, scene).await? {
        if let Some(damage) =
            heap::find_damage(heap.start, heap.end - heap.start, &read(probe, scene, heap).await?)
        {
            return Ok(Some(damage));
        }
    }
    Ok(None)
}
