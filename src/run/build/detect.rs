//! Finds the build systems that lie around a program.

use std::collections::BTreeSet;

use anyhow::Result;

use super::binary::Binary;
use super::compiler::{Compilation, Entry, recorded_flags};
use super::paths::{self, ancestors, inside, join, parent};
use super::system::Build;
use crate::bus::Scope;
use crate::exec::Executor;
use crate::text::file_name;

const MAKEFILES: [&str; 3] = ["GNUmakefile", "makefile", "Makefile"];
const COMMAND_LIST: &str = "compile_commands.json";
/// Each marks the top of a project, or a part of one.
const ROOTS: [&str; 5] = [".git", "CMakeLists.txt", "meson.build", "Cargo.toml", "configure"];
const OTHER_MARKS: [&str; 5] =
    ["CMakeCache.txt", "meson-info", "build.ninja", ".fingerprint", "CACHEDIR.TAG"];
/// How many folders are looked at, upwards from the program and from each place of compilation.
const LEVELS: usize = 6;
const MAX_LIST_BYTES: usize = 64 << 20;

pub struct Found {
    pub builds: Vec<Build>,
    pub folders: Vec<String>,
}

/// Also drops the units of `binary` whose source is not on the target.
pub async fn builds(
    target: &Executor,
    binary: &mut Binary,
    given: Option<&str>,
    scope: &Scope,
) -> Result<Found> {
    let account = target.account(scope).await?;
    let marks = MAKEFILES.iter().chain(&ROOTS).chain(&OTHER_MARKS).chain([&COMMAND_LIST]);
    let wanted =
        near(binary).into_iter().flat_map(|folder| marks.clone().map(move |mark| join(&folder, mark)));
    let wanted = wanted.chain(binary.units.iter().map(|unit| unit.path())).collect();
    let present = paths::existing(target, &wanted, scope).await?;
    binary.units.retain(|unit| present.contains(&unit.path()));

    let survey = Survey { binary, present, home: &account.home };
    let builds = match given {
        Some(command) => vec![Build::Given { folder: account.cwd.clone(), command: command.into() }],
        None => {
            let mut entries = Vec::new();
            if let Some(folder) =
                survey.holding(&[COMMAND_LIST]).first().filter(|_| survey.generated().is_none())
            {
                let list = target.read_file(&join(folder, COMMAND_LIST), MAX_LIST_BYTES, scope).await;
                // One that cannot be read only leaves fewer builds to try.
                entries = list.ok().and_then(|list| serde_json::from_slice(&list).ok()).unwrap_or_default();
            }
            survey.builds(&entries)
        }
    };
    Ok(Found { folders: survey.folders(&builds), builds })
}

/// The folders above the program, and then those above its compilations and sources, the nearest first.
fn near(binary: &Binary) -> Vec<String> {
    let sources = binary.units.iter().map(|unit| parent(&unit.path()).to_string());
    let starts = binary.units.iter().map(|unit| unit.folder.clone()).chain(sources);
    let (mut folders, mut seen) = (Vec::new(), BTreeSet::new());
    for start in std::iter::once(parent(&binary.path).to_string()).chain(starts) {
        folders.extend(ancestors(&start).take(LEVELS).map(String::from).filter(|it| seen.insert(it.clone())));
    }
    folders
}

struct Survey<'a> {
    binary: &'a Binary,
    present: BTreeSet<String>,
    home: &'a str,
}

