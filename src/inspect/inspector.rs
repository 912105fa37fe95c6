//! The shared debugger as the IDE uses it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use anyhow::Result;
use tokio::sync::watch;

use super::moves::Mover;
use super::remembered::Remembered;
use super::{fetcher, machine, points, rebuild, recall, stack, symbols, values};
use crate::bus::Scope;
use crate::gdb::{Calls, Debugger, Debuggers, Observer};
use crate::protocol::debug::{DebugCommand, DebugEvent, SourceText};
use crate::protocol::inspect::{PaneCommand, Want};

/// The bounds of `state::screen`.
const SIDE: std::ops::RangeInclusive<u16> = 2..=500;

pub struct Inspector {
    debuggers: Arc<Debuggers>,
    wishes: Arc<Wishes>,
}

/// What the IDE wants of whichever gdb is the shared one.
#[derive(Default)]
struct Wishes {
    wants: watch::Sender<Vec<Want>>,
    /// A script or a lone question must not meet the person's breakpoints.
    remembers: AtomicBool,
}

/// Set once a gdb has its fetcher.
#[derive(Default)]
struct Fetching(OnceLock<()>);

impl Wishes {
    fn fetch_for(&self, gdb: &Arc<Debugger>) {
        tokio::spawn(fetcher::run(Arc::downgrade(gdb), gdb.status(), self.wants.subscribe()));
    }
}

#[async_trait::async_trait]
impl Observer for Wishes {
    fn shared(&self, gdb: &Arc<Debugger>) {
        gdb.breakpoint_listener.get_or_init(|| |gdb, table| Remembered::of(gdb).note_breakpoints(gdb, table));
        self.fetch_for(gdb);
    }

    async fn loaded(&self, gdb: &Arc<Debugger>, scope: &Scope) -> Result<()> {
        if self.remembers.load(Ordering::Relaxed) { recall::recall(gdb, scope).await } else { Ok(()) }
    }

    async fn rejoined(&self, gdb: &Arc<Debugger>, scope: &Scope) -> Result<()> {
        self.loaded(gdb, scope).await
    }

    async fn replaced(&self, old: &Debugger, new: &Debugger, scope: &Scope) {
        recall::inherit(old, new, scope).await;
    }
}

impl Inspector {
    pub fn new(debuggers: Arc<Debuggers>) -> Self {
        let wishes = Arc::new(Wishes::default());
        debuggers.observe(wishes.clone());
        Self { debuggers, wishes }
    }

    /// From now on a program is loaded with the breakpoints and watches that it last had.
    pub fn remember_programs(&self) {
        self.wishes.remembers.store(true, Ordering::Relaxed);
    }

    /// Readies a gdb that the panes are about to show in place of the shared one: it gets that one's breakpoints and watches.
    pub async fn welcome(&self, gdb: &Arc<Debugger>, scope: &Scope) {
        gdb.extension::<Fetching>().0.get_or_init(|| self.wishes.fetch_for(gdb));
        let program = |gdb: &Debugger| gdb.invocation().map(|run| run.program);
        if let Some(own) = self.debuggers.current().filter(|own| program(own) == program(gdb)) {
            recall::inherit(&own, gdb, scope).await;
            let watches = Remembered::of(&own).watches();
            Remembered::of(gdb).change(gdb, |program| program.watches = watches);
        }
    }

    /// Returns once gdb has taken the command, not at the stop.
    pub async fn command(&self, command: DebugCommand, scope: &Scope) -> Result<()> {
        let shared = async || self.debuggers.followed(scope).await;
        match command {
            DebugCommand::Move(motion) => Mover::of(&*shared().await?).by_key(motion, scope).await?,
            DebugCommand::Pane(PaneCommand::Show(wants)) => drop(self.wishes.wants.send_replace(wants)),
            DebugCommand::Pane(PaneCommand::Reread { .. }) if self.debuggers.current().is_none() => {}
            DebugCommand::Pane(command) => {
                Box::pin(self.pane_command(&*shared().await?, command, scope)).await?
            }
            DebugCommand::ToggleBreakpoint { file, line } => {
                points::toggle(&*shared().await?, &file, line, scope).await?
            }
            DebugCommand::OpenSource { file, line } => {
                let gdb = shared().await?;
                if let Err(error) = symbols::open_source_at(&gdb, &file, line, scope).await {
                    gdb.emit(DebugEvent::Source {
                        path: file,
                        text: SourceText::Missing(format!("{error:#}")),
                    });
                }
            }
            // The traveller has seen to it.
            DebugCommand::Travel(_) => {}
            DebugCommand::Type { terminal, bytes } => shared().await?.type_keys(terminal, bytes),
            DebugCommand::Resize { terminal, rows, cols } => {
                let clamp = |side: u16| side.clamp(*SIDE.start(), *SIDE.end());
                self.debuggers.resize(terminal, clamp(rows), clamp(cols), scope);
            }
        }
        Ok(())
    }

    async fn pane_command(&self, gdb: &Debugger, command: PaneCommand, scope: &Scope) -> Result<()> {
        match command {
            // It needs no gdb, so `command` has seen to it.
            PaneCommand::Show(_) => Ok(()),
            PaneCommand::RunTo(spot) => Mover::of(gdb).run_to(&spot, scope).await,
            PaneCommand::Restart => Mover::of(gdb).restart(&self.debuggers, async { Ok(None) }, scope).await,
            PaneCommand::Rebuild { command } => {
                let build = async { rebuild::build(gdb, &command, scope).await.map(Some) };
                Mover::of(gdb).restart(&self.debuggers, build, scope).await
            }
            PaneCommand::ToggleRecording => Mover::of(gdb).toggle_recording(scope).await,
            PaneCommand::SelectFrame(choice) => stack::choose_frame(gdb, choice, scope).await,
            PaneCommand::SelectThread(id) => stack::choose_thread(gdb, id, scope).await,
            PaneCommand::Assign { expression, value } => {
                gdb.execute(&format!("set var {expression} = {value}"), Calls::Allowed, scope).await.map(drop)
            }
            PaneCommand::Watch { old, new } => values::change_watch(gdb, old, new, scope),
            PaneCommand::Examine { label, expression } => {
                machine::examine(gdb, label, &expression, scope).await
            }
            PaneCommand::Break(command) => points::command(gdb, command, scope).await,
            PaneCommand::Reread { path } => {
                gdb.sources.forget_one(&path);
                gdb.source(&path, scope).await.map(drop)
            }
        }
    }
}
