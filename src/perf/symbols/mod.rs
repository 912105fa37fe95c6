//! Reads the binaries of a profile, for its lines and its inlined frames.

mod binary;
mod dwarf;
mod files;
mod resolve;
mod scopes;

pub(super) use binary::{Binary, section};
pub(super) use files::Files;
pub(super) use resolve::resolve;
