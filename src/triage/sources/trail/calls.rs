//! The steps of a trail that cross a call: an argument, and a result.

use anyhow::Result;

use super::tracer::{Next, Tracer};
use crate::program::arch::{Flow, Operand, Register, truncate};
use crate::program::code::Code;
use crate::program::names::short_name;
use crate::program::own::{self, Ownership};
use crate::run::timeline::Trigger;
use crate::triage::case::{About, End, Holder, Role, Sought};
use crate::triage::evidence::{Birth, Claim};
use crate::triage::scene::{Scene, Spot, calls, naming, recall};

/// A longer function of a toolchain is not worth walking through.
const MAX_FOREIGN_INSTRUCTIONS: usize = 150;
const MAX_TAIL_CALLS: usize = 4;

/// The register is as the caller left it. `parameter` is its name in the callee.
pub async fn passed(
    tracer: &mut Tracer<'_>,
    sought: &Sought,
    spot: &Spot,
    name: Register,
    parameter: Option<&str>,
) -> Result<Next> {
    let scene = tracer.scene().clone();
    let Some(caller) = scene.caller(spot.frame).await?.filter(|&caller| !scene.is_in_library(caller)) else {
        return Ok(Next::End(End::Lost));
    };
    let Some(call) = scene.spot(caller).await? else { return Ok(Next::End(End::Lost)) };
    tracer.is_returning = false;
    if scene.own_from(caller) == Some(caller)
        && scene.ownership(&scene.frames[caller - 1]) != Ownership::Foreign
    {
        let callee = scene.place(caller - 1).function;
        let argument = argument(&scene, caller, &callee, parameter, sought.bits).await?;
        tracer.step(caller, Claim::Passed { argument, callee }).await?;
    }
    Ok(Next::Follow(Sought { holder: Holder::Register { name, offset: 0, spot: call }, ..sought.clone() }))
}

/// The argument as the caller's source has it, and the parameter's name.
async fn argument(
    scene: &Scene,
    caller: usize,
    callee: &str,
    parameter: Option<&str>,
    bits: u64,
) -> Result<Option<(String, String)>> {
    let mut parameters = scene.probe.variables(scene.at(caller - 1)).await?;
    parameters.retain(|variable| variable.is_argument);
    let holds =
        |it: &crate::gdb::mi::Local| it.value.as_deref().and_then(crate::gdb::mi::read_integer) == Some(bits);
    let by_value = || {
        parameters.iter().position(holds).filter(|_| parameters.iter().filter(|it| holds(it)).count() == 1)
    };
    let position = parameters.iter().position(|it| Some(&*it.name) == parameter).or_else(by_value);
    let (Some(position), Some((source, line))) = (position, scene.source_of(&scene.place(caller)).await?)
    else {
        return Ok(None);
    };
    let call = source
        .calls(line..=line)
        .into_iter()
        .find(|call| call.name == short_name(callee) && call.arguments.len() == parameters.len());
    Ok(call.map(|mut call| (call.arguments.swap_remove(position), parameters.swap_remove(position).name)))
}

/// The register holds the result of the call at `call`, and has held it until `spot`.
pub async fn returned(
    tracer: &mut Tracer<'_>,
    sought: &Sought,
    spot: &Spot,
    call: usize,
    name: Register,
    offset: u64,
) -> Result<Next> {
    let (mut call, scene) = (spot.at(call), tracer.scene().clone());
    if std::mem::take(&mut tracer.is_returning) {
        tracer.step_at(&call, Claim::Returned { value: sought.number() }).await?;
    }
    // The callee's last return is the one in question only if it has not been called again since.
    let now = scene.spot(call.frame).await?.map_or(call.position, |now| now.position);
    let may_call_again = |&at: &usize| {
        let (this, other) = (call.instruction().target(), &call.code.instructions[at]);
        at != call.position
            && other.is_call()
            && (other.target() == this || this.and_then(Operand::constant).is_none())
    };
    let is_in_call = !scene.is_executing(call.frame) && may_call_again(&now) || now == call.position;
    if call.code.between(call.position, now).iter().any(may_call_again) || is_in_call {
        let Some(after) = tracer.back_to(spot, &[call.position + 1]).await? else {
            return Ok(Next::End(End::Lost));
        };
        call = after.at(call.position);
    }
    let (before, stack) = (tracer.past.mark(), tracer.scene().stack_range(&call).await?);
    let Some(mut target) = target_of(tracer, &mut call).await? else { return Ok(Next::End(End::Lost)) };
    let function = calls::name_at(tracer.scene(), target).await?.unwrap_or_else(|| "a function".into());
    tracer.step_at(&call, Claim::Took { function: function.clone() }).await?;
    let stack = stack.start().saturating_sub(call.code.cpu.return_slot())..=*stack.end();
    for _ in 0..MAX_TAIL_CALLS {
        let entry = calls::past_stub(tracer.scene(), target).await?;
        let Some(code) = followable(tracer.scene(), entry).await? else {
            let function = calls::name_at(tracer.scene(), target).await?.unwrap_or(function);
            return from_library(tracer, sought, &call, function).await;
        };
        if !is_own(&code)
            && let Some(next) = in_pointer_class(tracer, sought, &call).await?
        {
            return Ok(next);
        }
        let trigger =
            |at: usize| Trigger::Instruction { address: code.instructions[at].address, stack: stack.clone() };
        if !tracer.past.back_from(&before, &code.exits().into_iter().map(trigger).collect::<Vec<_>>()).await?
        {
            break;
        }
        let Some(exit) = tracer.scene().spot(0).await? else { break };
        if exit.instruction().flow == Flow::Return {
            let held = tracer.scene().register(0, name).await?.map(|bits| truncate(bits, sought.size));
            if held.is_some_and(|held| held != sought.bits) && sought.role != Role::Condition {
                break;
            }
            tracer.is_returning = true;
            return Ok(Next::Follow(Sought {
                holder: Holder::Register { name, offset, spot: exit },
                ..sought.clone()
            }));
        }
        tracer.step(0, Claim::Returned { value: sought.number() }).await?;
        let Some(next) = calls::target(tracer.scene(), &exit).await? else { break };
        (target, call) = (next, exit);
    }
    Ok(Next::End(End::Lost))
}

