//! Composes a frame: the panes, the input, the status and the hints, then whatever floats above them.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::Ide;
use crate::config::ui::{Axis, PaneId};
use crate::protocol::inspect::PaneCommand;
use crate::protocol::run::Level;
use crate::state::debug::Program;
use crate::ui::chrome::{activity, banner, frame, hints, status};
use crate::ui::cx::Cx;
use crate::ui::pane::{Hint, Mode};
use crate::ui::panes::input::Input;
use crate::ui::widgets::text;

const SMALLEST: (u16, u16) = (40, 10);

impl Ide {
    pub fn draw(&mut self, buf: &mut Buffer, cx: &mut Cx) {
        self.catch_up(cx);
        let screen = buf.area;
        buf.set_style(screen, cx.theme.text);
        self.buttons.clear();
        if screen.width < SMALLEST.0 || screen.height < SMALLEST.1 {
            let (cols, rows, quit) = (SMALLEST.0, SMALLEST.1, self.key_for("app.quit", cx));
            let message = format!("Too small. Enlarge the terminal to {cols}x{rows}, or quit with {quit}.");
            let lines = text::paragraph(&message, cx.theme.warning, "".into(), screen.width.into());
            return text::paint_rows(buf, screen, &lines);
        }
        let mut input_rows = 1;
        self.with(|input: &mut Input| input_rows = input.height(screen));
        let mut rest = screen;
        let [hints, status, input, rule] = [1, 1, input_rows, 1].map(|height| {
            rest.height -= height;
            Rect { y: rest.bottom(), height, ..screen }
        });
        let offer_rows = self.prompt.offer_rows(screen, cx).min(rest.height.saturating_sub(1));
        rest.height -= offer_rows;
        let offer = Rect { y: rest.bottom(), height: offer_rows, ..screen };
        self.layout.fit(rest, screen);
        self.draw_panes(buf, cx);
        let wants = std::mem::take(&mut cx.wants);
        if cx.is_live() && wants != self.wanted {
            self.wanted.clone_from(&wants);
            cx.pane_command(PaneCommand::Show(wants));
        }

        cx.focused = self.layout.focus == PaneId::Input;
        activity::draw(rule, buf, cx);
        self.draw_aside(rule, buf, cx);
        for divider in self.layout.dividers.iter().filter(|divider| divider.axis == Axis::Columns) {
            frame::divider(divider.area, buf, cx.theme.border);
        }
        self.draw_banner(rest, buf, cx);
        status::draw(status, buf, cx);
        self.input_area = if cx.is_live() { input } else { Rect::ZERO };
        match cx.playback.clone() {
            Some(playback) => self.draw_timeline(input, buf, &playback, cx),
            None => self.pane(PaneId::Input).draw(input, buf, cx),
        }
        self.draw_hints(hints, buf, cx);
        self.draw_floating(Rect { height: screen.height - 2, ..screen }, buf, cx);
        let has_draft = self.has_draft();
        match offer.is_empty() {
            true => self.prompt.draw(Rect { height: screen.height - 2, ..screen }, has_draft, buf, cx),
            false => self.prompt.draw_in(offer, has_draft, buf, cx),
        }
        self.settle(cx);
    }

    fn draw_panes(&mut self, buf: &mut Buffer, cx: &mut Cx) {
        for slot in self.layout.slots.clone().iter().filter(|slot| !slot.area.is_empty()) {
            cx.focused = slot.front == self.layout.focus;
            let is_zoomed = self.layout.zoomed.is_some();
            let news: Vec<_> = slot.tabs.iter().copied().filter(|&tab| self.pane(tab).has_news(cx)).collect();
            let pane = self.pane(slot.front);
            if slot.body().height > 0 && slot.body().width > 2 {
                pane.draw(slot.body(), buf, cx);
            }
            let note = match pane.view().map_or(0, |view| view.unread()) {
                0 if is_zoomed => "zoomed".into(),
                0 => String::new(),
                rows => format!("↓ {rows}"),
            };
            for (area, tab) in frame::title(slot, &pane.detail(cx), &note, &news, buf, cx) {
                self.buttons
                    .extend(cx.look.actions.find(&format!("show.{}", tab.name())).map(|show| (area, show)));
            }
        }
    }

    /// An error shows over the panes for as long as the answer pane cannot show it.
    fn draw_banner(&mut self, area: Rect, buf: &mut Buffer, cx: &mut Cx) {
        let is_in_sight = self.layout.slot_of(PaneId::Answer).is_some_and(|slot| slot.body().height > 1);
        if is_in_sight && self.pane(PaneId::Answer).view().is_some_and(|view| view.unread() == 0) {
            self.seen = cx.state.seq;
        } else if let Some((level, text)) =
            cx.state.transcript.trouble_after(self.seen.max(cx.state.debug.seek_seq))
        {
            let effect = if cx.is_live() && cx.state.transcript.is_busy() { "interrupts" } else { "closes" };
            let footer = format!("{} {effect}", self.key_for("agent.interrupt", cx));
            banner::draw(area, level, text, &footer, buf, cx);
        }
    }

    fn hints(&mut self, cx: &Cx) -> Vec<Hint> {
        let mut hints = Vec::new();
        match &cx.playback {
            Some(playback) => hints.extend(super::time_travel::hints(playback)),
            None if cx.state.transcript.is_busy() => hints.push(("agent.interrupt", "interrupt")),
            None if matches!(cx.state.debug.program, Program::Running) => {
                hints.push(("app.interrupt", "pause"))
            }
            None => {}
        }
        if cx.state.debug.visit.is_some() {
            hints.push(("trail.return", "your stop"));
        } else if self.layout.slot_of(PaneId::Trail).is_none() && self.pane(PaneId::Trail).has_news(cx) {
            hints.push(("trail.open", "trail"));
        }
        let pane = self.focused();
        let is_terminal = pane.mode(cx) == Mode::Terminal;
        hints.extend(is_terminal.then_some(("focus.next", "next pane")));
        hints.extend(pane.view().and_then(|view| view.search()).map(|_| ("view.next_match", "next match")));
        hints.extend(pane.hints(cx));
        hints.extend((pane.mode(cx) == Mode::View).then_some(("focus.next", "next pane")));
        hints.extend([("app.palette", "commands"), ("app.quit", "quit")]);
        let runs = |name: &str| {
            ["debug.", "agent.", "source.toggle", "break.", "value.", "trail.return"]
                .iter()
                .any(|group| name.starts_with(group))
        };
        hints.retain(|(name, _)| cx.is_live() || !runs(name));
        hints
    }

    fn draw_hints(&mut self, area: Rect, buf: &mut Buffer, cx: &mut Cx) {
        if let Some((level, message)) = &self.flash {
            let style = if *level == Level::Info { cx.theme.accent } else { cx.theme.warning };
            hints::message(area, message, style, buf, cx);
        } else if !self.is_modal(cx) {
            let (wanted, bindings) = (self.hints(cx), self.bindings(cx));
            self.buttons.extend(hints::draw(area, &wanted, &bindings, &self.layout_name, buf, cx));
        }
    }

    fn draw_floating(&mut self, area: Rect, buf: &mut Buffer, cx: &mut Cx) {
        if !self.pending.is_empty() {
            let mut bindings = self.bindings(cx);
            bindings.retain(|binding| binding.keys.starts_with(&self.pending));
            hints::continuations(area, &self.pending, &bindings, buf, cx);
            cx.cursor = None;
        }
        cx.focused = true;
        for layer in &mut self.layers {
            cx.cursor = None;
            layer.draw(area, buf, cx);
        }
    }
}
