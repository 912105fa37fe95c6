//! Answers the pickers. The newest question wins.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Result;
use futures::future::BoxFuture;

use crate::journal::Recording;
use crate::protocol::playback::{MAX_MATCHES, Match, PlaybackCommand, Query};
use crate::reports::library::{Library, Session};
use crate::reports::search::{Hit, Search};
use crate::text::clock;

pub struct LookUp {
    library: Library,
    /// The live run's recording, which is no other session.
    own: Option<PathBuf>,
    asked: Arc<AtomicU64>,
}

impl LookUp {
    pub fn new(library: Library, own: Option<PathBuf>) -> Self {
        Self { library, own, asked: Arc::default() }
    }

    pub fn start(&self, recording: Recording, query: Query) -> BoxFuture<'static, Result<Vec<Match>>> {
        let (library, own, asked) = (self.library.clone(), self.own.clone(), self.asked.clone());
        let number = asked.fetch_add(1, Ordering::Relaxed) + 1;
        let work = move || match query {
            Query::Text(text) if text.is_empty() => Ok(Vec::new()),
            Query::Text(text) => {
                let mut search = Search::new(&text)?;
                let events = recording.events()?.take_while(|_| asked.load(Ordering::Relaxed) == number);
                Ok(events.filter_map(|event| search.look_at(&event)).map(of_hit).take(MAX_MATCHES).collect())
            }
            Query::Sessions(words) => {
                let others = library.search(&words).into_iter().filter(|it| Some(&it.dir) != own.as_ref());
                Ok(others.map(of_session).take(MAX_MATCHES).collect())
            }
        };
        Box::pin(async move { tokio::task::spawn_blocking(work).await? })
    }
}

fn of_hit(hit: Hit) -> Match {
    Match { when: clock(hit.t), kind: hit.kind.into(), text: hit.text, go: PlaybackCommand::Seek(hit.seq) }
}

fn of_session(session: Session) -> Match {
    let (when, text) = (session.date(), session.headline());
    Match { when, kind: session.command, text, go: PlaybackCommand::Open(session.dir) }
}
