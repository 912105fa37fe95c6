//! Gets a model from Hugging Face, or from the mirror that `HF_ENDPOINT` names.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use reqwest::Url;
use reqwest::redirect::Policy;

use super::Weights;
use super::convert::{Converter, Precision};
use super::download::{self, Checksum, Remote, STALL_LIMIT};
use crate::bus::Scope;
use crate::llm::endpoint::http_client;
use crate::llm::error::root_cause;

const HUB: &str = "https://huggingface.co";
const MAX_REDIRECTS: usize = 5;

/// The size and checksum of each of the model's files. An error means that the hub does not give it.
pub(super) async fn locate(weights: &Weights) -> Result<Vec<Remote>> {
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let hub = variable("HF_ENDPOINT").unwrap_or_else(|| HUB.into());
    let mut files = Vec::new();
    for file in weights.files {
        let url = format!("{}/{}/resolve/main/{file}", hub.trim_end_matches('/'), weights.repository);
        files.push(describe(url.parse().context("HF_ENDPOINT is not a URL")?, variable("HF_TOKEN")).await?);
    }
    Ok(files)
}

/// The hub states a large file's facts on its redirect to the storage, whose own tag is no checksum.
async fn describe(url: Url, token: Option<String>) -> Result<Remote> {
    let http = http_client(&url).redirect(Policy::none()).timeout(STALL_LIMIT).build()?;
    let host = url.host_str().unwrap_or_default().to_owned();
    let mut next = url.clone();
    for _ in 0..MAX_REDIRECTS {
        let mut request = http.head(next.clone());
        if let Some(token) = token.as_ref().filter(|_| next.origin() == url.origin()) {
            request = request.bearer_auth(token);
        }
        let response = request.send().await.map_err(|error| anyhow!("{host}: {}", root_cause(&error)))?;
        let header = |name: &str| response.headers().get(name)?.to_str().ok();
        let (tag, bytes) = match (header("x-linked-etag").zip(header("x-linked-size")), header("location")) {
            (Some(linked), _) => linked,
            (None, Some(location)) if response.status().is_redirection() => {
                next = next.join(location)?;
                continue;
            }
            _ if !response.status().is_success() => bail!("{host} answered {}", response.status()),
            _ => header("etag").zip(header("content-length")).unwrap_or_default(),
        };
        let tag = tag.trim_start_matches("W/").trim_matches('"');
        let checksum = match (tag.len(), tag.bytes().all(|byte| byte.is_ascii_hexdigit())) {
            (64, true) => Checksum::Sha256(tag.into()),
            (40, true) => Checksum::GitBlob(tag.into()),
            _ => bail!("{host} states no checksum for it"),
        };
        return Ok(Remote { url, token, bytes: bytes.parse().context("its size is no number")?, checksum });
    }
    bail!("{host} redirects without end")
}

/// Makes the GGUF file `to` from what `locate` found.
pub(super) async fn fetch(
    weights: &Weights,
    files: &[Remote],
    to: &Path,
    precision: Precision,
    scope: &Scope,
) -> Result<()> {
    let task = format!("Downloading {}", weights.name);
    if let [gguf] = files {
        return download::download(gguf, to, &task, scope).await;
    }
    let folder = to.with_extension("source");
    if !folder.exists() {
        // The converted file is at most a little over half the size of its source.
        download::need_space(to, files.iter().map(|file| file.bytes).sum::<u64>() / 5 * 8)?;
    }
    // First, since a machine without Python should not find that out after gigabytes.
    let converter = Converter::install(&to.with_file_name("converter"), scope).await?;
    for (name, remote) in weights.files.iter().zip(files) {
        if !folder.join(name).is_file() {
            download::download(remote, &folder.join(name), &task, scope).await?;
        }
    }
    converter.convert(weights.name, &folder, to, precision, scope).await?;
    Ok(tokio::fs::remove_dir_all(&folder).await?)
}
