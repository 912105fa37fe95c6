//! The step of a trail that is a write to memory: who made it, and what they copied.

use anyhow::Result;

use super::calls::passed;
use super::registers::through;
use super::tracer::{Next, Tracer, owner};
use crate::program::arch::{Memory, Operand, Operation, Register, truncate};
use crate::program::code::Definition;
use crate::program::libc::{ALLOCATORS, COPIERS, FILLERS, RELEASERS};
use crate::protocol::triage::{Basis, Site};
use crate::run::timeline::{Trigger, Written};
use crate::triage::case::{About, End, Holder, Role, Sought};
use crate::triage::evidence::{Birth, Block, Claim, Declaration, Evidence, Number, Part, Release, Thing};
use crate::triage::past::Mark;
use crate::triage::probe::{Datum, as_text};
use crate::triage::scene::{Scene, Spot, calls, heap, naming, recall};

/// The string functions copy with stores that overlap, and only the first of them tells the old value.
const MAX_OVERLAPS: usize = 4;
/// The allocator itself may have touched a block's header since, to set a flag in it.
pub const MAX_ALLOCATOR_WRITES: usize = 4;

/// Memory that was read at `spot`, through the pointer in `base`.
pub struct Slot<'a> {
    pub address: u64,
    pub name: Option<&'a str>,
    pub spot: Option<&'a Spot>,
    pub base: Option<Register>,
}

pub async fn written(tracer: &mut Tracer<'_>, sought: &Sought, slot: Slot<'_>) -> Result<Next> {
    let Slot { address, .. } = slot;
    let is_on_stack = tracer.scene().maps.find(address).is_some_and(|mapping| mapping.name == "[stack]");
    let symbol = match slot.name.is_none() && !is_on_stack {
        true => tracer.scene().probe.symbol(tracer.scene().at(0), address).await?,
        false => None,
    };
    let what = match (slot.name, symbol) {
        (Some(name), _) => Thing::Expression(name.into()),
        (None, Some(symbol)) => Thing::Symbol { name: symbol.name, offset: symbol.offset },
        (None, None) => Thing::Word(address),
    };
    if !matches!(what, Thing::Word(_)) || tracer.trail.start.is_none() {
        let is_unnamed = tracer.trail.steps.is_empty()
            && tracer.trail.start.as_ref().is_none_or(|it| matches!(it.0, Thing::Word(_)));
        tracer.trail.start =
            if is_unnamed { Some((what.clone(), sought.number())) } else { tracer.trail.start.take() };
    }
    let owner = owner(tracer.scene(), address).await?;
    if owner.is_some()
        && let Some(next) = spilled(tracer, sought, &slot).await?
    {
        return Ok(next);
    }
    let (load, is_local) = (tracer.past.mark(), owner.is_some());
    let (old, is_through_library) =
        match last_write(tracer, address, sought.size, owner.as_ref().map(|it| it.1.clone())).await? {
            Written::Never { since_entry: true } => {
                return uninitialised(tracer, owner.map_or(0, |it| it.0), address, what).await;
            }
            Written::Never { .. } => return never_written(tracer, address, what).await,
            Written::ByKernel => {
                let through = calls::callee(tracer.scene(), tracer.scene().own().unwrap_or(0)).await?;
                tracer.step(0, Claim::KernelWrote { what, new: sought.number(), through }).await?;
                return Ok(tracer.born(Birth::Read));
            }
            Written::ByProgram { old, .. } => {
                (old.map(|bits| Number { bits, ..sought.number() }), tracer.scene().is_in_library(0))
            }
        };
    let (scene, new) = (tracer.scene().clone(), sought.number());
    let what = named_by_writer(&scene, address, what).await?;
    if is_through_library {
        if let Some(function) = calls::is_calling(&scene, RELEASERS).await? {
            tracer
                .step(
                    calls::releaser(&scene).await?,
                    Claim::Freed(Release::Holding { what, function, old, new }),
                )
                .await?;
            return stale(tracer, &load, &slot).await;
        } else if calls::is_calling(&scene, ALLOCATORS).await?.is_some() {
            tracer.step(0, Claim::Allocated(Block::NeverSet(what))).await?;
            return Ok(tracer.born(Birth::Unset));
        }
        return by_library(tracer, sought, address, Claim::Wrote { what, old, new, through: None, is_local })
            .await;
    }
    let Some((spot, memory, start)) = store_to(&scene, address).await? else {
        return Ok(Next::End(End::Lost));
    };
    if sought.role == Role::Pointer
        && (memory.size < sought.size || start > address || as_text(sought.bits).is_some() && !is_local)
    {
        tracer.step(0, Claim::Overwrote { what, old, new: Some(new), through: None }).await?;
        tracer.ask_later(About::Guard(spot));
        return damaged(tracer, address).await;
    }
    // What the compiler parks on the stack has no name, and is no step.
    if !(is_local && matches!(what, Thing::Word(_)) && scene.frames[0].line.is_some()) {
        tracer.step(0, Claim::Wrote { what, old, new, through: None, is_local }).await?;
    }
    let Some((_, write)) = spot.instruction().stores().find(|(stored, _)| *stored == memory) else {
        return Ok(Next::End(End::Lost));
    };
    let (skipped, size) = (start.saturating_sub(address), sought.size.min(memory.size));
    let part = Sought { bits: truncate(sought.bits >> (8 * skipped), size), size, ..sought.clone() };
    through(tracer, &part, &spot, write, address.saturating_sub(start)).await
}

