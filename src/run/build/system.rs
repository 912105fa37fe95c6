//! The kinds of build, and the shell command of each.

use std::time::Duration;

use super::compiler::Compilation;
use super::paths::{in_folder, line};

pub const TIMEOUT: Duration = Duration::from_secs(3600);

#[derive(Clone, Debug, PartialEq)]
pub enum Build {
    /// Named by the user or a model. It runs in the folder where the target's commands start.
    Given {
        folder: String,
        command: String,
    },
    /// `variables` stand before the command, and `words` after it.
    Make {
        folder: String,
        variables: Vec<(&'static str, String)>,
        words: Vec<String>,
    },
    CMake {
        folder: String,
    },
    Meson {
        folder: String,
    },
    Ninja {
        folder: String,
    },
    Cargo {
        folder: String,
        words: Vec<String>,
    },
    /// With the flags that `compile_commands.json` lists.
    Listed(Compilation),
    /// With the flags that the debug info keeps.
    Recovered(Compilation),
}

impl Build {
    /// Shell code that comes before a build in a copy. Over SSH the shell may lack rustup's folder.
    pub const OFFLINE: &str = r#"export CARGO_NET_OFFLINE=true PATH="$PATH:$HOME/.cargo/bin""#;

    pub fn folder(&self) -> &str {
        match self {
            Self::Given { folder, .. }
            | Self::Make { folder, .. }
            | Self::CMake { folder }
            | Self::Meson { folder }
            | Self::Ninja { folder }
            | Self::Cargo { folder, .. } => folder,
            Self::Listed(compilation) | Self::Recovered(compilation) => compilation.folder(),
        }
    }

    pub fn command(&self) -> String {
        let command = match self {
            Self::Given { command, .. } => return command.clone(),
            Self::Listed(compilation) | Self::Recovered(compilation) => return compilation.command(),
            Self::Make { variables, words, .. } => {
                let variables = variables.iter().map(|(name, value)| format!("{name}={} ", line([value])));
                format!("{}make {}", variables.collect::<String>(), line(words))
            }
            Self::CMake { .. } => "cmake --build .".into(),
            Self::Meson { .. } | Self::Ninja { .. } => "ninja".into(),
            Self::Cargo { words, .. } => format!("cargo {}", line(words)),
        };
        in_folder(self.folder(), command.trim_end())
    }

    /// The command that a person would type to get debug info, where the kind of build has one.
    pub fn with_debug_info(&self) -> Option<String> {
        let command = match self {
            Self::Make { .. } => "make -B CC='cc -g' CXX='c++ -g'".into(),
            Self::CMake { .. } => "cmake -DCMAKE_BUILD_TYPE=Debug . && cmake --build .".into(),
            Self::Meson { .. } => "meson configure -Ddebug=true && ninja".into(),
            Self::Cargo { words, .. } => {
                let named = words.iter().skip_while(|it| *it != "--profile").nth(1).map(String::as_str);
                let usual = if words.iter().any(|it| it == "--release") { "release" } else { "dev" };
                let setting = |it| ["--config".into(), format!("profile.{}.{it}", named.unwrap_or(usual))];
                format!(
                    "cargo {}",
                    line([&words[..], &setting("debug=true"), &setting("strip=false")].concat())
                )
            }
            _ => return None,
        };
        Some(in_folder(self.folder(), &command))
    }

    /// Whether it is sure to compile again what includes a header that has changed.
    pub fn follows_headers(&self) -> bool {
        !matches!(self, Self::Given { .. } | Self::Make { .. })
    }

    /// Shell code that builds with `flags` added to each run of a C or C++ compiler. It may change how the build
    /// folder is configured, so it is only for a copy.
    pub fn command_with(&self, flags: &[String]) -> String {
        match self {
            _ if flags.is_empty() => self.command(),
            Self::Listed(compilation) | Self::Recovered(compilation) => {
                compilation.with_flags(flags).command()
            }
            // It calls the compiler by its full path.
            Self::CMake { folder } => {
                in_folder(folder, &format!("{} && cmake --build .", cmake_adding(flags)))
            }
            _ => format!(
                "flags={}\n{}\n{}",
                line([line(flags)]),
                include_str!("wrap_compilers.sh"),
                self.command()
            ),
        }
    }
}

/// Configures the present folder with `flags` after those that it has.
fn cmake_adding(flags: &[String]) -> String {
    let setting = |name| {
        format!(r#"-D{name}="$(sed -n 's/^{name}:[A-Z]*=//p' CMakeCache.txt) "{}"#, line([line(flags)]))
    };
    format!("cmake {} {} .", setting("CMAKE_C_FLAGS"), setting("CMAKE_CXX_FLAGS"))
}
