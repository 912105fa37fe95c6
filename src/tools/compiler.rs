//! `compiler_*`: builds on the target, with their diagnostics as data.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::commands::{self, Words, bounded, writes};
use super::target_file::TargetFile;
use super::{Catalog, Context, Effect, Output, Tool};
use crate::exec::Command;
use crate::protocol::tool::Class;
use crate::protocol::wire::Status;
use crate::text::{head_and_tail, plural, printable};
use crate::tools::diagnostics::{self, Severity};

const BUILD_TIMEOUT: Duration = Duration::from_secs(3600);
const PARSED_BYTES: usize = 8 << 20;
const SHOWN_BYTES: usize = 32 * 1024;
const MAX_DIAGNOSTICS: usize = 200;
/// These lead the text, since a long log may hide them in its middle.
const LISTED_ERRORS: usize = 10;
const MAX_JOBS: usize = 1024;

pub fn register(catalog: &mut Catalog) {
    catalog.add::<Gcc>();
    catalog.add::<Make>();
    catalog.add::<CmakeConfigure>();
    catalog.add::<CmakeBuild>();
}

struct Build {
    argv: Vec<String>,
    /// What it writes.
    product: TargetFile,
    /// Where the relative paths in its diagnostics start.
    base: String,
}

impl Build {
    fn command(&self) -> Command {
        // Diagnostics are recognised by their English words.
        let argv =
            ["env", "LC_MESSAGES=C", "LANGUAGE=C"].into_iter().chain(self.argv.iter().map(String::as_str));
        let label = Command::program(&self.argv).to_string();
        Command::program(argv).shown_as(label).timeout(BUILD_TIMEOUT).max_output(PARSED_BYTES)
    }

    fn effect(self) -> Option<Effect> {
        Some(writes(self.command(), self.product.names()))
    }

    async fn run(self, context: &Context) -> Result<Output> {
        let (program, executor) = (&self.argv[0], context.executor());
        let output = context.execute(self.command()).await?;
        if output.status == Status::Exited(127) && executor.which(program, &context.scope).await?.is_none() {
            bail!(
                "{program} is not installed on {}. Install it, or build elsewhere and use linux_upload.",
                executor.name()
            );
        }
        let log = commands::streams(&output);
        let mut found = diagnostics::parse(
            &printable(&output.stdout_text()),
            &printable(&output.stderr_text()),
            &self.base,
        );
        let of = |severity| found.iter().filter(move |it| it.severity == severity);
        let (errors, warnings) = (of(Severity::Error).count(), of(Severity::Warning).count());
        let outcome =
            if output.success() { "succeeded".into() } else { format!("failed ({})", output.status) };
        let summary = format!(
            "{program} {outcome}: {}, {}.",
            plural(errors as u64, "error"),
            plural(warnings as u64, "warning")
        );
        let listed: String = of(Severity::Error).take(LISTED_ERRORS).map(|it| format!("\n{it}")).collect();
        let hint = if log.len() > SHOWN_BYTES { commands::paging_hint(&output) } else { String::new() };
        let log = head_and_tail(&log, SHOWN_BYTES);
        if found.len() > MAX_DIAGNOSTICS {
            found.sort_by_key(|it| it.severity);
            found.truncate(MAX_DIAGNOSTICS);
        }
        let data = json!({
            "command": self.command().to_string(), "exit_code": output.status.code(), "path": self.product.path,
            "errors": errors, "warnings": warnings, "diagnostics": found, "log": log,
            "output": commands::handle(&output),
        });
        let result = Output::new(format!("{summary}{listed}\n\n{log}{hint}").trim_end(), data)?;
        Ok(if output.success() { result } else { result.failed(summary) })
    }
}

macro_rules! build_tool {
    ($tool:ty, $name:literal) => {
        impl Tool for $tool {
            const NAME: &'static str = $name;
            const CLASS: Class = Class::Write;

            async fn effect(&self, context: &Context) -> Result<Option<Effect>> {
                Ok(self.build(context).await?.effect())
            }

            async fn run(self, context: &Context) -> Result<Output> {
                self.build(context).await?.run(context).await
            }
        }
    };
}

build_tool!(Gcc, "compiler_gcc");
build_tool!(Make, "compiler_make");
build_tool!(CmakeConfigure, "compiler_cmake_configure");
build_tool!(CmakeBuild, "compiler_cmake_build");

