//! One request: made to fit the window, and made again when it breaks off.

use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Result, bail};

use super::Turn;
use crate::agent::fix::TESTED;
use crate::agent::toolbox;
use crate::agent::untested::CodeFilter;
use crate::llm::{self, Client, Completion, Delta, Effort, Expect, Message, Reply, Request};
use crate::protocol::chat::ChatEvent;
use crate::protocol::run::Level;

/// Taken for a server that does not tell its own. An overflow corrects it.
pub(super) const ASSUMED_WINDOW: u64 = 32_768;
const MAX_RETRIES: u32 = 2;
const RETRY_PAUSE: Duration = Duration::from_millis(500);
const MAX_FOLDS: u32 = 4;

impl Turn<'_> {
    /// Folds the history when it nears the window, and again when the server says that it is over.
    pub(super) async fn request(
        &mut self,
        client: &Client,
        expect: Expect<'_>,
        effort: Effort,
    ) -> Result<Completion> {
        let fixed = self.system.len() + serde_json::to_string(&self.tools)?.len();
        let (mut retries, mut folds) = (0, 0);
        loop {
            let history = &mut self.talk.history;
            let window = history.bytes_in(client.window().unwrap_or(ASSUMED_WINDOW));
            // The last quarter is for the reply. Each fold costs the cache, so it makes room for many steps.
            let room = (window * 3 / 4).saturating_sub(fixed);
            if history.bytes() > room {
                self.fold(room / 2);
            }
            let sent = self.talk.history.bytes();
            let error = match self.stream(client, expect, effort).await {
                Ok(completion) => {
                    if let Some(usage) = completion.usage {
                        self.talk.history.calibrate(fixed + sent, usage.prompt);
                        self.budget.spend_request(usage);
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
                    if !self.answer.trim().is_empty() && !matches!(expect, Expect::Json(_)) {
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
        let memory = &mut self.talk.memory;
        let page = self.scope.bus.secrets().mask(&memory.notebook.page(target / 2));
        // A verifier must not read what the others noted.
        let page = (!self.talk.role.fresh).then_some(page);
        let folded = self.talk.history.fold(target, page, &mut memory.results);
        if folded {
            self.scope
                .notice(Level::Info, "Older parts of the conversation were shortened to fit the model.");
        }
        folded
    }

    /// Whether this turn is to explain a fault that triage has found.
    pub(super) fn is_about_a_fault(&self) -> bool {
        self.reading.is_about_a_failure() && self.talk.memory.facts.report.is_some()
    }

    /// Tells whether a line of code is one that the model was shown, or is part of the fix that passed.
    pub(super) fn known_code(&self) -> impl Fn(&str) -> bool + Send + Sync + '_ {
        let (history, fix, known) = (&self.talk.history, &self.talk.memory.fix, OnceLock::<String>::new());
        move |line| {
            let known = known.get_or_init(|| {
                let told = history.messages().iter().filter_map(|message| match message {
                    Message::User(text) | Message::Tool { text, .. } => Some(text),
                    Message::Assistant(_) => None,
                });
                // The result of a trial quotes the code that failed.
                let told = told.filter(|text| !text.starts_with(TESTED) && !text.starts_with("Error: "));
                told.chain(fix.iter().map(|fix| &fix.new_text))
                    .flat_map(|text| text.split_whitespace())
                    .collect()
            });
            known.contains(&line.split_whitespace().collect::<String>())
        }
    }

    /// JSON is not shown as it comes, and leaves the answer so far as it is.
    async fn stream(
        &mut self,
        client: &Client,
        expect: Expect<'_>,
        effort: Effort,
    ) -> Result<Completion, llm::Error> {
        let is_shown = !matches!(expect, Expect::Json(_));
        if is_shown || self.is_guided {
            self.scope.emit(ChatEvent::Request);
        }
        let Self { talk, scope, system, tools, .. } = &*self;
        let is_tool =
            |name: &str| is_shown && !tools.is_empty() && toolbox::may_be_tool(&talk.registry.catalog, name);
        let request =
            Request { system, messages: talk.history.messages(), tools, expect, effort, is_tool: &is_tool };
        let mut filter = (self.is_about_a_fault() && self.can_test_a_fix()).then(CodeFilter::default);
        let (mut answer, is_known) = (String::new(), self.known_code());
        let mut say = |text: String| {
            if is_shown && !text.is_empty() {
                answer.push_str(&text);
                scope.emit(ChatEvent::Answer { text });
            }
        };
        let mut show = |delta| match (delta, &mut filter) {
            (Delta::Reasoning(text), _) => scope.emit(ChatEvent::Reasoning { text }),
            (Delta::Answer(text), Some(filter)) => say(filter.feed(&text, &is_known)),
            (Delta::Answer(text), None) => say(text),
        };
        let completion = client.complete(&request, scope, &mut show).await;
        filter.iter_mut().for_each(|filter| say(filter.finish(&is_known)));
        drop(is_known);
        if is_shown {
            (self.answer, self.has_left_out_code) = (answer, filter.is_some_and(|it| it.has_left_out));
        }
        completion
    }
}
