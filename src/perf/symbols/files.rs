//! Reads a target's binaries from a thread that may block. Those of another machine are kept in the cache.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};
use tokio::runtime::Handle;

use crate::bus::{Cancelled, Scope};
use crate::exec::{Command, Executor, quote};
use crate::perf::load::download;
use crate::protocol::payload::hex;

const MAX_FILE_BYTES: u64 = 4 << 30;
const MAX_CACHE_BYTES: u64 = 2 << 30;

/// Prints the path, the size and the marks of each of its arguments that is there. The first page has the build id.
const DESCRIBE: &str = r#"for file; do
  case $file in '~'/*) file=$HOME${file#?};; esac
  [ -f "$file" ] && [ -r "$file" ] || continue
  printf '%s\0%s\0%s\0' "$file" "$(wc -c <"$file")" "$(date -r "$file" +%s; head -c 4096 "$file" | cksum)"
done"#;

/// Names the binary `$1` as it was when `$2` was recorded. After a rebuild, that is perf's copy.
const AS_RECORDED: &str = r#"if [ ! -f "$1" ] || { [ -f "$2" ] && [ "$1" -nt "$2" ]; }; then
  id=$(perf buildid-list -f -i "$2" 2>/dev/null | while read -r id path; do [ "$path" != "$1" ] || echo "$id"; done)
  set -- "$HOME/.debug$1/$id/elf"
else
  set -- "$1"
fi
"#;

const SEND: &str = r#"command -v gzip >/dev/null && exec gzip -1 <"$1"; exec cat "$1""#;

pub struct Files {
    executor: Arc<Executor>,
    pub scope: Scope,
    cache: PathBuf,
    runtime: Handle,
}

pub(super) struct Found {
    pub path: String,
    size: u64,
    marks: String,
}

impl Files {
    pub fn new(executor: Arc<Executor>, cache: &Path, scope: &Scope) -> Self {
        Self { executor, scope: scope.clone(), cache: cache.join("binaries"), runtime: Handle::current() }
    }

    /// Runs `work` where it holds up no other task.
    pub async fn lend<T: Send + 'static>(
        self,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let scope = self.scope.clone();
        scope.cancellable(tokio::task::spawn_blocking(move || work(&self))).await??
    }

    pub fn go_on(&self) -> Result<(), Cancelled> {
        if self.scope.cancel.is_cancelled() { Err(Cancelled) } else { Ok(()) }
    }

    pub(super) fn machine(&self) -> &str {
        if self.executor.is_local() { "this machine" } else { self.executor.name() }
    }

    /// Those of `paths` that are there, in one round trip.
    pub(super) fn find(&self, paths: &[String]) -> Result<Vec<Found>> {
        self.describe(DESCRIBE, &paths.iter().map(String::as_str).collect::<Vec<_>>())
    }

    pub(super) fn as_recorded(&self, path: &str, recording: &str) -> Result<Option<Found>> {
        Ok(self.describe(&format!("{AS_RECORDED}{DESCRIBE}"), &[path, recording])?.pop())
    }

    fn describe(&self, script: &str, args: &[&str]) -> Result<Vec<Found>> {
        let output =
            self.runtime.block_on(self.executor.run(Command::script(script, args).quiet(), &self.scope))?;
        let text = output.stdout_text();
        let fields: Vec<_> = text.split('\0').collect();
        let found = |&[path, size, marks]: &[&str; 3]| Found {
            path: path.into(),
            size: size.trim().parse().unwrap_or(0),
            marks: marks.into(),
        };
        Ok(fields.as_chunks().0.iter().map(found).collect())
    }

    pub(super) fn read(&self, file: &Found) -> Result<Vec<u8>> {
        let Found { path, size, marks } = file;
        ensure!(*size <= MAX_FILE_BYTES, "{path} is over the limit of 4 GiB");
        if self.executor.is_local() {
            return std::fs::read(path).with_context(|| format!("cannot read {path}"));
        }
        let key = Sha256::digest(format!("{}\0{path}\0{size}\0{marks}", self.executor.name()));
        let copy = self.cache.join(hex(&key[..16]));
        let cannot = || format!("cannot keep {path} in {}", self.cache.display());
        if !copy.exists() {
            std::fs::create_dir_all(&self.cache).with_context(cannot)?;
            make_room(&self.cache);
            let send = Command::script(SEND, &[path]).shown_as(format!("gzip <{}", quote(path)));
            self.runtime.block_on(download(send, &copy, &self.executor, &self.scope))?;
        }
        let _ = std::fs::File::open(&copy).and_then(|copy| copy.set_modified(SystemTime::now()));
        let sent = std::fs::read(&copy).with_context(cannot)?;
        if !sent.starts_with(&[0x1f, 0x8b]) {
            return Ok(sent);
        }
        let mut bytes = Vec::with_capacity(*size as usize);
        flate2::read::GzDecoder::new(&sent[..]).take(*size).read_to_end(&mut bytes).with_context(cannot)?;
        Ok(bytes)
    }
}

/// Removes the copies that were used longest ago.
fn make_room(cache: &Path) {
    let describe = |entry: std::fs::DirEntry| {
        let about = entry.metadata().ok()?;
        Some((about.modified().ok()?, about.len(), entry.path()))
    };
    let mut copies: Vec<_> =
        std::fs::read_dir(cache).into_iter().flatten().flatten().filter_map(describe).collect();
    copies.sort();
    let mut total = 0;
    for (_, size, path) in copies.into_iter().rev() {
        total += size;
        if total > MAX_CACHE_BYTES {
            let _ = std::fs::remove_file(path);
        }
    }
}
