//! Lays Markdown out as rows of a given width.

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::{highlight, text};
use crate::text::printable;
use crate::ui::look::theme::Theme;

/// Deeper lists and quotes are indented no further.
const MAX_NESTING: usize = 8;

pub fn render(markdown: &str, width: usize, theme: &Theme) -> Vec<Line<'static>> {
    let mut page = Page::new(width, theme);
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    for event in Parser::new_ext(&printable(markdown), options) {
        page.take(event);
    }
    page.end_line();
    page.rows
}

struct Page<'a> {
    width: usize,
    theme: &'a Theme,
    rows: Vec<Line<'static>>,
    line: Line<'static>,
    styles: Vec<Style>,
    /// For each open quote or item, what begins its next row and what begins the later ones.
    indents: Vec<(Span<'static>, Span<'static>)>,
    /// The next number of each open list, or `None` for bullets.
    lists: Vec<Option<u64>>,
    link: String,
    /// The language and the text of the open code block.
    code: Option<(String, String)>,
    table: Vec<Vec<Line<'static>>>,
    wants_gap: bool,
}

impl<'a> Page<'a> {
    fn new(width: usize, theme: &'a Theme) -> Self {
        Self {
            width,
            theme,
            rows: Vec::new(),
            line: Line::default(),
            styles: Vec::new(),
            indents: Vec::new(),
            lists: Vec::new(),
            link: String::new(),
            code: None,
            table: Vec::new(),
            wants_gap: false,
        }
    }

    fn take(&mut self, event: Event) {
        match event {
            Event::Start(tag) => self.open(tag),
            Event::End(tag) => self.close(tag),
            // `vector<int>` looks like HTML, and must show as it was written.
            Event::Text(text) | Event::InlineHtml(text) => match &mut self.code {
                Some((_, code)) => code.push_str(&text),
                None => self.write(&text, Style::new()),
            },
            Event::Html(text) => {
                self.write(text.trim_end(), Style::new());
                self.end_line();
            }
            Event::Code(text) => self.write(&text, self.theme.code),
            // Models break lines where they mean to.
            Event::SoftBreak | Event::HardBreak => self.end_line(),
            Event::Rule => {
                self.write(&"─".repeat(self.width.min(40)), self.theme.border);
                self.end_block();
            }
            Event::TaskListMarker(done) => self.write(if done { "[x] " } else { "[ ] " }, self.theme.dim),
            Event::InlineMath(_) | Event::DisplayMath(_) | Event::FootnoteReference(_) => {}
        }
    }

    fn open(&mut self, tag: Tag) {
        let mut style = Style::new();
        match tag {
            Tag::Heading { .. } => style = self.theme.heading,
            Tag::Emphasis => style = style.italic(),
            Tag::Strong | Tag::TableHead => style = style.bold(),
            Tag::Strikethrough => style = style.crossed_out(),
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => self.link = dest_url.to_string(),
            Tag::BlockQuote(_) => {
                self.end_line();
                self.leave_gap();
                style = self.theme.quote;
                let bar = Span::styled("▎ ", self.theme.border);
                self.indents.push((bar.clone(), bar));
            }
            Tag::List(start) => {
                self.end_line();
                self.lists.push(start);
            }
            Tag::Item => {
                let mark = match self.lists.last_mut() {
                    Some(Some(number)) => format!("{}. ", std::mem::replace(number, *number + 1)),
                    _ => "• ".into(),
                };
                let blank = " ".repeat(text::width(&mark));
                self.indents.push((Span::styled(mark, self.theme.accent), blank.into()));
            }
            Tag::CodeBlock(kind) => {
                self.end_line();
                let tag = if let CodeBlockKind::Fenced(tag) = &kind { &**tag } else { "" };
                self.code = Some((tag.split([' ', ',']).next().unwrap_or_default().into(), String::new()));
            }
            _ => {}
        }
        self.styles.push(self.style().patch(style));
    }

