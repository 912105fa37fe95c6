//! Brings the store up to date with its sources. A file changes in one step, with its vectors, so an
//! interrupted build leaves a whole store, and the next one goes on from there.

use std::collections::HashMap;

use anyhow::{Result, bail};
use futures::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use sha2::{Digest, Sha256};
use tokio::sync::watch;

use super::embedding::{Embedding, Mixed};
use super::meter::Meter;
use super::source::{Clones, Entry, MAX_FILE_BYTES, Recipe, Tree};
use super::store::{Content, Known, Prepared, Source, Store};
use super::{Knowledge, words};
use crate::bus::{Cancelled, Scope};
use crate::protocol::payload::hex;
use crate::protocol::run::Level;
use crate::secrets::is_secret_file;
use crate::text;

const BATCH_FILES: usize = 32;
/// Batches that are read and split at once.
const WORKERS: usize = 2;

#[derive(Debug, Default, Serialize)]
pub struct BuildReport {
    pub added: u64,
    pub changed: u64,
    pub removed: u64,
    pub unchanged: u64,
    /// Binary, too large or unreadable.
    pub skipped: u64,
    /// Chunks that were sent to the embedding server.
    pub embedded: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
}

impl std::fmt::Display for BuildReport {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { added, changed, removed, unchanged, skipped, embedded, .. } = self;
        write!(
            f,
            "Files: {added} added, {changed} changed, {removed} removed, {unchanged} unchanged, {skipped} skipped \
             (binary, unreadable or over 4 MiB). Chunks embedded: {embedded}."
        )
    }
}

impl Knowledge {
    /// With no recipe, every source is built again. With `replace`, the vectors may change their model.
    pub async fn build(&self, recipes: Vec<Recipe>, replace: bool, scope: &Scope) -> Result<BuildReport> {
        let outcome = scope.cancellable(self.build_all(recipes, replace, scope)).await;
        self.announce(scope).await;
        match outcome {
            Ok(Err(error)) if !scope.cancel.is_cancelled() => Err(error),
            Ok(Ok(report)) => Ok(report),
            _ => bail!(
                "The build was interrupted. The store is whole, and the same command goes on from here."
            ),
        }
    }

    async fn build_all(&self, recipes: Vec<Recipe>, replace: bool, scope: &Scope) -> Result<BuildReport> {
        let mut clones = Clones::default();
        let trees = self.open_sources(recipes, &mut clones, scope).await?;
        let store = Store::create(&self.path()).await?;
        let mut report = BuildReport::default();
        let mut embedding = match self.embedding(&store, replace, true, scope).await {
            Ok(embedding) => Some(embedding),
            Err(error) if replace || error.is::<Mixed>() || error.is::<Cancelled>() => return Err(error),
            Err(error) => {
                self.go_without_vectors(&error, &mut report, scope).await;
                None
            }
        };
        // The old vectors serve searches until the new ones are complete.
        if let Some(embedding) = embedding.as_mut().filter(|it| !it.space.active) {
            let (_, no_more) = watch::channel(());
            embedding.fill(&store, no_more, &mut report.embedded, scope).await?;
            let space = embedding.space.clone();
            store.write(move |db| db.keep_only_space(Some(&space))).await?;
        }

        let (stored, more) = watch::channel(());
        let mut indexer =
            Indexer { store: &store, embedding: embedding.clone(), report: &mut report, stored, scope };
        let index = async move {
            for tree in &trees {
                indexer.index(tree).await?;
            }
            drop(clones);
            anyhow::Ok(())
        };
        let mut filled = 0;
        let fill = async {
            let Some(embedding) = &embedding else { return Ok(None) };
            Ok(embedding.fill(&store, more, &mut filled, scope).await.err())
        };
        let ((), failure) = tokio::try_join!(index, fill)?;
        report.embedded += filled;
        if let Some(error) = failure.filter(|_| !scope.cancel.is_cancelled()) {
            self.go_without_vectors(&error, &mut report, scope).await;
        }
        store.shrink().await?;
        Ok(report)
    }

