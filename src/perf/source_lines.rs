//! Finds the source line of each sampled address, with the addr2line of the machine that has the binaries.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::Result;

use crate::bus::Scope;
use crate::exec::{Command, Executor, quote};
use crate::profile::read::{Folding, Mapping, Site, is_runtime};
use crate::profile::units::percent;
use crate::profile::{FunctionId, Heat, Line, Profile, ratio};
use crate::program::segments::segments;
use crate::protocol::wire::Status;
use crate::text::file_name;

const MAX_LIBRARIES: usize = 12;
const MAX_SITES: usize = 5000;
/// A library with less of the time is not worth a note.
const NOTABLE_SHARE: f64 = 0.1;

/// Prints the path of the binary `$1` as it was when `$2` was recorded, a NUL, and the start of it. After a
/// rebuild, that is perf's copy.
const FIND_BINARY: &str = r#"file=$1
if [ ! -f "$file" ] || [ "$file" -nt "$2" ]; then
  id=$(perf buildid-list -f -i "$2" 2>/dev/null | while read -r id path; do [ "$path" != "$1" ] || echo "$id"; done)
  file=$HOME/.debug$1/$id/elf
fi
[ -r "$file" ] && printf '%s\0' "$file" && head -c "$3" "$file""#;

/// Enough for the program headers.
const HEAD_BYTES: &str = "4096";

type FileAndLine = (String, u32);

/// Fills in `folding.profile.lines`, and adds a warning for each busy binary that gives none.
pub(super) async fn resolve(
    folding: &mut Folding,
    data: &str,
    executor: &Executor,
    scope: &Scope,
) -> Result<()> {
    let Folding { profile, warnings, sites, mappings } = folding;
    let mut libraries = BTreeMap::<&str, Vec<&Site>>::new();
    for site in &*sites {
        libraries.entry(&profile.function(site.function).library).or_default().push(site);
    }
    let busy = |sites: &[&Site]| sites.iter().fold(0u64, |sum, site| sum.saturating_add(site.heat.direct()));
    let mut libraries: Vec<_> = libraries.into_iter().filter(|(path, _)| !is_runtime(path)).collect();
    libraries.sort_by_cached_key(|(_, sites)| Reverse(busy(sites)));

    let mut heats = BTreeMap::<(FunctionId, FileAndLine), Heat>::new();
    for (path, mut sites) in libraries.into_iter().take(MAX_LIBRARIES) {
        let _progress = scope.progress(format!("Finding source lines in {}", file_name(path)));
        let share = ratio(busy(&sites), profile.total().weight);
        sites.sort_by_key(|site| Reverse(site.heat.total));
        sites.truncate(MAX_SITES);
        let mappings: Vec<_> = mappings.iter().filter(|mapping| mapping.path == path).collect();
        match look_up(profile, path, data, &sites, &mappings, executor, scope).await? {
            Ok(found) => found.into_iter().for_each(|(key, heat)| *heats.entry(key).or_default() += heat),
            Err(remedy) if share >= NOTABLE_SHARE => {
                warnings.push(format!(
                    "No source lines for {} ({}): {remedy}.",
                    file_name(path),
                    percent(share)
                ));
            }
            Err(_) => {}
        }
    }
    let line = |((function, (file, line)), heat)| Line { function, file, line, heat };
    profile.lines = heats.into_iter().map(line).collect();
    Ok(())
}

/// The inner error says why there are no lines.
async fn look_up(
    profile: &Profile,
    path: &str,
    data: &str,
    sites: &[&Site],
    mappings: &[&Mapping],
    executor: &Executor,
    scope: &Scope,
) -> Result<Result<Vec<((FunctionId, FileAndLine), Heat)>, String>> {
    let find = Command::script(FIND_BINARY, &[path, data, HEAD_BYTES]).quiet();
    let found = executor.run(find, scope).await?.stdout;
    let mut parts = found.splitn(2, |&byte| byte == 0);
    let binary = String::from_utf8_lossy(parts.next().unwrap_or_default());
    let Some(segments) = parts.next().and_then(segments) else {
        return Ok(Err(format!("it is missing on {}, or has been rebuilt. Record again", executor.name())));
    };

    let mut queries = Vec::new();
    for site in sites {
        let offset = file_offset(site.address, mappings);
        let Some(address) = segments.iter().find_map(|segment| segment.address_of(offset)) else { continue };
        let Heat { own, in_runtime, total } = site.heat;
        queries.push((site.function, address, Heat { own, in_runtime: 0, total: own }));
        // A caller's address is the one after its call, which may be on the next line.
        let as_caller = Heat { own: 0, in_runtime, total: total.saturating_sub(own) };
        queries.push((site.function, address.saturating_sub(1), as_caller));
    }
    queries.retain(|(.., heat)| heat.total > 0);
    if queries.is_empty() {
        return Ok(Err("the text has no file offsets. Open the perf.data instead".into()));
    }
    let addresses: String = queries.iter().map(|(_, address, _)| format!("{address:x}\n")).collect();
    let command = Command::program(["env", "DEBUGINFOD_URLS=", "addr2line", "-a", "-i", "-e", &binary]);
    let command = command.shown_as(format!("addr2line -i -e {}", quote(&binary))).hide_output();
    let output = executor.run(command.stdin(addresses).max_output(64 << 20), scope).await?;
    match output.status {
        Status::Exited(0) => {}
        Status::Exited(127) => {
            return Ok(Err(format!("install binutils on {}, for addr2line", executor.name())));
        }
        status => return Ok(Err(format!("addr2line failed ({status})"))),
    }
    let mut found = Vec::new();
    for ((function, _, heat), mut chain) in queries.into_iter().zip(chains(&output.stdout_text())) {
        chain.pop_if(|(file, _)| is_misfiled(&profile.function(function).name, file));
        found.extend(attribute(chain, heat).map(|(place, heat)| ((function, place), heat)));
    }
    Ok(if found.is_empty() { Err("it has no debug info. Build it with -g".into()) } else { Ok(found) })
}

