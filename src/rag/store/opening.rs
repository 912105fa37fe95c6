//! Opens the file, or makes it, while other programs may be doing the same.

use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Once;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};

pub(super) const FORMAT: &str = "backtrail-knowledge/1";

const SCHEMA: &str = include_str!("schema.sql");
const BUSY_LIMIT: Duration = Duration::from_secs(60);
const BUSY_PAUSE: Duration = Duration::from_millis(5);

/// Nothing if the file has no tables yet: its first build is just starting, or was killed then.
pub fn existing(path: &Path) -> Result<Option<Connection>> {
    checked(connect(path, OpenFlags::empty())?)
}

pub fn existing_or_new(path: &Path) -> Result<Option<Connection>> {
    std::fs::create_dir_all(path.parent().unwrap_or(path))?;
    // Like a recording, it may hold what only this account can read. SQLite's other files get the same mode.
    let _ = std::fs::OpenOptions::new().write(true).create_new(true).mode(0o600).open(path);
    let mut connection = connect(path, OpenFlags::SQLITE_OPEN_CREATE)?;
    if is_empty(&connection)? {
        connection.execute_batch("PRAGMA page_size = 16384; PRAGMA auto_vacuum = INCREMENTAL")?;
        use_write_ahead_log(&connection, BUSY_LIMIT)?;
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        if is_empty(&transaction)? {
            transaction.execute_batch(SCHEMA)?;
            transaction.execute("INSERT INTO meta VALUES ('format', ?)", [FORMAT])?;
        }
        transaction.commit()?;
    }
    checked(connection)
}

fn connect(path: &Path, flags: OpenFlags) -> Result<Connection> {
    load_sqlite_vec();
    let flags = flags | OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(path, flags)?;
    connection.busy_timeout(BUSY_LIMIT)?;
    Ok(connection)
}

fn is_empty(connection: &Connection) -> rusqlite::Result<bool> {
    connection.query_row("SELECT count(*) = 0 FROM sqlite_schema", [], |row| row.get(0))
}

/// SQLite's own time-out does not cover this change: it reads first, and a reader never waits to write.
fn use_write_ahead_log(connection: &Connection, limit: Duration) -> rusqlite::Result<()> {
    let deadline = Instant::now() + limit;
    loop {
        match connection.execute_batch("PRAGMA journal_mode = WAL") {
            Err(error) if is_busy(&error) && Instant::now() < deadline => std::thread::sleep(BUSY_PAUSE),
            outcome => return outcome,
        }
    }
}

fn is_busy(error: &rusqlite::Error) -> bool {
    error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
}

fn checked(connection: Connection) -> Result<Option<Connection>> {
    if is_empty(&connection)? {
        return Ok(None);
    }
    let format = connection
        .query_row("SELECT value FROM meta WHERE key = 'format'", [], |row| row.get::<_, String>(0));
    match format {
        Ok(format) if format == FORMAT => {}
        Ok(format) => bail!("it has the format {format}, and this backtrail reads {FORMAT}"),
        Err(error) if remedy(&error).is_some() => return Err(error.into()),
        Err(_) => bail!("it is another program's database"),
    }
    connection.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA mmap_size = 2147418112")?;
    Ok(Some(connection))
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

pub(super) fn remedy(error: &rusqlite::Error) -> Option<&'static str> {
    use rusqlite::ErrorCode::{
        DatabaseBusy, DatabaseLocked, DiskFull, PermissionDenied, ReadOnly, SystemIoFailure,
    };
    Some(match error.sqlite_error_code()? {
        DatabaseBusy | DatabaseLocked => "Another program is writing to it. Try again when that has ended.",
        DiskFull | SystemIoFailure => "Free some space on its disk, and try again.",
        ReadOnly | PermissionDenied => "Make it and its folder writable, or name another store.",
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    fn journal_mode(connection: &Connection) -> String {
        connection.query_row("PRAGMA journal_mode", [], |row| row.get(0)).unwrap()
    }

    #[test]
    fn the_change_of_journal_waits_for_a_writer_but_not_for_ever() {
        let folder = tempfile::tempdir().unwrap();
        let open = || connect(&folder.path().join("new.db"), OpenFlags::SQLITE_OPEN_CREATE).unwrap();
        let (writer, waiter) = (open(), open());
        writer.execute_batch("BEGIN IMMEDIATE").unwrap();
        assert!(is_busy(&use_write_ahead_log(&waiter, BUSY_PAUSE).unwrap_err()));
        std::thread::scope(|threads| {
            threads.spawn(move || {
                std::thread::sleep(Duration::from_millis(200));
                drop(writer);
            });
            use_write_ahead_log(&waiter, BUSY_LIMIT).unwrap();
        });
        assert_eq!(journal_mode(&waiter), "wal");
    }

    #[test]
    fn all_who_make_a_store_at_once_get_it_and_a_reader_gets_all_of_it_or_none() {
        const MAKERS: usize = 6;
        let folder = tempfile::tempdir().unwrap();
        for round in 0..40 {
            let (path, start) = (folder.path().join(format!("{round}.db")), Barrier::new(MAKERS + 1));
            std::fs::write(&path, "").unwrap();
            std::thread::scope(|threads| {
                let make = || {
                    start.wait();
                    assert_eq!(journal_mode(&existing_or_new(&path).unwrap().unwrap()), "wal");
                };
                let makers: Vec<_> = (0..MAKERS).map(|_| threads.spawn(make)).collect();
                start.wait();
                while existing(&path).unwrap().is_none() && !makers.iter().all(|it| it.is_finished()) {}
            });
            assert!(existing(&path).unwrap().is_some());
        }
    }

    #[test]
    fn a_file_without_tables_is_no_store_yet_and_one_with_other_tables_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let (begun, foreign) = (folder.path().join("begun.db"), folder.path().join("foreign.db"));
        Connection::open(&begun).unwrap().execute_batch("PRAGMA journal_mode = WAL").unwrap();
        assert!(existing(&begun).unwrap().is_none());
        assert!(existing_or_new(&begun).unwrap().is_some());
        Connection::open(&foreign).unwrap().execute_batch("CREATE TABLE notes (text)").unwrap();
        for open in [existing, existing_or_new] {
            assert_eq!(open(&foreign).unwrap_err().to_string(), "it is another program's database");
        }
    }
}
