//! The person's breakpoints, watches and build command, kept for each program from one session to the next.

use std::collections::{BTreeMap, HashSet};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::bus::Scope;
use crate::exec::lock;
use crate::gdb::Debugger;
use crate::gdb::mi::IgnoreBreakpoint;
use crate::protocol::debug::{Breakpoint, BreakpointKind};
use crate::protocol::payload::hex;
use crate::protocol::run::Level;

/// There is one for each gdb.
#[derive(Default)]
pub(super) struct Remembered {
    state: Mutex<State>,
    /// A log point with any other message was made in the console.
    log_messages: Mutex<HashSet<String>>,
}

#[derive(Default)]
struct State {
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
    pub breakpoints: Vec<Point>,
    pub watches: Vec<String>,
    pub build: Option<String>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Point {
    pub kind: BreakpointKind,
    /// A location, an expression, or what is caught.
    pub what: String,
    pub condition: Option<String>,
    pub message: Option<String>,
    pub skip: u64,
    pub disabled: bool,
}

impl Point {
    pub fn is_twin_of(&self, breakpoint: &Breakpoint) -> bool {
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

impl Remembered {
    pub fn of(gdb: &Debugger) -> Arc<Self> {
        gdb.extension()
    }

    pub fn watches(&self) -> Vec<String> {
        lock(&self.state).program.watches.clone()
    }

    pub fn build(&self) -> Option<String> {
        lock(&self.state).program.build.clone()
    }

    pub fn change(&self, gdb: &Debugger, change: impl FnOnce(&mut Program)) {
        let mut state = lock(&self.state);
        let before = state.program.clone();
        change(&mut state.program);
        if let Some(file) = state.file.clone().filter(|_| state.program != before)
            && let Err(error) = save(&file, &state.program)
        {
            state.file = None;
            let text =
                format!("Breakpoints will not be remembered: cannot write {}: {error:#}", file.display());
            gdb.notice(Level::Warning, text);
        }
    }

    pub fn note_log_message(&self, message: &str) {
        lock(&self.log_messages).insert(message.into());
    }

    pub fn note_skip(&self, gdb: &Debugger, number: u32, hits: u64) {
        lock(&self.state).skips.insert(number, hits);
        self.note_breakpoints(gdb, &gdb.breakpoints());
    }

    /// gdb has the point already, under this number.
    pub fn note_twin(&self, point: &Point, number: u32) {
        let mut state = lock(&self.state);
        state.is_users.insert(number, true);
        state.skips.extend((point.skip > 0).then_some((number, point.skip)));
    }

    pub async fn renew_skips(&self, gdb: &Debugger, scope: &Scope) -> Result<()> {
        let skips = lock(&self.state).skips.clone();
        let renewal =
            |it: Breakpoint| Some(IgnoreBreakpoint { number: it.number, hits: *skips.get(&it.number)? });
        gdb.batch(gdb.breakpoints().into_iter().filter_map(renewal).collect::<Vec<_>>(), scope).await?;
        Ok(())
    }

    /// Called at each change of the table.
    pub fn note_breakpoints(&self, gdb: &Debugger, table: &[Breakpoint]) {
        let (is_loading, is_users_turn) = (gdb.status().borrow().is_loading, gdb.is_users_turn());
        let mut state = lock(&self.state);
        let is_recalling = state.is_recalling;
        let is_users =
            |it: &&Breakpoint| *state.is_users.entry(it.number).or_insert(is_users_turn || is_recalling);
        let users: Vec<_> = table.iter().filter(is_users).collect();
        drop(state);
        if !is_loading && !is_recalling {
            let points = users.into_iter().filter_map(|it| self.point(it)).collect();
            self.change(gdb, |program| program.breakpoints = points);
        }
    }

    /// `None` for one that means nothing in another run.
    pub fn point(&self, breakpoint: &Breakpoint) -> Option<Point> {
        let what = what_of(breakpoint)?;
        let is_foreign = breakpoint.message.as_ref().is_some_and(|it| !lock(&self.log_messages).contains(it));
        (!breakpoint.is_temporary && !is_foreign && !has_address(breakpoint.kind, what)).then(|| Point {
            kind: breakpoint.kind,
            what: what.into(),
            condition: breakpoint.condition.clone(),
            message: breakpoint.message.clone(),
            skip: lock(&self.state).skips.get(&breakpoint.number).copied().unwrap_or(0),
            disabled: !breakpoint.enabled,
        })
    }

    /// Reads what was saved for `executable`, unless gdb has that already. Until `end_recall`, each new breakpoint is
    /// the person's, and none is saved.
    pub fn begin_recall(&self, gdb: &Debugger, executable: &str) -> Option<Program> {
        let name = format!("{}:{executable}", gdb.target().name());
        let file =
            gdb.settings.dirs.state.join(format!("programs/{}.json", hex(&Sha256::digest(&name)[..12])));
        let table = gdb.breakpoints();
        let mut state = lock(&self.state);
        if state.file.as_ref() == Some(&file) && !table.is_empty() {
            return None;
        }
        let (program, file) = match load(&file) {
            Ok(program) => (Program { name, ..program }, Some(file)),
            Err(error) => {
                let remedy = "Mend or delete it to have breakpoints remembered.";
                gdb.notice(Level::Warning, format!("Cannot read {}: {error:#}. {remedy}", file.display()));
                (Program::default(), None)
            }
        };
        let is_users =
            table.iter().map(|it| (it.number, state.is_users.get(&it.number) == Some(&true))).collect();
        *state = State { file, program: program.clone(), is_users, is_recalling: true, ..State::default() };
        Some(program)
    }

    pub fn end_recall(&self) {
        lock(&self.state).is_recalling = false;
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
