//! Lays a report and its trails out as rows, and tells which rows are which moment.

use std::ops::Range;

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use crate::protocol::triage::{Basis, Destination, Hop, Kind, Parting, Report, Site, Trail, Way};
use crate::state::trail::TrailState;
use crate::text::capitalized;
use crate::ui::look::theme::Theme;
use crate::ui::widgets::text;

const INDENT: &str = "   ";

#[derive(Default)]
pub struct Sheet {
    pub lines: Vec<Line<'static>>,
    pub items: Vec<Item>,
    /// The row of the newest trace's heading.
    pub last_trace: usize,
}

pub struct Item {
    pub rows: Range<usize>,
    pub destination: Destination,
    pub site: Site,
    /// What the line did, as a clause.
    pub action: String,
}

struct Writer<'a> {
    sheet: Sheet,
    width: usize,
    theme: &'a Theme,
}

impl Sheet {
    pub fn of(state: &TrailState, width: usize, theme: &Theme) -> Self {
        let mut writer = Writer { sheet: Self::default(), width, theme };
        if let Some(report) = &state.report {
            writer.finding(report);
            state.origin.iter().for_each(|trail| writer.trail(trail, None));
            report.parting.iter().for_each(|parting| writer.parting(parting));
        }
        for (number, trail) in &state.traces {
            writer.sheet.last_trace = writer.sheet.lines.len();
            writer.trail(trail, Some(*number));
        }
        state.report.iter().for_each(|report| writer.notes(report));
        writer.sheet
    }
}

impl Writer<'_> {
    fn wrapped(&mut self, spans: Vec<Span<'static>>, mark: Span<'static>) {
        let rest = Line::from(" ".repeat(text::width(&mark.content)));
        self.sheet.lines.extend(text::wrap(&spans.into(), self.width, &mark.into(), &rest));
    }

    fn say(&mut self, words: &str, style: Style, indent: &'static str) {
        self.wrapped(vec![Span::styled(text::one_line(words), style)], indent.into());
    }

    fn heading(&mut self, words: &str) {
        self.say(words, self.theme.heading, "");
    }

    /// The rows from `first` on are one place.
    fn end_item(&mut self, first: usize, destination: Destination, site: &Site, action: &str) {
        let rows = first..self.sheet.lines.len();
        self.sheet.items.push(Item { rows, destination, site: site.clone(), action: action.into() });
    }

    fn place(&mut self, mark: String, site: &Site, basis: Basis, action: &str) {
        let theme = self.theme;
        let style = match basis {
            Basis::Proven => theme.success.bold(),
            Basis::Observed => theme.warning,
            Basis::Inferred => theme.dim,
        };
        let spans = vec![
            Span::styled(text::one_line(&site.to_string()), theme.accent),
            Span::styled(format!(" ({basis}) "), style),
            text::one_line(action).into(),
        ];
        self.wrapped(spans, Span::styled(mark, theme.dim));
    }

    fn finding(&mut self, report: &Report) {
        self.say(&capitalized(&report.summary), self.theme.title, "");
        if let Some(site) = report.location.as_ref().filter(|_| report.kind != Kind::None) {
            self.end_item(0, Destination::Failure, site, "is where it fails");
        }
        if !report.suspects.is_empty() {
            self.heading(if report.cause.is_some() { "The cause, and other suspects" } else { "Suspects" });
        }
        for (suspect, number) in report.suspects.iter().zip(1..) {
            let first = self.sheet.lines.len();
            self.place(format!("{number:>2} "), &suspect.site, suspect.basis, &suspect.why);
            self.end_item(first, Destination::Suspect(suspect.site.clone()), &suspect.site, &suspect.why);
        }
    }

    fn trail(&mut self, trail: &Trail, trace: Option<u64>) {
        self.heading(&match &*trail.expr {
            "" => "The way there, newest first".into(),
            words if words.contains('`') => format!("The way of {words}, newest first"),
            name => format!("The way of `{name}` = {}, newest first", trail.value),
        });
        for (index, Hop { site, action, values, .. }) in trail.steps.iter().enumerate() {
            let first = self.sheet.lines.len();
            self.place(" ← ".into(), site, trail.steps[index].basis.unwrap_or(Basis::Observed), action);
            if !values.is_empty() {
                self.say(&format!("with {}", values.join(", ")), self.theme.dim, INDENT);
            }
            self.end_item(first, Destination::Step { trace, index }, site, action);
        }
        if !trail.end.is_empty() {
            self.say(&trail.end, self.theme.dim, INDENT);
        }
    }

    fn parting(&mut self, Parting { site, name, failing, passing }: &Parting) {
        self.heading(&format!("The runs part at {site}"));
        let (theme, half) = (self.theme, self.width.saturating_sub(INDENT.len() + 3) / 2);
        site.code.iter().for_each(|code| self.say(code, theme.code, INDENT));
        let column = |title: &str, style: Style, way: &Way| {
            let next = way.next.line.map(|line| format!("goes to line {line}"));
            let rows = [(title, style)].into_iter().chain(way.values.iter().map(|it| (&**it, Style::new())));
            let rows = rows.chain(next.as_deref().map(|it| (it, theme.accent)));
            let rows = rows.chain(way.next.code.as_deref().map(|it| (it, theme.code)));
            Vec::from_iter(
                rows.map(|(words, style)| Span::styled(text::pad(&text::one_line(words), half), style)),
            )
        };
        let left = column("This run fails", theme.error.bold(), failing);
        let right = column(&format!("{name} passes"), theme.success.bold(), passing);
        let first = self.sheet.lines.len();
        for row in 0..left.len().max(right.len()) {
            let [left, right] =
                [&left, &right].map(|it| it.get(row).cloned().unwrap_or(" ".repeat(half).into()));
            self.sheet.lines.push(vec![INDENT.into(), left, Span::styled(" │ ", theme.border), right].into());
        }
        self.end_item(
            first,
            Destination::Parting { is_passing: false },
            &failing.next,
            "is where the failing run goes",
        );
        let first = self.sheet.lines.len();
        self.wrapped(
            vec![Span::styled("The same moment of the run that passes", theme.accent)],
            " → ".into(),
        );
        self.end_item(
            first,
            Destination::Parting { is_passing: true },
            &passing.next,
            "is where the passing run goes",
        );
    }

    fn notes(&mut self, report: &Report) {
        if !report.facts.is_empty() || !report.advice.is_empty() {
            self.heading("Also");
        }
        for note in report.facts.iter().chain(&report.advice) {
            self.wrapped(vec![text::one_line(note).into()], Span::styled(" · ", self.theme.dim));
        }
    }
}
