//! What a model may not do to the user's program unasked: set it to work, end it halfway, or hold it still.

use super::{Context, Effect};
use crate::gdb::{Hold, Phase};
use crate::protocol::event::Actor;
use crate::protocol::subject::Subject;
use crate::protocol::tool::Class;

impl Context {
    /// Whether a model made the call, and will think for a long time before its next.
    pub(super) fn is_models(&self) -> bool {
        match self.scope.origin.actor {
            Actor::Agent => true,
            Actor::Client => self.services.intent.serves_a_model(),
            Actor::User | Actor::System => false,
        }
    }

    fn subject(&self) -> Option<Subject> {
        let loaded = self.services.debuggers.current().and_then(|debugger| debugger.subject());
        loaded.or_else(|| self.services.subject.clone())
    }
}

/// The agent sets a program to work only for a question that calls for it. One that runs already is left to run.
pub(super) fn unasked_run(restarts: bool, context: &Context) -> Option<Effect> {
    let services = &context.services;
    let is_running = services.debuggers.current().is_some_and(|debugger| debugger.phase().is_running());
    let is_unasked = context.scope.origin.actor == Actor::Agent && !services.intent.wants_a_run();
    let subject = context.subject().filter(|subject| matches!(subject, Subject::Program { .. }))?;
    (is_unasked && (restarts || !is_running))
        .then(|| Effect::new(Class::Write, format!("run {subject}, which the question did not ask for")))
}

/// Starting over, loading something else and quitting gdb each kill the process that gdb started. That is
/// harmless once it has crashed, or while it has changed nothing.
pub(super) async fn ending_a_run(context: &Context) -> Option<Effect> {
    let debugger =
        context.services.debuggers.current().filter(|it| context.is_models() && !it.is_contained())?;
    let is_at_work = match debugger.phase() {
        Phase::Running => true,
        Phase::Stopped(halt) => !halt.reason.is_fault(),
        _ => false,
    };
    let pid = debugger.pid().filter(|_| is_at_work && debugger.hold() == Some(Hold::Started))?;
    let footprint = context.services.runner.footprint(&debugger.invocation()?, &context.scope).await;
    let action = format!("kill process {pid}, which may be halfway through its work");
    (!footprint.is_ok_and(|it| it.is_harmless())).then(|| Effect::new(Class::Write, action))
}

/// A breakpoint or a step leaves an attached process standing while the model thinks, so a person has to choose it.
pub(super) fn holding_a_process(command: &str, context: &Context) -> Option<Effect> {
    let is_held = context.services.debuggers.current().is_some_and(|debugger| debugger.is_held());
    let subject = context.subject().filter(|it| matches!(it, Subject::Pid { .. } | Subject::Name { .. }))?;
    (context.is_models() && !is_held).then(|| {
        Effect::new(
            Class::Write,
            format!("(gdb) {command}, which keeps {subject} stopped while the model thinks"),
        )
    })
}
