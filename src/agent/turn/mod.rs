//! One turn: from a question, through requests and tool calls, to an answer.

mod calls;
mod ending;
mod fixing;
mod guided;
mod near_misses;
mod opening;
mod request;

use std::time::Duration;

use anyhow::{Result, bail};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::budget::{Budget, Cut};
use super::fix::TestedFix;
use super::notebook::Kind;
use super::reading::Reading;
use super::repeats::Repeats;
use super::{CallReport, Conversation, TurnReport, briefing, project};
use crate::bus::Scope;
use crate::llm::{Client, Completion, Effort, Expect, Message};
use crate::protocol::chat::{ChatEvent, Conclusion, Outcome};
use crate::protocol::run::Level;
use crate::protocol::tool::ToolSpec;
use crate::protocol::triage::{Site, Suspect};
use crate::text::printable;

const ANSWER_NOW: &str = "Call no more tools. Answer my question now, in words, from what you have seen.";
const TEST_FIRST: &str =
    "Your code was left out, because it is not tested. Test it with fix_check, and then answer again.";
const MAX_CALLS_PER_REPLY: usize = 16;
/// How often a model that answers before its role's stop condition is met is sent back.
const MAX_REMINDERS: u32 = 2;

pub(super) struct Turn<'a> {
    talk: &'a mut Conversation,
    /// Is cancelled by the user, and when the time is up.
    scope: Scope,
    interrupt: CancellationToken,
    system: String,
    tools: Vec<ToolSpec>,
    reading: Reading,
    /// The model is led step by step.
    is_guided: bool,
    budget: Budget,
    repeats: Repeats,
    cut: Option<Cut>,
    calls: Vec<CallReport>,
    last_result: Option<String>,
    /// The text of the newest reply, as far as it came, and what was added to it.
    answer: String,
    /// Untested code was kept out of the newest reply.
    has_left_out_code: bool,
    /// Why no fix can be tested.
    untestable: Option<String>,
    /// The function that a guided model first suspected.
    chosen: Option<Site>,
    /// A guided model's change that mends the failing run, and has nothing else to speak for it.
    lead: Option<TestedFix>,
    facts: String,
    suspects: Vec<Suspect>,
    conclusion: Option<Conclusion>,
    fix: Option<TestedFix>,
    flags: Vec<String>,
}

impl<'a> Turn<'a> {
    pub async fn run(
        talk: &'a mut Conversation,
        scope: Scope,
        question: String,
        reading: Option<Reading>,
    ) -> TurnReport {
        scope.emit(ChatEvent::TurnStarted);
        let settings = talk.registry.services.settings.clone();
        let project = talk.project.get_or_insert_with(|| project::instructions(&settings.dirs.work, &scope));
        let (system, tools) = briefing::prepare(&talk.registry, &talk.role, project).await;
        let system = scope.bus.secrets().mask(&system);
        let (interrupt, scope) = (scope.cancel.clone(), scope.child());
        let _timer = settings.model.turn_seconds.map(|seconds| cancel_after(seconds, scope.cancel.clone()));
        let earlier = talk.role.fresh.then(|| talk.history.set_aside());
        let mut turn = Self {
            talk,
            scope,
            interrupt,
            system,
            tools,
            reading: Reading::default(),
            is_guided: false,
            budget: Budget::new(&settings.model),
            repeats: Repeats::default(),
            cut: None,
            calls: Vec::new(),
            last_result: None,
            answer: String::new(),
            has_left_out_code: false,
            untestable: None,
            chosen: None,
            lead: None,
            facts: String::new(),
            suspects: Vec::new(),
            conclusion: None,
            fix: None,
            flags: Vec::new(),
        };
        let result = Box::pin(turn.investigate(&question, reading)).await;
        let (outcome, detail) = turn.outcome(result);
        let Self { talk, scope, answer, calls, facts, suspects, conclusion, fix, flags, cut, .. } = turn;
        earlier.into_iter().for_each(|earlier| talk.history.rejoin(earlier));
        scope.emit(ChatEvent::TurnEnded { outcome, detail: detail.clone() });
        TurnReport {
            answer: printable(answer.trim()).into(),
            outcome,
            detail,
            tool_calls: calls,
            facts: scope.bus.secrets().mask(&facts),
            suspects,
            conclusion,
            fix,
            flags,
            cut,
        }
    }

    fn outcome(&mut self, result: Result<()>) -> (Outcome, Option<String>) {
        match result {
            Ok(()) => {}
            Err(_) if self.interrupt.is_cancelled() => {
                self.take_questions();
                self.push(Message::User("(I interrupted you there.)".into()));
                return (Outcome::Interrupted, None);
            }
            Err(_) if self.scope.cancel.is_cancelled() => {
                self.cut = Some(Cut::Time);
                self.add_what_is_known();
            }
            Err(error) => return (Outcome::Failed, Some(format!("{error:#}"))),
        }
        match self.cut {
            None | Some(Cut::Loop) => (Outcome::Answered, None),
            Some(cut) => (Outcome::OutOfSteps, Some(cut.explanation())),
        }
    }

