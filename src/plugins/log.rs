//! Records a plugin's messages.

use std::sync::Mutex;

use crate::bus::Scope;
use crate::exec::lock;
use crate::protocol::plugin::PluginEvent;
use crate::text::head_and_tail;

const MAX_LOG_BYTES: usize = 4000;

/// Of one plugin in one run.
const MAX_LOG_MESSAGES: usize = 10_000;

/// Holds the messages that come before there is a recording.
pub(super) struct Log {
    pub plugin: String,
    pub state: Mutex<LogState>,
}

#[derive(Default)]
pub(super) struct LogState {
    pub scope: Option<Scope>,
    pub held: Vec<PluginEvent>,
    pub count: usize,
}

impl Log {
    pub fn add(&self, level: &str, text: &str) {
        self.change(|state| {
            state.count += 1;
            let (level, text) = match state.count {
                ..MAX_LOG_MESSAGES => (level, head_and_tail(text, MAX_LOG_BYTES).into()),
                MAX_LOG_MESSAGES => {
                    ("warning", format!("Its messages after the first {MAX_LOG_MESSAGES} are not recorded."))
                }
                _ => return,
            };
            state.held.push(PluginEvent::Log { plugin: self.plugin.clone(), level: level.into(), text });
        });
    }

    pub fn change(&self, change: impl FnOnce(&mut LogState)) {
        let state = &mut *lock(&self.state);
        change(state);
        if let Some(scope) = &state.scope {
            state.held.drain(..).for_each(|event| scope.emit(event));
        }
    }
}