fn words<const N: usize>(words: [&str; N]) -> Vec<String> {
    words.map(String::from).into()
}

fn jobs_flag(jobs: Option<usize>) -> Result<Option<String>> {
    jobs.map(|_| Ok(format!("-j{}", bounded("jobs", jobs, 1, MAX_JOBS)?))).transpose()
}

/// Compile a C or C++ file on the target, with debug info.
#[derive(Deserialize, JsonSchema)]
struct Gcc {
    source: String,
    /// The program to make.
    output: String,
    /// Such as "-O2 -fsanitize=address -lm".
    flags: Option<Words>,
    /// c or c++. By default, from the file's name.
    language: Option<String>,
}

impl Gcc {
    async fn build(&self, context: &Context) -> Result<Build> {
        let (source, product) =
            (context.absolute(&self.source).await?, TargetFile::find(&self.output, context).await?);
        ensure!(source != product.path, "`output` would overwrite the source. Name another file.");
        let language = match self.language.as_deref().map(str::to_lowercase).as_deref() {
            None | Some("" | "auto") => None,
            Some("c") => Some("c"),
            Some("c++" | "cpp" | "cxx") => Some("c++"),
            Some(other) => bail!("`language` is c or c++, not {other:?}."),
        };
        let is_cpp_name = [".cpp", ".cc", ".cxx", ".c++", ".C"].iter().any(|end| source.ends_with(end));
        let mut argv =
            words([if language.map_or(is_cpp_name, |it| it == "c++") { "g++" } else { "gcc" }, "-g"]);
        argv.extend(match language {
            Some(language) => words(["-x", language, &source, "-x", "none"]),
            None => words([&source]),
        });
        argv.extend(words(["-o", &product.path]));
        // Last, where libraries belong.
        argv.extend(Words::split(self.flags.as_ref())?);
        Ok(Build { argv, product, base: context.absolute(".").await? })
    }
}

/// Run make in a folder on the target.
#[derive(Deserialize, JsonSchema)]
struct Make {
    directory: String,
    target: Option<String>,
    jobs: Option<usize>,
}

impl Make {
    async fn build(&self, context: &Context) -> Result<Build> {
        let product = TargetFile::find(&self.directory, context).await?;
        let mut argv = words(["make", "-C", &product.path]);
        argv.extend(jobs_flag(self.jobs)?);
        if let Some(target) = self.target.as_ref().filter(|target| !target.is_empty()) {
            argv.extend(words(["--", target]));
        }
        Ok(Build { argv, base: product.path.clone(), product })
    }
}

/// Configure a CMake project on the target.
#[derive(Deserialize, JsonSchema)]
struct CmakeConfigure {
    source_dir: String,
    build_dir: String,
    /// Debug by default.
    build_type: Option<String>,
    /// Such as "-DWITH_TESTS=ON".
    extra_flags: Option<Words>,
}

impl CmakeConfigure {
    async fn build(&self, context: &Context) -> Result<Build> {
        let (base, product) =
            (context.absolute(&self.source_dir).await?, TargetFile::find(&self.build_dir, context).await?);
        let build_type = format!("-DCMAKE_BUILD_TYPE={}", self.build_type.as_deref().unwrap_or("Debug"));
        let mut argv = words(["cmake", "-S", &base, "-B", &product.path, &build_type]);
        argv.extend(Words::split(self.extra_flags.as_ref())?);
        Ok(Build { argv, product, base })
    }
}

/// Build a configured CMake project on the target.
#[derive(Deserialize, JsonSchema)]
struct CmakeBuild {
    build_dir: String,
    target: Option<String>,
    jobs: Option<usize>,
}

impl CmakeBuild {
    async fn build(&self, context: &Context) -> Result<Build> {
        let product = TargetFile::find(&self.build_dir, context).await?;
        let mut argv = words(["cmake", "--build", &product.path]);
        argv.extend(jobs_flag(self.jobs)?);
        if let Some(target) = self.target.as_ref().filter(|target| !target.is_empty()) {
            ensure!(!target.starts_with('-'), "A CMake target cannot start with a dash.");
            argv.extend(words(["--target", target]));
        }
        Ok(Build { argv, base: product.path.clone(), product })
    }
}
