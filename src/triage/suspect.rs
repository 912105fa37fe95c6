//! Finds the expression that was bad. The source line proposes, and the values in the program decide.

use anyhow::Result;

use super::datum::{Datum, truncate};
use super::probe::{At, Probe};
use super::scene::Scene;
use crate::parse::fault::short_name;
use crate::parse::fault::source::{Call, Statement};
use crate::parse::fault::x86::{self, ARGUMENT_REGISTERS};

/// How far from a pointer an access through it may lie: the size of a large structure.
const REACH: u64 = 1 << 20;
const MAX_CANDIDATES: usize = 24;

/// A bad value, as it was seen in one frame.
#[derive(Clone, Debug)]
pub struct Suspect {
    /// `None` when no expression of the source could be matched to it.
    pub datum: Option<Datum>,
    pub bits: u64,
    /// The index of the frame in its scene.
    pub frame: usize,
    /// The register that held it, or that passed it to the frame's callee.
    pub register: Option<String>,
}

impl Suspect {
    pub fn new(datum: Datum, frame: usize) -> Option<Self> {
        Some(Self { bits: datum.bits?, datum: Some(datum), frame, register: None })
    }

    /// Such as "`p` is NULL".
    pub fn statement(&self) -> String {
        match (&self.datum, &self.register) {
            (Some(datum), _) => format!("`{}` is {}", datum.expr, datum.shown()),
            (None, register) => {
                format!("the value in %{} is {:#x}", register.as_deref().unwrap_or("?"), self.bits)
            }
        }
    }
}

/// The memory access that faulted.
pub struct Access {
    pub address: Option<u64>,
    pub is_write: Option<bool>,
    /// The register that the address was based on.
    pub base: Option<String>,
}

pub enum Culprit {
    Pointer(Suspect),
    /// An index that leads out of a valid array, and what is known of that array.
    Index(Suspect, String),
    /// A length that takes a library function beyond the end of its buffer.
    Length(Suspect),
}

struct Search<'a> {
    probe: &'a Probe,
    scene: &'a Scene,
    frame: usize,
    access: &'a Access,
}

pub async fn of_access(probe: &Probe, scene: &Scene, access: &Access) -> Result<Option<Culprit>> {
    let Some(frame) = scene.own() else { return Ok(None) };
    let search = Search { probe, scene, frame, access };
    let mut found = None;
    if let Some((source, line)) = scene.source(probe, frame).await? {
        let statement = source.statement(line);
        found = search.dereferences(statement).await?;
        if frame > 0 && !matches!(found, Some(Culprit::Pointer(_))) {
            found = search.arguments(statement).await?.or(found);
        }
    }
    if found.is_none() {
        found = search.variables().await?.map(Culprit::Pointer);
    }
    let base = access.base.as_ref().filter(|_| scene.is_executing(frame));
    let Some(base) = base else { return Ok(found) };
    let bits = probe.number(scene.at(0), &format!("${base}")).await?;
    Ok(match found {
        Some(Culprit::Pointer(suspect)) if Some(suspect.bits) == bits => {
            Some(Culprit::Pointer(Suspect { register: Some(base.clone()), ..suspect }))
        }
        Some(found) => Some(found),
        None => bits
            .filter(|&bits| !scene.maps.allows(bits, 'w'))
            .map(|bits| Culprit::Pointer(Suspect { datum: None, bits, frame, register: Some(base.clone()) })),
    })
}

