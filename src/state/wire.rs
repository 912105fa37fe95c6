//! The newest commands on the target, each with the tail of its output.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::protocol::event::{Actor, Event, Seq};
use crate::protocol::wire::{CommandId, Status, WireEvent};

const MAX_COMMANDS: usize = 500;
const TAIL_BYTES: usize = 16 * 1024;

#[derive(Default, Serialize, Deserialize)]
pub struct WireState {
    pub commands: VecDeque<WireCommand>,
}

#[derive(Serialize, Deserialize)]
pub struct WireCommand {
    pub id: CommandId,
    /// The event that began it, and the one that last changed it.
    pub seq: Seq,
    pub changed: Seq,
    pub actor: Actor,
    pub command: String,
    pub started: u64,
    /// Both streams in order of arrival, as raw bytes.
    #[serde(with = "serde_bytes")]
    pub tail: Vec<u8>,
    /// How many bytes came before `tail`.
    pub skipped: u64,
    /// With the duration in microseconds.
    pub end: Option<(Status, u64)>,
}

impl WireState {
    pub(super) fn apply(&mut self, event: &Event, body: &WireEvent) {
        match body {
            WireEvent::Started { id, command } => {
                if self.commands.len() == MAX_COMMANDS {
                    self.commands.pop_front();
                }
                self.commands.push_back(WireCommand {
                    id: *id,
                    seq: event.seq,
                    changed: event.seq,
                    actor: event.origin.actor,
                    command: command.clone(),
                    started: event.t,
                    tail: Vec::new(),
                    skipped: 0,
                    end: None,
                });
            }
            WireEvent::Output { id, data, .. } => self.change(*id, event.seq, |command| {
                command.tail.extend_from_slice(&data.0);
                let excess = command.tail.len().saturating_sub(TAIL_BYTES);
                command.tail.drain(..excess);
                command.skipped = command.skipped.saturating_add(excess as u64);
            }),
            WireEvent::Cut { id, skipped, .. } => self.change(*id, event.seq, |command| {
                let dropped = std::mem::take(&mut command.tail).len() as u64;
                command.skipped = command.skipped.saturating_add(dropped).saturating_add(*skipped);
            }),
            WireEvent::Ended { id, status } => self.change(*id, event.seq, |command| {
                command.end = Some((status.clone(), event.t.saturating_sub(command.started)));
            }),
        }
    }

    fn change(&mut self, id: CommandId, seq: Seq, change: impl FnOnce(&mut WireCommand)) {
        if let Some(command) = self.commands.iter_mut().rev().find(|command| command.id == id) {
            command.changed = seq;
            change(command);
        }
    }
}
