//! The trail from its start to its end.

use anyhow::Result;
use async_trait::async_trait;

use super::memory::{self, Slot};
use super::tracer::{Next, Tracer};
use super::{calls, registers, starts, text};
use crate::program::arch::Register;
use crate::program::code::Definition;
use crate::run::timeline::Trigger;
use crate::triage::case::{About, Case, End, Holder, Role, Sought, Trail};
use crate::triage::evidence::{Birth, Claim, Number, Release, Thing};
use crate::triage::failure::{Lead, NULL_REACH};
use crate::triage::probe::as_text;
use crate::triage::scene::{self, Spot};
use crate::triage::source::{Cost, Means, Source};

const MAX_STEPS: usize = 12;
/// Not every move leaves a step.
const MOVES_PER_STEP: usize = 16;
const MAX_DEFINITIONS: usize = 200;

pub struct ValueTrail;

#[async_trait]
impl Source for ValueTrail {
    fn activity(&self) -> &'static str {
        "Tracing the bad value"
    }

    fn cost(&self, case: &Case) -> Option<Cost> {
        let is_value = matches!(
            case.failure.lead.as_ref()?,
            Lead::Address(_)
                | Lead::Operand { .. }
                | Lead::Argument { .. }
                | Lead::Variable { .. }
                | Lead::Condition
                | Lead::Checked { .. }
                | Lead::Printed { .. }
        );
        (is_value && case.is_reproduced == Some(true)).then_some(Cost::Search(4))
    }

    async fn gather(&self, case: &mut Case, means: &mut Means<'_>) -> Result<()> {
        let (Some(past), Some(lead)) = (&mut means.past, case.failure.lead.clone()) else { return Ok(()) };
        let start = past.fault.clone();
        let show = |trail: &Trail| means.landmarks.publish(None, trail, &start, false, &means.debuggee.scope);
        let mut tracer = Tracer::new(past, 0);
        tracer.watcher = &show;
        tracer.trail.start = case.failure.symptom.culprit().and_then(|datum| {
            Some((
                Thing::Expression(datum.expr.clone()),
                Number { bits: datum.bits?, size: datum.size, is_pointer: datum.is_pointer() },
            ))
        });
        follow_lead(&mut tracer, &lead).await?;
        tracer.hand_over(case);
        Ok(())
    }
}

#[crate::boxed]
pub async fn follow_lead(tracer: &mut Tracer<'_>, lead: &Lead) -> Result<()> {
    let end = async {
        let first = match lead {
            Lead::Printed { address, word, at } => Box::pin(text::start(tracer, *address, word, *at)).await?,
            _ => Box::pin(starts::start(tracer, lead)).await?,
        };
        let Some(sought) = first else { return Ok(End::Lost) };
        if was_unmapped(tracer, &sought).await? {
            Ok(End::Origin)
        } else {
            follow(tracer, sought, MAX_STEPS).await
        }
    };
    let end = end.await;
    tracer.end_with(end)
}

#[crate::boxed]
pub async fn follow(tracer: &mut Tracer<'_>, mut sought: Sought, max_steps: usize) -> Result<End> {
    let mut shown = 0;
    for _ in 0..max_steps * MOVES_PER_STEP {
        if std::mem::replace(&mut shown, tracer.trail.steps.len()) != tracer.trail.steps.len() {
            (tracer.watcher)(&tracer.trail);
        }
        let next = match &sought.holder {
            // A step is not over until it is known whether the value began there.
            Holder::Memory { .. } if tracer.trail.steps.len() >= max_steps => break,
            Holder::Register { name, offset, spot } => {
                Box::pin(in_register(tracer, &sought, name, *offset, spot)).await?
            }
            Holder::Memory { address, name, spot, base } => {
                let slot =
                    Slot { address: *address, name: name.as_deref(), spot: spot.as_ref(), base: *base };
                Box::pin(memory::written(tracer, &sought, slot)).await?
            }
        };
        match next {
            Next::Follow(earlier) => sought = earlier,
            Next::End(end) => return Ok(end),
        }
    }
    Ok(End::TooLong)
}

async fn in_register(
    tracer: &mut Tracer<'_>,
    sought: &Sought,
    name: Register,
    offset: u64,
    spot: &Spot,
) -> Result<Next> {
    let (code, definitions) = (&spot.code, spot.code.definitions(name, spot.position));
    let position = |definition: &Definition| {
        if let Definition::At(position) = definition { Some(*position) } else { code.entry }
    };
    let (spot, definition) = match definitions[..] {
        [only] => (spot.clone(), only),
        _ if definitions.is_empty() || definitions.len() > MAX_DEFINITIONS => {
            return Ok(Next::End(End::Lost));
        }
        _ => {
            let later = tracer.past.mark();
            let Some(arrived) =
                tracer.back_to(spot, &definitions.iter().filter_map(position).collect::<Vec<_>>()).await?
            else {
                return Ok(Next::End(End::Lost));
            };
            let definition = definitions
                .iter()
                .copied()
                .find(|it| position(it) == Some(arrived.position))
                .unwrap_or(Definition::Entry);
            // A call makes its result after it has begun.
            if definition != Definition::Entry && arrived.instruction().is_call() {
                tracer.past.go_to(&later).await?;
                (spot.clone(), definition)
            } else {
                (arrived, definition)
            }
        }
    };
    let Definition::At(position) = definition else {
        return calls::passed(tracer, sought, &spot, name, None).await;
    };
    let setter = spot.at(position);
    match setter.instruction().write_to(name) {
        Some(write) => registers::through(tracer, sought, &setter, write, offset).await,
        None => Box::pin(calls::returned(tracer, sought, &spot, position, name, offset)).await,
    }
}

/// A pointer that leads nowhere may have been right until its memory went back to the kernel: by `free` of a large
/// block, `munmap` or `dlclose`.
async fn was_unmapped(tracer: &mut Tracer<'_>, sought: &Sought) -> Result<bool> {
    let maps = &tracer.scene().maps;
    let lowest_library =
        maps.0.iter().filter(|it| it.name.contains(".so")).map(|it| it.start).min().unwrap_or(u64::MAX);
    let could_have_been = (NULL_REACH.max(lowest_library / 2)..maps.0.last().map_or(0, |it| it.end))
        .contains(&sought.bits)
        && sought.bits >> 48 == 0;
    if sought.role != Role::Pointer
        || !could_have_been
        || maps.find(sought.bits).is_some()
        || as_text(sought.bits).is_some()
    {
        return Ok(false);
    }
    let fault = tracer.past.mark();
    tracer.ask_later(About::Keeper(sought.clone()));
    if !tracer.past.back_to(&[Trigger::Unmap { address: sought.bits }]).await? {
        tracer.open.pop();
        return tracer.past.go_to(&fault).await.map(|()| false);
    }
    let frame = scene::calls::releaser(tracer.scene()).await?;
    let function = scene::calls::callee(tracer.scene(), frame).await?;
    tracer.step(frame, Claim::Freed(Release::Unmapped { function })).await?;
    Ok(matches!(tracer.born(Birth::Damage), Next::End(End::Origin)))
}
