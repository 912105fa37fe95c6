//! Every tool, defined once. The agent, the keyboard, the CLI and clients all call through `Registry`.

mod arguments;
mod catalog;
mod commands;
mod compiler;
mod configuration;
mod diagnosis;
pub mod diagnostics;
mod drastic;
mod finding;
mod gate;
mod gdb;
pub mod groups;
mod intent;
mod lab;
mod linux;
mod live;
mod perf;
mod plugins;
mod rag;
mod reference;
mod registry;
mod restraint;
mod results;
mod schema;
mod services;
mod sessions;
mod systemd;
mod target_file;
mod tool;
mod triage;

pub use arguments::signature;
pub use catalog::Catalog;
pub use gate::{Gate, Grants};
pub use lab::bench;
pub use reference::reference;
pub use registry::Registry;
pub use results::{READ_RESULT, Results};
pub use services::Services;
pub use tool::{Context, Effect, Output, Tool};
pub use triage::Triage;

/// All built-in tools.
pub fn catalog() -> Catalog {
    let mut catalog = Catalog::default();
    configuration::register(&mut catalog);
    systemd::register(&mut catalog);
    linux::register(&mut catalog);
    compiler::register(&mut catalog);
    gdb::register(&mut catalog);
    catalog.add::<Triage>();
    catalog.add::<triage::ValueOrigin>();
    diagnosis::register(&mut catalog);
    live::register(&mut catalog);
    catalog.add::<finding::FindingRecord>();
    sessions::register(&mut catalog);
    lab::register(&mut catalog);
    perf::register(&mut catalog);
    rag::register(&mut catalog);
    catalog
}
