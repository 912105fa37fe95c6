//! `backtrail` with no arguments in a Cargo, CMake or Meson project: offers its failing tests and its programs.

mod survey;

use std::path::Path;

use anyhow::{Context, Result};

use crate::app::terminal_prompt;
use crate::protocol::invocation::Invocation;
use crate::protocol::prompt::{Input, Prompt, Reply};
use crate::protocol::subject::Subject;
use survey::{Lead, survey};

/// One key picks one.
const MAX_LEADS: usize = 9;

pub struct Chosen {
    pub subject: Subject,
    pub question: Option<String>,
}

/// `None` if there is nothing to offer in `folder`, or the person wants none of it.
pub async fn offer(folder: &Path) -> Result<Option<Chosen>> {
    let mut leads = survey(folder);
    let left_out = leads.len().saturating_sub(MAX_LEADS);
    leads.truncate(MAX_LEADS);
    if leads.is_empty() {
        return Ok(None);
    }
    let keys = || ('1'..='9').zip(&leads);
    let mut lines = Vec::from_iter(keys().map(|(key, lead)| format!("{key}  {}", describe(lead))));
    lines.extend(
        (left_out > 0)
            .then(|| format!("For one of the {left_out} older programs, run `backtrail -- PROGRAM`.")),
    );
    let labels = Vec::from_iter(keys().map(|(key, lead)| (key, name(lead))));
    let choices =
        Vec::from_iter(labels.iter().map(|(key, name)| (*key, &**name)).chain([('n', "none of these")]));
    let prompt = Prompt::choose("What do you want to debug in this project?", lines.join("\n"), &choices);
    let Reply::Chose(chosen) = terminal_prompt::ask(prompt).await else { return Ok(None) };
    Ok(match keys().find(|(key, _)| *key == chosen).map(|(_, lead)| lead.clone()) {
        Some(Lead::Program(path)) => {
            let run = Invocation::new(path.clone(), arguments_of(&path).await?);
            Some(Chosen { subject: Subject::Program(run), question: None })
        }
        Some(Lead::Tests { runner, failed }) => {
            let question = failed
                .map_or("Why does a test fail?".into(), |name| format!("Why does the test `{name}` fail?"));
            Some(Chosen { subject: Subject::Program(runner), question: Some(question) })
        }
        None => None,
    })
}

fn name(lead: &Lead) -> String {
    match lead {
        Lead::Program(path) => crate::text::file_name(path).into(),
        Lead::Tests { failed, .. } => failed.clone().unwrap_or("the tests".into()),
    }
}

fn describe(lead: &Lead) -> String {
    match lead {
        Lead::Program(path) => format!("Step through {path}"),
        Lead::Tests { runner, failed: Some(name) } => {
            format!("Explain the test {name}, which failed in the last `{runner}`")
        }
        Lead::Tests { runner, failed: None } => {
            format!("Run `{runner}`, and explain the first test that fails")
        }
    }
}

async fn arguments_of(program: &str) -> Result<Vec<String>> {
    let prompt =
        Prompt::new(format!("Type the arguments of {program}, if any, and press Enter."), "", Input::Text);
    let Reply::Typed(line) = terminal_prompt::ask(prompt).await else { return Ok(Vec::new()) };
    shell_words::split(&line).with_context(|| format!("A quote is not closed in: {line}"))
}
