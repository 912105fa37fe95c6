//! What tools work with.

use std::sync::{Arc, OnceLock};

use super::intent::Intent;
use crate::config::Settings;
use crate::exec::Targets;
use crate::gdb::Debuggers;
use crate::inspect::Inspector;
use crate::lab::Lab;
use crate::perf::Profiler;
use crate::protocol::ports::Prompter;
use crate::protocol::subject::Subject;
use crate::protocol::tool::ToolSpec;
use crate::rag::Knowledge;
use crate::run::Runner;
use crate::travel::Traveller;
use crate::triage::Landmarks;

pub struct Services {
    pub settings: Arc<Settings>,
    /// What the user named on the command line. Running it, as named, needs no approval.
    pub subject: Option<Subject>,
    pub prompter: Arc<dyn Prompter>,
    pub targets: Arc<Targets>,
    pub profiler: Profiler,
    pub debuggers: Arc<Debuggers>,
    pub runner: Arc<Runner>,
    pub inspector: Arc<Inspector>,
    pub landmarks: Arc<Landmarks>,
    pub traveller: Traveller,
    pub knowledge: Arc<Knowledge>,
    pub lab: Lab,
    pub intent: Intent,
    /// The tools that can be called. The registry sets them.
    pub(super) tools: OnceLock<Vec<ToolSpec>>,
}

impl Services {
    /// Connects to nothing yet: each service starts when it is first used.
    pub fn new(
        bus: &crate::bus::Bus,
        settings: Arc<Settings>,
        subject: Option<Subject>,
        prompter: Arc<dyn Prompter>,
    ) -> anyhow::Result<Self> {
        let targets = Arc::new(Targets::new(bus, settings.clone(), prompter.clone())?);
        let profiler = Profiler::new(targets.clone(), settings.clone());
        let debuggers = Arc::new(Debuggers::new(bus, targets.clone(), settings.clone()));
        let runner = Arc::new(Runner::new(debuggers.clone(), targets.clone(), settings.clone()));
        let knowledge = Arc::new(Knowledge::new(settings.clone(), targets.clone(), prompter.clone()));
        let (inspector, landmarks) =
            (Arc::new(Inspector::new(debuggers.clone())), Arc::<Landmarks>::default());
        let traveller =
            Traveller::new(debuggers.clone(), runner.clone(), inspector.clone(), landmarks.clone());
        let lab = Lab::new(settings.clone(), debuggers.clone());
        Ok(Self {
            tools: OnceLock::new(),
            lab,
            inspector,
            landmarks,
            traveller,
            settings,
            subject,
            prompter,
            targets,
            debuggers,
            runner,
            profiler,
            knowledge,
            intent: Intent::default(),
        })
    }

    /// Until the guard is dropped, the agent may run the program without approval, and only contained.
    pub fn containing_runs(&self) -> ContainingRuns<'_> {
        let guard = ContainingRuns { services: self, wanted_a_run: self.intent.wants_a_run() };
        self.runner.withhold_real_run(true);
        self.intent.set_wants_a_run(true);
        guard
    }

    /// Ends what the run started, and lets go of what it only attached to.
    pub async fn shut_down(&self) {
        self.debuggers.shut_down().await;
        self.runner.shut_down().await;
        self.knowledge.shut_down().await;
        self.targets.shut_down().await;
    }
}

pub struct ContainingRuns<'a> {
    services: &'a Services,
    wanted_a_run: bool,
}

impl Drop for ContainingRuns<'_> {
    fn drop(&mut self) {
        self.services.intent.set_wants_a_run(self.wanted_a_run);
        self.services.runner.withhold_real_run(false);
    }
}
