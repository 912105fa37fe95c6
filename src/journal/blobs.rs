//! Large or binary payloads, each in a file named by its SHA-256.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use crate::protocol::payload::BlobId;

const MAX_READ_BYTES: u64 = 1 << 30;

#[derive(Clone)]
pub struct Blobs {
    dir: PathBuf,
}

impl Blobs {
    pub(super) fn of(recording: &Path) -> Self {
        Self { dir: recording.join(super::BLOBS_DIR) }
    }

    pub fn path(&self, id: &BlobId) -> PathBuf {
        self.dir.join(id.as_str())
    }

    pub(super) fn has(&self, id: &str) -> bool {
        self.dir.join(id).is_file()
    }

    /// Fails when the content is not what its name says.
    pub fn read(&self, id: &BlobId) -> io::Result<Vec<u8>> {
        let bytes = super::read_regular(&self.path(id), MAX_READ_BYTES)?;
        if BlobId::from_digest(&Sha256::digest(&bytes).into()) != *id {
            return Err(io::Error::new(io::ErrorKind::InvalidData, "the blob was altered"));
        }
        Ok(bytes)
    }

    pub fn store(&self, bytes: &[u8]) -> io::Result<BlobId> {
        let mut spool = self.spool(u64::MAX)?;
        spool.write(bytes)?;
        spool.finish()
    }

    /// A blob that is written piece by piece, and keeps the first `cap` bytes.
    pub fn spool(&self, cap: u64) -> io::Result<Spool> {
        super::create_private_dir(&self.dir)?;
        let file = NamedTempFile::new_in(&self.dir)?;
        Ok(Spool { blobs: self.clone(), file, hash: Sha256::new(), room: cap })
    }
}

pub struct Spool {
    blobs: Blobs,
    file: NamedTempFile,
    hash: Sha256,
    room: u64,
}

impl Spool {
    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        let kept = &bytes[..bytes.len().min(usize::try_from(self.room).unwrap_or(usize::MAX))];
        self.room -= kept.len() as u64;
        self.hash.update(kept);
        self.file.write_all(kept)
    }

    pub fn finish(self) -> io::Result<BlobId> {
        let id = BlobId::from_digest(&self.hash.finalize().into());
        self.file.persist(self.blobs.path(&id))?;
        Ok(id)
    }
}
