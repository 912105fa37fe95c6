//! Trails that follow no value, but find the one write or call that did the damage.

use anyhow::Result;
use async_trait::async_trait;

use super::trail::{MAX_ALLOCATOR_WRITES, Next, Tracer, allocation, last_write, owner};
use crate::program::libc::heap::{self as chunks};
use crate::program::libc::{ALLOCATORS, RELEASERS};
use crate::protocol::triage::Site;
use crate::run::timeline::{Trigger, Written};
use crate::triage::case::{About, Case, End};
use crate::triage::evidence::{Birth, Block, Claim, Evidence, Number, Release, Thing};
use crate::triage::failure::{Lead, last_line};
use crate::triage::scene::{calls, heap};
use crate::triage::source::{Cost, Means, Source};

pub struct Damage;

#[async_trait]
impl Source for Damage {
    fn activity(&self) -> &'static str {
        "Finding who did the damage"
    }

    fn cost(&self, case: &Case) -> Option<Cost> {
        let is_damage = matches!(
            case.failure.lead.as_ref()?,
            Lead::Overwritten { .. } | Lead::Heap(_) | Lead::FreeList | Lead::FreedTwice(_)
        );
        (is_damage && case.is_reproduced == Some(true)).then_some(Cost::Search(4))
    }

    async fn gather(&self, case: &mut Case, means: &mut Means<'_>) -> Result<()> {
        let Some(past) = &mut means.past else { return Ok(()) };
        let (mut tracer, mut victim) = (Tracer::new(past, 0), None);
        let end = match case.failure.lead.clone() {
            Some(Lead::Overwritten { address, what, own_writes }) => {
                overwritten(&mut tracer, address, what, own_writes, &mut victim).await
            }
            Some(Lead::Heap(damage)) => heap_header(&mut tracer, damage).await,
            Some(Lead::FreedTwice(pointer)) => freed_twice(&mut tracer, pointer).await,
            _ => free_list(&mut tracer).await,
        };
        tracer.end_with(end)?;
        tracer.hand_over(case);
        case.failure.location = case.failure.location.take().or(victim);
        Ok(())
    }
}

async fn begin(tracer: &mut Tracer<'_>, address: u64, what: &Thing) -> Result<()> {
    let bits = tracer.scene().word(address, tracer.scene().word_size()).await?.unwrap_or(0);
    tracer.trail.start = Some((what.clone(), Number::pointer(bits)));
    Ok(())
}

/// The program stands at a write that has no business there.
async fn blame(tracer: &mut Tracer<'_>, what: &Thing, written: Written) -> Result<End> {
    let scene = tracer.scene().clone();
    let through = calls::callee(&scene, scene.own().unwrap_or(0)).await?;
    let (old, new) =
        if let Written::ByProgram { old, new, .. } = written { (old, Some(new)) } else { (None, None) };
    tracer
        .step(
            0,
            Claim::Overwrote {
                what: what.clone(),
                old: old.map(Number::pointer),
                new: new.map(Number::pointer),
                through,
            },
        )
        .await?;
    scene
        .spot(scene.own().unwrap_or(0))
        .await?
        .into_iter()
        .for_each(|spot| tracer.ask_later(About::Guard(spot)));
    Ok(if let Next::End(end) = tracer.born(Birth::Damage) { end } else { End::Lost })
}

/// The last write may only have changed what had already run over, so the first is the cause.
async fn overwritten(
    tracer: &mut Tracer<'_>,
    address: u64,
    what: Thing,
    own_writes: u64,
    victim: &mut Option<Site>,
) -> Result<End> {
    let size = tracer.scene().word_size();
    begin(tracer, address, &what).await?;
    let entry = owner(tracer.scene(), address).await?.map(|(_, entry)| entry);
    let last = last_write(tracer, address, size, entry).await?;
    if let Written::Never { .. } = last {
        return Ok(End::NeverWritten(what));
    }
    let end = blame(tracer, &what, last).await?;
    let Some((frame, entry)) = owner(tracer.scene(), address).await?.filter(|_| last != Written::ByKernel)
    else {
        return Ok(end);
    };
    if let Some(spot) = tracer.scene().spot(frame).await? {
        *victim = last_line(tracer.scene(), &spot.code).await?;
    }
    let Some(first) = tracer.past.go_to_nth_write(address, size, entry, own_writes + 1).await? else {
        return Ok(end);
    };
    let here = calls::own_site(tracer.scene()).await?;
    // One call or loop may take several writes to cover the word.
    let is_same =
        tracer.trail.steps.pop_if(|step| here.is_some_and(|here| here.is_same_line(&step.site))).is_some();
    tracer.trail.steps.iter_mut().for_each(|step| step.part = crate::triage::evidence::Part::Carrier);
    match (first, last) {
        (Written::ByProgram { old, .. }, Written::ByProgram { new, is_done, .. }) if is_same => {
            blame(tracer, &what, Written::ByProgram { old, new, is_done }).await
        }
        _ => blame(tracer, &what, first).await,
    }
}

