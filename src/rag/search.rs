//! Hybrid search: an identifier's definition first, then vectors and keywords fused.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use super::embedding::{self, Mixed};
use super::store::{Db, Filter, Space, Store};
use super::{Knowledge, words};
use crate::bus::Scope;
use crate::protocol::knowledge::{Hit, Kind, Search};

pub const MAX_HITS: u32 = 100;
/// The rest of a longer query is left out.
const MAX_QUERY_BYTES: usize = 2000;
/// How many chunks each way of searching puts forward.
const CANDIDATES: u32 = 40;
/// Past this, keywords alone answer.
const EMBED_LIMIT: Duration = Duration::from_secs(30);
/// Each further hit from one file counts this much of the one before, so that the first hits differ.
const SAME_FILE: f64 = 0.4;
/// What code counts for a question in plain words, which a page of the docs answers better.
const CODE_FOR_QUESTION: f64 = 0.5;
/// The vectors' share of a score. A sentence is after a meaning, and a few words are after those words.
const VECTORS_IN_SENTENCE: f64 = 0.7;
const VECTORS_IN_PHRASE: f64 = 0.45;
const SENTENCE_WORDS: usize = 5;

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub enum Mode {
    #[default]
    Hybrid,
    Vectors,
    Keywords,
}

#[derive(Clone, Debug)]
pub struct Query {
    pub text: String,
    pub k: u32,
    pub filter: Filter,
    pub mode: Mode,
}

type Ranking = Vec<(i64, f64)>;

impl Knowledge {
    /// A failure is a result too, with no hits and its `error`.
    pub async fn search(&self, mut query: Query, scope: &Scope) -> Search {
        query.text.truncate(query.text.floor_char_boundary(MAX_QUERY_BYTES));
        query.k = query.k.clamp(1, MAX_HITS);
        let mut search = Search { query: query.text.clone(), ..Search::default() };
        let outcome = scope.cancellable(self.find(query, &mut search, scope)).await;
        search.error = outcome.map_err(Into::into).flatten().err().map(|error| format!("{error:#}"));
        search
    }

    async fn find(&self, query: Query, search: &mut Search, scope: &Scope) -> Result<()> {
        let store = Store::open(&self.path()).await?;
        if query.text.trim().is_empty() {
            return Ok(());
        }
        let space = store.read(|db| db.active_space()).await?;
        let probe = match space {
            _ if query.mode == Mode::Keywords => Ok(None),
            Some(space) => {
                self.embed_query(&query.text, &space, scope).await.map(|vector| Some((space, vector)))
            }
            None => Err(anyhow::anyhow!("The store has no vectors yet. `backtrail rag build` adds them.")),
        };
        let probe = match probe {
            Err(error) if query.mode == Mode::Vectors || error.is::<Mixed>() => return Err(error),
            Err(error) => {
                search.warning = Some(format!("Only keywords were searched. {error:#}"));
                None
            }
            Ok(probe) => probe,
        };

        let started = Instant::now();
        let most = CANDIDATES.max(query.k);
        let by_vector = async {
            let Some((space, vector)) = probe else { return Ok(None) };
            let filter = query.filter.clone();
            store.read(move |db| db.by_vector(&space, &vector, &filter, most).map(Some)).await
        };
        // On a connection of its own, so that both run at once.
        let by_keywords = async {
            if query.mode == Mode::Vectors {
                return Ok(None);
            }
            let (terms, filter) = (words::terms(&query.text), query.filter.clone());
            Store::open(&self.path())
                .await?
                .read(move |db| db.by_keywords(&terms, &filter, most).map(Some))
                .await
        };
        let (vectors, keywords) = tokio::try_join!(by_vector, by_keywords)?;
        let share = match (&vectors, &keywords) {
            (None, _) => 0.0,
            (_, None) => 1.0,
            _ if query.text.split_whitespace().count() >= SENTENCE_WORDS => VECTORS_IN_SENTENCE,
            _ => VECTORS_IN_PHRASE,
        };
        let scores =
            fuse([(vectors.unwrap_or_default(), share), (keywords.unwrap_or_default(), 1.0 - share)]);
        search.hits = store.read(move |db| choose(db, &query, scores)).await?;
        search.micros = started.elapsed().as_micros() as u64;
        Ok(())
    }

