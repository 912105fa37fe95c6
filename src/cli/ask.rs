//! `backtrail ask`.

use std::io::IsTerminal;

use anyhow::{Result, anyhow, ensure};
use serde_json::json;

use super::redirected::{self, Redirected};
use super::subject::SubjectArgs;
use super::{Exit, output};
use crate::agent::TurnReport;
use crate::app::{App, Detail, Driver, Launch};
use crate::config::Settings;
use crate::protocol::chat::Outcome;
use crate::protocol::event::Actor;
use crate::protocol::subject::Subject;
use crate::text::printable;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  backtrail ask \"why does it crash?\" -- ./parser bad.txt
  backtrail ask \"find the bug and fix it\" --role triage -- ./parser bad.txt
  backtrail ask \"why does it hang?\" --json --target pi@board --name sensord")]
pub struct AskArgs {
    question: String,
    /// Print the answer, the recording's folder and the tool calls as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    subject: SubjectArgs,
}

pub async fn run(args: AskArgs, settings: Settings) -> Result<Exit> {
    answer(&args.question, args.subject.subject(), args.json, settings).await
}

pub async fn answer(
    question: &str,
    mut subject: Option<Subject>,
    json: bool,
    settings: Settings,
) -> Result<Exit> {
    ensure!(!question.trim().is_empty(), "The question is empty. Try \"why does it crash?\".");
    let has_input = redirected::is_for(subject.as_ref()) && redirected::has_data().await;
    let redirected = if has_input { Redirected::take(&mut subject, &settings)? } else { None };
    let app = App::start(settings, Launch::plain("ask", subject))?;
    let scope = app.scope(Actor::System);
    let input = &mut None;
    let ask = async {
        if let Some(redirected) = redirected {
            *input = Some(redirected.store(&app, &scope).await?);
        }
        app.load_subject(&scope).await?;
        app.agent.ask(question);
        Ok(())
    };
    let report = one_turn(&app, json, ask).await?;
    failure(&report).map_or(Ok(Exit::Success), Err)
}

/// Gets the run going and puts the question with `ask`, shuts down, and prints the facts and the answer.
pub async fn one_turn(app: &App, json: bool, ask: impl Future<Output = Result<()>>) -> Result<TurnReport> {
    // A pipe gets the facts and the final answer alone. A person gets them as they come.
    let is_live = !json && std::io::stdout().is_terminal();
    let printer = app.print_progress(Detail { work: true, words: is_live });
    let report = async {
        ask.await?;
        if app.quit.run_until_cancelled(app.agent.idle()).await.is_none() {
            app.agent.interrupt();
        }
        anyhow::Ok(app.agent.idle().await)
    };
    let report = report.await;
    app.spare_unfinished_run(Driver::Agent).await;
    app.shut_down().await;
    let printed = printer.finish().await;
    if let Ok(report) = &report {
        if json {
            let mut shape =
                json!({"answer": report.answer, "session": app.dir, "tool_calls": report.tool_calls});
            shape["outcome"] = json!(report.outcome);
            shape["facts"] = json!(report.facts);
            shape["suspects"] = json!(report.suspects);
            shape["conclusion"] = json!(report.conclusion);
            shape["fix"] = json!(report.fix);
            shape["flags"] = json!(report.flags);
            shape["cut"] = json!(report.cut);
            if let Some(error) = failure(report) {
                shape["error"] = json!(error.to_string());
            }
            output::json(&shape)?;
        } else if is_live {
            print_the_rest(report, &printed);
        } else {
            let flags: Vec<_> = report.flags.iter().map(|flag| format!("warning: {flag}")).collect();
            let parts =
                [&*printable(report.facts.trim()), report.answer.trim(), &flags.join("\n")].map(String::from);
            let parts: Vec<_> = parts.into_iter().filter(|part| !part.is_empty()).collect();
            if !parts.is_empty() {
                output::line(&parts.join("\n\n"));
            }
        }
    }
    output::where_recorded(app);
    report
}

/// Prints the answer, unless it was `printed` as it came.
pub fn print_the_rest(report: &TurnReport, printed: &str) {
    let (answer, printed) = (report.answer.trim(), printed.trim());
    if !answer.is_empty() && (printed.is_empty() || !answer.ends_with(printed)) {
        output::line(answer);
    }
}

pub fn failure(report: &TurnReport) -> Option<anyhow::Error> {
    let usual = match report.outcome {
        Outcome::Answered => return None,
        Outcome::OutOfSteps if !report.answer.is_empty() => return None,
        Outcome::Interrupted => "Interrupted.",
        _ => "There is no answer.",
    };
    Some(anyhow!("{}", report.detail.as_deref().unwrap_or(usual)))
}
