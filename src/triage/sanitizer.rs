//! Turns a sanitizer's report into ours, and offers a sanitizer to a build that lacks one.

use anyhow::Result;

use super::probe::{Probe, line_location};
use super::scene::innermost_own;
use crate::gdb::frames::is_own_code;
use crate::parse::fault::sanitizer::{self, Finding, Stack};
use crate::protocol::debug::Frame;
use crate::protocol::triage::{Kind, Report, Site};

/// The report with which a sanitizer ended the program, if one did.
pub async fn fatal(probe: &Probe, output: &str) -> Result<Option<Report>> {
    let findings = sanitizer::parse(output);
    let is_last_word = |finding: &&Finding| {
        let ends = output.trim_end().lines().last().is_some_and(|line| line.contains("runtime error: "));
        finding.tool == "AddressSanitizer" || ends || output.contains("==ABORTING")
    };
    match findings.last().filter(is_last_word) {
        Some(finding) => report(probe, finding).await,
        None => Ok(None),
    }
}

/// The first report that the program ran on after.
pub async fn first(probe: &Probe, output: &str) -> Result<Option<Report>> {
    let findings: Vec<_> =
        sanitizer::parse(output).into_iter().filter(|finding| finding.kind().is_some()).collect();
    let Some(finding) =
        findings.iter().find(|finding| finding.tool == "AddressSanitizer").or(findings.first())
    else {
        return Ok(None);
    };
    let mut report = report(probe, finding).await?;
    if let Some(report) = report.as_mut().filter(|_| findings.len() > 1) {
        report.facts.push(format!("The sanitizers made {} reports in all.", findings.len()));
    }
    Ok(report)
}

async fn report(probe: &Probe, finding: &Finding) -> Result<Option<Report>> {
    let Some(kind) = finding.kind() else { return Ok(None) };
    // UBSan names the line first, and gives a stack only on request.
    let is_undefined = finding.tool == "UndefinedBehaviorSanitizer";
    let stacks = &finding.stacks[usize::from(is_undefined && finding.stacks.len() > 1)..];
    let mut location = None;
    if let Some(stack) = stacks.first() {
        location = own_site(probe, stack).await?;
    }
    let details =
        [&finding.access, &finding.position].into_iter().flatten().map(|detail| format!(", {detail}"));
    let place = location.as_ref().map(|site| format!(", at {site}")).unwrap_or_default();
    let summary = format!("{} says {}{}{place}.", finding.tool, finding.error, details.collect::<String>());
    let mut report = Report { location, ..Report::new(kind, summary) };
    let own = stacks
        .first()
        .into_iter()
        .flat_map(|stack| &stack.frames)
        .filter(|frame| is_own_code(&as_frame(&frame.site)));
    report.stack = own.take(8).map(|frame| frame.site.to_string()).collect();
    if let Some(site) = report.location.clone().filter(|_| kind == Kind::Leak) {
        report.relate("allocated", site, stacks[0].title.trim_end_matches(" allocated from:"));
    }
    let mut callers = Vec::new();
    for stack in stacks.iter().skip(1).filter(|_| !is_undefined) {
        if let (Some(role), Some(site)) = (role(&stack.title), own_site(probe, stack).await?) {
            let title = stack
                .title
                .trim_end_matches(':')
                .trim_end_matches(" here")
                .trim_end_matches(" allocated from");
            let is_plain = matches!(role, "freed" | "allocated") && title.ends_with("thread T0");
            let caller = stack.frames.iter().skip_while(|frame| frame.site.function != site.function).skip(1);
            let caller = Stack { frames: caller.cloned().collect(), title: String::new() };
            report.relate(role, site, if is_plain { "" } else { title });
            // A wrapper such as `xmalloc`, or a destructor, says less than its caller.
            if matches!(role, "freed" | "allocated") {
                callers.extend(own_site(probe, &caller).await?.map(|site| (format!("{role}-by"), site)));
            }
        }
    }
    if let Some((name, site)) = &finding.variable {
        let site = probe.with_code(resolved(probe, site.clone()).await?).await?;
        report.relate("declared", site, format!("`{name}`"));
    }
    callers.into_iter().for_each(|(role, site)| report.relate(&role, site, "its caller"));
    Ok(Some(report))
}

fn role(title: &str) -> Option<&'static str> {
    let title = title.to_lowercase();
    let roles = [
        ("freed by", "freed"),
        ("allocated", "allocated"),
        ("previous write", "last-write"),
        ("previous atomic write", "last-write"),
        ("previous ", "other-access"),
        ("acquired", "holds-lock"),
        ("created by", "thread-created"),
    ];
    roles.into_iter().find(|(words, _)| title.contains(words)).map(|(_, role)| role)
}

fn as_frame(site: &Site) -> Frame {
    Frame { function: site.function.clone(), file: site.file.clone(), line: site.line, ..Frame::default() }
}

async fn own_site(probe: &Probe, stack: &Stack) -> Result<Option<Site>> {
    let frames: Vec<_> = stack.frames.iter().map(|frame| as_frame(&frame.site)).collect();
    // glibc's own sources have relative paths, and a report does not name the module of a frame with a line.
    let is_libc = |frame: &Frame| frame.function.starts_with("__") || frame.function.starts_with("_IO_");
    let modules = stack.frames.iter().zip(&frames).map(|(it, frame)| match &it.module {
        None if is_libc(frame) => "libc.so",
        module => module.as_deref().unwrap_or_default(),
    });
    let Some(own) = innermost_own(frames.iter().zip(modules)) else { return Ok(None) };
    probe.with_code(resolved(probe, stack.frames[own].site.clone()).await?).await.map(Some)
}

/// A report may give a path as the compiler got it, and no function.
async fn resolved(probe: &Probe, site: Site) -> Result<Site> {
    let (Some(file), Some(line)) = (&site.file, site.line) else { return Ok(site) };
    if file.starts_with('/') && !site.function.is_empty() {
        return Ok(site);
    }
    let Some(frame) = probe.locate(&line_location(file, line)).await?.into_iter().next() else {
        return Ok(site);
    };
    // A declaration outside any function resolves to the next line of code.
    let function =
        if site.function.is_empty() && frame.line == site.line { frame.function } else { site.function };
    Ok(Site { file: frame.file, function, ..site })
}
