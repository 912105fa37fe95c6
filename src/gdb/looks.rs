//! An attached process runs on while a model thinks, and stands still only while somebody looks at it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use anyhow::Result;

use super::mi::{FrameInfo, Halt, ListFrames, ListThreadIds, SelectFrame, SelectThread, StopReason};
use super::{Debugger, Hold, Move, Phase, lock};
use crate::bus::Scope;
use crate::program::own::is_own_code;
use crate::protocol::debug::Frame;
use crate::protocol::event::{Actor, Origin};
use crate::protocol::inspect::CONTEXT_FRAMES;
use crate::protocol::tool::CallId;

#[derive(Default)]
struct Looks {
    state: Mutex<State>,
    /// Keeps one call's pause from crossing another's resume.
    turn: tokio::sync::Mutex<()>,
}

/// A stop is named by the count of moves at which it came.
#[derive(Default)]
struct State {
    /// The calls that need the process to stand still, each with whether it only paused it to read.
    lookers: HashMap<Option<CallId>, bool>,
    /// The latest interrupt.
    pause: Option<(u64, Pause)>,
    /// The latest stop that came while nobody waited for one.
    unseen: Option<u64>,
    /// The latest stop that `take_unseen_stop` was asked about.
    seen: Option<u64>,
    /// The thread and the frame that the last look left selected.
    selection: Option<(u32, Frame)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Pause {
    /// The person asked for it, so it stays.
    Chosen,
    Look {
        is_in_persons_run: bool,
    },
}

/// gdb stops for most signals, also for those that the program handles or ignores. SIGINT and SIGSTOP are how a
/// person interrupts.
fn is_routine_signal(halt: &Halt) -> bool {
    !halt.reason.is_fault() && !matches!(halt.reason.signal(), None | Some("SIGINT" | "SIGSTOP"))
}

impl Debugger {
    /// Call it before an interrupt.
    pub(super) fn note_interrupt(&self, scope: &Scope) {
        let looks = self.extension::<Looks>();
        let (is_first, status) = (self.pause().is_none(), self.status.borrow().clone());
        let mut state = lock(&looks.state);
        if scope.origin.actor == Actor::User {
            state.pause = Some((status.moves, Pause::Chosen));
        } else if status.phase.is_running() {
            state.lookers.entry(scope.origin.call).or_default();
            if is_first {
                let is_in_persons_run = status.mover.actor == Actor::User;
                state.pause = Some((status.moves, Pause::Look { is_in_persons_run }));
            }
        }
    }

    /// The interrupt of the present move, if it had one.
    fn pause(&self) -> Option<Pause> {
        let looks = self.extension::<Looks>();
        let moves = self.status.borrow().moves;
        lock(&looks.state).pause.filter(|(at, _)| *at == moves).map(|(_, pause)| pause)
    }

    /// Whether an attached process stands at a stop that stays: a breakpoint, a step, a fault or the person's pause.
    pub fn is_held(&self) -> bool {
        let Phase::Stopped(halt) = self.phase() else { return false };
        match self.pause() {
            Some(Pause::Chosen) => true,
            Some(Pause::Look { is_in_persons_run: false }) if is_routine_signal(&halt) => false,
            Some(Pause::Look { .. }) => halt.reason != StopReason::Interrupted,
            None => halt.reason != StopReason::Attached,
        }
    }

    /// Has an attached process stand still until `run_on` or `end_look` with the same call.
    pub async fn begin_look(&self, scope: &Scope) -> Result<()> {
        let looks = self.extension::<Looks>();
        if self.hold() != Some(Hold::Attached) {
            return Ok(());
        }
        let _turn = scope.cancellable(looks.turn.lock()).await?;
        let is_running = self.phase().is_running();
        {
            let lookers = &mut lock(&looks.state).lookers;
            let is_pause_to_read = is_running || lookers.values().any(|it| *it);
            lookers.insert(scope.origin.call, is_pause_to_read);
        }
        if is_running {
            // A read does not choose a stop, even when the person makes it.
            let origin = Origin { actor: Actor::System, ..scope.origin.clone() };
            self.interrupt(&Scope { origin, ..scope.clone() }).await?;
            if !self.is_held() {
                // The thread may be gone, and the usual selection then stands.
                let _ = Box::pin(self.select_again(scope)).await;
            }
        }
        Ok(())
    }

