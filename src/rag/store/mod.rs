//! The SQLite file. Each change is one transaction, and readers go on while it is written.

mod files;
mod find;
mod logs;
mod opening;
mod vectors;

pub use files::{Content, Known, Prepared};
pub use find::Filter;
pub use logs::LogLine;
pub use vectors::{Identity, Space};

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, anyhow, bail};
use rusqlite::{Connection, OptionalExtension, Row, TransactionBehavior};

use crate::protocol::knowledge::{SourceInfo, StoreInfo};
use crate::text;
use opening::{FORMAT, remedy};

#[derive(Clone)]
pub struct Store {
    path: PathBuf,
    connection: Arc<Mutex<Connection>>,
}

/// The store's operations, on a thread that may block.
#[derive(Clone, Copy)]
pub struct Db<'a>(&'a Connection);

pub struct Source {
    pub id: i64,
    pub name: String,
    pub location: String,
    pub recipe: Option<String>,
    pub cursor: Option<String>,
}

impl Store {
    pub async fn open(path: &Path) -> Result<Self> {
        let exists = path.metadata().is_ok_and(|it| it.len() > 0);
        let store = if exists { Self::connect(path, opening::existing).await? } else { None };
        store.ok_or_else(|| {
            anyhow!(
                "There is no knowledge store at {}. Make one with `backtrail rag build --source FOLDER|URL`.",
                path.display()
            )
        })
    }

    pub async fn create(path: &Path) -> Result<Self> {
        Self::connect(path, opening::existing_or_new).await?.context("the store was not made")
    }

    async fn connect(path: &Path, open: fn(&Path) -> Result<Option<Connection>>) -> Result<Option<Self>> {
        let path = std::path::absolute(path).context("the store's path is empty")?;
        let opening = tokio::task::spawn_blocking(move || match open(&path) {
            Ok(connection) => Ok(connection.map(|it| Self { path, connection: Arc::new(Mutex::new(it)) })),
            Err(error) => {
                let remedy = error.downcast_ref().and_then(remedy).unwrap_or("Name another file with --db.");
                bail!("{} cannot be used as a knowledge store: {error}. {remedy}", path.display())
            }
        });
        opening.await?
    }

    /// Sees one state of the store throughout.
    pub async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(Db) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.transact(TransactionBehavior::Deferred, work).await
    }

    /// Changes all or nothing.
    pub async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(Db) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.transact(TransactionBehavior::Immediate, work).await
    }

    async fn transact<T: Send + 'static>(
        &self,
        behavior: TransactionBehavior,
        work: impl FnOnce(Db) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let connection = self.connection.clone();
        let outcome = tokio::task::spawn_blocking(move || {
            let mut connection = connection.lock().unwrap_or_else(PoisonError::into_inner);
            let transaction = connection.transaction_with_behavior(behavior)?;
            let value = work(Db(&transaction))?;
            transaction.commit()?;
            Ok(value)
        });
        outcome.await?.map_err(|error: anyhow::Error| match error.downcast_ref() {
            Some(cause) => {
                let remedy = remedy(cause).unwrap_or("If it is damaged, delete it and build it again.");
                anyhow!("The store {} failed: {error}. {remedy}", self.path.display())
            }
            None => error,
        })
    }

    pub async fn info(&self) -> Result<StoreInfo> {
        let path = self.path.display().to_string();
        self.read(|db| db.info(path)).await
    }

    /// Gives the pages of what was deleted back to the file system.
    pub async fn shrink(&self) -> Result<()> {
        self.write(|db| db.all("PRAGMA incremental_vacuum", [], |_| Ok(())).map(drop)).await
    }
}