    fn close(&mut self, tag: TagEnd) {
        self.styles.pop();
        match tag {
            TagEnd::Paragraph | TagEnd::Heading(_) | TagEnd::HtmlBlock => self.end_block(),
            TagEnd::Item | TagEnd::BlockQuote(_) => {
                self.end_line();
                self.indents.pop();
            }
            TagEnd::List(_) => {
                self.lists.pop();
                self.wants_gap |= self.lists.is_empty();
            }
            TagEnd::Link | TagEnd::Image if !text::plain(&self.line).ends_with(&self.link) => {
                self.write(&format!(" ({})", self.link), self.theme.dim);
            }
            TagEnd::CodeBlock => self.end_code(),
            TagEnd::TableCell => {
                if self.table.is_empty() {
                    self.table.push(Vec::new());
                }
                let last = self.table.len() - 1;
                self.table[last].push(std::mem::take(&mut self.line));
            }
            TagEnd::TableHead | TagEnd::TableRow => self.table.push(Vec::new()),
            TagEnd::Table => self.end_table(),
            _ => {}
        }
    }

    fn style(&self) -> Style {
        self.styles.last().copied().unwrap_or_default()
    }

    fn write(&mut self, text: &str, style: Style) {
        self.line.push_span(Span::styled(text.replace(['\t', '\n'], " "), self.style().patch(style)));
    }

    fn leave_gap(&mut self) {
        if std::mem::take(&mut self.wants_gap) {
            self.rows.push(Line::default());
        }
    }

    fn push(&mut self, line: &Line, inset: &'static str) {
        self.leave_gap();
        let indents = self.indents.iter_mut().take(MAX_NESTING);
        let (mut first, mut rest): (Vec<_>, Vec<_>) =
            indents.map(|(next, later)| (std::mem::replace(next, later.clone()), later.clone())).unzip();
        first.push(inset.into());
        rest.push(inset.repeat(3).into());
        self.rows.extend(text::wrap(line, self.width, &first.into(), &rest.into()));
    }

    fn end_line(&mut self) {
        let line = std::mem::take(&mut self.line);
        if !line.spans.is_empty() {
            self.push(&line, "");
        }
    }

    fn end_block(&mut self) {
        self.end_line();
        self.wants_gap = true;
    }

    fn end_code(&mut self) {
        let (language, code) = self.code.take().unwrap_or_default();
        for line in highlight::snippet(&language, &code, self.theme) {
            self.push(&line.style(self.theme.code_block), " ");
        }
        self.wants_gap = true;
    }

    /// The widest columns give way until the table fits, and their cells wrap.
    fn end_table(&mut self) {
        let table = std::mem::take(&mut self.table);
        let count = table.first().map_or(0, Vec::len);
        let widest = |column| table.iter().filter_map(|row| row.get(column)).map(text::line_width).max();
        let widths: Vec<usize> = (0..count).filter_map(widest).collect();
        let room = self.width.saturating_sub(3 * count.saturating_sub(1));
        let fits = |cap: &usize| widths.iter().map(|width| width.min(cap)).sum::<usize>() <= room;
        let cap = (2..=room).rev().find(fits).unwrap_or(2);
        let widths: Vec<usize> = widths.iter().map(|&width| width.min(cap)).collect();
        let none = Line::default();
        for (at, row) in table.iter().enumerate() {
            let cells: Vec<_> =
                row.iter().zip(&widths).map(|(cell, &width)| text::wrap(cell, width, &none, &none)).collect();
            for part in 0..cells.iter().map(Vec::len).max().unwrap_or(0) {
                let mut line = Line::default();
                for (cell, width) in cells.iter().zip(&widths) {
                    let cell = cell.get(part).unwrap_or(&none);
                    line.spans.extend(cell.spans.iter().cloned());
                    line.push_span(" ".repeat(width.saturating_sub(text::line_width(cell))));
                    line.push_span(Span::styled(" │ ", self.theme.border));
                }
                line.spans.pop();
                self.push(&line, "");
            }
            if at == 0 {
                let rule = widths.iter().map(|&width| "─".repeat(width)).collect::<Vec<_>>().join("─┼─");
                self.push(&Span::styled(rule, self.theme.border).into(), "");
            }
        }
        self.wants_gap = true;
    }
}
