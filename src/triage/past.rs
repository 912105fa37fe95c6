//! A timeline, seen as scenes.

use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;

use super::probe::{Cache, GdbProbe};
use super::scene::{Scene, Spot, ahead};
use crate::bus::Scope;
use crate::gdb::mi::{EvaluateNumber, Request};
use crate::program::arch::Instruction;
use crate::program::shift::Shift;
use crate::protocol::footprint::Obstacle;
use crate::run::timeline::{Course, Moment, Route, Runs, Stops, Timeline, Trigger, Written, word_at};

/// A moment that can be gone back to.
#[derive(Clone, Debug, PartialEq)]
pub struct Mark {
    pub moment: Moment,
    /// At a write, the mark stands for the time just before it.
    pub store: Option<Store>,
    /// `None` in gdb's recording.
    pub course: Option<Arc<Course>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Store {
    pub address: u64,
    pub size: u64,
    pub old: Option<u64>,
}

impl Mark {
    pub fn is_at_fault(&self) -> bool {
        self.moment.route().is_ok_and(Route::ends_in_fault)
    }
}

pub struct Past {
    pub timeline: Timeline,
    /// Of the present moment.
    pub scene: Scene,
    /// The moment from which all is followed back, and where the user's innermost frame stands then.
    pub fault: Mark,
    pub failing_instruction: u64,
    store: Option<Store>,
    /// Where the program stood before the write was taken back.
    after_write: Option<u64>,
    cache: Arc<Cache>,
    scope: Scope,
}

async fn scene_of(timeline: &Timeline, cache: &Arc<Cache>, scope: &Scope) -> Result<Scene> {
    let (gdb, thread, shift) = timeline.position();
    Scene::take(&GdbProbe::shared(&gdb, cache, shift, scope), thread).await
}

impl Past {
    pub fn new(timeline: Timeline, scene: Scene, cache: Arc<Cache>, scope: &Scope) -> Self {
        let fault = Mark { moment: timeline.now(), store: None, course: timeline.course() };
        let (store, after_write, scope) = (None, None, scope.clone());
        Self { timeline, scene, fault, failing_instruction: 0, store, after_write, cache, scope }
    }

    /// It closes the runs if it fails.
    pub async fn of_runs(runs: Runs, cache: Arc<Cache>, scope: &Scope) -> Result<Self> {
        let timeline = Timeline::Rerun(Box::new(runs));
        match scene_of(&timeline, &cache, scope).await {
            Ok(scene) => Ok(Self::new(timeline, scene, cache, scope)),
            Err(error) => timeline.close().await.and(Err(error)),
        }
    }

    /// What follows is another piece of work.
    pub fn renew(&mut self, deadline: Instant, scope: &Scope) {
        let (gdb, _, shift) = self.timeline.position();
        (self.scene.probe, self.scope) = (GdbProbe::shared(&gdb, &self.cache, shift, scope), scope.clone());
        self.timeline.runs().into_iter().for_each(|runs| runs.renew(deadline, scope));
    }

    pub fn mark(&self) -> Mark {
        Mark { store: self.store, ..self.mark_at(self.timeline.now()) }
    }

    pub fn mark_at(&self, moment: Moment) -> Mark {
        Mark { moment, store: None, course: self.timeline.course() }
    }

    /// The instruction that the present moment is named by, if a write before it has been taken back.
    pub fn after_write(&self) -> Option<u64> {
        self.after_write
    }

    /// See `Runs::settle`.
    pub async fn settle(&mut self) -> Result<()> {
        match self.timeline.runs() {
            Some(runs) => runs.settle().await,
            None => Ok(()),
        }
    }

    /// For a program that has been moved by other means. The moment then has no name.
    pub fn lose_track(&mut self) {
        self.timeline.runs().into_iter().for_each(Runs::lose_track);
    }

    /// The same, and the scene is of where it stands.
    pub async fn look_again(&mut self) -> Result<()> {
        self.lose_track();
        self.arrive(None).await
    }

    /// See `Runs::follow`.
    #[crate::boxed]
    pub async fn follow(&mut self, from: &Route, stops: &Stops, shift: Shift) -> Result<()> {
        if let Some(runs) = self.timeline.runs() {
            Box::pin(runs.follow(from, stops, shift)).await?;
        }
        self.arrive(None).await
    }

    /// In the first run, goes on to the next fault. Gives its signal, which a panic has not, or `None` at the end.
    pub async fn next_fault(&mut self) -> Result<Option<Option<String>>> {
        let Some(runs) = self.timeline.runs() else { return Ok(None) };
        let Some(halt) = Box::pin(runs.next_fault()).await? else { return Ok(None) };
        // Whoever reads a fault reads what was printed before it.
        let (gdb, scope) = (self.timeline.position().0, self.scope.clone());
        tokio::join!(Box::pin(self.arrive(None)), gdb.await_output(&scope)).0?;
        self.fault = self.mark();
        self.failing_instruction =
            self.scene.own().map_or(self.scene.pc(), |own| self.scene.frames[own].address);
        Ok(Some(halt.reason.signal().map(Into::into)))
    }

    /// In the first run, goes on to arrival number `count` at `address`, which must be the next.
    pub async fn next_arrival(&mut self, address: u64, count: u64) -> Result<bool> {
        let Some(runs) = self.timeline.runs() else { return Ok(false) };
        let has_arrived = Box::pin(runs.next_arrival(address, count)).await?;
        if has_arrived {
            self.arrive(None).await?;
        }
        Ok(has_arrived)
    }

