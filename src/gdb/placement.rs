//! Decides which gdb runs where.

use anyhow::{Result, bail};

use super::transport::Launch;
use crate::bus::Scope;
use crate::config::gdb::{GdbSettings, Transport};
use crate::exec::{Command, Executor};

/// Prints the path of each argument that is a program, or an empty line, and then tmux's version.
const PROBE: &str = r#"for name; do path=$(command -v -- "$name") && [ -x "$path" ] || path=; printf '%s\n' "$path"; done
tmux -V 2>/dev/null || true"#;

#[derive(Clone)]
pub(super) struct Placement {
    /// Where the program runs.
    pub target: Executor,
    pub sudo: bool,
    pub launch: Launch,
    pub has_tmux: bool,
}

struct Parts {
    gdb: Option<String>,
    has_tmux: bool,
}

impl Placement {
    pub async fn find(target: &Executor, sudo: bool, settings: &GdbSettings, scope: &Scope) -> Result<Self> {
        let name = settings.path.as_deref().unwrap_or("gdb");
        let parts = probe(target, name, scope).await?;
        let Some(gdb) = parts.gdb else {
            let machine = if target.is_local() { "this machine" } else { target.name() };
            match &settings.path {
                Some(path) => bail!("There is no gdb at {path} on {machine}. Check --gdb-path."),
                None => bail!(
                    "gdb is not installed on {machine}. Install it (apt install gdb), or name it with --gdb-path."
                ),
            }
        };
        if settings.transport == Transport::Tmux && !parts.has_tmux {
            bail!(
                "gdb.transport is \"tmux\", and {} has no tmux 3.0 or later. Install it (apt install tmux).",
                target.name()
            );
        }
        let launch = Launch { machine: target.clone(), gdb, sudo };
        Ok(Self { target: target.clone(), sudo, launch, has_tmux: parts.has_tmux })
    }
}

async fn probe(machine: &Executor, gdb: &str, scope: &Scope) -> Result<Parts> {
    let gdb = if gdb.starts_with('~') { machine.absolute(gdb, scope).await? } else { gdb.into() };
    let output = machine.run(Command::script(PROBE, &[&gdb]).quiet(), scope).await?.checked()?;
    let text = output.stdout_text();
    let mut lines = text.lines().map(|line| Some(line.to_owned()).filter(|line| !line.is_empty()));
    let gdb = lines.next().flatten();
    // `send-keys -H` came with 3.0.
    let has_tmux = lines
        .next()
        .flatten()
        .is_some_and(|version| !version.starts_with("tmux 1.") && !version.starts_with("tmux 2."));
    Ok(Parts { gdb, has_tmux })
}
