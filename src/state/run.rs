//! The status of the run: target, model, slow work and open prompts.

use serde::{Deserialize, Serialize};

use crate::protocol::prompt::{Prompt, PromptId};
use crate::protocol::run::{LinkState, RunEvent};
use crate::protocol::subject::Subject;

#[derive(Default, Serialize, Deserialize)]
pub struct RunState {
    pub subject: Option<Subject>,
    pub layout: String,
    /// The run began on a command that has no panes of its own.
    pub is_headless: bool,
    pub target: String,
    pub link: LinkState,
    pub model: Option<Model>,
    pub progress: Vec<Progress>,
    /// Oldest first. A front shows one at a time.
    pub prompts: Vec<(PromptId, Prompt)>,
}

#[derive(Serialize, Deserialize)]
pub struct Model {
    pub name: String,
    pub window: Option<u64>,
}

#[derive(Serialize, Deserialize)]
pub struct Progress {
    pub task: String,
    pub detail: String,
    pub done: Option<u64>,
    pub total: Option<u64>,
}

impl RunState {
    pub(super) fn apply(&mut self, event: &RunEvent) {
        match event.clone() {
            RunEvent::Started { command, subject, layout, .. } => {
                self.is_headless = !matches!(command.as_str(), "ide" | "resume" | "profile");
                (self.subject, self.layout) = (subject, layout);
                self.progress.clear();
                self.prompts.clear();
            }
            RunEvent::Link { name, state } => (self.target, self.link) = (name, state),
            RunEvent::Model { name, window, .. } => self.model = Some(Model { name, window }),
            RunEvent::Progress { task, detail, done, total } => {
                let progress = Progress { task, detail, done, total };
                match self.progress.iter_mut().find(|known| known.task == progress.task) {
                    Some(known) => *known = progress,
                    None => self.progress.push(progress),
                }
            }
            RunEvent::ProgressEnded { task } => self.progress.retain(|known| known.task != task),
            RunEvent::PromptOpened { id, prompt } => self.prompts.push((id, prompt)),
            RunEvent::PromptClosed { id, .. } => self.prompts.retain(|(open, _)| *open != id),
            RunEvent::Ended
            | RunEvent::Footprint { .. }
            | RunEvent::Notice { .. }
            | RunEvent::Note { .. } => {}
        }
    }
}
