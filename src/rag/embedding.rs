//! An embedding server together with the store's vectors that it may add to.

use std::sync::Arc;

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::watch;

use super::meter::Meter;
use super::store::{Identity, Space, Store};
use crate::bus::Scope;
use crate::config::knowledge::Family;
use crate::llm::Embedder;

const FINGERPRINT_TEXT: &str = "a null pointer in the garden";
/// Another quantisation of a model stays above this cosine. Another model comes nowhere near it.
const SAME_MODEL: f32 = 0.9;
const BATCH: u32 = 32;
/// The server has its next batch before it has finished the last.
const IN_FLIGHT: usize = 3;

/// The server's model is not the one that made the store's vectors.
#[derive(Debug, thiserror::Error)]
#[error(
    "The store's vectors are from the model {ours}, and the server has {theirs}. Vectors of two models cannot be \
     mixed. Serve the store's model, or rebuild them with `backtrail rag build --rebuild`."
)]
pub struct Mixed {
    ours: String,
    theirs: String,
}

/// For a document and for a query.
pub fn prefixes(family: Family) -> (&'static str, &'static str) {
    match family {
        Family::Nomic => ("search_document: ", "search_query: "),
        Family::E5 => ("passage: ", "query: "),
        Family::Generic => ("", ""),
    }
}

fn family_of(model: &str) -> Family {
    let model = model.to_lowercase();
    match model.split(|it: char| !it.is_alphanumeric()).any(|word| word == "e5") {
        _ if model.contains("nomic") => Family::Nomic,
        true => Family::E5,
        false => Family::Generic,
    }
}

pub async fn identify(embedder: &Embedder, family: Family, scope: &Scope) -> Result<Identity> {
    let fingerprint = embedder.embed(prefixes(family).0, &[FINGERPRINT_TEXT], scope).await?.concat();
    Ok(Identity { model: embedder.name(), family, fingerprint })
}

/// Unless the user names a family, a store keeps the one that it was built with.
pub fn choose_family(named: Option<Family>, embedder: &Embedder, space: Option<&Space>) -> Family {
    let kept = space.map(|it| &it.identity).filter(|it| it.model == embedder.name()).map(|it| it.family);
    named.or(kept).unwrap_or_else(|| family_of(&embedder.name()))
}

pub fn check(ours: &Identity, theirs: &Identity) -> Result<(), Mixed> {
    let cosine: f32 = ours.fingerprint.iter().zip(&theirs.fingerprint).map(|(a, b)| a * b).sum();
    let [ours_said, mut theirs_said] = [ours, theirs].map(|it| {
        let family = format!("{:?}", it.family).to_lowercase();
        format!("{} ({} dimensions, family {family})", it.model, it.fingerprint.len())
    });
    if ours_said == theirs_said {
        if cosine >= SAME_MODEL || ours.fingerprint == theirs.fingerprint {
            return Ok(());
        }
        theirs_said = "another of the same name".into();
    }
    Err(Mixed { ours: ours_said, theirs: theirs_said })
}

#[derive(Clone)]
pub struct Embedding {
    pub embedder: Arc<Embedder>,
    pub space: Space,
}

impl Embedding {
    /// Finds or makes the space for this model. Another model than the store's is `Mixed`, unless `replace`.
    pub async fn join(
        store: &Store,
        embedder: Arc<Embedder>,
        identity: Identity,
        replace: bool,
    ) -> Result<Self> {
        let space = store.write(move |db| {
            if let Some(active) = db.active_space()?.filter(|_| !replace) {
                check(&active.identity, &identity)?;
            }
            match db.spaces()?.into_iter().find(|space| check(&space.identity, &identity).is_ok()) {
                Some(space) => Ok(space),
                None => db.add_space(identity),
            }
        });
        Ok(Self { embedder, space: space.await? })
    }

    pub async fn embed(&self, passages: &[&str], scope: &Scope) -> Result<Vec<Vec<f32>>> {
        let Identity { family, fingerprint, .. } = &self.space.identity;
        let mut vectors = Vec::new();
        for batch in passages.chunks(BATCH as usize) {
            vectors.extend(self.embedder.embed(prefixes(*family).0, batch, scope).await?);
        }
        ensure!(
            vectors.iter().all(|it| it.len() == fingerprint.len()),
            "The embedding server changed its model."
        );
        Ok(vectors)
    }

    /// Gives each chunk that lacks one a vector, and counts them in `done`. While the sender of `more` lives,
    /// further chunks may come.
    pub async fn fill(
        &self,
        store: &Store,
        more: watch::Receiver<()>,
        done: &mut u64,
        scope: &Scope,
    ) -> Result<()> {
        let batches = stream::try_unfold((0, more.clone()), move |(after, mut more)| async move {
            loop {
                let (is_last_look, space) = (more.has_changed().is_err(), self.space.clone());
                let batch = store.read(move |db| db.unembedded(&space, after, BATCH)).await?;
                match batch.last() {
                    Some(&(last, _)) => return anyhow::Ok(Some((batch, (last, more)))),
                    None if is_last_look => return Ok(None),
                    None => drop(more.changed().await),
                }
            }
        });
        let embed = |batch: Vec<(i64, String)>| async move {
            let vectors = self.embed(&Vec::from_iter(batch.iter().map(|(_, it)| it.as_str())), scope).await?;
            let (space, count) = (self.space.clone(), batch.len() as u64);
            let rows: Vec<_> = batch.into_iter().map(|(chunk, _)| chunk).zip(vectors).collect();
            let left = store.write(move |db| {
                rows.iter().try_for_each(|(chunk, vector)| db.put_vector(&space, *chunk, vector))?;
                db.unembedded_count(&space)
            });
            anyhow::Ok((count, left.await?))
        };
        let mut embedded = batches.map_ok(embed).try_buffer_unordered(IN_FLIGHT).boxed();
        let (mut meter, before) = (Meter::new("Embedding", "chunks", scope), *done);
        while let Some((count, left)) = embedded.try_next().await? {
            *done += count;
            // Until all is read, the total is unknown.
            if more.has_changed().is_err() {
                meter.report(*done - before, *done - before + left);
            }
        }
        Ok(())
    }
}
