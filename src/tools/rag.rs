//! The `rag_*` tools.

use anyhow::{Result, bail};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{Catalog, Context, Output, Tool};
use crate::config::knowledge::KnowledgeSettings;
use crate::protocol::knowledge::{Hit, Kind, KnowledgeEvent};
use crate::protocol::tool::Class;
use crate::rag::{Filter, Log, Mode, Query, Recipe};

const BYTES_PER_TOKEN: usize = 3;
/// A hit that would get less of the budget than this is left out.
const SHORTEST_HIT: usize = 160;

pub(super) fn register(catalog: &mut Catalog) {
    catalog.add::<Search>();
    catalog.add::<Pin>();
    catalog.add::<Info>();
    catalog.add::<Build>();
    catalog.add::<Follow>();
    catalog.add::<Unfollow>();
    catalog.add::<Delete>();
}

/// Search the indexed docs, source and logs for one concept or identifier.
#[derive(Deserialize, JsonSchema)]
struct Search {
    query: String,
    /// How many hits.
    k: Option<u32>,
    source: Option<String>,
    /// A part of the path.
    path: Option<String>,
    kind: Option<Kind>,
}

impl Tool for Search {
    const NAME: &'static str = "rag_search";
    const CLASS: Class = Class::Read;

    async fn run(self, Context { scope, services }: &Context) -> Result<Output> {
        let given = |text: Option<String>| text.filter(|text| !text.is_empty());
        let filter = Filter { source: given(self.source), path: given(self.path), kind: self.kind };
        let query = Query { text: self.query, k: self.k.unwrap_or(5), filter, mode: Mode::Hybrid };
        let mut search = services.knowledge.search(query, scope).await;
        let fitted = fit(&search.hits, &services.settings.knowledge);
        services.knowledge.record_files(&mut search.hits, scope).await?;
        scope.emit(KnowledgeEvent::Searched(search.clone()));

        let left_out = search.hits.len() - fitted.len();
        search.hits = fitted;
        if let Some(error) = search.error.clone() {
            let text = format!("{error} Go on without it.");
            return Ok(Output::new(text, search)?.failed(error));
        }
        let mut parts: Vec<_> = search.hits.iter().map(quote).collect();
        parts.extend(parts.is_empty().then(|| "No hits.".into()));
        parts.extend((left_out > 0).then(|| format!("{left_out} more hits did not fit.")));
        Output::new(parts.join("\n\n"), search)
    }
}

/// Cuts the hits to the budget. A better hit gets a larger share, and what a short one leaves goes to the rest.
fn fit(hits: &[Hit], settings: &KnowledgeSettings) -> Vec<Hit> {
    let mut room = settings.budget_tokens.saturating_mul(BYTES_PER_TOKEN);
    let mut fitted = Vec::new();
    for (rank, hit) in hits.iter().enumerate() {
        let label = quote(hit).len() - hit.text.len();
        let share = (room / (2 * (hits.len() - rank) + 1) * 3).saturating_sub(label + '…'.len_utf8());
        let share = share.max(SHORTEST_HIT);
        let by_chars = hit.text.char_indices().nth(settings.text_chars).map_or(hit.text.len(), |(at, _)| at);
        let mut text = hit.text[..hit.text.floor_char_boundary(share.min(by_chars))].to_owned();
        if text.len() < hit.text.len() && text.pop().is_some() {
            text.push('…');
        }
        if rank > 0 && label + text.len() > room {
            break;
        }
        room = room.saturating_sub(label + text.len());
        fitted.push(Hit { text, ..hit.clone() });
    }
    fitted
}

fn quote(hit: &Hit) -> String {
    format!("{} ({}) id {}\n{}", hit.place(), hit.heading, hit.id, hit.text)
}

/// Put a hit's whole text into the conversation.
#[derive(Deserialize, JsonSchema)]
struct Pin {
    /// As rag_search gave it.
    id: i64,
}

impl Tool for Pin {
    const NAME: &'static str = "rag_pin";
    const CLASS: Class = Class::Read;

