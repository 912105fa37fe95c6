//! Opens a file or a function by fuzzy matching.

use std::cell::Cell;
use std::rc::Rc;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

use crate::config::ui::PaneId;
use crate::parse::words::file_name;
use crate::protocol::debug::Place;
use crate::ui::cx::Cx;
use crate::ui::layers::picker::{Item, Picker};
use crate::ui::layers::{Layer, Navigation, Outcome};
use crate::ui::look::key::Key;
use crate::ui::pane::Location;
use crate::ui::widgets::text;

/// It takes the keys at once, so that none of those typed while gdb makes the list is taken for a command.
struct Opener {
    picker: Picker<Location>,
    arrived: Rc<Cell<Option<Vec<Place>>>>,
    is_filled: bool,
}

pub(super) fn open(cx: &mut Cx) {
    let mut picker = Picker::new("Open a file or function", Vec::new(), |ide, cx, location| {
        ide.show_source(location, cx);
        ide.focus(PaneId::Source);
    });
    picker.or_typed = Some(|typed| {
        let place = typed.rsplit_once(':').and_then(|(file, line)| Some((file, line.trim().parse().ok()?)));
        let (file, line) = place.unwrap_or((&typed, 1));
        Location { file: file.trim().into(), line }
    });
    let arrived = Rc::new(Cell::new(None));
    cx.open(Opener { picker, arrived: arrived.clone(), is_filled: false });
    cx.when(cx.host.places(), move |_, cx, mut places| {
        if places.is_empty() {
            let recorded = cx.state.debug.sources.keys();
            places.extend(recorded.map(|file| Place {
                file: file.clone(),
                line: 1,
                function: String::new(),
            }));
        }
        arrived.set(Some(places));
    });
}

fn item(Place { file, line, function }: Place) -> Item<Location> {
    let name = file_name(&file);
    let (label, detail, note) = match function.is_empty() {
        // The folders that all files share would match any query.
        true => (name.into(), file.rsplit('/').nth(1).unwrap_or_default().into(), "file".into()),
        false => (function, String::new(), format!("{name}:{line}")),
    };
    Item { label, detail, note, value: Location { file, line } }
}

impl Opener {
    fn catch_up(&mut self) {
        if let Some(places) = self.arrived.take() {
            self.picker.fill(places.into_iter().map(item).collect());
            self.is_filled = true;
        }
    }
}

impl Layer for Opener {
    fn draw(&mut self, area: Rect, buf: &mut Buffer, cx: &mut Cx) {
        self.catch_up();
        self.picker.draw(area, buf, cx);
    }

    fn navigate(&mut self, navigation: Navigation, cx: &mut Cx) -> Outcome {
        self.catch_up();
        if self.is_filled { self.picker.navigate(navigation, cx) } else { Outcome::Stay }
    }

    fn key(&mut self, key: Key, cx: &mut Cx) {
        self.picker.key(key, cx);
    }

    fn paste(&mut self, text: &str, cx: &mut Cx) {
        self.picker.paste(text, cx);
    }

    fn click(&mut self, at: Position, cx: &mut Cx) -> Outcome {
        self.picker.click(at, cx)
    }
}
