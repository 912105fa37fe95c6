//! A layout as the user has left it: resized, zoomed, with tabs raised and panes hidden.

use ratatui::layout::Rect;

use crate::config::ui::{Axis, Content, Layout, PaneId, Region};

/// From this many columns and rows of the terminal, a layout's `large` form is used.
const LARGE: (u16, u16) = (120, 36);
/// A resize leaves at least this many columns, or rows with the title.
const MIN_COLUMNS: u16 = 12;
const MIN_ROWS: u16 = 2;

pub struct Arrangement {
    layout: Layout,
    is_large: bool,
    area: Rect,
    pub focus: PaneId,
    pub zoomed: Option<PaneId>,
    hidden: Vec<PaneId>,
    /// Of the tabs in a slot, the latest here is in front.
    raised: Vec<PaneId>,
    pub slots: Vec<Slot>,
    pub dividers: Vec<Divider>,
}

#[derive(Clone)]
pub struct Slot {
    pub tabs: Vec<PaneId>,
    pub front: PaneId,
    /// With the title row.
    pub area: Rect,
    path: Vec<usize>,
}

/// The line between two neighbours: a column of its own, or the lower one's title row.
#[derive(Clone)]
pub struct Divider {
    pub area: Rect,
    pub axis: Axis,
    /// Of the split, and then the two neighbours' places in it.
    path: Vec<usize>,
    between: [usize; 2],
    /// Of each part of the split, and 0 for a hidden one.
    extents: Vec<u16>,
}

impl Slot {
    pub fn body(&self) -> Rect {
        Rect { y: self.area.y + 1, height: self.area.height.saturating_sub(1), ..self.area }
    }
}

impl Arrangement {
    pub fn new(layout: Layout) -> Self {
        Self {
            focus: layout.focus,
            layout,
            is_large: false,
            area: Rect::ZERO,
            zoomed: None,
            hidden: Vec::new(),
            raised: Vec::new(),
            slots: Vec::new(),
            dividers: Vec::new(),
        }
    }

    fn root(&mut self) -> &mut Region {
        if self.is_large { &mut self.layout.large } else { &mut self.layout.small }
    }

    pub fn fit(&mut self, area: Rect, terminal: Rect) {
        self.area = area;
        self.is_large = terminal.width >= LARGE.0 && terminal.height >= LARGE.1;
        self.raise(self.focus);
    }

    pub fn has(&mut self, pane: PaneId) -> bool {
        self.root().panes().contains(&pane)
    }

    pub fn slot_of(&self, pane: PaneId) -> Option<&Slot> {
        self.slots.iter().find(|slot| slot.front == pane)
    }

    /// Brings a pane into sight. One that the layout lacks becomes a tab of its first slot.
    pub fn raise(&mut self, pane: PaneId) {
        if pane != PaneId::Input {
            if !self.has(pane) {
                add_tab(self.root(), pane);
            }
            self.hidden.retain(|hidden| *hidden != pane);
            self.raised.retain(|raised| *raised != pane);
            self.raised.push(pane);
            self.zoomed = self.zoomed.filter(|zoomed| *zoomed == pane);
        }
        self.arrange();
    }

    /// Like `raise`, but leaves the user's zoom and the focused pane alone.
    pub fn offer(&mut self, pane: PaneId) {
        if self.zoomed.is_none() {
            self.raise(pane);
            self.raise(self.focus);
        }
    }

    /// False for the last pane in sight, which stays.
    pub fn hide(&mut self, pane: PaneId) -> bool {
        if self.root().panes().iter().all(|other| *other == pane || self.hidden.contains(other)) {
            return false;
        }
        self.hidden.push(pane);
        self.zoomed = None;
        self.arrange();
        true
    }

    fn arrange(&mut self) {
        self.slots.clear();
        self.dividers.clear();
        match self.zoomed {
            Some(pane) => {
                self.slots.push(Slot { tabs: vec![pane], front: pane, area: self.area, path: Vec::new() })
            }
            None => {
                let root = self.root().clone();
                self.place(&root, self.area, Vec::new());
            }
        }
    }

