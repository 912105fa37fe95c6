//! Files and their chunks.

use std::collections::HashMap;
use std::io::{Read, Write};

use anyhow::Result;
use flate2::Compression;

use super::Db;
use crate::protocol::knowledge::Kind;
use crate::rag::chunk::{self, Chunk};
use crate::rag::words;

/// What the store knows of a file.
#[derive(Clone)]
pub struct Known {
    pub id: i64,
    pub stamp: String,
    pub hash: String,
}

/// A file as it is now.
pub struct Prepared {
    pub path: String,
    pub stamp: String,
    pub hash: String,
    /// `None` when it is binary, or when its text has not changed.
    pub content: Option<Content>,
}

pub struct Content {
    pub kind: Kind,
    pub chunks: Vec<Chunk>,
    zlib: Vec<u8>,
}

impl Content {
    pub fn new(path: &str, text: &str) -> Result<Self> {
        let (kind, chunks) = chunk::split(path, text);
        let mut zlib = flate2::write::ZlibEncoder::new(Vec::new(), Compression::fast());
        zlib.write_all(text.as_bytes())?;
        Ok(Self { kind, chunks, zlib: zlib.finish()? })
    }
}

impl Db<'_> {
    pub fn files(self, source: i64) -> Result<HashMap<String, Known>> {
        let files = self.all("SELECT path, id, stamp, hash FROM files WHERE source = ?", [source], |row| {
            let (path, id, stamp, hash) = row.try_into()?;
            Ok((path, Known { id, stamp, hash }))
        });
        Ok(files?.into_iter().collect())
    }

    /// Puts the file in place of its older self, and gives the ids of its new chunks.
    pub fn put_file(self, source: i64, file: &Prepared) -> Result<Vec<i64>> {
        let key = (source, &file.path);
        let old =
            self.all("SELECT id, hash FROM files WHERE source = ? AND path = ?", key, |row| row.try_into())?;
        if let Some((id, hash)) = old.into_iter().next() as Option<(i64, String)> {
            if hash == file.hash {
                self.run("UPDATE files SET stamp = ? WHERE id = ?", (&file.stamp, id))?;
                return Ok(Vec::new());
            }
            self.delete_file(id)?;
        }
        let sql = "INSERT INTO files (source, path, stamp, hash) VALUES (?, ?, ?, ?)";
        self.run(sql, (source, &file.path, &file.stamp, &file.hash))?;
        let id = self.0.last_insert_rowid();
        let Some(Content { kind, chunks, zlib }) = &file.content else { return Ok(Vec::new()) };
        self.run("INSERT INTO contents VALUES (?, ?)", (id, zlib))?;
        chunks.iter().map(|chunk| self.put_chunk(id, &file.path, *kind, chunk)).collect()
    }

    pub(super) fn put_chunk(self, file: i64, path: &str, kind: Kind, chunk: &Chunk) -> Result<i64> {
        let Chunk { heading, line, end_line, text, symbols } = chunk;
        let sql = "INSERT INTO chunks (file, kind, line, end_line, heading, text) VALUES (?, ?, ?, ?, ?, ?)";
        self.run(sql, (file, kind.name(), line, end_line, heading, text))?;
        let id = self.0.last_insert_rowid();
        let sql = "INSERT INTO words (rowid, heading, path, text) VALUES (?, ?, ?, ?)";
        self.run(sql, (id, words::indexed_heading(heading), path, text))?;
        for (name, standing) in symbols {
            self.run("INSERT INTO symbols VALUES (?, ?, ?)", (name, *standing as u8, id))?;
        }
        Ok(id)
    }

    pub fn delete_file(self, file: i64) -> Result<()> {
        self.delete_chunks(&self.all("SELECT id FROM chunks WHERE file = ?", [file], |row| row.get(0))?)?;
        self.run("DELETE FROM contents WHERE file = ?", [file])?;
        self.run("DELETE FROM files WHERE id = ?", [file]).map(drop)
    }

    pub(super) fn delete_chunks(self, chunks: &[i64]) -> Result<()> {
        let fixed = ["words WHERE rowid", "symbols WHERE chunk", "log_lines WHERE chunk", "chunks WHERE id"];
        let vectors = self.spaces()?.into_iter().map(|space| format!("{} WHERE rowid", space.table()));
        for rows in fixed.map(String::from).into_iter().chain(vectors) {
            let sql = format!("DELETE FROM {rows} = ?");
            chunks.iter().try_for_each(|chunk| self.run(&sql, [chunk]).map(drop))?;
        }
        Ok(())
    }

    /// The whole text of the file that a chunk is from. A log has none.
    pub fn file_text(self, chunk: i64) -> Result<Option<Vec<u8>>> {
        let sql = "SELECT zlib FROM chunks JOIN contents USING (file) WHERE id = ?";
        let Some(zlib) = self.one::<Vec<u8>>(sql, [chunk])? else { return Ok(None) };
        let mut text = Vec::new();
        flate2::read::ZlibDecoder::new(&zlib[..]).take(64 << 20).read_to_end(&mut text)?;
        Ok(Some(text))
    }
}
