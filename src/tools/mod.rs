//! Every tool, defined once. The agent, the keyboard, the CLI and clients all call through `Registry`.

mod arguments;
mod finding;
mod gate;
mod perf;
mod registry;
mod schema;
mod services;
mod tool;

pub use arguments::signature;
pub use gate::{Gate, Grants};
pub use registry::{Catalog, Registry};
pub use services::Services;
pub use tool::{Context, Effect, Output, Tool};

/// All built-in tools.
pub fn catalog() -> Catalog {
    let mut catalog = Catalog::default();
    catalog.add::<finding::FindingRecord>();
    perf::register(&mut catalog);
    catalog
}
