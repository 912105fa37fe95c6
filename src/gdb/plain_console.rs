//! The console of a gdb that has no terminal, and so no line editor of its own.

use std::sync::Mutex;

use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::line_editor::{LineEditor, Typed};
use crate::bus::Scope;
use crate::exec::lock;
use crate::protocol::event::Actor;

pub(super) struct PlainConsole {
    editor: Mutex<LineEditor>,
    /// To the task that runs them one after another.
    typed: mpsc::UnboundedSender<(Typed, Scope)>,
    /// Ctrl-C cancels the lines that were typed before it.
    typed_so_far: Mutex<CancellationToken>,
}

impl PlainConsole {
    pub fn new(typed: mpsc::UnboundedSender<(Typed, Scope)>) -> Self {
        Self { editor: Mutex::default(), typed, typed_so_far: Mutex::default() }
    }

    pub fn prompt(&self, cols: u16) -> String {
        lock(&self.editor).display(cols.into())
    }

    pub fn feed(&self, keys: &[u8], scope: &Scope) {
        for typed in lock(&self.editor).feed(keys) {
            let mut typed_so_far = lock(&self.typed_so_far);
            if typed == Typed::Interrupt {
                std::mem::take(&mut *typed_so_far).cancel();
            }
            let scope = Scope { cancel: typed_so_far.clone(), ..scope.bus.scope(Actor::User) };
            let _ = self.typed.send((typed, scope));
        }
    }
}
