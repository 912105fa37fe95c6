//! Takes up a recording where it ended.

use anyhow::Result;
use serde_json::Value;

use crate::bus::Bus;
use crate::journal::{Recording, Writer};
use crate::protocol::chat::{ChatEvent, Outcome};
use crate::protocol::debug::DebugEvent;
use crate::protocol::event::{Actor, Body, Event};
use crate::protocol::run::RunEvent;
use crate::protocol::tool::{ToolEvent, ToolResult};
use crate::protocol::wire::{Status, WireEvent};
use crate::state::State;
use crate::state::transcript::Content;

/// Gives the bus, and the conversation as the model had it.
pub fn take_up(recording: &Recording) -> Result<(Bus, Vec<Value>)> {
    let (mut state, mut messages, mut last_id, mut debugger) = (State::default(), Vec::new(), 0, None);
    let writer = Writer::reopen(recording, |event| {
        state.apply(event);
        last_id = last_id.max(newest_id(event));
        match &event.body {
            Body::Chat(ChatEvent::Message { message, .. }) => messages.push(message.clone()),
            Body::Chat(ChatEvent::Cleared) => messages.clear(),
            Body::Debug(DebugEvent::Opened { shared: true, .. }) => debugger = event.origin.debugger,
            _ => {}
        }
    })?;
    let mut endings = loose_ends(&state);
    if debugger.is_some() {
        endings.push((None, DebugEvent::Closed { reason: "its run ended".into() }.into()));
    }
    let bus = Bus::go_on(writer, state, last_id)?;
    for (call, body) in endings {
        let mut scope = bus.scope(Actor::System);
        (scope.origin.call, scope.origin.debugger) =
            (call, debugger.filter(|_| matches!(body, Body::Debug(_))));
        scope.emit(body);
    }
    Ok((bus, messages))
}

fn newest_id(event: &Event) -> u64 {
    let own = match event.body {
        Body::Wire(WireEvent::Started { id, .. }) | Body::Run(RunEvent::PromptOpened { id, .. }) => id,
        _ => 0,
    };
    own.max(event.origin.call.unwrap_or(0)).max(event.origin.debugger.unwrap_or(0).into())
}

/// The ends of what a killed run left under way, each with its call.
fn loose_ends(state: &State) -> Vec<(Option<u64>, Body)> {
    let commands = state.wire.commands.iter().filter(|command| command.end.is_none());
    let mut endings: Vec<_> = commands
        .map(|command| (None, WireEvent::Ended { id: command.id, status: Status::Lost }.into()))
        .collect();
    for entry in &state.transcript.entries {
        if let Content::Call(call) = &entry.content
            && call.end.is_none()
        {
            let text = "The run ended during this call.";
            let result =
                ToolResult { ok: false, text: text.into(), data: serde_json::json!({ "error": text }) };
            endings.push((Some(call.id), ToolEvent::Finished(result).into()));
        }
    }
    if state.transcript.turn_running {
        endings.push((None, ChatEvent::TurnEnded { outcome: Outcome::Interrupted, detail: None }.into()));
    }
    endings
}