pub async fn last_write(
    tracer: &mut Tracer<'_>,
    address: u64,
    size: u64,
    entry: Option<Trigger>,
) -> Result<Written> {
    for _ in 1..MAX_OVERLAPS {
        match tracer.past.back_to_write(address, size, entry.clone()).await? {
            Written::ByProgram { old, new, .. }
                if old == Some(new) && new != 0 && tracer.scene().is_in_library(0) => {}
            written => return Ok(written),
        }
    }
    tracer.past.back_to_write(address, size, entry).await
}

async fn named_by_writer(scene: &Scene, address: u64, what: Thing) -> Result<Thing> {
    let Some(own) = scene.own().filter(|_| !matches!(what, Thing::Expression(_))) else { return Ok(what) };
    let named = naming::in_frame(scene, own)
        .await?
        .into_iter()
        .find(|it| it.datum.address == Some(address) && !it.datum.is_array());
    Ok(named.map_or(what, |it| Thing::Expression(it.datum.expr)))
}

/// The store of the instruction that is about to run which touches `address`, and where that store begins.
async fn store_to(scene: &Scene, address: u64) -> Result<Option<(Spot, Memory, u64)>> {
    let Some(spot) = scene.spot(0).await? else { return Ok(None) };
    for (memory, _) in spot.instruction().stores() {
        if let Some(start) = recall::address(scene, &spot, memory)
            .await?
            .filter(|start| address.wrapping_sub(*start) < memory.size || start.wrapping_sub(address) < 8)
        {
            return Ok(Some((spot.clone(), memory, start)));
        }
    }
    Ok(None)
}

/// A slot of the frame that one instruction alone writes, with a parameter or a temporary, needs no run.
async fn spilled(tracer: &mut Tracer<'_>, sought: &Sought, slot: &Slot<'_>) -> Result<Option<Next>> {
    let (scene, Some(spot)) = (tracer.scene().clone(), slot.spot) else { return Ok(None) };
    let (code, cpu) = (&spot.code, spot.code.cpu);
    let bases =
        [scene.stack_pointer(spot.frame).await?, scene.register(spot.frame, cpu.frame_pointer).await?];
    let start = |memory: &Memory| {
        let base = bases[usize::from(memory.base? != cpu.stack_pointer)].filter(|_| memory.index.is_none());
        Some(memory.address(base.filter(|_| memory.base.is_some_and(|base| cpu.is_frame_base(base)))?, 0))
    };
    let mut uses = Vec::new();
    for (position, instruction) in code.instructions.iter().enumerate() {
        let is_it = |memory: Memory| {
            start(&memory).is_some_and(|start| slot.address.wrapping_sub(start) < memory.size.max(1))
        };
        let takes_address = |it: &&crate::program::arch::Write| {
            it.operation == Operation::AddressOf
                && it.inputs[0].memory().is_some_and(|it| start(&it) == Some(slot.address))
        };
        // A push stores relative to a stack pointer that has moved on since.
        let stores = instruction
            .stores()
            .filter(|(memory, _)| is_it(*memory) && instruction.write_to(cpu.stack_pointer).is_none());
        uses.extend(
            stores
                .map(|(_, write)| write)
                .chain(instruction.writes.iter().filter(takes_address))
                .map(|write| (position, write)),
        );
    }
    let [(position, write)] = uses[..] else { return Ok(None) };
    let (store, [Operand::Register { name, .. }]) = (spot.at(position), &write.inputs[..]) else {
        return Ok(None);
    };
    let is_parameter = code.definitions(name, position) == [Definition::Entry];
    let stored =
        recall::value(&scene, &store, write.inputs[0]).await?.map(|bits| truncate(bits, sought.size));
    if write.operation != Operation::Copy
        || write.to.size() != sought.size
        || stored.is_some_and(|bits| bits != sought.bits)
    {
        return Ok(None);
    }
    let in_register =
        Sought { holder: Holder::Register { name, offset: 0, spot: store.clone() }, ..sought.clone() };
    Ok(match is_parameter {
        true => Some(passed(tracer, sought, &store, name, slot.name).await?),
        false => (slot.name.is_none() && !code.between(position, spot.position).is_empty())
            .then_some(Next::Follow(in_register)),
    })
}

