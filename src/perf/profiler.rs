//! The profiles of a run: which is the newest, and which are in memory and in the recording.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use futures::future::join_all;
use tokio::sync::Mutex;

use super::record::{Bench, Recording, Taken};
use super::symbols::{self, Files};
use super::{Loaded, account, folder, load, notes};
use crate::bus::{Cancelled, Scope};
use crate::config::Settings;
use crate::exec::{Executor, Targets};
use crate::profile::Profile;
use crate::profile::read::Folding;
use crate::program::own::is_own_file;
use crate::protocol::debug::SourceText;
use crate::protocol::perf::{PerfEvent, StoredProfile};
use crate::text::{decode, file_name};

const MAX_IN_MEMORY: usize = 4;
const MAX_SOURCES: usize = 40;
const MAX_SOURCE_BYTES: usize = 4 << 20;

pub struct Recorded {
    pub loaded: Arc<Loaded>,
    /// For a person: how the program ended, or that it was stopped.
    pub how: String,
    pub ran_out: bool,
    pub exit_code: Option<i32>,
    pub spared: Option<super::spared::Spared>,
}

pub struct Profiler {
    targets: Arc<Targets>,
    settings: Arc<Settings>,
    history: Mutex<History>,
}

#[derive(Default)]
struct History {
    /// In the order of their last use.
    profiles: Vec<Arc<Loaded>>,
    /// A recording was begun and gave nothing, so the last profile is not the newest attempt.
    is_stale: bool,
}

impl Profiler {
    pub fn new(targets: Arc<Targets>, settings: Arc<Settings>) -> Self {
        Self { targets, settings, history: Mutex::default() }
    }

    pub async fn record(&self, recording: &Recording, scope: &Scope) -> Result<Recorded> {
        recording.check()?;
        let title = recording.job.workload.to_string();
        self.history.lock().await.is_stale = true;
        scope.emit(PerfEvent::Recording { title: title.clone() });
        let mut failure = Failure { scope, reason: Some("The recording was cancelled.".into()) };
        let executor = self.targets.current();
        let attempt = async {
            let bench = Bench { executor: &executor, cache: &self.settings.dirs.cache, scope };
            let Taken { path, ended, notes } = recording.run(&bench).await?;
            let (stamp, _) = load::look(&path, &executor, scope).await?;
            let folding = load::from_target(&stamp, recording.job.sudo, &executor, scope).await;
            let mut folding = match folding {
                Err(error) if !error.is::<Cancelled>() => bail!("{} {error:#}", ended.how),
                other => other?,
            };
            folding.warnings.extend(notes);
            if folding.profile.event == "cpu-clock" {
                let note = "The target has no hardware counters, so perf sampled on a timer (cpu-clock).";
                folding.warnings.push(note.into());
            }
            let loaded = self.store(folding, title, path, executor.clone(), scope).await?;
            let loaded = Arc::new(Loaded { stamp: Some(stamp), ..loaded });
            let super::workload::Ended { how, ran_out, exit_code, spared, .. } = ended;
            Ok(Recorded { loaded, how, ran_out, exit_code, spared })
        };
        let outcome: Result<Recorded> = attempt.await;
        match &outcome {
            Ok(recorded) => {
                failure.reason = None;
                self.show(&recorded.loaded, None, scope).await;
            }
            Err(error) if error.is::<Cancelled>() => {}
            Err(error) => failure.reason = Some(format!("{error:#}")),
        }
        outcome
    }

    /// The profile in a file on the target, or else the newest. The panes then show it.
    #[crate::boxed]
    pub async fn current(&self, path: Option<&str>, scope: &Scope) -> Result<Arc<Loaded>> {
        let loaded = self.named_or_newest(path, scope).await?;
        let is_shown = {
            let history = self.history.lock().await;
            !history.is_stale && history.profiles.last().is_some_and(|last| Arc::ptr_eq(last, &loaded))
        };
        if !is_shown {
            self.show(&loaded, None, scope).await;
        }
        Ok(loaded)
    }

