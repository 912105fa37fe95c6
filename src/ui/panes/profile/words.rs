//! What the profile's panes say.

use ratatui::text::{Line, Span};

use super::explorer::Explorer;
use crate::profile::symbol::fit;
use crate::profile::units::{self, time};
use crate::profile::{Cost, FunctionId};
use crate::protocol::debug::SourceText;
use crate::text::{count, decode, file_name};
use crate::ui::cx::Cx;
use crate::ui::widgets::text;

const CALLERS_ASKED_ABOUT: usize = 4;

/// Which profile, and which part of it.
pub fn scope(explorer: &Explorer) -> String {
    let title = match &explorer.baseline {
        Some(old) if *old == explorer.stored.title => format!("{old}, before → after"),
        Some(old) => format!("{old} → {}", explorer.stored.title),
        None => explorer.stored.title.clone(),
    };
    match explorer.thread {
        Some(thread) => format!("thread {} · {title}", explorer.profile.threads[thread as usize]),
        None => title,
    }
}

pub fn summary(explorer: &Explorer, cx: &Cx) -> Line<'static> {
    let summary = text::one_line(&explorer.summary);
    match explorer.baseline {
        Some(_) => vec![
            Span::styled(summary, cx.theme.title),
            Span::styled("  Share: red grew, blue shrank", cx.theme.dim),
        ]
        .into(),
        None => Line::styled(summary, cx.theme.dim),
    }
}

pub fn search(explorer: &Explorer, cx: &Cx) -> Line<'static> {
    let Some(search) = &explorer.search else { return Line::default() };
    let found = match search.cost.is_zero() {
        true => "no match".into(),
        false => format!("{} matched", share(search.cost, explorer)),
    };
    Line::styled(
        format!(" /{}: {found} ", text::fit(&text::one_line(&search.text), 24)),
        cx.theme.search_match,
    )
}

pub fn share(cost: Cost, explorer: &Explorer) -> String {
    units::share(cost, explorer.whole())
}

/// The time, where the event measures it, and else the samples.
pub fn amount(cost: Cost, explorer: &Explorer) -> String {
    match (&explorer.baseline, explorer.is_timed) {
        (Some(_), true) => format!("{} → {}", time(cost.before), time(cost.weight)),
        (Some(_), false) => format!("{} → {}", count(cost.before), count(cost.weight)),
        (None, true) => time(cost.weight),
        (None, false) => count(cost.samples),
    }
}

pub fn name(function: FunctionId, explorer: &Explorer) -> String {
    text::one_line(&explorer.profile.function(function).short_name())
}

/// A function and its figures in `columns`, with its full name if there is room.
pub fn selection(costs: &[(&str, Cost)], columns: u16, explorer: &Explorer, cx: &Cx) -> Line<'static> {
    let mut figures = String::new();
    for (index, &(label, cost)) in costs.iter().enumerate() {
        figures += &format!("  {label} {}", share(cost, explorer));
        if index == 0 {
            figures += &format!(" ({})", amount(cost, explorer));
        }
    }
    let function = explorer.profile.function(explorer.function());
    let room = usize::from(columns).saturating_sub(text::width(&figures) + 2).max(16);
    let full = text::one_line(&function.name);
    let name = if text::width(&full) <= room {
        full
    } else {
        fit(&name(explorer.function(), explorer), room, "…")
    };
    let library = format!("  {}", text::one_line(&function.home()));
    vec![Span::styled(name, cx.theme.title), figures.into(), Span::styled(library, cx.theme.dim)].into()
}

pub fn source_text(file: &str, explorer: &Explorer, cx: &Cx) -> Result<String, String> {
    match explorer.stored.sources.get(file) {
        Some(SourceText::Stored(id) | SourceText::Excerpt(id)) => cx
            .host
            .blob(id)
            .map(|bytes| decode(&bytes))
            .ok_or_else(|| format!("The recording has lost {file}.")),
        Some(SourceText::Missing(why)) => Err(why.clone()),
        None => Err(format!("{file} takes too little of the time to be kept with the profile.")),
    }
}

/// Carries the figures, so that a small model needs no tool call to start on an answer.
pub fn question(explorer: &Explorer, cx: &Cx) -> String {
    let Some(row) = explorer.row() else {
        return format!("Where does {} spend its time? See perf_report.", explorer.stored.title);
    };
    let (own, total) = (share(row.own, explorer), share(row.total, explorer));
    let mut question = format!(
        "In the profile of {}, `{}` takes {total} of the time, and {own} in itself.",
        scope(explorer),
        name(row.function, explorer),
    );
    let callers = explorer.callers().into_iter().skip(1).take(CALLERS_ASKED_ABOUT);
    let callers: Vec<_> = callers.map(|caller| name(caller, explorer)).collect();
    if !callers.is_empty() {
        question += &format!(" It is called from {}.", callers.join(" < "));
    }
    if let Some(line) = explorer.source_line() {
        question += &format!(" The hottest line is {}:{}", file_name(&line.file), line.line);
        let source = source_text(&line.file, explorer, cx).unwrap_or_default();
        if let Some(code) = source.lines().nth((line.line as usize).saturating_sub(1)) {
            question += &format!(": `{}`", text::fit(&text::one_line(code.trim()), 200));
        }
        question += ".";
    }
    question + " Why, and how can it be made faster?"
}
