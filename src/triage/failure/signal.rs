//! Tells the fatal signals apart.

use anyhow::Result;

use super::culprit::{self, Access};
use super::lead::{Lead, WrongArgument};
use super::symptom::{Arithmetic, BadAccess, Culprit, Failure, NULL_REACH, Note, Symptom, Trap};
use super::{abort, heap, smash};
use crate::program::arch::{Flow, Memory, Operand, Operation};
use crate::program::libc;
use crate::program::maps::{Mapping, Region};
use crate::program::syntax::Usage;
use crate::triage::probe::signal_fields;
use crate::triage::scene::naming::{self, Named};
use crate::triage::scene::{MAX_FRAMES, Scene, Spot, calls, recall};

/// The `si_code` of a general protection fault, which comes without an address.
const SI_KERNEL: i32 = 128;

#[derive(Clone, Copy)]
pub struct SignalInfo {
    code: Option<i32>,
    pub address: Option<u64>,
    pub sender: Option<u64>,
}

impl SignalInfo {
    pub async fn of(scene: &Scene) -> Result<Self> {
        let values = scene.probe.numbers(scene.at(0), &signal_fields()).await?;
        let code = values[0].map(|code| code as i32);
        let is_sent = code.is_some_and(|code| code <= 0);
        Ok(Self {
            code,
            address: values[1].filter(|_| !is_sent && code != Some(SI_KERNEL)),
            sender: values[2].filter(|_| is_sent),
        })
    }
}

/// `pid` is the process that got the signal, and `output` is what the program has printed.
pub async fn read(scene: &Scene, signal: &str, pid: Option<u32>, output: &str) -> Result<Failure> {
    let info = SignalInfo::of(scene).await?;
    let Some(sender) = info.sender else {
        return match signal {
            "SIGABRT" => abort::read(scene, output).await,
            "SIGFPE" => arithmetic(scene, info.code).await,
            "SIGSEGV" | "SIGBUS" => memory(scene, Some(signal), info.address).await,
            _ => trap(scene, signal).await,
        };
    };
    let is_own_doing = pid.map(u64::from) == Some(sender) || abort::is_raising(scene);
    if is_own_doing && let Some(failure) = beneath_handler(scene, signal, output).await? {
        return Ok(failure);
    }
    if is_own_doing && signal == "SIGABRT" {
        return abort::read(scene, output).await;
    }
    let sender = Some(sender).filter(|_| !is_own_doing);
    Failure::at(scene, Symptom::Signalled { signal: signal.into(), sender }, None).await
}

/// A crash handler that aborts, or raises the signal again, hides the fault beneath it. Its address is lost, but the
/// instruction gives it again. A signal that the handler raised while it was blocked comes at that very instruction.
async fn beneath_handler(scene: &Scene, signal: &str, output: &str) -> Result<Option<Failure>> {
    let is_delayed = signal != "SIGABRT" && !abort::is_raising(scene);
    let faulted =
        scene.under_handler().filter(|_| !output.contains("Assertion")).or(is_delayed.then(|| scene.clone()));
    let Some(faulted) = faulted else { return Ok(None) };
    let spot = faulted.spot(0).await?;
    let mut failure = match &spot {
        Some(spot) if divisor_of(spot).is_some() => arithmetic(&faulted, None).await?,
        Some(spot)
            if faulting_access(&faulted, spot, None)
                .await?
                .is_none_or(|(_, _, it)| faulted.maps.allows(it, 'w')) =>
        {
            return Ok(None);
        }
        _ => memory(&faulted, None, None).await?,
    };
    failure.notes.push(Note::EndedByHandler);
    Ok(Some(failure))
}

fn divisor_of(spot: &Spot) -> Option<Operand> {
    spot.instruction()
        .writes
        .iter()
        .find(|write| write.operation == Operation::Divide)?
        .inputs
        .last()
        .copied()
}

async fn own_line(scene: &Scene) -> Result<Vec<Named>> {
    match scene.own() {
        Some(own) => naming::in_frame(scene, own).await,
        None => Ok(Vec::new()),
    }
}

