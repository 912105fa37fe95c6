//! Puts a terminal's output on the bus, at a bounded rate.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::Instant;

use super::lock;
use crate::bus::Scope;
use crate::protocol::debug::{DebugEvent, Terminal};
use crate::protocol::payload::{CHUNK_BYTES, Payload};

/// Output is recorded whole up to this much at once, and at this rate in the long run.
const BURST_BYTES: f64 = 256.0 * 1024.0;
const BYTES_PER_SECOND: f64 = 32.0 * 1024.0;
/// Past that, only the end of each period's output is.
const PERIOD: Duration = Duration::from_millis(250);
const SAMPLE_BYTES: usize = 8 * 1024;

pub(super) struct Recorder {
    /// Nothing is recorded once it is cancelled.
    scope: Scope,
    terminal: Terminal,
    pub is_on: AtomicBool,
    state: Mutex<State>,
}

struct State {
    allowance: f64,
    counted_at: Instant,
    /// Output that waits for the end of the period.
    held: Option<Vec<u8>>,
    skipped: u64,
}

impl Recorder {
    pub fn new(terminal: Terminal, scope: &Scope) -> Arc<Self> {
        let state = State { allowance: BURST_BYTES, counted_at: Instant::now(), held: None, skipped: 0 };
        Arc::new(Self { scope: scope.clone(), terminal, is_on: true.into(), state: Mutex::new(state) })
    }

    pub fn write(self: &Arc<Self>, bytes: &[u8]) {
        if !self.is_on.load(Ordering::Relaxed) {
            return;
        }
        let mut guard = lock(&self.state);
        let state = &mut *guard;
        if let Some(held) = &mut state.held {
            held.extend_from_slice(bytes);
            if held.len() > 16 * SAMPLE_BYTES {
                state.skipped += held.drain(..held.len() - 2 * SAMPLE_BYTES).len() as u64;
            }
            return;
        }
        let earned = std::mem::replace(&mut state.counted_at, Instant::now()).elapsed().as_secs_f64()
            * BYTES_PER_SECOND;
        // An event costs about 100 bytes beside its payload.
        state.allowance = (state.allowance + earned).min(BURST_BYTES) - (bytes.len() + 100) as f64;
        if state.allowance >= 0.0 {
            return self.emit(bytes);
        }
        (state.allowance, state.held) = (0.0, Some(bytes.to_vec()));
        let recorder = self.clone();
        tokio::spawn(async move {
            tokio::time::sleep(PERIOD).await;
            recorder.flush();
        });
    }

    pub fn flush(&self) {
        let mut state = lock(&self.state);
        let Some(held) = state.held.take() else { return };
        let mut start = held.len().saturating_sub(SAMPLE_BYTES);
        if start > 0 {
            start += memchr::memchr(b'\n', &held[start..held.len() - 1]).map_or(0, |at| at + 1);
            let skipped = std::mem::take(&mut state.skipped) + start as u64;
            self.emit_event(DebugEvent::Cut { terminal: self.terminal, skipped });
        }
        state.counted_at = Instant::now();
        self.emit(&held[start..]);
    }

    fn emit(&self, bytes: &[u8]) {
        for chunk in bytes.chunks(CHUNK_BYTES) {
            self.emit_event(DebugEvent::Output { terminal: self.terminal, data: Payload(chunk.to_vec()) });
        }
    }

    fn emit_event(&self, event: DebugEvent) {
        if !self.scope.cancel.is_cancelled() {
            self.scope.emit(event);
        }
    }
}

/// The newest bytes of a stream.
#[derive(Default)]
pub(super) struct Tail(Vec<u8>);

impl Tail {
    const BYTES: usize = 128 * 1024;

    pub fn push(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
        if self.0.len() > 4 * Self::BYTES {
            self.0.drain(..self.0.len() - Self::BYTES);
        }
    }

    pub fn last(&self, count: usize) -> &[u8] {
        &self.0[self.0.len().saturating_sub(count.min(Self::BYTES))..]
    }
}
