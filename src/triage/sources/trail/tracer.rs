//! What a trail has found so far, and its moves through time.

use anyhow::Result;

use crate::bus::Cancelled;
use crate::program::own::is_own_file;
use crate::protocol::triage::Site;
use crate::run::timeline::{Trigger, Unreachable};
use crate::triage::case::{About, Case, End, Question, Sought, Trail};
use crate::triage::evidence::{Birth, Claim, Evidence, Part};
use crate::triage::past::Past;
use crate::triage::scene::{Scene, Spot, calls, naming};

/// A leaf function may use this much below the stack pointer.
const RED_ZONE: u64 = 128;
const MAX_CALLERS: usize = 2;
const MAX_OWNER_DEPTH: usize = 64;

pub enum Next {
    Follow(Sought),
    End(End),
}

pub struct Tracer<'a> {
    pub past: &'a mut Past,
    pub trail: Trail,
    /// Places that bear on the trail, and are no steps of it.
    pub context: Vec<Evidence>,
    pub open: Vec<Question>,
    /// How many removes this trail is from the failure's own.
    pub depth: u32,
    /// It is shown the trail whenever that has grown.
    pub watcher: &'a (dyn Fn(&Trail) + Sync),
    /// The value has come out of a call, and no step in the callee is known yet.
    pub(super) is_returning: bool,
    /// The instructions that have computed it, each from the one after.
    pub(super) computations: Vec<u64>,
}

/// The frame whose stack memory holds `address`, and the entry to that call.
pub async fn owner(scene: &Scene, address: u64) -> Result<Option<(usize, Trigger)>> {
    let Some(sp) = scene.stack_pointer(0).await? else { return Ok(None) };
    if address + RED_ZONE < sp || scene.maps.find(address) != scene.maps.find(sp) {
        return Ok(None);
    }
    for caller in 1..scene.frames.len().min(MAX_OWNER_DEPTH) {
        let Some(top) = scene.stack_pointer(caller).await?.filter(|&top| top > address && top > sp) else {
            continue;
        };
        let Some(Spot { code, .. }) = scene.spot(caller - 1).await? else { break };
        let sp = top - code.cpu.return_slot();
        return Ok(code
            .entry_address()
            .map(|address| (caller - 1, Trigger::Instruction { address, stack: sp..=sp })));
    }
    Ok(None)
}

impl<'a> Tracer<'a> {
    pub fn new(past: &'a mut Past, depth: u32) -> Self {
        let (trail, context, open, computations) = Default::default();
        Self { past, trail, context, open, depth, watcher: &|_| {}, is_returning: false, computations }
    }

    pub fn scene(&self) -> &Scene {
        &self.past.scene
    }

    /// A failure on the way ends the trail, and what was found until then stands.
    pub fn end_with(&mut self, end: Result<End>) -> Result<()> {
        self.trail.end = match end {
            Err(error) if error.is::<Cancelled>() => return Err(error),
            Err(error) => error
                .downcast_ref::<Unreachable>()
                .map_or(End::Failed(format!("{error:#}")), |it| End::Unreachable(*it)),
            Ok(end) => end,
        };
        Ok(())
    }

    /// Makes this the case's trail.
    pub fn hand_over(self, case: &mut Case) {
        // An origin in a small helper, such as an allocator's wrapper, says less than its callers.
        let origin = self.trail.steps.last().filter(|step| matches!(step.part, Part::Origin(_)));
        let callers =
            origin.into_iter().flat_map(|step| &step.stack.entries).skip(1).take(MAX_CALLERS).zip(1..);
        let called = |((site, _), depth): (&(Site, usize), u32)| {
            Evidence::observed(Claim::LedToOrigin, site.clone())
                .with_part(Part::Input { depth, is_origin: true })
        };
        case.evidence.extend(callers.map(called).chain(self.context));
        case.open.extend(self.open);
        case.trail = Some(self.trail);
    }

    /// Evidence at the present moment, in the user's innermost frame from `frame` outwards.
    pub async fn sighting(&self, frame: usize, claim: Claim) -> Result<Option<Evidence>> {
        let scene = self.scene();
        let Some(own) = scene.own_from(frame) else { return Ok(None) };
        let (mut site, mut stack) = (scene.site(own).await?, scene.from(own).stack());
        let named = naming::in_frame(scene, own).await?;
        let mut values = [naming::telling(&named), naming::elements(scene, own, &named).await?].concat();
        if frame < own
            && let Some((inner, _)) = calls::tail_call(scene, own).await?
        {
            stack.entries.insert(0, (inner.clone(), 1));
            (site, values) = (inner, Vec::new());
        }
        let followed = self.trail.start.as_ref().map(|(_, number)| number.bits);
        values.retain(|datum| datum.bits != followed || !datum.is_pointer());
        Ok(Some(Evidence { values, stack, mark: Some(self.past.mark()), ..Evidence::observed(claim, site) }))
    }

