//! Streams the target's journal, or a log file, into the store.

mod file;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout_at};

use super::Knowledge;
use super::log_line::journal_line;
use super::store::{LogLine, Store};
use crate::bus::Scope;
use crate::exec::{Command, Control, Executor};
use crate::protocol::event::Actor;
use crate::protocol::run::Level;
use crate::protocol::wire::Status;
use crate::text::file_name;

const MAX_ENTRY_BYTES: u64 = 1 << 20;
const BATCH_LINES: usize = 2000;
const BATCH_TIME: Duration = Duration::from_millis(300);
const POLL: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_secs(5);
const EMBED_RETRY: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, Default)]
pub struct Log {
    /// Without one, the journal.
    pub file: Option<String>,
    pub unit: Option<String>,
    pub sudo: bool,
}

pub struct Follower {
    pub name: String,
    log: Log,
    /// What its hits show as their path.
    path: String,
    source: i64,
    cursor: Option<String>,
    cap: usize,
    store: Store,
    target: Arc<Executor>,
    stored: watch::Sender<()>,
    lines: u64,
    journalctl: Option<Control>,
}

impl Knowledge {
    /// Checks that the log can be read, and makes it a source.
    pub async fn follower(&self, mut log: Log, scope: &Scope) -> Result<Follower> {
        let target = self.targets.current();
        let path = match (&log.file, &log.unit) {
            (Some(_), Some(_)) => bail!("Follow a file or a unit of the journal, not both."),
            (Some(file), None) => {
                let file = target.absolute(file, scope).await?;
                target
                    .run(Command::reading(&file, r#"head -c 1 "$1""#).sudo(log.sudo), scope)
                    .await?
                    .checked()?;
                log.file.insert(file).clone()
            }
            (None, _) if target.which("journalctl", scope).await?.is_none() => {
                bail!(
                    "{} has no journalctl. Follow a log file instead, such as /var/log/messages.",
                    target.name()
                )
            }
            (None, unit) => unit.as_ref().map_or("journal".into(), |unit| format!("journal/{unit}")),
        };
        let store = Store::create(&self.path()).await?;
        let name = file_name(&path).to_owned();
        let location = format!("{} on {}", path, target.name());
        let source = store.write(move |db| db.ensure_source(&name, &location, None)).await?;
        let (name, cursor, cap) = (source.name, source.cursor, self.settings.knowledge.log_lines);
        let stored = watch::Sender::new(());
        Ok(Follower {
            name,
            log,
            path,
            source: source.id,
            cursor,
            cap,
            store,
            target,
            stored,
            lines: 0,
            journalctl: None,
        })
    }

    /// Goes on until the scope is cancelled, or with `once` until it has caught up. Gives the lines read.
    pub async fn follow(&self, mut follower: Follower, once: bool, scope: &Scope) -> Result<u64> {
        let (store, more) = (follower.store.clone(), follower.stored.subscribe());
        let read = async {
            let outcome = follower.read(once, scope).await;
            // Tells the embedding that nothing more comes.
            follower.stored = watch::Sender::new(());
            outcome
        };
        let both = async { tokio::try_join!(read, self.embed_as_it_comes(&store, more, scope)) };
        let outcome = scope.cancellable(both).await;
        if let Some(journalctl) = &follower.journalctl {
            journalctl.kill().await;
        }
        match outcome {
            Ok(Err(error)) if !scope.cancel.is_cancelled() => Err(error),
            _ => Ok(follower.lines),
        }
    }

    /// Follows until `unfollow` or the end of the run, and gives the source's name.
    pub async fn follow_in_background(self: &Arc<Self>, log: Log, scope: &Scope) -> Result<String> {
        let follower = self.follower(log, scope).await?;
        let (name, mut changes) = (follower.name.clone(), follower.changes());
        self.unfollow(&name).await;
        let (knowledge, own) = (self.clone(), scope.bus.scope(Actor::System));
        let cancel = own.cancel.clone();
        let task = tokio::spawn(async move {
            let announce = async {
                while changes.changed().await.is_ok() {
                    knowledge.announce(&own).await;
                    sleep(RETRY).await;
                }
                std::future::pending().await
            };
            let name = follower.name.clone();
            let outcome = tokio::select! {
                outcome = knowledge.follow(follower, false, &own) => outcome,
                never = announce => never,
            };
            if let Err(error) = outcome {
                knowledge.following.lock().await.remove(&name);
                own.notice(Level::Error, format!("No longer following {name}: {error:#}"));
                knowledge.announce(&own).await;
            }
        });
        self.following.lock().await.insert(name.clone(), (cancel, task));
        self.announce(scope).await;
        Ok(name)
    }

    /// Whether it was followed.
    pub async fn unfollow(&self, name: &str) -> bool {
        let Some((cancel, task)) = self.following.lock().await.remove(name) else { return false };
        cancel.cancel();
        let _ = task.await;
        true
    }

    async fn embed_as_it_comes(
        &self,
        store: &Store,
        mut more: watch::Receiver<()>,
        scope: &Scope,
    ) -> Result<()> {
        let mut has_warned = false;
        loop {
            let fill = async {
                let embedding = self.embedding(store, false, self.settings.model.yes, scope).await?;
                embedding.fill(store, more.clone(), &mut 0, scope).await
            };
            let Err(error) = fill.await else { return Ok(()) };
            if !std::mem::replace(&mut has_warned, true) && !scope.cancel.is_cancelled() {
                scope.notice(Level::Warning, format!("{error:#} Until then, keywords find the log's lines."));
            }
            self.embedders.forget().await;
            let ended = async { while more.changed().await.is_ok() {} };
            if tokio::time::timeout(EMBED_RETRY, ended).await.is_ok() {
                return Ok(());
            }
        }
    }
}

impl Follower {
    fn changes(&self) -> watch::Receiver<()> {
        self.stored.subscribe()
    }

    async fn read(&mut self, once: bool, scope: &Scope) -> Result<()> {
        loop {
            let pause = match self.log.file.clone() {
                Some(file) => self.read_file(&file, once, scope).await?,
                None => self.read_journal(once, scope).await?,
            };
            match pause {
                Pause::CaughtUp if once => return Ok(()),
                Pause::OutOfReach(error) if once => return Err(error),
                Pause::CaughtUp => sleep(POLL).await,
                Pause::OutOfReach(_) => sleep(RETRY).await,
            }
        }
    }

    async fn read_journal(&mut self, once: bool, scope: &Scope) -> Result<Pause> {
        let mut words = Vec::from(["journalctl", "--no-pager", "--all", "--output=json"].map(String::from));
        words.extend(self.log.unit.iter().map(|unit| format!("--unit={unit}")));
        words.extend((!once).then(|| "--follow".into()));
        match &self.cursor {
            Some(cursor) => words.extend(["--no-tail".into(), format!("--after-cursor={cursor}")]),
            None => words.push(format!("--lines={}", self.cap)),
        }
        let process = match self.target.spawn(Command::program(words).sudo(self.log.sudo), scope).await {
            Ok(process) => process,
            Err(error) => return Ok(Pause::OutOfReach(error)),
        };
        self.journalctl = Some(process.control.clone());
        let mut output = BufReader::new(process.stdout);
        let (mut entry, mut is_open) = (Vec::new(), true);
        while is_open {
            let (mut lines, mut cursor, deadline) = (Vec::new(), None, Instant::now() + BATCH_TIME);
            while is_open && lines.len() < BATCH_LINES {
                let mut limited =
                    (&mut output).take(MAX_ENTRY_BYTES.saturating_sub(entry.len() as u64).max(1));
                let Ok(read) = timeout_at(deadline, limited.read_until(b'\n', &mut entry)).await else {
                    break;
                };
                is_open = read? > 0;
                if let Some((line, at)) = journal_line(&std::mem::take(&mut entry)) {
                    lines.push(line);
                    cursor = Some(at);
                }
            }
            if let Some(cursor) = cursor {
                self.append(lines, cursor).await?;
            }
        }
        match (process.control.wait().await, process.control.succeeded().await) {
            (_, Ok(())) => Ok(Pause::CaughtUp),
            (Status::Lost, Err(error)) => Ok(Pause::OutOfReach(error)),
            (_, Err(error)) => Err(error).context("Cannot read the journal (it may need --sudo)"),
        }
    }

    async fn append(&mut self, lines: Vec<LogLine>, cursor: String) -> Result<()> {
        let (source, path, cap, count) = (self.source, self.path.clone(), self.cap, lines.len());
        self.cursor = Some(cursor.clone());
        self.store.write(move |db| db.append_log(source, &path, &lines, &cursor, cap)).await?;
        self.lines += count as u64;
        self.stored.send_replace(());
        Ok(())
    }
}

enum Pause {
    CaughtUp,
    /// The link is down, or the file is being rotated.
    OutOfReach(anyhow::Error),
}
