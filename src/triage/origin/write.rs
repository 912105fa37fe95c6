//! The step of a trail that is a write to memory: who made it, and what they copied.

use anyhow::Result;

use super::trace::{ENDED, Slot, Tracer, Whereabouts};
use super::{Trigger, Written};
use crate::parse::fault::short_name;
use crate::parse::fault::source::{Operand, Statement, operands};
use crate::parse::fault::x86::{self, Provenance};
use crate::protocol::triage::Site;
use crate::triage::datum::as_text;
use crate::triage::heap::{ALLOCATORS, RELEASERS};

/// A leaf function may use this much below the stack pointer.
const RED_ZONE: u64 = 128;
const MAX_OWNER_DEPTH: usize = 40;

impl Tracer<'_> {
    /// The frame whose stack memory holds `address`, and the entry to that call.
    pub(super) async fn owner(&self, address: u64) -> Result<Option<(usize, Trigger)>> {
        let (probe, scene) = (self.probe, &self.scene);
        let Some(sp) = probe.number(scene.at(0), "$sp").await? else { return Ok(None) };
        if address + RED_ZONE < sp || scene.maps.find(address) != scene.maps.find(sp) {
            return Ok(None);
        }
        for caller in 1..scene.frames.len().min(MAX_OWNER_DEPTH) {
            let Some(top) = probe.number(scene.at(caller), "$sp").await?.filter(|&top| top > address) else {
                continue;
            };
            let pc = scene.frames[caller - 1].address;
            let inside = pc - u64::from(!scene.is_executing(caller - 1));
            let entry = probe.symbol(scene.at(0), inside).await?.map(|(_, offset)| inside - offset);
            let sp = if scene.is_x86 { top - 8 } else { top };
            return Ok(entry.map(|address| (caller - 1, Trigger::Entry { address, sp })));
        }
        Ok(None)
    }

    pub(super) async fn written(&mut self, mut slot: Slot) -> Result<Whereabouts> {
        let owner = self.owner(slot.address).await?;
        let declaration = match &owner {
            Some((frame, _)) => self.declaration(*frame, slot.name.trim_matches('`')).await?,
            None => None,
        };
        let written = self.go_to_write(&mut slot, owner.map(|(_, entry)| entry)).await?;
        let (name, own) = (slot.name.clone(), self.scene.own());
        let (old, new) = match written {
            Written::ByProgram { old, new } => (old.map(|old| self.shown(old)), self.shown(new)),
            Written::ByKernel => {
                let callee =
                    self.scene.callee(self.probe, own.unwrap_or(0)).await?.unwrap_or("a system call".into());
                let new = self.shown(self.bits);
                self.hop(
                    "last-write",
                    own.unwrap_or(0),
                    format!("had the kernel fill {name} with {new}, through {callee}"),
                )
                .await?
                .new = Some(new.clone());
                return Ok(ENDED);
            }
            Written::Never { since_entry: true } => {
                let why =
                    format!("Nothing has written {name} since its function was called: it is uninitialised.");
                let Some(site) = declaration else { return Ok(Whereabouts::Nowhere(why)) };
                self.hop_in_source(
                    "declared",
                    site,
                    format!("left {name} uninitialised: nothing wrote it in that call"),
                )
                .await?;
                return Ok(ENDED);
            }
            Written::Never { .. } => return self.never_written(&slot).await,
        };
        let frame = own.unwrap_or(0);
        let change = match &old {
            Some(old) if *old != new => format!("{old} -> {new}"),
            _ => new.clone(),
        };
        let (role, action, next) =
            if let Some(function) = self.scene.is_calling(self.probe, frame, &RELEASERS).await? {
                (
                    "freed",
                    format!("freed the block that holds {name}, and {function} overwrote it: {change}"),
                    ENDED,
                )
            } else if let Some(function) = self.scene.is_calling(self.probe, frame, &ALLOCATORS).await? {
                (
                    "allocated",
                    format!("got the memory of {name} from {function}, and nothing set it since"),
                    ENDED,
                )
            } else {
                let next = self.copied_from(&slot, frame).await?;
                if self.is_spill(&next).await? {
                    return Ok(next);
                }
                let through = self
                    .scene
                    .callee(self.probe, frame)
                    .await?
                    .map(|name| format!(", through {name}"))
                    .unwrap_or_default();
                ("last-write", format!("wrote {name}{through}: {change}"), next)
            };
        let frame = if role == "freed" { self.scene.releaser(self.probe).await? } else { frame };
        let hop = self.hop(role, frame, action).await?;
        (hop.old, hop.new) = (old, Some(new));
        Ok(next)
    }

    async fn declaration(&self, frame: usize, expr: &str) -> Result<Option<Site>> {
        let Some((source, line)) = self.scene.source(self.probe, frame).await? else { return Ok(None) };
        let variable = expr.split(['.', '[']).next().unwrap_or(expr);
        let function = source.function(&short_name(&self.scene.frames[frame].function), line);
        let Some(line) = function.and_then(|function| function.first_mention(variable)) else {
            return Ok(None);
        };
        Ok(Some(Site { line: Some(line), ..self.scene.site(self.probe, frame).await? }))
    }

    /// A function that puts its argument on the stack is no step of interest.
    async fn is_spill(&self, next: &Whereabouts) -> Result<bool> {
        let Whereabouts::Register { name, frame } = next else { return Ok(false) };
        let code = self.scene.code_before(self.probe, *frame).await?;
        let is_local = |base: String| base == "rbp" || base == "rsp";
        let is_to_stack = self
            .scene
            .instruction(self.probe)
            .await?
            .and_then(|store| store.memory()?.base)
            .is_some_and(is_local);
        Ok(is_to_stack
            && x86::provenance(&code, name) == Some(Provenance::Inherited { register: name.clone() }))
    }

    async fn copied_from(&self, slot: &Slot, frame: usize) -> Result<Whereabouts> {
        // Where the text of an overflow came from is of no interest.
        if as_text(self.bits).is_some() {
            return Ok(ENDED);
        }
        if let Some((source, line)) = self.scene.source(self.probe, frame).await?
            && let Some(found) = self.copied_in(source.statement(line), slot, frame).await?
        {
            return Ok(found);
        }
        let store = self
            .scene
            .instruction(self.probe)
            .await?
            .filter(|store| store.is("mov") && self.scene.is_executing(frame));
        let Some(name) = store.and_then(|store| x86::register(store.operands.first()?)) else {
            return Ok(ENDED);
        };
        // An offset pointer or a sum is this line's own work, and needs no search.
        let code = self.scene.code_before(self.probe, frame).await?;
        if x86::provenance(&code, &name)
            .is_none_or(|found| matches!(found, Provenance::Loaded { added: 1.., .. }))
        {
            return Ok(ENDED);
        }
        let held = self.probe.number(self.scene.at(0), &format!("${name}")).await?;
        let is_whole = held.is_some_and(|held| crate::triage::datum::truncate(held, slot.size) == self.bits);
        Ok(if is_whole { Whereabouts::Register { name, frame } } else { ENDED })
    }

    async fn copied_in(
        &self,
        statement: Statement<'_>,
        slot: &Slot,
        frame: usize,
    ) -> Result<Option<Whereabouts>> {
        let (probe, at) = (self.probe, self.scene.at(frame));
        for assignment in statement.assignments() {
            let Some(to) = probe.datum(at, &assignment.to).await? else { continue };
            let Some(offset) =
                to.address.map(|start| slot.address.wrapping_sub(start)).filter(|&it| it < to.size)
            else {
                continue;
            };
            if to.size < slot.size {
                return Ok(Some(ENDED));
            }
            if to.bits.is_some() {
                return self.source_of(&assignment.from, frame).await;
            }
            if let [Operand::Place(from)] = &operands(&assignment.from)[..]
                && let Some(start) = probe.address_of(at, from).await?
            {
                return self.part_of(from, start + offset, slot).await;
            }
        }
        for call in statement.calls().iter().filter(|call| ["memcpy", "memmove"].contains(&&*call.name)) {
            let [to, from, _] = &call.arguments[..] else { continue };
            let (to, source) = (probe.datum(at, to).await?, probe.datum(at, from).await?);
            if let Some((to, start)) = to.and_then(|it| it.target()).zip(source.and_then(|it| it.target())) {
                return self.part_of(from, start.wrapping_add(slot.address.wrapping_sub(to)), slot).await;
            }
        }
        Ok(None)
    }

    async fn part_of(&self, whole: &str, address: u64, slot: &Slot) -> Result<Option<Whereabouts>> {
        let at = self.scene.at(self.scene.own().unwrap_or(0));
        let member =
            slot.name.trim_matches('`').rsplit(['.', '>']).next().map(|member| format!("{whole}.{member}"));
        let name = match member {
            Some(member) if self.probe.address_of(at, &member).await? == Some(address) => {
                format!("`{member}`")
            }
            _ => format!("a part of `{whole}`"),
        };
        let is_same = self.probe.word(at, address, slot.size).await? == Some(self.bits);
        Ok(is_same.then_some(Whereabouts::Memory(Slot { name, address, size: slot.size })))
    }

    async fn never_written(&mut self, slot: &Slot) -> Result<Whereabouts> {
        let name = &slot.name;
        if let Some((symbol, _)) = self.probe.symbol(self.scene.at(0), slot.address).await? {
            let pattern = crate::gdb::mi::quote(&format!(
                "^{}$",
                regex::escape(symbol.split('.').next().unwrap_or(&symbol))
            ));
            let found = self.probe.ask(format!("-symbol-info-variables --name {pattern}")).await?;
            let files = found["symbols"]["debug"]
                .items()
                .iter()
                .filter(|file| file["fullname"].str().starts_with('/'));
            let declared = files.filter_map(|file| {
                Some((file["fullname"].owned(), file["symbols"].items().first()?["line"].number()))
            });
            if let [(file, line)] = &declared.collect::<Vec<_>>()[..] {
                let site = Site { file: file.clone(), line: *line, ..Site::default() };
                self.hop_in_source(
                    "declared",
                    site,
                    format!("gave {name} its initial value, and nothing has written it since"),
                )
                .await?;
                return Ok(ENDED);
            }
        } else if self.allocation(slot).await? {
            return Ok(ENDED);
        }
        Ok(Whereabouts::Nowhere(format!("Nothing has written {name} since the program started.")))
    }
}