    /// An account of the profile that the panes show, for a model.
    pub async fn facts(&self) -> Option<String> {
        let history = self.history.lock().await;
        let shown = history.profiles.last().filter(|_| !history.is_stale)?;
        Some(account::overview(shown, account::USUAL_LIMIT).text)
    }

    /// The older and the newer profile, by default the last two. The panes then compare them.
    pub async fn pair(
        &self,
        old: Option<&str>,
        new: Option<&str>,
        scope: &Scope,
    ) -> Result<[Arc<Loaded>; 2]> {
        let new = self.named_or_newest(new, scope).await?;
        let in_memory = self.history.lock().await.profiles.iter().rfind(|it| !Arc::ptr_eq(it, &new)).cloned();
        let old = match (old, in_memory) {
            (Some(path), _) => self.open(path, self.targets.current(), scope).await?,
            (None, Some(loaded)) => loaded,
            (None, None) => {
                let executor = self.targets.current();
                let path = folder::remembered("previous", &executor, scope).await?;
                let path = path.filter(|path| *path != new.path).context(
                    "There is only one profile. Record another with perf_record, or name the older in `old_file`.",
                )?;
                self.open(&path, executor, scope).await?
            }
        };
        self.show(&new, Some(&old), scope).await;
        Ok([old, new])
    }

    async fn named_or_newest(&self, path: Option<&str>, scope: &Scope) -> Result<Arc<Loaded>> {
        const NONE: &str = "There is no profile: nothing was recorded, or the last recording failed. Call \
                            perf_record, or name a file in `data_file`.";
        let executor = self.targets.current();
        if let Some(path) = path {
            return self.open(path, executor, scope).await;
        }
        match &*self.history.lock().await {
            History { is_stale: true, .. } => bail!(NONE),
            History { profiles, .. } if let Some(last) = profiles.last() => return Ok(last.clone()),
            _ => {}
        }
        let path = folder::remembered("latest", &executor, scope).await?.context(NONE)?;
        self.open(&path, executor, scope).await
    }

    /// Reads a file, unless it is in memory and has not changed.
    pub async fn open(&self, path: &str, executor: Arc<Executor>, scope: &Scope) -> Result<Arc<Loaded>> {
        let (stamp, age) = load::look(path, &executor, scope).await?;
        let is_same = |loaded: &&Arc<Loaded>| loaded.stamp.as_ref() == Some(&stamp);
        if let Some(loaded) = self.history.lock().await.profiles.iter().find(is_same) {
            return Ok(loaded.clone());
        }
        let folding = load::from_target(&stamp, false, &executor, scope).await?;
        let loaded = self.store(folding, file_name(path).into(), stamp.path.clone(), executor, scope).await?;
        Ok(Arc::new(Loaded { stamp: Some(stamp), age: Some(age), ..loaded }))
    }

    /// Reads a file for an export, which the panes and the recording do not get.
    pub async fn fold(&self, path: &str, executor: Arc<Executor>, scope: &Scope) -> Result<Folding> {
        let (stamp, _) = load::look(path, &executor, scope).await?;
        let folding = load::from_target(&stamp, false, &executor, scope).await?;
        self.resolve(folding, stamp.path, executor, scope).await
    }

    async fn resolve(
        &self,
        mut folding: Folding,
        path: String,
        executor: Arc<Executor>,
        scope: &Scope,
    ) -> Result<Folding> {
        let files = Files::new(executor, &self.settings.dirs.cache, scope);
        files.lend(move |files| symbols::resolve(&mut folding, &path, files).map(|()| folding)).await
    }

    /// Takes in a text file that `load::from_host` has folded.
    pub async fn adopt(&self, folding: Folding, path: &str, scope: &Scope) -> Result<Arc<Loaded>> {
        Ok(Arc::new(
            self.store(folding, file_name(path).into(), path.into(), self.targets.host(), scope).await?,
        ))
    }

