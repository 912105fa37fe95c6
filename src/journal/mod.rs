//! A recording on disk. `events.jsonl` and the blobs that it names are the truth.

mod blobs;
mod header;
mod reader;
mod writer;

pub use blobs::{Blobs, Spool};
pub use header::Header;
pub use reader::Recording;
pub use writer::Writer;

use std::fs::{DirBuilder, OpenOptions};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

const EVENTS_FILE: &str = "events.jsonl";

/// A recording holds source, memory and output, so only its owner may read it.
fn create_private_dir(path: &Path) -> std::io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.mode(0o600);
    options
}
