//! The settings and the stops that a watch gives gdb, each with the command that takes it back.

use anyhow::Result;

use super::{NotePoint, Watch};
use crate::gdb::mi::{
    Catch, Command, Console, DeleteBreakpoint, EnableBreakpoint, InsertBreakpoint, Location, Refusal,
    Request, SetSetting, ShowSetting,
};
use crate::gdb::{Hold, PASSING_SETTING, Phase};
use crate::run::timeline::is_fatal;
use crate::triage::failure::{Debuggee, PANIC_FUNCTION};

type Setting = (&'static str, &'static str);

/// The return address of `main` can be smashed like any other.
const PAST_MAIN: &[Setting] = &[("backtrace past-main", "on")];
/// Without the last, gdb puts breakpoints back into a child whose `exec` it has not yet seen, and that crashes.
const FOLLOWING_FORKS: [Setting; 4] = [
    ("detach-on-fork", "off"),
    ("schedule-multiple", "on"),
    ("follow-fork-mode", "parent"),
    ("breakpoint always-inserted", "on"),
];

fn borrowing(settings: &[Setting]) -> Vec<(ShowSetting, SetSetting)> {
    settings.iter().map(|&(name, value)| (ShowSetting(name), SetSetting(name, value.into()))).collect()
}

fn giving_back<Set>(settings: &[Setting], borrowed: Vec<(Result<String, Refusal>, Set)>) -> Vec<Command> {
    let undo = |(&(name, _), (old, _)): (&Setting, (Result<String, Refusal>, Set))| {
        Some(SetSetting(name, old.ok()?).command())
    };
    settings.iter().zip(borrowed).filter_map(undo).collect()
}

impl Watch<'_> {
    pub(super) async fn see_past_main(&mut self) -> Result<()> {
        self.borrow(PAST_MAIN).await
    }

    async fn borrow(&mut self, settings: &[Setting]) -> Result<()> {
        let borrowed = self.debuggee.ask(borrowing(settings)).await?;
        self.undo.extend(giving_back(settings, borrowed));
        Ok(())
    }

    pub(super) async fn prepare(&mut self) -> Result<()> {
        let Debuggee { gdb, scope, .. } = self.debuggee.clone();
        if gdb.phase().is_running() {
            gdb.interrupt(&scope).await?;
        }
        // A process that was only attached to is disturbed as little as can be.
        let is_ours = matches!(gdb.hold(), None | Some(Hold::Started));
        let (mut settings, mut points) = (PAST_MAIN.to_vec(), vec![(NotePoint::Panic, PANIC_FUNCTION)]);
        if is_ours {
            settings.extend(FOLLOWING_FORKS);
            points.extend([(NotePoint::Throw, "__cxa_throw"), (NotePoint::Exit, "_exit")]);
        }
        let passing = gdb.is_shared().then(|| SetSetting(PASSING_SETTING, "off".into()));
        let lines = ["handle SIGINT pass", "show environment UBSAN_OPTIONS"].map(|line| Console(line.into()));
        let own = is_ours.then(|| (["fork", "vfork", "exec"].map(|it| Catch(it.into())), lines));
        let insert = |&(point, function): &(NotePoint, &str)| InsertBreakpoint {
            may_be_pending: point != NotePoint::Panic,
            ..InsertBreakpoint::new(Location::Spec(function.into()))
        };
        let requests = (passing, borrowing(&settings), own, points.iter().map(insert).collect::<Vec<_>>());
        let defer = async {
            if is_ours && !gdb.is_shared() && gdb.is_native() && !gdb.phase().is_live() {
                gdb.defer_library_info(&scope).await;
            }
        };
        let (_, borrowed, own, made) = tokio::join!(defer, self.debuggee.ask(requests)).1?;
        self.undo.extend(giving_back(&settings, borrowed));
        if let Some((catchpoints, [_, options])) = own {
            self.undo
                .extend(catchpoints.into_iter().flatten().map(|number| DeleteBreakpoint(number).command()));
            self.undo.extend(
                ["handle SIGHUP stop print pass", "handle SIGINT nopass"]
                    .map(|line| Console(line.into()).command()),
            );
            if options?.contains("not defined") {
                gdb.tell(Console("set environment UBSAN_OPTIONS=print_stacktrace=1".into()));
                self.undo.push(Console("unset environment UBSAN_OPTIONS".into()).command());
            }
        }
        self.points = made
            .into_iter()
            .zip(points)
            .filter_map(|(made, (point, _))| Some((made.ok()?.number, point)))
            .collect();
        self.undo.extend(self.points.iter().map(|&(number, _)| DeleteBreakpoint(number).command()));
        Ok(())
    }

    pub(super) async fn silence(&mut self) -> Result<()> {
        self.notes.thrown = None;
        let throw = self.points.iter().find(|(_, point)| *point == NotePoint::Throw);
        self.debuggee.ask(throw.map(|&(number, _)| EnableBreakpoint { number, is_enabled: false })).await?;
        if let Phase::Stopped(halt) = self.debuggee.gdb.phase()
            && let Some(signal) = halt.reason.signal().filter(|_| !is_fatal(&halt.reason))
        {
            self.debuggee.ask(Console(format!("handle {signal} nostop noprint"))).await??;
            self.undo.push(Console(format!("handle {signal} stop print")).command());
        }
        Ok(())
    }

    /// When the child of a `vfork` ends with no `exec`, gdb opens the program anew through that process, which is gone,
    /// and never recovers.
    pub(super) async fn read_files_directly(&mut self) -> Result<()> {
        const SYSROOT: &[Setting] = &[("sysroot", "/")];
        let gdb = &self.debuggee.gdb;
        if gdb.is_native() && self.debuggee.ask(ShowSetting("sysroot")).await?? == "target:" {
            self.borrow(SYSROOT).await?;
        }
        Ok(())
    }
}