/// The value of an operand, and the address that it came from.
async fn trace(scene: &Scene, spot: &Spot, operand: Operand) -> Result<(Option<u64>, Option<u64>)> {
    let home = match operand {
        Operand::Register { name, .. } => recall::home(scene, spot, name).await?,
        Operand::Memory(memory) => recall::address(scene, spot, memory).await?,
        Operand::Constant(_) => None,
    };
    Ok((recall::value(scene, spot, operand).await?, home))
}

async fn arithmetic(scene: &Scene, code: Option<i32>) -> Result<Failure> {
    let spot = scene.spot(0).await?;
    let operand = spot.as_ref().and_then(divisor_of);
    let (bits, home) = match spot.as_ref().zip(operand) {
        Some((spot, operand)) => trace(scene, spot, operand).await?,
        None => (None, None),
    };
    let trouble = match (code, bits) {
        (Some(3), _) => Arithmetic::FloatDivisionByZero,
        (Some(4..=8), _) => Arithmetic::Float,
        (_, Some(1..)) => Arithmetic::QuotientOverflow,
        _ => Arithmetic::DivisionByZero,
    };
    let divisor =
        culprit::holding(&own_line(scene).await?, bits.unwrap_or(0), home, |usage| *usage == Usage::Divisor);
    let lead = operand.map(|operand| Lead::Operand { frame: 0, operand, is_pointer: false });
    Failure::at(scene, Symptom::Arithmetic { trouble, divisor }, lead).await
}

async fn trap(scene: &Scene, signal: &str) -> Result<Failure> {
    let instruction = scene.spot(0).await?.map(|spot| spot.instruction().clone());
    let (trap, lead) = match signal {
        "SIGSYS" => (Trap::SystemCallRefused, None),
        _ if instruction.as_ref().is_some_and(|it| it.flow == Flow::Trap) => {
            (Trap::ByCompiler, Some(Lead::Condition))
        }
        "SIGTRAP" => (Trap::Breakpoint, None),
        _ if scene.own() != Some(0) && scene.frames[0].function == "??" => return jump(scene).await,
        _ => (Trap::IllegalInstruction(instruction.map(|it| it.mnemonic).filter(|it| !it.is_empty())), None),
    };
    Failure::at(scene, Symptom::Trap(trap), lead).await
}

/// Which of the instruction's accesses faulted, whether it writes, and its address.
async fn faulting_access(
    scene: &Scene,
    spot: &Spot,
    reported: Option<u64>,
) -> Result<Option<(Memory, bool, u64)>> {
    let mut accesses = Vec::new();
    for (memory, is_write) in spot.instruction().accesses() {
        accesses
            .extend(recall::address(scene, spot, memory).await?.map(|address| (memory, is_write, address)));
    }
    let is_it = |(memory, is_write, address): &&(Memory, bool, u64)| match reported {
        Some(reported) => reported.wrapping_sub(*address) < memory.size.max(1),
        None => !scene.maps.allows(*address, if *is_write { 'w' } else { 'r' }),
    };
    Ok(accesses.iter().find(is_it).or(accesses.first().filter(|_| reported.is_none())).copied())
}

