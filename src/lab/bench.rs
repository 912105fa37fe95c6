//! One target: what it is, and where its places are. The files beside this one add what can be done with it.

use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::files;
use super::firmware::image::Image;
use super::firmware::layout::{Layout, Member};
use super::firmware::schema::Schema;
use super::firmware::symbols::{Kind, Symbols};
use super::ledger::Ledger;
use crate::bus::{Bus, Scope};
use crate::config::Settings;
use crate::exec::lock;
use crate::gdb::hooks::{self, SERVICE};
use crate::gdb::mi::StopReason;
use crate::gdb::python::{self, Call};
use crate::gdb::{Architecture, Debugger, Move, Phase};
use crate::protocol::event::Actor;
use crate::protocol::lab::{LabEvent, Missing, Snapshot};
use crate::protocol::memory_place::MemoryPlace;
use crate::protocol::subject::Subject;
use crate::text;

pub(super) const COLLECT_EVERY: Duration = Duration::from_millis(100);

python::functions! {
    in SERVICE;
    fn describe() -> Machine;
    fn resolve(name: &str) -> Option<Located>;
    fn names(addresses: &[u64]) -> Vec<Option<String>>;
    fn layout(address: u64, size: u64, hint: Option<&str>) -> Vec<Member>;
}

/// What the benches of a run share.
pub(super) struct Common {
    pub settings: Arc<Settings>,
    /// The user's, with its bias.
    pub symbols: Symbols,
    pub schemas: Vec<Schema>,
    pub snapshots: Mutex<Vec<Snapshot>>,
}

