//! A smashed stack: which function's frame was overwritten, and which of its arrays ran over.
//!
//! gdb also lists nonsense where it merely lacks a library or unwind tables. So a stack counts as smashed only where
//! gdb knows the function well, and the bad return address is found in its slot.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;

use super::lead::Lead;
use super::symptom::{Culprit, Failure, Note, Symptom};
use crate::program::arch::{Flow, Memory, Operand, little_endian};
use crate::program::code::Code;
use crate::program::own;
use crate::protocol::triage::Site;
use crate::triage::evidence::Thing;
use crate::triage::probe::as_text;
use crate::triage::scene::{Scene, Spot, naming, recall};

/// How far below the stack pointer the remains of a frame are looked for.
const STALE_BYTES: u64 = 64 << 10;
const MAX_STALE_RETURNS: usize = 40;
/// In instructions, from the load of the canary to the branch.
const CANARY_CHECK_LENGTH: usize = 6;
const MAX_ARRAY_BYTES: u64 = 1 << 20;

/// Whether the instruction returns, or gives up the frame to do so.
pub fn is_leaving(spot: &Spot) -> bool {
    let (instruction, cpu) = (spot.instruction(), spot.code.cpu);
    let restores = |name| instruction.write_to(name).is_some_and(|write| write.step().is_none());
    instruction.flow == Flow::Return || restores(cpu.stack_pointer) && restores(cpu.frame_pointer)
}

/// `None` when the stack is whole, as far as can be told. `access` is the operand that faulted.
pub async fn read(
    scene: &Scene,
    access: Option<Memory>,
    culprit: Option<&Culprit>,
) -> Result<Option<Failure>> {
    let Some((victim, slot, value)) = bad_return_address(scene).await? else {
        return frame_pointer(scene, access).await;
    };
    let what = Thing::ReturnAddress(Some(scene.place(victim).function));
    let lead = Lead::Overwritten {
        address: slot,
        what: what.clone(),
        own_writes: u64::from(scene.cpu.is_some_and(|it| it.link.is_some())),
    };
    let mut failure =
        Failure::at(scene, Symptom::Smashed { what, value: Some(value), has_returned: false }, Some(lead))
            .await?;
    failure.notes.extend(culprit.cloned().map(Note::FaultedBeforeReturn));
    failure.notes.extend(overrun_array(scene, victim).await?);
    Ok(Some(failure))
}

/// The frame whose return address is no code, where that address is kept, and its value.
async fn bad_return_address(scene: &Scene) -> Result<Option<(usize, u64, u64)>> {
    let Some(broken) =
        (1..scene.frames.len()).find(|&frame| !scene.maps.is_code(scene.frames[frame].address))
    else {
        return Ok(None);
    };
    let (victim, value, word) = (broken - 1, scene.frames[broken].address, scene.word_size());
    let is_at_return = victim == 0 && scene.spot(0).await?.as_ref().is_some_and(is_leaving);
    let is_known = scene.frames[victim].line.is_some() || is_at_return || as_text(value).is_some();
    let Some(top) = scene.stack_pointer(broken).await?.filter(|_| is_known && !scene.is_in_library(victim))
    else {
        return Ok(None);
    };
    let below = scene.spot(victim).await?.and_then(|spot| spot.code.return_slot());
    let slot = top.wrapping_sub(below.unwrap_or(word));
    Ok(scene.word(slot, word).await?.filter(|&it| leads_to(it, value)).map(|it| (victim, slot, it)))
}

/// Whether a return to `saved` ends at `pc`. AArch64 drops a tag from the high bits, and ARM a mode from the low ones.
pub fn leads_to(saved: u64, pc: u64) -> bool {
    (saved ^ pc) & 0x0000_ffff_ffff_fffc == 0
}

