//! Tools that open, restart and close targets, name their places, and annotate the recording.

use anyhow::{Result, bail, ensure};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::common::{bench, marking_missing, place};
use crate::protocol::invocation::Invocation;
use crate::protocol::run::RunEvent;
use crate::protocol::subject::Subject;
use crate::protocol::tool::Class;
use crate::tools::commands::Words;
use crate::tools::{Context, Effect, Output, Tool};

const MAX_NOTE_BYTES: usize = 32 << 10;

/// Give the address of a symbol, or the symbol at an address.
#[derive(Deserialize, JsonSchema)]
pub struct SymbolsResolve {
    /// A symbol, a field such as ctrl.mode, symbol+offset or an address.
    name: String,
    session: Option<String>,
}

/// Open one more target under a name, which other tools take as `session`.
#[derive(Deserialize, JsonSchema)]
pub struct OpenTarget {
    session: String,
    /// An ELF to start in QEMU.
    kernel: Option<String>,
    /// Or a program to start, or the ELF of `remote`.
    binary: Option<String>,
    args: Option<Words>,
    /// HOST:PORT of a gdb stub.
    remote: Option<String>,
}

/// Start the simulator or the program afresh, stopped and with the same hooks. Never resets a remote target.
#[derive(Deserialize, JsonSchema)]
pub struct RestartTarget {
    session: Option<String>,
}

/// Close a session of open_target.
#[derive(Deserialize, JsonSchema)]
pub struct CloseTarget {
    session: String,
}

/// Put a note into the recording.
#[derive(Deserialize, JsonSchema)]
pub struct Note {
    text: String,
}

impl Tool for SymbolsResolve {
    const NAME: &'static str = "symbols_resolve";
    const CLASS: Class = Class::Observe;

    async fn run(self, context: &Context) -> Result<Output> {
        let (place, bench) = (place(&self.name)?, bench(self.session.as_deref(), context).await?);
        let resolve = async {
            let found = bench.locate(&place, "look-up", &context.scope).await?;
            let symbol = bench.names_of(&[found.address], &context.scope).await?.into_iter().flatten().next();
            let mut text = match (&place.symbol, &symbol) {
                (Some(_), _) => format!("{place} is at {:#x}", found.address),
                (None, Some(symbol)) => format!("{place} is {symbol}"),
                (None, None) => format!("{place} is in no symbol"),
            };
            text.extend(found.size.map(|size| format!(", size {size}")));
            text.extend(found.type_name.iter().map(|name| format!(", type {name}")));
            let mut data = json!(found);
            (data["name"], data["symbol"], data["hex"]) =
                (json!(self.name), json!(symbol), json!(format!("{:#x}", found.address)));
            Output::new(text + ".", data)
        };
        marking_missing(resolve.await)
    }
}

impl OpenTarget {
    fn subject(&self) -> Result<Subject> {
        Ok(match (self.kernel.clone(), self.binary.clone(), self.remote.clone()) {
            (Some(program), None, None) => Subject::Kernel { program, is_reversible: false },
            (None, Some(program), Some(address)) => Subject::Remote { address, program },
            (None, Some(program), None) => {
                Subject::Program(Invocation::new(program, Words::split(self.args.as_ref())?))
            }
            _ => bail!("Give `kernel`, or `binary`, or `binary` and `remote`."),
        })
    }
}

impl Tool for OpenTarget {
    const NAME: &'static str = "open_target";
    const CLASS: Class = Class::Write;

    async fn effect(&self, _: &Context) -> Result<Option<Effect>> {
        Ok(Some(Effect::new(Class::Write, format!("debug {}", self.subject()?))))
    }

    async fn run(self, context: &Context) -> Result<Output> {
        let subject = self.subject()?;
        let bench = context.services.lab.open(&self.session, &subject, &context.scope).await?;
        let data = json!({"session": self.session, "subject": subject, "machine": bench.machine});
        Output::new(format!("The session {} has {subject}, stopped.", self.session), data)
    }
}

impl Tool for RestartTarget {
    const NAME: &'static str = "restart_target";
    const CLASS: Class = Class::Observe;

    async fn effect(&self, context: &Context) -> Result<Option<Effect>> {
        let bench = bench(self.session.as_deref(), context).await?;
        match (&bench.subject, bench.debugger.is_shared()) {
            (Subject::Program { .. }, true) => crate::tools::gdb::effect_of_real_move(true, context).await,
            (subject @ Subject::Program { .. }, false) => {
                Ok(Some(Effect::new(Class::Write, format!("run {subject} again"))))
            }
            _ => Ok(None),
        }
    }

    async fn run(self, context: &Context) -> Result<Output> {
        let bench = bench(self.session.as_deref(), context).await?;
        bench.restart(&context.scope).await?;
        Output::new(
            format!("{} is at its start again, stopped.", bench.subject),
            json!({"session": bench.session}),
        )
    }
}

impl Tool for CloseTarget {
    const NAME: &'static str = "close_target";
    const CLASS: Class = Class::Observe;

    async fn run(self, context: &Context) -> Result<Output> {
        context.services.lab.close(&self.session).await?;
        Output::new(format!("The session {} is closed.", self.session), json!({"session": self.session}))
    }
}

impl Tool for Note {
    const NAME: &'static str = "note";
    const CLASS: Class = Class::Read;

    async fn run(self, context: &Context) -> Result<Output> {
        ensure!(!self.text.trim().is_empty(), "The note is empty.");
        ensure!(self.text.len() <= MAX_NOTE_BYTES, "The note is over the limit of 32 KiB.");
        context.scope.emit(RunEvent::Note { text: self.text });
        Output::new("Noted.", json!({}))
    }
}
