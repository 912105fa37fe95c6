//! Fetches what the panes in sight want, one thing at a time, and always for the newest stop and wish.

use std::collections::HashMap;
use std::mem::{Discriminant, discriminant};
use std::sync::Weak;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::changes::Changes;
use super::machine::{self, Registers};
use super::remembered::Remembered;
use super::{moves, stack, symbols, threads, values};
use crate::bus::Scope;
use crate::gdb::{Debugger, Phase, Status};
use crate::protocol::inspect::{Inspected, ListingRow, Node, Want};

/// How often watches are read while the program runs. A step is over long before the first time.
const LIVE_PERIOD: Duration = Duration::from_millis(200);
/// Stepping this near to the end of a listing fetches another.
const MARGIN_INSTRUCTIONS: usize = 40;

/// What is kept from one fetch to the next, for one process.
#[derive(Default)]
struct Fetcher {
    pid: Option<u32>,
    /// Counts the stops.
    stop: u64,
    /// Each kind of want, with the epoch for which it was last fetched.
    done: HashMap<Discriminant<Want>, (Want, u64)>,
    live_due: Option<Instant>,
    watches: Vec<Node>,
    values: Changes<String, String>,
    bytes: Changes<u64, Option<u8>>,
    registers: Registers,
    /// The instructions that are well inside the last listing.
    listed: Vec<u64>,
}

pub(super) async fn run(
    gdb: Weak<Debugger>,
    mut status: watch::Receiver<Status>,
    mut wants: watch::Receiver<Vec<Want>>,
) {
    let mut fetcher = Fetcher::default();
    loop {
        let (now, wanted) = (status.borrow_and_update().clone(), wants.borrow_and_update().clone());
        let Some(gdb) = gdb.upgrade().filter(|it| !it.scope.cancel.is_cancelled()) else { return };
        if fetcher.fetch_one(&gdb, &now, &wanted).await {
            continue;
        }
        drop(gdb);
        tokio::select! {
            changed = status.changed() => if changed.is_err() { return },
            changed = wants.changed() => if changed.is_err() { return },
            () = sleep_until(fetcher.live_due.unwrap_or_else(Instant::now)), if fetcher.live_due.is_some() => {}
        }
    }
}

impl Fetcher {
    /// False when nothing is due.
    async fn fetch_one(&mut self, gdb: &Debugger, status: &Status, wants: &[Want]) -> bool {
        if status.pid() != self.pid {
            *self = Self { pid: status.pid(), ..Self::default() };
        }
        if let Phase::Stopped(halt) = &status.phase
            && !status.is_hushed
            && gdb.is_followed()
            && std::mem::replace(&mut self.stop, status.moves) != status.moves
        {
            if status.is_recording {
                moves::explain_recorded_stop(gdb, halt);
            }
            gdb.let_paint().await;
        }
        let is_usable = gdb.is_followed() && !status.is_loading && !status.is_link_down && !status.is_hushed;
        let watches = wants.iter().find(|want| matches!(want, Want::Watches(_)));
        let live = watches
            .filter(|_| is_usable && status.phase.is_running() && !Remembered::of(gdb).watches().is_empty());
        self.live_due = live.map(|_| self.live_due.unwrap_or_else(|| Instant::now() + LIVE_PERIOD));
        let want = match self.live_due {
            Some(due) if due <= Instant::now() => live,
            _ => wants.iter().find(|want| is_usable && self.is_due(want, status)),
        };
        let Some(want) = want else { return false };
        self.done.insert(discriminant(want), (want.clone(), status.epoch));
        // Muting must not abandon a command, since that would interrupt gdb.
        let scope = gdb.scope.lasting();
        let fetched = self.fetch(gdb, want, &status.phase, &scope).await;
        self.live_due = None;
        // The check and the event must not be parted by the next stop.
        let newest = gdb.status();
        let newest = newest.borrow();
        match fetched {
            Ok(Some(inspected)) if newest.epoch == status.epoch || matches!(want, Want::Age { .. }) => {
                gdb.emit(inspected);
            }
            Ok(None) => {}
            // The pane stays as it was, and the next change tries again.
            _ => (self.listed, self.watches) = Default::default(),
        }
        true
    }

    fn is_due(&self, want: &Want, status: &Status) -> bool {
        let done =
            self.done.get(&discriminant(want)).filter(|(done, _)| done == want).map(|(_, epoch)| *epoch);
        match (want, &status.phase) {
            (_, Phase::Running | Phase::Ended(_)) => false,
            (Want::Age { .. }, _) => done.is_none(),
            (Want::Watches(_), _) | (_, Phase::Stopped(_)) => done != Some(status.epoch),
            _ => false,
        }
    }

    async fn fetch(
        &mut self,
        gdb: &Debugger,
        want: &Want,
        phase: &Phase,
        scope: &Scope,
    ) -> Result<Option<Inspected>> {
        // The line, the stack and the choice of a frame come first.
        let context = match phase {
            Phase::Stopped(_) => Some(gdb.context(scope).await?),
            _ => None,
        };
        Ok(Some(match (want, &context) {
            (Want::Age { path, .. }, _) => Inspected::Age {
                path: path.clone(),
                is_newer: symbols::is_newer_than_binary(gdb, path, scope).await?,
            },
            (Want::Watches(unfolded), _) => {
                let is_live = phase.is_running();
                let mut rows = values::watch_rows(gdb, unfolded, is_live, scope).await?;
                if context.is_some() {
                    self.mark("", &mut rows);
                }
                if rows == self.watches
                    && (is_live || rows.is_empty())
                    && !Remembered::of(gdb).watches().is_empty()
                {
                    return Ok(None);
                }
                self.watches.clone_from(&rows);
                Inspected::Watches { rows, is_live }
            }
            (_, None) => return Ok(None),
            (Want::Variables(unfolded), Some(context)) => {
                let mut rows = values::variable_rows(gdb, context, unfolded, scope).await?;
                self.mark(&context.frame.function, &mut rows);
                Inspected::Variables { rows }
            }
            (Want::Frames(levels), _) => Inspected::Frames(stack::frame_page(gdb, levels, scope).await?),
            (Want::Threads { places, unfolded }, _) => {
                Inspected::Threads(threads::thread_page(gdb, places, unfolded, scope).await?)
            }
            (Want::Registers { all }, _) => {
                Inspected::Registers { registers: self.registers.fetch(gdb, *all, self.stop, scope).await? }
            }
            (Want::Disassembly(around), Some(context)) => {
                let anchor = around.unwrap_or(context.frame.address);
                if around.is_none() && self.listed.contains(&anchor) {
                    return Ok(None);
                }
                let listing = machine::listing(gdb, anchor, scope).await?;
                self.listed = listing.rows.iter().filter_map(ListingRow::address).collect();
                self.listed.truncate(self.listed.len().saturating_sub(MARGIN_INSTRUCTIONS));
                Inspected::Disassembly(listing)
            }
            (Want::Memory(Some(range)), _) => {
                let has_changed = |address, byte| self.bytes.note(self.stop, address, byte);
                Inspected::Memory(machine::memory_page(gdb, range, has_changed, scope).await?)
            }
            (Want::Memory(None), _) => return machine::examine_by_default(gdb, scope).await,
        }))
    }

    fn mark(&mut self, function: &str, rows: &mut [Node]) {
        for row in rows {
            let key = format!("{function}\n{}", row.path);
            row.is_changed = self.values.note(self.stop, key, row.value.clone()) && !row.is_unset;
        }
    }
}
