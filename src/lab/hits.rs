//! Takes hits from gdb, gives them names and fields, and records them.

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use super::firmware::layout::{self, Layout};
use super::ledger::Armed;
use super::{Bench, lock};
use crate::bus::Scope;
use crate::gdb::Phase;
use crate::gdb::hooks::SERVICE;
use crate::gdb::python;
use crate::protocol::lab::{Capture, Change, Hit, HitKind, LabEvent};
use crate::protocol::memory_place::hex_bytes;

/// Older ones are in the recording only.
const MAX_KEPT: usize = 200_000;
const MAX_CHANGES_OF_A_HIT: usize = 64;
const MAX_SHOWN_BYTES: usize = 32;
/// About what one takes on the bus.
const HIT_BYTES: usize = 256;

python::functions! {
    in SERVICE;
    fn take() -> Taken;
}

#[derive(Deserialize)]
struct Taken {
    hits: Vec<Hit>,
    has_more: bool,
}

impl Bench {
    /// The caller has the turn.
    pub(super) async fn collect(&self, scope: &Scope) -> Result<()> {
        let lasting = scope.lasting();
        loop {
            let Taken { hits, has_more } = self.ask(take(), &lasting).await?;
            for hit in hits {
                if let Some(hit) = self.enter_hit(hit) {
                    lasting.emit_bulk(LabEvent::Hit(hit.into()), HIT_BYTES).await;
                }
            }
            if !has_more {
                return Ok(());
            }
        }
    }

    fn enter_hit(&self, mut hit: Hit) -> Option<Hit> {
        let mut ledger = lock(&self.ledger);
        let armed = ledger.hooks.get_mut(&hit.hook)?;
        (hit.session, hit.name) = (self.session.clone(), armed.hook.name.clone());
        armed.count += u64::from(hit.is_counted());
        if armed.hook.size.is_some() {
            self.decode_access(&mut hit, &armed.layout);
        }
        if let Some(site) = hit.site.as_mut().filter(|site| site.function.is_none()) {
            site.function =
                self.common.symbols.holding(site.address.saturating_sub(1)).map(|it| it.name.clone());
        }
        if ledger.hits.len() == MAX_KEPT {
            ledger.hits.pop_front();
        }
        ledger.total += 1;
        ledger.hits.push_back(hit.clone());
        Some(hit)
    }

    /// gdb gives the watched bytes before and after, as hex.
    fn decode_access(&self, hit: &mut Hit, layout: &Layout) {
        let name_of = |address| self.tables().find_map(|symbols| symbols.name_of(address));
        let [old, new] = [&hit.old, &hit.new].map(|hex| {
            layout.decode(hex_bytes(hex.as_str().unwrap_or_default()).unwrap_or_default(), name_of)
        });
        let whole = |capture: &Capture| -> Value {
            match (&capture.fields[..], capture.bytes.len()) {
                ([only], size) if only.size == size as u64 => only.value.clone(),
                (_, 1 | 2 | 4 | 8) => layout::unsigned(&capture.bytes, self.machine.is_big_endian).into(),
                (_, ..=MAX_SHOWN_BYTES) => layout::spaced_hex(&capture.bytes).into(),
                _ => format!("{} …", layout::spaced_hex(&capture.bytes[..MAX_SHOWN_BYTES])).into(),
            }
        };
        (hit.old, hit.new) = (whole(&old), whole(&new));
        hit.changes = match hit.kind {
            HitKind::Write if new.fields.is_empty() && hit.new.is_number() => {
                vec![Change {
                    field: hit.name.clone(),
                    offset: 0,
                    old: hit.old.clone(),
                    new: hit.new.clone(),
                }]
            }
            _ => layout::differences(&hit.name, &old, &new).changes,
        };
        hit.changes.truncate(MAX_CHANGES_OF_A_HIT);
    }

    /// Takes what gdb still holds. After gdb has ended there is nothing to take.
    pub async fn catch_up(&self, scope: &Scope) -> Result<()> {
        let _turn = scope.cancellable(self.turn.lock()).await?;
        if matches!(self.debugger.phase(), Phase::Ended(_)) { Ok(()) } else { self.collect(scope).await }
    }

    pub fn hit_total(&self) -> u64 {
        lock(&self.ledger).total
    }

    /// From the hit of the number `first` on, or from the oldest that is kept. Gives the number after the last.
    pub fn hits(&self, first: u64, limit: usize) -> (Vec<Hit>, u64) {
        let ledger = lock(&self.ledger);
        let oldest = ledger.total - ledger.hits.len() as u64;
        let first = first.clamp(oldest, ledger.total);
        let hits: Vec<_> = ledger.hits.iter().skip((first - oldest) as usize).take(limit).cloned().collect();
        let next = first + hits.len() as u64;
        (hits, next)
    }

    /// Each place that has had a hook, with its count, in the order of their addresses.
    pub fn counts(&self) -> Vec<(u64, String, u64)> {
        let ledger = lock(&self.ledger);
        let mut counts = ledger.retired.clone();
        for Armed { hook, count, .. } in ledger.armed() {
            *counts.entry((hook.address, hook.name.clone())).or_default() += count;
        }
        counts.into_iter().map(|((address, name), count)| (address, name, count)).collect()
    }
}
