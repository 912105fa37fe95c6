//! Faults that glibc's allocator notices, or dies of.

use anyhow::Result;

use super::lead::{Lead, WrongArgument};
use super::symptom::{Complaint, Failure, HeapFault, Symptom};
use crate::program::libc::{ALLOCATORS, RELEASERS};
use crate::program::syntax::Usage;
use crate::triage::scene::{Scene, calls, heap, naming};

/// `message` is glibc's.
pub async fn aborted(scene: &Scene, message: String) -> Result<Failure> {
    let damage = heap::find_damage(scene).await?;
    let own = scene.own().unwrap_or(0);
    let mut released = naming::in_frame(scene, own).await?;
    released.retain(
        |it| matches!(&it.usage, Usage::Argument(name) if ["free", "realloc", "delete"].contains(&&**name)),
    );
    released.retain(|it| it.datum.is_pointer());
    let pointer = released.pop().filter(|_| released.is_empty()).map(|it| it.datum);
    // "double free or corruption" means what it says, so the heap decides. `(out)` is never a double free.
    let is_certain = message.contains("double free detected") || message.contains("(fasttop)");
    let is_double_free =
        is_certain || message.contains("double free") && !message.contains("(out)") && damage.is_none();
    let blames_pointer =
        message.contains("invalid pointer") || message.contains("invalid size") || message.contains("(out)");
    let caller =
        (0..scene.frames.len()).find(|&frame| !scene.is_in_library(frame)).filter(|_| blames_pointer);
    let lead = match (damage, caller) {
        _ if is_double_free => Lead::FreedTwice(pointer.as_ref().and_then(|pointer| pointer.bits)),
        (Some(damage), _) => Lead::Heap(damage),
        (None, Some(frame)) => Lead::Argument { frame, which: WrongArgument::Pointer(0) },
        (None, None) => Lead::FreeList,
    };
    let fault = HeapFault {
        complaint: Complaint::Message(message),
        is_double_free,
        pointer,
        damage: damage.filter(|_| !is_double_free),
    };
    Failure::at(scene, Symptom::Heap(Box::new(fault)), Some(lead)).await
}

/// `None` unless the signal came inside the allocator.
pub async fn crashed(scene: &Scene, signal: &str) -> Result<Option<Failure>> {
    let Some(function) = calls::is_calling(scene, &[RELEASERS, ALLOCATORS].concat()).await? else {
        return Ok(None);
    };
    let (damage, complaint) =
        (heap::find_damage(scene).await?, Complaint::Crashed { signal: signal.into(), function });
    let fault = HeapFault { complaint, is_double_free: false, pointer: None, damage };
    Failure::at(scene, Symptom::Heap(Box::new(fault)), Some(damage.map_or(Lead::FreeList, Lead::Heap)))
        .await
        .map(Some)
}
