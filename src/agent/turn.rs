//! One turn: from a question, through requests and tool calls, to an answer.

use std::time::Duration;

use anyhow::{Result, bail};

use super::repeats::Repeats;
use super::{CallReport, Conversation, TurnReport, briefing, facts, toolbox};
use crate::bus::{Cancelled, Scope};
use crate::llm::{self, Client, Completion, Delta, Message, Reply, Request, ToolCall};
use crate::parse::text::{head_and_tail, printable};
use crate::protocol::chat::{ChatEvent, Outcome};
use crate::protocol::run::Level;
use crate::protocol::tool::{Class, ToolSpec};

const ANSWER_NOW: &str = "Call no more tools. Answer my question now, in words, from what you have seen.";
/// Without it, a small model spends its steps on confirming what triage has shown.
const FACTS_FIRST: &str = "If the facts are enough, answer from them now, without a tool.";
const REPEATED: &str = "You made this call before and got the same result. Try something else, or answer.";

/// Taken for a server that does not tell its own. An overflow corrects it.
const ASSUMED_WINDOW: u64 = 32_768;
const MAX_CALLS_PER_REPLY: usize = 16;
const MAX_RETRIES: u32 = 2;
const RETRY_PAUSE: Duration = Duration::from_millis(500);
const MAX_FOLDS: u32 = 4;

pub(super) struct Turn<'a> {
    talk: &'a mut Conversation,
    scope: Scope,
    system: String,
    tools: Vec<ToolSpec>,
    repeats: Repeats,
    /// Set once the model has shown that more steps will not help.
    stuck: bool,
    calls: Vec<CallReport>,
    last_result: Option<String>,
    /// The text of the newest reply, as far as it came.
    answer: String,
}

impl<'a> Turn<'a> {
    pub async fn run(talk: &'a mut Conversation, scope: Scope, question: String) -> TurnReport {
        scope.emit(ChatEvent::TurnStarted);
        let (system, tools) = briefing::prepare(&talk.registry).await;
        let mut turn = Self {
            talk,
            scope,
            system,
            tools,
            repeats: Repeats::default(),
            stuck: false,
            calls: Vec::new(),
            last_result: None,
            answer: String::new(),
        };
        let (outcome, detail) = match turn.investigate(question).await {
            Ok(Outcome::OutOfSteps) => {
                let remedy = "The step budget is used up. Ask it to go on, or raise max_steps under [model].";
                (Outcome::OutOfSteps, Some(remedy.into()))
            }
            Ok(outcome) => (outcome, None),
            Err(_) if turn.scope.cancel.is_cancelled() => {
                turn.take_questions();
                turn.push(Message::User("(I interrupted you there.)".into()));
                (Outcome::Interrupted, None)
            }
            Err(error) => (Outcome::Failed, Some(format!("{error:#}"))),
        };
        turn.scope.emit(ChatEvent::TurnEnded { outcome, detail: detail.clone() });
        TurnReport { answer: printable(turn.answer.trim()).into(), outcome, detail, tool_calls: turn.calls }
    }

    async fn investigate(&mut self, question: String) -> Result<Outcome> {
        self.open(question).await;
        let client = self.talk.models.chat(&self.scope).await?;
        let budget = self.talk.registry.services.settings.model.max_steps.max(1);
        for step in 1..=budget {
            self.catch_up().await?;
            let last = self.stuck || (step == budget && step > 1);
            if last {
                self.push(Message::User(ANSWER_NOW.into()));
            }
            let Completion { mut reply, cut_short, .. } = self.request(&client, last).await?;
            if last || self.tools.is_empty() {
                reply.calls.clear();
            }
            reply.calls.truncate(MAX_CALLS_PER_REPLY);
            self.talk.history.name_calls(&mut reply);
            if reply.calls.is_empty() && reply.text.trim().is_empty() {
                if last {
                    break;
                }
                self.stuck = true;
                continue;
            }
            let calls = reply.calls.clone();
            self.push(Message::Assistant(reply));
            if calls.is_empty() {
                self.mark_unverified();
                if cut_short {
                    self.scope
                        .notice(Level::Warning, "The answer was cut off at the model's limit of tokens.");
                }
                return Ok(if last && !self.stuck { Outcome::OutOfSteps } else { Outcome::Answered });
            }
            self.carry_out(&calls, &client).await?;
        }
        self.answer_from_facts();
        if self.stuck {
            bail!("The model gave no answer. Ask a narrower question, or use a larger model.");
        }
        Ok(Outcome::OutOfSteps)
    }

