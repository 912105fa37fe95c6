//! What a question asks for, as the model reads it. That picks the evidence to gather, in any language.

use std::time::Duration;

use serde::Deserialize;
use serde_json::json;

use super::json_reply;
use crate::bus::Scope;
use crate::llm::{self, Client, Effort, Expect, Message, Request};
use crate::text::head_and_tail;

const PROMPT: &str = include_str!("../../assets/prompts/reading.md");
const MAX_QUESTION_BYTES: usize = 1000;
/// The evidence waits for the reading, so it does not get the server's whole time-out.
const TIME_LIMIT: Duration = Duration::from_secs(120);
/// A model with fewer parameters only guesses.
const MIN_PARAMETERS: u64 = 1_000_000_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum About {
    /// Any failure that is none of the next three.
    Crash,
    Hang,
    WrongOutput,
    Slow,
    /// An order to set the program going.
    Run,
    Other,
    /// No model has read the question.
    #[default]
    Unknown,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
pub(super) struct Reading {
    pub about: About,
    /// The user wants the source changed.
    #[serde(default)]
    pub fix: bool,
    /// It can be relied on to start the program for real. Otherwise the evidence comes from contained runs.
    #[serde(skip)]
    pub is_sure: bool,
}

impl Reading {
    /// For a question that is known to be about a failure, whatever its words.
    pub const FAILURE: Self = Self { about: About::Crash, fix: false, is_sure: true };
    pub const ORDER: Self = Self { about: About::Run, fix: false, is_sure: true };

    /// The request holds the question alone, so nothing that the program has printed can have it started. An error means
    /// that no other request would work either.
    pub async fn of(question: &str, client: &Client, scope: &Scope) -> Result<Self, llm::Error> {
        if client.parameters().is_some_and(|count| count < MIN_PARAMETERS) {
            return Ok(Self::default());
        }
        let _progress = scope.progress("The model reads the question");
        let topics = ["crash", "hang", "wrong-output", "slow", "run", "other"];
        let schema = json_reply::schema(
            json!({"about": {"type": "string", "enum": topics}, "fix": {"type": "boolean"}}),
        );
        let question = scope.bus.secrets().mask(&head_and_tail(question, MAX_QUESTION_BYTES));
        let request = Request {
            system: PROMPT.trim_end(),
            messages: &[Message::User(question)],
            tools: &[],
            expect: Expect::Json(&schema),
            effort: Effort::Reflex,
            is_tool: &|_| false,
        };
        let reply = match tokio::time::timeout(TIME_LIMIT, client.complete(&request, scope, &mut drop)).await
        {
            Ok(Ok(completion)) => completion.reply.text,
            Ok(Err(error @ (llm::Error::Unreachable(_) | llm::Error::Cancelled(_)))) => return Err(error),
            Ok(Err(_)) | Err(_) => String::new(),
        };
        let said =
            json_reply::object_with("about", &reply).and_then(|it| serde_json::from_value::<Self>(it).ok());
        // A small model takes many a harmless question for a complaint.
        Ok(said
            .map(|it| Self { is_sure: !client.is_small() || it.about == About::Run, ..it })
            .unwrap_or_default())
    }

    /// Otherwise a run is a write at the gate.
    pub fn allows_a_run(&self) -> bool {
        self.is_sure && self.about != About::Other
    }

    /// A question that nobody has read is taken for one.
    pub fn is_about_a_failure(&self) -> bool {
        self.fix || !matches!(self.about, About::Run | About::Other)
    }

    /// The tools outside the core that such a question is likely to need.
    pub fn tools(&self) -> impl Iterator<Item = &'static str> {
        let for_topic: &[&str] = match self.about {
            About::Crash => &["intervene", "ab_test"],
            About::Hang => &["gdb_info_threads"],
            About::WrongOutput => &["output_origin", "runs_contrast", "intervene"],
            About::Slow => &["perf_callers"],
            About::Run => &["wait_for", "set_breakpoint", "watch", "run"],
            About::Other | About::Unknown => &[],
        };
        for_topic.iter().copied().chain(self.fix.then_some("fix_try"))
    }
}