/// A library function is writing, for the user's innermost frame.
async fn by_library(tracer: &mut Tracer<'_>, sought: &Sought, address: u64, claim: Claim) -> Result<Next> {
    let (scene, Claim::Wrote { what, old, new, is_local, .. }) = (tracer.scene().clone(), claim) else {
        return Ok(Next::End(End::Lost));
    };
    let caller = (0..scene.frames.len()).find(|&frame| !scene.is_in_library(frame)).unwrap_or(0);
    let through = calls::callee(&scene, caller).await?;
    let is_any = |names: &[&str]| through.as_deref().is_some_and(|name| names.contains(&name));
    let is_reader = through.as_deref().is_some_and(|name| name.contains("scanf") || name.contains("read"));
    let is_copy = is_any(COPIERS) && as_text(sought.bits).is_none();
    let is_text = through.as_deref().is_some_and(|name| !name.starts_with("mem"));
    let is_damage = is_any(FILLERS)
        && !is_copy
        && !is_reader
        // Nothing was harmed if the value stayed, and QEMU's ARM also stops for stores that are only nearby.
        && old.is_none_or(|old| old.bits != new.bits)
        && (sought.role == Role::Pointer && sought.bits != 0 || is_text && sought.size > 1);
    let birth = match &through {
        _ if is_reader => Birth::Read,
        Some(name) if name != "memset" => Birth::Library { function: name.clone(), is_failure: false },
        _ => Birth::Constant,
    };
    tracer
        .step(
            0,
            if is_damage {
                Claim::Overwrote { what, old, new: Some(new), through }
            } else {
                Claim::Wrote { what, old, new, through, is_local }
            },
        )
        .await?;
    if is_damage {
        return damaged(tracer, address).await;
    }
    if let Some(call) = scene.spot(caller).await?.filter(|_| is_copy)
        && let Some(call) = tracer.go_to(&call).await?
        && let [to, from, ..] = call.code.cpu.arguments
        && let (Some(to), Some(from)) =
            (tracer.scene().register(0, to).await?, tracer.scene().register(0, from).await?)
        && let source = from.wrapping_add(address.wrapping_sub(to))
        && tracer.scene().word(source, sought.size).await? == Some(sought.bits)
    {
        let base = Some(call.code.cpu.arguments[1]);
        return Ok(Next::Follow(Sought {
            holder: Holder::Memory { address: source, name: None, spot: Some(call), base },
            ..sought.clone()
        }));
    }
    Ok(tracer.born(birth))
}

/// The last step has written something else where the value was looked for. That is no damage if the writer kept to a
/// block of its own: the reader may have gone past the end of another, or have kept a stale pointer.
async fn damaged(tracer: &mut Tracer<'_>, address: u64) -> Result<Next> {
    let scene = tracer.scene().clone();
    let (Some(block), Some(own)) = (heap::block_around(&scene, address).await?, scene.own()) else {
        return Ok(tracer.born(Birth::Damage));
    };
    let named = naming::in_frame(&scene, own).await?;
    let overruns = |it: &Datum| {
        it.is_array()
            && it.address.is_some_and(|start| (block..=address.saturating_sub(it.size)).contains(&start))
    };
    let data = || named.iter().map(|it| &it.datum);
    let is_own_block = data().any(|it| it.is_pointer() && it.bits == Some(block)) && !data().any(overruns);
    if let Some(step) = tracer.trail.steps.last_mut().filter(|_| is_own_block) {
        step.basis = Basis::Inferred;
    }
    Ok(tracer.born(Birth::Damage))
}