    /// Puts the question in the history, after the facts if they are news.
    async fn open(&mut self, question: String) {
        self.talk.history.begin_turn();
        let mut parts = self.talk.activity.take().await;
        let facts::Facts { text: facts, is_shown } =
            facts::gather(&self.talk.registry, self.talk.facts.is_empty(), &self.scope).await;
        if !facts.is_empty() && !self.scope.cancel.is_cancelled() {
            // The program's output is told only once, so the same stop reads shorter the second time.
            let is_news = !self.talk.facts.contains(&facts);
            if is_news && !is_shown {
                self.scope.emit(ChatEvent::Facts { text: facts.clone() });
            }
            if is_news {
                self.talk.facts.clone_from(&facts);
            }
            if is_news || !self.talk.history.has_told(&facts) {
                parts.push(format!("Facts:\n{facts}"));
            }
        }
        parts.push(match (parts.is_empty(), is_shown) {
            (true, _) => question,
            (false, false) => format!("Question: {question}"),
            (false, true) => format!("Question: {question}\n{FACTS_FIRST}"),
        });
        self.push(Message::User(parts.join("\n\n")));
    }

    /// Tells the model what the user has typed and done since the last request.
    async fn catch_up(&mut self) -> Result<(), Cancelled> {
        if self.talk.activity.has_moved() {
            self.talk.activity.give_way(&self.scope).await?;
            self.repeats = Repeats::default();
        }
        for note in self.talk.activity.take().await {
            self.push(Message::User(note));
        }
        self.take_questions();
        Ok(())
    }

    fn take_questions(&mut self) {
        for question in self.talk.inbox.take_questions(&self.scope.cancel) {
            self.push(Message::User(question));
            self.stuck = false;
        }
    }

    /// One reply. Folds the history when it nears the window, and again when the server says that it is over.
    async fn request(&mut self, client: &Client, words_only: bool) -> Result<Completion> {
        let fixed = self.system.len() + serde_json::to_string(&self.tools)?.len();
        let (mut retries, mut folds) = (0, 0);
        loop {
            let history = &mut self.talk.history;
            let window = history.bytes_in(client.window().unwrap_or(ASSUMED_WINDOW));
            // The last quarter is for the reply. Each fold costs the cache, so it makes room for many steps.
            let room = (window * 3 / 4).saturating_sub(fixed);
            if history.bytes() > room {
                self.fold(room * 2 / 3);
            }
            let sent = self.talk.history.bytes();
            let error = match self.stream(client, words_only).await {
                Ok(completion) => {
                    if let Some(usage) = completion.usage {
                        self.talk.history.calibrate(fixed + sent, usage.prompt);
                        self.scope.emit(ChatEvent::Usage(usage));
                    }
                    return Ok(completion);
                }
                Err(error) => error,
            };
            match &error {
                llm::Error::Overflow { prompt, .. } => {
                    prompt.iter().for_each(|&tokens| self.talk.history.calibrate(fixed + sent, tokens));
                    folds += 1;
                    if folds > MAX_FOLDS || !self.fold(sent / 2) {
                        bail!(
                            "{error} The conversation cannot be made to fit. Give the model a context of 8192 \
                             tokens or more (llama-server -c 8192)."
                        );
                    }
                }
                llm::Error::Broken(_) if retries < MAX_RETRIES => {
                    retries += 1;
                    self.scope.notice(Level::Warning, format!("{error} Trying again."));
                    self.scope.cancellable(tokio::time::sleep(RETRY_PAUSE * retries)).await?;
                }
                _ => {
                    if !self.answer.trim().is_empty() {
                        self.push(Message::Assistant(Reply {
                            text: self.answer.clone(),
                            ..Reply::default()
                        }));
                    }
                    if matches!(error, llm::Error::Unreachable(_)) {
                        self.talk.models.shut_down().await;
                    }
                    bail!(error);
                }
            }
        }
    }

    fn fold(&mut self, target: usize) -> bool {
        let folded = self.talk.history.fold(target);
        if folded {
            self.scope
                .notice(Level::Info, "Older parts of the conversation were shortened to fit the model.");
        }
        folded
    }