/// A short overflow reaches only the saved frame pointer, and it is the caller that faults.
async fn frame_pointer(scene: &Scene, access: Option<Memory>) -> Result<Option<Failure>> {
    let Some(spot) = scene.spot(0).await?.filter(|_| scene.own() == Some(0)) else { return Ok(None) };
    let cpu = spot.code.cpu;
    let opening = spot.code.instructions[spot.code.entry.unwrap_or(0)..].iter().take(4);
    let from_stack = |write: &crate::program::arch::Write| {
        write.inputs.iter().any(|it| it.register() == Some(cpu.stack_pointer))
    };
    let keeps_frame = opening.filter_map(|it| it.write_to(cpu.frame_pointer)).any(from_stack);
    let (Some(sp), Some(value)) =
        (scene.stack_pointer(0).await?, scene.register(0, cpu.frame_pointer).await?)
    else {
        return Ok(None);
    };
    if !keeps_frame
        || access.and_then(|it| it.base) != Some(cpu.frame_pointer)
        || scene.maps.allows(value, 'w')
    {
        return Ok(None);
    }
    let slot = sp - 2 * cpu.word;
    let is_in_slot = scene.word(slot, cpu.word).await? == Some(value);
    let lead =
        is_in_slot.then_some(Lead::Overwritten { address: slot, what: Thing::FramePointer, own_writes: 1 });
    let symptom = Symptom::Smashed { what: Thing::FramePointer, value: Some(value), has_returned: false };
    Failure::at(scene, symptom, lead).await.map(Some)
}

/// The stack protector has found its canary changed.
pub async fn protected(scene: &Scene) -> Result<Failure> {
    let own = scene.own().unwrap_or(0);
    let what = Thing::Canary(scene.place(own).function);
    let mut lead = None;
    if let Some(spot) = scene.spot(own).await?
        && let Some((position, slot)) = canary_check(&spot)
        && let Some(address) = recall::address(scene, &spot.at(position), slot).await?
    {
        lead = Some(Lead::Overwritten { address, what: what.clone(), own_writes: 1 });
    }
    let mut failure =
        Failure::at(scene, Symptom::Smashed { what, value: None, has_returned: false }, lead).await?;
    failure.notes.extend(overrun_array(scene, own).await?);
    Ok(failure)
}

/// The instruction that reads the canary from the frame, just before the branch that leads to the failure's `call`.
fn canary_check(call: &Spot) -> Option<(usize, Memory)> {
    let code = &call.code;
    let branch = *code.guards(call.position).first()?;
    let is_slot =
        |it: &Memory| it.size == code.cpu.word && it.base.is_some_and(|it| code.cpu.is_frame_base(it));
    let reads = |position: usize| {
        let [(slot, false)] = code.instructions[position].accesses()[..] else { return None };
        let loaded = code.instructions[position].writes.first()?.to;
        let later = code.instructions[position + 1..=branch].iter().flat_map(|it| &it.writes);
        let is_tested = loaded == Operand::flags() || later.flat_map(|it| &it.inputs).any(|it| *it == loaded);
        (is_slot(&slot) && is_tested).then_some((position, slot))
    };
    (branch.saturating_sub(CANARY_CHECK_LENGTH)..branch).rev().find_map(reads)
}

/// A function has returned into nowhere, and left no frame.
pub async fn after_return(scene: &Scene, sp: u64) -> Result<Option<Failure>> {
    let (word, has_link) = (scene.word_size(), scene.cpu.is_some_and(|cpu| cpu.link.is_some()));
    let floor = scene.maps.find(sp).map_or(sp, |stack| stack.start.max(sp.saturating_sub(STALE_BYTES)));
    let bytes = scene.read(floor, sp - floor).await?;
    let words: BTreeMap<_, _> =
        (floor..).step_by(word as usize).zip(bytes.chunks_exact(word as usize).map(little_endian)).collect();
    // A return pops the address, or takes it from a link register that the function loaded from further down.
    let mut slots = words.clone();
    slots.retain(|&slot, &mut value| (has_link || slot + word == sp) && leads_to(value, scene.pc()));
    let Some(&value) = slots.values().next_back() else { return Ok(None) };
    let mut location = None;
    if let Some((code, slot)) = returned_from(scene, &words, &slots, sp).await? {
        location = last_line(scene, &code).await?;
        slots.retain(|&it, _| it == slot);
    }
    let what = Thing::ReturnAddress(location.as_ref().map(|site| site.function.clone()));
    // Of several words with that value, a wrong one would have a rightful write taken for the damage.
    let address = slots.keys().next().filter(|_| slots.len() == 1);
    let lead = address.map(|&address| Lead::Overwritten {
        address,
        what: what.clone(),
        own_writes: has_link.into(),
    });
    let symptom = Symptom::Smashed { what, value: Some(value), has_returned: true };
    Ok(Some(Failure { location, lead, scene: Some(scene.clone()), ..Failure::new(symptom) }))
}