impl Survey<'_> {
    fn has(&self, folder: &str, mark: &str) -> bool {
        self.present.contains(&join(folder, mark))
    }

    fn holding(&self, marks: &[&str]) -> Vec<String> {
        near(self.binary)
            .into_iter()
            .filter(|folder| marks.iter().any(|mark| self.has(folder, mark)))
            .collect()
    }

    fn builds(&self, entries: &[Entry]) -> Vec<Build> {
        let mut builds = self.cargo().or_else(|| Some(vec![self.generated()?])).unwrap_or_default();
        // The Makefile of a folder that CMake has configured is CMake's.
        let makefiles = self.holding(&MAKEFILES).into_iter().filter(|_| builds.is_empty()).take(3);
        let is_at_work = |folder: &String| {
            self.binary.units.iter().any(|unit| unit.folder == *folder) || self.binary.units.is_empty()
        };
        // A Makefile in a folder where nothing was compiled may well be for something else.
        let (likely, unlikely): (Vec<_>, Vec<_>) = makefiles.partition(is_at_work);
        builds.extend(likely.iter().flat_map(|folder| self.make(folder)));
        builds.extend(Compilation::listed(self.binary, entries).map(Build::Listed));
        builds.extend(Compilation::recovered(self.binary).map(Build::Recovered));
        builds.extend(unlikely.iter().filter(|it| !self.is_shared(it)).flat_map(|folder| self.make(folder)));
        builds
    }

    /// The build folder that CMake, Meson or another generator has set up.
    fn generated(&self) -> Option<Build> {
        let folder = self.holding(&["CMakeCache.txt", "build.ninja"]).into_iter().next()?;
        Some(match (self.has(&folder, "CMakeCache.txt"), self.has(&folder, "meson-info")) {
            (true, _) => Build::CMake { folder },
            (false, true) => Build::Meson { folder },
            (false, false) => Build::Ninja { folder },
        })
    }

    /// Make keeps no note of the goal and the variables that it was given, so the usual ones are all listed.
    fn make(&self, folder: &str) -> Vec<Build> {
        let make = |variables: &[_], words: &[String]| Build::Make {
            folder: folder.into(),
            variables: variables.into(),
            words: words.into(),
        };
        let mut builds = vec![make(&[], &[])];
        let goal = Vec::from_iter(inside(&self.binary.path, folder).map(|goal| format!("./{goal}")));
        builds.extend((!goal.is_empty()).then(|| make(&[], &goal)));
        if let Some(unit) = self.binary.units.first().filter(|unit| !unit.is_rust()) {
            let name = if unit.source.ends_with(".c") { "CFLAGS" } else { "CXXFLAGS" };
            let flags = [recorded_flags(unit), self.binary.macros.clone()].concat().join(" ");
            builds.push(make(&[], &[vec![format!("{name}={flags}")], goal.clone()].concat()));
            builds.push(make(&[(name, flags)], &goal));
        }
        builds
    }

    /// Cargo's layout is `TARGET_DIR/[TRIPLE/]PROFILE/[examples/ or deps/]NAME`.
    fn cargo(&self) -> Option<Vec<Build>> {
        let path = &self.binary.path;
        let profile_folder =
            ancestors(parent(path)).take(2).find(|folder| self.has(folder, ".fingerprint"))?;
        let manifests = self.holding(&["Cargo.toml"]);
        let is_at_work = |folder: &&String| self.binary.units.iter().any(|unit| unit.folder == **folder);
        let folder = manifests.iter().find(is_at_work).or(manifests.first())?;
        let mut options: Vec<String> = match file_name(profile_folder) {
            "debug" => Vec::new(),
            "release" => vec!["--release".into()],
            profile => vec!["--profile".into(), profile.into()],
        };
        let mut target_folder = parent(profile_folder);
        if file_name(target_folder).matches('-').count() >= 2
            && self.has(parent(target_folder), "CACHEDIR.TAG")
        {
            options.extend(["--target".into(), file_name(target_folder).into()]);
            target_folder = parent(target_folder);
        }
        if target_folder != join(folder, "target") {
            options.extend(["--target-dir".into(), target_folder.into()]);
        }
        let name = file_name(path);
        let goals: &[&[&str]] = match inside(parent(path), profile_folder) {
            Some("deps") => &[&["test", "--no-run"], &["test", "--no-run", "--workspace"]],
            Some("examples") => &[&["build", "--example", name], &["build", "--workspace", "--examples"]],
            _ => &[&["build"], &["build", "--workspace"], &["build", "--workspace", "--bin", name]],
        };
        let build = |goal: &&[&str]| Build::Cargo {
            folder: folder.clone(),
            words: goal.iter().map(ToString::to_string).chain(options.clone()).collect(),
        };
        Some(goals.iter().map(build).collect())
    }

    /// Whether `folder` holds much more than one project.
    fn is_shared(&self, folder: &str) -> bool {
        inside(self.home, folder).is_some() || parent(folder) == "/"
    }

    fn folders(&self, builds: &[Build]) -> Vec<String> {
        let marked = self.holding(&[&ROOTS[..], &MAKEFILES].concat());
        let units = &self.binary.units;
        paths::outermost(
            (marked.into_iter().filter(|folder| !self.is_shared(folder)))
                .chain(builds.iter().map(|build| build.folder().into()))
                .chain(units.iter().flat_map(|unit| [unit.folder.clone(), parent(&unit.path()).into()]))
                .chain([parent(&self.binary.path).into()]),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::super::binary::Unit;
    use super::*;

    fn commands(program: &str, folder: &str, source: &str, present: &[&str]) -> Vec<String> {
        let producer =
            if source.ends_with(".rs") { "clang LLVM (rustc)" } else { "GNU C17 12.2.0 -g" }.into();
        let units = vec![Unit { source: source.into(), folder: folder.into(), producer }];
        let binary = Binary { path: program.into(), units, is_foreign: true, ..Binary::default() };
        let survey = Survey {
            binary: &binary,
            present: present.iter().map(|it| it.to_string()).collect(),
            home: "/h",
        };
        survey.builds(&[]).iter().map(Build::command).collect()
    }

    #[test]
    fn a_generated_folder_is_built_by_its_generator() {
        let cmake = ["/h/p/b/sub/Makefile", "/h/p/b/Makefile", "/h/p/b/CMakeCache.txt"];
        assert_eq!(
            commands("/h/p/b/sub/app", "/h/p/b/sub", "/h/p/a.c", &cmake),
            ["cd /h/p/b && cmake --build ."]
        );
        assert_eq!(
            commands("/h/p/b/app", "/h/p/b", "../a.c", &["/h/p/b/build.ninja"]),
            ["cd /h/p/b && ninja"]
        );
    }

    #[test]
    fn make_is_tried_with_the_goal_and_the_flags_but_not_from_the_home_folder() {
        let expected = ["make", "make ./app", "make CFLAGS=-g ./app", "CFLAGS=-g make ./app"];
        assert_eq!(
            commands("/h/p/app", "/h/p", "a.c", &["/h/p/Makefile", "/h/Makefile"]),
            expected.map(|command| format!("cd /h/p && {command}"))
        );
    }

    #[test]
    fn cargos_options_come_from_the_programs_path() {
        let present = ["/h/p/Cargo.toml", "/t/CACHEDIR.TAG", "/t/a-b-c/release/.fingerprint"];
        assert_eq!(
            commands("/t/a-b-c/release/examples/demo", "/h/p", "src/lib.rs", &present)[0],
            "cd /h/p && cargo build --example demo --release --target a-b-c --target-dir /t"
        );
    }
}
