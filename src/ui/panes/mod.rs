//! The panes.

pub mod answer;
mod call;
mod completion;
pub mod debug;
mod entry;
mod experiment;
mod hits;
pub mod input;
mod passage;
pub mod profile;
mod reasoning;
mod snapshots;
mod store;
mod terminal;
mod trail;
mod wire;

pub use debug::source;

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
        PaneId::Stack => debug::stack::KIND,
        PaneId::Variables => debug::values::VARIABLES,
        PaneId::Watch => debug::values::WATCH,
        PaneId::Threads => debug::threads::KIND,
        PaneId::Breakpoints => Kind { actions: debug::break_actions::ACTIONS, ..debug::breakpoints::KIND },
        PaneId::Disassembly => debug::disassembly::KIND,
        PaneId::Registers => debug::registers::KIND,
        PaneId::Memory => debug::memory::KIND,
        PaneId::Trail => trail::KIND,
        PaneId::Trace => experiment::KIND,
        PaneId::Snapshots => snapshots::KIND,
    }
}
