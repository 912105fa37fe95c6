//! A stream of blocks, such as the entries of the transcript. A block is laid out again only when it
//! changes, and the rows that the user is reading keep their place.

use std::collections::HashMap;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Line;

use super::text;
use super::view::View;
use crate::protocol::event::Seq;
use crate::ui::cx::Cx;

/// When a long stream is new, its first frame has only this many of its last blocks. The next has all.
const FIRST_BLOCKS: usize = 200;

/// What a block's rows depend on, besides the width and the theme.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Stamp {
    /// Its identity.
    pub id: Seq,
    pub changed: Seq,
    /// View state, such as whether it is folded.
    pub variant: u8,
}

struct Block {
    stamp: Stamp,
    first_row: usize,
    lines: Vec<Line<'static>>,
}

pub struct Document {
    pub view: View,
    blocks: Vec<Block>,
    laid_out_for: (usize, String),
}

impl Default for Document {
    fn default() -> Self {
        Self { view: View::stream(), blocks: Vec::new(), laid_out_for: Default::default() }
    }
}

impl Document {
    /// `lay_out` gets an item and the width.
    pub fn update<T>(
        &mut self,
        area: Rect,
        cx: &Cx,
        items: impl Iterator<Item = (Stamp, T)>,
        mut lay_out: impl FnMut(T, usize) -> Vec<Line<'static>>,
    ) {
        let width = usize::from(area.width);
        let is_alike = self.laid_out_for.0 == width && self.laid_out_for.1 == cx.theme.name;
        self.laid_out_for = (width, cx.theme.name.clone());
        let old_starts: Vec<_> = self.blocks.iter().map(|block| (block.first_row, block.stamp.id)).collect();
        let mut old: HashMap<_, _> = self.blocks.drain(..).map(|block| (block.stamp.id, block)).collect();
        let items = Vec::from_iter(items);
        let is_new = items.last().is_some_and(|(stamp, _)| !old.contains_key(&stamp.id))
            && items.get(items.len() / 2).is_some_and(|(stamp, _)| !old.contains_key(&stamp.id));
        let later =
            if is_new && self.view.is_following() { items.len().saturating_sub(FIRST_BLOCKS) } else { 0 };
        cx.is_stale.set(cx.is_stale.get() || later > 0);
        let mut first_row = 0;
        for (stamp, item) in items.into_iter().skip(later) {
            let kept = old.remove(&stamp.id).filter(|block| is_alike && block.stamp.variant == stamp.variant);
            let kept = kept.filter(|block| block.stamp == stamp || cx.put_off());
            let (stamp, lines) =
                kept.map_or_else(|| (stamp, lay_out(item, width)), |block| (block.stamp, block.lines));
            let rows = lines.len();
            self.blocks.push(Block { stamp, first_row, lines });
            first_row += rows;
        }
        self.view.renumber(|row| {
            let before = old_starts.partition_point(|(start, _)| *start <= row);
            let Some(&(start, id)) = before.checked_sub(1).map(|at| &old_starts[at]) else { return 0 };
            let block = self.blocks.iter().find(|block| block.stamp.id == id);
            block.map_or(0, |block| block.first_row + (row - start).min(block.lines.len().saturating_sub(1)))
        });
    }

    pub fn draw(&mut self, area: Rect, buf: &mut Buffer, cx: &Cx) {
        let (blocks, len) = (&self.blocks, self.len());
        self.view.draw(area, buf, cx, len, |row| line_at(blocks, row).cloned().unwrap_or_default().into());
    }

    pub fn len(&self) -> usize {
        self.blocks.last().map_or(0, |block| block.first_row + block.lines.len())
    }

    pub fn row_text(&self, row: usize) -> String {
        line_at(&self.blocks, row).map(text::plain).unwrap_or_default()
    }

    /// The block that has `row`, and the row at which it begins.
    pub fn block_at(&self, row: usize) -> Option<(Seq, usize)> {
        block_at(&self.blocks, row).map(|block| (block.stamp.id, block.first_row))
    }

    /// The blocks on the screen, as they were laid out.
    pub fn in_sight(&self) -> Vec<Stamp> {
        let mut stamps: Vec<_> =
            self.view.visible().filter_map(|row| Some(block_at(&self.blocks, row)?.stamp)).collect();
        stamps.dedup();
        stamps
    }
}

fn block_at(blocks: &[Block], row: usize) -> Option<&Block> {
    blocks.get(blocks.partition_point(|block| block.first_row <= row).checked_sub(1)?)
}

fn line_at(blocks: &[Block], row: usize) -> Option<&Line<'static>> {
    block_at(blocks, row).and_then(|block| block.lines.get(row - block.first_row))
}