async fn memory(scene: &Scene, signal: Option<&str>, reported: Option<u64>) -> Result<Failure> {
    if !scene.maps.is_code(scene.pc()) || reported == Some(scene.pc()) {
        return jump(scene).await;
    }
    let spot = scene.spot(0).await?;
    let faulting = match &spot {
        Some(spot) => faulting_access(scene, spot, reported).await?,
        None => None,
    };
    let (memory, address) =
        (faulting.map(|(memory, ..)| memory), reported.or(faulting.map(|(.., address)| address)));
    let is_leaving = spot.as_ref().is_some_and(smash::is_leaving);
    if !is_leaving && let Some(symptom) = stack_overflow(scene, address).await? {
        return Failure::at(scene, symptom, None).await;
    }
    // A jump to an address that no program can have faults before it is made.
    if let Some((spot, target)) = spot.as_ref().and_then(|spot| Some((spot, spot.instruction().target()?)))
        && let Some(target) = recall::value(scene, spot, target).await?.filter(|&it| !scene.maps.is_code(it))
    {
        return bad_call(scene, 0, target).await;
    }
    let mut access = Access { address, ..Access::default() };
    let is_in_library = scene.is_in_library(0);
    if let Some((spot, name)) = spot.as_ref().zip(memory.and_then(|it| it.base)).filter(|_| !is_in_library) {
        (access.base, access.home) = trace(scene, spot, Operand::Register { name, size: 8 }).await?;
        access.home = access.home.filter(|_| scene.own().is_some_and(|own| scene.is_executing(own)));
    }
    if let Some(own) = scene.own() {
        access.callee = calls::callee(scene, own).await?;
    }
    let named = if is_leaving { Vec::new() } else { own_line(scene).await? };
    let culprit = culprit::of_access(scene, &named, &access).await?;
    if let Some(failure) = smash::read(scene, memory, culprit.as_ref()).await? {
        return Ok(failure);
    }
    if culprit.is_none()
        && let Some(failure) = heap::crashed(scene, signal.unwrap_or("a signal")).await?
    {
        return Ok(failure);
    }
    let region = address.map_or(Region::Unmapped, |address| scene.maps.region(address));
    let lead = match is_in_library {
        // A file that is too short is no pointer's fault.
        _ if signal == Some("SIGBUS") && matches!(region, Region::In(_)) => None,
        true => library_lead(scene, &access, culprit.as_ref(), &region),
        false => memory.map(Lead::Address),
    };
    let is_write = faulting.map(|(_, is_write, _)| is_write);
    let access = BadAccess {
        signal: signal.map(Into::into),
        address,
        region,
        is_write,
        callee: access.callee,
        culprit,
    };
    let values = naming::telling(&named);
    Ok(Failure { values, ..Failure::at(scene, Symptom::BadAccess(Box::new(access)), lead).await? })
}

fn library_lead(scene: &Scene, access: &Access, culprit: Option<&Culprit>, region: &Region) -> Option<Lead> {
    let frame = (0..scene.frames.len()).find(|&frame| !scene.is_in_library(frame))?;
    let length = access.callee.as_deref().and_then(libc::length_argument).map(WrongArgument::Length);
    let which = match (culprit, region) {
        (Some(Culprit::Length(_)), _) | (None, Region::PastEndOf(_)) => length?,
        (Some(culprit), _) if culprit.datum().address.is_some() => {
            return Some(Lead::Variable { frame: scene.own()?, datum: culprit.datum().clone() });
        }
        _ => WrongArgument::Unusable(access.address),
    };
    Some(Lead::Argument { frame, which })
}