    /// In the first run, goes on to where byte `offset` of standard output is written out. Gives its address.
    pub async fn next_output(&mut self, offset: u64) -> Result<Option<u64>> {
        let Some(runs) = self.timeline.runs() else { return Ok(None) };
        let address = Box::pin(runs.next_output(offset)).await?;
        if address.is_some() {
            self.arrive(None).await?;
        }
        Ok(address)
    }

    /// In the first run, goes on to the first arrival at an address of `module`, as that was linked.
    pub async fn first_arrival_in(&mut self, module: &str, address: u64) -> Result<bool> {
        match self.scene.maps.0.iter().find(|mapping| mapping.name == module).map(|mapping| mapping.start) {
            Some(start) => {
                self.next_arrival(if address < start { start + address } else { address }, 1).await
            }
            None => Ok(false),
        }
    }

    /// What the present run has printed.
    pub async fn output(&self) -> String {
        let (gdb, ..) = self.timeline.position();
        gdb.await_output(&self.scope).await;
        gdb.program_output()
    }

    /// What containment has likely kept the present run from.
    pub async fn obstacle(&mut self) -> Result<Option<Obstacle>> {
        match self.timeline.runs() {
            Some(runs) => runs.run.obstacle(&self.scope).await,
            None => Ok(None),
        }
    }

    #[crate::boxed]
    pub async fn go_to(&mut self, mark: &Mark) -> Result<()> {
        if *mark != self.mark() {
            self.timeline.go_to(&mark.moment).await?;
            self.arrive(mark.store).await?;
        }
        Ok(())
    }

    /// Goes to the last time before `before` that one of `triggers` fired. If none did, it goes to `before`.
    #[crate::boxed]
    pub async fn back_from(&mut self, before: &Mark, triggers: &[Trigger]) -> Result<bool> {
        let has_fired = Box::pin(self.timeline.back_to(triggers, &before.moment)).await?;
        self.arrive(before.store.filter(|_| !has_fired)).await?;
        Ok(has_fired)
    }

    pub async fn back_to(&mut self, triggers: &[Trigger]) -> Result<bool> {
        self.back_from(&self.mark(), triggers).await
    }

    /// Goes to just before the last write. `entry` is the call whose stack frame holds the memory.
    #[crate::boxed]
    pub async fn back_to_write(
        &mut self,
        address: u64,
        size: u64,
        entry: Option<Trigger>,
    ) -> Result<Written> {
        let written = Box::pin(self.timeline.back_to_write(address, size, entry)).await?;
        self.arrive_at_write(address, size, written).await
    }

    /// Goes to write number `count` in the present call that `entry` began.
    pub async fn go_to_nth_write(
        &mut self,
        address: u64,
        size: u64,
        entry: Trigger,
        count: u64,
    ) -> Result<Option<Written>> {
        let Some(runs) = self.timeline.runs() else { return Ok(None) };
        match Box::pin(runs.go_to_nth_write(address, size, entry, count)).await? {
            Some(written) => self.arrive_at_write(address, size, written).await.map(Some),
            None => self.arrive(self.store).await.map(|()| None),
        }
    }

    async fn arrive_at_write(&mut self, address: u64, size: u64, written: Written) -> Result<Written> {
        let store = match written {
            Written::ByProgram { old, is_done, .. } => is_done.then_some(Store { address, size, old }),
            Written::ByKernel => None,
            Written::Never { .. } => self.store,
        };
        self.arrive(store).await.map(|()| written)
    }

    #[crate::boxed]
    async fn arrive(&mut self, store: Option<Store>) -> Result<()> {
        self.scene = scene_of(&self.timeline, &self.cache, &self.scope).await?;
        (self.store, self.after_write) = (store, store.map(|_| self.scene.pc()));
        let Some(store) = store else {
            ahead::look(&self.scene).await;
            return Ok(());
        };
        ahead::code(&self.scene).await;
        let spot = self.finished_store().await?;
        self.take_back(store, spot.as_ref().map(Spot::instruction));
        let line = async {
            if let Some(spot) = &spot {
                ahead::line(&self.scene, spot).await;
            }
        };
        let scene = tokio::join!(scene_of(&self.timeline, &self.cache, &self.scope), line).0?;
        self.scene = scene;
        ahead::look(&self.scene).await;
        Ok(())
    }

    /// A watchpoint stops after the instruction, which may be on the next line or outside an inlined function. This
    /// run goes no further, so it can be set back to just before.
    fn take_back(&self, Store { address, size, old }: Store, instruction: Option<&Instruction>) {
        let (gdb, _, shift) = self.timeline.position();
        let restore = |old: u64| format!("{} = {:#x}", word_at(shift.forth(address), size), shift.forth(old));
        let mut changes = Vec::from_iter(old.map(restore));
        if let Some(store) = instruction {
            changes.push(format!("$pc = {:#x}", shift.forth(store.address)));
            let steps = store.writes.iter().filter_map(|write| write.to.register().zip(write.step()));
            changes
                .extend(steps.map(|(register, step)| format!("${register} = (long)${register} - ({step})")));
        }
        let changes: Vec<_> =
            changes.into_iter().map(|change| EvaluateNumber(change).at(self.scene.at(0))).collect();
        gdb.tell(changes);
    }

    /// `None` within an instruction that repeats, and after a call, which writes its return address.
    async fn finished_store(&self) -> Result<Option<Spot>> {
        let Some(now) = self.scene.spot(0).await? else { return Ok(None) };
        let before = now.code.before(self.scene.pc()).map(|position| now.at(position));
        let is_store = |spot: &Spot| spot.instruction().stores().next().is_some();
        Ok(before.filter(is_store).filter(|_| !now.instruction().mnemonic.starts_with("rep")))
    }
}
