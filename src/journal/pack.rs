//! A recording as one file: a gzipped tar whose first entry lists the SHA-256 of each of the others.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, Write};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use flate2::Compression;
use flate2::bufread::GzDecoder;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use super::{FORMAT, check_format, is_own_file, private_temporary_dir};
use crate::protocol::payload::hex;

const MANIFEST: &str = "manifest.json";
const MAX_MANIFEST_BYTES: u64 = 16 << 20;
const MAX_FILES: usize = 50_000;
const MAX_BYTES: u64 = 2 << 30;
/// What may follow the last entry: tar pads its end.
const MAX_PADDING: u64 = 1 << 20;

#[derive(Serialize, Deserialize)]
struct Manifest {
    format: String,
    files: BTreeMap<String, Listed>,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Listed {
    size: u64,
    sha256: String,
}

impl Manifest {
    fn bytes(&self) -> u64 {
        self.files.values().fold(0, |sum, file| sum.saturating_add(file.size))
    }

    fn check_limits(&self) -> Result<()> {
        ensure!(self.files.len() <= MAX_FILES, "it has over {MAX_FILES} files, the limit for a pack");
        ensure!(
            self.bytes() <= MAX_BYTES,
            "it expands to over {} GiB, the limit for a pack",
            MAX_BYTES >> 30
        );
        Ok(())
    }
}

pub(super) fn write(dir: &Path, files: Vec<String>, path: &Path) -> Result<String> {
    let open = |name: &str| super::open_regular(&dir.join(name));
    let mut manifest = Manifest { format: FORMAT.into(), files: BTreeMap::new() };
    for name in files {
        let listed = open(&name).and_then(|file| copy(file, io::sink())).context(name.clone())?;
        manifest.files.insert(name, listed);
    }
    manifest.check_limits()?;

    let mut archive =
        tar::Builder::new(GzEncoder::new(super::temporary_beside(path)?, Compression::default()));
    let mut append = |name: &str, size: u64, content: &mut dyn Read| {
        let mut header = tar::Header::new_ustar();
        header.set_size(size);
        header.set_mode(0o600);
        // A live recording has grown since it was hashed.
        archive.append_data(&mut header, name, content.take(size))
    };
    let json = serde_json::to_vec_pretty(&manifest)?;
    append(MANIFEST, json.len() as u64, &mut json.as_slice())?;
    for (name, listed) in &manifest.files {
        append(name, listed.size, &mut open(name)?)?;
    }
    let mut file = archive.into_inner()?.finish()?.persist(path)?;
    file.rewind()?;
    Ok(copy(file, io::sink())?.sha256)
}

pub(super) fn unpack(path: &Path) -> Result<TempDir> {
    let name = path.display();
    let mut file = File::open(path).with_context(|| format!("cannot read {name}"))?;
    let mut magic = [0; 2];
    if file.read_exact(&mut magic).is_err() || magic != [0x1f, 0x8b] {
        bail!("{name} is neither a recording's folder nor a pack. `backtrail sessions pack` makes one.");
    }
    file.rewind()?;
    let dir = private_temporary_dir().context("cannot make a folder to unpack into. Set TMPDIR")?;
    extract(file, dir.path()).map_err(|error| {
        anyhow!("The pack {name} is refused: {error:#}. Get a new copy from whoever made it.")
    })?;
    Ok(dir)
}

fn extract(file: File, dir: &Path) -> Result<()> {
    const BROKEN: &str = "it is cut, or was altered";
    let mut archive = tar::Archive::new(GzDecoder::new(BufReader::new(file)));
    // Raw, since tar's own handling of long names would read an entry of any size into memory.
    let mut entries = archive.entries()?.raw(true);
    let first = entries.next().context(BROKEN)?.context(BROKEN)?;
    ensure!(
        *first.path_bytes() == *MANIFEST.as_bytes(),
        "it does not begin with {MANIFEST}, so it was altered"
    );
    let mut manifest: Manifest = serde_json::from_reader(BufReader::new(first.take(MAX_MANIFEST_BYTES)))
        .context("its manifest is cut, or was altered")?;
    check_format(&manifest.format, "it")?;
    manifest.check_limits()?;
    let space = nix::sys::statvfs::statvfs(dir)?;
    let free = u128::from(space.blocks_available()) * u128::from(space.fragment_size());
    ensure!(u128::from(manifest.bytes()) < free, "it needs more room than the temporary folder (TMPDIR) has");

    for entry in entries {
        let entry = entry.context(BROKEN)?;
        let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        let is_file = entry.header().entry_type().is_file();
        ensure!(is_file && is_own_file(&name), "it was altered: {name:?} is no file of a recording");
        let listed =
            manifest.files.remove(&name).with_context(|| format!("it was altered: {name} was added"))?;
        let changed = || format!("it was altered: {name} does not match its SHA-256 in the manifest");
        ensure!(entry.size() == listed.size, changed());
        let path = dir.join(&name);
        super::create_private_dir(path.parent().unwrap_or(dir))?;
        let output = super::private_file().write(true).create_new(true).open(path)?;
        ensure!(copy(entry, output).context(BROKEN)? == listed, changed());
    }
    if let Some(name) = manifest.files.keys().next() {
        bail!("it was altered: {name} was taken out");
    }
    // gzip checks its own sum at the end.
    io::copy(&mut archive.into_inner().take(MAX_PADDING), &mut io::sink()).context(BROKEN)?;
    Ok(())
}

fn copy(mut from: impl Read, mut to: impl Write) -> io::Result<Listed> {
    let (mut hash, mut size, mut buffer) = (Sha256::new(), 0, vec![0; 64 * 1024]);
    loop {
        let read = from.read(&mut buffer)?;
        if read == 0 {
            return Ok(Listed { size, sha256: hex(&hash.finalize()) });
        }
        hash.update(&buffer[..read]);
        to.write_all(&buffer[..read])?;
        size += read as u64;
    }
}
