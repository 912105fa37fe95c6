//! Self time as area: by library, and then by function.

use std::collections::BTreeMap;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::text::Line;

use super::explorer::Explorer;
use super::facet::{Direction, Facet};
use super::{paint, words};
use crate::profile::picture::heatmap;
use crate::profile::symbol::fit;
use crate::profile::treemap::{Tile, squarify};
use crate::profile::{Cost, FunctionId, colour};
use crate::text::plural;
use crate::ui::cx::Cx;
use crate::ui::pane::Hint;
use crate::ui::widgets::text;

/// Functions with fewer cells share one tile.
const FEWEST_CELLS: f64 = 6.0;
/// A cell is about twice as high as it is wide.
const CELL_ASPECT: f64 = 2.0;

#[derive(Default)]
pub struct Treemap {
    /// What the layout was made for.
    laid_out: Option<(u64, Option<String>, Rect)>,
    headers: Vec<(Rect, String)>,
    patches: Vec<Patch>,
}

struct Patch {
    area: Rect,
    /// Several when each is too small, the largest first.
    functions: Vec<FunctionId>,
    own: Cost,
}

fn split(area: Rect, sizes: impl Iterator<Item = f64>) -> Vec<Rect> {
    let room =
        Tile { width: area.width.into(), height: f64::from(area.height) * CELL_ASPECT, ..Tile::default() };
    let in_cells = |tile: Tile| {
        let snapped = Tile { y: tile.y / CELL_ASPECT, height: tile.height / CELL_ASPECT, ..tile }.snapped();
        let [x, y, width, height] = snapped.map(|cells| cells as u16);
        Rect::new(area.x + x, area.y + y, width, height).intersection(area)
    };
    squarify(&sizes.collect::<Vec<_>>(), room).into_iter().map(in_cells).collect()
}

impl Treemap {
    fn lay_out(&mut self, area: Rect, explorer: &Explorer) {
        let wanted = (explorer.revision, explorer.library.clone(), area);
        if self.laid_out.replace(wanted.clone()) == Some(wanted) {
            return;
        }
        let mut libraries = BTreeMap::<&str, Vec<_>>::new();
        for row in heatmap::shown(&explorer.rows, usize::MAX) {
            libraries.entry(explorer.profile.function(row.function).library_name()).or_default().push(row);
        }
        libraries.retain(|name, _| explorer.library.as_ref().is_none_or(|zoomed| zoomed == name));
        let extent = |cost: Cost| cost.extent(explorer.whole());
        let mut libraries: Vec<_> = libraries
            .into_iter()
            .map(|(name, rows)| (name, rows.iter().map(|row| row.own).sum(), rows))
            .collect();
        libraries.sort_by(|a, b| extent(b.1).total_cmp(&extent(a.1)));

        (self.headers, self.patches) = Default::default();
        for ((name, cost, rows), mut room) in
            libraries.iter().zip(split(area, libraries.iter().map(|it| extent(it.1))))
        {
            if room.height >= 2 && room.width > 4 && !(name.is_empty() && libraries.len() == 1) {
                let (name, share) =
                    (if name.is_empty() { "unknown" } else { name }, words::share(*cost, explorer));
                self.headers.push((Rect { height: 1, ..room }, format!("{} {share}", text::one_line(name))));
                room = Rect { y: room.y + 1, height: room.height - 1, ..room };
            }
            let cells = f64::from(room.area()) / extent(*cost);
            let (large, small) =
                rows.split_at(rows.partition_point(|row| extent(row.own) * cells >= FEWEST_CELLS));
            let groups: Vec<_> = large.chunks(1).chain([small]).filter(|group| !group.is_empty()).collect();
            let costs: Vec<Cost> = groups.iter().map(|group| group.iter().map(|row| row.own).sum()).collect();
            for ((group, &own), area) in
                groups.iter().zip(&costs).zip(split(room, costs.iter().map(|&it| extent(it))))
            {
                self.patches.push(Patch {
                    area,
                    functions: group.iter().map(|row| row.function).collect(),
                    own,
                });
            }
        }
        self.patches.retain(|patch| !patch.area.is_empty());
    }

    fn selected(&self, explorer: &Explorer) -> Option<&Patch> {
        self.patches.iter().find(|patch| patch.functions.contains(&explorer.function()))
    }

