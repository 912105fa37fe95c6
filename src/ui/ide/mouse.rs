//! The mouse focuses, scrolls, selects, resizes and clicks.

use crossterm::event::{MouseButton, MouseEvent, MouseEventKind};
use ratatui::layout::Position;

use super::{Drag, Ide};
use crate::config::ui::{Axis, PaneId};
use crate::ui::cx::{Cx, Workspace};
use crate::ui::layers::{Navigation, Outcome};

const WHEEL_ROWS: isize = 3;

impl Ide {
    pub(super) fn mouse(&mut self, event: MouseEvent, cx: &mut Cx) {
        let at = Position::new(event.column, event.row);
        if self.is_modal(cx) {
            return self.modal_mouse(event.kind, at, cx);
        }
        if self.scrub(event.kind, at, cx) {
            return;
        }
        match event.kind {
            MouseEventKind::Down(MouseButton::Left) => self.press(at, cx),
            MouseEventKind::Drag(MouseButton::Left) => self.drag_to(at, cx),
            MouseEventKind::Up(MouseButton::Left) => self.release(cx),
            MouseEventKind::ScrollUp => self.wheel(at, -WHEEL_ROWS, 0, cx),
            MouseEventKind::ScrollDown => self.wheel(at, WHEEL_ROWS, 0, cx),
            MouseEventKind::ScrollLeft => self.wheel(at, 0, -WHEEL_ROWS, cx),
            MouseEventKind::ScrollRight => self.wheel(at, 0, WHEEL_ROWS, cx),
            _ => {}
        }
        let is_held =
            matches!(event.kind, MouseEventKind::Drag(_) | MouseEventKind::Up(_) | MouseEventKind::Moved);
        if let Some(slot) = self.layout.slots.iter().find(|slot| !is_held && slot.body().contains(at)) {
            self.pane(slot.front).mouse(event, cx);
        }
    }

    fn modal_mouse(&mut self, kind: MouseEventKind, at: Position, cx: &mut Cx) {
        match kind {
            MouseEventKind::ScrollUp => self.navigate(Navigation::Move(-WHEEL_ROWS), cx),
            MouseEventKind::ScrollDown => self.navigate(Navigation::Move(WHEEL_ROWS), cx),
            MouseEventKind::Down(MouseButton::Left) if self.prompt.takes_keys(cx) => {
                self.prompt.click(at, cx)
            }
            MouseEventKind::Down(MouseButton::Left) => {
                self.layers.pop_if(|layer| layer.click(at, cx) == Outcome::Close);
            }
            _ => {}
        }
    }

    fn pane_at(&self, at: Position) -> Option<PaneId> {
        let slot = self.layout.slots.iter().find(|slot| slot.area.contains(at));
        slot.map(|slot| slot.front).or(self.input_area.contains(at).then_some(PaneId::Input))
    }

    fn wheel(&mut self, at: Position, rows: isize, columns: isize, cx: &mut Cx) {
        let Some(id) = self.pane_at(at) else { return };
        let pane = self.pane(id);
        if rows < 0 {
            pane.begin_reading(cx);
        }
        if let Some(view) = pane.view() {
            view.scroll_by(rows);
            view.scroll_sideways(columns);
        }
    }

    fn press(&mut self, at: Position, cx: &mut Cx) {
        (self.flash, self.drag) = (None, None);
        self.pending.clear();
        if let Some(&(_, action)) = self.buttons.iter().find(|(area, _)| area.contains(at)) {
            return self.perform(action, cx);
        }
        let divider = self.layout.dividers.iter().rposition(|divider| divider.area.contains(at));
        if let Some(id) = self.pane_at(at) {
            self.focus(id);
            self.drag = Some(Drag::Pressed(id, at));
        }
        self.drag = divider.map(Drag::Divider).or(self.drag);
    }

    fn drag_to(&mut self, at: Position, cx: &mut Cx) {
        if let Some(Drag::Pressed(id, from)) = self.drag {
            self.pane(id).begin_reading(cx);
            self.drag =
                self.pane(id).view().and_then(|view| view.hit(from)).map(|hit| Drag::Selecting(id, hit));
        }
        match self.drag {
            Some(Drag::Selecting(id, from)) => {
                if let Some(view) = self.pane(id).view() {
                    view.drag(from, at);
                }
            }
            Some(Drag::Divider(index)) => {
                let cells = self.layout.dividers.get(index).map_or(0, |divider| match divider.axis {
                    Axis::Rows => at.y.wrapping_sub(divider.area.y),
                    Axis::Columns => at.x.wrapping_sub(divider.area.x),
                });
                self.layout.move_divider(index, cells as i16);
            }
            Some(Drag::Pressed(..)) | None => {}
        }
    }

    fn release(&mut self, cx: &mut Cx) {
        match self.drag.take() {
            Some(Drag::Pressed(id, at)) => {
                let pane = self.pane(id);
                let Some(view) = pane.view() else { return };
                view.clear_selection();
                if let Some(hit) = view.hit(at) {
                    view.move_to(hit.row);
                    pane.click(hit, cx);
                }
            }
            Some(Drag::Selecting(..)) => self.copy(cx),
            Some(Drag::Divider(_)) | None => {}
        }
    }
}
