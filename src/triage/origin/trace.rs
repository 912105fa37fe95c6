//! Follows a value back through writes, arguments and returns. Each step is checked against the value itself.

use anyhow::Result;

use super::replay::Diverged;
use super::{Clock, Trigger, Written, stopped_thread};
use crate::bus::Cancelled;
use crate::gdb::frames::is_own_code;
use crate::gdb::mi::quote;
use crate::parse::fault::short_name;
use crate::parse::fault::source::{Function, Operand, operands};
use crate::protocol::triage::{Hop, Site, Trail};
use crate::triage::Lead;
use crate::triage::datum::{listed, truncate};
use crate::triage::probe::Probe;
use crate::triage::scene::Scene;
use crate::triage::suspect::Suspect;

const MAX_HOPS: usize = 8;
const MAX_OVERLAPS: usize = 4;

/// Where the value is, at the present moment.
pub(super) enum Whereabouts {
    Seen(Suspect),
    Memory(Slot),
    Register {
        name: String,
        frame: usize,
    },
    /// A function has just returned it.
    Result(String),
    /// The trail ends, and this is why, if the last step does not say.
    Nowhere(String),
}

pub(super) struct Slot {
    /// As a sentence names it.
    pub name: String,
    pub address: u64,
    pub size: u64,
}

pub struct Tracer<'a> {
    pub(super) probe: &'a Probe,
    pub(super) clock: Clock<'a>,
    pub(super) scene: Scene,
    pub(super) trail: Trail,
    /// The value that is being followed.
    pub(super) bits: u64,
    pub(super) size: u64,
    pub(super) is_pointer: bool,
}

pub(super) const ENDED: Whereabouts = Whereabouts::Nowhere(String::new());

impl<'a> Tracer<'a> {
    pub(super) fn new(probe: &'a Probe, clock: Clock<'a>, scene: Scene) -> Self {
        Self { probe, clock, scene, trail: Trail::default(), bits: 0, size: 8, is_pointer: true }
    }

    /// A failure on the way ends the trail, and what was found until then stands.
    pub(super) async fn follow(mut self, lead: Lead) -> Result<Trail> {
        let followed = match lead {
            Lead::Value(suspect) => self.value(suspect).await,
            Lead::Overwritten { address, what, own_writes } => {
                self.overwritten(address, what, own_writes).await
            }
            Lead::Heap(damage) => self.heap(damage).await,
            Lead::Unwound => {
                self.trail.end = "No variable on that line holds the value that the panic names.".into();
                Ok(())
            }
            Lead::FreeList => self.free_list().await,
            Lead::FreedTwice(pointer) => self.freed_twice(pointer).await,
        };
        match followed {
            Err(error) if error.is::<Cancelled>() => return Err(error),
            Err(error) => {
                self.trail.reproduced = error.is::<Diverged>().then_some(false);
                self.trail.end = format!("{error:#}");
            }
            Ok(()) => {}
        }
        Ok(self.trail)
    }

    async fn value(&mut self, suspect: Suspect) -> Result<()> {
        self.bits = suspect.bits;
        if let Some(datum) = &suspect.datum {
            (self.size, self.is_pointer) = (datum.size, datum.is_pointer());
        }
        self.trail.expr = suspect.datum.as_ref().map_or("the value".into(), |datum| datum.expr.clone());
        self.trail.value = suspect.datum.as_ref().map_or(self.shown(self.bits), |datum| datum.shown());
        if self.was_unmapped().await? {
            return Ok(());
        }
        let mut whereabouts = Whereabouts::Seen(suspect);
        // Not every move leaves a step.
        for _ in 0..4 * MAX_HOPS {
            whereabouts = match whereabouts {
                Whereabouts::Nowhere(why) => {
                    self.trail.end = why;
                    return Ok(());
                }
                _ if self.trail.steps.len() >= MAX_HOPS => break,
                Whereabouts::Seen(suspect) => self.seen(suspect).await?,
                Whereabouts::Memory(slot) => self.written(slot).await?,
                Whereabouts::Register { name, frame } => self.register(&name, frame).await?,
                Whereabouts::Result(function) => self.returned(&function).await?,
            };
        }
        self.trail.end = format!("It was only copied there too. The search stops after {MAX_HOPS} steps.");
        Ok(())
    }

    pub(super) fn shown(&self, bits: u64) -> String {
        let unused = 64 - 8 * self.size;
        if self.is_pointer { format!("{bits:#x}") } else { (((bits << unused) as i64) >> unused).to_string() }
    }

    pub(super) async fn arrive(&mut self) -> Result<()> {
        self.scene = Scene::take(self.probe, stopped_thread(&self.probe.gdb)?).await?;
        if self.is_pointer {
            self.bits = self.clock.carry(self.bits);
        }
        Ok(())
    }

