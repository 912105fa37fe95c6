//! `backtrail verify`.

use std::path::PathBuf;

use anyhow::{Result, bail};
use serde::Serialize;
use serde_json::{Value, json};

use super::doubts::Doubts;
use super::subject::{self, SubjectArgs};
use super::{Exit, output, recordings, repeat};
use crate::app::{App, Launch};
use crate::config::Settings;
use crate::protocol::event::{Actor, Body, Seq};
use crate::protocol::finding::{Finding, Step};
use crate::protocol::invocation::Invocation;
use crate::protocol::run::RunEvent;
use crate::protocol::subject::Subject;
use crate::protocol::tool::ToolEvent;
use crate::reports::check::{self, Program, Verdict};
use crate::reports::{Analysis, describe};
use crate::state::debug;

#[derive(clap::Args)]
#[command(
    after_help = "It shows what it would run, and asks; --yes agrees. A write is asked about on its own.
The exit status is 1 when a finding is refuted, and else 2 when a check could not be run.

Examples:
  backtrail verify last
  backtrail verify crash.backtrail --target pi@board -- ./fixed-build"
)]
#[command(mut_args = subject::without_need_of_a_program)]
pub struct VerifyArgs {
    /// A recording's folder or name, `last`, or a pack
    #[arg(value_name = "RECORDING")]
    recording: PathBuf,
    /// Print the verdicts as JSON
    #[arg(long)]
    json: bool,
    /// In place of the recorded one
    #[command(flatten)]
    subject: SubjectArgs,
}

#[derive(Serialize)]
struct Verified {
    seq: Seq,
    claim: String,
    #[serde(flatten)]
    verdict: Verdict,
    /// The recording of the fresh run.
    session: Option<PathBuf>,
}

pub async fn run(args: VerifyArgs, mut settings: Settings) -> Result<Exit> {
    let recording = recordings::open(&args.recording, &settings)?;
    let mut report = Analysis::of(&recording)?;
    report.damage.iter().for_each(|sentence| output::warn(sentence));
    let given = args.subject.subject();
    let subject = repeat::subject(&report, &args.subject, &mut settings)?;
    if let (Some(old), Some(new), Some(_)) =
        (report.subject.as_ref().and_then(Subject::program), &subject, &given)
    {
        let steps = report.findings.iter_mut().flat_map(|it| &mut it.finding.check);
        steps.for_each(|step| retarget(step, old, new));
    }
    let is_gone = given.is_none() && matches!(report.subject, Some(Subject::Pid { .. }));
    let typed = match given {
        Some(Subject::Program(given)) => given,
        _ => args.subject.applied_to(Invocation::default()),
    };
    report.subject = recordings::reveal(&report.subject, &recording, &settings).unwrap_or(report.subject);
    // The plan is shown masked, and only the run gets the real values.
    let revealed = |finding: &Finding| {
        let mut finding = finding.clone();
        for step in &mut finding.check {
            step.arguments = recordings::reveal(&step.arguments, &recording, &settings)?;
        }
        anyhow::Ok((recordings::reveal(&subject, &recording, &settings)?, finding))
    };
    let flaw = |finding: &Finding| {
        let gone = "it is about a process by its id. Name the one to check with --pid or --name";
        check::flaw(&finding.check)
            .or(is_gone.then(|| gone.into()))
            .or_else(|| revealed(finding).err().map(|it| it.to_string()))
    };

    let runnable: Vec<_> = report.findings.iter().filter(|it| flaw(&it.finding).is_none()).collect();
    if !runnable.is_empty() {
        let mut plan = format!("On the target {}", settings.target.host);
        plan += &subject
            .as_ref()
            .map(|it| format!(", with {}", describe::verbatim(&it.to_string())))
            .unwrap_or_default();
        plan += &format!("{}, this would run:", repeat::starting_folder(&settings));
        for it in &runnable {
            plan += &format!("\n  for #{}, {}", it.seq, describe::label(&it.finding.claim));
            plan.extend(
                it.finding
                    .check
                    .iter()
                    .map(|step| format!("\n    {}", describe::verbatim(&describe::step(step)))),
            );
        }
        output::warn(&plan);
        if !report.target.is_empty() && report.target != settings.target.host {
            output::warn(&format!(
                "It was recorded on {}. --target checks it there.",
                describe::label(&report.target)
            ));
        }
        recordings::consent("Run these checks?", &settings).await?;
    }

    let (mut all, mut was_hindered) = (Vec::new(), false);
    for it in &report.findings {
        let (verdict, session) = match flaw(&it.finding) {
            Some(reason) => (Verdict::NotCheckable { reason }, None),
            None => {
                let (subject, finding) = revealed(&it.finding)?;
                let mut settings = settings.clone();
                if runnable.len() > 1 {
                    settings.session_dir =
                        settings.session_dir.map(|dir| dir.join(format!("finding-{}", it.seq)));
                }
                let app = App::start(settings, Launch::plain("verify", subject))?;
                (fresh_run(&app, &finding, &report, &typed).await?, Some(app.dir.clone()))
            }
        };
        was_hindered |= !it.finding.check.is_empty() && matches!(verdict, Verdict::NotCheckable { .. });
        let verified = Verified { seq: it.seq, claim: it.finding.claim.clone(), verdict, session };
        if !args.json {
            output::line(&verified.text());
        }
        all.push(verified);
    }
    conclude(&all, was_hindered, args.json)
}