    /// A source that the store has may be named by its name, and keeps its patterns unless new ones are given.
    async fn open_sources(
        &self,
        mut recipes: Vec<Recipe>,
        clones: &mut Clones,
        scope: &Scope,
    ) -> Result<Vec<Tree>> {
        let sources = match Store::open(&self.path()).await {
            Ok(store) => store.read(|db| db.sources()).await?,
            Err(error) if recipes.is_empty() => return Err(error),
            Err(_) => Vec::new(),
        };
        let kept = sources
            .iter()
            .filter_map(|it| Some((it, serde_json::from_str::<Recipe>(it.recipe.as_ref()?).ok()?)));
        let kept: Vec<_> = kept.collect();
        let is_all = recipes.is_empty();
        if is_all {
            recipes
                .extend(kept.iter().map(|(it, _)| Recipe { source: it.name.clone(), ..Recipe::default() }));
        }
        let mut trees = Vec::new();
        for mut recipe in recipes {
            let is_path = !is_all && !recipe.is_preset() && std::path::Path::new(&recipe.source).exists();
            let known = kept.iter().find(|(it, _)| it.name == recipe.source && !is_path);
            if let Some((_, old)) = known.cloned() {
                let has_patterns = !recipe.include.is_empty() || !recipe.exclude.is_empty();
                let revision = recipe.revision.clone().or(old.revision.clone());
                recipe = Recipe {
                    source: old.source.clone(),
                    revision,
                    ..if has_patterns { recipe } else { old }
                };
            }
            match self.open_source(recipe, known.map(|(source, _)| *source), clones, scope).await {
                Ok(tree) => trees.push(tree),
                // One source that is out of reach does not keep the others, or their vectors, waiting.
                Err(error) if is_all => scope.notice(Level::Warning, format!("{error:#}")),
                Err(error) => return Err(error),
            }
        }
        Ok(trees)
    }

    async fn open_source(
        &self,
        recipe: Recipe,
        known: Option<&Source>,
        clones: &mut Clones,
        scope: &Scope,
    ) -> Result<Tree> {
        let tree = Tree::open(recipe, &self.targets, &self.settings.dirs, clones, scope).await?;
        if let Some(source) = known.filter(|source| source.location != tree.location) {
            bail!("The source {} is at {}. Name that machine with --target.", source.name, source.location);
        }
        if tree.entries.is_empty() {
            bail!(
                "{} has no files, or the patterns and .gitignore leave none. It was left as it is.",
                tree.location
            );
        }
        Ok(tree)
    }

    async fn go_without_vectors(&self, error: &anyhow::Error, report: &mut BuildReport, scope: &Scope) {
        let warning =
            format!("{error:#} Keyword search works. `backtrail rag build` adds the missing vectors later.");
        scope.notice(Level::Warning, &warning);
        report.warning = Some(warning);
        self.embedders.forget().await;
    }
}

struct Indexer<'a> {
    store: &'a Store,
    embedding: Option<Embedding>,
    report: &'a mut BuildReport,
    /// Tells of new chunks that wait for vectors.
    stored: watch::Sender<()>,
    scope: &'a Scope,
}

