//! The three ways to find chunks: by name, by keywords and by vector. Each gives ids, best first.

use anyhow::Result;
use clap::ValueEnum;
use rusqlite::ToSql;

use super::vectors::to_bytes;
use super::{Db, Space};
use crate::protocol::knowledge::{Hit, Kind};

#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub source: Option<String>,
    /// A part of the path, or a glob for the whole of it.
    pub path: Option<String>,
    pub kind: Option<Kind>,
}

impl Db<'_> {
    /// Runs `sql`, in which `{filter}` stands for a further condition on the chunk's id in `column`.
    fn filtered<T>(
        self,
        sql: &str,
        column: &str,
        filter: &Filter,
        params: &[(&str, &dyn ToSql)],
        read: impl FnMut(&rusqlite::Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let source = filter.source.as_deref().map(|name| self.source(name)).transpose()?.map(|it| it.id);
        let path = filter.path.as_deref().map(|path| path.trim_start_matches("./"));
        let kind = filter.kind.map(Kind::name);
        if (source, path, kind) == (None, None, None) {
            return self.all(&sql.replace("{filter}", ""), params, read);
        }
        let condition = format!(
            "AND {column} IN (SELECT chunks.id FROM files CROSS JOIN chunks ON file = files.id
               WHERE (:source IS NULL OR source = :source) AND (:kind IS NULL OR kind = :kind)
               AND (:path IS NULL OR instr(path, :path) OR path GLOB :path))"
        );
        let own: [(&str, &dyn ToSql); 3] = [(":source", &source), (":path", &path), (":kind", &kind)];
        self.all(&sql.replace("{filter}", &condition), &[params, &own].concat()[..], read)
    }

    /// The chunks that define or declare `name`.
    pub fn by_name(self, name: &str, filter: &Filter, most: u32) -> Result<Vec<i64>> {
        let sql = "SELECT chunk FROM symbols WHERE name = :name {filter}
                   GROUP BY chunk ORDER BY min(standing), chunk LIMIT :most";
        self.filtered(sql, "+chunk", filter, &[(":name", &name), (":most", &most)], |row| row.get(0))
    }

    /// With BM25 scores, in which a heading counts more than a path, and that more than the text.
    pub fn by_keywords(self, terms: &[String], filter: &Filter, most: u32) -> Result<Vec<(i64, f64)>> {
        if terms.is_empty() {
            return Ok(Vec::new());
        }
        let sql = "SELECT rowid, -bm25(words, 4, 2, 1) AS score FROM words WHERE words MATCH :terms {filter}
                   ORDER BY score DESC LIMIT :most";
        let terms = terms.join(" OR ");
        self.filtered(sql, "+rowid", filter, &[(":terms", &terms), (":most", &most)], |row| row.try_into())
    }

    /// With cosines.
    pub fn by_vector(
        self,
        space: &Space,
        vector: &[f32],
        filter: &Filter,
        most: u32,
    ) -> Result<Vec<(i64, f64)>> {
        let sql = format!(
            "SELECT rowid, 1 - distance * distance / 2 FROM {} WHERE embedding MATCH :vector AND k = :most {{filter}}
             ORDER BY distance",
            space.table()
        );
        self.filtered(&sql, "rowid", filter, &[(":vector", &to_bytes(vector)), (":most", &most)], |row| {
            row.try_into()
        })
    }

    /// Without a score.
    pub fn hit(self, id: i64) -> Result<Option<Hit>> {
        let sql = "SELECT path, heading, text, name, kind, line, end_line
                   FROM chunks JOIN files ON files.id = file JOIN sources ON sources.id = source WHERE chunks.id = ?";
        let mut hits = self.all(sql, [id], |row| {
            let (path, heading, text, source, kind, line, end_line): (_, _, _, _, String, _, _) =
                row.try_into()?;
            let kind = Kind::from_str(&kind, true).unwrap_or_default();
            Ok(Hit { score: 0.0, path, heading, text, source, kind, line, end_line, id, file: None })
        })?;
        Ok(hits.pop())
    }
}
