//! Turns a checker's report into a failure.

use anyhow::Result;

use super::symptom::{Failure, Note, Symptom};
use crate::gdb::mi::Location;
use crate::program::own::{self, Ownership};
use crate::program::sanitizer::{self, Finding, StackFrame};
use crate::protocol::triage::Site;
use crate::triage::probe::Probe;
use crate::triage::scene::{Scene, Stack};

const MAX_FRAMES: usize = 8;

/// The report with which a sanitizer ended the program, if one did.
pub async fn fatal(scene: &Scene, output: &str) -> Result<Option<Failure>> {
    let ends_in_error = output.trim_end().lines().last().is_some_and(|line| line.contains("runtime error: "));
    let is_last_word =
        |it: &Finding| it.tool == "AddressSanitizer" || ends_in_error || output.contains("==ABORTING");
    of_findings(&*scene.probe, Vec::from_iter(sanitizer::parse(output).pop().filter(is_last_word))).await
}

/// The gravest of the reports that the program ran on after.
pub async fn survived(probe: &dyn Probe, output: &str) -> Result<Option<Failure>> {
    of_findings(probe, sanitizer::parse(output)).await
}

pub async fn of_findings(probe: &dyn Probe, mut findings: Vec<Finding>) -> Result<Option<Failure>> {
    findings.retain(|finding| finding.kind().is_some());
    let (count, gravest) =
        (findings.len(), findings.iter().position(|it| it.tool == "AddressSanitizer").unwrap_or(0));
    let Some((kind, mut finding)) = findings.into_iter().nth(gravest).and_then(|it| Some((it.kind()?, it)))
    else {
        return Ok(None);
    };
    // UBSan names the line first, and gives a stack only on request.
    if finding.tool == "UndefinedBehaviorSanitizer" {
        finding.stacks.truncate(2);
        finding.stacks.drain(..finding.stacks.len() - 1);
    }
    for stack in &mut finding.stacks {
        let best = stack.frames.iter().map(ownership).max().filter(|best| *best != Ownership::Foreign);
        stack.frames.retain(|frame| Some(ownership(frame)) == best);
        stack.frames.truncate(MAX_FRAMES);
        for frame in &mut stack.frames {
            frame.site = resolved(probe, frame.site.clone()).await?;
        }
    }
    if let Some((_, site)) = &mut finding.variable {
        *site = resolved(probe, site.clone()).await?;
    }
    let entries: Vec<_> =
        finding.stacks.iter().take(1).flat_map(|it| &it.frames).map(|it| (it.site.clone(), 1)).collect();
    Ok(Some(Failure {
        location: entries.first().map(|(site, _)| site.clone()),
        stack: Stack { entries, ..Stack::default() },
        notes: Vec::from_iter((count > 1).then_some(Note::ReportsInAll(count))),
        ..Failure::new(Symptom::Checker { finding: Box::new(finding), kind })
    }))
}

fn ownership(frame: &StackFrame) -> Ownership {
    let Site { function, file, .. } = &frame.site;
    // A report does not name the module of a frame that has a line.
    let is_libc = frame.module.is_none() && (function.starts_with("__") || function.starts_with("_IO_"));
    own::ownership(
        function,
        file.as_deref(),
        if is_libc { "libc.so" } else { frame.module.as_deref().unwrap_or_default() },
    )
}

/// A report may give a path as the compiler got it, and no function.
pub async fn resolved(probe: &dyn Probe, mut site: Site) -> Result<Site> {
    let (Some(file), Some(line)) = (site.file.clone(), site.line) else { return Ok(site) };
    if (!file.starts_with('/') || site.function.is_empty())
        && let Some(place) =
            probe.locate(Location::Line { file, line }).await?.and_then(|it| it.places.into_iter().next())
    {
        // A declaration outside any function resolves to the next line of code.
        if site.function.is_empty() && place.line == line {
            site.function = crate::program::names::plain_name(&place.function);
        }
        site.file = Some(place.file);
    }
    probe.quoted(site).await
}
