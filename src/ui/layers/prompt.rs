//! The oldest open prompt of the run: an approval, a host key, a password, a download.
//!
//! It can appear under the fingers of someone who is typing. So a key answers only after a pause, and never
//! while the input holds a draft. The leader and then the key always answers.

use std::time::{Duration, Instant};

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::{Navigation, field_row, footer};
use crate::protocol::command::Command;
use crate::protocol::prompt::{Choice, Input, Prompt, PromptId, Reply};
use crate::ui::chrome::frame;
use crate::ui::cx::Cx;
use crate::ui::look::key::Key;
use crate::ui::widgets::field::Field;
use crate::ui::widgets::text;
use crate::ui::widgets::view::View;

/// Nobody reads a prompt and answers it sooner.
const REACTION: Duration = Duration::from_millis(400);
/// Keys closer together than this are one run of typing.
const PAUSE: Duration = Duration::from_secs(1);
/// The border, the title, a line of the detail and the choices.
const LEAST_OFFER_ROWS: u16 = 5;

/// A choice: its place among the others, its label and its key.
type Button = (Position, Line<'static>, char);

#[derive(Default)]
pub struct PromptBox {
    open: Option<Open>,
    /// Of the last key that was not meant for a prompt.
    last_stray: Option<Instant>,
}

struct Open {
    id: PromptId,
    prompt: Prompt,
    since: Instant,
    field: Field,
    /// The title and the detail, wrapped to this width.
    lines: (u16, Vec<Line<'static>>),
    view: View,
    buttons: Vec<(Rect, char)>,
    /// The leader was pressed, or typing into the field has begun.
    is_deliberate: bool,
    has_refused_a_key: bool,
    is_answered: bool,
}

impl Open {
    fn reply(&mut self, reply: Reply, cx: &mut Cx) {
        if !std::mem::replace(&mut self.is_answered, true) {
            cx.send(Command::Reply { id: self.id, reply });
        }
    }

    /// Wraps the text to a box of `width`, and gives the rows that the box needs.
    fn height(&mut self, width: u16, cx: &Cx) -> u16 {
        if self.lines.0 != width {
            self.lines = (width, body(&self.prompt, usize::from(width) - 4, cx));
        }
        self.lines.1.len().min(999) as u16 + self.gap() + answer_rows(&self.choices(width, cx)) + 2
    }

    /// The empty rows above the answer.
    fn gap(&self) -> u16 {
        u16::from(!self.prompt.is_offer)
    }

    fn choices(&self, width: u16, cx: &Cx) -> Vec<Button> {
        match &self.prompt.input {
            Input::Choices(choices) => choice_rows(choices, width - 4, cx),
            Input::Text | Input::Secret => Vec::new(),
        }
    }

    fn takes_text(&self) -> bool {
        !matches!(self.prompt.input, Input::Choices(_))
    }

    fn footer(&self, has_draft: bool, cx: &Cx) -> String {
        let unseen = self.view.len() - self.view.visible().end;
        let more = if unseen > 0 { format!("↓ {unseen} more · ") } else { String::new() };
        let leader = cx.look.keymap.leader;
        match (self.takes_text(), self.is_deliberate) {
            (false, true) => format!("{more}{leader} …"),
            (false, false) if has_draft || self.has_refused_a_key => {
                format!("{more}while you type, {leader} and then the key answers")
            }
            (true, false) if self.has_refused_a_key => {
                format!("{more}you were typing: pause, or press {leader}, then answer")
            }
            _ => format!("{more}{}", footer(&[("dialog.cancel", "dismiss")], cx)),
        }
    }
}

impl PromptBox {
    pub fn catch_up(&mut self, cx: &Cx) {
        let oldest = cx.state.run.prompts.first();
        if self.open.as_ref().map(|open| open.id) != oldest.map(|(id, _)| *id) {
            self.open = oldest.map(|(id, prompt)| Open {
                id: *id,
                prompt: prompt.clone(),
                since: cx.now,
                field: if prompt.input == Input::Secret { Field::secret() } else { Field::default() },
                lines: Default::default(),
                view: View::default(),
                buttons: Vec::new(),
                is_deliberate: false,
                has_refused_a_key: false,
                is_answered: false,
            });
        }
    }

    /// A replay shows a prompt, and leaves the keys to the panes.
    pub fn takes_keys(&self, cx: &Cx) -> bool {
        self.open.is_some() && cx.is_live()
    }

    /// Whether it has been open too short a time to be read.
    pub fn is_new(&self, cx: &Cx) -> bool {
        self.open.as_ref().is_some_and(|open| cx.now.saturating_duration_since(open.since) < REACTION)
    }

    pub fn note_key(&mut self, cx: &Cx) {
        self.last_stray = Some(cx.now);
    }

    /// False for a stray key that may go on to the input.
    pub fn key(&mut self, key: Key, has_draft: bool, cx: &mut Cx) -> bool {
        let is_typing = self.last_stray.is_some_and(|last| cx.now.saturating_duration_since(last) < PAUSE);
        let is_new = self.is_new(cx);
        let Some(open) = &mut self.open else { return false };
        if key == cx.look.keymap.leader {
            open.is_deliberate = true;
            return true;
        }
        let Input::Choices(choices) = &open.prompt.input else {
            // This may be a password, so no key of it goes on to the input. Enter is what answers.
            open.is_deliberate |= !is_typing;
            match open.is_deliberate {
                true => open.field.key(key),
                false => (open.has_refused_a_key, self.last_stray) = (true, Some(cx.now)),
            }
            return true;
        };
        let is_meant = std::mem::take(&mut open.is_deliberate) || !(is_new || is_typing || has_draft);
        let choice = key.text().filter(|key| is_meant && choices.iter().any(|choice| choice.key == *key));
        match choice {
            Some(choice) => open.reply(Reply::Chose(choice), cx),
            None => (open.has_refused_a_key, self.last_stray) = (true, Some(cx.now)),
        }
        choice.is_some()
    }

    pub fn navigate(&mut self, navigation: Navigation, cx: &mut Cx) {
        let Some(open) = &mut self.open else { return };
        match navigation {
            Navigation::Move(rows) => open.view.scroll_by(rows),
            Navigation::Page(pages) => open.view.page(2 * pages),
            Navigation::Cancel => open.reply(Reply::Dismissed, cx),
            Navigation::Accept if open.is_deliberate && open.takes_text() => {
                open.reply(Reply::Typed(open.field.text()), cx)
            }
            Navigation::Accept => (open.has_refused_a_key, self.last_stray) = (true, Some(cx.now)),
        }
    }

    pub fn paste(&mut self, text: &str, cx: &mut Cx) {
        if let Some(open) = self.open.as_mut().filter(|open| open.takes_text()) {
            open.is_deliberate = true;
            open.field.paste(text, cx);
        }
    }

    pub fn click(&mut self, at: Position, cx: &mut Cx) {
        if !self.is_new(cx)
            && let Some(open) = &mut self.open
            && let Some(&(_, choice)) = open.buttons.iter().find(|(area, _)| area.contains(at))
        {
            open.reply(Reply::Chose(choice), cx);
        }
    }

    /// The rows that an offer takes from the panes: a quarter of the screen at most, where that is enough to read it.
    pub fn offer_rows(&mut self, screen: Rect, cx: &Cx) -> u16 {
        let Some(open) = self.open.as_mut().filter(|open| open.prompt.is_offer) else { return 0 };
        open.height(screen.width, cx).min((screen.height / 4).max(LEAST_OFFER_ROWS))
    }

    /// Over the panes in `area`.
    pub fn draw(&mut self, area: Rect, has_draft: bool, buf: &mut Buffer, cx: &mut Cx) {
        let Some(open) = &mut self.open else { return };
        let width = (area.width * 2 / 3).clamp(76, 120).min(area.width);
        // Two rows stay clear, so that a draft in the input is still in sight.
        let area = Rect { height: area.height - 2, ..area };
        let middle = frame::centered(area, width, open.height(width, cx));
        // At the top, since what led to the question is at the bottom of the panes.
        self.draw_in(Rect { y: area.y, ..middle }, has_draft, buf, cx);
    }

    pub fn draw_in(&mut self, area: Rect, has_draft: bool, buf: &mut Buffer, cx: &mut Cx) {
        let Some(open) = &mut self.open else { return };
        cx.cursor = None;
        let (choices, gap) = (open.choices(area.width, cx), open.gap());
        let answer_rows = answer_rows(&choices);
        let text_rows = area.height.saturating_sub(answer_rows + gap + 2);
        let text_area = Rect::new(area.x + 2, area.y + 1, area.width - 4, text_rows);
        let lines = &open.lines.1;
        open.view.place(text_area, lines.len());
        let inside = frame::popup(
            area,
            "Your answer is needed",
            &open.footer(has_draft, cx),
            cx.theme.warning,
            buf,
            cx,
        );
        cx.focused = false;
        open.view.draw(text_area, buf, cx, lines.len(), |row| lines[row].clone().into());

        let below = Rect { y: text_area.bottom() + gap, height: answer_rows, ..inside }.intersection(inside);
        if open.takes_text() {
            cx.focused = cx.is_live();
            field_row(below, &mut open.field, buf, cx);
        }
        open.buttons.clear();
        for (at, line, key) in choices {
            let button = Rect::new(below.x + at.x, below.y + at.y, text::line_width(&line) as u16, 1)
                .intersection(below);
            text::paint(buf, button, &line);
            open.buttons.push((button, key));
        }
    }
}

/// The title is wrapped too, since all that is at stake must be in sight. A diff is coloured.
fn body(prompt: &Prompt, width: usize, cx: &Cx) -> Vec<Line<'static>> {
    // A prompt from a recording has not been through `Prompt::new`.
    let [title, detail] = [&prompt.title, &prompt.detail].map(|text| text.replace('\x1b', "␛"));
    let mut lines = text::paragraph(&title, cx.theme.title, "".into(), width);
    let is_diff = detail.lines().any(|line| line.starts_with("@@"));
    for (at, line) in text::clean_lines(&detail).into_iter().enumerate() {
        let style = match line.bytes().next().filter(|_| is_diff) {
            Some(b'+') => cx.theme.added,
            Some(b'-') => cx.theme.removed,
            Some(b'@') => cx.theme.accent,
            _ => Style::new(),
        };
        lines.extend((at == 0 && !prompt.is_offer).then(Line::default));
        lines.extend(text::wrap(&Span::styled(line, style).into(), width, &Line::default(), &"  ".into()));
    }
    lines
}

fn answer_rows(choices: &[Button]) -> u16 {
    choices.last().map_or(1, |(at, ..)| at.y + 1)
}

/// The choices, flowed into rows of `width`.
fn choice_rows(choices: &[Choice], width: u16, cx: &Cx) -> Vec<Button> {
    let mut next = Position::ORIGIN;
    let place = |choice: &Choice| {
        let label = text::fit(&text::one_line(&choice.label), usize::from(width) - 5);
        let line = Line::from(vec![
            Span::styled(format!("[{}]", choice.key), cx.theme.key),
            format!(" {label}").into(),
        ]);
        let length = text::line_width(&line) as u16;
        let at = if next.x + length > width { Position::new(0, next.y + 1) } else { next };
        next = Position::new(at.x + length + 3, at.y);
        (at, line, choice.key)
    };
    choices.iter().take(26).map(place).collect()
}
