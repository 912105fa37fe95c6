//! Installs llama-server from llama.cpp's releases. Such a build has code for each kind of CPU, and picks one as it starts.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use reqwest::Url;
use serde_json::Value;

use super::download::{self, Checksum, Remote, STALL_LIMIT};
use crate::bus::Scope;
use crate::llm::endpoint::http_client;
use crate::llm::error::root_cause;
use crate::llm::programs::on_path;

/// The PCI vendors whose GPUs have a Vulkan driver: AMD, NVIDIA and Intel. A virtual machine's display is none of them.
const GPU_VENDORS: [&str; 3] = ["0x1002", "0x10de", "0x8086"];

pub(super) fn has_nvidia_gpu() -> bool {
    on_path("nvidia-smi").is_some()
}

pub(super) fn has_gpu() -> bool {
    let vendors = glob::glob("/sys/class/drm/renderD*/device/vendor").into_iter().flatten().flatten();
    let mut vendors = vendors.filter_map(|file| std::fs::read_to_string(file).ok());
    has_nvidia_gpu() || vendors.any(|vendor| GPU_VENDORS.contains(&vendor.trim()))
}

/// `folder` must not be there yet.
pub(super) async fn unpack(release: &str, folder: &Path, scope: &Scope) -> Result<PathBuf> {
    let archive = folder.with_added_extension("tar.gz");
    download::download(&asset(release).await?, &archive, "Downloading llama-server", scope).await?;
    let unpacked = flate2::read::GzDecoder::new(std::fs::File::open(&archive)?);
    tar::Archive::new(unpacked).unpack(folder).context("cannot unpack the release")?;
    std::fs::remove_file(archive)?;
    let files = ignore::WalkBuilder::new(folder).standard_filters(false).build().flatten();
    files
        .map(|it| it.into_path())
        .find(|it| it.ends_with("llama-server"))
        .context("the release has no llama-server")
}

/// The best first. The Vulkan build runs on the CPU where it finds no driver, and that for macOS has Metal.
fn platforms() -> Result<Vec<String>> {
    let cpu = match std::env::consts::ARCH {
        "x86_64" => "x64",
        "aarch64" => "arm64",
        other => bail!("llama.cpp has no release for {other}"),
    };
    Ok(match std::env::consts::OS {
        "linux" if has_gpu() => vec![format!("ubuntu-vulkan-{cpu}"), format!("ubuntu-{cpu}")],
        "linux" => vec![format!("ubuntu-{cpu}")],
        other => vec![format!("{other}-{cpu}")],
    })
}

async fn asset(release: &str) -> Result<Remote> {
    let platforms = platforms()?;
    let url: Url = release.parse().context("`release` under [model] is not a URL")?;
    let http = http_client(&url).timeout(STALL_LIMIT).build()?;
    let listing = async { http.get(url).send().await?.error_for_status()?.json::<Value>().await };
    let listing = listing.await.map_err(|error| anyhow!("{release}: {}", root_cause(&error)))?;
    let remote = |platform: &str, asset: &Value| {
        let ending = format!("-bin-{platform}.tar.gz");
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
    let found = platforms
        .iter()
        .find_map(|it| listing["assets"].as_array()?.iter().find_map(|asset| remote(it, asset)));
    found.with_context(|| format!("{release} has no build for {} with a checksum", platforms.join(" or ")))
}
