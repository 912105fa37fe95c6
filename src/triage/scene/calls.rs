//! What a frame has called. The call itself tells, since a stripped library's frames have no names, and a tail call
//! leaves none.

use std::collections::HashMap;

use anyhow::Result;

use super::frames::{Scene, Spot};
use super::recall;
use crate::program::arch::{Flow, Operand};
use crate::program::names::public_name;
use crate::protocol::triage::Site;

/// The longest of the linker's stubs, through which a call reaches another library.
const STUB_BYTES: u64 = 20;

/// The name that the program knows the function at `address` by.
pub async fn name_at(scene: &Scene, address: u64) -> Result<Option<String>> {
    let symbol = scene.probe.symbol(scene.at(0), address).await?;
    let is_named = |name: &str| !name.starts_with(['*', '.']) && !name.starts_with("_Z");
    Ok(symbol.filter(|it| it.offset == 0 && is_named(&it.name)).map(|it| public_name(&it.name)))
}

/// Where the call or jump at `spot` went.
pub async fn target(scene: &Scene, spot: &Spot) -> Result<Option<u64>> {
    let Some(operand) = spot.instruction().target() else { return Ok(None) };
    Ok(recall::value(scene, spot, operand).await?.filter(|&target| scene.maps.is_code(target)))
}

/// Where a stub at `address` leads, or `address` itself if there is no stub.
pub async fn past_stub(scene: &Scene, address: u64) -> Result<u64> {
    let symbol = scene.probe.symbol(scene.at(0), address).await?;
    let Some(cpu) = scene.cpu.filter(|_| symbol.is_none_or(|it| it.name.ends_with("@plt"))) else {
        return Ok(address);
    };
    let mut registers = HashMap::new();
    for instruction in cpu.sweep(address, &scene.read(address, STUB_BYTES).await?, false) {
        let jump = if let Flow::Jump(target) = instruction.flow { Some(vec![target]) } else { None };
        let Some(inputs) = jump.as_ref().or(instruction.writes.first().map(|write| &write.inputs)) else {
            continue;
        };
        let mut values = Vec::new();
        for &input in inputs {
            let known = |name| registers.get(name).copied();
            let value = match input {
                Operand::Constant(value) => Some(value),
                Operand::Register { name, .. } => known(name),
                Operand::Memory(memory) => match memory.base.map_or(Some(0), known) {
                    Some(base) => scene.word(memory.address(base, 0), cpu.word).await?,
                    None => None,
                },
            };
            let Some(value) = value else { return Ok(address) };
            values.push(value);
        }
        match instruction.writes.first().and_then(|write| write.to.register().zip(write.result(&values))) {
            Some((name, value)) => drop(registers.insert(name, value)),
            None => return Ok(jump.map_or(address, |_| values[0])),
        }
    }
    Ok(address)
}

/// The library function that the frame has called.
pub async fn callee(scene: &Scene, frame: usize) -> Result<Option<String>> {
    let Some(inner) = frame.checked_sub(1).and_then(|inner| scene.frames.get(inner)) else { return Ok(None) };
    if let Some((_, callee)) = tail_call(scene, frame).await? {
        return Ok(Some(callee));
    }
    if scene.frames.get(frame).is_some_and(|outer| outer.address != inner.address)
        && let Some(call) = scene.spot(frame).await?
        && let Some(target) = target(scene, &call).await?
        && let Some(name) = name_at(scene, target).await?
    {
        return Ok(Some(name));
    }
    Ok(Some(public_name(&inner.function)).filter(|name| name != "??"))
}

/// When the frame called a function of the user's that has left the stack by jumping into a library: the line of
/// that jump, and the library function.
#[crate::boxed]
pub async fn tail_call(scene: &Scene, frame: usize) -> Result<Option<(Site, String)>> {
    let (Some(cpu), true) = (scene.cpu, frame > 0 && scene.is_in_library(frame - 1)) else { return Ok(None) };
    let call = scene.spot(frame).await?;
    let Some(entry) = call.and_then(|call| call.instruction().target()?.constant()) else { return Ok(None) };
    if scene.probe.symbol(scene.at(0), entry).await?.is_none_or(|it| it.name.ends_with("@plt")) {
        return Ok(None);
    }
    let Some(code) = scene.probe.code(scene.at(0), cpu, entry, entry).await? else { return Ok(None) };
    let mut jumps = Vec::new();
    for exit in code.exits().into_iter().filter(|&exit| code.line(exit).is_some()) {
        let Some(target) = code.instructions[exit].target().and_then(Operand::constant) else { continue };
        jumps.extend(name_at(scene, target).await?.map(|name| (code.instructions[exit].address, name)));
    }
    if jumps.len() > 1 {
        jumps.retain(|(_, name)| *name == public_name(&scene.frames[frame - 1].function));
    }
    let [(jump, name)] = &jumps[..] else { return Ok(None) };
    Ok(scene.locate(*jump).await?.map(|site| (site, name.clone())))
}

/// The innermost place in the user's own code, which a tail call may have taken off the stack.
pub async fn own_site(scene: &Scene) -> Result<Option<Site>> {
    let Some(own) = scene.own() else { return Ok(None) };
    match tail_call(scene, own).await? {
        Some((site, _)) => Ok(Some(site)),
        None => scene.site(own).await.map(Some),
    }
}

/// Which of `names`, if any, the user's innermost frame is in a call to, directly or through other library code.
pub async fn is_calling(scene: &Scene, names: &[&'static str]) -> Result<Option<&'static str>> {
    let own = scene.own().unwrap_or(scene.frames.len());
    let mut called: Vec<_> = scene.frames[..own].iter().map(|frame| public_name(&frame.function)).collect();
    // With templates in between, the call that leaves the program is theirs.
    let leaving = (1..=own).find(|&frame| scene.is_in_library(frame - 1) && !scene.is_in_library(frame));
    called.extend(callee(scene, leaving.unwrap_or(own)).await?);
    Ok(called.iter().rev().find_map(|name| names.iter().find(|wanted| *wanted == name)).copied())
}

/// The frame that asked for a block to be freed. The compiler puts the last step of `delete` in the destructor.
pub async fn releaser(scene: &Scene) -> Result<usize> {
    let own = scene.own().unwrap_or(0);
    let site = scene.site(own).await?;
    let says_so =
        site.code.as_ref().is_some_and(|code| ["delete", "free"].iter().any(|word| code.contains(word)));
    Ok(scene.own_from(own + 1).filter(|_| site.function.contains("::~") && !says_so).unwrap_or(own))
}
