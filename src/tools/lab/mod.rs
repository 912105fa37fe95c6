//! The tools of an experiment on a live target.

mod common;
mod hooks;
mod memory;
mod runs;
mod targets;

pub use common::bench;

use super::Catalog;

pub fn register(catalog: &mut Catalog) {
    catalog.add::<targets::SymbolsResolve>();
    catalog.add::<memory::MemoryRead>();
    catalog.add::<memory::MemoryHexdump>();
    catalog.add::<memory::MemoryWrite>();
    catalog.add::<memory::TakeSnapshot>();
    catalog.add::<memory::SnapshotDiff>();
    catalog.add::<hooks::SetBreakpoint>();
    catalog.add::<hooks::Watch>();
    catalog.add::<hooks::RemoveHook>();
    catalog.add::<hooks::ListHits>();
    catalog.add::<hooks::ExportHits>();
    catalog.add::<runs::Run>();
    catalog.add::<runs::RunUntil>();
    catalog.add::<runs::CallFunction>();
    catalog.add::<targets::OpenTarget>();
    catalog.add::<targets::RestartTarget>();
    catalog.add::<targets::CloseTarget>();
    catalog.add::<targets::Note>();
}
