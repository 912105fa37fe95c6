//! The `gdb_*` tools. They all work on the shared debugger.

mod command;
mod common;
mod inspect;
mod motion;
mod restart;
mod session;

pub(super) use common::{debugger, effect_of_move, is_same_program, with_remedy};
pub(super) use restart::effect_of_real_move;

use super::Catalog;

pub fn register(catalog: &mut Catalog) {
    catalog.add::<session::StartRun>();
    catalog.add::<session::StartAttach>();
    catalog.add::<session::StartCore>();
    catalog.add::<motion::Run>();
    catalog.add::<motion::Continue>();
    catalog.add::<motion::Step>();
    catalog.add::<motion::Next>();
    catalog.add::<motion::Finish>();
    catalog.add::<motion::Interrupt>();
    catalog.add::<command::Break>();
    catalog.add::<inspect::Print>();
    catalog.add::<inspect::Backtrace>();
    catalog.add::<inspect::InfoRegisters>();
    catalog.add::<inspect::InfoThreads>();
    catalog.add::<inspect::ListBreakpoints>();
    catalog.add::<command::SendCommand>();
    catalog.add::<inspect::ReadOutput>();
    catalog.add::<session::Quit>();
}