/// With DWARF 5, addr2line 2.40 may give a header's line under the name of the file that includes it.
fn is_misfiled(function: &str, file: &str) -> bool {
    let name = function.split(['<', '(']).next().and_then(|name| name.rsplit(' ').next()).unwrap_or_default();
    (name.starts_with("std::") || name.starts_with("__gnu_cxx::")) && !is_library_source(file)
}

fn file_offset(address: u64, mappings: &[&Mapping]) -> u64 {
    let within = |mapping: &&Mapping| {
        mapping.offset.checked_add(address.checked_sub(mapping.start).filter(|&into| into < mapping.length)?)
    };
    mappings.iter().find_map(within).unwrap_or(address)
}

/// For each address, its place and then the places that this was inlined into.
fn chains(output: &str) -> Vec<Vec<FileAndLine>> {
    let mut chains: Vec<Vec<FileAndLine>> = Vec::new();
    for line in output.lines() {
        let place = line.split(" (discriminator").next().and_then(|place| place.rsplit_once(':'));
        match (place, chains.last_mut()) {
            (None, _) => chains.push(Vec::new()),
            (Some((file, number)), Some(chain)) if file != "??" => {
                chain.extend(
                    number.parse().ok().filter(|&number| number > 0).map(|number| (file.into(), number)),
                );
            }
            _ => {}
        }
    }
    chains
}

/// The time goes to the innermost line that the user wrote, not to the library code inlined there. The
/// lines around it get it as time in a call.
fn attribute(mut chain: Vec<FileAndLine>, heat: Heat) -> impl Iterator<Item = (FileAndLine, Heat)> {
    if chain.iter().any(|(file, _)| !is_library_source(file)) {
        chain.retain(|(file, _)| !is_library_source(file));
    }
    chain.dedup();
    let as_call = Heat { total: heat.total, ..Heat::default() };
    chain.into_iter().zip(std::iter::once(heat).chain(std::iter::repeat(as_call)))
}

pub(super) fn is_library_source(file: &str) -> bool {
    const MARKS: [&str; 6] =
        ["/usr/include/", "/include/c++/", "/lib/gcc/", "/rustc/", "/rustlib/src/", "/.cargo/registry/"];
    MARKS.iter().any(|mark| file.contains(mark)) || file.starts_with("/rust/deps/")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_library_function_is_never_placed_in_the_users_file() {
        assert!(is_misfiled("long* std::__copy_move<false>::__copy_m<long>(long const*)", "/src/report.cpp"));
        assert!(!is_misfiled("std::vector<long>::size() const", "/usr/include/c++/12/bits/stl_vector.h"));
        assert!(!is_misfiled("reading_at(std::vector<long>, int)", "/src/report.cpp"));
    }

    #[test]
    fn inlined_library_code_is_charged_to_the_line_that_called_it() {
        let output = "0x01\n/usr/include/c++/12/bits/stl_vector.h:1124\n/src/a b.cpp:10 (discriminator 3)\n\
                      /src/a b.cpp:31\n0x02\n??:0\n0x03\ncrt.c:?\n";
        let [first, second, third] = chains(output).try_into().unwrap();
        assert_eq!((second, third), (vec![], vec![]));
        let charged: Vec<_> = attribute(first, Heat { own: 7, in_runtime: 0, total: 7 })
            .map(|((file, line), heat)| format!("{file}:{line} {} {}", heat.own, heat.total))
            .collect();
        assert_eq!(charged, ["/src/a b.cpp:10 7 7", "/src/a b.cpp:31 0 7"]);
    }
}
