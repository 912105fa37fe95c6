//! Builds with AddressSanitizer and UndefinedBehaviorSanitizer.

use anyhow::Result;

use super::paths::in_folder;
use super::project::Project;
use super::reproduce::Rebuilder;
use super::system::{Build, TIMEOUT};
use super::workspace::Workspace;
use crate::bus::Scope;
use crate::exec::Command;
use crate::run::Sandbox;

/// The level of optimisation stays, since another could hide the fault.
const FLAGS: [&str; 3] = ["-g", "-fno-omit-frame-pointer", "-fsanitize=address,undefined"];
const MESON: &str = "meson configure -Db_sanitize=address,undefined -Db_lundef=false && ninja";
/// A longer command is no advice that a person would read.
const MAX_ADVICE_BYTES: usize = 1000;
/// Removes the program `$1`, and makes each source in the folders that follow look new.
const OUTDATE: &str = r#"rm -f "$1"; shift
find "$@" -type f \( -name '*.c' -o -name '*.cc' -o -name '*.cpp' -o -name '*.cxx' \) -exec touch -c {} +"#;
/// Not every Makefile bears to be run in parallel.
const BUILD: &str = r#"export RUSTC_BOOTSTRAP=1; { MAKEFLAGS=-j$(nproc) sh -c "$1" || sh -c "$1"; } && grep -q __asan_init "$2""#;

impl Project {
    /// Replaces the program inside `sandbox` with one that has the sanitizers and else the same flags. It gives the
    /// command of that build, or `None` if none is known or it fails. Then the sandbox needs a reset.
    pub async fn sanitize(&self, sandbox: &Sandbox, scope: &Scope) -> Result<Option<String>> {
        let (workspace, sources) = (Workspace::Contained(sandbox.clone()), Vec::from_iter(self.sources()));
        let Some(source) = sources.first() else { return Ok(None) };
        let Ok(rebuilder) = Box::pin(Rebuilder::find(self, &workspace, source, scope)).await else {
            return Ok(scope.cancellable(async { None }).await?);
        };
        self.sanitize_as(&rebuilder, sandbox, scope).await
    }

    /// The same, for sources that may have been changed since their build was found.
    pub async fn sanitize_as(
        &self,
        rebuilder: &Rebuilder<'_>,
        sandbox: &Sandbox,
        scope: &Scope,
    ) -> Result<Option<String>> {
        let (build, sources) = (&rebuilder.build, Vec::from_iter(self.sources()));
        let command = match build {
            Build::Recovered(compilation) if self.is_rust() => {
                compilation.with_flags(&["-Zsanitizer=address"]).command()
            }
            _ if self.is_rust() => format!("{}\n{}", include_str!("wrap_rustc.sh"), build.command()),
            Build::Listed(compilation) | Build::Recovered(compilation) => {
                compilation.with_flags(&FLAGS).dynamic().command()
            }
            Build::Meson { folder } => in_folder(folder, MESON),
            _ => build.command_with(&FLAGS.map(String::from)),
        };
        let _progress = scope.progress("Building a copy with the sanitizers");
        let outdate = if self.is_rust() {
            Some(Command::program(["touch", "-c"].into_iter().chain(sources.iter().map(String::as_str))))
        } else {
            // The others notice new flags by themselves.
            let words =
                Vec::from_iter([self.file()].into_iter().chain(self.folders.iter().map(String::as_str)));
            (!build.follows_headers()).then(|| Command::script(OUTDATE, &words))
        };
        if let Some(outdate) = outdate {
            sandbox.target().run(outdate.quiet(), scope).await?;
        }
        let script = Command::script(&format!("{}\n{BUILD}", Build::OFFLINE), &[&command, self.file()]);
        let script = script.shown_as(format!("{}  # in a copy, with the sanitizers", build.command()));
        let built = sandbox.target().run(script.cwd(build.folder()).timeout(TIMEOUT), scope).await?;
        Ok(built.success().then(|| build.command()))
    }

    /// A command for the user that builds the program with the sanitizers. `None` if it has them, or is in Rust.
    pub fn sanitizer_command(&self) -> Option<String> {
        let flags = FLAGS.join(" ");
        let command = match self.builds.first().filter(|_| !self.binary.has_sanitizer && !self.is_rust())? {
            Build::Given { .. } | Build::Ninja { .. } | Build::Cargo { .. } => return None,
            Build::Make { folder, .. } => {
                let is_clang = self.binary.units.iter().any(|unit| unit.producer.contains("clang"));
                let (c, cpp) = if is_clang { ("clang", "clang++") } else { ("gcc", "g++") };
                in_folder(folder, &format!("make -B CC='{c} {flags}' CXX='{cpp} {flags}'"))
            }
            build @ Build::CMake { .. } => build.command_with(&FLAGS.map(String::from)),
            Build::Meson { folder } => in_folder(folder, MESON),
            Build::Listed(compilation) | Build::Recovered(compilation) => {
                let mut compilation = compilation.with_flags(&FLAGS).dynamic();
                compilation.output += "-asan";
                compilation.command()
            }
        };
        (command.len() <= MAX_ADVICE_BYTES).then_some(command)
    }
}
