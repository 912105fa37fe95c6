//! The debugger's panes. While it draws, each says with `Cx::want` what it needs fetched.

pub mod actions;
pub mod break_actions;
pub mod breakpoints;
pub mod disassembly;
pub mod memory;
mod opener;
pub mod registers;
pub mod source;
pub mod stack;
#[cfg(test)]
mod tests;
pub mod threads;
pub mod values;

use std::ops::Range;

use ratatui::text::Span;

use crate::config::ui::PaneId;
use crate::protocol::debug::Frame;
use crate::state::debug::Program;
use crate::text::file_name;
use crate::ui::cx::{Cx, Location};
use crate::ui::pane::Hint;
use crate::ui::widgets::text;
use crate::ui::widgets::view::View;

/// Those in which the keymap's `[debug]` table applies.
pub const PANES: [PaneId; 9] = [
    PaneId::Source,
    PaneId::Stack,
    PaneId::Variables,
    PaneId::Watch,
    PaneId::Threads,
    PaneId::Breakpoints,
    PaneId::Disassembly,
    PaneId::Registers,
    PaneId::Memory,
];

/// A recording may claim any number of frames or threads, and searching and copying visit every row.
const MAX_ROWS: usize = 5_000_000;

fn location_of(frame: &Frame) -> Option<Location> {
    Some(Location { file: frame.file.clone()?, line: frame.line? })
}

/// `parse.c:12`, or else the library or the address.
fn place(frame: &Frame) -> String {
    text::one_line(&match (location_of(frame), &frame.library) {
        (Some(at), _) => format!("{}:{}", file_name(&at.file), at.line),
        (None, Some(library)) => file_name(library).into(),
        (None, None) => format!("{:#x}", frame.address),
    })
}

/// Such as ` in parse at parse.c:12`, to end a question with.
fn whereabouts(cx: &Cx) -> String {
    let frame = cx.state.debug.frame.as_ref();
    frame.map(|frame| format!(" in {} at {}", frame.function, place(frame))).unwrap_or_default()
}

/// Untrusted text on one row, with its spaces kept.
fn clean(text: &str) -> String {
    text::clean_lines(text).join(" ")
}

/// A change shows without colour too.
fn change_mark(is_changed: bool, cx: &Cx) -> Span<'static> {
    Span::styled(if is_changed { "*" } else { " " }, cx.theme.changed)
}

/// The rows in sight, widened to multiples of `step` so that most scrolling needs no fetch.
fn page_around(view: &View, step: usize) -> Range<usize> {
    let top = view.visible().start;
    top / step * step..(top + view.height() + 1).next_multiple_of(step)
}

/// A replay cannot fetch, so its view goes to each page that was.
fn follow_page(view: &mut View, followed: &mut Range<usize>, page: Range<usize>, cx: &Cx) {
    let is_in_sight = page.start <= view.visible().start && view.visible().end <= page.end;
    if std::mem::replace(followed, page.clone()) != page && !cx.is_live() && !is_in_sight && !page.is_empty()
    {
        view.reveal(page.start.midpoint(page.end));
    }
}

pub(super) fn move_hints(cx: &Cx) -> &'static [Hint] {
    match cx.state.debug.program {
        Program::Stopped(_)
            if cx.state.debug.inspection.process.is_recording || cx.state.debug.visit.is_some() =>
        {
            &[("debug.next", "next"), ("debug.reverse_next", "back"), ("debug.reverse_continue", "run back")]
        }
        Program::Stopped(_) => &[
            ("debug.continue", "continue"),
            ("debug.next", "next"),
            ("debug.step", "step"),
            ("debug.finish", "finish"),
        ],
        Program::Ready => &[("debug.continue", "run")],
        Program::Exited(_) => &[("debug.continue", "run"), ("debug.rebuild", "rebuild")],
        Program::None | Program::Running => &[],
    }
}
