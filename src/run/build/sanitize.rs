//! Builds with AddressSanitizer and UndefinedBehaviorSanitizer.

use super::paths::in_folder;
use super::project::Project;
use super::system::Build;

/// The level of optimisation stays, since another could hide the fault.
const FLAGS: [&str; 3] = ["-g", "-fno-omit-frame-pointer", "-fsanitize=address,undefined"];
const MESON: &str = "meson configure -Db_sanitize=address,undefined -Db_lundef=false && ninja";
/// A longer command is no advice that a person would read.
const MAX_ADVICE_BYTES: usize = 1000;

impl Project {
    /// A command for the user that builds the program with the sanitizers. `None` if it has them, or is in Rust.
    pub fn sanitizer_command(&self) -> Option<String> {
        let flags = FLAGS.join(" ");
        let command =
            match self.builds.first().filter(|_| !self.binary.has_address_sanitizer && !self.is_rust())? {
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