pub struct Bench {
    pub session: String,
    pub debugger: Arc<Debugger>,
    pub machine: Machine,
    pub subject: Subject,
    pub(super) common: Arc<Common>,
    /// Of the program's file, if that is on this machine.
    image: Option<Image>,
    pub(super) ledger: Mutex<Ledger>,
    /// Held by whoever is using the target.
    pub(super) turn: tokio::sync::Mutex<()>,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct Machine {
    /// In gdb's words.
    pub architecture: String,
    pub word_size: u64,
    pub is_big_endian: bool,
    pub is_qemu: bool,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Located {
    pub address: u64,
    pub size: Option<u64>,
    #[serde(rename = "type")]
    pub type_name: Option<String>,
    pub is_function: bool,
}

/// Runs `work` with the target stopped. One that was running goes on afterwards.
pub(super) async fn paused<T>(
    debugger: &Debugger,
    work: impl Future<Output = Result<T>>,
    scope: &Scope,
) -> Result<T> {
    let was_running = debugger.phase().is_running();
    let phase = if was_running { debugger.interrupt(scope).await? } else { debugger.phase() };
    match &phase {
        Phase::Stopped(_) => {}
        Phase::Exited(exit) => {
            bail!("The target has ended ({}). restart_target starts it again.", exit.summary)
        }
        _ => bail!("No target is loaded. Name one on the command line, or call open_target."),
    }
    let outcome = Box::pin(work).await;
    if was_running && matches!(phase, Phase::Stopped(halt) if halt.reason == StopReason::Interrupted) {
        debugger.resume(Move::Continue, &scope.lasting()).await?;
    }
    outcome
}

impl Bench {
    pub(super) async fn open(
        session: &str,
        debugger: Arc<Debugger>,
        common: Arc<Common>,
        may_start: bool,
        scope: &Scope,
    ) -> Result<Arc<Self>> {
        let subject = debugger
            .subject()
            .context("No target is loaded. Name one on the command line, or call open_target.")?;
        let is_at_rest = matches!(debugger.phase(), Phase::Ready | Phase::Exited(_))
            && matches!(subject, Subject::Program { .. });
        if is_at_rest && may_start {
            hooks::start_at_entry(&debugger, scope).await?;
        }
        let machine: Machine = match is_at_rest && !may_start {
            true => hooks::ask(&debugger, describe(), scope).await?,
            false => paused(&debugger, hooks::ask(&debugger, describe(), scope), scope).await?,
        };
        let path = debugger.local_executable();
        let read = move || Image::parse(&files::read(path?.as_ref()).ok()?).ok();
        let image = tokio::task::spawn_blocking(read).await?;
        let known = [image.as_ref().map(|image| &image.symbols), Some(&common.symbols)].into_iter().flatten();
        let known =
            known.max_by_key(|symbols| symbols.all().len()).filter(|symbols| !symbols.all().is_empty());
        scope.emit(LabEvent::Opened {
            session: session.into(),
            subject: subject.clone(),
            architecture: machine.architecture.clone(),
            simulator: (machine.is_qemu || debugger.is_simulated()).then(|| "QEMU".into()),
            symbols: known.and_then(|symbols| scope.bus.blobs().store(symbols.tsv().as_bytes()).ok()),
        });
        let (session, ledger, turn) = (session.into(), Mutex::default(), tokio::sync::Mutex::default());
        let bench = Arc::new(Self { session, debugger, machine, subject, common, image, ledger, turn });
        tokio::spawn(follow(Arc::downgrade(&bench), scope.bus.clone()));
        Ok(bench)
    }

    /// Of the program's file, if that is on this machine.
    pub fn architecture(&self) -> Option<Architecture> {
        self.image.as_ref().map(|image| image.architecture)
    }

    /// QEMU replays a recorded run.
    pub(super) fn is_replay(&self) -> bool {
        matches!(self.subject, Subject::Kernel { is_reversible: true, .. })
    }

    pub(super) fn is_on(&self, debugger: &Debugger) -> bool {
        self.debugger.id == debugger.id && debugger.subject().as_ref() == Some(&self.subject)
    }

    pub(super) async fn ask<T: DeserializeOwned>(&self, call: Call<T>, scope: &Scope) -> Result<T> {
        hooks::ask(&self.debugger, call, scope).await
    }

    /// Waits for its turn, and runs `work` with the target stopped.
    pub(super) async fn alone<T>(&self, work: impl Future<Output = Result<T>>, scope: &Scope) -> Result<T> {
        let work = Box::pin(work);
        let _turn = scope.cancellable(self.turn.lock()).await?;
        paused(&self.debugger, work, scope).await
    }

    /// `None` when there is no such symbol. The user's symbol file comes before the image.
    pub async fn find(&self, place: &MemoryPlace, scope: &Scope) -> Result<Option<Located>> {
        let Some(name) = &place.symbol else {
            return Ok(Some(Located { address: place.offset, ..Located::default() }));
        };
        let found = match self.listed(name) {
            Some(found) => Some(found),
            None => self.ask(resolve(name), scope).await?,
        };
        let Some(found) = found else { return Ok(None) };
        let address = found.address.checked_add(place.offset).context("The offset leads past 64 bits.")?;
        let in_image = || self.image.as_ref()?.symbols.named(name).map(|it| it.size).filter(|&size| size > 0);
        Ok(Some(match place.offset {
            0 => Located { size: found.size.or_else(in_image), ..found },
            _ => Located { address, ..Located::default() },
        }))
    }

    /// From the user's symbol file, or a field of one of its symbols from a schema.
    pub(super) fn listed(&self, name: &str) -> Option<Located> {
        let Common { symbols, schemas, .. } = &*self.common;
        if let Some(symbol) = symbols.named(name) {
            let (size, is_function) =
                (Some(symbol.size).filter(|&size| size > 0), symbol.kind == Kind::Function);
            return Some(Located { address: symbol.address, size, type_name: None, is_function });
        }
        schemas.iter().find_map(|schema| {
            let member = schema.layout.members.iter().find(|it| it.name == name && it.bits.is_none())?;
            let address = symbols.named(schema.name.as_ref()?)?.address.checked_add(member.offset)?;
            Some(Located { address, size: Some(member.size), ..Located::default() })
        })
    }

    /// Like `find`. A missing symbol is recorded, and is an error of the type `Missing`.
    pub async fn locate(&self, place: &MemoryPlace, wanted_for: &str, scope: &Scope) -> Result<Located> {
        self.find(place, scope).await?.ok_or_else(|| self.missing(place, wanted_for, scope).into())
    }

    pub(super) fn missing(&self, place: &MemoryPlace, wanted_for: &str, scope: &Scope) -> Missing {
        let name = place.symbol.clone().unwrap_or_default();
        let own = self.image.iter().flat_map(|image| image.symbols.names());
        let nearest = text::nearest(&name, self.common.symbols.names().chain(own));
        // Names that only share a prefix, as the handlers of one table do, are not slips.
        let nearest =
            nearest.filter(|near| strsim::damerau_levenshtein(near, &name) <= 2 || near.contains(&name));
        let missing = Missing {
            session: self.session.clone(),
            nearest: nearest.map(Into::into),
            name,
            wanted_for: wanted_for.into(),
        };
        scope.emit(LabEvent::Missing(missing.clone()));
        missing
    }

    /// The tables whose addresses are the target's. Those of a program with a loader may not be.
    pub(super) fn tables(&self) -> impl Iterator<Item = &Symbols> {
        let own = self.image.as_ref().filter(|image| !image.is_hosted).map(|image| &image.symbols);
        [&self.common.symbols].into_iter().chain(own)
    }

    pub async fn names_of(&self, addresses: &[u64], scope: &Scope) -> Result<Vec<Option<String>>> {
        let mut names = Vec::new();
        for addresses in addresses.chunks(2000) {
            let told = self.ask(self::names(addresses), scope).await?;
            names.extend(
                addresses
                    .iter()
                    .zip(told)
                    .map(|(&address, name)| self.common.symbols.name_of(address).or(name)),
            );
        }
        Ok(names)
    }

    /// The fields of `size` bytes at `address`: by `given`, by one of the user's schemas, or by the debug info.
    pub(super) async fn layout(
        &self,
        place: &MemoryPlace,
        address: u64,
        size: u64,
        given: Option<&Schema>,
        scope: &Scope,
    ) -> Result<Layout> {
        let schemas = given.map_or(&self.common.schemas[..], std::slice::from_ref);
        for schema in schemas {
            let Some(name) = schema.name.as_ref().and_then(|name| name.parse().ok()) else { continue };
            let start = self.find(&name, scope).await?.and_then(|found| address.checked_sub(found.address));
            if let Some(start) = start.filter(|&start| start < schema.size) {
                return Ok(schema.layout.window(start, size));
            }
        }
        let members: Vec<Member> = match given {
            Some(_) => Vec::new(),
            None => self.ask(layout(address, size, place.symbol.as_deref()), scope).await?,
        };
        let by_size = schemas.iter().find(|schema| schema.size == size).filter(|_| members.is_empty());
        Ok(match given.or(by_size) {
            Some(schema) => schema.layout.window(0, size),
            None => Layout { members, is_big_endian: self.machine.is_big_endian },
        })
    }
}

/// Collects the hits of moves that others make: a key, the console or a `gdb_` tool.
async fn follow(bench: Weak<Bench>, bus: Bus) {
    let (scope, mut seen) = (bus.scope(Actor::System), 0);
    loop {
        tokio::time::sleep(COLLECT_EVERY).await;
        let Some(bench) = bench.upgrade().filter(|it| !matches!(it.debugger.phase(), Phase::Ended(_))) else {
            return;
        };
        let epoch = bench.debugger.epoch();
        let is_due = (epoch != seen || bench.debugger.phase().is_running())
            && lock(&bench.ledger).armed().next().is_some();
        if is_due
            && bench.debugger.is_idle()
            && let Ok(_turn) = bench.turn.try_lock()
        {
            seen = epoch;
            // The next round, or the next tool, takes them.
            let _ = bench.collect(&scope).await;
        }
    }
}