impl Search<'_> {
    fn at(&self) -> At {
        self.scene.at(self.frame)
    }

    /// Whether an access through `pointer` could not succeed, and could have been the one that faulted.
    async fn explains(&self, pointer: u64) -> Result<bool> {
        // Library code aligns a pointer downwards, and the allocator looks at the header before it.
        let is_near =
            self.access.address.is_none_or(|address| address.wrapping_sub(pointer).wrapping_add(64) < REACH);
        let is_protected = self.scene.maps.find(pointer).is_some_and(|mapping| !mapping.allows('w'))
            && self
                .access
                .address
                .is_some_and(|address| self.scene.maps.find(address) == self.scene.maps.find(pointer));
        Ok(is_near && (is_protected || self.probe.read(self.at(), pointer, 1).await?.is_empty()))
    }

    async fn bad_pointer(&self, expr: &str) -> Result<Option<Suspect>> {
        let Some(datum) = self.probe.datum(self.at(), expr).await?.filter(Datum::is_pointer) else {
            return Ok(None);
        };
        let Some(suspect) = Suspect::new(datum, self.frame) else { return Ok(None) };
        Ok(self.explains(suspect.bits).await?.then_some(suspect))
    }

    async fn dereferences(&self, statement: Statement<'_>) -> Result<Option<Culprit>> {
        let mut inexact = None;
        for dereference in statement.dereferences().iter().take(MAX_CANDIDATES) {
            let address = self.probe.address_of(self.at(), &dereference.access).await?;
            let distance =
                self.access.address.zip(address).map(|(fault, address)| fault.wrapping_sub(address));
            if let Some(suspect) = self.bad_pointer(&dereference.pointer).await? {
                if distance == Some(0) {
                    return Ok(Some(Culprit::Pointer(suspect)));
                }
                inexact = inexact.or(Some(Culprit::Pointer(suspect)));
            } else if let (Some(index), Some(address)) = (&dereference.index, address)
                && distance.is_none_or(|distance| distance < 4096)
                && (distance == Some(0) || self.explains(address).await?)
                && let Some(suspect) =
                    self.probe.datum(self.at(), index).await?.and_then(|it| Suspect::new(it, self.frame))
            {
                let array = self.probe.datum(self.at(), &dereference.pointer).await?.filter(Datum::is_array);
                let type_name = array.map(|array| format!(" ({})", array.type_name)).unwrap_or_default();
                return Ok(Some(Culprit::Index(suspect, format!("`{}`{type_name}", dereference.pointer))));
            }
        }
        Ok(inexact)
    }

    async fn arguments(&self, statement: Statement<'_>) -> Result<Option<Culprit>> {
        let callee = self.scene.callee(self.probe, self.frame).await?.map(|name| short_name(&name));
        let mut calls = statement.calls();
        // The compiler may have put another function in its place, as `puts` for `printf`.
        if calls.iter().any(|call| Some(&call.name) == callee.as_ref()) {
            calls.retain(|call| Some(&call.name) == callee.as_ref());
        }
        for call in calls.iter().take(MAX_CANDIDATES) {
            for (position, argument) in call.receiver.iter().chain(&call.arguments).enumerate() {
                // gdb copies a string literal into the program.
                if !argument.starts_with('"')
                    && let Some(suspect) = self.bad_pointer(argument).await?
                {
                    let register = ARGUMENT_REGISTERS.get(position).map(ToString::to_string);
                    return Ok(Some(Culprit::Pointer(Suspect { register, ..suspect })));
                }
            }
        }
        match &calls[..] {
            [call] => Ok(self.length(call).await?.map(Culprit::Length)),
            _ => Ok(None),
        }
    }

    /// The number among the arguments that, counted from a buffer among them, reaches the faulting address.
    async fn length(&self, call: &Call) -> Result<Option<Suspect>> {
        let takes_length =
            ["mem", "strn", "stpn", "bcopy", "bzero"].iter().any(|start| call.name.starts_with(start));
        let Some((last, buffers)) = call.arguments.split_last().filter(|_| takes_length) else {
            return Ok(None);
        };
        let Some(length) = self.probe.datum(self.at(), last).await? else { return Ok(None) };
        let reach = if length.text.starts_with('-') { u64::MAX } else { length.bits.unwrap_or(0) };
        for buffer in buffers.iter().filter(|buffer| !buffer.starts_with('"')) {
            let start = self.probe.datum(self.at(), buffer).await?.and_then(|buffer| buffer.target());
            let room = start.and_then(|start| Some(self.scene.maps.find(start)?.end - start));
            if room.is_some_and(|room| reach > room) {
                return Ok(Suspect::new(length, self.frame));
            }
        }
        Ok(None)
    }

    /// For a line that is not there, or hides its access in a macro or an implicit `this`.
    async fn variables(&self) -> Result<Option<Suspect>> {
        let base = match self.access.base.as_ref().filter(|_| self.scene.is_executing(self.frame)) {
            Some(base) => self.probe.number(self.scene.at(0), &format!("${base}")).await?,
            None => None,
        };
        let source = self.scene.source(self.probe, self.frame).await?;
        let mut found = Vec::new();
        for (name, type_name) in self.probe.variables(self.at()).await?.iter().take(4 * MAX_CANDIDATES) {
            let is_named = |(source, line): &(std::sync::Arc<crate::parse::fault::source::Source>, u32)| {
                source.statement(*line).0.iter().any(|token| token.is(name))
            };
            if name == "this" || source.as_ref().is_none_or(is_named) {
                let expr = if type_name.ends_with('&') { format!("&{name}") } else { name.clone() };
                found.extend(
                    self.bad_pointer(&expr).await?.filter(|it| base.is_none_or(|base| base == it.bits)),
                );
            }
        }
        // Of two null pointers, nothing here tells which was used.
        Ok(if found.len() == 1 { found.pop() } else { None })
    }
}

impl Probe {
    /// Works where the memory cannot be read.
    pub async fn address_of(&self, at: At, expr: &str) -> Result<Option<u64>> {
        if !crate::parse::fault::tokens::only_reads(expr) {
            return Ok(None);
        }
        let answers = self.ask_without_calls(vec![at.evaluate(&format!("&({expr})"))]).await?;
        Ok(answers.first().and_then(|answer| crate::parse::fault::first_hex(answer["value"].str())))
    }
}

/// The first of `expressions` whose value `is_bad`.
async fn first_with(
    probe: &Probe,
    scene: &Scene,
    frame: usize,
    expressions: Vec<String>,
    is_bad: impl Fn(&Datum) -> bool,
) -> Result<Option<Suspect>> {
    for expr in expressions.iter().take(MAX_CANDIDATES) {
        if let Some(datum) = probe.datum(scene.at(frame), expr).await?.filter(&is_bad) {
            return Ok(Suspect::new(datum, frame));
        }
    }
    Ok(None)
}

