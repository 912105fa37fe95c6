//! How a program is built: found out from the files around it and from its debug info, and done again in a copy.

mod binary;
mod compiler;
mod detect;
mod flags;
mod image;
mod log;
mod mirror;
mod paths;
mod project;
mod reproduce;
mod sanitize;
mod search;
mod site;
mod system;
mod test_run;
mod workspace;

pub use log::first_errors;
pub use mirror::Mirror;
pub use project::Project;
pub use reproduce::Rebuilder;
pub use site::Built;
pub use system::TIMEOUT;
pub use test_run::TestRun;
pub use workspace::Workspace;