    /// Adds a step at frame `frame` of the present moment.
    pub(super) async fn hop(&mut self, role: &str, frame: usize, action: String) -> Result<&mut Hop> {
        let mut values = Vec::new();
        if let Some((source, line)) = self.scene.source(self.probe, frame).await? {
            let statement = source.statement(line);
            let mut data = self.probe.data_of(self.scene.at(frame), statement).await?;
            let assigned = statement.assignments();
            data.retain(|datum| {
                !assigned.iter().any(|it| it.to == datum.expr) && datum.bits != Some(self.bits)
            });
            values = listed(&data);
        }
        let mut site = self.scene.site(self.probe, frame).await?;
        let outwards = Scene {
            frames: self.scene.frames[frame.min(self.scene.frames.len())..].to_vec(),
            ..self.scene.clone()
        };
        let mut stack = outwards.stack();
        if let Some((inner, _)) = self.scene.tail_call(self.probe, frame).await?.filter(|_| role != "passed")
        {
            stack.insert(0, inner.to_string());
            (site, values) = (inner, Vec::new());
        }
        Ok(self.trail.steps.push_mut(Hop {
            role: role.into(),
            site,
            action,
            values,
            stack,
            ..Hop::default()
        }))
    }

    pub(super) async fn hop_in_source(&mut self, role: &str, site: Site, action: String) -> Result<()> {
        let site = self.probe.with_code(site).await?;
        self.trail.steps.push(Hop { role: role.into(), site, action, ..Hop::default() });
        Ok(())
    }

    /// Which operand of `expression` has the value. A call cannot be checked here, and is the last resort.
    pub(super) async fn source_of(&self, expression: &str, frame: usize) -> Result<Option<Whereabouts>> {
        let mut unchecked = None;
        let mut is_constant = false;
        for operand in operands(expression) {
            match operand {
                Operand::Constant(constant) => is_constant |= truncate(constant, self.size) == self.bits,
                Operand::Place(place) => {
                    let datum = self.probe.datum(self.scene.at(frame), &place).await?;
                    let same = datum.filter(|datum| datum.bits == Some(self.bits));
                    if let Some(suspect) = same.and_then(|datum| Suspect::new(datum, frame)) {
                        return Ok(Some(Whereabouts::Seen(suspect)));
                    }
                }
                Operand::Call(function) => unchecked = Some(Whereabouts::Result(function)),
                Operand::Computed => {}
            }
        }
        Ok(if is_constant && unchecked.is_none() { Some(ENDED) } else { unchecked })
    }

    async fn seen(&mut self, suspect: Suspect) -> Result<Whereabouts> {
        let Suspect { datum, frame, register, .. } = suspect;
        if let Some(datum) = &datum {
            if let Some(whereabouts) = self.passed(&datum.expr, frame, datum.address.is_none()).await? {
                return Ok(whereabouts);
            }
            if let Some(address) = datum.address {
                return Ok(Whereabouts::Memory(Slot {
                    name: format!("`{}`", datum.expr),
                    address,
                    size: datum.size,
                }));
            }
            if let Some(whereabouts) = self.assigned_once(&datum.expr, frame).await? {
                return Ok(whereabouts);
            }
        }
        Ok(match (register, datum) {
            (Some(name), _) => Whereabouts::Register { name, frame },
            (None, Some(datum)) if self.trail.steps.is_empty() => Whereabouts::Nowhere(format!(
                "`{}` is computed or kept in a register, so it has no memory to watch. Ask for one of its parts, or build with -O0.",
                datum.expr
            )),
            _ => ENDED,
        })
    }

