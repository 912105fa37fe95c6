//! The agent with the real registry, against a scripted model server.

mod choices;
mod endurance;
mod harness;
mod providers;
mod servers;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::{Agent, Role, TurnReport};
use crate::bus::testing::TestBus;
use crate::config::Settings;
use crate::config::gate::Approve;
use crate::llm::Models;
use crate::parts::{PATIENCE, eventually};
use crate::protocol::ports::Prompter;
use crate::protocol::prompt::{Prompt, Reply};
use crate::scripted::{ScriptedModel, Step};
use crate::state::State;
use crate::tools::{self, Gate, Registry, Services};

struct Rig {
    agent: Agent,
    model: ScriptedModel,
    registry: Arc<Registry>,
    models: Arc<Models>,
    person: Arc<Absent>,
    bus: TestBus,
}

/// A person who has left the room.
#[derive(Default)]
struct Absent {
    is_asked: AtomicBool,
}

#[async_trait]
impl Prompter for Absent {
    async fn ask(&self, _: Prompt, cancel: &CancellationToken) -> Reply {
        self.is_asked.store(true, Ordering::Relaxed);
        cancel.cancelled().await;
        Reply::Dismissed
    }
}

impl Rig {
    fn new(steps: Vec<Step>) -> Self {
        Self::with(steps, |_, _| {})
    }

    fn with(steps: Vec<Step>, adjust: impl FnOnce(&mut Settings, &ScriptedModel)) -> Self {
        let (bus, model) = (TestBus::start(), ScriptedModel::start(steps));
        let mut settings = Settings::default();
        (settings.model.url, settings.model.discover) = (Some(model.url()), Vec::new());
        (settings.dirs.cache, settings.dirs.data) = (bus.dir.path().into(), bus.dir.path().into());
        settings.dirs.config = bus.dir.path().into();
        adjust(&mut settings, &model);
        let (gate, settings) = (Gate::new(settings.gate.approve.unwrap_or(Approve::All)), Arc::new(settings));
        let person = Arc::new(Absent::default());
        let services = Services::new(&bus.bus, settings.clone(), None, person.clone()).unwrap();
        let registry = Arc::new(Registry::new(tools::catalog(), Arc::new(services), gate));
        let models = Arc::new(Models::new(settings, person.clone()));
        Self {
            agent: Agent::start(bus.bus.clone(), registry.clone(), models.clone(), Role::default()),
            models,
            model,
            registry,
            person,
            bus,
        }
    }

    async fn ask(&self, question: &str) -> TurnReport {
        self.agent.ask(question);
        self.idle().await
    }

    async fn idle(&self) -> TurnReport {
        tokio::time::timeout(PATIENCE, self.agent.idle()).await.expect("the turn did not end")
    }

    fn wait_for(&self, what: &str, holds: impl Fn(&State) -> bool) {
        eventually(what, || holds(&self.bus.bus.state().read()).then_some(()));
    }

    fn file(&self, name: &str, text: &str) -> String {
        let path = self.bus.dir.path().join(name);
        std::fs::write(&path, text).unwrap();
        path.to_str().unwrap().into()
    }

    fn messages(&self, request: usize) -> Vec<Value> {
        self.model.requests()[request]["messages"].as_array().unwrap().clone()
    }

    /// What a server insists on: each call has valid arguments, and a result of its own.
    fn assert_valid_history(&self) {
        let messages = self.messages(self.model.requests().len() - 1);
        let calls: Vec<_> = messages.iter().filter_map(|it| it["tool_calls"].as_array()).flatten().collect();
        for call in &calls {
            let arguments = call["function"]["arguments"].as_str().unwrap();
            assert!(serde_json::from_str::<Value>(arguments).unwrap().is_object());
        }
        let ids: Vec<_> = calls.iter().map(|call| &call["id"]).collect();
        assert_eq!(ids, Vec::from_iter(messages.iter().filter_map(|it| it.get("tool_call_id"))));
        assert_eq!(std::collections::HashSet::<_>::from_iter(&ids).len(), ids.len());
    }
}

fn run(command: &str) -> Step {
    Step::call("linux_run_command", serde_json::json!({ "command": command }))
}
