//! Lays out one entry of the transcript.

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::call;
use crate::protocol::finding::Finding;
use crate::protocol::run::Level;
use crate::protocol::triage::{Report, Tone};
use crate::state::transcript::Content;
use crate::ui::look::theme::Theme;
use crate::ui::widgets::{markdown, text};

pub fn lay_out(content: &Content, is_open: bool, width: usize, theme: &Theme) -> Vec<Line<'static>> {
    let marked = |mark: &'static str, text: &str, style| {
        text::paragraph(text, style, Span::styled(mark, style), width)
    };
    match content {
        Content::Question(text) => marked("❯ ", text, theme.question),
        Content::Reasoning(text) => marked("", text.trim(), theme.reasoning),
        Content::Answer(text) => markdown::render(text, width, theme),
        Content::Call(call) => call::lay_out(call, is_open, width, theme),
        Content::Notice(Level::Info, text) => marked("· ", text, theme.dim),
        Content::Notice(Level::Warning, text) => marked("! ", text, theme.warning),
        Content::Notice(Level::Error, text) => marked("✗ ", text, theme.error),
        Content::Note(text) => aside(text::clean_lines(text).into_iter().map(Line::raw), theme.dim, width),
        Content::Finding { finding, is_restated } => {
            aside(finding_lines(finding, *is_restated, width, theme), theme.success, width)
        }
        Content::Triage(report) => aside(triage_lines(report, is_open, theme), theme.warning, width),
    }
}

/// Sets lines apart from the model's words, behind a bar.
fn aside(lines: impl Iterator<Item = Line<'static>>, bar: Style, width: usize) -> Vec<Line<'static>> {
    let [first, rest] = ["▎ ", "▎   "].map(|mark| Line::from(Span::styled(mark, bar)));
    lines.flat_map(|line| text::wrap(&line, width, &first, &rest)).collect()
}

/// Each citation is a link, so one row of it is enough.
fn finding_lines(
    finding: &Finding,
    is_restated: bool,
    width: usize,
    theme: &Theme,
) -> impl Iterator<Item = Line<'static>> {
    let claim = Line::from(vec![
        Span::styled("Finding: ", theme.success.bold()),
        match is_restated {
            true => Span::styled("as above.", theme.dim),
            false => text::one_line(&finding.claim).into(),
        },
    ]);
    // Of a report's own citations, only the failure is news.
    let kind = finding.claim.split_inclusive(": ").next().unwrap_or_default();
    let news = finding.evidence.iter().filter(move |it| !is_restated || !it.label.contains(kind));
    let citations = news.take(if is_restated { 1 } else { usize::MAX }).map(move |citation| {
        let link = format!("#{}", citation.seq);
        let label =
            text::fit(&format!(" {}", text::one_line(&citation.label)), width.saturating_sub(link.len() + 2));
        Line::from(vec![Span::styled(link, theme.link), Span::styled(label, theme.dim)])
    });
    std::iter::once(claim).chain(citations)
}

fn triage_lines(report: &Report, is_open: bool, theme: &Theme) -> impl Iterator<Item = Line<'static>> {
    let rows = if is_open { report.rows() } else { report.brief_rows() }.into_iter().flat_map(|row| {
        let style = match row.tone {
            Tone::Headline => theme.title,
            Tone::Cause => theme.warning,
            Tone::Plain => Style::new(),
            Tone::Code => theme.code,
            Tone::Dim => theme.dim,
        };
        text::clean_lines(&format!("{}\n", row.text))
            .into_iter()
            .map(move |line| Span::styled(line, style).into())
    });
    std::iter::once(Span::styled("Triage: facts from the debugger", theme.warning.bold()).into()).chain(rows)
}