    async fn investigate(&mut self, question: &str, reading: Option<Reading>) -> Result<()> {
        let client = Box::pin(self.open(question, reading)).await?;
        match self.is_guided {
            true => Box::pin(self.guide(&client, question)).await?,
            false => Box::pin(self.search(&client)).await?,
        }
        let has_answer = !self.answer.trim().is_empty();
        Box::pin(self.close(&client)).await?;
        let has_answer = has_answer || self.fix.is_some() || self.conclusion.is_some() && !self.is_guided;
        if self.cut.is_some() || !has_answer {
            self.add_what_is_known();
        }
        if self.cut == Some(Cut::Loop) {
            self.scope.notice(Level::Warning, Cut::Loop.explanation());
        }
        if !has_answer && self.cut.is_none_or(|cut| cut == Cut::Loop) {
            bail!("The model gave no answer. Ask a narrower question, or use a larger model.");
        }
        Ok(())
    }

    /// Lets the model call tools until it answers in words, or must.
    async fn search(&mut self, client: &Client) -> Result<()> {
        let (mut steps, mut reminders, mut was_silent, mut must_call) = (0, 0, false, false);
        while self.budget.has_step(steps) {
            self.catch_up(client).await?;
            self.cut = self.cut.or(self.budget.lack(steps));
            let is_last = was_silent || self.cut.is_some();
            if is_last {
                self.push(Message::User(ANSWER_NOW.into()));
            }
            let expect = match (is_last, std::mem::take(&mut must_call)) {
                (true, _) => Expect::Words,
                (false, true) => Expect::Call,
                (false, false) => Expect::Anything,
            };
            let Completion { mut reply, cut_short, .. } = self.request(client, expect, Effort::Usual).await?;
            steps += 1;
            if is_last || self.tools.is_empty() {
                reply.calls.clear();
            }
            reply.calls.truncate(MAX_CALLS_PER_REPLY);
            self.talk.history.name_calls(&mut reply);
            let calls = reply.calls.clone();
            was_silent = calls.is_empty() && reply.text.trim().is_empty();
            if !was_silent {
                self.push(Message::Assistant(reply));
            }
            if !calls.is_empty() {
                self.carry_out(&calls, client).await?;
                // Words that came with a call are no answer.
                self.answer.clear();
            } else if let Some(lack) = self.unmet().filter(|_| !is_last && reminders < MAX_REMINDERS) {
                self.push(Message::User(format!("It is too early to answer. First call {lack}.")));
                (reminders, must_call, was_silent) = (reminders + 1, true, false);
            } else if self.has_left_out_code && self.talk.memory.fix.is_none() && !is_last && reminders == 0 {
                self.push(Message::User(TEST_FIRST.into()));
                reminders += 1;
            } else if is_last || !was_silent {
                if cut_short {
                    self.scope
                        .notice(Level::Warning, "The answer was cut off at the model's limit of tokens.");
                }
                return Ok(());
            }
        }
        self.cut = Some(Cut::Steps);
        Ok(())
    }

    /// The calls of which the role needs one, while none has succeeded.
    fn unmet(&self) -> Option<String> {
        let until = &self.talk.role.until;
        let is_met = self.calls.iter().any(|call| call.ok && until.contains(&call.name));
        (!is_met && !until.is_empty() && !self.tools.is_empty()).then(|| until.join(" or "))
    }

    /// Tells the model what the user has typed and done since the last request.
    async fn catch_up(&mut self, client: &Client) -> Result<()> {
        if self.talk.activity.has_moved() {
            self.talk.activity.give_way(&self.scope).await?;
            self.repeats = Repeats::default();
        }
        for note in self.talk.activity.take().await {
            self.push(Message::User(note));
        }
        let questions = self.take_questions();
        let intent = &self.talk.registry.services.intent;
        if !questions.is_empty() && self.has_program() && !self.tools.is_empty() && !intent.wants_a_run() {
            intent.set_wants_a_run(
                Reading::of(&questions.join("\n"), client, &self.scope).await?.allows_a_run(),
            );
        }
        Ok(())
    }

    /// Those that were typed during the turn join the conversation.
    fn take_questions(&mut self) -> Vec<String> {
        let questions = self.talk.inbox.take_questions(&self.interrupt);
        for question in &questions {
            self.talk.memory.notebook.add(Kind::Question, question);
            self.push(Message::User(question.clone()));
            self.cut = self.cut.filter(|&cut| cut != Cut::Loop);
        }
        questions
    }

    fn push(&mut self, mut message: Message) {
        if let Message::User(text) | Message::Tool { text, .. } = &mut message {
            *text = self.scope.bus.secrets().mask(text);
        }
        self.talk.memory.learn(&message, &self.talk.registry.catalog);
        self.talk.history.push(message, &self.scope);
    }
}

fn cancel_after(seconds: u32, token: CancellationToken) -> AbortOnDropHandle<()> {
    AbortOnDropHandle::new(tokio::spawn(async move {
        tokio::time::sleep(Duration::from_secs(seconds.into())).await;
        token.cancel();
    }))
}
