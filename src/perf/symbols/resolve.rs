//! Looks up the addresses of a profile, binary by binary.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use rustc_hash::FxHashMap;

use super::binary::Binary;
use super::dwarf::{self, Lookup};
use super::files::Files;
use crate::bus::Cancelled;
use crate::profile::inlining::{self, Spot};
use crate::profile::ratio;
use crate::profile::read::{Addresses, Folding, Site, is_runtime};
use crate::profile::units::percent;
use crate::text::file_name;

const MAX_BINARIES: usize = 32;
/// A binary that is on fewer of the stacks is not worth fetching.
const SMALLEST_SHARE: f64 = 0.002;
/// One with less of the time is not worth a note.
const NOTABLE_SHARE: f64 = 0.1;

#[derive(Default)]
struct Use {
    spots: Vec<Spot>,
    /// Of the stacks that have it.
    total: u64,
    /// Of those in which it is the innermost but for the runtime.
    direct: u64,
}

/// Gives `folding.profile` its lines and inlined frames, and adds a warning for each busy binary that has none.
/// `recording` is the file that it came from.
pub fn resolve(folding: &mut Folding, recording: &str, files: &Files) -> Result<()> {
    let addresses = std::mem::take(&mut folding.addresses);
    if !addresses.is_whole() {
        let advice =
            "There are too many distinct stacks to look up lines and inlined frames. Record for less time.";
        folding.warnings.push(advice.into());
        return Ok(());
    }
    let (mut places, mut warnings, whole) =
        (FxHashMap::default(), Vec::new(), folding.profile.total().weight);
    for (path, Use { spots, total, direct }) in uses(folding, &addresses).into_iter().take(MAX_BINARIES) {
        if ratio(total, whole) < SMALLEST_SHARE {
            break;
        }
        let _progress = files.scope.progress(format!("Finding source lines in {}", file_name(path)));
        let (lack, why) = match look_up(path, recording, &spots, &addresses, files) {
            Ok(Lookup { places: found, missing }) => {
                places.extend(spots.into_iter().zip(found).filter(|(_, found)| !found.is_empty()));
                let Some(missing) = missing else { continue };
                (
                    "Inlined frames are missing",
                    format!("{missing} is not on {}, or is of another build", files.machine()),
                )
            }
            Err(error) if error.is::<Cancelled>() => return Err(error),
            Err(error) => ("No source lines", format!("{error:#}")),
        };
        let share = ratio(direct, whole);
        if share >= NOTABLE_SHARE {
            warnings.push(format!("{lack} for {} ({}): {why}.", file_name(path), percent(share)));
        }
    }
    folding.warnings.extend(warnings);
    if !places.is_empty() {
        folding.profile = inlining::refine(&folding.profile, &addresses, &places);
    }
    Ok(())
}

/// The most used binary first.
fn uses<'a>(folding: &'a Folding, addresses: &Addresses) -> Vec<(&'a str, Use)> {
    let (mut numbers, mut uses) = (BTreeMap::new(), Vec::<(&str, Use)>::new());
    let mut binary_of = |site: &Site| {
        let path = &*folding.profile.function(site.function).library;
        (!is_runtime(path) && !site.is_inlined && site.address.is_some()).then(|| {
            *numbers.entry(path).or_insert_with(|| {
                uses.push((path, Use::default()));
                uses.len() - 1
            })
        })
    };
    let binaries: Vec<_> = addresses.sites.iter().map(&mut binary_of).collect();
    let (mut is_seen, mut on_stack) = (vec![[false; 2]; binaries.len()], Vec::new());
    for (_, stack, cost) in addresses.stacks() {
        on_stack.clear();
        for spot in inlining::spots(stack, addresses) {
            let Some(binary) = binaries[spot.site as usize] else { continue };
            let used = &mut uses[binary].1;
            if !std::mem::replace(&mut is_seen[spot.site as usize][usize::from(spot.is_return)], true) {
                used.spots.push(spot);
            }
            if on_stack.is_empty() {
                used.direct = used.direct.saturating_add(cost.weight);
            }
            if !on_stack.contains(&binary) {
                used.total = used.total.saturating_add(cost.weight);
                on_stack.push(binary);
            }
        }
    }
    uses.sort_by_key(|(_, used)| Reverse(used.total));
    uses
}

fn look_up(
    path: &str,
    recording: &str,
    spots: &[Spot],
    addresses: &Addresses,
    files: &Files,
) -> Result<Lookup> {
    let binary = Binary::open(path, recording, files)?;
    let sites: Vec<_> = spots.iter().map(|spot| &addresses.sites[spot.site as usize]).collect();
    let linked = linked_addresses(&binary, &sites, addresses)?;
    // A caller's address is the one after its call. No code lies at the highest address.
    let probe = |(spot, address): (&Spot, Option<u64>)| {
        address.map_or(u64::MAX - 1, |address| address.saturating_sub(spot.is_return.into()))
    };
    let probes: Vec<_> = spots.iter().zip(linked).map(probe).collect();
    let lookup = dwarf::look_up(&binary, &probes, files)?;
    let has_any = lookup.places.iter().any(|places| !places.is_empty());
    ensure!(has_any, "the code that ran has no debug info. Build it with -g");
    Ok(lookup)
}

/// perf prints an address in the process, an offset in the file, or the address that the code was linked for. The
/// right reading puts the sites' symbols where the binary has them, and if none does, this is another build.
fn linked_addresses(binary: &Binary, sites: &[&Site], addresses: &Addresses) -> Result<Vec<Option<u64>>> {
    let mappings: Vec<_> = addresses.mappings.iter().filter(|mapping| mapping.path == binary.path).collect();
    let in_process = |address| mappings.iter().find_map(|mapping| mapping.offset_of(address));
    let readings: [&dyn Fn(u64) -> Option<u64>; 3] = [
        &|address| Some(address).filter(|&address| binary.code(address..address).is_some()),
        &|address| binary.address_of(address),
        &|address| binary.address_of(in_process(address).unwrap_or(address)),
    ];
    let fits = |linked: &[Option<u64>]| {
        let starts = sites.iter().zip(linked).filter_map(|(site, &at)| at?.checked_sub(site.into_symbol?));
        // On ARM, a symbol's lowest bit tells the instruction set.
        starts.filter(|&start| binary.symbol(start | 1).is_some_and(|it| it.address | 1 == start | 1)).count()
    };
    let read =
        |reading: &dyn Fn(u64) -> Option<u64>| sites.iter().map(|site| reading(site.address?)).collect();
    let candidates: [Vec<_>; 3] = readings.map(read);
    let best = candidates.into_iter().max_by_key(|linked| fits(linked)).unwrap_or_default();
    ensure!(best.iter().any(Option::is_some), "the text has no file offsets. Open the perf.data instead");
    let told = sites.iter().filter(|site| site.into_symbol.is_some()).count();
    ensure!(
        !binary.has_symbols() || fits(&best) * 2 >= told,
        "the file is not the build that was recorded. Record again"
    );
    Ok(best)
}
