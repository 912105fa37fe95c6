//! The person's breakpoints, watches and build command, kept for each program from one session to the next.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::points::watch_command;
use crate::bus::Scope;
use crate::gdb::{Calls, Debugger, lock};
use crate::protocol::debug::{Breakpoint, BreakpointKind};
use crate::protocol::event::Actor;
use crate::protocol::inspect::{Build, Inspected};
use crate::protocol::payload::hex;
use crate::protocol::run::Level;

#[derive(Default)]
pub(super) struct Remembered {
    /// `None` until the IDE has loaded a program.
    file: Option<PathBuf>,
    program: Program,
    /// Whether each breakpoint so far is the person's, and not the agent's.
    is_users: BTreeMap<u32, bool>,
    /// gdb counts these down, and does not renew them for the next run.
    skips: BTreeMap<u32, u64>,
    is_recalling: bool,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Program {
    /// For a person who reads the file.
    name: String,
    breakpoints: Vec<Point>,
    pub watches: Vec<String>,
    pub build: Option<String>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Point {
    kind: BreakpointKind,
    /// A location, an expression, or what is caught.
    what: String,
    condition: Option<String>,
    message: Option<String>,
    skip: u64,
    disabled: bool,
}

impl Point {
    fn is_twin_of(&self, breakpoint: &Breakpoint) -> bool {
        breakpoint.kind == self.kind && what_of(breakpoint) == Some(self.what.as_str())
    }
}

fn what_of(breakpoint: &Breakpoint) -> Option<&str> {
    match breakpoint.kind {
        BreakpointKind::Break | BreakpointKind::Log => Some(&breakpoint.location),
        BreakpointKind::Watch(_) => Some(breakpoint.location.split_once("watchpoint ")?.1),
        BreakpointKind::Catch => Some(breakpoint.location.split_once("exception ")?.1),
    }
}

/// Only an expression can have one: in a path or a name, `0x` is just letters.
fn has_address(kind: BreakpointKind, what: &str) -> bool {
    let is_expression = matches!(kind, BreakpointKind::Watch(_)) || what.starts_with('*');
    let mut words = what.split(|c: char| !c.is_alphanumeric() && c != '_');
    what.starts_with("-location") || is_expression && words.any(|word| word.starts_with("0x"))
}

fn save(file: &Path, program: &Program) -> Result<()> {
    let folder = file.parent().context("it has no folder")?;
    std::fs::create_dir_all(folder)?;
    let mut new = tempfile::NamedTempFile::new_in(folder)?;
    new.write_all(&serde_json::to_vec_pretty(program)?)?;
    Ok(new.persist(file).map(drop)?)
}

fn load(file: &Path) -> Result<Program> {
    match std::fs::read(file) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(Program::default()),
        bytes => Ok(serde_json::from_str(&crate::text::decode(&bytes?))?),
    }
}

impl Debugger {
    pub(super) fn watches(&self) -> Vec<String> {
        lock(&self.ide.remembered).program.watches.clone()
    }

    pub(super) fn remembered_build(&self) -> Option<String> {
        lock(&self.ide.remembered).program.build.clone()
    }

    pub(super) fn remember(&self, change: impl FnOnce(&mut Program)) {
        let mut remembered = lock(&self.ide.remembered);
        let before = remembered.program.clone();
        change(&mut remembered.program);
        if let Some(file) = remembered.file.clone().filter(|_| remembered.program != before)
            && let Err(error) = save(&file, &remembered.program)
        {
            remembered.file = None;
            self.notice(
                Level::Warning,
                format!("Breakpoints will not be remembered: cannot write {}: {error:#}", file.display()),
            );
        }
    }

    pub(super) fn remember_skip(&self, number: u32, hits: u64) {
        lock(&self.ide.remembered).skips.insert(number, hits);
        self.remember_breakpoints(&self.breakpoints());
    }

    pub(super) async fn renew_skips(&self, scope: &Scope) -> Result<()> {
        let skips = lock(&self.ide.remembered).skips.clone();
        let renewal = |it: Breakpoint| Some(format!("-break-after {} {}", it.number, skips.get(&it.number)?));
        self.mi_all(&self.breakpoints().into_iter().filter_map(renewal).collect::<Vec<_>>(), scope)
            .await
            .map(drop)
    }

    /// Called at each change of the table.
    pub(in crate::gdb) fn remember_breakpoints(&self, table: &[Breakpoint]) {
        let (is_loading, is_users_turn) = (self.status.borrow().is_loading, self.console.is_users());
        let mut remembered = lock(&self.ide.remembered);
        let is_recalling = remembered.is_recalling;
        let mut points = Vec::new();
        for breakpoint in table {
            if *remembered.is_users.entry(breakpoint.number).or_insert(is_users_turn || is_recalling) {
                points.extend(self.point(breakpoint, remembered.skips.get(&breakpoint.number).copied()));
            }
        }
        drop(remembered);
        if !is_loading && !is_recalling {
            self.remember(|program| program.breakpoints = points);
        }
    }

    /// `None` for one that means nothing in another run.
    fn point(&self, breakpoint: &Breakpoint, skip: Option<u64>) -> Option<Point> {
        let what = what_of(breakpoint)?;
        let is_foreign = breakpoint.kind == BreakpointKind::Log && !self.is_own_log_point(breakpoint);
        (!breakpoint.is_temporary && !is_foreign && !has_address(breakpoint.kind, what)).then(|| Point {
            kind: breakpoint.kind,
            what: what.into(),
            condition: breakpoint.condition.clone(),
            message: breakpoint.message.clone(),
            skip: skip.unwrap_or(0),
            disabled: !breakpoint.enabled,
        })
    }

