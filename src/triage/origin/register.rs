//! The step of a trail that leads through a register, on x86-64.

use anyhow::Result;

use super::Trigger;
use super::trace::{ENDED, Slot, Tracer, Whereabouts};
use crate::parse::fault::short_name;
use crate::parse::fault::x86::{self, ARGUMENT_REGISTERS, Instruction, Provenance};
use crate::protocol::triage::Site;
use crate::triage::datum::truncate;

const MAX_WRITERS: usize = 64;

impl Tracer<'_> {
    /// Reads the code first, and runs the program again only when that does not lead to the value.
    pub(super) async fn register(&mut self, name: &str, frame: usize) -> Result<Whereabouts> {
        let code = self.scene.code_before(self.probe, frame).await?;
        let found = if self.scene.is_executing(frame) {
            x86::provenance(&code, name)
        } else {
            x86::argument(&code, name)
        };
        if let Some(found) = found
            && let Some(whereabouts) = self.confirmed(found, frame).await?
        {
            return Ok(whereabouts);
        }
        let found = self.last_writer(name, frame).await?;
        Ok(found.unwrap_or_else(|| match self.trail.steps.last() {
            None => Whereabouts::Nowhere(format!(
                "The value was in %{name}, and its way there could not be followed."
            )),
            Some(_) => ENDED,
        }))
    }

    async fn confirmed(&mut self, found: Provenance, frame: usize) -> Result<Option<Whereabouts>> {
        let (probe, at) = (self.probe, self.scene.at(frame));
        Ok(match found {
            Provenance::Loaded { address, size, added } => {
                let Some(address) = probe.number(at, &address).await? else { return Ok(None) };
                let loaded = truncate(self.bits.wrapping_sub(added), size);
                if probe.word(at, address, size).await? != Some(loaded) {
                    return Ok(None);
                }
                (self.bits, self.size) = (loaded, size);
                let name = match probe.symbol(at, address).await? {
                    Some((symbol, 0)) => format!("`{symbol}`"),
                    Some((symbol, offset)) => format!("the word at `{symbol}`+{offset}"),
                    None => format!("the word at {address:#x}"),
                };
                Some(Whereabouts::Memory(Slot { name, address, size }))
            }
            Provenance::Returned { function, call } => {
                let Some(symbol) = probe.symbol(at, function.unwrap_or(0)).await? else {
                    return Ok(Some(ENDED));
                };
                let function = short_name(&symbol.0);
                let caller = probe.locate(&format!("*{call:#x}")).await?.first().map(Site::from);
                let is_new =
                    |site: &Site| self.trail.steps.last().is_none_or(|last| last.site.line != site.line);
                if let Some(site) = caller.filter(is_new) {
                    self.hop_in_source("last-write", site, format!("took the value from `{function}`"))
                        .await?;
                }
                Some(Whereabouts::Result(function))
            }
            Provenance::Inherited { register } => {
                let caller =
                    self.scene.physical_caller(frame).filter(|&it| !self.scene.is_in_system_library(it));
                let Some(caller) = caller.filter(|_| ARGUMENT_REGISTERS.contains(&&*register)) else {
                    return Ok(Some(ENDED));
                };
                let callee = self.scene.site(probe, caller - 1).await?.function;
                self.hop("passed", caller, format!("passed it to `{callee}`")).await?;
                Some(Whereabouts::Register { name: register, frame: caller })
            }
        })
    }

    /// In a loop such as `p = p->next` the load destroys its own address, so the program is taken back to the last
    /// instruction of the function that set the register.
    async fn last_writer(&mut self, name: &str, frame: usize) -> Result<Option<Whereabouts>> {
        let mut code = self.scene.instructions(self.probe, frame).await?;
        let is_load = |instruction: &Instruction| instruction.is("mov") && instruction.memory().is_some();
        let pc = self.scene.frames[frame].address;
        code.retain(|instruction| {
            instruction.writes(name) && instruction.address != pc && !instruction.is("call")
        });
        if !code.iter().any(is_load) || code.len() > MAX_WRITERS {
            return Ok(None);
        }
        let triggers = code.iter().map(|it| Trigger::Instruction { address: it.address }).collect();
        if self.clock.back_to(triggers).await?.is_none() {
            return Ok(None);
        }
        self.arrive().await?;
        let Some(found) = self.scene.instruction(self.probe).await?.and_then(|load| load.loads()) else {
            return Ok(None);
        };
        self.confirmed(found, 0).await
    }
}
