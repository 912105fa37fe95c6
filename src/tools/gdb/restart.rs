//! Where a start on the shared gdb takes place. A model that repeats a run which changed something gets a sandbox.

use std::sync::{Arc, Mutex};

use anyhow::Result;

use super::common::effect_of_move;
use crate::exec::lock;
use crate::gdb::{Calls, Debugger, Hold, Phase};
use crate::protocol::footprint::Footprint;
use crate::protocol::invocation::Invocation;
use crate::protocol::subject::Subject;
use crate::protocol::tool::Class;
use crate::tools::{Context, Effect, Output};

const CONTAINED_NOTE: &str = "This run is contained: it began with the files that the real run found, its \
    writes are thrown away, and it has no network. gdb_run with real: true is not.";
const SETTING_COMMANDS: &[&str] = &["set", "unset", "handle", "directory", "skip"];

/// The lines that have set a gdb up, which the gdb that takes its place is given too.
#[derive(Default)]
struct SetUp(Mutex<Vec<String>>);

/// A model's start of a program that has already run for real, and was not seen to change nothing.
struct Repeat {
    invocation: Invocation,
    footprint: Footprint,
}

/// What the move would start, if anything.
fn started(restarts: bool, context: &Context) -> Option<Invocation> {
    let services = &context.services;
    match (services.debuggers.current().filter(|gdb| gdb.subject().is_some()), &services.subject) {
        (Some(gdb), _) if restarts || matches!(gdb.phase(), Phase::Ready) => {
            let is_foreign = matches!(gdb.hold(), Some(Hold::Attached | Hold::Stub | Hold::Core));
            gdb.invocation().filter(|_| !is_foreign && matches!(gdb.subject(), Some(Subject::Program(_))))
        }
        (None, Some(Subject::Program(named))) => Some(named.clone()),
        _ => None,
    }
}

impl Repeat {
    async fn find(restarts: bool, context: &Context) -> Result<Option<Self>> {
        let (runner, scope) = (&context.services.runner, &context.scope);
        let Some(invocation) = started(restarts, context).filter(|_| context.is_models()) else {
            return Ok(None);
        };
        if runner.is_asked_for(&invocation, scope).await {
            return Ok(None);
        }
        let footprint = runner.footprint(&invocation, scope).await?;
        Ok((!footprint.is_harmless()).then_some(Self { invocation, footprint }))
    }

    fn as_write(&self, more: &str) -> Effect {
        let Self { invocation, footprint } = self;
        Effect::new(
            Class::Write,
            format!("run {invocation} again for real, after a run that {footprint}{more}"),
        )
    }
}

/// Like `effect_of_move`, for a call that starts the program wherever the shared gdb now is.
pub async fn effect_of_real_move(restarts: bool, context: &Context) -> Result<Option<Effect>> {
    let is_contained = context.services.debuggers.current().is_some_and(|gdb| gdb.is_contained());
    match effect_of_move(restarts, context).await? {
        None if !is_contained => Ok(Repeat::find(restarts, context).await?.map(|repeat| repeat.as_write(""))),
        effect => Ok(effect),
    }
}

/// Like `effect_of_move`, for a call that goes through `place_start`.
pub(super) async fn effect_of_start(
    restarts: bool,
    is_real: bool,
    context: &Context,
) -> Result<Option<Effect>> {
    if let Some(effect) = effect_of_move(restarts, context).await? {
        return Ok(Some(effect));
    }
    let Some(repeat) = Repeat::find(restarts, context).await? else { return Ok(None) };
    if is_real {
        return Ok(Some(repeat.as_write("")));
    }
    let why_not = context.services.runner.why_not_contain_shared(&context.scope).await?;
    Ok(why_not.map(|why| repeat.as_write(&format!(". {}", why.trim_end_matches('.')))))
}

/// Gives the gdb to make the move on, which is another one if the start belongs on the other side of a sandbox.
pub(super) async fn place_start(
    gdb: Arc<Debugger>,
    restarts: bool,
    is_real: bool,
    context: &Context,
) -> Result<Arc<Debugger>> {
    let (runner, scope) = (&context.services.runner, &context.scope);
    // What the console has changed would be lost in another gdb. Such a start has passed the gate as a write.
    if started(restarts, context).is_none() || !is_real && !gdb.runs_as_loaded(scope).await? {
        return Ok(gdb);
    }
    let contains = !is_real
        && Repeat::find(restarts, context).await?.is_some()
        && runner.why_not_contain_shared(scope).await?.is_none();
    let placed = Box::pin(runner.place_shared(&gdb, contains, scope)).await?;
    if !Arc::ptr_eq(&placed, &gdb) {
        let lines = lock(&gdb.extension::<SetUp>().0).clone();
        for line in &lines {
            // One that assigned to a variable has no process to do it in.
            let _ = placed.execute(line, Calls::Forbidden, scope).await;
        }
        *lock(&placed.extension::<SetUp>().0) = lines;
    }
    Ok(placed)
}

/// Tells of the sandbox at the start of a contained run, and whenever it has got in the way.
pub(super) async fn with_containment(
    mut output: Output,
    starts: bool,
    gdb: &Debugger,
    context: &Context,
) -> Output {
    if gdb.is_contained() {
        output.0.data["contained"] = true.into();
        if starts {
            output.0.text += &format!("\n{CONTAINED_NOTE}");
        }
        if let Ok(Some(obstacle)) = crate::run::obstacle_of_shared(gdb, &context.scope).await {
            output.0.text += &format!("\nThe contained run {obstacle}.");
        }
    }
    output
}

/// Call it with each command that `gdb` has carried out.
pub(super) fn remember_set_up(gdb: &Debugger, command: &str) {
    let is_setting =
        |line: &&str| line.split_whitespace().next().is_some_and(|it| SETTING_COMMANDS.contains(&it));
    lock(&gdb.extension::<SetUp>().0).extend(command.lines().filter(is_setting).map(String::from));
}
