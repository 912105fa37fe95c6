//! Tools that move the program. Each says where that left it, so that one call is enough.

use anyhow::{Result, bail};
use schemars::JsonSchema;
use serde::Deserialize;

use super::common::{debugger, report_stop, reported, reported_look, time_limit, with_remedy};
use super::restart::{effect_of_start, place_start, with_containment};
use crate::gdb::{Hold, Move, Phase, StopReport};
use crate::protocol::subject::Subject;
use crate::protocol::tool::Class;
use crate::tools::{Context, Effect, Output, Tool, restraint};

/// Run the program from its start, to a breakpoint, a signal or its end.
#[derive(Deserialize, JsonSchema)]
pub struct Run {
    /// Seconds to wait.
    timeout: Option<f64>,
    /// Outside the sandbox that repeated runs get.
    real: Option<bool>,
}

/// Continue to the next stop.
#[derive(Deserialize, JsonSchema)]
pub struct Continue {
    /// Seconds to wait.
    timeout: Option<f64>,
}

/// Run one line, entering calls.
#[derive(Deserialize, JsonSchema)]
pub struct Step {}

/// Run one line, over calls.
#[derive(Deserialize, JsonSchema)]
pub struct Next {}

/// Run until this function returns.
#[derive(Deserialize, JsonSchema)]
pub struct Finish {}

macro_rules! moving_tool {
    ($tool:ident, $name:literal $(, $timeout:ident $(, $real:ident)?)?) => {
        impl Tool for $tool {
            const NAME: &'static str = $name;
            const CLASS: Class = Class::Observe;

            async fn effect(&self, context: &Context) -> Result<Option<Effect>> {
                effect(Move::$tool, None$($(.or(self.$real))?)? == Some(true), context).await
            }

            async fn run(self, context: &Context) -> Result<Output> {
                make(Move::$tool, None$(.or(self.$timeout))?, None$($(.or(self.$real))?)? == Some(true), context).await
            }
        }
    };
}

moving_tool!(Run, "gdb_run", timeout, real);
moving_tool!(Continue, "gdb_continue", timeout);
moving_tool!(Step, "gdb_step");
moving_tool!(Next, "gdb_next");
moving_tool!(Finish, "gdb_finish");

async fn effect(motion: Move, is_real: bool, context: &Context) -> Result<Option<Effect>> {
    let harm = match motion {
        Move::Run => restraint::ending_a_run(context).await,
        Move::Continue => None,
        step => restraint::holding_a_process(&format!("{step:?}").to_lowercase(), context),
    };
    Ok(harm.or(effect_of_start(motion == Move::Run, is_real, context).await?))
}

#[crate::boxed]
async fn make(motion: Move, seconds: Option<f64>, is_real: bool, context: &Context) -> Result<Output> {
    time_limit(seconds, context)?;
    let debugger = place_start(debugger(context).await?, motion == Move::Run, is_real, context).await?;
    let starts = motion == Move::Run || matches!(debugger.phase(), Phase::Ready);
    let continues = motion == Move::Continue
        || motion == Move::Run && debugger.hold() != Some(Hold::Started) && !debugger.is_simulated();
    if !continues {
        debugger.begin_look(&context.scope).await?;
    }
    match (debugger.phase(), debugger.subject()) {
        (Phase::Running, _) if continues => {}
        _ if continues && debugger.take_unseen_stop() => {}
        (Phase::Exited(exit), Some(subject @ (Subject::Pid { .. } | Subject::Name { .. }))) => {
            bail!("gdb no longer has {subject} ({}). Call gdb_start_session_attach.", exit.summary);
        }
        _ => debugger.resume(motion, &context.scope).await.map_err(with_remedy)?,
    }
    let report = report_stop(&debugger, seconds, context).await?;
    debugger.take_unseen_stop();
    Ok(with_containment(reported(&report)?, starts, &debugger, context).await)
}

/// Stop the running program and show where it is.
#[derive(Deserialize, JsonSchema)]
pub struct Interrupt {}

impl Tool for Interrupt {
    const NAME: &'static str = "gdb_interrupt";
    const CLASS: Class = Class::Observe;

    async fn run(self, context: &Context) -> Result<Output> {
        let debugger = debugger(context).await?;
        debugger.interrupt(&context.scope).await?;
        reported_look(&debugger, &StopReport::of(&debugger, &context.scope).await?, context)
    }
}
