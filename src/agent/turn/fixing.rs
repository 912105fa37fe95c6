//! Tests a fix before anyone sees it, offers the one that passed, and puts it to the gate if the user asked for that.

use anyhow::Result;
use serde_json::Value;

use super::Turn;
use crate::agent::edit::Edit;
use crate::agent::fix::{FIX_CHECK, FIX_TRY, TESTED};
use crate::agent::notebook::Kind;
use crate::llm::{Message, ToolCall};
use crate::protocol::subject::Subject;
use crate::text::plural;
use crate::triage::fix::NO_CHANGE;

pub(super) const MAX_FIXES: usize = 8;
const RESULT_BYTES: usize = 1200;
const RESULT_BYTES_IF_GUIDED: usize = 500;

pub(super) enum Checked {
    Passed,
    /// A run has shown that the idea is wrong.
    Refuted,
    /// The idea did not get as far as a run.
    Slip,
    /// No fix can be tested, whatever it is.
    Untestable,
}

impl Turn<'_> {
    pub(super) fn can_test_a_fix(&self) -> bool {
        let debugger = self.talk.registry.services.debuggers.current();
        matches!(debugger.and_then(|it| it.subject()), Some(Subject::Program(_))) && self.untestable.is_none()
    }

    /// For an experiment of the harness, which needs no approval because none of its runs is real.
    pub(super) async fn call_contained(&mut self, call: ToolCall, room: usize) -> (String, Value) {
        let services = self.talk.registry.services.clone();
        let _contained = services.containing_runs();
        self.call(call, room).await
    }

    /// The model is told the result.
    pub(super) async fn check_fix(&mut self, edit: &Edit) -> Result<Checked> {
        let (checked, result) = self.test_fix(edit).await?;
        // A small model writes again whatever code it is shown.
        let quoted = if self.is_guided { "a change".into() } else { format!("`{}`", edit.new_text.trim()) };
        self.push(Message::User(format!("{TESTED} with {quoted} at line {}. {result}", edit.lines.start())));
        Ok(checked)
    }

    /// Also gives the result in words.
    pub(super) async fn test_fix(&mut self, edit: &Edit) -> Result<(Checked, String)> {
        if !self.budget.spend_call() {
            return Ok((Checked::Untestable, "There are no calls left.".into()));
        }
        let room = if self.is_guided { RESULT_BYTES_IF_GUIDED } else { RESULT_BYTES };
        let (text, data) = self.call(ToolCall::new(FIX_CHECK, &edit.arguments().to_string()), room).await;
        self.scope.cancellable(async {}).await?;
        let result = text.trim_start_matches("Error: ");
        let (line, code) = (edit.lines.start(), edit.new_text.trim());
        let checked = match data["verdict"].as_str() {
            Some("gone") => Checked::Passed,
            Some("broke_build") => Checked::Slip,
            None if result.starts_with(NO_CHANGE) => Checked::Slip,
            Some(_) => {
                let tried = format!("`{code}` at line {line}: {result}");
                self.talk.memory.notebook.add(Kind::RuledOut, &tried);
                Checked::Refuted
            }
            None => {
                self.untestable = Some(result.into());
                Checked::Untestable
            }
        };
        Ok((checked, result.into()))
    }

    /// Ends the answer with the fix that has passed, or with why there is none.
    pub(super) fn offer_fix(&mut self) {
        if let Some(lead) = &self.lead {
            return self.add_apart(&lead.as_lead());
        }
        let checks = || self.calls.iter().filter(|call| call.name == FIX_CHECK);
        let is_kept = self.calls.iter().any(|call| call.name == FIX_TRY && call.ok);
        let text = match (&self.talk.memory.fix, &self.untestable, checks().count()) {
            (Some(fix), ..) if checks().any(|call| call.ok) => {
                fix.markdown(self.talk.memory.facts.report.as_ref())
            }
            (None, Some(why), _) => format!("No fix is offered, because none could be tested. {why}"),
            (None, None, _) if !is_kept && checks().filter(|call| call.ok).count() > 1 => {
                "No fix is offered: several small changes pass, and the runs cannot tell which is right."
                    .into()
            }
            (None, None, count @ 1..) if !is_kept => {
                format!("No fix is offered: {} in a copy, and none passed.", plural(count as u64, "trial"))
            }
            _ => return,
        };
        self.add_apart(&text);
    }

    pub(super) async fn apply_fix(&mut self) -> Result<()> {
        let is_due = self.reading.fix && !self.calls.iter().any(|call| call.name == FIX_TRY);
        let Some(fix) = self.talk.memory.fix.clone().filter(|_| is_due) else { return Ok(()) };
        let (text, _) =
            self.call(ToolCall::new(FIX_TRY, &fix.edit().arguments().to_string()), RESULT_BYTES).await;
        self.push(Message::User(format!("Your fix was put to the user:\n{text}")));
        self.scope.cancellable(async {}).await?;
        self.add_apart(text.trim_start_matches("Error: ").lines().next().unwrap_or_default());
        Ok(())
    }
}
