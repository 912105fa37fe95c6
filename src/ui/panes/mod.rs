//! The panes.

pub mod answer;
mod call;
mod completion;
mod entry;
pub mod input;
mod reasoning;
pub mod source;
mod stack;
mod terminal;
mod wire;

use super::pane::Kind;
use crate::config::ui::PaneId;

pub fn kind(id: PaneId) -> Kind {
    match id {
        PaneId::Input => input::KIND,
        PaneId::Answer => answer::KIND,
        PaneId::Reasoning => reasoning::KIND,
        PaneId::Wire => wire::KIND,
        PaneId::Console => terminal::CONSOLE,
        PaneId::Program => terminal::PROGRAM,
        PaneId::Source => source::KIND,
        PaneId::Stack => stack::KIND,
    }
}