    async fn run(self, Context { scope, services }: &Context) -> Result<Output> {
        let hit = services.knowledge.hit(self.id).await?;
        scope.emit(KnowledgeEvent::Pinned { hit: hit.clone() });
        Output::new(quote(&hit), hit)
    }
}

/// List the knowledge store's sources.
#[derive(Deserialize, JsonSchema)]
struct Info {}

impl Tool for Info {
    const NAME: &'static str = "rag_info";
    const CLASS: Class = Class::Read;

    async fn run(self, Context { scope, services }: &Context) -> Result<Output> {
        services.knowledge.announce(scope).await;
        let info = services.knowledge.info().await?;
        Output::new(info.to_string(), info)
    }
}

/// Index a source, or bring it up to date.
#[derive(Deserialize, JsonSchema)]
struct Build {
    /// A folder, target:FOLDER, a git URL, `lvgl`, or a source's name. Without it, all sources.
    source: Option<String>,
    /// Patterns as in .gitignore.
    #[serde(default)]
    include: Vec<String>,
    #[serde(default)]
    exclude: Vec<String>,
}

impl Tool for Build {
    const NAME: &'static str = "rag_build";
    const CLASS: Class = Class::Write;

    async fn run(self, Context { scope, services }: &Context) -> Result<Output> {
        let Self { source, include, exclude } = self;
        let recipe = source.map(|source| Recipe { source, include, exclude, revision: None });
        let report = services.knowledge.build(Vec::from_iter(recipe), false, scope).await?;
        Output::new(report.to_string(), report)
    }
}

/// Stream the target's journal, or a log file, into the store for the rest of this run.
#[derive(Deserialize, JsonSchema)]
struct Follow {
    /// Without it, the journal.
    file: Option<String>,
    /// Only this systemd unit.
    unit: Option<String>,
    #[serde(default)]
    sudo: bool,
}

impl Tool for Follow {
    const NAME: &'static str = "rag_follow";
    const CLASS: Class = Class::Write;

    async fn run(self, Context { scope, services }: &Context) -> Result<Output> {
        let Self { file, unit, sudo } = self;
        let source = services.knowledge.follow_in_background(Log { file, unit, sudo }, scope).await?;
        Output::new(format!("Following it as the source {source}."), json!({ "source": source }))
    }
}

/// Stop following a log. Its lines stay.
#[derive(Deserialize, JsonSchema)]
struct Unfollow {
    source: String,
}

impl Tool for Unfollow {
    const NAME: &'static str = "rag_unfollow";
    const CLASS: Class = Class::Observe;

    async fn run(self, Context { scope, services }: &Context) -> Result<Output> {
        if !services.knowledge.unfollow(&self.source).await {
            bail!("This run does not follow `{}`. rag_info lists the sources.", self.source);
        }
        services.knowledge.announce(scope).await;
        Output::new(format!("No longer following {}.", self.source), json!({ "source": self.source }))
    }
}

/// Delete a source from the store.
#[derive(Deserialize, JsonSchema)]
struct Delete {
    source: String,
}

impl Tool for Delete {
    const NAME: &'static str = "rag_delete";
    const CLASS: Class = Class::Write;

    async fn run(self, Context { scope, services }: &Context) -> Result<Output> {
        let deleted = services.knowledge.delete(Some(self.source), scope).await?;
        Output::new(format!("Deleted {deleted}."), json!({ "deleted": deleted }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hits_keep_to_the_budget_and_to_the_limit_for_one() {
        let hits = vec![Hit { path: "a.md".into(), text: "é ".repeat(2000), ..Hit::default() }; 50];
        let settings = KnowledgeSettings { budget_tokens: 600, ..KnowledgeSettings::default() };
        for count in [1, 5, 50] {
            let fitted = fit(&hits[..count], &settings);
            assert!(fitted.len() >= count.min(5));
            assert!(fitted.iter().map(|hit| quote(hit).len()).sum::<usize>() <= 1800);
        }
        let fitted = fit(&hits[..2], &KnowledgeSettings { text_chars: 40, ..settings });
        assert_eq!(Vec::from_iter(fitted.iter().map(|hit| hit.text.chars().count())), [40, 40]);
    }
}