    pub async fn show(&self, loaded: &Arc<Loaded>, baseline: Option<&Arc<Loaded>>, scope: &Scope) {
        let mut history = self.history.lock().await;
        for used in baseline.into_iter().chain([loaded]) {
            history.profiles.retain(|known| !Arc::ptr_eq(known, used));
            history.profiles.push(used.clone());
        }
        let excess = history.profiles.len().saturating_sub(MAX_IN_MEMORY);
        history.profiles.drain(..excess);
        history.is_stale = false;
        let baseline = baseline.map(|baseline| baseline.stored.clone());
        scope.emit(PerfEvent::Shown { profile: loaded.stored.clone(), baseline });
    }

    async fn store(
        &self,
        folding: Folding,
        title: String,
        path: String,
        executor: Arc<Executor>,
        scope: &Scope,
    ) -> Result<Loaded> {
        const NO_ROOM: &str = "The profile cannot be kept in the recording";
        let Folding { profile, warnings, .. } =
            self.resolve(folding, path.clone(), executor.clone(), scope).await?;
        let (mut sources, mut texts) = (BTreeMap::new(), BTreeMap::new());
        let files = hottest_files(&profile);
        let read = join_all(files.iter().map(|file| self.read_source(file, &executor, scope))).await;
        for (file, bytes) in files.into_iter().zip(read) {
            let text = match bytes {
                Some(bytes) => {
                    texts.insert(file.to_owned(), decode(&bytes));
                    SourceText::Stored(scope.bus.blobs().store(&bytes).context(NO_ROOM)?)
                }
                None => {
                    let target = if executor.is_local() {
                        String::new()
                    } else {
                        format!("{} or on ", executor.name())
                    };
                    SourceText::Missing(format!(
                        "{file} is not on {target}this machine. Point to it with --source-map FROM=TO."
                    ))
                }
            };
            sources.insert(file.to_owned(), text);
        }
        let blob = scope.bus.blobs().store(&serde_json::to_vec(&profile)?).context(NO_ROOM)?;
        let notes = [notes::about(&profile), warnings].concat();
        let stored = StoredProfile { title: scope.bus.secrets().mask(&title), blob, notes, sources };
        Ok(Loaded {
            profile,
            stored,
            executor,
            path,
            age: None,
            texts,
            stamp: None,
            rows: Default::default(),
        })
    }

    async fn read_source(&self, file: &str, executor: &Executor, scope: &Scope) -> Option<Vec<u8>> {
        let file = self.settings.gdb.mapped_source(file);
        let host = self.targets.host();
        let machines = [executor, &host].into_iter().take(if executor.is_local() { 1 } else { 2 });
        for machine in machines {
            if let Ok(bytes) = machine.read_file(&file, MAX_SOURCE_BYTES, scope).await {
                return Some(bytes);
            }
        }
        None
    }
}

fn hottest_files(profile: &Profile) -> Vec<&str> {
    let mut heats = BTreeMap::<&str, u64>::new();
    for line in &profile.lines {
        let heat = heats.entry(&line.file).or_default();
        *heat = heat.saturating_add(line.heat.total);
    }
    let mut files: Vec<_> = heats.into_iter().collect();
    files.sort_by_key(|&(file, heat)| (!is_own_file(file), std::cmp::Reverse(heat)));
    files.into_iter().take(MAX_SOURCES).map(|(file, _)| file).collect()
}

/// Tells the panes that a recording gave nothing, also when its task is dropped.
struct Failure<'a> {
    scope: &'a Scope,
    reason: Option<String>,
}

impl Drop for Failure<'_> {
    fn drop(&mut self) {
        if let Some(reason) = self.reason.take() {
            self.scope.emit(PerfEvent::Failed { reason });
        }
    }
}
