//! The knowledge store: docs, source and logs, split into chunks and searched by meaning and by word.

mod build;
mod chunk;
mod embedding;
mod follow;
mod log_line;
mod meter;
mod search;
mod source;
mod store;
mod words;

pub use follow::Log;
pub use search::{MAX_HITS, Mode, Query};
pub use source::Recipe;
pub use store::Filter;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use tokio::sync::Mutex;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::bus::Scope;
use crate::config::Settings;
use crate::exec::Targets;
use crate::llm::Embedders;
use crate::protocol::knowledge::{KnowledgeEvent, StoreInfo};
use crate::protocol::ports::Prompter;
use embedding::Embedding;
use store::Store;

pub struct Knowledge {
    settings: Arc<Settings>,
    targets: Arc<Targets>,
    embedders: Embedders,
    /// By the source's name.
    following: Mutex<HashMap<String, (CancellationToken, JoinHandle<()>)>>,
}

impl Knowledge {
    /// Opens nothing yet.
    pub fn new(settings: Arc<Settings>, targets: Arc<Targets>, prompter: Arc<dyn Prompter>) -> Self {
        Self {
            embedders: Embedders::new(settings.clone(), prompter),
            settings,
            targets,
            following: Mutex::default(),
        }
    }

    pub fn path(&self) -> PathBuf {
        let Settings { knowledge, dirs, .. } = &*self.settings;
        match &knowledge.db {
            Some(db) => db.strip_prefix("~").map_or_else(|_| db.clone(), |rest| dirs.home.join(rest)),
            None => dirs.data.join("knowledge.db"),
        }
    }

    pub async fn info(&self) -> Result<StoreInfo> {
        let mut info = Store::open(&self.path()).await?.info().await?;
        let following = self.following.lock().await;
        info.sources.iter_mut().for_each(|source| source.following = following.contains_key(&source.name));
        Ok(info)
    }

    /// Tells the panes what the store holds.
    pub async fn announce(&self, scope: &Scope) {
        let empty = |_| StoreInfo { path: self.path().display().to_string(), ..StoreInfo::default() };
        scope.emit(KnowledgeEvent::Store(self.info().await.unwrap_or_else(empty)));
    }

    /// Deletes one source, or with `None` the whole store, and says what went.
    pub async fn delete(&self, source: Option<String>, scope: &Scope) -> Result<String> {
        // Opening it first shows that the file is a store, and no other file of the user's.
        let store = Store::open(&self.path()).await?;
        let deleted = match source {
            Some(wanted) => {
                let source = store.read(move |db| db.source(&wanted)).await?;
                self.unfollow(&source.name).await;
                store.write(move |db| db.delete_source(source.id)).await?;
                store.shrink().await?;
                source.name
            }
            None => {
                drop(store);
                let path = self.path().display().to_string();
                std::fs::remove_file(&path)?;
                ["-wal", "-shm"]
                    .iter()
                    .for_each(|ending| drop(std::fs::remove_file(format!("{path}{ending}"))));
                path
            }
        };
        self.announce(scope).await;
        Ok(deleted)
    }

    pub async fn shut_down(&self) {
        let names: Vec<_> = self.following.lock().await.keys().cloned().collect();
        for name in names {
            self.unfollow(&name).await;
        }
        self.embedders.forget().await;
    }

    async fn embedding(
        &self,
        store: &Store,
        replace: bool,
        may_download: bool,
        scope: &Scope,
    ) -> Result<Embedding> {
        let space = store.read(|db| db.active_space()).await?.filter(|_| !replace);
        let in_use = space.as_ref().map(|space| space.identity.model.as_str());
        let embedder = self.embedders.get(in_use, may_download, scope).await?;
        let family =
            embedding::choose_family(self.settings.knowledge.embed_family, &embedder, space.as_ref());
        let identity = embedding::identify(&embedder, family, scope).await?;
        Embedding::join(store, embedder, identity, replace).await
    }
}
