//! Decides which gdb runs where.

use anyhow::{Result, bail};

use super::architecture::Architecture;
use super::transport::Launch;
use crate::bus::Scope;
use crate::config::gdb::{GdbSettings, Transport};
use crate::exec::{Command, Executor};
use crate::protocol::subject::Subject;

/// Prints the path of each argument that is a program, or an empty line, and then tmux's version.
const PROBE: &str = r#"for name; do path=$(command -v -- "$name") && [ -x "$path" ] || path=; printf '%s\n' "$path"; done
tmux -V 2>/dev/null || true"#;

/// What a subject asks of its debugger.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Need {
    pub sudo: bool,
    pub is_stub: bool,
    /// Of a stub's ELF file, or of a program for another CPU whose core is to be read.
    pub architecture: Option<Architecture>,
}

impl Need {
    pub fn of(subject: &Subject, sudo: bool) -> Self {
        let is_stub = matches!(subject, Subject::Remote { .. } | Subject::Kernel { .. });
        let is_core = matches!(subject, Subject::Core { .. });
        let architecture = subject.program().filter(|_| is_stub || is_core).and_then(Architecture::of_file);
        let architecture = architecture.filter(|it| is_stub || it.name() != std::env::consts::ARCH);
        Self { sudo, is_stub, architecture }
    }
}

/// How gdb reaches the program.
#[derive(Clone, PartialEq, Eq)]
pub(super) enum Route {
    /// It runs beside it.
    Native,
    /// It runs on this machine, and talks to the gdbserver that has this path on the target.
    Gdbserver(String),
    /// It runs on this machine, and talks to a stub that is already listening.
    Stub,
}

#[derive(Clone)]
pub(super) struct Placement {
    /// Where the program runs.
    pub target: Executor,
    pub sudo: bool,
    pub route: Route,
    pub launch: Launch,
    /// The machine that gdb runs on has tmux 3.0 or later.
    pub has_tmux: bool,
    architecture: Option<Architecture>,
}

impl Placement {
    pub async fn find(
        target: &Executor,
        host: &Executor,
        need: Need,
        settings: &GdbSettings,
        scope: &Scope,
    ) -> Result<Self> {
        let place = |route, launch, has_tmux| {
            let placement = Self {
                target: target.clone(),
                sudo: need.sudo,
                route,
                launch,
                has_tmux,
                architecture: need.architecture,
            };
            if settings.transport == Transport::Tmux && !has_tmux {
                let machine = machine_name(&placement.launch.machine);
                bail!(
                    "gdb.transport is \"tmux\", and {machine} has no tmux 3.0 or later. Install it (apt install tmux)."
                );
            }
            Ok(placement)
        };
        let named = settings.path.as_deref();
        let route = if need.is_stub {
            Route::Stub
        } else {
            // A plain gdb knows only the CPU that it runs on.
            let is_foreign = need.architecture.is_some() && target.is_local() && named.is_none();
            let named = if is_foreign { Some("gdb-multiarch") } else { named };
            let ([gdb, gdbserver], has_tmux) =
                probe(target, [named.unwrap_or("gdb"), "gdbserver"], scope).await?;
            if let Some(architecture) = need.architecture.filter(|_| is_foreign && gdb.is_none()) {
                bail!(
                    "The core is of a program for {}. Install gdb-multiarch, or name a gdb for it with --gdb-path.",
                    architecture.name()
                );
            }
            let is_wanted = match settings.transport {
                Transport::Gdbserver => true,
                // The symbols that --sysroot names are on this machine.
                Transport::Auto => {
                    !target.is_local() && gdbserver.is_some() && (gdb.is_none() || settings.sysroot.is_some())
                }
                Transport::Tmux | Transport::Plain => {
                    !target.is_local() && gdbserver.is_some() && gdb.is_none()
                }
            };
            match (is_wanted, gdb, gdbserver) {
                (true, _, Some(gdbserver)) => Route::Gdbserver(gdbserver),
                (true, _, None) => bail!(
                    "gdb.transport is \"gdbserver\", and {} has none. Install it (apt install gdbserver).",
                    machine_name(target)
                ),
                (false, Some(gdb), _) => {
                    return place(
                        Route::Native,
                        Launch { machine: target.clone(), gdb, sudo: need.sudo },
                        has_tmux,
                    );
                }
                (false, None, _) => bail!(missing(
                    named,
                    target,
                    if target.is_local() { "gdb" } else { "gdb, or just gdbserver" }
                )),
            }
        };
        let candidates = match (named, need.architecture) {
            (Some(named), _) => vec![named.into()],
            (None, Some(architecture)) => architecture.debuggers(),
            (None, None) => vec!["gdb-multiarch".into(), "gdb".into()],
        };
        for pair in candidates.chunks(2) {
            let ([first, second], has_tmux) = probe(host, [&pair[0], &pair[pair.len() - 1]], scope).await?;
            if let Some(gdb) = first.or(second) {
                return place(route, Launch { machine: host.clone(), gdb, sudo: false }, has_tmux);
            }
        }
        bail!(missing(named, host, "gdb-multiarch"))
    }

    /// The same gdb, where `target` is another view of the same machine.
    pub fn moved_to(mut self, target: &Executor) -> Self {
        self.target = target.clone();
        if self.route == Route::Native {
            self.launch.machine = target.clone();
        }
        self
    }

    pub fn need(&self) -> Need {
        Need { sudo: self.sudo, is_stub: self.route == Route::Stub, architecture: self.architecture }
    }
}

pub(super) fn machine_name(machine: &Executor) -> &str {
    if machine.is_local() { "this machine" } else { machine.name() }
}

fn missing(named: Option<&str>, machine: &Executor, package: &str) -> String {
    let machine = machine_name(machine);
    match named {
        Some(path) => format!("There is no gdb at {path} on {machine}. Check --gdb-path."),
        None => format!(
            "gdb is not installed on {machine}. Install it (apt install {package}), or name it with --gdb-path."
        ),
    }
}

/// The paths of two programs, and whether there is a tmux that will do.
async fn probe(machine: &Executor, names: [&str; 2], scope: &Scope) -> Result<([Option<String>; 2], bool)> {
    let mut paths = names.map(String::from);
    for path in paths.iter_mut().filter(|path| path.starts_with('~')) {
        *path = machine.absolute(path, scope).await?;
    }
    let output =
        machine.run(Command::script(PROBE, &[&paths[0], &paths[1]]).quiet(), scope).await?.checked()?;
    let text = output.stdout_text();
    let mut lines = text.lines();
    let mut next = || lines.next().filter(|line| !line.is_empty()).map(String::from);
    let found = [next(), next()];
    // `send-keys -H` came with 3.0.
    Ok((
        found,
        next().is_some_and(|version| !version.starts_with("tmux 1.") && !version.starts_with("tmux 2.")),
    ))
}
