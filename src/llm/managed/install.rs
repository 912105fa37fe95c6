//! Finds llama-server, or installs it: with a package manager of the machine, or from llama.cpp's releases.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use reqwest::Url;
use serde_json::Value;

use super::download::{self, Checksum, Remote, STALL_LIMIT};
use super::tether::Tethered;
use crate::bus::Scope;
use crate::config::Settings;
use crate::llm::endpoint::http_client;
use crate::llm::error::root_cause;
use crate::llm::programs::on_path;
use crate::protocol::run::Level;

const PROGRAM: &str = "llama-server";
/// Those that need no root come first.
const MANAGERS: [&str; 5] = ["micromamba", "mamba", "conda", "brew", "apt-get"];
/// In the cache: a link to the program, made once it has shown that it runs.
const LINK: &str = "llama-server";

pub(super) fn find(settings: &Settings) -> Result<Option<PathBuf>> {
    match &settings.model.server {
        Some(named) if named.is_file() => Ok(Some(std::path::absolute(named)?)),
        Some(named) => {
            bail!("{} is not there. Correct `server` under [model] in the config.", named.display())
        }
        None => Ok(on_path(PROGRAM).or_else(|| settings.dirs.cache.join(LINK).canonicalize().ok())),
    }
}

/// Completes "Installs llama-server …".
pub(super) fn plan() -> String {
    match managers().next() {
        Some((name, _)) => format!("with {name} (up to 1 GB), or else from llama.cpp's releases"),
        None => "from llama.cpp's releases (about 20 MB)".into(),
    }
}

pub(super) async fn install(settings: &Settings, scope: &Scope) -> Result<PathBuf> {
    let cache = std::path::absolute(&settings.dirs.cache)?;
    let folder = cache.join("llama.cpp");
    for (name, manager) in managers() {
        let _progress = scope.progress(format!("Installing llama-server with {name}"));
        match async { adopt(from_manager(name, &manager, &folder).await?, &cache).await }.await {
            Ok(program) => return Ok(program),
            Err(error) => {
                scope.notice(Level::Info, format!("{name} could not install llama-server: {error:#}"))
            }
        }
    }
    let released =
        async { adopt(from_release(&settings.model.release, &folder, scope).await?, &cache).await };
    released.await.map_err(|error| {
        anyhow!("llama-server could not be installed: {error:#}\nInstall llama.cpp so that llama-server is on PATH.")
    })
}

/// apt is used only as root: a password cannot be typed under the IDE.
fn managers() -> impl Iterator<Item = (&'static str, PathBuf)> {
    let usable = MANAGERS.into_iter().filter(|&name| name != "apt-get" || nix::unistd::geteuid().is_root());
    usable.filter_map(|name| Some((name, on_path(name)?)))
}

async fn from_manager(name: &str, manager: &Path, folder: &Path) -> Result<PathBuf> {
    let mut command = Tethered::command(manager);
    match name {
        "brew" => command.args(["install", "llama.cpp"]),
        "apt-get" => command
            .args(["install", "-y", "--no-install-recommends", "--no-remove", "llama.cpp-tools"])
            .env("DEBIAN_FRONTEND", "noninteractive"),
        _ => {
            clear(folder)?;
            // Left free, the solver takes gigabytes of CUDA for a machine that cannot use it.
            let cpu_only = cfg!(target_os = "linux") && on_path("nvidia-smi").is_none();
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

async fn from_release(release: &str, folder: &Path, scope: &Scope) -> Result<PathBuf> {
    let archive = folder.with_added_extension("tar.gz");
    download::download(&release_asset(release).await?, &archive, "Downloading llama-server", scope).await?;
    clear(folder)?;
    let unpacked = flate2::read::GzDecoder::new(std::fs::File::open(&archive)?);
    tar::Archive::new(unpacked).unpack(folder).context("cannot unpack the release")?;
    std::fs::remove_file(archive)?;
    let files = ignore::WalkBuilder::new(folder).standard_filters(false).build().flatten();
    files.map(|it| it.into_path()).find(|it| it.ends_with(PROGRAM)).context("the release has no llama-server")
}

async fn release_asset(release: &str) -> Result<Remote> {
    let platform = match (std::env::consts::OS, std::env::consts::ARCH) {
        ("linux", "x86_64") => "ubuntu-x64",
        ("linux", "aarch64") => "ubuntu-arm64",
        ("macos", "x86_64") => "macos-x64",
        ("macos", "aarch64") => "macos-arm64",
        (os, arch) => bail!("llama.cpp has no release for {os} on {arch}"),
    };
    let url: Url = release.parse().context("`release` under [model] is not a URL")?;
    let http = http_client(&url).timeout(STALL_LIMIT).build()?;
    let listing = async { http.get(url).send().await?.error_for_status()?.json::<Value>().await };
    let listing = listing.await.map_err(|error| anyhow!("{release}: {}", root_cause(&error)))?;
    let ending = format!("-bin-{platform}.tar.gz");
    let asset = |asset: &Value| {
        asset["name"].as_str().filter(|name| name.starts_with("llama-") && name.ends_with(&ending))?;
        let digest = asset["digest"].as_str()?.strip_prefix("sha256:")?;
        Some(Remote {
            url: asset["browser_download_url"].as_str()?.parse().ok()?,
            token: None,
            bytes: asset["size"].as_u64()?,
            checksum: Checksum::Sha256(
                digest.bytes().all(|it| it.is_ascii_hexdigit()).then(|| digest.into())?,
            ),
        })
    };
    let mut assets = listing["assets"].as_array().into_iter().flatten();
    assets.find_map(asset).with_context(|| format!("{release} has no build for {platform} with a checksum"))
}

async fn adopt(program: PathBuf, cache: &Path) -> Result<PathBuf> {
    Tethered::run(Tethered::command(&program).arg("--version")).await.context("it does not run here")?;
    let _ = std::fs::remove_file(cache.join(LINK));
    std::os::unix::fs::symlink(&program, cache.join(LINK))?;
    Ok(program)
}

/// Removes what an interrupted install left.
fn clear(folder: &Path) -> Result<()> {
    if folder.exists() {
        std::fs::remove_dir_all(folder).with_context(|| format!("cannot remove {}", folder.display()))?;
    }
    Ok(())
}
