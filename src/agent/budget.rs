//! What one turn may spend.

use serde::Serialize;

use crate::config::model::ModelSettings;
use crate::protocol::chat::Usage;

/// Why a turn ended before the model was done.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cut {
    Loop,
    Steps,
    Calls,
    Tokens,
    Time,
}

impl Cut {
    pub(super) fn explanation(self) -> String {
        let (budget, setting) = match self {
            Self::Loop => return "The model made the same call three times, so its turn was ended.".into(),
            Self::Steps => ("step", "max_steps"),
            Self::Calls => ("call", "max_calls"),
            Self::Tokens => ("token", "turn_tokens"),
            Self::Time => ("time", "turn_seconds"),
        };
        format!("The {budget} budget is used up. Ask it to go on, or raise {setting} under [model].")
    }
}

pub(super) struct Budget {
    steps: u32,
    calls: u32,
    tokens: u64,
}

impl Budget {
    pub fn new(settings: &ModelSettings) -> Self {
        let steps = settings.max_steps.max(1);
        Self { steps, calls: settings.max_calls, tokens: settings.turn_tokens.unwrap_or(u64::MAX) }
    }

    pub fn spend_request(&mut self, usage: Usage) {
        self.tokens = self
            .tokens
            .saturating_sub(usage.prompt.saturating_sub(usage.cached).saturating_add(usage.completion));
    }

    /// False when none is left.
    pub fn spend_call(&mut self) -> bool {
        self.calls.checked_sub(1).map(|left| self.calls = left).is_some()
    }

    /// What is used up once `steps` requests have been made. The last step is kept for the answer.
    pub fn lack(&self, steps: u32) -> Option<Cut> {
        let lacks = [
            (steps > 0 && steps + 1 >= self.steps, Cut::Steps),
            (self.calls == 0, Cut::Calls),
            (self.tokens == 0, Cut::Tokens),
        ];
        lacks.into_iter().find_map(|(is_lacking, cut)| is_lacking.then_some(cut))
    }

    pub fn has_step(&self, steps: u32) -> bool {
        steps < self.steps
    }
}
