//! What a project has built, and which of its tests failed when they last ran. It only reads files.

use std::cmp::Reverse;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::Deserialize;

use crate::llm::programs::is_executable;
use crate::protocol::invocation::Invocation;

const MAX_FAILED_TESTS: usize = 4;
/// How deep a build folder is sought below the project, as in `out/build/debug`, and a program below that.
const DEPTH: usize = 3;
/// A huge tree must not hold up the start.
const MAX_ENTRIES: usize = 20_000;
/// These hold a build system's own probes, objects and dependencies.
const INNARDS: [&str; 4] = ["CMakeFiles", "_deps", "meson-private", "subprojects"];

#[derive(Clone, Debug, PartialEq)]
pub enum Lead {
    Tests { runner: Invocation, failed: Option<String> },
    Program(String),
}

/// The tests come first, and then the newest program.
pub fn survey(folder: &Path) -> Vec<Lead> {
    let (mut leads, mut programs) = (Vec::new(), Vec::new());
    let runner = |program: &str, args: &[&str]| {
        Invocation::new(program, args.iter().map(|it| it.to_string()).collect())
    };
    if folder.join("Cargo.toml").is_file() {
        leads.push(Lead::Tests { runner: runner("cargo", &["test"]), failed: None });
        let outputs = ["debug", "debug/examples", "release", "release/examples"];
        programs.extend(
            cargo_output(folder)
                .iter()
                .flat_map(|it| outputs.map(|part| it.join(part)))
                .flat_map(|it| below(&it, 1)),
        );
        programs.retain(|path| !has_cargos_hash(path));
    }
    if let Some(build) = newest_build(folder) {
        let shown = shown(&build, folder);
        let (runner, failed) = match build.join("meson-info").is_dir() {
            true => (runner("meson", &["test", "-C", &shown]), failed_under_meson(&build)),
            false => (runner("ctest", &["--test-dir", &shown]), failed_under_ctest(&build)),
        };
        let has_tests = ["CTestTestfile.cmake", "meson-info"].iter().any(|it| build.join(it).exists());
        let any = (has_tests && failed.is_empty()).then_some(None);
        let failed = failed.into_iter().take(MAX_FAILED_TESTS).map(Some).chain(any);
        leads.extend(failed.map(|failed| Lead::Tests { runner: runner.clone(), failed }));
        programs.extend(below(&build, DEPTH));
    }
    programs.retain(|path| is_program(path));
    programs.sort_by_cached_key(|path| (Reverse(modified(path)), path.clone()));
    leads.into_iter().chain(programs.iter().map(|path| Lead::Program(shown(path, folder)))).collect()
}

fn shown(path: &Path, folder: &Path) -> String {
    path.strip_prefix(folder)
        .map_or(path.into(), |rest| Path::new(".").join(rest))
        .to_string_lossy()
        .into_owned()
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|about| about.modified()).ok()
}

fn below(folder: &Path, depth: usize) -> Vec<PathBuf> {
    let mut walk = ignore::WalkBuilder::new(folder);
    walk.standard_filters(false).hidden(true).max_depth(Some(depth));
    walk.filter_entry(|entry| !INNARDS.iter().any(|name| entry.file_name() == *name));
    walk.build().flatten().take(MAX_ENTRIES).map(ignore::DirEntry::into_path).collect()
}

/// A workspace's members share the folder of its root.
fn cargo_output(folder: &Path) -> Option<PathBuf> {
    let named = std::env::var_os("CARGO_TARGET_DIR").map(|it| folder.join(it));
    let roots = folder.ancestors().filter(|it| it.join("Cargo.toml").is_file());
    named.or_else(|| roots.map(|it| it.join("target")).find(|it| it.is_dir()))
}

/// Cargo keeps each example a second time under such a name.
fn has_cargos_hash(path: &Path) -> bool {
    let hash = path.to_str().and_then(|it| it.rsplit_once('-')).map(|(_, hash)| hash);
    hash.is_some_and(|it| it.len() == 16 && it.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

/// `folder` is a project of CMake or Meson, or one of its build folders.
fn newest_build(folder: &Path) -> Option<PathBuf> {
    let is_project = ["CMakeLists.txt", "meson.build"].iter().any(|it| folder.join(it).is_file());
    let folders = if is_project { below(folder, DEPTH) } else { vec![folder.into()] };
    let is_build = |it: &PathBuf| ["CMakeCache.txt", "meson-info"].iter().any(|mark| it.join(mark).exists());
    let mut builds = Vec::from_iter(folders.into_iter().filter(is_build));
    // A dependency may have a build folder inside the project's.
    let all = builds.clone();
    builds.retain(|it| !all.iter().any(|outer| outer != it && outer != folder && it.starts_with(outer)));
    builds.into_iter().max_by_key(|it| modified(it))
}

fn is_program(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let mut magic = [0; 4];
    is_executable(path)
        && !name.split('.').skip(1).any(|part| part == "so")
        && fs::File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok()
        && magic == object::elf::ELFMAG
}

/// `LastTestsFailed.log` outlives a run in which all pass, so the log of the last run is read.
fn failed_under_ctest(build: &Path) -> Vec<String> {
    let log = fs::read(build.join("Testing/Temporary/LastTest.log")).unwrap_or_default();
    let log = String::from_utf8_lossy(&log);
    let ends = log.lines().zip(log.lines().skip(1)).filter(|(verdict, _)| *verdict == "Test Failed.");
    ends.filter_map(|(_, end)| Some(end.strip_prefix('"')?.rsplit_once("\" end time")?.0.into())).collect()
}

fn failed_under_meson(build: &Path) -> Vec<String> {
    #[derive(Deserialize)]
    struct Logged {
        name: String,
        result: String,
    }
    let log = fs::read(build.join("meson-logs/testlog.json")).unwrap_or_default();
    let tests = serde_json::Deserializer::from_slice(&log).into_iter::<Logged>().map_while(Result::ok);
    tests.filter(|it| ["FAIL", "TIMEOUT", "ERROR"].contains(&&*it.result)).map(|it| it.name).collect()
}
