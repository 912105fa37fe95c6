//! The questions that wait for the agent, and whether it is idle.

use std::collections::VecDeque;

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::reading::Reading;
use super::{Role, TurnReport};
use crate::llm::Message;
use crate::protocol::chat::Outcome;

pub(super) enum Job {
    /// With what it asks for, if that is known.
    Question(String, Option<Reading>),
    Role(Role),
    /// Begins the conversation again, from these messages.
    Restart(Vec<Message>),
}

#[derive(Default)]
pub(super) struct Inbox(watch::Sender<Queue>);

#[derive(Default)]
struct Queue {
    /// Each has the token of its time, so an interrupt stops what came before it and nothing after it.
    jobs: VecDeque<(Job, CancellationToken)>,
    cancel: CancellationToken,
    working: bool,
    report: Option<TurnReport>,
}

impl Inbox {
    pub fn push(&self, job: Job) {
        self.0.send_modify(|queue| queue.jobs.push_back((job, queue.cancel.clone())));
    }

    pub fn interrupt(&self) {
        self.0.send_modify(|queue| std::mem::take(&mut queue.cancel).cancel());
    }

    pub async fn next(&self) -> (Job, CancellationToken) {
        loop {
            drop(self.0.subscribe().wait_for(|queue| !queue.jobs.is_empty()).await);
            let mut next = None;
            self.0.send_modify(|queue| {
                next = queue.jobs.pop_front();
                queue.working = true;
            });
            if let Some(next) = next {
                return next;
            }
        }
    }

    /// Takes the questions that were typed during the turn that has this token.
    pub fn take_questions(&self, turn: &CancellationToken) -> Vec<String> {
        let mut questions = Vec::new();
        self.0.send_modify(|queue| {
            while let Some((Job::Question(text, _), _)) = queue.jobs.pop_front_if(|(job, cancel)| {
                matches!(job, Job::Question(..)) && cancel.is_cancelled() == turn.is_cancelled()
            }) {
                questions.push(text);
            }
        });
        questions
    }

    pub fn finished(&self, report: Option<TurnReport>) {
        self.0.send_modify(|queue| (queue.working, queue.report) = (false, report));
    }

    pub async fn idle(&self) -> TurnReport {
        let mut changes = self.0.subscribe();
        let idle = changes.wait_for(|queue| !queue.working && queue.jobs.is_empty()).await;
        idle.ok().and_then(|queue| queue.report.clone()).unwrap_or(TurnReport {
            answer: String::new(),
            outcome: Outcome::Answered,
            detail: None,
            tool_calls: Vec::new(),
            facts: String::new(),
            suspects: Vec::new(),
            conclusion: None,
            fix: None,
            flags: Vec::new(),
            cut: None,
        })
    }
}