    /// Called after a load, and after a rejoin, when gdb may have the breakpoints already.
    pub(super) async fn recall(&self, scope: &Scope) -> Result<()> {
        let Some(executable) = self.executable() else { return Ok(()) };
        let name = format!("{}:{executable}", self.target().name());
        let file =
            self.settings.dirs.state.join(format!("programs/{}.json", hex(&Sha256::digest(&name)[..12])));
        if lock(&self.ide.remembered).file.as_ref() == Some(&file) && !self.breakpoints().is_empty() {
            return Ok(());
        }
        let (program, file) = match load(&file) {
            Ok(program) => (Program { name, ..program }, Some(file)),
            Err(error) => {
                let text = format!(
                    "Cannot read {}: {error:#}. Mend or delete it to have breakpoints remembered.",
                    file.display()
                );
                self.notice(Level::Warning, text);
                (Program::default(), None)
            }
        };
        let table = self.breakpoints();
        {
            let mut remembered = lock(&self.ide.remembered);
            let is_users = table
                .iter()
                .map(|it| (it.number, remembered.is_users.get(&it.number) == Some(&true)))
                .collect();
            *remembered = Remembered {
                file,
                program: program.clone(),
                is_users,
                is_recalling: true,
                ..Remembered::default()
            };
        }
        self.restore_all(&program.breakpoints, scope).await;
        lock(&self.ide.remembered).is_recalling = false;
        self.inspected(Inspected::Build(match program.build {
            Some(command) => Build { command, is_guess: false },
            None => Build { command: self.guess_build(&executable, scope).await, is_guess: true },
        }));
        Ok(())
    }

    /// Sets those of `old` that `recall` has not. They do not count as the person's.
    pub(in crate::gdb) async fn inherit_breakpoints(&self, old: &Self, scope: &Scope) {
        let skips = lock(&old.ide.remembered).skips.clone();
        let (theirs, own) = (old.breakpoints(), self.breakpoints());
        let points = theirs.iter().filter_map(|it| old.point(it, skips.get(&it.number).copied()));
        let lacking: Vec<_> = points.filter(|point| !own.iter().any(|it| point.is_twin_of(it))).collect();
        self.restore_all(&lacking, scope).await;
    }

    async fn restore_all(&self, points: &[Point], scope: &Scope) {
        let scope = &Scope { origin: scope.bus.scope(Actor::System).origin, ..scope.clone() };
        let mut table = self.breakpoints();
        for point in points {
            let twin = table.iter().position(|it| point.is_twin_of(it));
            match self.restore(point, twin.map(|at| table.remove(at).number), scope).await {
                // One on a local variable ended with its frame.
                Err(error) if !matches!(point.kind, BreakpointKind::Watch(_)) => {
                    self.notice(
                        Level::Warning,
                        format!("The breakpoint at {} was not restored: {error:#}", point.what),
                    );
                }
                _ => {}
            }
        }
    }

    /// `twin` is the number under which gdb has it already.
    async fn restore(&self, point: &Point, twin: Option<u32>, scope: &Scope) -> Result<()> {
        match twin {
            // The messages of log points went with the run that set them.
            Some(number) if point.kind == BreakpointKind::Log => {
                self.mi(&format!("-break-delete {number}"), scope).await?;
            }
            Some(number) => {
                let mut remembered = lock(&self.ide.remembered);
                remembered.is_users.insert(number, true);
                remembered.skips.extend((point.skip > 0).then_some((number, point.skip)));
                return Ok(());
            }
            None => {}
        }
        let make = async |command: &str| {
            self.execute(&format!("{command} {}", point.what), Calls::Forbidden, scope).await?;
            self.request(crate::gdb::mi::ListBreakpoints, scope)
                .await
                .map(|all| self.adopt_breakpoints(all))
                .map_err(anyhow::Error::from)?;
            self.breakpoints().last().map(|made| made.number).context("gdb made no breakpoint.")
        };
        let number = match (point.kind, &point.message) {
            (BreakpointKind::Log, Some(message)) => {
                self.add_log_point(&point.what, message, true, scope).await?
            }
            (BreakpointKind::Break | BreakpointKind::Log, _) => {
                self.set_breakpoint(&point.what, true, scope).await?.number
            }
            (BreakpointKind::Watch(access), _) => make(watch_command(access)).await?,
            (BreakpointKind::Catch, _) => make("catch").await?,
        };
        if point.skip > 0 {
            self.skip(number, point.skip, scope).await?;
        }
        let disable = point.disabled.then(|| format!("disable {number}"));
        for line in
            disable.into_iter().chain(point.condition.iter().map(|it| format!("condition {number} {it}")))
        {
            self.execute(&line, Calls::Forbidden, scope).await?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::debug::Access;

    #[test]
    fn a_name_with_0x_in_it_is_no_address() {
        let (stop, watch) = (BreakpointKind::Break, BreakpointKind::Watch(Access::Write));
        assert!(!has_address(stop, "stm32f10x_gpio.c:40") && !has_address(stop, "/src/0x1/main.c:4"));
        assert!(!has_address(watch, "lis30x.state"));
        assert!(has_address(stop, "*0x401000") && has_address(watch, "*(int *)0x4010"));
    }
}
