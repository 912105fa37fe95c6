//! Puts inlined frames into a profile's stacks, and charges their time to lines of source.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::builder::Builder;
use super::read::{Addresses, SiteId, is_runtime};
use super::{Function, FunctionId, Heat, Inlined, Line, Profile, ROOT};
use crate::program::own::is_own_file;

/// A site as one stack has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Spot {
    pub site: SiteId,
    /// Its address is the one after a call, which may belong to the next line.
    pub is_return: bool,
}

/// What debug info says of one frame. An address has its inlined frames first, and its own function last.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Place {
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
}

#[derive(Clone, Copy)]
struct Frame {
    function: FunctionId,
    line: Option<usize>,
    code: Code,
    is_inlined: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Code {
    Own,
    /// It has the source of a library, such as a standard header.
    Library,
    /// The kernel, or the runtime of C or C++.
    Runtime,
    Wait,
    WithoutSource,
}

/// The spots of a stack, innermost first.
pub fn spots(stack: &[SiteId], addresses: &Addresses) -> impl Iterator<Item = Spot> {
    let mut innermost = None;
    stack.iter().map(move |&site| {
        let this = &addresses.sites[site as usize];
        let is_return = innermost
            .is_some_and(|(address, is_inlined): (u64, bool)| !is_inlined || this.address != Some(address));
        // The kernel's frames and a wait are above the instruction at which the program stood.
        if !is_return && let Some(address) = this.address.filter(|&address| address as i64 > 0) {
            innermost = Some((address, this.is_inlined));
        }
        Spot { site, is_return }
    })
}

/// `profile` again, with what `places` tells of its addresses.
pub fn refine(profile: &Profile, addresses: &Addresses, places: &FxHashMap<Spot, Vec<Place>>) -> Profile {
    let mut refiner = Refiner::default();
    let threads: Vec<_> = profile.threads.iter().map(|it| refiner.builder.thread(it.clone())).collect();
    let (mut known, mut frames) = (FxHashMap::<Spot, Vec<Frame>>::default(), Vec::<Frame>::new());
    for (number, (thread, stack, cost)) in addresses.stacks().enumerate() {
        frames.clear();
        // How many of the last frames the text gave as inlined, and at which address.
        let mut given = (0, None);
        for spot in spots(stack, addresses) {
            let site = &addresses.sites[spot.site as usize];
            let (function, found) = (profile.function(site.function), places.get(&spot));
            let run = if given.1 == site.address { given.0 } else { 0 };
            if found.is_some_and(|found| found.len() > 1) {
                frames.truncate(frames.len() - run);
            }
            given = (if site.is_inlined { run + 1 } else { 0 }, site.address);
            let expand = || refiner.expand(function, site.is_inlined, found.map_or(&[], Vec::as_slice));
            frames.extend_from_slice(known.entry(spot).or_insert_with(expand));
        }
        let leaf = frames.iter().rev().fold(ROOT, |node, frame| refiner.builder.child(node, frame.function));
        refiner.builder.add(leaf, threads[thread as usize], cost);
        refiner.note_inlining(&frames);
        refiner.charge(&frames, cost.weight, number);
    }
    refiner.finish(&profile.event)
}

#[derive(Default)]
struct Refiner {
    builder: Builder,
    /// `None` for a function that is also called.
    inlined: FxHashMap<FunctionId, Option<Inlined>>,
    line_ids: BTreeMap<(FunctionId, String, u32), usize>,
    /// Each with the stack that last counted, so that recursion counts once.
    heats: Vec<(Heat, Option<usize>)>,
    /// By the line, and the frame that names the wait.
    waits: BTreeMap<(usize, FunctionId), u64>,
}

impl Refiner {
    fn expand(&mut self, host: &Function, is_given_as_inlined: bool, places: &[Place]) -> Vec<Frame> {
        let nowhere = Place::default();
        let (outermost, inner) = places.split_last().unwrap_or((&nowhere, &[]));
        let name = outermost.function.as_ref().filter(|_| host.lacks_symbol()).unwrap_or(&host.name);
        let named = inner.iter().filter_map(|place| Some((place.function.as_ref()?, place, true)));
        // perf also calls a function inlined when its symbol has another name, and then tells no library.
        let last = (name, outermost, is_given_as_inlined && !host.library.is_empty());
        named
            .chain([last])
            .map(|(name, place, is_inlined)| self.frame(name, host, place, is_inlined))
            .collect()
    }

    fn frame(&mut self, name: &str, host: &Function, place: &Place, is_inlined: bool) -> Frame {
        let function = self.builder.function(name.into(), host.library.clone());
        let code = match &place.file {
            Some(file) if is_own_file(file) => Code::Own,
            Some(_) => Code::Library,
            None if host.is_wait() => Code::Wait,
            None if is_runtime(&host.library) || name.ends_with("@plt") => Code::Runtime,
            None => Code::WithoutSource,
        };
        let line = place.file.clone().zip(place.line).map(|(file, line)| {
            *self.line_ids.entry((function, file, line)).or_insert_with(|| {
                self.heats.push(Default::default());
                self.heats.len() - 1
            })
        });
        Frame { function, line, code, is_inlined }
    }

    fn note_inlining(&mut self, frames: &[Frame]) {
        for frame in frames {
            let source = if frame.code == Code::Library { Inlined::Library } else { Inlined::Own };
            let kind = frame.is_inlined.then_some(source);
            self.inlined.entry(frame.function).and_modify(|known| *known = kind.min(*known)).or_insert(kind);
        }
    }

