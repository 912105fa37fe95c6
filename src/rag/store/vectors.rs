//! The vectors, and which model they are from.

use std::collections::HashMap;

use anyhow::Result;
use clap::ValueEnum;
use rusqlite::Row;

use super::Db;
use crate::config::knowledge::Family;
use crate::protocol::knowledge::Kind;
use crate::rag::words;

/// What must be the same for two vectors to be compared.
#[derive(Clone)]
pub struct Identity {
    pub model: String,
    pub family: Family,
    pub fingerprint: Vec<f32>,
}

/// One model's vectors.
#[derive(Clone)]
pub struct Space {
    id: i64,
    pub identity: Identity,
    /// Searches use it. Another may be filling, to take its place.
    pub active: bool,
}

impl Space {
    pub(super) fn table(&self) -> String {
        format!("vectors_{}", self.id)
    }
}

pub(super) fn to_bytes(vector: &[f32]) -> Vec<u8> {
    vector.iter().flat_map(|it| it.to_le_bytes()).collect()
}

fn from_bytes(bytes: &[u8]) -> Vec<f32> {
    bytes.as_chunks().0.iter().map(|&it| f32::from_le_bytes(it)).collect()
}

const PASSAGES: &str =
    "SELECT chunks.id, kind, path, heading, text FROM chunks JOIN files ON files.id = file";

fn passage(row: &Row) -> rusqlite::Result<(i64, String)> {
    let (id, kind, path, heading, text): (i64, String, String, String, String) = row.try_into()?;
    Ok((id, words::passage(Kind::from_str(&kind, true).unwrap_or_default(), &path, &heading, &text)))
}

impl Db<'_> {
    pub fn spaces(self) -> Result<Vec<Space>> {
        self.all("SELECT id, model, family, fingerprint, active FROM embeddings", [], |row| {
            let (id, model, family, fingerprint, active): (_, _, String, Vec<u8>, _) = row.try_into()?;
            let family = Family::from_str(&family, true).unwrap_or(Family::Generic);
            Ok(Space {
                id,
                identity: Identity { model, family, fingerprint: from_bytes(&fingerprint) },
                active,
            })
        })
    }

    pub fn active_space(self) -> Result<Option<Space>> {
        Ok(self.spaces()?.into_iter().find(|space| space.active))
    }

    /// The first is active at once.
    pub fn add_space(self, identity: Identity) -> Result<Space> {
        let active = self.active_space()?.is_none();
        let Identity { model, family, fingerprint } = &identity;
        let (dimension, family) = (fingerprint.len() as u32, format!("{family:?}").to_lowercase());
        let sql =
            "INSERT INTO embeddings (model, dimension, family, fingerprint, active) VALUES (?, ?, ?, ?, ?)";
        self.run(sql, (model, dimension, family, to_bytes(fingerprint), active))?;
        let space = Space { id: self.0.last_insert_rowid(), identity, active };
        // The vectors have length 1, so the plain distance ranks them as the cosine would, and is quicker.
        self.run(
            &format!("CREATE VIRTUAL TABLE {} USING vec0(embedding float[{dimension}])", space.table()),
            [],
        )?;
        Ok(space)
    }

    pub fn keep_only_space(self, kept: Option<&Space>) -> Result<()> {
        for space in self.spaces()?.iter().filter(|space| kept.is_none_or(|kept| kept.id != space.id)) {
            self.run(&format!("DROP TABLE {}", space.table()), [])?;
            self.run("DELETE FROM embeddings WHERE id = ?", [space.id])?;
        }
        self.run("UPDATE embeddings SET active = 1", []).map(drop)
    }

    /// Asks sqlite-vec's table of ids, since the table itself would be scanned.
    pub(super) fn vector_count(self, space: &Space) -> Result<u64> {
        self.count(&format!("SELECT count(*) FROM {}_rowids", space.table()))
    }

    pub fn unembedded_count(self, space: &Space) -> Result<u64> {
        Ok(self.count("SELECT count(*) FROM chunks")?.saturating_sub(self.vector_count(space)?))
    }

    /// The next chunks that have no vector, each with the text to embed.
    pub fn unembedded(self, space: &Space, after: i64, most: u32) -> Result<Vec<(i64, String)>> {
        let table = space.table();
        let sql = format!(
            "{PASSAGES} WHERE chunks.id > ? AND chunks.id NOT IN (SELECT rowid FROM {table}_rowids)
             ORDER BY chunks.id LIMIT ?"
        );
        self.all(&sql, (after, most), passage)
    }

    /// Does nothing if another writer has meanwhile deleted the chunk, or given it a vector.
    pub fn put_vector(self, space: &Space, chunk: i64, vector: &[f32]) -> Result<()> {
        let table = space.table();
        let sql =
            format!("SELECT id FROM chunks WHERE id = ? AND id NOT IN (SELECT rowid FROM {table}_rowids)");
        if self.one::<i64>(&sql, [chunk])?.is_some() {
            self.run(
                &format!("INSERT INTO {table} (rowid, embedding) VALUES (?, ?)"),
                (chunk, to_bytes(vector)),
            )?;
        }
        Ok(())
    }

    /// By the text that was embedded, so that an edit costs only the chunks that it touched.
    pub fn vectors_of_file(self, space: &Space, file: i64) -> Result<HashMap<String, Vec<f32>>> {
        let sql = format!("SELECT embedding FROM {} WHERE rowid = ?", space.table());
        let mut vectors = HashMap::new();
        for (chunk, passage) in self.all(&format!("{PASSAGES} WHERE file = ?"), [file], passage)? {
            vectors.extend(self.one::<Vec<u8>>(&sql, [chunk])?.map(|bytes| (passage, from_bytes(&bytes))));
        }
        Ok(vectors)
    }
}
