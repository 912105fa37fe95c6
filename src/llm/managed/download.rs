//! Downloads one file, with progress, resume and a checksum.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use futures::StreamExt;
use reqwest::{StatusCode, Url};
use sha2::{Digest, Sha256};
use tokio::fs::File;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::bus::{Progress, Scope};
use crate::llm::endpoint::http_client;
use crate::llm::error::root_cause;
use crate::protocol::payload::hex;

/// A mirror may first fetch the file itself.
pub(super) const STALL_LIMIT: Duration = Duration::from_secs(300);
/// Tries in a row that bring no further byte.
const MAX_FAILURES: u32 = 4;
const REPORT_EVERY: Duration = Duration::from_millis(500);

pub(super) struct Remote {
    pub url: Url,
    pub token: Option<String>,
    pub bytes: u64,
    pub checksum: Checksum,
}

pub(super) enum Checksum {
    Sha256(String),
    /// The SHA-1 that git gives a blob, which is what a hub states for a small file.
    GitBlob(String),
}

/// A file that grows, and the hashes of what it holds.
struct Partial {
    file: File,
    bytes: u64,
    sha256: Sha256,
    blob: sha1::Sha1,
}

/// `to` appears only when it is whole and right. Until then the bytes gather beside it, across runs.
pub(super) async fn download(remote: &Remote, to: &Path, task: &str, scope: &Scope) -> Result<()> {
    let (Checksum::Sha256(wanted) | Checksum::GitBlob(wanted)) = &remote.checksum;
    // Named by its checksum, so that the start of an older version is never continued.
    let path = to.with_added_extension(format!("{}.part", &wanted[..wanted.floor_char_boundary(12)]));
    let progress = scope.progress(task);
    let mut partial =
        Partial::open(&path, remote).await.with_context(|| format!("cannot write {}", path.display()))?;
    need_space(&path, remote.bytes.saturating_sub(partial.bytes))?;
    let mut failures = 0;
    while partial.bytes < remote.bytes {
        let before = partial.bytes;
        let outcome = partial.extend(remote, &progress).await;
        partial.file.flush().await.with_context(|| format!("cannot write {}", path.display()))?;
        failures = if partial.bytes > before { 0 } else { failures + 1 };
        if failures == MAX_FAILURES {
            let why = outcome.err().map_or("it ended early".into(), |error| root_cause(&*error));
            bail!("The download of {} failed: {why}. Try again: it goes on where it stopped.", remote.url);
        }
        tokio::time::sleep(Duration::from_millis(500) * failures).await;
    }
    let actual = match remote.checksum {
        Checksum::Sha256(_) => hex(&partial.sha256.finalize()),
        Checksum::GitBlob(_) => hex(&partial.blob.finalize()),
    };
    if !actual.eq_ignore_ascii_case(wanted) {
        tokio::fs::remove_file(&path).await?;
        bail!("The download of {} has the wrong checksum, and was deleted. Try again.", remote.url);
    }
    partial.file.sync_all().await?;
    Ok(tokio::fs::rename(&path, to).await?)
}

impl Partial {
    async fn open(path: &Path, remote: &Remote) -> Result<Self> {
        tokio::fs::create_dir_all(path.parent().unwrap_or(path)).await?;
        let file = File::options().read(true).append(true).create(true).open(path).await?;
        let blob = sha1::Sha1::new_with_prefix(format!("blob {}\0", remote.bytes));
        let mut partial = Self { file, bytes: 0, sha256: Sha256::new(), blob };
        let mut buffer = vec![0; 1 << 20];
        while let read @ 1.. = partial.file.read(&mut buffer).await? {
            partial.count(&buffer[..read], remote);
        }
        Ok(partial)
    }

    fn count(&mut self, bytes: &[u8], remote: &Remote) {
        self.bytes += bytes.len() as u64;
        match remote.checksum {
            Checksum::Sha256(_) => self.sha256.update(bytes),
            Checksum::GitBlob(_) => self.blob.update(bytes),
        }
    }

    async fn extend(&mut self, remote: &Remote, progress: &Progress) -> Result<()> {
        let mut request = http_client(&remote.url).read_timeout(STALL_LIMIT).build()?.get(remote.url.clone());
        if let Some(token) = &remote.token {
            request = request.bearer_auth(token);
        }
        if self.bytes > 0 {
            request = request.header("range", format!("bytes={}-", self.bytes));
        }
        let response = request.send().await?.error_for_status()?;
        // A server that knows no ranges starts again from the first byte.
        let mut skip = if response.status() == StatusCode::PARTIAL_CONTENT { 0 } else { self.bytes };
        let (mut chunks, first, started) = (response.bytes_stream(), self.bytes, Instant::now());
        let mut reported = started;
        while self.bytes < remote.bytes {
            let chunk = chunks.next().await.ok_or_else(|| anyhow!("it ended early"))??;
            let known = skip.min(chunk.len() as u64);
            skip -= known;
            let fresh = &chunk[known as usize..];
            self.file.write_all(fresh).await?;
            self.count(fresh, remote);
            if reported.elapsed() > REPORT_EVERY {
                reported = Instant::now();
                let rate = (self.bytes - first) as f64 / started.elapsed().as_secs_f64();
                let detail =
                    format!("{} of {}, {}/s", size(self.bytes), size(remote.bytes), size(rate as u64));
                progress.update(detail, Some(self.bytes), Some(remote.bytes));
            }
        }
        Ok(())
    }
}

/// Refuses at once what would fill the disk that holds `path`.
pub(super) fn need_space(path: &Path, bytes: u64) -> Result<()> {
    let Some(disk) = path.ancestors().find_map(|path| nix::sys::statvfs::statvfs(path).ok()) else {
        return Ok(());
    };
    let free = u128::from(disk.blocks_available()) * u128::from(disk.fragment_size());
    if free < bytes.into() {
        let (path, needed, free) = (path.display(), size(bytes), size(free as u64));
        bail!("{path} needs {needed}, and its disk has {free} free. Make room, or set XDG_CACHE_HOME.");
    }
    Ok(())
}

pub(super) fn size(bytes: u64) -> String {
    match bytes {
        1_000_000_000.. => format!("{:.1} GB", bytes as f64 / 1e9),
        1_000_000.. => format!("{} MB", bytes / 1_000_000),
        _ => format!("{} kB", bytes / 1000),
    }
}