    /// The time goes to the innermost line that the user wrote, not to the library code that this calls. Library code
    /// that is inlined there has no lines of its own.
    fn charge(&mut self, frames: &[Frame], weight: u64, stack: usize) {
        let is_waiting = frames.first().is_some_and(|frame| frame.code == Code::Wait);
        let ends_blame =
            |frame: &Frame| frame.code == Code::WithoutSource && !frame.is_inlined && !is_waiting;
        let reach = frames.iter().position(ends_blame).unwrap_or(frames.len());
        let reach = frames[..reach]
            .iter()
            .position(|it| it.code == Code::Own && !it.is_inlined)
            .map_or(reach, |at| at + 1);
        let has_line = |code| frames[..reach].iter().position(|it| it.code == code && it.line.is_some());
        let is_own_below = frames[..reach].iter().any(|frame| frame.code == Code::Own);
        let blamed = if is_own_below { has_line(Code::Own) } else { has_line(Code::Library) };

        if let Some(line) = blamed.and_then(|at| frames[at].line).filter(|_| is_waiting) {
            let waited = self.waits.entry((line, frames[0].function)).or_default();
            *waited = waited.saturating_add(weight);
        }

        let mut index = 0;
        for (depth, call) in frames.split_inclusive(|frame| !frame.is_inlined).enumerate() {
            let has_own = call.iter().any(|frame| frame.code == Code::Own);
            for frame in call {
                if let Some(line) = frame.line.filter(|_| frame.code == Code::Own || !has_own) {
                    let (heat, last_stack) = &mut self.heats[line];
                    let direct = if blamed == Some(index) { weight } else { 0 };
                    *heat += Heat {
                        own: if depth == 0 { direct } else { 0 },
                        in_runtime: if depth == 0 { 0 } else { direct },
                        total: if last_stack.replace(stack) == Some(stack) { 0 } else { weight },
                    };
                }
                index += 1;
            }
        }
    }

    fn finish(mut self, event: &str) -> Profile {
        for (&function, &inlined) in &self.inlined {
            self.builder.set_inlined(function, inlined);
        }
        let line = |((function, file, line), id): (_, usize)| {
            let (heat, mut waits) = (self.heats[id].0, self.waits.range((id, 0)..(id + 1, 0)));
            let wait = waits.find(|&(_, &waited)| waited > heat.direct() / 2).map(|(&(_, wait), _)| wait);
            let wait = wait.and_then(|wait| self.builder.so_far().function(wait).wait()).map(String::from);
            Line { function, file, line, heat, wait }
        };
        let lines = self.line_ids.into_iter().map(line).filter(|line| line.heat.total > 0).collect();
        Profile { lines, ..self.builder.finish(event.into()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::table;
    use crate::profile::testing::{fold, folded_text};
    use crate::profile::tree::CallTree;

    const VECTOR: &str = "/usr/include/c++/12/bits/stl_vector.h";

    /// Address 0x20 is in `at`, inlined into `sum`, inlined into `main`. Address 0x30 is in a library's template.
    fn refined(frames: &str) -> Profile {
        let folding = fold(format!("a 7 1.5: 9 cycles: \n{frames}\n")).unwrap();
        let place = |function: &str, file: &str, line| Place {
            function: Some(function.into()),
            file: Some(file.into()),
            line: Some(line),
        };
        let (_, stack, _) = folding.addresses.stacks().next().unwrap();
        let places = spots(stack, &folding.addresses).filter_map(|spot| {
            let site = &folding.addresses.sites[spot.site as usize];
            let chain = match site.address.filter(|_| !site.is_inlined)? {
                0x20 => vec![place("at", VECTOR, 1124), place("sum", "/a.h", 10), place("main", "/a.c", 31)],
                0x30 => vec![place("grow", VECTOR, 70)],
                _ => return None,
            };
            Some((spot, chain))
        });
        refine(&folding.profile, &folding.addresses, &places.collect())
    }

    fn heats(profile: &Profile) -> Vec<(u32, u64, u64, u64)> {
        let figures = |it: &Line| (it.line, it.heat.own, it.heat.in_runtime, it.heat.total);
        let mut heats: Vec<_> = profile.lines.iter().map(figures).collect();
        heats.sort_unstable();
        heats
    }

    #[test]
    fn inlined_library_code_has_a_frame_and_its_time_is_the_users() {
        for frames in ["\t20 main (/a)\n", "\t20 at (inlined)\n\t20 sum (inlined)\n\t20 main (/a)\n"] {
            let profile = refined(frames);
            assert_eq!(folded_text(&profile), "a;main;sum;at 9\n");
            assert_eq!(heats(&profile), [(10, 9, 0, 9), (31, 0, 0, 9)]);
            let hottest = table::rows(&profile, &CallTree::top_down(&profile, None))[0];
            assert_eq!((&*profile.function(hottest.function).name, hottest.own.weight), ("sum", 9));
        }
    }

    #[test]
    fn time_in_libraries_is_charged_to_the_line_that_called_them() {
        let profile =
            refined("\t10 memcpy (/lib/libc.so.6)\n\t30 grow (/a)\n\t20 main (/a)\n\t20 main (/a)\n");
        assert_eq!(heats(&profile), [(10, 0, 9, 9), (31, 0, 0, 9), (70, 0, 0, 9)]);
        assert_eq!(heats(&refined("\t10 inflate (/lib/libz.so.1)\n\t20 main (/a)\n"))[0], (10, 0, 0, 9));
        let waiting = "\t0 [lock] ([thread state])\n\t10 query (/lib/libpq.so.5)\n\t20 main (/a)\n";
        assert_eq!(heats(&refined(waiting))[0], (10, 0, 9, 9));
    }
}
