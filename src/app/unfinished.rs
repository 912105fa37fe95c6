//! A command that ends by itself does not take a real run with it that is halfway through its work.

use crate::bus::Scope;
use crate::gdb::mi::StopReason;
use crate::gdb::{Debugger, Hold, Phase};
use crate::protocol::prompt::{Prompt, Reply};
use crate::protocol::run::Level;
use crate::run;
use crate::tools::Services;

/// Who left the program where it stands.
#[derive(Clone, Copy, PartialEq)]
pub enum Driver {
    /// The user may not know of its breakpoints, so a program that stands at one is unfinished too.
    Agent,
    /// A person or a client, which leaves a program at a breakpoint because it is done with it.
    Caller,
}

fn is_unfinished(debugger: &Debugger, driver: Driver) -> bool {
    let can_go_on = match debugger.phase() {
        Phase::Running => true,
        Phase::Stopped(halt) if halt.reason == StopReason::Interrupted => true,
        Phase::Stopped(halt) => driver == Driver::Agent && !halt.reason.is_fault(),
        _ => false,
    };
    can_go_on
        && debugger.hold() == Some(Hold::Started)
        && !debugger.is_simulated()
        && !debugger.is_contained()
}

/// One that has changed nothing so far ends with gdb. Any other is left to finish, unless the user ends it.
pub async fn settle(services: &Services, driver: Driver, scope: &Scope) {
    let Some(debugger) = services.debuggers.current().filter(|it| is_unfinished(it, driver)) else {
        return;
    };
    let (Some(invocation), Some(pid)) = (debugger.invocation(), debugger.pid()) else { return };
    let deeds = match services.runner.footprint(&invocation, scope).await {
        Ok(footprint) if footprint.is_harmless() => return,
        Ok(footprint) => format!(" So far it {footprint}."),
        Err(_) => String::new(),
    };
    let state = format!("The program, process {pid}, has not finished.{deeds}");
    let prompt = Prompt::choose("End the program?", &state, &[('n', "let it finish"), ('y', "end it")]);
    let is_ended = services.prompter.ask(prompt, &scope.cancel).await == Reply::Chose('y');
    if is_ended || !is_unfinished(&debugger, driver) {
        return;
    }
    match run::let_go(&debugger, scope).await {
        Ok(output) => {
            let output = output.map(|file| format!(", and prints to {file}")).unwrap_or_default();
            scope.notice(
                Level::Warning,
                format!("{state} It runs on by itself{output}. `kill {pid}` ends it."),
            )
        }
        Err(error) => scope.notice(Level::Error, format!("{state} It could not be let go: {error:#}")),
    }
}
