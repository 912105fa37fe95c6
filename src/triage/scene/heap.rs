//! Reads glibc's heaps.

use anyhow::Result;

use super::frames::Scene;
use crate::program::libc::heap::{self, Damage};
use crate::program::maps::Mapping;

/// Of each heap, this much is searched.
const MAX_HEAP_BYTES: u64 = 16 << 20;
const MAX_HEAPS: usize = 8;
const READ_BYTES: u64 = 256 << 10;
/// A thread's arena starts on such a boundary.
const ARENA_ALIGNMENT: u64 = 64 << 20;

/// The main one first.
pub async fn heaps(scene: &Scene) -> Result<Vec<&Mapping>> {
    // A core does not name its heap.
    let end = scene.number(0, "*(char**)&__curbrk - 1").await?;
    let is_heap = |mapping: &&Mapping| {
        let is_arena = mapping.name.is_empty() && mapping.start.is_multiple_of(ARENA_ALIGNMENT);
        let is_main =
            mapping.name == "[heap]" || end.is_some_and(|end| (mapping.start..mapping.end).contains(&end));
        mapping.allows('w') && (is_main || is_arena) && scene.word_size() == 8
    };
    Ok(scene.maps.0.iter().filter(is_heap).take(MAX_HEAPS).collect())
}

async fn read(scene: &Scene, heap: &Mapping, end: u64) -> Result<Vec<u8>> {
    let (end, mut bytes) = (end.min(heap.start + MAX_HEAP_BYTES), Vec::new());
    for start in (heap.start..end).step_by(READ_BYTES as usize) {
        bytes.extend(scene.read(start, READ_BYTES.min(end - start)).await?);
    }
    Ok(bytes)
}

pub async fn find_damage(scene: &Scene) -> Result<Option<Damage>> {
    for heap in heaps(scene).await? {
        if let Some(damage) =
            heap::find_damage(heap.start, heap.end - heap.start, &read(scene, heap, heap.end).await?)
        {
            return Ok(Some(damage));
        }
    }
    Ok(None)
}

/// The address of each head of the free lists of the threads' caches, and the block that it points to.
pub async fn free_lists(scene: &Scene) -> Result<Vec<(u64, u64)>> {
    let mut heads = Vec::new();
    for heap in heaps(scene).await? {
        heads.extend(heap::free_lists(heap.start, &read(scene, heap, heap.end).await?));
    }
    Ok(heads)
}

async fn heap_of(scene: &Scene, address: u64) -> Result<Option<&Mapping>> {
    let holds = |heap: &&Mapping| (heap.start..heap.end.min(heap.start + MAX_HEAP_BYTES)).contains(&address);
    Ok(heaps(scene).await?.into_iter().find(holds))
}

/// The pointer that malloc gave out for the block that holds `address`.
pub async fn block_around(scene: &Scene, address: u64) -> Result<Option<u64>> {
    let Some(heap) = heap_of(scene, address).await? else { return Ok(None) };
    Ok(heap::block_around(heap.start, &read(scene, heap, address + 8).await?, address))
}

/// Whether `address` is known to lie in a block that is free.
pub async fn is_free(scene: &Scene, address: u64) -> Result<bool> {
    let Some(heap) = heap_of(scene, address).await? else { return Ok(false) };
    Ok(heap::is_free(heap.start, heap.end - heap.start, &read(scene, heap, heap.end).await?, address))
}
