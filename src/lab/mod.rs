//! Experiments on a live target: hooks, budgeted runs, snapshots and writes. A `Bench` is one target.

mod bench;
pub mod files;
pub mod firmware;
mod hits;
mod hooks;
pub mod inject;
mod ledger;
mod memory;
mod run;
mod tools;

pub use bench::Bench;
pub use hooks::{HookRequest, Trigger, WatchKind};
pub use run::Budget;
pub use tools::Tools;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, bail, ensure};
use tokio::sync::OnceCell;

use crate::bus::Scope;
use crate::config::Settings;
use crate::exec::lock;
use crate::gdb::{Debugger, Debuggers, Phase};
use crate::protocol::lab::{MAIN_SESSION, Snapshot};
use crate::protocol::subject::Subject;
use crate::text;
use bench::Common;

/// Beside the main one. Each is a gdb, and often a QEMU.
const MAX_SESSIONS: usize = 8;

pub struct Lab {
    settings: Arc<Settings>,
    debuggers: Arc<Debuggers>,
    common: OnceCell<Arc<Common>>,
    benches: tokio::sync::Mutex<BTreeMap<String, Arc<Bench>>>,
}

impl Lab {
    pub fn new(settings: Arc<Settings>, debuggers: Arc<Debuggers>) -> Self {
        Self { settings, debuggers, common: OnceCell::new(), benches: Default::default() }
    }

    async fn common(&self) -> Result<Arc<Common>> {
        let settings = self.settings.clone();
        let read = move || {
            let named = &settings.experiments;
            let symbols = named.symbol_file.as_deref().map(files::symbols).transpose()?.unwrap_or_default();
            let symbols = symbols.biased(named.bias.cast_unsigned());
            let schemas = named.schemas.iter().map(|path| files::schema(path)).collect::<Result<_>>()?;
            Ok(Arc::new(Common { settings, symbols, schemas, snapshots: Mutex::default() }))
        };
        self.common.get_or_try_init(async || tokio::task::spawn_blocking(read).await?).await.cloned()
    }

    /// The bench of the shared debugger. If `may_start`, a program that is only loaded is run to its entry point.
    pub async fn main(&self, debugger: Arc<Debugger>, may_start: bool, scope: &Scope) -> Result<Arc<Bench>> {
        let mut benches = scope.cancellable(self.benches.lock()).await?;
        let is_loaded_anew = matches!(debugger.phase(), Phase::Ready);
        if let Some(bench) = benches.get(MAIN_SESSION).filter(|bench| bench.is_on(&debugger)) {
            if is_loaded_anew && may_start {
                crate::gdb::hooks::start_at_entry(&debugger, scope).await?;
            }
            return Ok(bench.clone());
        }
        let bench =
            Box::pin(Bench::open(MAIN_SESSION, debugger, self.common().await?, may_start, scope)).await?;
        benches.insert(MAIN_SESSION.into(), bench.clone());
        Ok(bench)
    }

    pub async fn session(&self, name: &str) -> Result<Arc<Bench>> {
        let benches = self.benches.lock().await;
        benches.get(name).cloned().with_context(|| {
            let hint = text::did_you_mean(name, benches.keys().map(String::as_str));
            format!("There is no session `{name}`.{hint} open_target makes one.")
        })
    }

    /// On a debugger of its own.
    pub async fn open(&self, name: &str, subject: &Subject, scope: &Scope) -> Result<Arc<Bench>> {
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        ensure!(
            is_plain && (1..=32).contains(&name.len()),
            "A session's name has 1 to 32 letters, digits, `-`, `_` or `.`."
        );
        let mut benches = scope.cancellable(self.benches.lock()).await?;
        if name == MAIN_SESSION || benches.contains_key(name) {
            bail!("The name `{name}` is taken. Choose another, or call close_target.");
        }
        let others = benches.keys().filter(|name| *name != MAIN_SESSION).count();
        ensure!(
            others < MAX_SESSIONS,
            "{MAX_SESSIONS} sessions are open, which is the limit. Call close_target."
        );
        let (common, debugger) = (self.common().await?, self.debuggers.private_for(subject, scope).await?);
        let opened = async {
            debugger.load(subject, scope).await?;
            Bench::open(name, debugger.clone(), common, true, scope).await
        };
        match Box::pin(opened).await {
            Ok(bench) => Ok(benches.entry(name.into()).or_insert(bench).clone()),
            Err(error) => {
                debugger.close().await;
                Err(error)
            }
        }
    }

    pub async fn close(&self, name: &str) -> Result<()> {
        ensure!(name != MAIN_SESSION, "That is the shared debugger. gdb_quit ends it.");
        let bench = self.session(name).await?;
        self.benches.lock().await.remove(name);
        bench.debugger.close().await;
        Ok(())
    }

    /// The newest of that label, in `session` if one is named.
    pub async fn snapshot(&self, label: &str, session: Option<&str>) -> Result<Snapshot> {
        let common = self.common().await?;
        let snapshots = lock(&common.snapshots);
        let is_it = |it: &&Snapshot| it.label == label && session.is_none_or(|session| it.session == session);
        snapshots.iter().rfind(is_it).cloned().with_context(|| {
            let hint = text::did_you_mean(label, snapshots.iter().map(|it| &*it.label));
            format!("There is no snapshot `{label}`.{hint}")
        })
    }
}
