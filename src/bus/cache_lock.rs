//! Keeps two runs from writing the same files in the cache.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};

use super::Scope;

/// Long enough for a model's download on a slow link.
const WAIT_LIMIT: Duration = Duration::from_secs(3600);
const PAUSE: Duration = Duration::from_millis(100);

/// Lasts until it is dropped, or the process ends.
pub struct CacheLock {
    _file: File,
}

impl CacheLock {
    /// `work` names what the holder of the lock `name` does, for one who must wait.
    pub async fn take(cache: &Path, name: &str, work: &str, scope: &Scope) -> Result<Self> {
        Self::take_within(WAIT_LIMIT, cache, name, work, scope).await
    }

    async fn take_within(
        limit: Duration,
        cache: &Path,
        name: &str,
        work: &str,
        scope: &Scope,
    ) -> Result<Self> {
        let file = std::fs::create_dir_all(cache).and_then(|()| File::create(cache.join(name)));
        let file =
            file.with_context(|| format!("cannot write in {}. Set XDG_CACHE_HOME", cache.display()))?;
        let wait = async {
            let mut waiting = None;
            // Any other error is from a file system that has no locks.
            while let Err(TryLockError::WouldBlock) = file.try_lock() {
                waiting
                    .get_or_insert_with(|| scope.progress(format!("Waiting for another backtrail's {work}")));
                tokio::time::sleep(PAUSE).await;
            }
        };
        scope.cancellable(tokio::time::timeout(limit, wait)).await?.map_err(|_| {
            let minutes = limit.as_secs() / 60;
            anyhow!(
                "Another backtrail's {work} has not ended in {minutes} minutes. End it, or try again later."
            )
        })?;
        Ok(Self { _file: file })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bus::Cancelled;
    use crate::bus::testing::TestBus;

    #[tokio::test]
    async fn a_wait_ends_at_its_limit_when_cancelled_or_when_the_holder_lets_go() {
        let (bus, cache) = (TestBus::start(), tempfile::tempdir().unwrap());
        let (scope, cache) = (bus.scope(), cache.path());
        let held = CacheLock::take(cache, "a.lock", "download", &scope).await.unwrap();
        CacheLock::take_within(PAUSE, cache, "b.lock", "build", &scope).await.unwrap();

        let late = CacheLock::take_within(PAUSE, cache, "a.lock", "download", &scope).await.err().unwrap();
        assert!(late.to_string().starts_with("Another backtrail's download has not ended"), "{late}");

        let (next, ()) =
            tokio::join!(CacheLock::take(cache, "a.lock", "download", &scope), async { drop(held) });
        let _held = next.unwrap();
        let (cancelled, ()) = tokio::join!(CacheLock::take(cache, "a.lock", "download", &scope), async {
            scope.cancel.cancel()
        });
        assert!(cancelled.err().unwrap().is::<Cancelled>());
    }
}
