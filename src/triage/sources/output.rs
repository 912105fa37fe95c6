//! Finds the line that printed a line of output, and follows back its value or the condition that led there.

use anyhow::Result;
use async_trait::async_trait;

use super::reproduction;
use super::trail::{Tracer, follow_lead};
use crate::gdb::mi::Location;
use crate::program::syntax::Format;
use crate::protocol::triage::{Check, Site};
use crate::run::timeline::{Moment, Route, Trigger};
use crate::triage::case::Case;
use crate::triage::evidence::{Claim, Evidence};
use crate::triage::failure::{Ending, Failure, Lead, Symptom};
use crate::triage::probe::Probe;
use crate::triage::scene::naming;
use crate::triage::source::{Cost, Means, Source};

const MAX_FILES: usize = 200;

pub struct Output;

/// The line to explain: the one that was asked about, or the last words before an exit.
fn line_of(failure: &Failure) -> Option<&str> {
    match &failure.symptom {
        Symptom::Printed(line) => Some(line),
        Symptom::Ended(Ending::Status(_)) | Symptom::WrongOutput { status: 1.., .. } => {
            failure.output.lines().rfind(|line| !line.trim().is_empty())
        }
        _ => None,
    }
}

#[async_trait]
impl Source for Output {
    fn activity(&self) -> &'static str {
        "Finding the line that printed it"
    }

    fn cost(&self, case: &Case) -> Option<Cost> {
        line_of(&case.failure)
            .filter(|_| case.check.as_ref().is_none_or(|it| *it == Check::default()))
            .map(|_| Cost::Search(4))
    }

    async fn gather(&self, case: &mut Case, means: &mut Means<'_>) -> Result<()> {
        let (Some(printed), debuggee) = (line_of(&case.failure).map(String::from), means.debuggee) else {
            return Ok(());
        };
        let files = crate::inspect::own_files(&debuggee.gdb, &debuggee.scope).await?;
        let Some((site, format)) = printer_of(&*debuggee.probe(), &printed, &files).await? else {
            return Ok(());
        };
        let evidence = Evidence::inferred(Claim::Printed { text: printed.trim().into() }, site.clone());
        let index = case.evidence.len();
        case.evidence.push(evidence);
        let Some(file) = site.file.filter(|_| means.startup.is_some()) else { return Ok(()) };
        let past = reproduction::open(means, &case.failure).await?;
        let past = means.past.insert(past);
        let Some(located) = past.scene.probe.locate(Location::Line { file, line: format.line }).await? else {
            return Ok(());
        };
        // A line that has several addresses in one function is entered at the first.
        let triggers: Vec<_> = located.addresses.into_iter().map(Trigger::instruction).collect();
        let lines: Vec<_> = case.failure.output.lines().collect();
        let until = lines.iter().rposition(|line| *line == printed).unwrap_or(0);
        let count = lines[..until].iter().filter(|line| format.fit(line).is_some()).count() as u64 + 1;
        past.fault = past.mark_at(Moment::Reached(Route::default().then(&triggers, count)));
        past.go_to(&past.fault.clone()).await?;
        case.is_reproduced = Some(true);
        let frame = past.scene.own().unwrap_or(0);
        let datum = match &format.value {
            Some(value) => {
                naming::datum(&past.scene, frame, value).await?.filter(|datum| datum.bits.is_some())
            }
            None => None,
        };
        let mut tracer = Tracer::new(past, 0);
        if let Some(seen) = tracer.sighting(0, case.evidence[index].claim.clone()).await? {
            case.evidence[index] = seen;
        }
        // In a message of failure, the value only says what failed.
        let is_asked_about = matches!(case.failure.symptom, Symptom::Printed(_));
        let lead = datum
            .filter(|datum| is_asked_about || !datum.is_pointer())
            .map_or(Lead::Condition, |datum| Lead::Variable { frame, datum });
        follow_lead(&mut tracer, &lead).await?;
        tracer.hand_over(case);
        Ok(())
    }
}

/// The string literal in `files` that explains the most of `printed`.
pub async fn printer_of(
    probe: &dyn Probe,
    printed: &str,
    files: &[String],
) -> Result<Option<(Site, Format)>> {
    let words: Vec<_> = printed.split(|c: char| !c.is_alphabetic()).filter(|word| word.len() >= 2).collect();
    let mut fitting = Vec::new();
    for file in files.iter().take(MAX_FILES) {
        // Parsing is slow, and most files lack the words.
        let Some(source) =
            probe.source(file).await?.filter(|it| words.iter().any(|word| it.has_quoted(word)))
        else {
            continue;
        };
        for format in source.formats() {
            let site = Site {
                file: Some(file.clone()),
                line: Some(format.line),
                function: String::new(),
                code: source.code(format.line),
            };
            fitting.extend(format.fit(printed).map(|fit| (fit, site, format)));
        }
    }
    Ok(fitting
        .into_iter()
        .max_by_key(|(fit, _, format)| (*fit, format.value.is_some()))
        .map(|(_, site, format)| (site, format)))
}
