//! Sets and removes hooks and watchpoints.

use anyhow::{Context, Result, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::firmware::layout::Layout;
use super::firmware::symbols::Symbol;
use super::ledger::Armed;
use super::{Bench, lock};
use crate::bus::Scope;
use crate::gdb::hooks::SERVICE;
use crate::gdb::python;
use crate::program::arch::{self, Register};
use crate::protocol::lab::{Hook, LabEvent};
use crate::protocol::memory_place::MemoryPlace;

/// The bytes are read at each hit.
const MAX_WATCHED_BYTES: u64 = 4096;
/// gdb sorts all of its breakpoints again for each new one.
const MAX_HOOKS: usize = 4000;
const HOOKS_AT_ONCE: usize = 200;

pub struct HookRequest {
    pub place: MemoryPlace,
    pub trigger: Trigger,
    /// A hit ends the run.
    pub stops: bool,
}

pub enum Trigger {
    Code {
        is_hardware: bool,
        returns: bool,
    },
    /// By default the size is that of the symbol, or else a word.
    Memory {
        size: Option<u64>,
        kind: WatchKind,
    },
}

#[derive(Clone, Copy, Default, Deserialize, Serialize, JsonSchema)]
pub enum WatchKind {
    #[default]
    #[serde(rename = "w", alias = "write")]
    Write,
    #[serde(rename = "r", alias = "read")]
    Read,
    #[serde(rename = "a", alias = "access")]
    Access,
}

python::functions! {
    in SERVICE;
    /// Gives the address of each, or `None` where its symbol is missing.
    fn add(specs: &[Value], convention: Option<Convention>) -> Vec<Option<u64>>;
    fn remove(ids: &[u32]) -> ();
}

/// Where whole numbers are at a function's first instruction, and after its return.
#[derive(serde::Serialize)]
struct Convention {
    arguments: &'static [Register],
    result: Register,
    link: Option<Register>,
}

impl Bench {
    fn convention(&self) -> Option<Convention> {
        let cpu = arch::by_gdb_name(&self.machine.architecture)?;
        Some(Convention { arguments: cpu.arguments, result: cpu.results.first()?, link: cpu.link })
    }

    /// It takes the place of one of the same kind that is there.
    pub async fn hook(&self, request: &HookRequest, scope: &Scope) -> Result<Hook> {
        self.alone(self.add_hook(request, scope), scope).await
    }

    async fn add_hook(
        &self,
        HookRequest { place, trigger, stops }: &HookRequest,
        scope: &Scope,
    ) -> Result<Hook> {
        let mut spec = self.spec(place)?;
        spec["stop"] = json!(stops);
        let (mut layout, mut watched) = (Layout::default(), None);
        match *trigger {
            Trigger::Code { is_hardware, returns } => {
                (spec["is_hardware"], spec["returns"]) = (json!(is_hardware), json!(returns))
            }
            Trigger::Memory { size, kind } => {
                let found = self.locate(place, "watch", scope).await?;
                let size = size.or(found.size).unwrap_or(self.machine.word_size);
                ensure!(
                    (1..=MAX_WATCHED_BYTES).contains(&size),
                    "A watchpoint covers 1 to {MAX_WATCHED_BYTES} bytes, not {size}."
                );
                (spec["size"], spec["access"]) = (json!(size), json!(kind));
                (layout, watched) = (self.layout(place, found.address, size, None, scope).await?, Some(size));
            }
        }
        let made = self.ask(add(std::slice::from_ref(&spec), self.convention()), scope).await?;
        let address = made.into_iter().flatten().next().ok_or_else(|| self.missing(place, "hook", scope))?;
        let name = match (&layout.members[..], &place.symbol) {
            ([only], _) if Some(only.size) == watched => only.name.clone(),
            (_, Some(_)) => place.to_string(),
            (_, None) => {
                self.names_of(&[address], scope).await?.remove(0).unwrap_or_else(|| place.to_string())
            }
        };
        let kind = spec["access"].to_string();
        let is_twin =
            |armed: &Armed| (armed.hook.address, armed.hook.size, &armed.kind) == (address, watched, &kind);
        let twins: Vec<u32> =
            lock(&self.ledger).armed().filter(|it| is_twin(it)).map(|it| it.hook.id).collect();
        self.remove_hooks(&twins, scope).await?;
        Ok(self.enter_hook(&spec, name, address, layout, scope))
    }

    /// What `hook_points.make` takes. gdb gets a name where it knows it, so that it can look it up in a new process.
    fn spec(&self, place: &MemoryPlace) -> Result<Value> {
        let id = {
            let mut ledger = lock(&self.ledger);
            ensure!(ledger.armed().count() < MAX_HOOKS, "There are {MAX_HOOKS} hooks, which is the limit.");
            ledger.next_id()
        };
        let (name, offset) = match place.symbol.as_ref().and_then(|name| self.listed(name)) {
            Some(found) => {
                (None, found.address.checked_add(place.offset).context("The offset leads past 64 bits.")?)
            }
            None => (place.symbol.as_ref(), place.offset),
        };
        let is_inside = |symbol: &Symbol| symbol.address != offset && symbol.size > 0;
        let is_entry = match place.symbol {
            Some(_) => place.offset == 0,
            None => !self.common.symbols.holding(offset).is_some_and(is_inside),
        };
        Ok(json!({
            "id": id, "name": name, "offset": offset, "is_entry": is_entry,
            "size": null, "is_hardware": false, "returns": false, "once": false,
        }))
    }

    fn enter_hook(&self, spec: &Value, name: String, address: u64, layout: Layout, scope: &Scope) -> Hook {
        let id = spec["id"].as_u64().unwrap_or(0) as u32;
        let hook = Hook { session: self.session.clone(), id, name, address, size: spec["size"].as_u64() };
        let kind = spec["access"].to_string();
        lock(&self.ledger).hooks.insert(id, Armed { hook: hook.clone(), kind, layout, count: 0 });
        scope.emit(LabEvent::Hooked(hook.clone()));
        hook
    }

    /// Records the first time that each of these functions is reached, and costs nothing after that.
    pub async fn hook_first_calls(&self, functions: &[Symbol], scope: &Scope) -> Result<()> {
        ensure!(
            functions.len() <= MAX_HOOKS,
            "The image has {} functions, and the limit is {MAX_HOOKS}. Name fewer in a --symbol-file.",
            functions.len()
        );
        let add = async {
            for functions in functions.chunks(HOOKS_AT_ONCE) {
                let once = |symbol: &Symbol| {
                    let mut spec = self.spec(&MemoryPlace { symbol: None, offset: symbol.address })?;
                    spec["once"] = json!(true);
                    Ok(spec)
                };
                let specs = functions.iter().map(once).collect::<Result<Vec<_>>>()?;
                self.ask(add(&specs, self.convention()), scope).await?;
                for (spec, symbol) in specs.iter().zip(functions) {
                    self.enter_hook(spec, symbol.name.clone(), symbol.address, Layout::default(), scope);
                }
            }
            Ok(())
        };
        self.alone(add, scope).await
    }

    /// Gives how many there were. Their hits stay.
    pub async fn unhook(&self, place: Option<&MemoryPlace>, scope: &Scope) -> Result<usize> {
        let remove = async {
            let address = match place {
                Some(place) => self.find(place, scope).await?.map(|found| found.address),
                None => None,
            };
            let is_meant = |hook: &Hook| {
                place.is_none_or(|place| hook.name == place.to_string() || Some(hook.address) == address)
            };
            let ids: Vec<u32> = lock(&self.ledger)
                .armed()
                .map(|it| &it.hook)
                .filter(|it| is_meant(it))
                .map(|it| it.id)
                .collect();
            self.remove_hooks(&ids, scope).await.map(|()| ids.len())
        };
        self.alone(remove, scope).await
    }

    async fn remove_hooks(&self, ids: &[u32], scope: &Scope) -> Result<()> {
        if !ids.is_empty() {
            // A hit that gdb still holds needs its hook to be named.
            self.collect(scope).await?;
            self.ask(self::remove(ids), scope).await?;
            ids.iter().for_each(|&id| lock(&self.ledger).retire(id));
        }
        Ok(())
    }
}
