//! What triage lacks. Without it, gdb shows nonsense that must not be taken for a fault of the program.

use anyhow::Result;

use super::debuggee::Debuggee;
use super::signal::SignalInfo;
use super::symptom::{BadAccess, Failure, Gap, NULL_REACH, Symptom};
use crate::gdb::Phase;
use crate::gdb::mi::{Console, ListLibraries, Refusal, SetSetting};
use crate::program::elf;
use crate::program::maps::{Mapping, Region};
use crate::program::own::is_installed_library;
use crate::text::file_name;
use crate::triage::scene::Scene;

fn signal_of(debuggee: &Debuggee) -> Option<String> {
    let Phase::Stopped(halt) = debuggee.gdb.phase() else { return None };
    halt.reason.signal().map(Into::into)
}

/// Adds what the failure lacks. When gdb has refused to show the program's state, that is the failure.
pub async fn explain(debuggee: &Debuggee, failure: Result<Failure>) -> Result<Failure> {
    let mut failure = match failure {
        Err(error) if error.is::<Refusal>() && matches!(debuggee.gdb.phase(), Phase::Stopped(_)) => Failure {
            gaps: vec![Gap::UnreadableState(error.to_string())],
            ..Failure::new(Symptom::Unknown { signal: signal_of(debuggee) })
        },
        other => other?,
    };
    failure.gaps.extend(match (debuggee.gdb.debug_info_complaint(), &failure.location) {
        (Some(complaint), _) => Some(Gap::UnreadableDebugInfo(complaint)),
        (None, Some(site)) if site.line.is_none() => Some(Gap::NoDebugInfo),
        (None, Some(site)) if site.code.is_none() => Some(Gap::NoSource),
        _ => None,
    });
    Ok(failure)
}

/// `None` when the files at hand are those that the core's stack needs.
pub async fn of_core(debuggee: &Debuggee) -> Result<Option<Failure>> {
    let Phase::Stopped(halt) = debuggee.gdb.phase() else { return Ok(None) };
    let mut scene = debuggee.scene(halt.thread).await?;
    if find_libraries(debuggee, &scene).await? {
        scene = debuggee.scene(halt.thread).await?;
    }
    let libraries = debuggee.ask(ListLibraries).await?.unwrap_or_default();
    let starts_module = |mapping: &&Mapping| {
        mapping.is_file() && scene.maps.0.iter().find(|it| it.name == mapping.name) == Some(mapping)
    };
    let mut gaps = Vec::new();
    for (index, module) in scene.maps.0.iter().filter(starts_module).enumerate() {
        let is_program = index == 0;
        // Past the user's own frames, the stack is of no interest.
        let needed = &scene.frames[..scene.own().map_or(scene.frames.len(), |own| own + 1)];
        let is_used = needed
            .iter()
            .any(|frame| scene.maps.find(frame.address).is_some_and(|it| it.name == module.name));
        let path = module.name.trim_end_matches(" (deleted)");
        let is_loaded = libraries.iter().any(|it| it.has_symbols_loaded && is_same_library(&it.path, path));
        if is_used && !is_program && !is_loaded {
            gaps.push(Gap::MissingLibrary(path.into()));
        } else if is_program || is_used {
            let file =
                debuggee.gdb.executable().filter(|_| is_program).unwrap_or(debuggee.gdb.in_sysroot(path));
            let on_disk = debuggee
                .gdb
                .machine()
                .read_file(&file, elf::HEAD_BYTES, &debuggee.scope)
                .await
                .unwrap_or_default();
            let in_core = scene.read(module.start, elf::HEAD_BYTES as u64).await?;
            gaps.extend(elf::are_other_builds(&in_core, &on_disk).then_some(Gap::OtherBuild(file)));
        }
    }
    if gaps.is_empty() {
        return Ok(None);
    }
    // The kernel's own account needs no symbols.
    let (signal, address) = (signal_of(debuggee), SignalInfo::of(&scene).await?.address);
    let symptom = match address
        .filter(|&it| it < NULL_REACH && it != scene.pc() && signal.as_deref() == Some("SIGSEGV"))
    {
        Some(_) => {
            let (is_write, callee, culprit) = (None, None, None);
            Symptom::BadAccess(Box::new(BadAccess {
                signal,
                address,
                region: Region::Unmapped,
                is_write,
                callee,
                culprit,
            }))
        }
        None => Symptom::Unknown { signal },
    };
    Ok(Some(Failure { gaps, ..Failure::new(symptom) }))
}

/// The loader knows a library by the name of a link, such as `libz.so.1`, and the kernel by that of the file.
fn is_same_library(link: &str, file: &str) -> bool {
    let stem = |path| file_name(path).split(['.', '-']).next();
    stem(link) == stem(file)
}

/// gdb looks for a library that was opened by a relative path in its own folder. The core knows the full path.
/// Gives whether there was one to look for.
async fn find_libraries(debuggee: &Debuggee, scene: &Scene) -> Result<bool> {
    let libraries = debuggee.ask(ListLibraries).await?.unwrap_or_default();
    let is_lost = |path: &str| {
        libraries.iter().any(|it| !it.has_symbols_loaded && file_name(&it.path) == file_name(path))
    };
    let lost = scene.maps.0.iter().filter(|it| is_lost(&it.name) && !is_installed_library(&it.name));
    let folders: Vec<_> = lost.filter_map(|mapping| Some(mapping.name.rsplit_once('/')?.0)).collect();
    if !folders.is_empty() {
        debuggee
            .ask((SetSetting("solib-search-path", folders.join(":")), Console("sharedlibrary".into())))
            .await?
            .0?;
    }
    Ok(!folders.is_empty())
}