/// Goes to the call if its target cannot be worked out from here.
async fn target_of(tracer: &mut Tracer<'_>, call: &mut Spot) -> Result<Option<u64>> {
    if let Some(target) = calls::target(tracer.scene(), call).await? {
        return Ok(Some(target));
    }
    let Some(arrived) = tracer.go_to(call).await? else { return Ok(None) };
    *call = arrived;
    calls::target(tracer.scene(), call).await
}

fn is_own(code: &Code) -> bool {
    code.entry.and_then(|entry| code.line(entry)).is_some_and(|line| own::is_own_file(&line.file))
}

/// The function at `entry`, unless it is a library's.
async fn followable(scene: &Scene, entry: u64) -> Result<Option<std::sync::Arc<Code>>> {
    let Some(cpu) = scene.cpu.filter(|_| !own::is_installed_library(scene.module(entry))) else {
        return Ok(None);
    };
    let is_stripped = scene.own().is_some_and(|own| scene.frames[own].line.is_none());
    let is_small = |code: &Code| {
        code.line(code.entry.unwrap_or(0)).is_some() && code.instructions.len() <= MAX_FOREIGN_INSTRUCTIONS
    };
    Ok(scene
        .probe
        .code(scene.at(0), cpu, entry, entry)
        .await?
        .filter(|code| is_own(code) || is_small(code) || is_stripped))
}

/// A smart pointer or an iterator on the user's line that holds the value saves the walk through its members.
async fn in_pointer_class(tracer: &Tracer<'_>, sought: &Sought, call: &Spot) -> Result<Option<Next>> {
    let Some((site, own)) = tracer.site_of(call).await?.zip(tracer.scene().own_from(call.frame)) else {
        return Ok(None);
    };
    let named = naming::on_line(tracer.scene(), own, &site).await?.into_iter();
    let mut holders =
        named.filter(|it| it.usage == crate::program::syntax::Usage::Dereferenced).map(|it| it.datum);
    let found = holders
        .find(|it| it.is_pointer_class() && it.bits == Some(sought.bits) && sought.role == Role::Pointer);
    let holder = found.and_then(|it| {
        Some(Holder::Memory { address: it.address?, name: Some(it.expr), spot: None, base: None })
    });
    Ok(holder.map(|holder| Next::Follow(Sought { holder, ..sought.clone() })))
}

async fn from_library(
    tracer: &mut Tracer<'_>,
    sought: &Sought,
    call: &Spot,
    function: String,
) -> Result<Next> {
    let cpu = call.code.cpu;
    let first = Operand::Register { name: cpu.arguments[0], size: cpu.word };
    if let Some(bits) = recall::value(tracer.scene(), call, first).await? {
        let role = if tracer.scene().maps.find(bits).is_some() { Role::Pointer } else { Role::Number };
        let holder = Holder::Register { name: cpu.arguments[0], offset: 0, spot: call.clone() };
        tracer.ask_later(About::Value(Sought { bits, size: cpu.word, role, holder }));
    }
    if tracer.trail.steps.is_empty() {
        tracer.step(call.frame, Claim::Took { function: function.clone() }).await?;
    }
    let is_failure = sought.role == Role::Pointer && [0, truncate(u64::MAX, cpu.word)].contains(&sought.bits);
    Ok(tracer.born(Birth::Library { function, is_failure }))
}