    /// To the nearest tile on that side.
    pub fn step(&mut self, direction: Direction, explorer: &mut Explorer) {
        let distance = |from: Rect, to: Rect| {
            let (gap, [start, end], at) = match direction {
                Direction::Left => (from.x.checked_sub(to.right())?, [to.y, to.bottom()], from.y),
                Direction::Right => (to.x.checked_sub(from.right())?, [to.y, to.bottom()], from.y),
                Direction::Up => (from.y.checked_sub(to.bottom())?, [to.x, to.right()], from.x),
                Direction::Down => (to.y.checked_sub(from.bottom())?, [to.x, to.right()], from.x),
            };
            Some(2 * gap + at.abs_diff(at.clamp(start, end - 1)))
        };
        let next = match self.selected(explorer) {
            Some(from) => {
                let candidates =
                    self.patches.iter().filter_map(|to| Some((distance(from.area, to.area)?, to)));
                candidates.min_by_key(|(distance, _)| *distance).map(|(_, patch)| patch)
            }
            None => self.patches.first(),
        };
        if let Some(patch) = next {
            explorer.select_function(patch.functions[0]);
        }
    }

    pub fn zoom_in(explorer: &mut Explorer) {
        let has_tile = explorer.row().is_some_and(|row| !row.own.is_zero());
        explorer.library =
            has_tile.then(|| explorer.profile.function(explorer.function()).library_name().into());
    }

    fn draw_patch(patch: &Patch, peak: f64, explorer: &Explorer, buf: &mut Buffer, cx: &Cx) {
        let (Patch { area, functions, own }, whole) = (patch, explorer.whole());
        let is_selected = functions.contains(&explorer.function());
        let (name, rgb) = match (&functions[..], &explorer.baseline) {
            ([only], Some(_)) => (words::name(*only, explorer), colour::change(own.change(whole), peak)),
            ([only], None) => (words::name(*only, explorer), colour::heat(own.share(whole) / peak)),
            (several, _) => (plural(several.len() as u64, "other"), colour::REST),
        };
        let telling = functions.iter().copied().find(|&it| explorer.is_match(it)).unwrap_or(functions[0]);
        let room = usize::from(area.width) - 1;
        let share = Some(words::share(*own, explorer)).filter(|share| text::width(share) <= room);
        let mut labels = [(room >= 3).then(|| fit(&name, room, "…")), share].into_iter().flatten();
        for row in area.rows() {
            // Only the first row shows the selection, so that the tile keeps its colour.
            let is_marked = is_selected && row.y == area.y;
            let style = paint::block(rgb, telling, is_marked, explorer, cx).not_underlined();
            let edge = if is_marked { paint::SELECTED } else { "▏" };
            // The underline is the tile's lower edge.
            buf.set_style(row, if row.bottom() == area.bottom() { style.underlined() } else { style });
            text::paint(buf, row, &Line::from([edge, &labels.next().unwrap_or_default()].concat()));
        }
    }
}

impl Facet for Treemap {
    fn draw(&mut self, explorer: &mut Explorer, area: Rect, buf: &mut Buffer, cx: &mut Cx) {
        let costs =
            explorer.row().map(|row| vec![("self", row.own), ("total", row.total)]).unwrap_or_default();
        let room = paint::frame(area, &words::selection(&costs, area.width, explorer, cx), explorer, buf, cx);
        self.lay_out(room, explorer);
        let level = |own: Cost| own.change(explorer.whole()).abs();
        let peak = self
            .patches
            .iter()
            .filter(|it| it.functions.len() == 1)
            .map(|it| level(it.own))
            .fold(0.0, f64::max);
        for (area, label) in &self.headers {
            let label = text::fit(&format!("▏{label}"), area.width.into());
            text::paint(buf, *area, &Line::styled(label, cx.theme.title));
        }
        for patch in &self.patches {
            Self::draw_patch(patch, peak, explorer, buf, cx);
        }
    }

    /// A click selects, and a second one zooms to the library, or out again.
    fn press(&mut self, explorer: &mut Explorer, at: Position) {
        match self.patches.iter().find(|patch| patch.area.contains(at)) {
            Some(patch) if !patch.functions.contains(&explorer.function()) => {
                explorer.select_function(patch.functions[0])
            }
            Some(_) if explorer.library.take().is_none() => Self::zoom_in(explorer),
            _ => {}
        }
    }

    fn hints(&self, explorer: &Explorer) -> Vec<Hint> {
        let zoom = if explorer.library.is_some() {
            ("profile.zoom_out", "zoom out")
        } else {
            ("profile.zoom_in", "library")
        };
        let rest = [
            ("agent.ask_about", "ask"),
            ("profile.picture", "picture"),
            ("profile.thread", "thread"),
            ("pane.next_tab", "next view"),
        ];
        [&[("view.activate", "source"), zoom, ("profile.search", "search")], &rest[..]].concat()
    }
}
