//! Reads what a log file has gained, across rotations.

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};

use super::{Follower, Pause};
use crate::bus::Scope;
use crate::exec::Command;
use crate::protocol::payload::hex;
use crate::rag::log_line::file_line;
use crate::text::{self, file_name};

const READ_BYTES: usize = 256 * 1024;
/// Of a file that was never followed, only this much of the end is read.
const BACKLOG_BYTES: u64 = 16 << 20;
/// The cursor has a hash of this many bytes before it. When they differ, the file was rotated.
const ANCHOR_BYTES: u64 = 256;
/// So many of the newest files whose names begin with the log's may be what it was rotated to.
const MAX_ROTATED: &str = "4";

impl Follower {
    pub(super) async fn read_file(&mut self, file: &str, once: bool, scope: &Scope) -> Result<Pause> {
        loop {
            let size = match self.read_on(file, once, scope).await? {
                Reading::Paused(pause) => return Ok(pause),
                Reading::OtherFile { size } => size,
            };
            // Without a hash, the cursor would fit any file.
            if self.cursor.as_ref().is_some_and(|it| !it.ends_with('-')) {
                self.finish_rotated(file, scope).await?;
            }
            self.cursor = Some(format!("{} -", size.saturating_sub(BACKLOG_BYTES)));
        }
    }

    /// Reads the last lines that `file` got before it became `file.1` or the like.
    async fn finish_rotated(&mut self, file: &str, scope: &Scope) -> Result<()> {
        let newest = Command::script(r#"ls -td -- "$1"?* 2>/dev/null | head -n "$2""#, &[file, MAX_ROTATED]);
        let Ok(listed) = self.target.run(newest.sudo(self.log.sudo).quiet(), scope).await else {
            return Ok(());
        };
        for rotated in listed.stdout_text().lines() {
            if let Reading::Paused(Pause::CaughtUp) = self.read_on(rotated, true, scope).await? {
                break;
            }
        }
        Ok(())
    }

    /// From the cursor to the end, if the cursor is one of this file.
    async fn read_on(&mut self, file: &str, is_complete: bool, scope: &Scope) -> Result<Reading> {
        loop {
            let known = self.cursor.as_deref().and_then(|it| it.split_once(' '));
            let (offset, anchor) = known.and_then(|(at, hash)| Some((at.parse::<u64>().ok()?, hash))).unzip();
            let start = offset.unwrap_or(0).saturating_sub(ANCHOR_BYTES);
            let script = format!(r#"wc -c <"$1" && tail -c +{} "$1" | head -c {READ_BYTES}"#, start + 1);
            let output =
                self.target.run(Command::reading(file, &script).sudo(self.log.sudo).quiet(), scope).await;
            let output = match output.and_then(|output| output.checked()) {
                Ok(output) => output.stdout,
                Err(error) => return Ok(Reading::Paused(Pause::OutOfReach(error))),
            };
            let (size, bytes) = output.split_at(memchr::memchr(b'\n', &output).map_or(0, |at| at + 1));
            let size: u64 = String::from_utf8_lossy(size).trim().parse().context("`wc` gave no size")?;
            let old = (offset.unwrap_or(0) - start) as usize;
            let is_same_file = |hash| {
                hash == "-" && old <= bytes.len() || bytes.get(..old).map(digest).as_deref() == Some(hash)
            };
            if !anchor.is_some_and(is_same_file) {
                return Ok(Reading::OtherFile { size });
            }
            let is_full = bytes.len() == READ_BYTES;
            // A line that is still being written waits for its end.
            let end = match memchr::memrchr(b'\n', &bytes[old..]) {
                _ if is_complete && !is_full => bytes.len(),
                Some(at) => old + at + 1,
                None if is_full => bytes.len(),
                None => old,
            };
            if end > old {
                let name = file_name(&self.path);
                let lines =
                    text::decode(&bytes[old..end]).lines().filter_map(|line| file_line(name, line)).collect();
                let anchor = digest(&bytes[end.saturating_sub(ANCHOR_BYTES as usize)..end]);
                self.append(lines, format!("{} {anchor}", start + end as u64)).await?;
            }
            if !is_full {
                return Ok(Reading::Paused(Pause::CaughtUp));
            }
        }
    }
}

enum Reading {
    Paused(Pause),
    OtherFile { size: u64 },
}

fn digest(bytes: &[u8]) -> String {
    hex(&Sha256::digest(bytes)[..8])
}
