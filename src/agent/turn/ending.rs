//! What follows the model's words: its conclusion, the flags, a patch, and what is known.

use anyhow::Result;
use serde_json::json;

use super::Turn;
use crate::agent::topic::Topic;
use crate::agent::{conclusion, flags, toolbox};
use crate::llm::{Client, Expect, Message, Reply, ToolCall};
use crate::protocol::chat::{ChatEvent, Conclusion};
use crate::protocol::run::Level;

const FIX_TOOL: &str = "fix_try";
const MAX_PATCHES: usize = 2;
const RESULT_BYTES: usize = 1500;
const NOTEBOOK_BYTES: usize = 2000;

impl Turn<'_> {
    pub(super) async fn close(&mut self, client: &Client) -> Result<()> {
        let words = self.answer.clone();
        self.mark_unverified();
        let is_patch_due =
            self.topics.has(Topic::Fix) && !self.calls.iter().any(|call| call.name == FIX_TOOL);
        // Words that place the fault and stand up to the facts need no second request.
        let is_vague = !flags::names_a_line(&words) || !self.check(&words).is_empty();
        let is_due = self.talk.role.concludes
            || client.constrains()
                && self.topics.is_about_a_failure()
                && !self.talk.memory.facts.sites.is_empty()
                && self.talk.role.until.is_empty()
                && (is_vague || is_patch_due);
        if is_due && !self.tools.is_empty() {
            self.conclude(client).await?;
        }
        self.flag(self.check(&words));
        let unmet = self
            .unmet()
            .map(|lack| format!("Unverified: the role needs a call of {lack}, and none succeeded."));
        self.flag(unmet.into_iter().collect());
        if is_patch_due {
            self.try_patches(client).await?;
        }
        Ok(())
    }

    fn check(&self, words: &str) -> Vec<String> {
        let memory = &self.talk.memory;
        // With no program in play, a line or a value is an example.
        if memory.facts.text.is_empty() && self.calls.is_empty() && self.conclusion.is_none() {
            return Vec::new();
        }
        flags::check(words, self.conclusion.as_ref(), memory.facts.report.as_ref(), &memory.shown)
    }

    fn flag(&mut self, flags: Vec<String>) {
        for text in flags {
            self.scope.emit(ChatEvent::Flagged { text: text.clone() });
            self.flags.push(text);
        }
    }

    /// The words stand even if this fails.
    async fn conclude(&mut self, client: &Client) -> Result<()> {
        let _progress = self.scope.progress("The model concludes");
        let schema = conclusion::schema(&self.talk.memory.shown);
        self.push(Message::User(conclusion::request(&self.talk.memory.facts)));
        let text = match self.request(client, Expect::Json(&schema)).await {
            Ok(completion) => completion.reply.text,
            Err(error) if self.scope.cancel.is_cancelled() => return Err(error),
            Err(error) => {
                self.scope.notice(Level::Warning, format!("There is no conclusion. {error:#}"));
                return Ok(());
            }
        };
        let found = conclusion::read(&text, &self.talk.memory.shown);
        if !text.trim().is_empty() {
            self.push(Message::Assistant(Reply { text, ..Reply::default() }));
        }
        let Some(found) = found else {
            self.scope.notice(
                Level::Warning,
                "The model did not put its conclusion in the form that was asked for.",
            );
            return Ok(());
        };
        self.scope.emit(ChatEvent::Concluded(found.clone()));
        self.add(&conclusion::markdown(&found, &self.talk.memory.shown));
        self.talk.memory.conclusion = Some(found.clone());
        self.conclusion = Some(found);
        Ok(())
    }

    /// Puts the conclusion's fix to the gate. If the patch does not help, the model is told, and concludes again.
    async fn try_patches(&mut self, client: &Client) -> Result<()> {
        let mut tried = Vec::new();
        while let Some(Conclusion { cause, fix: Some(fix), .. }) = self.conclusion.clone() {
            let path = match self.talk.memory.shown.path(&cause.file).map(String::from) {
                Ok(path) => path,
                Err(files) => {
                    self.add_apart(&format!(
                        "No patch was tried: several files are called {} ({files}). Say which one to patch.",
                        cause.file
                    ));
                    break;
                }
            };
            let arguments = json!({"path": path, "line": cause.line, "new_text": fix});
            if tried.contains(&arguments) {
                break;
            }
            let (result, data) =
                self.call(ToolCall::new(FIX_TOOL, &arguments.to_string()), RESULT_BYTES).await;
            self.push(Message::User(format!("Your fix was put to the test:\n{result}")));
            self.scope.cancellable(async {}).await?;
            let verdict = result.trim_start_matches("Error: ").lines().next().unwrap_or_default();
            self.add_apart(verdict);
            tried.push(arguments);
            if data["kept"] != false || tried.len() == MAX_PATCHES {
                break;
            }
            self.conclude(client).await?;
            self.flag(self.check(""));
        }
        Ok(())
    }

    /// Only where the store is in play: a debugging answer may well name a file that no tool showed.
    fn mark_unverified(&mut self) {
        let mut names = self.tools.iter().map(|it| &it.name).chain(self.calls.iter().map(|it| &it.name));
        if names.any(|name| name == toolbox::SEARCH)
            && let Some(text) = self.talk.memory.citations.caveat(&self.answer)
        {
            self.add(text.trim_start());
        }
    }

    /// Ends a turn that was cut, and stands in for a model that has said nothing.
    pub(super) fn add_what_is_known(&mut self) {
        let (memory, is_silent) = (&self.talk.memory, self.answer.trim().is_empty());
        let noted = memory.notebook.results(NOTEBOOK_BYTES);
        let facts = if is_silent || noted.is_empty() { memory.facts.text.clone() } else { String::new() };
        let last = self.last_result.clone().filter(|_| is_silent || noted.is_empty()).unwrap_or_default();
        let known: Vec<_> = [facts, noted, last].into_iter().filter(|it| !it.is_empty()).collect();
        let lead = if is_silent { "The model reached no conclusion. " } else { "" };
        let text = match known.is_empty() {
            true => format!("{lead}No facts were gathered."),
            false => format!("{lead}What is known:\n\n````text\n{}\n````", known.join("\n\n")),
        };
        self.add(&self.scope.bus.secrets().mask(&text));
    }

    /// A further paragraph of the answer.
    fn add(&mut self, text: &str) {
        if self.answer.trim().is_empty() {
            return self.add_apart(text);
        }
        let fence = if self.answer.matches("```").count() % 2 == 1 { "\n```" } else { "" };
        let text = format!("{fence}\n\n{text}");
        self.answer += &text;
        self.scope.emit(ChatEvent::Answer { text });
    }

    /// The same, as an entry of its own below the calls that came in between.
    fn add_apart(&mut self, text: &str) {
        self.answer = format!("{}\n\n{text}", self.answer).trim_start().into();
        self.scope.emit(ChatEvent::Request);
        self.scope.emit(ChatEvent::Answer { text: text.into() });
    }
}
