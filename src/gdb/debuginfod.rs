//! Debug info and source from the debuginfod servers that the user has set up.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;

use super::mi::Error;
use super::python::{self, Module};
use super::{Debugger, lock};
use crate::bus::{Progress, Scope};
use crate::protocol::run::Level;

const SERVERS: &str = "DEBUGINFOD_URLS";
/// What `debuginfod.py` prints when a file has its debug info after all.
pub(super) const FETCHED: &str = "Using debug info from debuginfod";
/// A download ends by itself before this.
const LIMIT: Duration = Duration::from_secs(100);

static DEBUGINFOD: Module = python::module!("debuginfod", []);

python::functions! {
    in DEBUGINFOD;
    fn begin(for_libraries: bool) -> ();
    /// The file that has the text of `path`, where gdb runs.
    fn source(path: &str, as_built: String) -> Option<String>;
}

#[derive(Default)]
struct Downloads {
    is_on: AtomicBool,
    progress: Mutex<Option<Progress>>,
}

impl Debugger {
    /// Only the shared gdb fetches for libraries, which would slow every rerun.
    pub(super) async fn begin_debuginfod(&self, scope: &Scope) -> Result<()> {
        if !self.settings.gdb.debuginfod {
            return Ok(());
        }
        let (given, account) = (self.machine().env(), self.machine().account(scope).await?);
        if given.get(SERVERS).or(account.variables.get(SERVERS)).is_none_or(|urls| urls.trim().is_empty()) {
            return Ok(());
        }
        match self.python(begin(self.is_shared), scope).await {
            Ok(()) => self.extension::<Downloads>().is_on.store(true, Ordering::Relaxed),
            Err(Error::Refused(why)) => self.notice(Level::Info, format!("{SERVERS} is not used. {why}")),
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    pub(super) async fn download_source(&self, path: &str, scope: &Scope) -> Option<String> {
        // A server knows a file only by its full path.
        if !self.extension::<Downloads>().is_on.load(Ordering::Relaxed) || !path.starts_with('/') {
            return None;
        }
        self.python(source(path, self.settings.gdb.unmapped_source(path)).within(LIMIT), scope).await.ok()?
    }

    /// Takes what `tell` in `debuginfod.py` was given.
    pub(super) fn track_download(&self, news: &str) {
        let downloads = self.extension::<Downloads>();
        let mut progress = lock(&downloads.progress);
        if news.starts_with("fetching ") {
            return progress
                .get_or_insert_with(|| self.scope.progress("debuginfod"))
                .update(news, None, None);
        }
        *progress = None;
        if news != "done" {
            self.scope.notice(Level::Warning, format!("debuginfod {news}"));
        }
    }
}
