//! How each kind of build runs its project's tests.

use super::paths::in_folder;
use super::system::Build;

/// `make -q` ends with 1 only for a goal that has work to do, and so not for a folder that is called `test`.
const MAKE: &str =
    r#"{ for goal in check test; do make -q "$goal"; [ $? != 1 ] || exec make "$goal"; done; false; }"#;

pub struct TestRun {
    /// It builds the tests, and runs them all.
    pub command: String,
    /// Where the output need not name the tests, the whole run counts as one test of this name.
    pub name_of_whole: Option<&'static str>,
}

impl TestRun {
    pub(super) fn of(build: &Build) -> Option<Self> {
        let (command, name_of_whole) = match build {
            Build::Make { .. } => (MAKE, Some("make check or test")),
            Build::CMake { .. } => ("cmake --build . && ctest", None),
            Build::Meson { .. } => ("meson test", None),
            Build::Cargo { words, .. } if words.iter().any(|it| it == "--release") => {
                ("cargo test --no-fail-fast --release", None)
            }
            Build::Cargo { .. } => ("cargo test --no-fail-fast", None),
            Build::Given { .. } | Build::Ninja { .. } | Build::Listed(_) | Build::Recovered(_) => {
                return None;
            }
        };
        Some(Self { command: in_folder(build.folder(), command), name_of_whole })
    }

    /// Shell code for a copy, with both streams in their order.
    pub fn script(&self) -> String {
        format!("{}\n({}) 2>&1 </dev/null", Build::OFFLINE, self.command)
    }
}
