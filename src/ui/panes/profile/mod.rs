//! The panes of the Profile layout. They share one `Explorer`, so a selection, a search or a thread in one
//! holds in all.

mod actions;
mod explorer;
mod facet;
mod flame;
mod functions;
mod lines;
mod paint;
mod picture;
#[cfg(test)]
mod tests;
mod treemap;
mod words;

use std::any::Any;
use std::cell::RefCell;
use std::rc::Rc;

use crate::ui::pane::{Kind, Pane};
use explorer::Session;
use facet::{Facet, ProfilePane};
use flame::Flame;
use functions::Functions;
use lines::Lines;
use treemap::Treemap;

pub const FLAME: Kind = Kind { title: "Flame", new: new::<Flame>, actions: actions::ACTIONS };
pub const TREEMAP: Kind = Kind { title: "Treemap", new: new::<Treemap>, actions: &[] };
pub const FUNCTIONS: Kind = Kind { title: "Functions", new: new::<Functions>, actions: &[] };
pub const LINES: Kind = Kind { title: "Lines", new: new::<Lines>, actions: &[] };

fn new<F: Facet>() -> Box<dyn Pane> {
    Box::<ProfilePane<F>>::default()
}

/// Gives the panes their one session.
pub fn connected(panes: impl Iterator<Item = Box<dyn Pane>>) -> Vec<Box<dyn Pane>> {
    fn connect<F: Facet>(pane: &mut dyn Any, session: &Rc<RefCell<Session>>) {
        if let Some(pane) = pane.downcast_mut::<ProfilePane<F>>() {
            pane.session = session.clone();
        }
    }
    let (mut panes, session): (Vec<_>, _) = (panes.collect(), Rc::default());
    for connect in [connect::<Flame>, connect::<Treemap>, connect::<Functions>, connect::<Lines>] {
        panes.iter_mut().for_each(|pane| connect(&mut **pane, &session));
    }
    panes
}
