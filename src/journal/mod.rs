//! A recording on disk. `events.jsonl` and the blobs that it names are the truth.

mod blobs;
mod cache;
mod damage;
mod events;
mod header;
mod index;
mod pack;
mod recording;
mod snapshots;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;
mod writer;

pub use blobs::{Blobs, Spool};
pub use damage::Damage;
pub use events::{Cursor, Events};
pub use header::{Counts, FORMAT, Header, check_format};
pub use index::{Index, Progress, Target};
pub use recording::Recording;
pub use snapshots::MAX_SNAPSHOT_BYTES;
pub use writer::Writer;

use std::fs::{DirBuilder, File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use crate::protocol::payload::BlobId;

const EVENTS_FILE: &str = "events.jsonl";
const HEADER_FILE: &str = "session.json";
const SUMMARY_FILE: &str = "summary.md";
const CACHE_FILE: &str = "index.cache";
const BLOBS_DIR: &str = "blobs";
const SNAPSHOTS_DIR: &str = "snapshots";

/// A recording holds source, memory and output, so only its owner may read it.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.mode(0o600);
    options
}

/// Replaces the file in one step, with one that only its owner may read.
pub fn save_private(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = temporary_beside(path)?;
    file.write_all(bytes)?;
    file.persist(path)?;
    Ok(())
}

fn temporary_beside(path: &Path) -> io::Result<tempfile::NamedTempFile> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
    tempfile::NamedTempFile::new_in(folder.unwrap_or(Path::new(".")))
}

/// A foreign recording may hold a pipe, which would block, or a link to any of the user's files.
fn open_regular(path: &Path) -> io::Result<File> {
    if !path.symlink_metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    File::open(path)
}

fn read_regular(path: &Path, max_bytes: u64) -> io::Result<Vec<u8>> {
    let file = open_regular(path)?;
    let length = file.metadata()?.len();
    if length > max_bytes {
        return Err(io::Error::other(format!("it is over {max_bytes} bytes")));
    }
    let mut bytes = Vec::with_capacity(length as usize);
    file.take(max_bytes).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Whether a recording can have a file of this name. No such name leads out of its folder.
fn is_own_file(name: &str) -> bool {
    match name.split_once('/') {
        None => [EVENTS_FILE, HEADER_FILE, SUMMARY_FILE].contains(&name),
        Some((BLOBS_DIR, id)) => BlobId::try_from(id.to_owned()).is_ok(),
        Some((SNAPSHOTS_DIR, file)) => file.ends_with(".bin.z") && file.len() <= 100 && !file.contains('/'),
        Some(_) => false,
    }
}

fn private_temporary_dir() -> io::Result<tempfile::TempDir> {
    use std::os::unix::fs::PermissionsExt;
    tempfile::Builder::new()
        .prefix("backtrail-")
        .permissions(std::fs::Permissions::from_mode(0o700))
        .tempdir()
}
