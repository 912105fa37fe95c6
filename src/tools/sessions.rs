//! The tools that read earlier recordings.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{Catalog, Context, Output, Tool};
use crate::protocol::tool::Class;
use crate::reports::library::Library;
use crate::reports::{self, Analysis};

const USUAL_LIMIT: usize = 20;

pub fn register(catalog: &mut Catalog) {
    catalog.add::<ListSessions>();
    catalog.add::<OpenSession>();
    catalog.add::<CompareSessions>();
}

/// List earlier debugging sessions with their questions and outcomes, newest first.
#[derive(Deserialize, JsonSchema)]
pub struct ListSessions {
    /// Words that a session must hold.
    #[serde(default)]
    query: String,
    limit: Option<usize>,
}

/// Read an earlier session's questions, answers and findings.
#[derive(Deserialize, JsonSchema)]
pub struct OpenSession {
    /// A name from list_sessions, or a folder.
    dir: String,
}

/// How two sessions differ in stops, hits, values, snapshots, symbols, findings and profiles.
#[derive(Deserialize, JsonSchema)]
pub struct CompareSessions {
    /// A name from list_sessions, or a folder.
    a: String,
    b: String,
    /// Only these functions and variables.
    #[serde(default)]
    symbols: Vec<String>,
}

async fn with_library(
    context: &Context,
    work: impl FnOnce(Library) -> Result<Output> + Send + 'static,
) -> Result<Output> {
    let library = Library::new(&context.services.settings.dirs);
    context.scope.bus.flush().await;
    context.scope.cancellable(tokio::task::spawn_blocking(|| work(library))).await??
}

impl Tool for ListSessions {
    const NAME: &'static str = "list_sessions";
    const CLASS: Class = Class::Read;

    async fn run(self, context: &Context) -> Result<Output> {
        let own = context.scope.bus.recording().dir().to_owned();
        with_library(context, move |library| {
            let mut sessions = library.search(&self.query);
            sessions.retain(|session| session.dir != own);
            let total = sessions.len();
            sessions.truncate(self.limit.unwrap_or(USUAL_LIMIT));
            let lines: String = sessions.iter().map(|session| format!("\n{session}")).collect();
            Output::new(
                format!("{} of {total}:{lines}", sessions.len()),
                json!({"sessions": sessions, "total": total}),
            )
        })
        .await
    }
}

impl Tool for OpenSession {
    const NAME: &'static str = "open_session";
    const CLASS: Class = Class::Read;

    async fn run(self, context: &Context) -> Result<Output> {
        with_library(context, move |library| {
            let report = Analysis::of(&library.open(self.dir.as_ref())?)?;
            Output::new(reports::summary(&report).plain(), report)
        })
        .await
    }
}

impl Tool for CompareSessions {
    const NAME: &'static str = "compare_sessions";
    const CLASS: Class = Class::Read;

    async fn run(self, context: &Context) -> Result<Output> {
        with_library(context, move |library| {
            let (a, b) = (library.open(self.a.as_ref())?, library.open(self.b.as_ref())?);
            let comparison = reports::compare::compare(&a, &b, &self.symbols, &[])?;
            Output::new(comparison.to_string(), comparison)
        })
        .await
    }
}