/// The function pointer through which frame `frame` called `target`.
pub async fn of_call(probe: &Probe, scene: &Scene, frame: usize, target: u64) -> Result<Option<Suspect>> {
    let call = scene.code_before(probe, frame).await?.pop().filter(|last| last.is("call"));
    let register = call.as_ref().and_then(|call| x86::register(call.operands.first()?));
    let mut callees = Vec::new();
    if let Some((source, line)) = scene.source(probe, frame).await? {
        callees.extend(source.statement(line).calls().into_iter().map(|call: Call| call.callee));
    }
    let slot = call.filter(|_| register.is_none()).and_then(|call| call.memory()?.address());
    if let Some(slot) = slot
        && let Some(address) = probe.number(scene.at(frame), &slot).await?
    {
        callees.push(format!("*(void**){address:#x}"));
    }
    let found = first_with(probe, scene, frame, callees, |datum| datum.bits == Some(target)).await?;
    let unnamed = register.is_some().then_some(Suspect { datum: None, bits: target, frame, register: None });
    Ok(found.or(unnamed).map(|suspect| Suspect { register, ..suspect }))
}

/// The divisor, and its value as the instruction saw it where that is known.
pub async fn of_division(probe: &Probe, scene: &Scene) -> Result<(Option<Suspect>, Option<u64>)> {
    let instruction = scene.instruction(probe).await?;
    let register = instruction.as_ref().and_then(|it| x86::register(it.operands.first()?));
    let slot = instruction.as_ref().and_then(|it| it.memory()?.address());
    let operand = match (&instruction, &slot) {
        (_, Some(slot)) => Some(format!("*(int*){slot}")),
        (Some(instruction), _) if register.is_some() => Some(instruction.operands[0].replace('%', "$")),
        _ => None,
    };
    let seen = match operand {
        Some(operand) => probe.number(scene.at(0), &operand).await?,
        None => None,
    };
    let Some(frame) = scene.own() else { return Ok((None, seen)) };
    let source = scene.source(probe, frame).await?;
    let divisors = source.map(|(source, line)| source.statement(line).divisors()).unwrap_or_default();
    let is_bad =
        |datum: &Datum| if seen.unwrap_or(0) == 0 { datum.bits == Some(0) } else { datum.text == "-1" };
    let found = first_with(probe, scene, frame, divisors, is_bad).await?;
    let register = register.filter(|_| scene.is_executing(frame));
    let unnamed =
        register.as_ref().and(seen).map(|bits| Suspect { datum: None, bits, frame, register: None });
    Ok((found.or(unnamed).map(|suspect| Suspect { register, ..suspect }), seen))
}

/// The pointer that frame `frame` gave to `free`, `realloc` or `delete`.
pub async fn of_release(probe: &Probe, scene: &Scene, frame: usize) -> Result<Option<Suspect>> {
    let Some((source, line)) = scene.source(probe, frame).await? else { return Ok(None) };
    let released = source.statement(line).released();
    if released.len() != 1 {
        return Ok(None);
    }
    let found = first_with(probe, scene, frame, released, Datum::is_pointer).await?;
    Ok(found.map(|suspect| Suspect { register: Some(ARGUMENT_REGISTERS[0].into()), ..suspect }))
}

/// The value that an exception or a panic objects to: a divisor, an index or an argument that `message` quotes, the
/// key given to `at`, or else the first variable of the condition before a `throw`.
pub async fn of_complaint(probe: &Probe, scene: &Scene, message: &str) -> Result<Option<Suspect>> {
    let Some(frame) = scene.own() else { return Ok(None) };
    let Some((source, line)) = scene.source(probe, frame).await? else { return Ok(None) };
    let statement = source.statement(line);
    let first = async |expressions, is_bad: &(dyn Fn(&Datum) -> bool + Sync)| {
        first_with(probe, scene, frame, expressions, |datum| datum.bits.is_some() && is_bad(datum)).await
    };
    if message.contains("by zero") || message.contains("divisor of zero") {
        return first(statement.divisors(), &|datum| datum.bits == Some(0)).await;
    }
    // Rust names the length before the index.
    let message = message.split_once("but the index is").map_or(message, |(_, index)| index);
    for number in
        message.split(|c: char| !c.is_ascii_digit() && c != '-').filter_map(|it| it.parse::<i128>().ok())
    {
        let is_quoted =
            |datum: &Datum| !datum.is_pointer() && datum.bits == Some(truncate(number as u64, datum.size));
        if let Some(suspect) = first(statement.places(), &is_quoted).await? {
            return Ok(Some(suspect));
        }
    }
    let keys = statement.calls().into_iter().filter(|call| call.name == "at").flat_map(|call| call.arguments);
    let mut others: Vec<_> = keys.collect();
    if let Some(throw) = statement.0.iter().position(|token| token.is("throw")) {
        let guards = [Statement(&statement.0[..throw]), source.statement(line - 1)];
        let guard = guards.into_iter().find(|it| it.0.iter().any(|token| token.is("if")));
        others.extend(guard.into_iter().flat_map(|guard| guard.places()));
    }
    first(others, &|_| true).await
}
