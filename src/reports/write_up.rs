//! Lays a report out as a document.

use super::analysis::{Analysis, Numbered};
use super::describe;
use super::document::{Block, Document};
use super::experiment::Experiment;
use crate::protocol::finding::{Citation, Finding};
use crate::text::{clock, plural};

pub fn summary(report: &Analysis) -> Document {
    let mut blocks = vec![Block::Fields(facts(report))];
    blocks.extend(report.simulator.as_deref().map(|simulator| Block::Text(super::simulator_note(simulator))));
    for turn in &report.turns {
        blocks.extend([Block::Section("Question"), Block::Lead(turn.question.clone())]);
        if !turn.answer.is_empty() {
            blocks.extend([Block::Section("Answer"), Block::Markdown(turn.answer.clone())]);
        }
    }
    let mut section = |title, body: Vec<Block>| {
        if !body.is_empty() {
            blocks.push(Block::Section(title));
            blocks.extend(body);
        }
    };
    let numbered = |Numbered { seq, finding }: &Numbered| {
        [Block::Lead(format!("{} (#{seq})", finding.claim))].into_iter().chain(support(finding))
    };
    section("Findings and their evidence", report.findings.iter().flat_map(numbered).collect());
    for (title, body) in report.experiment.iter().flat_map(Experiment::sections) {
        section(title, body);
    }
    if report.experiment.as_ref().is_none_or(|it| it.last_run.is_none()) || !report.turns.is_empty() {
        section("Last stop", citations(report.last_stop.as_slice()).collect());
    }
    section("Notes", citations(&report.notes).collect());
    section("Not established", sentences(&report.not_established).collect());
    section("Missing from the recording", sentences(&report.damage).collect());
    section("Counts", vec![Block::Fields(counts(report))]);
    Document { title: format!("Recording {}", report.name), blocks, has_anchors: false }
}

pub(super) fn support(finding: &Finding) -> impl Iterator<Item = Block> + use<> {
    let check = finding.check.iter().map(|step| describe::step(step) + "\n").collect::<String>();
    let check = (!check.is_empty()).then(|| [Block::Text("Check:".into()), Block::Code(check)]);
    citations(&finding.evidence).chain(check.into_iter().flatten())
}

fn citations(cited: &[Citation]) -> std::option::IntoIter<Block> {
    list(cited.iter().map(|it| (Some(it.seq), describe::label(&it.label))).collect())
}

fn sentences(texts: &[String]) -> std::option::IntoIter<Block> {
    list(texts.iter().map(|text| (None, text.clone())).collect())
}

fn list(items: Vec<(Option<u64>, String)>) -> std::option::IntoIter<Block> {
    (!items.is_empty()).then_some(Block::List(items)).into_iter()
}

fn facts(report: &Analysis) -> Vec<(&'static str, String)> {
    let started = report.started.parse::<jiff::Timestamp>().ok();
    let fields = [
        ("Program", report.subject.as_ref().map(ToString::to_string)),
        ("Target", Some(report.target.clone())),
        ("Model", report.model.clone()),
        ("Started", started.map(|it| it.strftime("%Y-%m-%d %H:%M:%S UTC").to_string())),
        ("Length", Some(clock(report.micros))),
    ];
    fields.into_iter().filter_map(|(name, value)| Some((name, value.filter(|it| !it.is_empty())?))).collect()
}

fn counts(report: &Analysis) -> Vec<(&'static str, String)> {
    let Analysis { counts, tokens, .. } = report;
    let by_tool: Vec<_> =
        report.calls_by_tool.iter().map(|(name, calls)| format!("{name} {calls}")).collect();
    let calls = match by_tool.is_empty() {
        true => "0".into(),
        false => format!("{}, {} failed ({})", counts.tool_calls, report.failed_calls, by_tool.join(", ")),
    };
    let mut fields = vec![
        ("Events", counts.events.to_string()),
        ("Questions", counts.questions.to_string()),
        ("Tool calls", calls),
        ("Stops", counts.stops.to_string()),
        ("Findings", counts.findings.to_string()),
    ];
    if report.model_requests > 0 {
        let requests = plural(report.model_requests, "request");
        fields.push(("Model", format!("{requests}, {} tokens in, {} out", tokens.prompt, tokens.completion)));
    }
    if let Some(micros) = report.micros_to_first_answer {
        fields.push(("Time to first answer", format!("{:.1} s", micros as f64 / 1e6)));
    }
    fields
}
