//! The one place that decides whether a write may go ahead.

use std::collections::HashSet;

use tokio::sync::Mutex;

use super::{Context, Effect};
use crate::config::gate::Approve;
use crate::protocol::event::Actor;
use crate::protocol::prompt::{Input, Prompt, Reply};
use crate::protocol::tool::{Class, ToolEvent};

pub struct Gate {
    policy: Approve,
    /// The tools that the user allowed for the rest of the run. The lock also keeps prompts in single file.
    allowed: Mutex<HashSet<String>>,
}

/// Why it was allowed, or why not.
type Verdict = Result<String, String>;

impl Gate {
    pub fn new(policy: Approve) -> Self {
        Self { policy, allowed: Mutex::default() }
    }

    /// The error tells the caller why not.
    pub(super) async fn pass(&self, tool: &str, effect: Effect, context: &Context) -> Result<(), String> {
        if effect.class != Class::Write {
            return Ok(());
        }
        let verdict = self.decide(tool, &effect, context).await;
        let (Ok(reason) | Err(reason)) = verdict.clone();
        context.scope.emit(ToolEvent::Decided { action: effect.action, allowed: verdict.is_ok(), reason });
        verdict.map(drop).map_err(|reason| format!("Denied: {reason}"))
    }

    async fn decide(&self, tool: &str, effect: &Effect, context: &Context) -> Verdict {
        if context.scope.origin.actor == Actor::User {
            return Ok("the user made the call.".into());
        }
        if self.policy == Approve::ReadOnly {
            return Err(
                "this is a write, and the run has --approve read-only. Use a tool that only reads.".into()
            );
        }
        let mut allowed = self.allowed.lock().await;
        if effect.needs_person.is_none() {
            if self.policy == Approve::All {
                return Ok("--approve all.".into());
            }
            if allowed.contains(tool) {
                return Ok(format!("the user allowed {tool} for this run."));
            }
        }
        let ask = |prompt| context.services.prompter.ask(prompt, &context.scope.cancel);
        match ask(approval_prompt(tool, effect)).await {
            Reply::Chose('y') => Ok("the user allowed it once.".into()),
            Reply::Chose('a') => {
                allowed.insert(tool.into());
                Ok(format!("the user allowed {tool} for this run."))
            }
            Reply::Chose('r') => match ask(Prompt::new("Why not? The model is told.", "", Input::Text)).await
            {
                Reply::Typed(reason) if !reason.trim().is_empty() => Err(format!("the user said: {reason}")),
                _ => Err(REFUSED.into()),
            },
            Reply::Nobody => Err(match &effect.needs_person {
                Some(why) => {
                    format!("{why}, so a person must approve it, and there is no terminal to ask on.")
                }
                None => {
                    "this is a write, and there is no terminal to ask on. The user can allow writes with \
                         --approve all."
                        .into()
                }
            }),
            _ => Err(REFUSED.into()),
        }
    }
}

const REFUSED: &str = "the user did not allow it. Do not try it again; go on another way.";

fn approval_prompt(tool: &str, effect: &Effect) -> Prompt {
    let for_the_run = format!("allow {tool} for this run");
    let mut choices =
        vec![('y', "allow once"), ('a', &for_the_run), ('n', "deny"), ('r', "deny with a reason")];
    let mut title = format!("Allow {tool}?");
    if let Some(why) = &effect.needs_person {
        choices.retain(|(key, _)| *key != 'a');
        title = format!("{title} Take care: {why}.");
    }
    Prompt::choose(title, &effect.action, &choices)
}
