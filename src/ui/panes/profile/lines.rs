//! The source of the selected function, with the heat of each line.

use std::collections::BTreeMap;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Span;

use super::explorer::Explorer;
use super::facet::Facet;
use super::{paint, words};
use crate::profile::units::percent;
use crate::profile::{FunctionId, NodeId, colour, ratio};
use crate::profile::{Heat, lines};
use crate::text::file_name;
use crate::ui::cx::{Cx, Location};
use crate::ui::pane::Hint;
use crate::ui::widgets::highlight::Code;
use crate::ui::widgets::text;
use crate::ui::widgets::view::{Row, View};

#[derive(Default)]
pub struct Lines {
    view: View,
    /// The selection that the pane last went to.
    followed: Option<(u64, FunctionId, NodeId)>,
    file: Option<File>,
}

struct File {
    revision: u64,
    path: String,
    /// Or why there is none.
    code: Result<Code, String>,
    heats: BTreeMap<u32, Heat>,
    /// The weight of all threads, which is what lines are counted over.
    whole: u64,
}

impl File {
    fn share(&self, weight: u64) -> f64 {
        ratio(weight, self.whole).min(1.0)
    }
}

impl Lines {
    fn follow(&mut self, explorer: &Explorer, cx: &Cx) {
        let selection = (explorer.revision, explorer.function(), explorer.frame);
        if self.followed.replace(selection) == Some(selection) {
            return;
        }
        let Some(line) = explorer.source_line() else { return self.file = None };
        self.view.reveal((line.line as usize).saturating_sub(1));
        if self.file.as_ref().is_none_or(|file| file.path != line.file || file.revision != explorer.revision)
        {
            self.file = Some(File {
                revision: explorer.revision,
                path: line.file.clone(),
                code: words::source_text(&line.file, explorer, cx).map(|text| Code::new(&line.file, text)),
                heats: lines::of_file(&explorer.profile, &line.file),
                whole: explorer.profile.total().weight,
            });
        }
    }

    fn line_number(&self) -> u32 {
        self.view.cursor() as u32 + 1
    }

    /// To the next line that has samples, going round the end.
    pub fn next_warm_line(&mut self, is_forwards: bool) {
        let (Some(File { heats, .. }), here) = (&self.file, self.line_number()) else { return };
        let mut round = heats.range(here + 1..).chain(heats.range(..here));
        if let Some((line, _)) = if is_forwards { round.next() } else { round.next_back() } {
            self.view.reveal((*line as usize).saturating_sub(1));
        }
    }

    fn without_source(file: &File, why: &str) -> String {
        let mut heats: Vec<_> = file.heats.iter().collect();
        heats.sort_by_key(|(_, heat)| std::cmp::Reverse(heat.total));
        let line =
            |(line, heat): (&u32, &Heat)| format!("\n{:>6}  line {line}", percent(file.share(heat.total)));
        [why.into()].into_iter().chain(heats.into_iter().take(20).map(line)).collect()
    }
}

impl Facet for Lines {
    fn draw(&mut self, explorer: &mut Explorer, area: Rect, buf: &mut Buffer, cx: &mut Cx) {
        self.follow(explorer, cx);
        let Some(file) = &self.file else {
            let notes = explorer.stored.notes.iter().find(|note| note.starts_with("No source lines"));
            let why = notes
                .map_or("They come with a perf.data of a program that was built with -g.", String::as_str);
            let message = format!(
                "There are no source lines for {}. {why}",
                words::name(explorer.function(), explorer)
            );
            return text::placeholder(buf, area, &message, cx.theme.dim);
        };
        let code = match &file.code {
            Ok(code) => code,
            Err(why) => return text::placeholder(buf, area, &Self::without_source(file, why), cx.theme.dim),
        };
        let peak = file.heats.values().map(|heat| file.share(heat.total)).fold(0.0, f64::max);
        let (digits, cursor) = (code.len().to_string().len().max(3), self.view.cursor());
        self.view.draw(area, buf, cx, code.len(), |index| {
            let heat = match file.heats.get(&(index as u32 + 1)).map(|heat| file.share(heat.total)) {
                Some(share) => {
                    let style = paint::fill(colour::heat(share / peak), cx).unwrap_or(cx.theme.title);
                    Span::styled(format!("{:>6} ", percent(share)), style)
                }
                None => " ".repeat(7).into(),
            };
            let number = Span::styled(format!(" {:>digits$}", index + 1), cx.theme.line_number);
            let marker = Span::styled(if index == cursor { "▶" } else { " " }, cx.theme.marker);
            Row {
                gutter: vec![heat, number, marker].into(),
                line: code.line(index, cx.theme),
                ..Row::default()
            }
        });
    }

    fn detail(&self, _: &Explorer) -> String {
        let Some(file) = &self.file else { return String::new() };
        let own = file
            .heats
            .get(&self.line_number())
            .map(|heat| format!(", self {}", percent(file.share(heat.own))));
        format!("{}:{}{}", file_name(&file.path), self.line_number(), own.unwrap_or_default())
    }

    fn view(&mut self) -> Option<&mut View> {
        Some(&mut self.view)
    }

    fn row_text(&self, _: &Explorer, row: usize) -> String {
        self.file
            .as_ref()
            .and_then(|file| file.code.as_ref().ok())
            .map(|code| code.text(row))
            .unwrap_or_default()
    }

    fn question(&self, explorer: &Explorer, cx: &Cx) -> String {
        let heat = self.file.as_ref().and_then(|file| Some((file, file.heats.get(&self.line_number())?)));
        let Some((file, heat)) = heat else { return words::question(explorer, cx) };
        format!(
            "In the profile of {}, {}:{} takes {} of the time: `{}`. Why, and how can it be made faster?",
            explorer.stored.title,
            file_name(&file.path),
            self.line_number(),
            percent(file.share(heat.total)),
            text::fit(self.row_text(explorer, self.view.cursor()).trim(), 200),
        )
    }

    fn location(&self, _: &Explorer) -> Option<Location> {
        Some(Location { file: self.file.as_ref()?.path.clone(), line: self.line_number() })
    }

    fn hints(&self, _: &Explorer) -> Vec<Hint> {
        vec![
            ("profile.next_line", "next warm line"),
            ("agent.ask_about", "ask"),
            ("app.edit", "edit"),
            ("view.search", "search"),
        ]
    }
}