/// The value is one of the allocator's records. Either the block is still free, and was read through a stale pointer,
/// or it has been given out again, and its new owner has not set it.
async fn stale(tracer: &mut Tracer<'_>, load: &Mark, slot: &Slot<'_>) -> Result<Next> {
    tracer.past.go_to(load).await?;
    let next = tracer.born(Birth::Damage);
    if !heap::is_free(tracer.scene(), slot.address).await? {
        tracer.trail.steps.last_mut().into_iter().for_each(|step| step.basis = Basis::Inferred);
    }
    if let Some((spot, name)) = slot.spot.zip(slot.base) {
        let size = spot.code.cpu.word;
        if let Some(bits) = recall::value(tracer.scene(), spot, Operand::Register { name, size })
            .await?
            .or(Some(slot.address))
        {
            let holder = Holder::Register { name, offset: 0, spot: spot.clone() };
            tracer.ask_later(About::Keeper(Sought { bits, size, role: Role::Pointer, holder }));
        }
    }
    Ok(next)
}

/// Nothing has written the slot since the call of `frame` began.
async fn uninitialised(tracer: &mut Tracer<'_>, frame: usize, address: u64, what: Thing) -> Result<Next> {
    let scene = tracer.scene().clone();
    for own in
        scene.own_frames().into_iter().filter(|&own| scene.frames[own].address == scene.frames[frame].address)
    {
        let names: Vec<_> =
            scene.probe.variables(scene.at(own)).await?.into_iter().map(|variable| variable.name).collect();
        let data = scene.probe.data(scene.at(own), &names).await?;
        let variable = data
            .into_iter()
            .flatten()
            .find(|it| it.address.is_some_and(|start| address.wrapping_sub(start) < it.size));
        let (Some(variable), Some((source, line))) = (variable, scene.source_of(&scene.place(own)).await?)
        else {
            continue;
        };
        let site = scene
            .probe
            .quoted(Site {
                line: source.declaration(&variable.expr, line).or(Some(line)),
                ..scene.place(own)
            })
            .await?;
        let what = if let Thing::Word(_) = what { Thing::Expression(variable.expr) } else { what };
        let step = Evidence::observed(Claim::Declared(Declaration::Uninitialised(what)), site);
        tracer.trail.steps.push(Evidence { stack: scene.from(own).stack(), ..step });
        return Ok(tracer.born(Birth::Unset));
    }
    Ok(Next::End(End::NeverWritten(what)))
}

async fn never_written(tracer: &mut Tracer<'_>, address: u64, what: Thing) -> Result<Next> {
    let scene = tracer.scene().clone();
    if let Some(symbol) = scene.probe.symbol(scene.at(0), address).await?
        && let Some(site) = scene.probe.definition(symbol.name.split('.').next().unwrap_or_default()).await?
    {
        tracer.trail.steps.push(Evidence::observed(
            Claim::Declared(Declaration::InitialValue(what)),
            scene.probe.quoted(site).await?,
        ));
        return Ok(tracer.born(Birth::Unset));
    }
    let Some(block) = heap::block_around(&scene, address).await? else {
        return Ok(Next::End(End::NeverWritten(what)));
    };
    let Some(step) = allocation(tracer, block, Block::NeverSet(what.clone())).await? else {
        return Ok(Next::End(End::NeverWritten(what)));
    };
    tracer.trail.steps.push(step.with_part(Part::Origin(Birth::Unset)));
    Ok(Next::End(End::Origin))
}

/// The call that last made a block at `pointer`.
pub async fn allocation(tracer: &mut Tracer<'_>, pointer: u64, block: Block) -> Result<Option<Evidence>> {
    for _ in 0..MAX_ALLOCATOR_WRITES {
        let Written::ByProgram { old, new, .. } = tracer.past.back_to_write(pointer - 8, 8, None).await?
        else {
            break;
        };
        if old.is_none_or(|old| (old ^ new) > 7) {
            let is_allocator = calls::is_calling(tracer.scene(), ALLOCATORS).await?.is_some();
            return Ok(tracer.sighting(0, Claim::Allocated(block)).await?.filter(|_| is_allocator));
        }
    }
    Ok(None)
}
