//! Leads a small model through an investigation: it chooses, experiments and writes fixes, and only then answers.

use anyhow::Result;
use serde_json::{Value, json};

use super::Turn;
use super::fixing::{Checked, MAX_FIXES};
use crate::agent::edit::Edit;
use crate::agent::fix::TESTED;
use crate::agent::json_reply;
use crate::agent::listing::Listed;
use crate::agent::sources::Sources;
use crate::agent::steps::{self, Action, Step};
use crate::inspect::code_locations;
use crate::llm::{Client, Effort, Expect, Message, ToolCall};
use crate::protocol::chat::ChatEvent;
use crate::protocol::triage::{Basis, Kind};

const MAX_EXPERIMENTS: usize = 2;
/// After this many tries, or this many that a run has refuted, the model has to turn to another function.
const MAX_FIXES_OF_ONE: usize = 3;
const MAX_REFUTED_OF_ONE: usize = 2;
const MAX_CHOICES_OF_A_KIND: usize = 3;
const RESULT_BYTES: usize = 800;
const FUNCTION_BYTES: usize = 1200;
/// In tokens, for the first step. On a CPU a further try costs less than the reasoning for a later step would.
const THOUGHT: u32 = 200;

#[derive(Default)]
struct Progress {
    requests: u32,
    /// The experiments and the attempts at a fix so far.
    taken: Vec<Action>,
    refuted: Vec<Action>,
    edits: Vec<Edit>,
}

impl Progress {
    fn fixes(&self) -> usize {
        self.taken.iter().filter(|it| matches!(it, Action::Fix(_))).count()
    }

    fn may_retry(&self, fix: &Action) -> bool {
        self.times(fix) < MAX_FIXES_OF_ONE
            && self.refuted.iter().filter(|it| *it == fix).count() < MAX_REFUTED_OF_ONE
    }

    fn times(&self, action: &Action) -> usize {
        self.taken.iter().filter(|it| *it == action).count()
    }
}