    /// Adds a step at the present moment. What one line does is one step.
    pub async fn step(&mut self, frame: usize, claim: Claim) -> Result<()> {
        let place = self.scene().own_from(frame).map(|own| self.scene().place(own));
        let says_more = !matches!(
            claim,
            Claim::Took { .. } | Claim::Made { .. } | Claim::Returned { .. } | Claim::Passed { .. }
        );
        match (self.trail.steps.last(), place) {
            (Some(last), Some(place)) if last.site.is_same_line(&place) && last.site.line.is_some() => {
                let replaces =
                    says_more && !matches!((&last.claim, &claim), (Claim::Wrote { .. }, Claim::Wrote { .. }));
                if !replaces {
                    return Ok(());
                }
                self.trail.steps.pop();
            }
            _ => {}
        }
        let step = self.sighting(frame, claim).await?;
        self.trail.steps.extend(step.map(|step| step.with_part(Part::Carrier)));
        Ok(())
    }

    /// The user's line that the instruction belongs to. `None` for the code of a header, even if it is inlined.
    pub async fn site_of(&self, spot: &Spot) -> Result<Option<Site>> {
        let is_own = spot.code.line(spot.position).is_some_and(|line| is_own_file(&line.file));
        if is_own { self.scene().locate(spot.instruction().address).await } else { Ok(None) }
    }

    /// Adds a step at an instruction that has run earlier in the present call.
    pub async fn step_at(&mut self, spot: &Spot, claim: Claim) -> Result<()> {
        if self.is_at(spot).await? {
            return self.step(spot.frame, claim).await;
        }
        let Some(site) = self.site_of(spot).await?.filter(|site| !self.ends_at(site)) else { return Ok(()) };
        let mut stack = self.scene().from(spot.frame).stack();
        stack.entries.splice(..stack.entries.len().min(1), [(site.clone(), 1)]);
        self.trail.steps.push(Evidence { stack, ..Evidence::observed(claim, site).with_part(Part::Carrier) });
        Ok(())
    }

    pub fn ends_at(&self, site: &Site) -> bool {
        self.trail
            .steps
            .last()
            .is_some_and(|last| (&last.site.file, last.site.line) == (&site.file, site.line))
    }

    /// The last step is where it began.
    pub fn born(&mut self, birth: Birth) -> Next {
        let Some(last) = self.trail.steps.last_mut() else { return Next::End(End::Lost) };
        last.part = Part::Origin(birth);
        Next::End(End::Origin)
    }

    pub fn ask_later(&mut self, about: About) {
        self.open.push(Question { mark: self.past.mark(), depth: self.depth + 1, about });
    }

    pub async fn is_at(&self, spot: &Spot) -> Result<bool> {
        Ok(self.scene().spot(spot.frame).await?.is_some_and(|now| now.position == spot.position))
    }

    /// Whether the program is about to run the instruction, so that all it reads is as it was.
    pub async fn is_exactly_at(&self, spot: &Spot) -> Result<bool> {
        Ok(self.scene().is_executing(spot.frame) && self.is_at(spot).await?)
    }

    /// Goes back to the last of `positions` that ran before `spot`, in the same call.
    #[crate::boxed]
    pub async fn back_to(&mut self, spot: &Spot, positions: &[usize]) -> Result<Option<Spot>> {
        let now = self.scene().spot(spot.frame).await?.map_or(spot.position, |now| now.position);
        let later = spot.code.between(spot.position, now);
        let mut stack = self.scene().stack_range(spot).await?;
        if positions != [spot.position] && positions.iter().any(|position| later.contains(position)) {
            let Some(spot) = Box::pin(self.back_to(spot, &[spot.position])).await? else { return Ok(None) };
            stack = self.scene().stack_range(&spot).await?;
        }
        let trigger = |&position: &usize| Trigger::Instruction {
            address: spot.code.instructions[position].address,
            stack: stack.clone(),
        };
        match self.past.back_to(&positions.iter().map(trigger).collect::<Vec<_>>()).await? {
            true => Ok(spot
                .code
                .position(self.scene().pc())
                .map(|position| Spot { frame: 0, ..spot.at(position) })),
            false => Ok(None),
        }
    }

    pub async fn go_to(&mut self, spot: &Spot) -> Result<Option<Spot>> {
        if self.is_exactly_at(spot).await? {
            Ok(Some(spot.clone()))
        } else {
            self.back_to(spot, &[spot.position]).await
        }
    }
}
