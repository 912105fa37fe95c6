//! Followed logs: one chunk for each distinct message.

use anyhow::{Context, Result};

use super::Db;
use crate::protocol::knowledge::Kind;
use crate::rag::chunk::Chunk;

pub struct LogLine {
    /// The whole line.
    pub text: String,
    /// Who wrote it.
    pub writer: String,
    /// What stays the same when it is repeated.
    pub message: String,
}

impl Db<'_> {
    /// Adds the lines and moves the cursor together, so that none is lost or counted twice. Past `cap`, the
    /// messages that were seen longest ago go.
    pub fn append_log(
        self,
        source: i64,
        path: &str,
        lines: &[LogLine],
        cursor: &str,
        cap: usize,
    ) -> Result<()> {
        self.run(
            "INSERT OR IGNORE INTO files (source, path, stamp, hash) VALUES (?, ?, '', 'log')",
            (source, path),
        )?;
        let file: i64 =
            self.one("SELECT id FROM files WHERE source = ?", [source])?.context("the log is gone")?;
        let newest =
            self.one::<Option<i64>>("SELECT max(seen) FROM log_lines WHERE file = ?", [file])?.flatten();
        for (LogLine { text, writer, message }, seen) in lines.iter().zip(newest.unwrap_or(0) + 1..) {
            let sql = "UPDATE log_lines SET count = count + 1, seen = ? WHERE file = ? AND message = ?
                       RETURNING chunk, count";
            let repeats: Vec<(i64, i64)> = self.all(sql, (seen, file, message), |row| row.try_into())?;
            if let [(chunk, count)] = repeats[..] {
                let heading = format!("{writer} ({count} times)");
                self.run("UPDATE chunks SET heading = ?, text = ? WHERE id = ?", (heading, text, chunk))?;
            } else {
                let chunk = Chunk { heading: writer.clone(), text: text.clone(), ..Chunk::default() };
                let chunk = self.put_chunk(file, path, Kind::Log, &chunk)?;
                self.run("INSERT INTO log_lines VALUES (?, ?, ?, 1, ?)", (chunk, file, message, seen))?;
            }
        }
        let sql = "SELECT chunk FROM log_lines WHERE file = ? ORDER BY seen DESC LIMIT -1 OFFSET ?";
        self.delete_chunks(
            &self.all(sql, (file, i64::try_from(cap).unwrap_or(i64::MAX)), |row| row.get(0))?,
        )?;
        self.run("UPDATE sources SET cursor = ? WHERE id = ?", (cursor, source))?;
        self.finish_source(source, None)
    }
}
