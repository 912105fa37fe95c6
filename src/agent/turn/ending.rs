//! What follows the model's words: its conclusion, the flags, the tested fix, and what is known.

use anyhow::Result;

use super::Turn;
use super::fixing::{Checked, MAX_FIXES};
use crate::agent::edit::Edit;
use crate::agent::fix::FIX_TRY;
use crate::agent::untested::CodeFilter;
use crate::agent::{conclusion, flags, ranking, toolbox};
use crate::llm::{Client, Effort, Expect, Message, Reply};
use crate::protocol::chat::{ChatEvent, CitedLine, Conclusion};
use crate::protocol::run::Level;
use crate::protocol::triage::{Site, Suspect};
use crate::text::file_name;

const NOTEBOOK_BYTES: usize = 2000;

impl Turn<'_> {
    pub(super) async fn close(&mut self, client: &Client) -> Result<()> {
        let words = self.answer.clone();
        self.mark_unverified();
        let found = match self.is_guided {
            true => self.conclusion_of_steps(&words),
            false if self.is_conclusion_due(&words, client) => self.conclude(client).await?,
            false => None,
        };
        if let Some(mut found) = found {
            let fix = self.talk.memory.fix.as_ref().filter(|fix| fix.changes(&found.cause));
            found.fix = fix.map(|fix| fix.new_text.trim().into());
            self.scope.emit(ChatEvent::Concluded(found.clone()));
            let places = conclusion::places(&found, &self.talk.memory);
            self.add(&if self.is_guided {
                places
            } else {
                format!("**Conclusion:** {}\n\n{places}", found.why)
            });
            self.talk.memory.conclusion = Some(found.clone());
            self.conclusion = Some(found);
        }
        self.suspects = self.ranked_suspects();
        let mut flags = self.check(&words);
        flags.extend(self.untested_code(&words));
        flags.extend(self.guesswork());
        flags.extend(
            self.unmet()
                .map(|lack| format!("Unverified: the role needs a call of {lack}, and none succeeded.")),
        );
        for text in flags {
            self.scope.emit(ChatEvent::Flagged { text: text.clone() });
            self.flags.push(text);
        }
        self.offer_fix();
        self.fix.clone_from(&self.talk.memory.fix);
        self.apply_fix().await
    }

    fn is_conclusion_due(&self, words: &str, client: &Client) -> bool {
        let (role, memory) = (&self.talk.role, &self.talk.memory);
        let is_fix_due =
            self.reading.fix && memory.fix.is_none() && !self.calls.iter().any(|call| call.name == FIX_TRY);
        // Words that place the fault and stand up to the facts need no second request.
        let is_vague = !flags::names_a_line(words) || !self.check(words).is_empty();
        let is_about_facts =
            self.reading.is_about_a_failure() && !memory.facts.sites.is_empty() && role.until.is_empty();
        !self.tools.is_empty()
            && (role.concludes || is_about_facts && (is_fix_due || is_vague && client.constrains()))
    }

    fn check(&self, words: &str) -> Vec<String> {
        let memory = &self.talk.memory;
        // With no program in play, a line or a value is an example.
        if memory.facts.text.is_empty() && self.calls.is_empty() && self.conclusion.is_none() {
            return Vec::new();
        }
        flags::check(words, self.conclusion.as_ref(), memory.facts.report.as_ref(), &memory.shown)
    }

    /// Where no fix can be tested, as with a core, the model's code stays in its answer.
    fn untested_code(&self, words: &str) -> Option<String> {
        let (mut filter, is_known) = (CodeFilter::default(), self.known_code());
        let _ = (filter.feed(words, &is_known), filter.finish(&is_known));
        (filter.has_left_out && self.is_about_a_fault())
            .then(|| "Untested: the code in this answer has not been compiled or run.".into())
    }

    /// A small model tells a guess as firmly as a fact, and no check of its words can tell the two apart.
    fn guesswork(&self) -> Option<String> {
        let is_guess = |it: &Conclusion| !conclusion::is_borne_out(it, &self.talk.memory);
        (self.is_guided && self.conclusion.as_ref().is_some_and(is_guess))
            .then(|| "Unproven: no run bears out this explanation, so it is the model's guess.".into())
    }

    /// The suspects in the order that the runs and the model have given them.
    fn ranked_suspects(&self) -> Vec<Suspect> {
        let memory = &self.talk.memory;
        let Some(report) = &memory.facts.report else { return Vec::new() };
        let site_at = |path: &str, line: u32| {
            let function = memory.listing.holder(path, line);
            let elsewhere = || Site { file: Some(path.into()), line: Some(line), ..Site::default() };
            function.map_or_else(elsewhere, |it| it.site_at(line))
        };
        let concluded = self.conclusion.as_ref().map(|it| site_at(&it.cause.file, it.cause.line));
        let passed = memory.fix.as_ref().or(self.lead.as_ref());
        let fixed = passed.map(|fix| (fix, site_at(&fix.path, fix.line)));
        ranking::rank(report, self.chosen.as_ref().or(concluded.as_ref()), fixed)
    }

    /// The steps have settled all that a conclusion says, so it takes no request.
    fn conclusion_of_steps(&self, words: &str) -> Option<Conclusion> {
        let cited =
            |site: &Site| Some(CitedLine { file: file_name(site.file.as_ref()?).into(), line: site.line? });
        let cause = cited(&self.ranked_suspects().first()?.site)?;
        let fault = self.talk.memory.facts.report.as_ref()?.location.as_ref().and_then(cited);
        Some(Conclusion { fault: fault.unwrap_or(cause.clone()), cause, why: words.trim().into(), fix: None })
    }

    /// A conclusion whose fix a run refutes goes back to the model. The words stand even if no conclusion comes.
    async fn conclude(&mut self, client: &Client) -> Result<Option<Conclusion>> {
        let mut tried = Vec::new();
        loop {
            let Some(found) = self.ask_for_conclusion(client).await? else { return Ok(None) };
            let is_open = self.talk.memory.fix.is_none() && self.is_about_a_fault() && self.can_test_a_fix();
            let Some(new_text) = found.fix.clone().filter(|_| is_open) else { return Ok(Some(found)) };
            let path = match self.talk.memory.shown.path(&found.cause.file) {
                Ok(path) => path.into(),
                Err(files) => {
                    self.untestable =
                        Some(format!("Several files are called {} ({files}).", found.cause.file));
                    return Ok(Some(found));
                }
            };
            let edit = Edit { path, lines: found.cause.line..=found.cause.line, new_text };
            if tried.contains(&edit) {
                return Ok(Some(found));
            }
            let checked = self.check_fix(&edit).await?;
            tried.push(edit);
            if matches!(checked, Checked::Passed | Checked::Untestable) || tried.len() == MAX_FIXES {
                return Ok(Some(found));
            }
        }
    }

    async fn ask_for_conclusion(&mut self, client: &Client) -> Result<Option<Conclusion>> {
        let _progress = self.scope.progress("The model concludes");
        let schema = conclusion::schema(&self.talk.memory.shown);
        self.push(Message::User(conclusion::request(&self.talk.memory.facts)));
        let reply = match self.request(client, Expect::Json(&schema), Effort::Usual).await {
            Ok(completion) => completion.reply,
            Err(error) if self.scope.cancel.is_cancelled() => return Err(error),
            Err(error) => {
                self.scope.notice(Level::Warning, format!("There is no conclusion. {error:#}"));
                return Ok(None);
            }
        };
        let found = conclusion::read(&reply.text, &self.talk.memory.shown);
        if !reply.text.trim().is_empty() {
            self.push(Message::Assistant(Reply { calls: Vec::new(), ..reply }));
        }
        if found.is_none() {
            self.scope.notice(
                Level::Warning,
                "The model did not put its conclusion in the form that was asked for.",
            );
        }
        Ok(found)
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
    pub(super) fn add_apart(&mut self, text: &str) {
        self.answer = format!("{}\n\n{text}", self.answer).trim_start().into();
        self.scope.emit(ChatEvent::Request);
        self.scope.emit(ChatEvent::Answer { text: text.into() });
    }
}