    fn place(&mut self, region: &Region, area: Rect, path: Vec<usize>) {
        let (axis, parts) = match &region.content {
            Content::Split(axis, parts) => (*axis, parts),
            Content::Panes(panes) => {
                let tabs: Vec<_> = panes.iter().copied().filter(|pane| !self.hidden.contains(pane)).collect();
                if let Some(&front) =
                    self.raised.iter().rev().find(|pane| tabs.contains(pane)).or(tabs.first())
                {
                    self.slots.push(Slot { tabs, front, area, path });
                }
                return;
            }
        };
        let is_shown = |part: &Region| part.panes().iter().any(|pane| !self.hidden.contains(pane));
        let sizes: Vec<u16> = parts.iter().map(|part| if is_shown(part) { part.size } else { 0 }).collect();
        let shown: Vec<usize> = (0..parts.len()).filter(|&at| sizes[at] > 0).collect();
        let (mut start, length, gap) = match axis {
            Axis::Rows => (area.y, area.height, 0),
            Axis::Columns => (area.x, area.width, 1),
        };
        let strip = |start: u16, length: u16| match axis {
            Axis::Rows => Rect::new(area.x, start, area.width, length).intersection(area),
            Axis::Columns => Rect::new(start, area.y, length, area.height).intersection(area),
        };
        let extents = share(length.saturating_sub(gap * (shown.len() as u16).saturating_sub(1)), &sizes);
        for (order, &at) in shown.iter().enumerate() {
            if order > 0 {
                let (between, extents) = ([shown[order - 1], at], extents.clone());
                self.dividers.push(Divider {
                    area: strip(start, 1),
                    axis,
                    path: path.clone(),
                    between,
                    extents,
                });
                start = start.saturating_add(gap);
            }
            self.place(&parts[at], strip(start, extents[at]), [&path[..], &[at]].concat());
            start = start.saturating_add(extents[at]);
        }
    }

    /// Moves the divider right or down.
    pub fn move_divider(&mut self, index: usize, cells: i16) {
        let Some(Divider { axis, path, between: [a, b], mut extents, .. }) =
            self.dividers.get(index).cloned()
        else {
            return;
        };
        let spare = |extent: u16| {
            extent.saturating_sub(if axis == Axis::Rows { MIN_ROWS } else { MIN_COLUMNS }) as i16
        };
        let cells = cells.max(-spare(extents[a])).min(spare(extents[b]));
        extents[a] = extents[a].saturating_add_signed(cells);
        extents[b] = extents[b].saturating_add_signed(-cells);
        let average = extents[a].midpoint(extents[b]).max(1);
        for (part, extent) in parts_at(self.root(), &path).iter_mut().zip(extents) {
            part.size = if extent == 0 { average } else { extent };
        }
        self.arrange();
    }

    /// Gives a pane cells from its nearest neighbour.
    pub fn grow(&mut self, pane: PaneId, axis: Axis, cells: i16) {
        let Some(slot) = self.slot_of(pane) else { return };
        let touches = |(index, divider): (usize, &Divider)| {
            let place = slot.path.strip_prefix(&divider.path[..])?.first()?;
            let is_before = divider.between.iter().position(|side| side == place)? == 0;
            (divider.axis == axis).then_some((divider.path.len(), is_before, index))
        };
        if let Some((_, is_before, index)) = self.dividers.iter().enumerate().filter_map(touches).max() {
            self.move_divider(index, if is_before { cells } else { -cells });
        }
    }
}

/// Splits `length` in proportion to `sizes`, with nothing lost to rounding.
fn share(length: u16, sizes: &[u16]) -> Vec<u16> {
    let total = sizes.iter().map(|&size| u64::from(size)).sum::<u64>().max(1);
    let edge = |size: u64| ((u64::from(length) * size + total / 2) / total) as u16;
    let extent = |before: &mut u64, &size: &u16| {
        let start = edge(*before);
        *before += u64::from(size);
        Some(edge(*before) - start)
    };
    sizes.iter().scan(0, extent).collect()
}

fn add_tab(region: &mut Region, pane: PaneId) {
    match &mut region.content {
        Content::Panes(panes) => panes.push(pane),
        Content::Split(_, parts) => add_tab(&mut parts[0], pane),
    }
}

fn parts_at<'a>(region: &'a mut Region, path: &[usize]) -> &'a mut [Region] {
    match (&mut region.content, path.split_first()) {
        (Content::Split(_, parts), Some((&at, rest))) => parts_at(&mut parts[at], rest),
        (Content::Split(_, parts), None) => parts,
        (Content::Panes(_), _) => &mut [],
    }
}
