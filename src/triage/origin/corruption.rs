//! Trails that follow no value, but find the one write or call that did the damage.

use anyhow::Result;

use super::trace::{Slot, Tracer};
use super::{Clock, Trigger, Written};
use crate::parse::fault::heap::{self as chunks, Damage};
use crate::protocol::triage::Related;
use crate::triage::heap::{self, ALLOCATORS, RELEASERS};
use crate::triage::probe::At;
use crate::triage::smash;

/// The allocator itself may have touched a damaged header since, to set a flag in it.
const MAX_ALLOCATOR_WRITES: usize = 4;

fn releases(pointer: Option<u64>) -> Vec<Trigger> {
    ["free", "realloc"].map(|function| Trigger::Release { function, pointer }).into()
}

impl Tracer<'_> {
    async fn is_in_allocator(&self) -> Result<bool> {
        let names = [&RELEASERS[..], &ALLOCATORS].concat();
        let own = self.scene.own().unwrap_or(self.scene.frames.len());
        Ok(self.scene.is_calling(self.probe, own, &names).await?.is_some())
    }

    async fn overflow_hop(&mut self, what: &str, written: Written) -> Result<()> {
        let own = self.scene.own().unwrap_or(0);
        let through = self
            .scene
            .callee(self.probe, own)
            .await?
            .map(|name| format!(", through {name}"))
            .unwrap_or_default();
        let (old, new) = match written {
            Written::ByProgram { old, new } => {
                (old.map(|old| format!("{old:#x}")), Some(format!("{new:#x}")))
            }
            _ => (None, None),
        };
        let change =
            old.as_ref().zip(new.as_ref()).map(|(old, new)| format!(": {old} -> {new}")).unwrap_or_default();
        let hop = self.hop("last-write", own, format!("overwrote {what}{through}{change}")).await?;
        (hop.old, hop.new) = (old, new);
        Ok(())
    }

    async fn begin(&mut self, slot: &Slot) -> Result<()> {
        self.bits = self.probe.word(self.scene.at(0), slot.address, 8).await?.unwrap_or(0);
        (self.trail.expr, self.trail.value) = (slot.name.clone(), self.shown(self.bits));
        Ok(())
    }

    /// The last write may only have changed what had already run over, so the first is the cause.
    pub(super) async fn overwritten(&mut self, address: u64, name: String, own_writes: u64) -> Result<()> {
        let mut slot = Slot { name, address, size: 8 };
        self.begin(&slot).await?;
        let entry = self.owner(address).await?.map(|(_, entry)| entry);
        match self.go_to_write(&mut slot, entry).await? {
            Written::Never { .. } => anyhow::bail!("No write to {} was seen.", slot.name),
            Written::ByKernel => return self.overflow_hop(&slot.name, Written::ByKernel).await,
            written => self.overflow_hop(&slot.name, written).await?,
        }
        let Some((owner, entry)) = self.owner(slot.address).await? else { return Ok(()) };
        let victim = smash::last_line(self.probe, &self.scene, self.scene.frames[owner].address).await?;
        self.trail.context.extend(victim.map(|site| Related {
            role: "smashed".into(),
            site,
            note: String::new(),
        }));
        let Clock::Replay(replay) = &mut self.clock else { return Ok(()) };
        let Some(Written::ByProgram { old, new }) =
            replay.go_to_nth_write(slot.address, entry, own_writes + 1).await?
        else {
            return Ok(());
        };
        self.arrive().await?;
        let here = self.scene.own_site(self.probe).await?;
        // One call or loop may take several writes to cover the word.
        let is_same =
            self.trail.steps.pop_if(|last| here.is_some_and(|here| here.is_same_line(&last.site))).is_some();
        self.overflow_hop(&slot.name, Written::ByProgram { old, new: if is_same { self.bits } else { new } })
            .await
    }

    /// Gives whether something other than the allocator wrote the word.
    async fn foreign_write(&mut self, mut slot: Slot) -> Result<bool> {
        for _ in 0..MAX_ALLOCATOR_WRITES {
            let written = self.go_to_write(&mut slot, None).await?;
            match written {
                Written::Never { .. } => break,
                Written::ByProgram { old, new } if self.is_in_allocator().await? => {
                    if old.is_none_or(|old| (old ^ new) > 7) {
                        break;
                    }
                }
                _ => return self.overflow_hop(&slot.name, written).await.map(|()| true),
            }
        }
        Ok(false)
    }

    pub(super) async fn heap(&mut self, damage: Damage) -> Result<()> {
        let Damage { header, block, block_size, .. } = damage;
        let after = Slot {
            name: format!("the heap's size field after a block of {block_size} bytes"),
            address: header,
            size: 8,
        };
        self.begin(&after).await?;
        let start = self.clock.bookmark();
        if self.foreign_write(after).await? {
            let is_found =
                self.allocation_of(self.clock.since(&start, block), "the block that was overrun").await?;
            self.demote_last_step(is_found);
            return Ok(());
        }
        // A size that was changed to one that looks valid leads the walk astray one chunk later.
        if self.clock.return_to(&start).await? {
            self.arrive().await?;
            let before = Slot {
                name: "the size field of a heap block".into(),
                address: self.clock.since(&start, block) - 8,
                size: 8,
            };
            if self.foreign_write(before).await? {
                return Ok(());
            }
        }
        self.trail.end = "Only the allocator wrote the damaged size field, so it was misled earlier.".into();
        Ok(())
    }

    /// For a place that bears on the cause, and is not the cause.
    fn demote_last_step(&mut self, was_added: bool) {
        let step = self.trail.steps.pop_if(|_| was_added);
        self.trail.context.extend(step.map(|hop| Related {
            role: hop.role,
            site: hop.site,
            note: hop.action,
        }));
    }

    /// Adds the call that last made a block at `pointer`.
    async fn allocation_of(&mut self, pointer: u64, action: &str) -> Result<bool> {
        let mut header = Slot { name: "the block's header".into(), address: pointer - 8, size: 8 };
        for _ in 0..MAX_ALLOCATOR_WRITES {
            let Written::ByProgram { old, new } = self.go_to_write(&mut header, None).await? else { break };
            let own = self.scene.own().unwrap_or(0);
            if old.is_none_or(|old| (old ^ new) > 7) {
                if self.scene.is_calling(self.probe, own, &ALLOCATORS).await?.is_none() {
                    break;
                }
                self.hop("allocated", own, action.into()).await?;
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// For heap memory that was never written.
    pub(super) async fn allocation(&mut self, slot: &Slot) -> Result<bool> {
        let heaps = heap::heaps(self.probe, &self.scene).await?;
        let Some(heap) = heaps.into_iter().find(|heap| (heap.start..heap.end).contains(&slot.address)) else {
            return Ok(false);
        };
        let bytes = heap::read(self.probe, &self.scene, heap).await?;
        let Some(block) = chunks::block_around(heap.start, &bytes, slot.address) else { return Ok(false) };
        self.allocation_of(block, &format!("allocated the memory of {}, and nothing ever set it", slot.name))
            .await
    }

    /// malloc takes the next free block's address from the one that it gives out, so a bad head of a free list was
    /// written into the block that was the head before.
    pub(super) async fn free_list(&mut self) -> Result<()> {
        self.trail.end = "The heap's size fields are whole, and no damaged link was found.".into();
        let mut heads = Vec::new();
        for heap in heap::heaps(self.probe, &self.scene).await? {
            heads.extend(chunks::free_lists(
                heap.start,
                &self.probe.read(self.scene.at(0), heap.start, 8192).await?,
            ));
        }
        let is_bad = |block: u64| !block.is_multiple_of(16) || !self.scene.maps.allows(block, 'w');
        let Some((address, _)) = heads.into_iter().find(|(_, block)| is_bad(*block)) else { return Ok(()) };
        let mut head = Slot { name: "the head of a free list".into(), address, size: 8 };
        self.begin(&head).await?;
        let Written::ByProgram { old: Some(block), .. } = self.go_to_write(&mut head, None).await? else {
            return Ok(());
        };
        let start = self.clock.bookmark();
        if self
            .foreign_write(Slot {
                name: "the link inside a block that was already freed".into(),
                address: block,
                size: 8,
            })
            .await?
        {
            self.trail.end.clear();
            let is_found = self.release(self.clock.since(&start, block), "before that write").await?;
            self.demote_last_step(is_found);
        }
        Ok(())
    }

    async fn release(&mut self, pointer: u64, action: &str) -> Result<bool> {
        if self.clock.back_to(releases(Some(pointer))).await?.is_none() {
            return Ok(false);
        }
        self.arrive().await?;
        self.hop("freed", self.scene.releaser(self.probe).await?, action.into()).await?;
        Ok(true)
    }

    /// `free` unmaps a large block, whose address lies one header into a page.
    pub(super) async fn was_unmapped(&mut self) -> Result<bool> {
        let was_mapped = self.is_pointer
            && self.bits % 4096 == 16
            && self.bits > 1 << 32
            && self.scene.maps.find(self.bits).is_none();
        let is_freed = was_mapped
            && self
                .release(self.bits, "freed the block that it points to, so this is a use after free")
                .await?;
        if was_mapped && !is_freed {
            self.arrive().await?;
        }
        Ok(is_freed)
    }

    pub(super) async fn freed_twice(&mut self, pointer: Option<u64>) -> Result<()> {
        self.trail.expr = "the freed pointer".into();
        // The last call is the one that failed.
        let Some(thread) = self.clock.back_to(releases(pointer)).await? else { return Ok(()) };
        self.bits =
            self.probe.number(At { thread, level: 0 }, self.scene.first_argument()).await?.unwrap_or(0);
        self.trail.value = self.shown(self.bits);
        if !self.release(self.bits, "freed it the first time").await? {
            self.trail.end =
                "No earlier free of that pointer was seen, so the heap may be corrupt instead.".into();
        }
        Ok(())
    }
}
