//! Finds the expression that was bad.

use anyhow::Result;

use super::symptom::Culprit;
use crate::program::libc;
use crate::program::syntax::Usage;
use crate::triage::probe::Datum;
use crate::triage::scene::Scene;
use crate::triage::scene::naming::{self, Named};

/// How far from a pointer an access through it may lie: the size of a large structure.
const REACH: u64 = 1 << 20;

/// What is known of the access that faulted.
#[derive(Default)]
pub struct Access {
    pub address: Option<u64>,
    /// The value that its address was based on, and where that was loaded from.
    pub base: Option<u64>,
    pub home: Option<u64>,
    pub callee: Option<String>,
}

/// Whether an access through `pointer` could not succeed, and could have been the one that faulted at `address`.
pub fn explains(scene: &Scene, pointer: u64, address: Option<u64>) -> bool {
    // Library code aligns a pointer downwards, and the allocator looks at the header before it.
    let is_near = address.is_none_or(|address| address.wrapping_sub(pointer).wrapping_add(64) < REACH);
    let mapping = scene.maps.find(pointer);
    let is_protected = |address| scene.maps.find(address) == mapping && !scene.maps.allows(pointer, 'w');
    is_near && (mapping.is_none_or(|it| !it.allows('r')) || address.is_some_and(is_protected))
}

/// `named` is what the failing line names.
pub async fn of_access(scene: &Scene, named: &[Named], access: &Access) -> Result<Option<Culprit>> {
    let is_bad = |it: &&Named| {
        let is_used = it.usage != Usage::Assigned && it.datum.is_pointer();
        is_used && it.datum.bits.is_some_and(|bits| explains(scene, bits, access.address))
    };
    let bad: Vec<_> = named.iter().filter(is_bad).collect();
    let only = |test: &dyn Fn(&Named) -> bool| {
        let mut passing = bad.iter().filter(|it| test(it));
        passing.next().filter(|_| passing.next().is_none())
    };
    // Of two null pointers, only the machine code tells which was used.
    let pointer = (only(&|it| access.home.is_some() && it.datum.address == access.home))
        .or_else(|| bad.iter().find(|it| access.callee.is_some() && matches!(it.usage, Usage::Argument(_))))
        .or_else(|| only(&|it| it.usage == Usage::Dereferenced))
        .or_else(|| {
            only(&|it| access.base.is_none_or(|base| it.datum.bits == Some(base)) && access.home.is_none())
        })
        .or_else(|| only(&|it| it.datum.expr == "this"));
    match pointer {
        Some(pointer) => Ok(Some(Culprit::Pointer(pointer.datum.clone()))),
        None => Ok(index(named, access).or(length(scene, access).await?)),
    }
}

/// The subscript that leads from a valid array to the faulting address.
fn index(named: &[Named], access: &Access) -> Option<Culprit> {
    const LARGEST_ELEMENT: u64 = 64 << 10;
    named.iter().find_map(|it| {
        let Usage::Index(array) = &it.usage else { return None };
        let array = &named.iter().find(|other| other.datum.expr == *array)?.datum;
        let steps = crate::program::arch::signed(it.datum.bits?, it.datum.size).unsigned_abs();
        let distance = access.address.map(|address| Some(address.abs_diff(array.target()?)));
        let fits = distance.map_or(steps > u64::from(u32::MAX), |it| {
            it.is_some_and(|it| (steps..steps.saturating_mul(LARGEST_ELEMENT)).contains(&it))
        });
        fits.then(|| Culprit::Index { index: it.datum.clone(), array: array.clone() })
    })
}

/// The length that takes a library function beyond the end of the mapping that one of its buffers is in.
async fn length(scene: &Scene, access: &Access) -> Result<Option<Culprit>> {
    let (Some(own), Some(callee)) = (scene.own(), &access.callee) else { return Ok(None) };
    let Some((source, line)) = scene.source_of(&scene.place(own)).await? else { return Ok(None) };
    let takes_length =
        |name: &str| libc::length_argument(name).filter(|_| libc::length_argument(callee).is_some());
    let Some((position, call)) =
        source.calls(line..=line).into_iter().find_map(|it| Some((takes_length(&it.name)?, it)))
    else {
        return Ok(None);
    };
    let mut data = Vec::new();
    // gdb copies a string literal into the program.
    for argument in call
        .arguments
        .iter()
        .map(|it| Some(it).filter(|it| crate::gdb::classify::is_pure(it) && !it.contains('"')))
    {
        data.push(if let Some(argument) = argument {
            naming::datum(scene, own, argument).await?
        } else {
            None
        });
    }
    let Some(length) = data.get(position).cloned().flatten() else { return Ok(None) };
    let reach = if length.text.starts_with('-') { u64::MAX } else { length.bits.unwrap_or(0) };
    let room = |buffer: &Datum| buffer.target().and_then(|start| Some(scene.maps.find(start)?.end - start));
    Ok(data[..position]
        .iter()
        .flatten()
        .filter_map(room)
        .any(|room| reach > room)
        .then_some(Culprit::Length(length)))
}

/// The one among `named` that holds `bits` and is used in this way, or else that was loaded from `home`.
pub fn holding(
    named: &[Named],
    bits: u64,
    home: Option<u64>,
    is_used: impl Fn(&Usage) -> bool,
) -> Option<Datum> {
    let equal = || {
        named.iter().filter(|it| it.datum.bits == Some(crate::program::arch::truncate(bits, it.datum.size)))
    };
    let found = equal()
        .find(|it| home.is_some() && it.datum.address == home)
        .or_else(|| equal().find(|it| is_used(&it.usage)));
    found.map(|it| it.datum.clone())
}