/// Gives whether something other than the allocator wrote the word.
async fn foreign_write(tracer: &mut Tracer<'_>, address: u64, what: Thing) -> Result<bool> {
    for _ in 0..MAX_ALLOCATOR_WRITES {
        match last_write(tracer, address, 8, None).await? {
            Written::Never { .. } => break,
            Written::ByProgram { old, new, .. }
                if calls::is_calling(tracer.scene(), &[RELEASERS, ALLOCATORS].concat()).await?.is_some() =>
            {
                if old.is_none_or(|old| (old ^ new) > 7) {
                    break;
                }
            }
            written => return Ok(matches!(blame(tracer, &what, written).await?, End::Origin)),
        }
    }
    Ok(false)
}

async fn heap_header(tracer: &mut Tracer<'_>, damage: chunks::Damage) -> Result<End> {
    let (what, fault) = (Thing::SizeField(Some(damage.block_size)), tracer.past.mark());
    begin(tracer, damage.header, &what).await?;
    if foreign_write(tracer, damage.header, what).await? {
        let allocated = allocation(tracer, damage.block, Block::Overrun).await?;
        let caller = allocated.as_ref().and_then(|it| it.stack.entries.get(1)).map(|(site, _)| site.clone());
        tracer.context.extend(
            allocated
                .into_iter()
                .chain(caller.map(|site| Evidence::observed(Claim::Wraps { is_release: false }, site))),
        );
        return Ok(End::Origin);
    }
    // A size that was changed to one that looks valid leads the walk astray one chunk later.
    tracer.past.go_to(&fault).await?;
    Ok(if foreign_write(tracer, damage.block - 8, Thing::SizeField(None)).await? {
        End::Origin
    } else {
        End::NoDamageSeen
    })
}

/// malloc takes the next free block's address from the one that it gives out, so a bad head of a free list was
/// written into the block that was the head before.
async fn free_list(tracer: &mut Tracer<'_>) -> Result<End> {
    let scene = tracer.scene().clone();
    let heads = heap::free_lists(&scene).await?;
    let is_bad = |block: u64| !block.is_multiple_of(16) || !scene.maps.allows(block, 'w');
    let Some((head, _)) = heads.into_iter().find(|(_, block)| is_bad(*block)) else {
        return Ok(End::NoDamageSeen);
    };
    begin(tracer, head, &Thing::FreeLink).await?;
    let Written::ByProgram { old: Some(block), .. } = last_write(tracer, head, 8, None).await? else {
        return Ok(End::NoDamageSeen);
    };
    if !foreign_write(tracer, block, Thing::FreeLink).await? {
        return Ok(End::NoDamageSeen);
    }
    let freed = release(tracer, Some(block), Release::BeforeWrite).await?;
    tracer.context.extend(freed);
    Ok(End::Origin)
}

/// The last release of `pointer` before the present moment, or of any block.
async fn release(tracer: &mut Tracer<'_>, argument: Option<u64>, why: Release) -> Result<Option<Evidence>> {
    if !tracer.past.back_to(&["free", "realloc"].map(|function| Trigger::Call { function, argument })).await?
    {
        return Ok(None);
    }
    let frame = calls::releaser(tracer.scene()).await?;
    tracer.sighting(if Some(frame) == tracer.scene().own() { 0 } else { frame }, Claim::Freed(why)).await
}

async fn freed_twice(tracer: &mut Tracer<'_>, pointer: Option<u64>) -> Result<End> {
    // The last call is the one that failed.
    release(tracer, pointer, Release::FirstTime).await?;
    let Some(cpu) = tracer.scene().cpu else { return Ok(End::Lost) };
    let pointer = tracer.scene().register(0, cpu.arguments[0]).await?;
    tracer.trail.start = pointer.map(|bits| (Thing::Word(bits), Number::pointer(bits)));
    let Some(first) = release(tracer, pointer, Release::FirstTime).await? else {
        return Ok(End::NoEarlierRelease);
    };
    tracer.trail.steps.push(first);
    tracer.born(Birth::Damage);
    Ok(End::Origin)
}