impl Db<'_> {
    fn run(self, sql: &str, params: impl rusqlite::Params) -> Result<usize> {
        Ok(self.0.prepare_cached(sql)?.execute(params)?)
    }

    fn one<T: rusqlite::types::FromSql>(self, sql: &str, params: impl rusqlite::Params) -> Result<Option<T>> {
        Ok(self.0.prepare_cached(sql)?.query_row(params, |row| row.get(0)).optional()?)
    }

    fn all<T>(
        self,
        sql: &str,
        params: impl rusqlite::Params,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        Ok(self.0.prepare_cached(sql)?.query_map(params, read)?.collect::<Result<_, _>>()?)
    }

    fn count(self, sql: &str) -> Result<u64> {
        Ok(self.one::<i64>(sql, [])?.unwrap_or(0).unsigned_abs())
    }

    pub fn sources(self) -> Result<Vec<Source>> {
        self.all("SELECT id, name, location, recipe, cursor FROM sources ORDER BY id", [], |row| {
            let (id, name, location, recipe, cursor) = row.try_into()?;
            Ok(Source { id, name, location, recipe, cursor })
        })
    }

    /// By its name or its location. The error lists those that exist.
    pub fn source(self, wanted: &str) -> Result<Source> {
        let mut sources = self.sources()?;
        let path = std::fs::canonicalize(wanted).unwrap_or_default();
        let is_there = |it: &Source| it.location == wanted || Path::new(&it.location) == path;
        match sources.iter().position(|it| it.name == wanted).or_else(|| sources.iter().position(is_there)) {
            Some(at) => Ok(sources.swap_remove(at)),
            None => {
                let known: Vec<_> = sources.iter().map(|it| it.name.as_str()).collect();
                let hint = text::did_you_mean(wanted, known.iter().copied());
                bail!("The store has no source `{wanted}`. It has: {}.{hint}", known.join(", "))
            }
        }
    }

    /// The source at `location`. A new one is called `name`, with a number if that is taken.
    pub fn ensure_source(self, name: &str, location: &str, recipe: Option<&str>) -> Result<Source> {
        let taken = self.sources()?;
        let names = std::iter::once(name.to_owned()).chain((2..).map(|number| format!("{name}-{number}")));
        let free = names.into_iter().find(|name| taken.iter().all(|it| it.name != *name));
        self.run(
            "INSERT INTO sources (name, location, recipe) VALUES (?1, ?2, ?3)
             ON CONFLICT (location) DO UPDATE SET recipe = ?3",
            (free, location, recipe),
        )?;
        self.sources()?.into_iter().find(|it| it.location == location).context("the source was not stored")
    }

    pub fn finish_source(self, source: i64, commit: Option<&str>) -> Result<()> {
        let sql = "UPDATE sources SET commit_id = ?, updated = strftime('%Y-%m-%dT%H:%M:%SZ') WHERE id = ?";
        self.run(sql, (commit, source)).map(drop)
    }

    pub fn delete_source(self, source: i64) -> Result<()> {
        for known in self.files(source)?.values() {
            self.delete_file(known.id)?;
        }
        self.run("DELETE FROM sources WHERE id = ?", [source])?;
        if self.sources()?.is_empty() {
            self.keep_only_space(None)?;
        }
        Ok(())
    }

    fn info(self, path: String) -> Result<StoreInfo> {
        let sql = "SELECT name, location, commit_id, updated, recipe IS NULL,
                     (SELECT count(*) FROM files WHERE source = s.id AND hash != ''),
                     (SELECT count(*) FROM files JOIN chunks ON file = files.id WHERE source = s.id)
                   FROM sources s ORDER BY id";
        let sources = self.all(sql, [], |row| {
            let (name, location, commit, updated, is_log, files, chunks): (_, _, _, _, _, u32, u32) =
                row.try_into()?;
            let (files, chunks) = (files.into(), chunks.into());
            Ok(SourceInfo { name, location, commit, files, chunks, is_log, following: false, updated })
        })?;
        let space = self.active_space()?;
        Ok(StoreInfo {
            path,
            format: FORMAT.into(),
            bytes: self.count("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")?,
            chunks: sources.iter().map(|source| source.chunks).sum(),
            vectors: space.as_ref().map(|space| self.vector_count(space)).transpose()?.unwrap_or(0),
            dimension: space.as_ref().map(|space| space.identity.fingerprint.len()),
            model: space.map(|space| space.identity.model),
            sources,
        })
    }
}
