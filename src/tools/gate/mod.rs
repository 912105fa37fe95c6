//! The one place that decides whether a write may go ahead.

mod grants;
mod reruns;
mod review;

pub use grants::Grants;
pub(super) use reruns::Reruns;
pub(super) use review::Request;

use std::collections::HashSet;

use tokio::sync::Mutex;

use super::{Context, Effect};
use crate::bus::Scope;
use crate::config::gate::Approve;
use crate::protocol::event::Actor;
use crate::protocol::ports::Prompter;
use crate::protocol::prompt::{Input, Prompt, Reply};
use crate::protocol::tool::{Class, ToolEvent};

const REFUSED: &str = "the user did not allow it. Do not try it again; go on another way.";

pub struct Gate {
    policy: Approve,
    /// The lock also keeps prompts in single file.
    allowances: Mutex<Allowances>,
}

struct Allowances {
    grants: Grants,
    /// The tools that the user allowed for the rest of the run.
    tools: HashSet<String>,
}

/// Why it was allowed, or why not.
type Verdict = Result<String, String>;

impl Gate {
    pub fn new(policy: Approve) -> Self {
        Self {
            policy,
            allowances: Mutex::new(Allowances { grants: Grants::default(), tools: HashSet::new() }),
        }
    }

    pub fn with_grants(mut self, grants: Grants) -> Self {
        self.allowances.get_mut().grants = grants;
        self
    }

    /// The error tells the caller why not.
    pub(super) async fn pass(&self, mut request: Request<'_>, context: &Context) -> Result<(), String> {
        review::review(&mut request);
        if request.effect.class != Class::Write {
            return Ok(());
        }
        let verdict = match context.scope.origin.actor {
            Actor::User => Ok("the user made the call.".into()),
            _ => self.decide(&request, &*context.services.prompter, &context.scope).await,
        };
        record(&request, verdict, &context.scope)
    }

    async fn decide(&self, request: &Request<'_>, prompter: &dyn Prompter, scope: &Scope) -> Verdict {
        let Request { tool, effect, .. } = request;
        let for_the_run = || Ok(format!("the user allowed {tool} for this run."));
        let mut allowances = self.allowances.lock().await;
        let mut ungranted = String::new();
        if effect.needs_person.is_none() {
            match allowances.grants.spend(request) {
                Ok(purpose) => return Ok(format!("the manifest grants it: {purpose}")),
                Err(_) if self.policy == Approve::All => return Ok("--approve all.".into()),
                Err(_) if allowances.tools.contains(*tool) => return for_the_run(),
                Err(why) => ungranted = why,
            }
        }
        let needs_approval =
            format!("this needs approval ({})", effect.action.lines().next().unwrap_or(tool));
        if self.policy == Approve::ReadOnly {
            return Err(format!("{needs_approval}, and the run has --approve read-only.{ungranted}"));
        }
        let ask = |prompt| prompter.ask(prompt, &scope.cancel);
        match ask(approval_prompt(tool, effect)).await {
            Reply::Chose('y') => Ok("the user allowed it once.".into()),
            Reply::Chose('a') if effect.needs_person.is_none() => {
                allowances.tools.insert((*tool).into());
                for_the_run()
            }
            Reply::Chose('r') => match ask(Prompt::new("Why not? The model is told.", "", Input::Text)).await
            {
                Reply::Typed(reason) if !reason.trim().is_empty() => {
                    Err(format!("the user said: {}", scope.bus.secrets().conceal_typed(&reason)))
                }
                _ => Err(REFUSED.into()),
            },
            Reply::Nobody => Err(match &effect.needs_person {
                Some(why) => {
                    format!("{why}, so a person must approve it, and there is no terminal to ask on.")
                }
                None => format!(
                    "{needs_approval}, and there is no terminal to ask on.{ungranted} The user can allow it with \
                     --approve all or --manifest."
                ),
            }),
            _ => Err(REFUSED.into()),
        }
    }
}

fn record(request: &Request, verdict: Verdict, scope: &Scope) -> Result<(), String> {
    let (Ok(reason) | Err(reason)) = verdict.clone();
    scope.emit(ToolEvent::Decided {
        action: request.effect.action.clone(),
        allowed: verdict.is_ok(),
        reason,
    });
    verdict.map(drop).map_err(|reason| format!("Denied: {reason}"))
}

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