    /// Ends the look of `scope`'s call. An attached process then runs on, unless another call looks or it is held.
    pub async fn run_on(&self, scope: &Scope) {
        let looks = self.extension::<Looks>();
        let _turn = looks.turn.lock().await;
        let is_last = {
            let lookers = &mut lock(&looks.state).lookers;
            lookers.remove(&scope.origin.call);
            lookers.is_empty()
        };
        if !is_last || self.hold() != Some(Hold::Attached) {
            return;
        }
        // The call that set it running waits no longer.
        self.status.send_if_modified(|status| {
            if status.phase.is_running() && status.mover == scope.origin {
                status.mover = Origin::default();
            }
            false
        });
        let is_due = || matches!(self.phase(), Phase::Stopped(_)) && !self.is_held();
        if !is_due() {
            return;
        }
        // Also after a cancellation.
        let scope = &scope.bus.scope(Actor::System);
        let selection = self.selection(scope).await;
        lock(&looks.state).selection = selection;
        let is_persons_run = self.pause() == Some(Pause::Look { is_in_persons_run: true });
        if is_due() && Box::pin(self.resume(Move::Continue, scope)).await.is_ok() && is_persons_run {
            self.status.send_modify(|status| status.mover.actor = Actor::User);
        }
    }

    /// Like `run_on`, but a process that was not running before stays where it is, as a script expects.
    pub async fn end_look(&self, scope: &Scope) {
        let looks = self.extension::<Looks>();
        let has_paused_to_read = lock(&looks.state).lookers.remove(&scope.origin.call) == Some(true);
        if has_paused_to_read {
            self.run_on(scope).await;
        }
    }

    /// The stop of an attached process that was only running on.
    fn unattended_stop(&self) -> Option<Arc<Halt>> {
        let Phase::Stopped(halt) = self.phase() else { return None };
        let mover = self.status.borrow().mover.clone();
        let is_unattended = self.hold() == Some(Hold::Attached) && mover.actor == Actor::System;
        (is_unattended && mover.call.is_none() && self.is_held() && self.pause().is_none()).then_some(halt)
    }

    /// Passes a routine signal on, since nobody would. Any other such stop waits for `take_unseen_stop`.
    pub(super) async fn attend_to_stop(&self, scope: &Scope) -> Result<()> {
        let looks = self.extension::<Looks>();
        match self.unattended_stop() {
            Some(halt) if is_routine_signal(&halt) => {
                Box::pin(self.resume(Move::Continue, &scope.bus.scope(Actor::System))).await?;
            }
            Some(_) => {
                let moves = self.status.borrow().moves;
                lock(&looks.state).unseen = Some(moves);
            }
            None => {}
        }
        Ok(())
    }

    /// True, once, of a breakpoint or a fault that came while the process ran on. To continue would skip it unseen.
    pub fn take_unseen_stop(&self) -> bool {
        let looks = self.extension::<Looks>();
        if !self.is_held() {
            return false;
        }
        let (is_unattended, moves) = (self.unattended_stop().is_some(), Some(self.status.borrow().moves));
        let mut state = lock(&looks.state);
        std::mem::replace(&mut state.seen, moves) != moves && (is_unattended || state.unseen == moves)
    }

    async fn selection(&self, scope: &Scope) -> Option<(u32, Frame)> {
        let (threads, frame) = self.batch((ListThreadIds, FrameInfo), scope).await.ok()?;
        Some((threads.ok()?.selected?, frame.ok()?))
    }

    /// `thread 2`, `up` and `print` are three looks, which have to add up as they do at one stop.
    async fn select_again(&self, scope: &Scope) -> Result<()> {
        let looks = self.extension::<Looks>();
        self.context(scope).await?;
        let Some((thread, frame)) = lock(&looks.state).selection.take() else { return Ok(()) };
        if self.selection(scope).await.is_some_and(|now| now == (thread, frame.clone())) {
            return Ok(());
        }
        self.request(SelectThread(thread), scope).await?;
        let stack = self.request(ListFrames(0..frame.level + CONTEXT_FRAMES as u32), scope).await?;
        let same = stack.get(frame.level as usize).filter(|it| it.function == frame.function);
        let own = || stack.iter().find(|it| is_own_code(it));
        if let Some(frame) = same.filter(|it| it.level > 0).or_else(own) {
            self.request(SelectFrame(frame.level), scope).await?;
        }
        self.invalidate();
        Ok(())
    }
}
