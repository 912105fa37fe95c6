//! Moves the focus, and zooms, resizes and hides panes.

use ratatui::layout::Rect;

use super::Ide;
use crate::config::ui::{Axis, PaneId};
use crate::ui::actions::{Action, action};
use crate::ui::cx::{Cx, Workspace};
use crate::ui::layers::picker::{Item, Picker};
use crate::ui::layout::Arrangement;
use crate::ui::panes;

const COLUMNS: i16 = 4;
const ROWS: i16 = 2;

pub const ACTIONS: &[Action<Ide>] = &[
    action("focus.next", "Next pane", |ide, cx| ide.cycle_focus(1, cx)),
    action("focus.previous", "Previous pane", |ide, cx| ide.cycle_focus(-1, cx)),
    action("focus.left", "Pane to the left", |ide, _| ide.move_focus(-1, 0)),
    action("focus.right", "Pane to the right", |ide, _| ide.move_focus(1, 0)),
    action("focus.up", "Pane above", |ide, _| ide.move_focus(0, -1)),
    action("focus.down", "Pane below", |ide, _| ide.move_focus(0, 1)),
    action("pane.next_tab", "Next tab", |ide, _| ide.cycle_tab(1)),
    action("pane.previous_tab", "Previous tab", |ide, _| ide.cycle_tab(-1)),
    action("pane.pick", "Show a pane…", |_, cx| {
        let items = PaneId::ALL.iter().map(|&id| Item::new(panes::kind(id).title, id));
        cx.open(Picker::new("Panes", items.collect(), |ide, _, id| ide.focus(id)));
    }),
    action("pane.zoom", "Zoom in or out", |ide, _| {
        let pane = ide.subject();
        ide.layout.zoomed = ide.layout.zoomed.is_none().then_some(pane);
        ide.layout.raise(pane);
    }),
    action("pane.hide", "Hide the pane", Ide::hide),
    action("pane.wider", "Wider", |ide, _| ide.layout.grow(ide.subject(), Axis::Columns, COLUMNS)),
    action("pane.narrower", "Narrower", |ide, _| ide.layout.grow(ide.subject(), Axis::Columns, -COLUMNS)),
    action("pane.taller", "Taller", |ide, _| ide.layout.grow(ide.subject(), Axis::Rows, ROWS)),
    action("pane.shorter", "Shorter", |ide, _| ide.layout.grow(ide.subject(), Axis::Rows, -ROWS)),
    action("pane.reset", "Reset the layout", |ide, cx| {
        if let Some(layout) = cx.look.layouts.get(&ide.layout_name) {
            ide.layout = Arrangement::new(layout.clone());
        }
    }),
];

fn cycled(ring: &[PaneId], from: PaneId, step: isize) -> PaneId {
    let at = ring.iter().position(|pane| *pane == from);
    at.map_or(from, |at| ring[(at as isize + step).rem_euclid(ring.len() as isize) as usize])
}

impl Ide {
    fn cycle_focus(&mut self, step: isize, cx: &Cx) {
        let panes = self.layout.slots.iter().map(|slot| slot.front);
        let ring: Vec<_> = panes.chain(cx.is_live().then_some(PaneId::Input)).collect();
        self.focus(cycled(&ring, self.layout.focus, step));
    }

    fn cycle_tab(&mut self, step: isize) {
        if let Some(slot) = self.layout.slot_of(self.subject()) {
            self.focus(cycled(&slot.tabs, slot.front, step));
        }
    }

    /// Goes to the pane just across that edge.
    fn move_focus(&mut self, right: i32, down: i32) {
        let slots = self.layout.slots.iter().map(|slot| (slot.front, slot.area));
        let areas: Vec<_> = slots.chain([(PaneId::Input, self.input_area)]).collect();
        let Some(&(_, from)) = areas.iter().find(|(pane, _)| *pane == self.layout.focus) else { return };
        let distance = |to: Rect| {
            let beside = to.y < from.bottom() && from.y < to.bottom();
            let stacked = to.x < from.right() && from.x < to.right();
            match (right, down) {
                (1, _) if beside => to.x.checked_sub(from.right()),
                (-1, _) if beside => from.x.checked_sub(to.right()),
                (_, 1) if stacked => to.y.checked_sub(from.bottom()),
                (_, -1) if stacked => from.y.checked_sub(to.bottom()),
                _ => None,
            }
        };
        let across = areas.iter().filter_map(|&(pane, area)| Some((distance(area)?, pane)));
        if let Some((_, pane)) = across.min_by_key(|(distance, _)| *distance) {
            self.focus(pane);
        }
    }

    fn hide(&mut self, cx: &mut Cx) {
        let pane = self.subject();
        let tabs = self.layout.slot_of(pane).map(|slot| slot.tabs.clone()).unwrap_or_default();
        if !self.layout.hide(pane) {
            return cx.warn("The last pane cannot be hidden.");
        }
        if self.layout.focus == pane {
            let heir = tabs.iter().find_map(|&tab| self.layout.slot_of(tab)).or(self.layout.slots.first());
            self.layout.focus = heir.map_or(PaneId::Input, |slot| slot.front);
        }
        let key = self.key_for("pane.pick", cx);
        cx.inform(format!("{} is hidden. {key} brings it back.", panes::kind(pane).title));
    }
}
