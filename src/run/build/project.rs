//! A program, and what is known of its build.

use std::collections::BTreeSet;

use anyhow::Result;

use super::binary::{Binary, Unit};
use super::detect::{self, Found};
use super::system::Build;
use crate::bus::Scope;
use crate::exec::{Command, Executor};

const MAX_PLUG_INS: usize = 32;

/// A program or a shared library on the target, with the ways in which it may have been built.
pub struct Project {
    pub(super) target: Executor,
    pub(super) binary: Binary,
    /// The likeliest first. Only a rebuild shows which is right.
    pub(super) builds: Vec<Build>,
    /// They hold the sources and all that a build writes. None lies inside another.
    pub folders: Vec<String>,
}

impl Project {
    /// `file` is absolute. `given` is a command that someone has named, and then the only one. It changes nothing.
    pub async fn find(target: &Executor, file: &str, given: Option<&str>, scope: &Scope) -> Result<Self> {
        let mut binary = Binary::read(target, file, scope).await?;
        let Found { builds, folders } = detect::builds(target, &mut binary, given, scope).await?;
        Ok(Self { target: target.clone(), binary, builds, folders })
    }

    /// That of `program`, unless the source, which has these `names`, is compiled into one of its libraries.
    pub async fn of_source(
        target: &Executor,
        program: &str,
        names: &[String],
        given: Option<&str>,
        scope: &Scope,
    ) -> Result<Self> {
        let has_source = |project: &Self| names.iter().any(|name| project.compiles(name));
        let project = Self::find(target, program, given, scope).await?;
        if !has_source(&project) {
            for library in project.own_libraries(scope).await? {
                if let Some(library) =
                    Self::find(target, &library, given, scope).await.ok().filter(has_source)
                {
                    return Ok(library);
                }
            }
        }
        Ok(project)
    }

    /// The real path of the file that is built.
    pub fn file(&self) -> &str {
        &self.binary.path
    }

    /// The shell command that most likely builds it.
    pub fn command(&self) -> Option<String> {
        self.builds.first().map(Build::command)
    }

    /// A command for the user that builds it with debug info.
    pub fn debug_command(&self) -> Option<String> {
        self.builds.first()?.with_debug_info()
    }

    /// Whether the compiler was given this very file. A header is not.
    pub(super) fn compiles(&self, source: &str) -> bool {
        self.sources().any(|path| path == source)
    }

    pub fn sources(&self) -> impl Iterator<Item = String> {
        self.binary.units.iter().map(Unit::path)
    }

    /// Whether it has source on the target, and no checker of its own.
    pub fn is_worth_checking(&self) -> bool {
        !self.binary.units.is_empty() && !self.binary.has_sanitizer
    }

    pub fn is_dynamic(&self) -> bool {
        !self.binary.libraries.is_empty()
    }

    pub fn is_rust(&self) -> bool {
        self.binary.units.iter().any(Unit::is_rust)
    }

    /// The shared libraries that it loads and that are not the system's, and those beside it, which may be plug-ins.
    async fn own_libraries(&self, scope: &Scope) -> Result<BTreeSet<String>> {
        let list = Command::script(r#"ls -d "${1%/*}"/*.so"#, &[self.file()]).quiet();
        let beside = self.target.run(list, scope).await?;
        let linked = self.binary.libraries.iter().filter_map(|library| library.own_path());
        Ok(linked.chain(beside.stdout_text().lines().take(MAX_PLUG_INS)).map(String::from).collect())
    }
}