/// Points a check at another build of the program.
fn retarget(step: &mut Step, old: &str, new: &Subject) {
    let Some(program) = new.program() else { return };
    for value in step.arguments.values_mut().filter(|value| *value == old) {
        *value = program.into();
    }
}

async fn fresh_run(app: &App, finding: &Finding, recorded: &Analysis, typed: &Invocation) -> Result<Verdict> {
    let printer = app.print_progress(Default::default());
    let mut denials = app
        .bus
        .subscribe(|event| matches!(event.body, Body::Tool(ToolEvent::Decided { allowed: false, .. })));
    let (scope, mut verdict) = (app.scope(Actor::Client), Verdict::Reproduced);
    let doubts = Doubts::find(app, recorded, typed, &scope).await.unwrap_or_else(Doubts::unknown);
    for step in &finding.check {
        let result = app.registry.call(&step.tool, step.arguments.clone().into(), &scope).await;
        app.bus.flush().await;
        let program = match &app.bus.state().read().debug.program {
            debug::Program::Stopped(_) => Program::Stopped,
            debug::Program::Exited(how) => Program::Exited(format!("The program {how}.")),
            _ => Program::Other,
        };
        if let Some(other) = check::judge(step, &result, denials.try_recv().is_ok(), &program) {
            let has_ended = matches!(program, Program::Exited(_)) || step.tool == "triage";
            verdict = match (other, doubts.reason(has_ended)) {
                (Verdict::Refuted { .. }, Some(doubt)) => Verdict::NotCheckable {
                    reason: format!("The check did not hold, but this may not be the recorded run: {doubt}."),
                },
                (other, _) => other,
            };
            break;
        }
    }
    let was_interrupted = app.quit.is_cancelled();
    if !was_interrupted {
        scope.emit(RunEvent::Note { text: format!("{}: {}", verdict.word(), finding.claim) });
    }
    app.shut_down().await;
    printer.finish().await;
    if was_interrupted {
        bail!("Interrupted.");
    }
    Ok(verdict)
}

impl Verified {
    fn text(&self) -> String {
        let mut lines =
            vec![format!("{}: #{} {}", self.verdict.word(), self.seq, describe::label(&self.claim))];
        let shown = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
        match &self.verdict {
            Verdict::Reproduced => {}
            Verdict::NotCheckable { reason } => lines.push(reason.clone()),
            Verdict::Refuted { counter_example: it } => {
                lines.push(format!("call      {}\nexpected  {}", it.call, shown(&it.expected)));
                lines.push(format!("got       {}", shown(&it.actual).replace('\n', "\n          ")));
            }
        }
        lines.extend(self.session.iter().map(|dir| format!("recorded in {}", dir.display())));
        lines.join("\n").replace('\n', "\n    ")
    }
}

fn conclude(all: &[Verified], was_hindered: bool, json: bool) -> Result<Exit> {
    let count = |word| all.iter().filter(|it| it.verdict.word() == word).count();
    let [reproduced, refuted, not_checkable] = ["reproduced", "refuted", "not checkable"].map(count);
    if json {
        output::json(&json!({
            "findings": all, "reproduced": reproduced, "refuted": refuted, "not_checkable": not_checkable
        }))?;
    } else if all.is_empty() {
        output::line("The recording has no finding, so there is nothing to verify.");
    } else {
        output::line(&format!("{reproduced} reproduced, {refuted} refuted, {not_checkable} not checkable."));
    }
    if refuted == 0 && was_hindered {
        bail!("Not every check could be run.");
    }
    Ok(Exit::found_if(refuted > 0))
}
