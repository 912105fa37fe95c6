//! Opens a file or a function by fuzzy matching.

use std::cell::RefCell;
use std::rc::Rc;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

use crate::protocol::debug::CodeLocation;
use crate::text::file_name;
use crate::ui::cx::{Cx, Location};
use crate::ui::layers::picker::{Item, Picker};
use crate::ui::layers::{Layer, Navigation, Outcome};
use crate::ui::look::key::Key;

/// It takes the keys at once, so that none of those typed while gdb makes the list is taken for a command.
struct Opener(Rc<RefCell<Listing>>);

struct Listing {
    picker: Picker<Location>,
    /// Enter came before the list.
    takes_first: bool,
}

pub(super) fn open(cx: &mut Cx) {
    let mut picker = Picker::new("Open a file or function", Vec::new(), |ide, cx, location| {
        ide.go_to_source(location, cx)
    });
    picker.or_typed = Some(|typed| {
        let place = typed.rsplit_once(':').and_then(|(file, line)| Some((file, line.trim().parse().ok()?)));
        let (file, line) = place.unwrap_or((&typed, 1));
        Location { file: file.trim().into(), line }
    });
    picker.is_waiting = true;
    let listing = Rc::new(RefCell::new(Listing { picker, takes_first: false }));
    cx.open(Opener(listing.clone()));
    cx.when(cx.host.places(), move |_, cx, mut places| {
        if places.is_empty() {
            let recorded = cx.state.debug.sources.keys();
            places.extend(recorded.map(|file| CodeLocation {
                file: file.clone(),
                line: 1,
                function: String::new(),
            }));
        }
        let mut listing = listing.borrow_mut();
        listing.picker.fill(places.into_iter().map(item).collect());
        if listing.takes_first && listing.picker.navigate(Navigation::Accept, cx) == Outcome::Stay {
            cx.inform("Nothing matches.");
        }
    });
}

fn item(CodeLocation { file, line, function }: CodeLocation) -> Item<Location> {
    let name = file_name(&file);
    let (label, detail, note) = match function.is_empty() {
        // The folders that all files share would match any query.
        true => (name.into(), file.rsplit('/').nth(1).unwrap_or_default().into(), "file".into()),
        false => (function, String::new(), format!("{name}:{line}")),
    };
    Item { label, detail, note, value: Location { file, line } }
}

impl Layer for Opener {
    fn draw(&mut self, area: Rect, buf: &mut Buffer, cx: &mut Cx) {
        self.0.borrow_mut().picker.draw(area, buf, cx);
    }

    fn navigate(&mut self, navigation: Navigation, cx: &mut Cx) -> Outcome {
        let mut listing = self.0.borrow_mut();
        listing.takes_first = listing.picker.is_waiting && navigation == Navigation::Accept;
        if listing.takes_first { Outcome::Close } else { listing.picker.navigate(navigation, cx) }
    }

    fn key(&mut self, key: Key, cx: &mut Cx) {
        self.0.borrow_mut().picker.key(key, cx);
    }

    fn paste(&mut self, text: &str, cx: &mut Cx) {
        self.0.borrow_mut().picker.paste(text, cx);
    }

    fn click(&mut self, at: Position, cx: &mut Cx) -> Outcome {
        self.0.borrow_mut().picker.click(at, cx)
    }
}