    /// A parameter that its function never changes is what the caller passed, which needs no rerun.
    async fn passed(&mut self, expr: &str, frame: usize, trusts_source: bool) -> Result<Option<Whereabouts>> {
        let (probe, scene) = (self.probe, &self.scene);
        let (Some((source, line)), Some((callers, call_line))) =
            (scene.source(probe, frame).await?, scene.source(probe, frame + 1).await?)
        else {
            return Ok(None);
        };
        let callee = short_name(&scene.frames[frame].function);
        // A member of a structure that was passed by value is that member of the argument.
        let is_by_value = !expr.contains(['-', '[', '*']) && !expr.starts_with("self.");
        let (name, members) = expr.split_at(expr.find('.').filter(|_| is_by_value).unwrap_or(expr.len()));
        let member = expr.rsplit('.').next().unwrap_or(expr);
        let keeps_it = |function: &Function| {
            function.changes_to(name) == 0 && (members.is_empty() || !function.changes_member(member))
        };
        let Some(function) = source.function(&callee, line).filter(keeps_it) else {
            return Ok(None);
        };
        let mut calls = callers.statement(call_line).calls();
        calls.retain(|call| call.name == callee);
        for call in calls {
            let argument = match function.parameter_index(name) {
                Some(index) => call.arguments.get(index).cloned(),
                None => Some(call.receiver.unwrap_or("this".into())).filter(|_| name == "this"),
            };
            let Some(argument) = argument else { continue };
            let found = self.source_of(&format!("{argument}{members}"), frame + 1).await?;
            if let Some(found) =
                found.filter(|found| trusts_source || !matches!(found, Whereabouts::Result(_)))
            {
                self.hop("passed", frame + 1, format!("passed `{argument}` as `{name}`")).await?;
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    /// A register cannot be watched, but a variable with one assignment has one origin.
    async fn assigned_once(&mut self, name: &str, frame: usize) -> Result<Option<Whereabouts>> {
        let Some((source, line)) = self.scene.source(self.probe, frame).await? else { return Ok(None) };
        let function = source.function(&short_name(&self.scene.frames[frame].function), line);
        let Some(function) = function.filter(|function| function.parameter_index(name).is_none()) else {
            return Ok(None);
        };
        let mut assignments = function.body.assignments();
        assignments.retain(|assignment| assignment.to == name);
        let ([assignment], 1) = (&assignments[..], function.changes_to(name)) else { return Ok(None) };
        let site = Site { line: Some(assignment.line), ..self.scene.site(self.probe, frame).await? };
        self.hop_in_source("last-write", site, format!("has the only assignment to `{name}`")).await?;
        Ok(Some(self.source_of(&assignment.from, frame).await?.unwrap_or(ENDED)))
    }

    async fn returned(&mut self, name: &str) -> Result<Whereabouts> {
        let probe = self.probe;
        let mut returns = Vec::new();
        for place in
            probe.locate(&format!("--function {}", quote(name))).await?.iter().filter(|it| is_own_code(it))
        {
            let (Some(source), Some(file)) = (probe.source(place.file.as_deref()).await?, &place.file) else {
                continue;
            };
            let found = source
                .function(name, place.line.unwrap_or(0))
                .map(|function| function.returns())
                .unwrap_or_default();
            returns.extend(found.into_iter().map(|(line, value)| (file.clone(), line, value)));
        }
        returns.dedup();
        let unexplained = Whereabouts::Nowhere(format!("The value is what `{name}` returned."));
        let triggers: Vec<_> =
            returns.iter().map(|(file, line, _)| Trigger::Line { file: file.clone(), line: *line }).collect();
        if triggers.is_empty() {
            return Ok(unexplained);
        }
        if self.clock.back_to(triggers).await?.is_some() {
            self.arrive().await?;
            let here = self.scene.frames.first().map(|frame| (frame.file.clone(), frame.line));
            for (_, _, value) in
                returns.iter().filter(|(file, line, _)| here == Some((Some(file.clone()), Some(*line))))
            {
                let found = self.source_of(value, 0).await?;
                let is_computed = operands(value) == [Operand::Computed] && self.bits != 0;
                if let Some(found) =
                    found.or(is_computed.then_some(ENDED)).or((returns.len() == 1).then_some(ENDED))
                {
                    self.hop("returned", 0, format!("returned `{value}`")).await?;
                    // The call has yet to be made, so there is no return of it to go back to.
                    return Ok(match found {
                        Whereabouts::Result(inner) => {
                            Whereabouts::Nowhere(format!("The value is what `{inner}` returned."))
                        }
                        found => found,
                    });
                }
            }
        }
        // An optimiser merges returns, so that a breakpoint on one tells nothing.
        returns.retain(|(.., value)| operands(value) == [Operand::Constant(self.bits)]);
        let [(file, line, value)] = &returns[..] else { return Ok(unexplained) };
        let site = Site { file: Some(file.clone()), line: Some(*line), function: name.into(), code: None };
        self.hop_in_source(
            "returned",
            site,
            format!("has the only `return {value}` of the function that gave the value"),
        )
        .await?;
        Ok(ENDED)
    }

    /// Goes to the last write of `slot`, and tells how it came about.
    pub(super) async fn go_to_write(&mut self, slot: &mut Slot, entry: Option<Trigger>) -> Result<Written> {
        let Some(bits) = self.probe.word(self.scene.at(0), slot.address, slot.size).await? else {
            anyhow::bail!("The memory of {} cannot be read.", slot.name);
        };
        let mut repeats = 0;
        loop {
            let written = self.clock.back_to_write(slot.address, slot.size, bits, entry.clone()).await?;
            slot.address = self.clock.carry(slot.address);
            self.arrive().await?;
            // The string functions copy with stores that overlap, and only the first of them tells the old value.
            let is_repeat =
                matches!(written, Written::ByProgram { old, new } if old == Some(new) && new != 0);
            repeats += 1;
            if !is_repeat || !self.scene.is_in_system_library(0) || repeats == MAX_OVERLAPS {
                return Ok(written);
            }
        }
    }
}