/// The function, and which of `slots` held its return address. The calls that it made have left theirs among the
/// `words` below its frame. One of those is its own when the frame that its prologue sets up ends exactly at `sp`.
async fn returned_from(
    scene: &Scene,
    words: &BTreeMap<u64, u64>,
    slots: &BTreeMap<u64, u64>,
    sp: u64,
) -> Result<Option<(Arc<Code>, u64)>> {
    let Some(cpu) = scene.cpu else { return Ok(None) };
    let is_own = |(_, word): &(&u64, &u64)| {
        scene.maps.allows(**word, 'x') && !own::is_installed_library(scene.module(**word))
    };
    let stale: Vec<_> = words.iter().rev().filter(is_own).take(MAX_STALE_RETURNS).collect();
    for (&address, &word) in stale {
        let back = cpu.code_address(word);
        let Some(code) = scene.probe.code(scene.at(0), cpu, back - 1, back).await? else { continue };
        let follows_call = code.before(back).is_some_and(|position| code.instructions[position].is_call());
        let slot = code.return_slot().map(|below| sp - below).filter(|slot| slots.contains_key(slot));
        let Some(slot) = slot.filter(|_| follows_call) else { continue };
        let is_just_below = address + cpu.word + cpu.return_slot() + code.frame_size() == sp;
        // AArch64 keeps it at the bottom of a frame, after a pointer to the same pair in the caller's frame.
        let is_chained = cpu.link.is_some() && words.get(&(address - cpu.word)) == Some(&(slot - cpu.word));
        if is_just_below || is_chained {
            return Ok(Some((code, slot)));
        }
    }
    Ok(None)
}

/// Where a function returns.
pub async fn last_line(scene: &Scene, code: &Code) -> Result<Option<Site>> {
    let Some(last) = code.exits().last().map(|&exit| code.instructions[exit].address) else {
        return Ok(None);
    };
    let name =
        scene.probe.symbol(scene.at(0), last).await?.map(|it| Site { function: it.name, ..Site::default() });
    Ok(scene.locate(last).await?.or(name))
}

/// The character array of the frame whose text does not end within it.
async fn overrun_array(scene: &Scene, frame: usize) -> Result<Option<Note>> {
    let mut overrun = Vec::new();
    let variables = scene.probe.variables(scene.at(frame)).await?;
    for variable in
        variables.iter().filter(|it| it.type_name.as_ref().is_some_and(|name| name.contains("char [")))
    {
        let array =
            naming::datum(scene, frame, &variable.name).await?.filter(|array| array.size < MAX_ARRAY_BYTES);
        let Some((address, array)) = array.and_then(|array| Some((array.address?, array))) else { continue };
        let length = scene
            .read(address, array.size + STALE_BYTES)
            .await?
            .iter()
            .take_while(|&&byte| byte != 0)
            .count();
        overrun.extend((length as u64 >= array.size).then_some((array, length)));
    }
    // Text that runs over one array fills those above it too.
    Ok(overrun
        .into_iter()
        .min_by_key(|(array, _)| array.address)
        .map(|(array, length)| Note::Overrun(array, length)))
}
