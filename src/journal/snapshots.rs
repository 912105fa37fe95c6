//! Captures of memory, each compressed in a file named by the SHA-256 of its content.

use std::io::{self, Read, Write};

use flate2::Compression;
use flate2::read::ZlibDecoder;
use flate2::write::ZlibEncoder;
use sha2::{Digest, Sha256};

use super::{Recording, SNAPSHOTS_DIR};
use crate::protocol::lab::{Capture, Snapshot};
use crate::protocol::payload::BlobId;

pub const MAX_SNAPSHOT_BYTES: u64 = 16 << 20;

fn file_of(id: &BlobId) -> String {
    format!("{SNAPSHOTS_DIR}/{}.bin.z", id.as_str())
}

impl Recording {
    /// Gives the file's path inside the recording, and the digest.
    pub fn store_snapshot(&self, bytes: &[u8]) -> io::Result<(String, BlobId)> {
        let id = BlobId::from_digest(&Sha256::digest(bytes).into());
        let mut compressed = ZlibEncoder::new(Vec::new(), Compression::default());
        compressed.write_all(bytes)?;
        super::create_private_dir(&self.dir().join(SNAPSHOTS_DIR))?;
        super::save_private(&self.dir().join(file_of(&id)), &compressed.finish()?)?;
        Ok((file_of(&id), id))
    }

    /// The file is found by the digest, so a foreign recording cannot name another.
    pub fn read_snapshot(&self, snapshot: &Snapshot) -> io::Result<Capture> {
        let file = super::open_regular(&self.dir().join(file_of(&snapshot.sha256)))?;
        let mut bytes = Vec::new();
        ZlibDecoder::new(file).take(MAX_SNAPSHOT_BYTES).read_to_end(&mut bytes)?;
        if BlobId::from_digest(&Sha256::digest(&bytes).into()) != snapshot.sha256 {
            return Err(io::Error::new(io::ErrorKind::InvalidData, "it does not match its SHA-256"));
        }
        let fields = match &snapshot.fields {
            Some(id) => serde_json::from_slice(&self.blobs().read(id)?)?,
            None => Vec::new(),
        };
        Ok(Capture { bytes, fields })
    }
}