async fn stack_overflow(scene: &Scene, address: Option<u64>) -> Result<Option<Symptom>> {
    /// Probes, the red zone and a new frame's first stores lie this far below the stack pointer at most.
    const BELOW: u64 = 64 << 10;
    const LARGEST_FRAME: u64 = 16 << 30;
    let sp = scene.stack_pointer(0).await?.unwrap_or(0);
    // The push of a call is no operand.
    let address = address.or((!scene.maps.allows(sp.wrapping_sub(8), 'w')).then(|| sp.wrapping_sub(8)));
    let Some(address) = address.filter(|&address| address >= sp.saturating_sub(BELOW)) else {
        return Ok(None);
    };
    let is_stack = |mapping: &&Mapping| mapping.allows('w') && !mapping.is_file();
    let Some(stack) = scene.maps.0.iter().filter(is_stack).find(|mapping| mapping.start > address) else {
        return Ok(None);
    };
    let has_left =
        !scene.maps.allows(sp, 'w') && stack.start.checked_sub(sp).is_some_and(|gap| gap < LARGEST_FRAME);
    let is_at_edge = address <= sp && (stack.start..stack.end).contains(&sp);
    // A very large frame can carry the stack pointer over the gap and into another mapping.
    let has_jumped = address.abs_diff(sp) < BELOW && stack.name == "[stack]";
    if !has_left && !is_at_edge && !has_jumped {
        return Ok(None);
    }
    let outermost = scene.stack_pointer(scene.frames.len() - 1).await?.filter(|&outer| outer > sp);
    let bytes = outermost.unwrap_or(stack.end).saturating_sub(sp).max(1);
    let mut entries = scene.stack().entries;
    let calls_of = |function: &str| {
        entries.iter().filter(|(it, _)| it.function == function).map(|(_, count)| *count as u64).sum()
    };
    let recursive = entries.iter().filter(|(site, count)| *count >= 2 && calls_of(&site.function) >= 3);
    let innermost = entries.first().map(|(site, _)| &site.function);
    let first =
        recursive.clone().find(|(site, _)| Some(&site.function) == innermost).or(recursive.clone().next());
    let Some(function) = first.map(|(site, _)| site.function.clone()) else {
        return Ok(Some(Symptom::StackUsedUp { bytes: Some(bytes) }));
    };
    let (seen, is_estimate): (u64, _) = (calls_of(&function), scene.frames.len() == MAX_FRAMES);
    let times = if is_estimate { seen * stack.end.saturating_sub(sp) / bytes } else { seen };
    entries.retain(|(_, count)| *count >= 2);
    let mut calls = Vec::new();
    for (site, _) in entries {
        calls.push(scene.probe.quoted(site).await?);
    }
    Ok(Some(Symptom::Recursion { function, times, is_estimate, calls }))
}

/// The program counter is not in any code.
async fn jump(scene: &Scene) -> Result<Failure> {
    let (target, word) = (scene.pc(), scene.word_size());
    let sp = scene.stack_pointer(0).await?.unwrap_or(0);
    let link = scene.cpu.and_then(|cpu| cpu.link);
    let return_address = match link {
        Some(link) => scene.register(0, link).await?.map(|address| address & !1),
        None => scene.word(sp, word).await?,
    };
    // ARM pops the address straight into the program counter, and the link register still tells of an earlier call.
    let was_popped = link.is_some()
        && target >= NULL_REACH
        && scene.word(sp.wrapping_sub(word), word).await?.is_some_and(|it| smash::leads_to(it, target));
    if let Some(caller) = scene.frames.get(1).filter(|caller| scene.maps.is_code(caller.address))
        && (scene.cpu.is_none() || Some(caller.address) == return_address)
    {
        let call = scene.spot(1).await?.map(|spot| spot.instruction().flow.clone());
        let is_own_indirect =
            matches!(call, Some(Flow::Call(Operand::Register { .. }))) && !scene.is_in_library(1);
        if matches!(call, None | Some(Flow::Call(_))) && (is_own_indirect || !was_popped) {
            return bad_call(scene, 1, target).await;
        }
    }
    match smash::after_return(scene, sp).await? {
        Some(failure) => Ok(failure),
        None => {
            Failure::at(scene, Symptom::LostJump { target, region: scene.maps.region(target) }, None).await
        }
    }
}

async fn bad_call(scene: &Scene, frame: usize, target: u64) -> Result<Failure> {
    let spot = scene.spot(frame).await?;
    let operand =
        spot.as_ref().and_then(|spot| spot.instruction().target()).filter(|it| it.constant().is_none());
    let home = match spot.as_ref().zip(operand) {
        Some((spot, operand)) => trace(scene, spot, operand).await?.1,
        None => None,
    };
    let pointer = culprit::holding(&own_line(scene).await?, target, home, |usage| *usage != Usage::Assigned);
    let lead = match (operand, &pointer) {
        (Some(operand), _) => Some(Lead::Operand { frame, operand, is_pointer: true }),
        (None, pointer) => {
            pointer.clone().zip(scene.own()).map(|(datum, frame)| Lead::Variable { frame, datum })
        }
    };
    Failure::at(scene, Symptom::BadCall { target, region: scene.maps.region(target), pointer }, lead).await
}
