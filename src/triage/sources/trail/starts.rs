//! Turns a failure's lead into the first value to follow.

use anyhow::Result;

use super::operands::wrong;
use super::registers::{input, operands_of};
use super::tracer::Tracer;
use crate::program::arch::{Flow, Operand, Operation, Write, truncate};
use crate::program::names::short_name;
use crate::triage::case::{About, Holder, Role, Sought};
use crate::triage::evidence::{Claim, Evidence, Number, Thing};
use crate::triage::failure::{Lead, WrongArgument, explains};
use crate::triage::probe::Datum;
use crate::triage::scene::{Spot, calls, naming, recall};

/// What reports a failure, and has no say in it.
const MESSENGERS: [&str; 5] = ["panicking::", "rust_begin_unwind", "__rust_", "_failed", "__throw_"];

pub async fn start(tracer: &mut Tracer<'_>, lead: &Lead) -> Result<Option<Sought>> {
    let frame = match lead {
        Lead::Variable { frame, datum } => return variable(tracer, *frame, datum).await,
        Lead::Condition => return condition(tracer).await,
        Lead::Checked { expression, value } => return checked(tracer, expression, *value).await,
        Lead::Operand { frame, .. } | Lead::Argument { frame, .. } => *frame,
        _ => 0,
    };
    let Some(spot) = tracer.scene().spot(frame).await? else { return Ok(None) };
    tracer.ask_later(About::Guard(spot.clone()));
    match *lead {
        Lead::Address(memory) => {
            let sum = Write::new(Operand::Constant(0), Operation::AddressOf, [Operand::Memory(memory)]);
            let (Some(operands), Some(address)) = (
                operands_of(tracer, &spot, &sum).await?,
                recall::address(tracer.scene(), &spot, memory).await?,
            ) else {
                return Ok(None);
            };
            // A pointer that is valid may still be the wrong one, such as one to a string literal.
            let (index, role) =
                wrong(Role::Pointer, address as i64, sum.operation, &operands, &tracer.scene().maps)
                    .unwrap_or((0, Role::Pointer));
            for (_, other) in operands.iter().enumerate().filter(|(other, _)| *other != index) {
                input(tracer, &spot, *other, Role::Number)
                    .await?
                    .into_iter()
                    .for_each(|it| tracer.ask_later(About::Value(it)));
            }
            input(tracer, &spot, operands[index], role).await
        }
        Lead::Operand { operand, is_pointer, .. } => {
            operand_at(
                tracer,
                spot,
                &[operand],
                if is_pointer { Role::Pointer } else { Role::Number },
                |_| true,
            )
            .await
        }
        Lead::Argument { which, .. } => {
            let (cpu, scene) = (spot.code.cpu, tracer.scene().clone());
            let all: Vec<_> =
                cpu.arguments.iter().map(|name| Operand::Register { name, size: cpu.word }).collect();
            match which {
                WrongArgument::Pointer(at) => {
                    operand_at(tracer, spot, &all[at..=at], Role::Pointer, |_| true).await
                }
                WrongArgument::Length(at) => {
                    operand_at(tracer, spot, &all[at..=at], Role::Number, |_| true).await
                }
                WrongArgument::Unusable(near) => {
                    operand_at(tracer, spot, &all, Role::Pointer, |bits| explains(&scene, bits, near)).await
                }
            }
        }
        _ => Ok(None),
    }
}

/// The first of the operands whose value `is_it`. If that cannot be worked out from here, it goes to the instruction.
async fn operand_at(
    tracer: &mut Tracer<'_>,
    mut spot: Spot,
    operands: &[Operand],
    role: Role,
    is_it: impl Fn(u64) -> bool,
) -> Result<Option<Sought>> {
    loop {
        for &operand in operands {
            match recall::value(tracer.scene(), &spot, operand).await? {
                Some(bits) if is_it(bits) => return input(tracer, &spot, (operand, bits), role).await,
                Some(_) => {}
                None => break,
            }
        }
        let is_exact = tracer.is_exactly_at(&spot).await?;
        let Some(arrived) = tracer.go_to(&spot).await?.filter(|_| !is_exact) else { return Ok(None) };
        spot = arrived;
    }
}

