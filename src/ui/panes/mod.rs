//! The panes.

pub mod answer;
mod call;
mod completion;
mod entry;
mod hits;
pub mod input;
mod passage;
pub mod profile;
mod reasoning;
pub mod source;
mod stack;
mod store;
mod terminal;
mod wire;

use super::pane::Kind;
use crate::config::ui::PaneId;

pub fn kind(id: PaneId) -> Kind {
    match id {
        PaneId::Input => input::KIND,
        PaneId::Answer => answer::KIND,
        PaneId::Reasoning => reasoning::KIND,
        PaneId::Hits => hits::KIND,
        PaneId::Passage => passage::KIND,
        PaneId::Store => store::KIND,
        PaneId::Wire => wire::KIND,
        PaneId::Flame => profile::FLAME,
        PaneId::Treemap => profile::TREEMAP,
        PaneId::Functions => profile::FUNCTIONS,
        PaneId::Lines => profile::LINES,
        PaneId::Console => terminal::CONSOLE,
        PaneId::Program => terminal::PROGRAM,
        PaneId::Source => source::KIND,
        PaneId::Stack => stack::KIND,
    }
}
