//! The SQLite file. Each change is one transaction, and readers go on while it is written.

mod files;
mod find;
mod logs;
mod vectors;

pub use files::{Content, Known, Prepared};
pub use find::Filter;
pub use logs::LogLine;
pub use vectors::{Identity, Space};

use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Once, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rusqlite::{Connection, OpenFlags, OptionalExtension, Row, TransactionBehavior};

use crate::parse::names;
use crate::protocol::knowledge::{SourceInfo, StoreInfo};

const FORMAT: &str = "backtrail-knowledge/1";
const SCHEMA: &str = include_str!("schema.sql");
const BUSY_LIMIT: Duration = Duration::from_secs(60);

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
        if !path.metadata().is_ok_and(|it| it.len() > 0) {
            bail!(
                "There is no knowledge store at {}. Make one with `backtrail rag build --source FOLDER|URL`.",
                path.display()
            );
        }
        Self::connect(path, false).await
    }

    pub async fn create(path: &Path) -> Result<Self> {
        Self::connect(path, true).await
    }

    async fn connect(path: &Path, may_create: bool) -> Result<Self> {
        let path = std::path::absolute(path).context("the store's path is empty")?;
        let opening = tokio::task::spawn_blocking(move || match connect(&path, may_create) {
            Ok(connection) => Ok(Self { path, connection: Arc::new(Mutex::new(connection)) }),
            Err(error) => bail!(
                "{} cannot be used as a knowledge store: {error}. Name another file with --db.",
                path.display()
            ),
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
                anyhow::anyhow!("The store {} failed: {error}. {}", self.path.display(), remedy(cause))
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

fn remedy(error: &rusqlite::Error) -> &'static str {
    use rusqlite::ErrorCode::{
        DatabaseBusy, DatabaseLocked, DiskFull, PermissionDenied, ReadOnly, SystemIoFailure,
    };
    match error.sqlite_error_code() {
        Some(DatabaseBusy | DatabaseLocked) => {
            "Another program is writing to it. Try again when that has ended."
        }
        Some(DiskFull | SystemIoFailure) => "Free some space on its disk, and try again.",
        Some(ReadOnly | PermissionDenied) => "Make it and its folder writable, or name another store.",
        _ => "If it is damaged, delete it and build it again.",
    }
}

fn connect(path: &Path, may_create: bool) -> Result<Connection> {
    load_sqlite_vec();
    let mut flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    if may_create {
        std::fs::create_dir_all(path.parent().unwrap_or(path))?;
        // Like a recording, it may hold what only this account can read. SQLite's other files get the same mode.
        let _ = std::fs::OpenOptions::new().write(true).create_new(true).mode(0o600).open(path);
        flags |= OpenFlags::SQLITE_OPEN_CREATE;
    }
    let mut connection = Connection::open_with_flags(path, flags)?;
    connection.busy_timeout(BUSY_LIMIT)?;
    let is_empty =
        |it: &Connection| it.query_row("SELECT count(*) = 0 FROM sqlite_schema", [], |row| row.get(0));
    if may_create && is_empty(&connection)? {
        connection.execute_batch(
            "PRAGMA page_size = 16384; PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL",
        )?;
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        if is_empty(&transaction)? {
            transaction.execute_batch(SCHEMA)?;
            transaction.execute("INSERT INTO meta VALUES ('format', ?)", [FORMAT])?;
        }
        transaction.commit()?;
    }
    is_empty(&connection)?;
    let format = connection
        .query_row("SELECT value FROM meta WHERE key = 'format'", [], |row| row.get::<_, String>(0));
    match format {
        Ok(format) if format == FORMAT => {}
        Ok(format) => bail!("it has the format {format}, and this backtrail reads {FORMAT}"),
        Err(_) => bail!("it is another program's database"),
    }
    connection.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA mmap_size = 2147418112")?;
    Ok(connection)
}

#[expect(unsafe_code, reason = "sqlite-vec offers only its C entry point")]
fn load_sqlite_vec() {
    use rusqlite::auto_extension::{RawAutoExtension, register_auto_extension};
    static LOADED: Once = Once::new();
    LOADED.call_once(|| {
        // SAFETY: the function has SQLite's signature for an extension; the crate only declares it without.
        let _ = unsafe {
            let entry = sqlite_vec::sqlite3_vec_init as *const ();
            register_auto_extension(std::mem::transmute::<*const (), RawAutoExtension>(entry))
        };
    });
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
                let hint = names::did_you_mean(wanted, known.iter().copied());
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