async fn variable(tracer: &Tracer<'_>, frame: usize, datum: &Datum) -> Result<Option<Sought>> {
    let (scene, Some(bits)) = (tracer.scene(), datum.bits) else { return Ok(None) };
    let (spot, role) =
        (scene.spot(frame).await?, if datum.is_pointer() { Role::Pointer } else { Role::Number });
    let mut holders = Vec::from_iter(datum.address.map(|address| Holder::Memory {
        address,
        name: Some(datum.expr.clone()),
        spot: spot.clone(),
        base: None,
    }));
    if let Some(spot) = spot.filter(|_| holders.is_empty()) {
        for &name in if scene.is_executing(frame) { spot.code.cpu.registers } else { spot.code.cpu.preserved }
        {
            let holds_it =
                scene.register(frame, name).await?.map(|it| truncate(it, datum.size)) == Some(bits);
            holders.extend(holds_it.then(|| Holder::Register { name, offset: 0, spot: spot.clone() }));
        }
    }
    // Of two registers with the same value, nothing here tells which is the variable.
    Ok(holders.pop().filter(|_| holders.is_empty()).map(|holder| Sought {
        bits,
        size: datum.size,
        role,
        holder,
    }))
}

/// A framework compares in its own code, so the trail begins at the variable, or at the call that the check names first.
async fn checked(tracer: &mut Tracer<'_>, expression: &str, value: Option<i64>) -> Result<Option<Sought>> {
    let scene = tracer.scene().clone();
    let Some(own) = scene.own() else { return Ok(None) };
    if crate::gdb::classify::is_pure(expression)
        && !expression.contains('"')
        && let Some(datum) = naming::datum(&scene, own, expression).await?
    {
        return variable(tracer, own, &datum).await;
    }
    let (Some(spot), Some(value), Some((callee, _))) =
        (scene.spot(own).await?, value, expression.split_once('('))
    else {
        return Ok(None);
    };
    let on_line = |&at: &usize| {
        spot.code.instructions[at].is_call() && spot.code.line(at) == spot.code.line(spot.position)
    };
    for position in (0..spot.position).rev().filter(on_line) {
        let target = spot.code.instructions[position].target().and_then(Operand::constant);
        let name = calls::name_at(&scene, target.unwrap_or(0)).await?.map(|it| short_name(&it));
        if name.is_some_and(|name| callee.rsplit(['.', '>', ':']).next() == Some(&name)) {
            let size = if i32::try_from(value).is_ok() { 4 } else { 8 };
            let bits = truncate(value as u64, size);
            tracer.trail.start =
                Some((Thing::Expression(expression.into()), Number { bits, size, is_pointer: false }));
            let holder =
                Holder::Register { name: spot.code.cpu.results[0], offset: 0, spot: spot.at(position + 1) };
            return Ok(Some(Sought { bits, size, role: Role::Number, holder }));
        }
    }
    Ok(None)
}

/// The innermost frame that could have gone another way made the decision.
async fn condition(tracer: &mut Tracer<'_>) -> Result<Option<Sought>> {
    let scene = tracer.scene().clone();
    let mut frame = Some(0);
    while let Some(inner) = frame {
        frame = scene.caller(inner).await?;
        let function = &scene.frames[frame.unwrap_or(scene.frames.len()) - 1].function;
        if !scene.is_in_library(inner)
            && !MESSENGERS.iter().any(|name| function.contains(name))
            && let Some(spot) =
                scene.spot(inner).await?.filter(|spot| !spot.code.guards(spot.position).is_empty())
        {
            return Ok(guard(tracer, &spot).await?.map(|(_, sought)| sought));
        }
    }
    Ok(None)
}

/// The branch that let the instruction run, if it is on a line of the user's, and what it tested.
pub async fn guard(tracer: &mut Tracer<'_>, spot: &Spot) -> Result<Option<(Option<Evidence>, Sought)>> {
    let branch = match spot.code.guards(spot.position)[..] {
        [] => None,
        [only] => Some(spot.at(only)),
        ref several => tracer.back_to(spot, several).await?,
    };
    let Some((branch, Flow::Branch { tested, .. })) = branch.as_ref().map(|it| (it, &it.instruction().flow))
    else {
        return Ok(None);
    };
    let decided = tracer.site_of(branch).await?.map(|site| Evidence::observed(Claim::Decided, site));
    let sought = match tested[..] {
        [flags] if flags == Operand::flags() => input(tracer, branch, (flags, 0), Role::Condition).await?,
        _ => {
            let registers: Vec<_> = tested.iter().copied().filter(|it| it.register().is_some()).collect();
            operand_at(tracer, branch.clone(), &registers, Role::Number, |_| true).await?
        }
    };
    Ok(sought.map(|sought| (decided, sought)))
}