    async fn stream(&mut self, client: &Client, words_only: bool) -> Result<Completion, llm::Error> {
        let Self { talk, scope, answer, system, tools, .. } = self;
        scope.emit(ChatEvent::Request);
        answer.clear();
        let catalog = &talk.registry.catalog;
        let is_tool = |name: &str| !tools.is_empty() && toolbox::is_tool(catalog, name);
        let request =
            Request { system, messages: talk.history.messages(), tools, words_only, is_tool: &is_tool };
        let mut show = |delta| match delta {
            Delta::Reasoning(text) => scope.emit(ChatEvent::Reasoning { text }),
            Delta::Answer(text) => {
                answer.push_str(&text);
                scope.emit(ChatEvent::Answer { text });
            }
        };
        client.complete(&request, scope, &mut show).await
    }

    /// Every call gets a result, made or not, since a server refuses a history in which one has none.
    async fn carry_out(&mut self, calls: &[ToolCall], client: &Client) -> Result<(), Cancelled> {
        let window = client.window().unwrap_or(ASSUMED_WINDOW);
        let room = self.talk.history.bytes_in(window / 6).clamp(600, 24_000);
        for call in calls {
            let text = match self.scope.cancel.is_cancelled() {
                true => "Not run: the user interrupted.".into(),
                false if self.talk.activity.has_moved() => "Not run: the user has moved the program.".into(),
                false => self.call(toolbox::unwrap(call), room).await,
            };
            self.push(Message::Tool { id: call.id.clone(), text });
        }
        if self.scope.cancel.is_cancelled() { Err(Cancelled) } else { Ok(()) }
    }

    /// Makes one call, and gives its result as the model is to read it, in about `room` bytes.
    async fn call(&mut self, call: ToolCall, room: usize) -> String {
        let Conversation { registry, results, .. } = &mut *self.talk;
        let (result, text) = match toolbox::call_own(&call, &registry.catalog, results, room, &self.scope) {
            Some(result) => (result.clone(), result.text),
            None => {
                let result = registry.call(&call.name, call.arguments.clone(), &self.scope).await;
                let text = results.fit(&printable(&result.text), room);
                (result, text)
            }
        };
        let class = registry.catalog.spec(&call.name).map_or(Class::Read, |spec| spec.class);
        let count = self.repeats.count(&call.name, &call.arguments, &result.text, class);
        self.stuck |= count >= 3;
        if result.ok {
            self.last_result = Some(format!("{}:\n{}", call.name, head_and_tail(&text, 1500)));
        }
        self.calls.push(CallReport { name: call.name, arguments: call.arguments, ok: result.ok });
        match (count, result.ok) {
            (2.., _) => format!("{}\n{REPEATED}", head_and_tail(&text, 400)),
            (_, false) => format!("Error: {text}"),
            _ if text.trim().is_empty() => "Done, with no output.".into(),
            _ => text,
        }
    }

    /// Only where the store is in play: a debugging answer may well name a file that no tool showed.
    fn mark_unverified(&mut self) {
        let mut names = self.tools.iter().map(|it| &it.name).chain(self.calls.iter().map(|it| &it.name));
        if names.any(|name| name == toolbox::SEARCH)
            && let Some(text) = self.talk.citations.caveat(&self.answer)
        {
            self.answer += &text;
            self.scope.emit(ChatEvent::Answer { text });
        }
    }

    /// Stands in for a model that has said nothing.
    fn answer_from_facts(&mut self) {
        let known = [Some(&self.talk.facts), self.last_result.as_ref()];
        let known: Vec<_> =
            known.into_iter().flatten().filter(|it| !it.is_empty()).map(String::as_str).collect();
        self.answer = match known.is_empty() {
            true => "The model reached no conclusion, and no facts were gathered.".into(),
            false => {
                format!(
                    "The model reached no conclusion. What is known:\n\n````text\n{}\n````",
                    known.join("\n\n")
                )
            }
        };
        self.scope.emit(ChatEvent::Request);
        self.scope.emit(ChatEvent::Answer { text: self.answer.clone() });
    }

    fn push(&mut self, mut message: Message) {
        if let Message::User(text) | Message::Tool { text, .. } = &mut message {
            *text = self.scope.bus.secrets().mask(text);
        }
        self.talk.citations.learn(&message);
        self.talk.history.push(message, &self.scope);
    }
}
