//! Finds llama-server, or installs it in the way that suits the machine and the model.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};

use super::tether::Tethered;
use super::{build, release};
use crate::bus::Scope;
use crate::config::Settings;
use crate::llm::programs::on_path;
use crate::protocol::run::Level;

const PROGRAM: &str = "llama-server";
/// Those that need no root come first.
const MANAGERS: [&str; 5] = ["micromamba", "mamba", "conda", "brew", "apt-get"];
/// In the cache: a link to the program, made once it has shown that it runs.
const LINK: &str = "llama-server";

enum Way {
    Release,
    Source,
    Manager(&'static str, PathBuf),
}

impl Way {
    /// Completes "Installs llama-server …".
    fn plan(&self) -> String {
        match self {
            Self::Release => "from llama.cpp's releases (under 100 MB)".into(),
            Self::Source => "by building it for this CPU (80 MB, and some minutes)".into(),
            Self::Manager(name, _) => format!("with {name} (up to 1 GB)"),
        }
    }
}

/// The best first. A build takes minutes, so it is made only for a model that `needs_speed`.
fn ways(needs_speed: bool) -> Vec<Way> {
    // apt is used only as root: a password cannot be typed under the IDE.
    let usable = MANAGERS.into_iter().filter(|&name| name != "apt-get" || nix::unistd::geteuid().is_root());
    let mut ways: Vec<_> = usable.filter_map(|name| Some(Way::Manager(name, on_path(name)?))).collect();
    if needs_speed && build::is_possible() {
        // conda-forge has a build for CUDA, which beats any for the CPU.
        ways.insert(if release::has_nvidia_gpu() { ways.len() } else { 0 }, Way::Source);
    }
    ways.insert(if needs_speed { 0 } else { ways.len() }, Way::Release);
    ways
}

pub(super) fn find(settings: &Settings) -> Result<Option<PathBuf>> {
    match &settings.model.server {
        Some(named) if named.is_file() => Ok(Some(std::path::absolute(named)?)),
        Some(named) => {
            bail!("{} is not there. Correct `server` under [model] in the config.", named.display())
        }
        None => Ok(on_path(PROGRAM).or_else(|| settings.dirs.cache.join(LINK).canonicalize().ok())),
    }
}

/// Whether it is conda-forge's build for the CPU, which uses no instructions newer than SSE3.
pub(super) fn is_generic(program: &Path) -> bool {
    let packages =
        program.ancestors().nth(2).and_then(|root| std::fs::read_dir(root.join("conda-meta")).ok());
    let mut names =
        packages.into_iter().flatten().flatten().map(|it| it.file_name().to_string_lossy().into_owned());
    cfg!(target_arch = "x86_64") && names.any(|name| name.starts_with("llama.cpp-") && name.contains("-cpu"))
}

/// Whether it is such a build, and one that backtrail installed and so may replace.
pub(super) fn is_worth_replacing(program: &Path, settings: &Settings) -> bool {
    is_generic(program) && settings.dirs.cache.join(LINK).canonicalize().is_ok_and(|own| own == program)
}

/// Completes "Installs llama-server …".
pub(super) fn plan(needs_speed: bool) -> String {
    ways(needs_speed).iter().take(3).map(Way::plan).collect::<Vec<_>>().join(", or else ")
}

/// `present` is kept unless a way gives a faster one.
pub(super) async fn install(
    needs_speed: bool,
    present: Option<PathBuf>,
    settings: &Settings,
    scope: &Scope,
) -> Result<PathBuf> {
    let cache = std::path::absolute(&settings.dirs.cache)?;
    let mut last_error = String::new();
    for way in
        ways(needs_speed).into_iter().filter(|way| present.is_none() || !matches!(way, Way::Manager(..)))
    {
        let program = async {
            let folder = cache.join(if let Way::Manager(..) = way { "llama.cpp" } else { "llama.cpp-tuned" });
            if folder.exists() {
                // An interrupted install has left it.
                std::fs::remove_dir_all(&folder)
                    .with_context(|| format!("cannot remove {}", folder.display()))?;
            }
            let program = match &way {
                Way::Release => release::unpack(&settings.model.release, &folder, scope).await?,
                Way::Source => build::build(&folder, scope).await?,
                Way::Manager(name, manager) => from_manager(name, manager, &folder, scope).await?,
            };
            adopt(program, &cache).await
        };
        match program.await {
            Ok(program) => return Ok(program),
            Err(error) => last_error = format!("{error:#}"),
        }
        scope.notice(Level::Info, format!("llama-server cannot be had {}: {last_error}", way.plan()));
    }
    present.ok_or_else(|| {
        anyhow!("llama-server could not be installed: {last_error}\nInstall llama.cpp so that llama-server is on PATH.")
    })
}

async fn from_manager(name: &str, manager: &Path, folder: &Path, scope: &Scope) -> Result<PathBuf> {
    let _progress = scope.progress(format!("Installing llama-server with {name}"));
    let mut command = Tethered::command(manager);
    match name {
        "brew" => command.args(["install", "llama.cpp"]),
        "apt-get" => command
            .args(["install", "-y", "--no-install-recommends", "--no-remove", "llama.cpp-tools"])
            .env("DEBIAN_FRONTEND", "noninteractive"),
        _ => {
            // Left free, the solver takes gigabytes of CUDA for a machine that cannot use it.
            let cpu_only = cfg!(target_os = "linux") && !release::has_nvidia_gpu();
            let package = if cpu_only { "llama.cpp=*=cpu*" } else { "llama.cpp" };
            command
                .args(["create", "-y", "-q", "--override-channels", "-c", "conda-forge", package, "-p"])
                .arg(folder)
        }
    };
    Tethered::run(&mut command).await?;
    let installed = Some(folder.join("bin").join(PROGRAM)).filter(|program| program.is_file());
    installed.or_else(|| on_path(PROGRAM)).context("its package has no llama-server")
}

async fn adopt(program: PathBuf, cache: &Path) -> Result<PathBuf> {
    Tethered::run(Tethered::command(&program).arg("--version")).await.context("it does not run here")?;
    let _ = std::fs::remove_file(cache.join(LINK));
    std::os::unix::fs::symlink(&program, cache.join(LINK))?;
    Ok(program)
}
