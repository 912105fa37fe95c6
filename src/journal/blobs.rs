//! Large or binary payloads, each in a file named by its SHA-256.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, RwLock, Weak};

use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use crate::protocol::payload::BlobId;
use crate::secrets::Known;
use crate::text::Lines;

const MAX_READ_BYTES: u64 = 1 << 30;

#[derive(Clone)]
pub struct Blobs {
    dir: PathBuf,
    texts: Arc<Mutex<HashMap<BlobId, Weak<Lines>>>>,
    secrets: Arc<RwLock<Known>>,
}

impl Blobs {
    pub(super) fn of(recording: &Path) -> Self {
        Self { dir: recording.join(super::BLOBS_DIR), texts: Arc::default(), secrets: Arc::default() }
    }

    /// `store` will blank these. Whoever uses `spool` masks what it writes.
    pub fn without(self, secrets: Arc<RwLock<Known>>) -> Self {
        Self { secrets, ..self }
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
        let blanked = self.secrets.read().unwrap_or_else(PoisonError::into_inner).blank(bytes);
        spool.write(blanked.as_deref().unwrap_or(bytes))?;
        spool.finish()
    }

    /// Like `store`. While the caller keeps the text, `in_memory` spares a reader the disk and the check.
    pub fn store_lines(&self, lines: &Arc<Lines>) -> io::Result<BlobId> {
        let id = self.store(lines.text().as_bytes())?;
        let mut texts = self.texts.lock().unwrap_or_else(PoisonError::into_inner);
        texts.retain(|_, text| text.strong_count() > 0);
        texts.insert(id.clone(), Arc::downgrade(lines));
        Ok(id)
    }

    pub fn in_memory(&self, id: &BlobId) -> Option<Arc<Lines>> {
        self.texts.lock().unwrap_or_else(PoisonError::into_inner).get(id)?.upgrade()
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_text_is_shared_while_it_is_kept_and_then_only_on_disk() {
        let folder = tempfile::tempdir().unwrap();
        let (blobs, lines) = (Blobs::of(folder.path()), Arc::new(Lines::new("int x;\n".into())));
        let id = blobs.store_lines(&lines).unwrap();
        assert!(Arc::ptr_eq(&blobs.in_memory(&id).unwrap(), &lines));
        drop(lines);
        assert!(blobs.in_memory(&id).is_none());
        assert_eq!(blobs.read(&id).unwrap(), b"int x;\n");
    }
}