impl Indexer<'_> {
    async fn index(&mut self, tree: &Tree) -> Result<()> {
        let (name, location) = (tree.name().to_owned(), tree.location.clone());
        let recipe = serde_json::to_string(&tree.recipe)?;
        let known = self.store.write(move |db| {
            let source = db.ensure_source(&name, &location, Some(&recipe))?.id;
            Ok((source, db.files(source)?))
        });
        let (source, mut gone) = known.await?;
        let mut stale = Vec::new();
        for entry in &tree.entries {
            if entry.bytes > MAX_FILE_BYTES || is_secret_file(&entry.path) {
                self.report.skipped += 1;
                continue;
            }
            match gone.remove(&entry.path) {
                Some(known) if known.stamp != entry.stamp => stale.push((entry.clone(), Some(known))),
                Some(known) if known.hash.is_empty() => self.report.skipped += 1,
                Some(_) => self.report.unchanged += 1,
                None => stale.push((entry.clone(), None)),
            }
        }
        stale.sort_by(|a, b| a.0.path.cmp(&b.0.path));

        let (scope, total) = (self.scope, stale.len());
        let (mut meter, mut done) = (Meter::new("Reading", "files", scope), 0);
        let batches: Vec<_> =
            stale.chunks(BATCH_FILES).map(|batch| prepare(tree, batch.to_vec(), scope)).collect();
        let mut batches = stream::iter(batches).buffered(WORKERS);
        while let Some(files) = batches.try_next().await? {
            self.report.skipped += ((total - done).min(BATCH_FILES) - files.len()) as u64;
            self.put(source, files).await?;
            done = total.min(done + BATCH_FILES);
            meter.report(done as u64, total as u64);
        }
        self.report.removed += gone.values().filter(|known| !known.hash.is_empty()).count() as u64;
        let commit = tree.commit.clone();
        let finished = self.store.write(move |db| {
            gone.values().try_for_each(|known| db.delete_file(known.id))?;
            db.finish_source(source, commit.as_deref())
        });
        finished.await
    }

    /// A new file can be found at once. A changed one keeps its old chunks until the new ones have vectors.
    async fn put(&mut self, source: i64, files: Vec<(Prepared, Option<Known>)>) -> Result<()> {
        let mut rows = Vec::new();
        for (file, known) in files {
            let mut vectors = Vec::new();
            match (&file.content, known) {
                (None, _) if file.hash.is_empty() => self.report.skipped += 1,
                (None, _) => self.report.unchanged += 1,
                (Some(_), None) => self.report.added += 1,
                (Some(content), Some(known)) => {
                    self.report.changed += 1;
                    vectors = self.vectors_for(&file.path, content, known.id).await?;
                }
            }
            rows.push((file, vectors));
        }
        let space = self.store.read(|db| db.active_space()).await?;
        let written = self.store.write(move |db| {
            for (file, vectors) in &rows {
                for (chunk, vector) in db.put_file(source, file)?.into_iter().zip(vectors) {
                    space
                        .iter()
                        .zip(vector)
                        .try_for_each(|(space, vector)| db.put_vector(space, chunk, vector))?;
                }
            }
            Ok(())
        });
        written.await?;
        self.stored.send_replace(());
        Ok(())
    }

    /// One for each chunk, as far as the old file and the server give them.
    async fn vectors_for(
        &mut self,
        path: &str,
        content: &Content,
        old: i64,
    ) -> Result<Vec<Option<Vec<f32>>>> {
        let reusable = self.store.read(move |db| match db.active_space()? {
            Some(space) => db.vectors_of_file(&space, old),
            None => Ok(HashMap::new()),
        });
        let mut vectors = reusable.await?;
        let passages =
            content.chunks.iter().map(|it| words::passage(content.kind, path, &it.heading, &it.text));
        let passages: Vec<_> = passages.collect();
        let missing: Vec<_> =
            passages.iter().filter(|it| !vectors.contains_key(*it)).map(String::as_str).collect();
        if let Some(embedding) = &self.embedding {
            match embedding.embed(&missing, self.scope).await {
                Ok(fresh) => {
                    self.report.embedded += fresh.len() as u64;
                    vectors.extend(missing.into_iter().map(String::from).zip(fresh));
                }
                Err(error) if self.scope.cancel.is_cancelled() => return Err(error),
                // The pass that fills in vectors meets the same fault, and reports it.
                Err(_) => self.embedding = None,
            }
        }
        Ok(passages.iter().map(|passage| vectors.get(passage).cloned()).collect())
    }
}

/// Reads and splits files. One that cannot be read is left out, so the store keeps what it has of it.
async fn prepare(
    tree: &Tree,
    batch: Vec<(Entry, Option<Known>)>,
    scope: &Scope,
) -> Result<Vec<(Prepared, Option<Known>)>> {
    let contents = tree.read(batch.iter().map(|(entry, _)| entry.path.clone()).collect(), scope).await?;
    let one = |((Entry { path, stamp, .. }, known), bytes): ((Entry, Option<Known>), Vec<u8>)| {
        let text = Some(text::decode(&bytes)).filter(|text| is_indexable(text));
        let hash = text.as_ref().map(|text| hex(&Sha256::digest(text))).unwrap_or_default();
        let news = text.filter(|_| known.as_ref().is_none_or(|known| known.hash != hash));
        let content = news.map(|text| Content::new(&path, &text)).transpose()?;
        Ok((Prepared { path, stamp, hash, content }, known))
    };
    let readable = batch.into_iter().zip(contents).filter_map(|(file, bytes)| Some((file, bytes?)));
    tokio::task::spawn_blocking(move || readable.map(one).collect()).await?
}

/// A private key is text, and still has no place in a store that a model reads.
fn is_indexable(text: &str) -> bool {
    let is_odd = |it: &char| *it == '\u{fffd}' || it.is_control() && !it.is_whitespace() && *it != '\x1b';
    let is_key = text.starts_with("-----BEGIN") && text.contains("PRIVATE KEY");
    !text.contains('\0')
        && !is_key
        && text.chars().take(4096).filter(is_odd).count() <= 4 + text.len().min(4096) / 20
}