impl Turn<'_> {
    pub(super) async fn guide(&mut self, client: &Client, question: &str) -> Result<()> {
        let mut progress = Progress::default();
        let mut due = self.settled_function().map(Action::Fix);
        while self.talk.memory.fix.is_none() && progress.fixes() < MAX_FIXES && self.has_step_left(&progress)
        {
            self.catch_up(client).await?;
            let action = match due.take() {
                Some(action) => Some(action),
                None => self.choose(client, &mut progress).await?,
            };
            let Some(action) = action else { break };
            progress.taken.push(action.clone());
            let Action::Fix(at) = action else {
                self.experiment(&action).await;
                continue;
            };
            let function = self.talk.memory.listing.functions[at].clone();
            self.chosen.get_or_insert_with(|| function.site());
            if !self.can_test_a_fix() || !self.has_step_left(&progress) {
                break;
            }
            let checked = self.write_fix(&function, client, &mut progress).await?;
            match checked {
                Checked::Passed | Checked::Untestable => break,
                Checked::Refuted => progress.refuted.push(action.clone()),
                Checked::Slip => {}
            }
            // A slip is no reason to leave a function, and neither is a bad fix of a cause that is established.
            let is_settled = self.settled_function() == Some(at);
            let stays = matches!(checked, Checked::Slip) || is_settled;
            due = Some(action).filter(|it| stays && progress.may_retry(it));
            if is_settled && due.is_none() {
                self.try_near_misses(&function, &progress.edits).await?;
            }
        }
        self.catch_up(client).await?;
        let memory = &mut self.talk.memory;
        self.lead = memory.fix.take_if(|fix| !fix.is_borne_out(memory.facts.report.as_ref()));
        // Otherwise it explains the fault by an idea that a run has refuted, or answers in the form of a step.
        for start in [TESTED, steps::CHOOSE, steps::CORRECT] {
            self.talk.history.forget(start);
        }
        self.push(Message::User(steps::answer(question, self.talk.memory.fix.as_ref())));
        let reply = self.request(client, Expect::Words, Effort::Brief(0)).await?.reply;
        if !reply.text.trim().is_empty() {
            self.push(Message::Assistant(reply));
        }
        Ok(())
    }

    fn has_step_left(&self, progress: &Progress) -> bool {
        self.budget.lack(progress.requests).is_none() && self.budget.has_step(progress.requests + 1)
    }

    /// The function of the cause, where triage has established one.
    fn settled_function(&self) -> Option<usize> {
        let report = self.talk.memory.facts.report.as_ref()?;
        let first =
            report.suspects.first().filter(|it| it.basis == Basis::Proven || report.cause.is_some())?;
        let (path, line) = (first.site.file.as_ref()?, first.site.line?);
        let listing = &self.talk.memory.listing;
        let holder = listing.holder(path, line)?;
        listing.functions.iter().position(|it| std::ptr::eq(it, holder))
    }

    /// The reply, if it has the form. It stays out of the history, since a small model would only say the same again. What
    /// the model gives as its reason is shown as reasoning, since no run has borne it out.
    async fn step(&mut self, step: Step, client: &Client, progress: &mut Progress) -> Result<Option<Value>> {
        let is_form_known = client.constrains() && self.talk.history.has_told(step.form);
        let request = if is_form_known { step.request } else { format!("{}\n{}", step.request, step.form) };
        self.push(Message::User(request));
        let effort = if progress.requests == 0 { Effort::Brief(THOUGHT) } else { step.effort };
        progress.requests += 1;
        let reply = self.request(client, Expect::Json(&step.schema), effort).await?.reply;
        let (reason, key) = step.keys;
        let said = json_reply::object_with(key, &reply.text);
        if let Some(why) = said.as_ref().map(|it| json_reply::field(it, reason)).filter(|it| !it.is_empty()) {
            self.scope.emit(ChatEvent::Reasoning { text: format!("\n{why}\n") });
        }
        Ok(said)
    }

    async fn choose(&mut self, client: &Client, progress: &mut Progress) -> Result<Option<Action>> {
        let mut actions = self.actions(progress).await;
        if actions.len() < 2 {
            return Ok(actions.pop());
        }
        let _progress = self.scope.progress("The model chooses among the suspects");
        let step = steps::choice(&actions, &self.talk.memory.listing.functions);
        let label = self.step(step, client, progress).await?.map(|it| json_reply::field(&it, "next"));
        let functions = &self.talk.memory.listing.functions;
        let at = actions.iter().position(|it| Some(it.label(functions)) == label);
        Ok(Some(actions.swap_remove(at.unwrap_or(0))))
    }

    async fn actions(&self, progress: &Progress) -> Vec<Action> {
        let functions = &self.talk.memory.listing.functions;
        let fixes = (0..functions.len()).map(Action::Fix).filter(|it| progress.may_retry(it));
        let mut actions: Vec<_> = fixes.collect();
        if progress.taken.len() - progress.fixes() < MAX_EXPERIMENTS {
            for kind in [self.readings().await, self.traces(), self.mutations()] {
                actions.extend(
                    kind.into_iter().filter(|it| progress.times(it) == 0).take(MAX_CHOICES_OF_A_KIND),
                );
            }
        }
        actions
    }

    /// The program's own functions that the suspects' lines call, and then those that the rest of their functions do.
    async fn readings(&self) -> Vec<Action> {
        let functions = &self.talk.memory.listing.functions;
        let is_on_site = |function: &Listed, name: &String| {
            function.sites.iter().any(|site| site.code.as_ref().is_some_and(|code| code.contains(name)))
        };
        let mut calls =
            Vec::from_iter(functions.iter().flat_map(|it| it.calls.iter().map(move |name| (it, name))));
        calls.sort_by_key(|(function, name)| !is_on_site(function, name));
        let places =
            code_locations(&self.talk.registry.services.debuggers, &self.scope).await.unwrap_or_default();
        let mut actions = Vec::new();
        for (_, name) in calls.into_iter().filter(|(_, name)| functions.iter().all(|it| it.name != **name)) {
            let is_it = |function: &str| {
                function.split('(').next().and_then(|it| it.rsplit("::").next()) == Some(name)
            };
            let place = places.iter().find(|it| is_it(&it.function));
            let action =
                place.map(|it| Action::Read { name: name.clone(), path: it.file.clone(), line: it.line });
            actions.extend(action.filter(|it| !actions.contains(it)));
        }
        actions
    }

    /// What the failing line names, while the shared gdb stands at it.
    fn traces(&self) -> Vec<Action> {
        let (memory, debugger) = (&self.talk.memory, self.talk.registry.services.debuggers.current());
        let is_there = memory.facts.is_on_shared_gdb && debugger.is_some_and(|it| it.phase().is_live());
        let Some(report) = memory.facts.report.as_ref().filter(|_| is_there && self.can_test_a_fix()) else {
            return Vec::new();
        };
        let place = report.location.as_ref().and_then(|site| site.file.as_ref().zip(site.line));
        let holder = place.and_then(|(path, line)| Some((memory.listing.holder(path, line)?, line)));
        let Some((function, line)) = holder else { return Vec::new() };
        let is_traced = |text: &String| report.origin.as_ref().is_some_and(|trail| trail.expr == *text);
        let mentions = function.file.syntax.mentions(line).into_iter().map(|it| it.text);
        mentions.filter(|it| !is_traced(it) && !function.calls.contains(it)).map(Action::Trace).collect()
    }

    /// For a wrong result that triage's own search, which had to spread its time over all functions, has left open.
    fn mutations(&self) -> Vec<Action> {
        let memory = &self.talk.memory;
        let is_open = memory.facts.report.as_ref().is_some_and(|report| {
            matches!(report.kind, Kind::WrongOutput | Kind::TestFailure) && report.experiment.is_none()
        });
        (0..memory.listing.functions.len()).filter(|_| is_open).map(Action::Mutate).collect()
    }

    async fn experiment(&mut self, action: &Action) {
        let call = |name, arguments: Value| ToolCall::new(name, &arguments.to_string());
        let result = match action {
            Action::Read { name, path, line } => {
                let mut text = None;
                if let Some(debugger) = self.talk.registry.services.debuggers.current() {
                    let mut sources = Sources::new(&debugger, &self.scope);
                    text = self.talk.memory.listing.add(path, *line, FUNCTION_BYTES, &mut sources).await;
                }
                text.unwrap_or_else(|| format!("{name} is too long to show."))
            }
            Action::Trace(expression) => {
                self.call_contained(call("value_origin", json!({ "expr": expression })), RESULT_BYTES).await.0
            }
            Action::Mutate(at) => {
                let function = self.talk.memory.listing.functions[*at].site().function;
                let (text, data) = self
                    .call_contained(call("intervene", json!({ "function": function })), RESULT_BYTES)
                    .await;
                let is_refuted = data.get("kind").is_some() && data.get("experiment").is_none();
                if is_refuted { format!("No single small change in {function} mends it.") } else { text }
            }
            Action::Fix(_) => return,
        };
        self.push(Message::User(result));
    }

    async fn write_fix(
        &mut self,
        function: &Listed,
        client: &Client,
        progress: &mut Progress,
    ) -> Result<Checked> {
        let writing = self.scope.progress(format!("The model writes a fix of {}", function.name));
        let said = self.step(steps::fix(function), client, progress).await?;
        drop(writing);
        let find = |said: &Value| {
            let [old, new] = ["wrong_code", "corrected_code"].map(|key| json_reply::field(said, key));
            // Asked about one function, a model may rightly change another.
            std::iter::once(function).chain(&self.talk.memory.listing.functions).find_map(|it| {
                let near = it.site().line.unwrap_or(0);
                Some((it.clone(), Edit::find(&it.file.path, it.file.text(), &it.lines, near, &old, &new)?))
            })
        };
        let bare = |key| {
            let code = said.as_ref().map(|it| json_reply::field(it, key)).unwrap_or_default();
            code.lines()
                .flat_map(|line| line.split("//").next().unwrap_or(line).split_whitespace())
                .collect::<String>()
        };
        let complaint = match said.as_ref().and_then(find) {
            Some(_) if bare("wrong_code") == bare("corrected_code") => {
                "Your corrected code was the same as the wrong code.".into()
            }
            None => format!("The code that you quoted is not in {}. Copy it exactly.", function.name),
            Some((_, edit)) if progress.edits.contains(&edit) => {
                "You have tried that very change. Try another idea.".into()
            }
            Some((holder, edit)) => {
                progress.edits.push(edit.clone());
                return Ok(match self.check_fix(&edit).await? {
                    Checked::Refuted if self.passes_with_neighbours(&edit, &holder).await? => Checked::Passed,
                    checked => checked,
                });
            }
        };
        self.push(Message::User(complaint));
        Ok(Checked::Slip)
    }
}
