//! `index.cache`: checksummed MessagePack records, and last the place of the one that lists the others.

use std::fs::File;
use std::os::unix::fs::FileExt;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tempfile::TempPath;

use super::{CACHE_FILE, Recording};

/// The offset, length and checksum of the root record.
const TRAILER_BYTES: u64 = 24;
const MAX_RECORD_BYTES: u64 = 256 << 20;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Record {
    offset: u64,
    pub length: u64,
    checksum: u64,
}

/// Nothing here fails loudly: without its cache a recording only opens more slowly.
pub(super) struct Cache {
    file: File,
    length: u64,
    /// Its name beside the recording, until it is published.
    draft: Option<TempPath>,
    buffer: Vec<u8>,
}

impl Cache {
    /// Gives the root record too. The stamp is compared first, so nothing of a foreign cache is decoded.
    pub fn load<T: DeserializeOwned>(recording: &Recording, stamp: &str) -> Option<(Self, T)> {
        let file = super::open_regular(&recording.dir().join(CACHE_FILE)).ok()?;
        let mut found = vec![0; stamp.len()];
        file.read_exact_at(&mut found, 0).ok().filter(|()| found == stamp.as_bytes())?;
        let length = file.metadata().ok()?.len();
        let mut words = [[0; 8]; 3];
        file.read_exact_at(words.as_flattened_mut(), length.checked_sub(TRAILER_BYTES)?).ok()?;
        let cache = Self { file, length, draft: None, buffer: Vec::new() };
        let [offset, length, checksum] = words.map(u64::from_le_bytes);
        let root = cache.get(Record { offset, length, checksum })?;
        Some((cache, root))
    }

    /// With a stamp it can be published. Without, or beside a read-only recording, it is a nameless file.
    pub fn create(recording: &Recording, stamp: Option<&str>) -> Option<Self> {
        let named = stamp.and_then(|_| tempfile::NamedTempFile::new_in(recording.dir()).ok());
        let (file, draft) = match named.map(tempfile::NamedTempFile::into_parts) {
            Some((file, path)) => (file, Some(path)),
            None => (tempfile::tempfile().ok()?, None),
        };
        let stamp = stamp.unwrap_or_default().as_bytes();
        file.write_all_at(stamp, 0).ok()?;
        Some(Self { file, length: stamp.len() as u64, draft, buffer: Vec::new() })
    }

    pub fn put(&mut self, value: &impl Serialize) -> Option<Record> {
        self.buffer.clear();
        rmp_serde::encode::write_named(&mut self.buffer, value).ok()?;
        self.file.write_all_at(&self.buffer, self.length).ok()?;
        let record =
            Record { offset: self.length, length: self.buffer.len() as u64, checksum: sum(&self.buffer) };
        self.length += record.length;
        Some(record)
    }

    pub fn get<T: DeserializeOwned>(&self, record: Record) -> Option<T> {
        let mut bytes = vec![0; usize::try_from(record.length.min(self.length).min(MAX_RECORD_BYTES)).ok()?];
        self.file.read_exact_at(&mut bytes, record.offset).ok()?;
        (sum(&bytes) == record.checksum).then(|| rmp_serde::from_slice(&bytes).ok())?
    }

    pub fn publish(&mut self, recording: &Recording, root: &impl Serialize) -> Option<()> {
        let draft = self.draft.take()?;
        let Record { offset, length, checksum } = self.put(root)?;
        let trailer = [offset, length, checksum].map(u64::to_le_bytes);
        self.file.write_all_at(trailer.as_flattened(), self.length).ok()?;
        draft.persist(recording.dir().join(CACHE_FILE)).ok()
    }
}

fn sum(bytes: &[u8]) -> u64 {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum().into()
}