    async fn embed_query(&self, text: &str, space: &Space, scope: &Scope) -> Result<Vec<f32>> {
        let ours = &space.identity;
        let work = async {
            let embedder = self.embedders.get(Some(&ours.model), false, scope).await?;
            let family =
                embedding::choose_family(self.settings.knowledge.embed_family, &embedder, Some(space));
            embedding::check(ours, &embedding::identify(&embedder, family, scope).await?)?;
            Ok(embedder.embed(embedding::prefixes(family).1, &[text], scope).await?.concat())
        };
        let outcome =
            tokio::time::timeout(EMBED_LIMIT, work).await.context("The embedding server is too slow");
        let outcome = outcome.flatten();
        if outcome.is_err() {
            self.embedders.forget().await;
        }
        outcome
    }

    pub async fn hit(&self, id: i64) -> Result<Hit> {
        match Store::open(&self.path()).await?.read(move |db| db.hit(id)).await? {
            Some(hit) => Ok(hit),
            None => bail!("The store has no chunk {id} any more. Search again."),
        }
    }

    /// Puts each hit's whole file in the recording, so that it opens in a replay too.
    pub async fn record_files(&self, hits: &mut [Hit], scope: &Scope) -> Result<()> {
        for hit in hits {
            let (id, blobs) = (hit.id, scope.bus.blobs().clone());
            let store = Store::open(&self.path()).await?;
            hit.file =
                store.read(move |db| Ok(db.file_text(id)?.and_then(|text| blobs.store(&text).ok()))).await?;
        }
        Ok(())
    }
}

/// The weighted mean of each chunk's scores, once each ranking is scaled to run from 1 down to near 0.
fn fuse(rankings: [(Ranking, f64); 2]) -> HashMap<i64, f64> {
    let mut fused = HashMap::new();
    for (ranking, share) in &rankings {
        let (Some((_, best)), Some((_, worst))) = (ranking.first(), ranking.last()) else { continue };
        for (chunk, score) in ranking {
            let scaled = if best > worst { (score - worst) / (best - worst) } else { 1.0 };
            *fused.entry(*chunk).or_default() += (0.05 + 0.9 * scaled) * share;
        }
    }
    fused
}

fn choose(db: Db, query: &Query, mut scores: HashMap<i64, f64>) -> Result<Vec<Hit>> {
    let names = if query.mode == Mode::Vectors { Vec::new() } else { words::identifiers(&query.text) };
    for name in &names {
        // With one name, its declaration follows, since that often has the documentation.
        let most = if names.len() == 1 { 2 } else { 1 };
        scores.extend(db.by_name(name, &query.filter, most)?.into_iter().zip([1.0, 0.99]));
    }
    let asks_how = words::asks_how(&query.text);
    let mut ranked = Vec::from_iter(scores);
    ranked.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
    let mut hits: Vec<Hit> = Vec::new();
    for (chunk, score) in ranked {
        let Some(hit) = db.hit(chunk)? else { continue };
        let earlier = hits.iter().filter(|it| (&it.source, &it.path) == (&hit.source, &hit.path)).count();
        let weight = match hit.kind {
            _ if score > 0.98 => 1.0,
            Kind::Log => 1.0,
            Kind::Code if asks_how => SAME_FILE.powi(earlier as i32) * CODE_FOR_QUESTION,
            _ => SAME_FILE.powi(earlier as i32),
        };
        hits.push(Hit { score: (score * weight * 1000.0).round() / 1000.0, ..hit });
    }
    hits.sort_by(|a, b| b.score.total_cmp(&a.score));
    hits.truncate(query.k as usize);
    Ok(hits)
}
