//! The heatmap as a real picture, on a terminal that has graphics.

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::widgets::Widget;
use ratatui_image::picker::{Picker, ProtocolType};
use ratatui_image::protocol::Protocol;
use ratatui_image::{FilterType, Image, Resize};

use super::functions::explore;
use super::words;
use crate::profile::picture::heatmap;
use crate::ui::cx::{Cx, Request, Workspace};
use crate::ui::layers::{Layer, Navigation, Outcome, footer};
use crate::ui::look::key::Key;
use crate::ui::widgets::text;

struct Picture(Protocol);

/// The terminal is asked only now, so that no start of the IDE waits for its answer.
pub fn open(_: &mut dyn Workspace, cx: &mut Cx) {
    cx.request(Request::Graphics(|ide, cx, graphics, screen| match graphics {
        Some(picker) if picker.protocol_type() != ProtocolType::Halfblocks => show(&picker, screen, ide, cx),
        _ => cx.inform("This terminal has no graphics. The tool perf_heatmap writes the picture to a file."),
    }));
}

fn show(picker: &Picker, screen: Rect, ide: &mut dyn Workspace, cx: &mut Cx) {
    // The status, the hints and the footer keep their rows.
    let room = Rect { height: screen.height.saturating_sub(3), ..screen }.as_size();
    let cell = picker.font_size();
    let pixels = [(room.width, cell.width), (room.height, cell.height)]
        .map(|(n, each)| u32::from(n) * u32::from(each));
    let picture = explore(ide, cx, |it| {
        heatmap::render(&it.profile, &it.rows, &words::scope(it), heatmap::DEFAULT_LIMIT, pixels)
    });
    match picture
        .map(|picture| picker.new_protocol(picture.into(), room, Resize::Fit(Some(FilterType::Triangle))))
    {
        Some(Ok(protocol)) => cx.open(Picture(protocol)),
        Some(Err(error)) => cx.warn(format!("The picture cannot be shown: {error}")),
        None => {}
    }
}

impl Layer for Picture {
    fn draw(&mut self, area: Rect, buf: &mut Buffer, cx: &mut Cx) {
        text::clear(buf, area, cx.theme.text);
        Image::new(&self.0).render(area, buf);
        let hint = ratatui::text::Line::styled(footer(&[("dialog.cancel", "close")], cx), cx.theme.dim);
        text::paint(buf, text::inset(Rect { y: area.bottom() - 1, height: 1, ..area }), &hint);
    }

    fn navigate(&mut self, navigation: Navigation, _: &mut Cx) -> Outcome {
        if navigation == Navigation::Accept { Outcome::Close } else { Outcome::Stay }
    }

    fn key(&mut self, _: Key, _: &mut Cx) {}

    fn paste(&mut self, _: &str, _: &mut Cx) {}

    fn click(&mut self, _: Position, _: &mut Cx) -> Outcome {
        Outcome::Close
    }
}
