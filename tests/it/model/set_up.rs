//! Installing and downloading, against a hub and a release page of the test's own.

use std::sync::{Arc, Mutex};

use serde_json::json;
use sha2::{Digest, Sha256};

use crate::parts::require;
use crate::support::model::http::Server;
use crate::support::run::{Ran, Sandbox};

const SERVER: &str = "#!/bin/sh\n[ \"$1\" = --version ] || { echo 'bad magic in the model'; exit 3; }\n";

fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

fn weights() -> Vec<u8> {
    (0..300_000_u32).map(|at| (at % 251) as u8).collect()
}

/// Its program says which download it came from.
fn archive(path: &str) -> Vec<u8> {
    let program = format!("{SERVER}# {path}\n");
    let mut header = tar::Header::new_gnu();
    header.set_size(program.len() as u64);
    header.set_mode(0o755);
    let mut archive = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), Default::default()));
    archive.append_data(&mut header, "llama-b1/llama-server", program.as_bytes()).unwrap();
    archive.into_inner().unwrap().finish().unwrap()
}

/// Has only the default chat model. `storage` gives the bytes to send from an offset.
fn hub(storage: impl Fn(usize) -> Vec<u8> + Send + Sync + 'static) -> Server {
    Server::start(move |request| match request.path.as_str() {
        "/unsloth/Qwen3.5-4B-GGUF/resolve/main/Qwen3.5-4B-Q4_K_M.gguf" => {
            let (tag, size) = (format!("\"{}\"", sha256(&weights())), weights().len().to_string());
            request.reply(
                302,
                &[("Location", "/storage"), ("X-Linked-Etag", &tag), ("X-Linked-Size", &size)],
                b"",
            );
        }
        "/storage" => {
            let from =
                request.header("range").map(|it| it["bytes=".len()..].trim_end_matches('-').parse().unwrap());
            request.reply(if from.is_some() { 206 } else { 200 }, &[], &storage(from.unwrap_or(0)));
        }
        "/release" => {
            let asset = |platform| {
                let archive = archive(&format!("/archive/{platform}"));
                json!({
                    "name": format!("llama-b1-bin-ubuntu-{platform}.tar.gz"),
                    "browser_download_url": format!("http://{}/archive/{platform}", request.header("host").unwrap()),
                    "size": archive.len(),
                    "digest": format!("sha256:{}", sha256(&archive)),
                })
            };
            let assets = ["x64", "arm64", "vulkan-x64", "vulkan-arm64"].map(asset);
            request.reply_json(200, &json!({ "assets": assets }));
        }
        path if path.starts_with("/archive/") => request.reply(200, &[], &archive(path)),
        _ => request.reply(403, &[], b""),
    })
}

/// On a machine with no llama-server and no package manager.
fn run(sandbox: &Sandbox, hub: &Server, args: &[&str]) -> Ran {
    sandbox.write(".config/backtrail/config.toml", format!("[model]\nrelease = '{}/release'\n", hub.url()));
    Ran::of(sandbox.command(args).env("HF_ENDPOINT", hub.url()).env("PATH", sandbox.path("nothing")))
}

#[test]
fn a_download_that_breaks_goes_on_where_it_stopped_and_a_failed_start_says_why() {
    let (sandbox, asked) = (Sandbox::new(), Arc::new(Mutex::new(Vec::new())));
    let log = asked.clone();
    let hub = hub(move |from| {
        let mut asked = log.lock().unwrap();
        asked.push(from);
        // The link drops once, and then stays down for the rest of the first run.
        let end = if asked.len() <= 5 { 100_000 } else { weights().len() };
        weights()[from..end].into()
    });
    run(&sandbox, &hub, &["model", "fetch"]).expect(2).says(&["goes on where it stopped"]);
    let fetched = run(&sandbox, &hub, &["model", "fetch"]).expect(0);
    assert!(std::fs::read(fetched.stdout.trim()).unwrap() == weights());
    assert_eq!(*asked.lock().unwrap(), [0, 100_000, 100_000, 100_000, 100_000, 100_000]);
    run(&sandbox, &hub, &["model", "serve", "--port", "0"]).expect(2).says(&["could not load", "bad magic"]);
}

#[test]
fn what_the_start_script_has_fetched_is_not_fetched_again() {
    require!("curl", "flock");
    let (sandbox, asked) = (Sandbox::new(), Arc::new(Mutex::new(Vec::new())));
    let log = asked.clone();
    let hub = hub(move |from| {
        log.lock().unwrap().push(from);
        weights()[from..if from == 0 { 100_000 } else { weights().len() }].into()
    });
    let mut script = std::process::Command::new("bash");
    script.args([
        "-c",
        ". \"$0\"; prefetch_model",
        concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/lib/prefetch.sh"),
    ]);
    Ran::of(script.env_clear().envs(sandbox.variables()).env("HF_ENDPOINT", hub.url())).expect(0);
    let fetched = run(&sandbox, &hub, &["model", "fetch"]).expect(0);
    assert!(std::fs::read(fetched.stdout.trim()).unwrap() == weights());
    assert_eq!(*asked.lock().unwrap(), [0, 100_000]);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_generic_build_is_replaced_by_the_release_for_the_gpu() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let (sandbox, hub) = (Sandbox::new(), hub(|from| weights()[from..].into()));
    sandbox.write(".cache/backtrail/llama.cpp/conda-meta/llama.cpp-9222-cpu_mkl_0.json", "{}");
    let generic = sandbox.write(".cache/backtrail/llama.cpp/bin/llama-server", SERVER);
    for program in [&generic, &sandbox.write("nothing/nvidia-smi", "")] {
        std::fs::set_permissions(program, std::fs::Permissions::from_mode(0o755)).unwrap();
    }
    let link = sandbox.path(".cache/backtrail/llama-server");
    symlink(generic, &link).unwrap();
    sandbox.write(".cache/backtrail/models/SmolLM2-1.7B.gguf", "");
    run(&sandbox, &hub, &["model", "serve", "--port", "0"]).says(&["not built for your CPU", "SmolLM2-1.7B"]);
    run(&sandbox, &hub, &["model", "fetch"]).expect(0);
    assert!(std::fs::read_to_string(link).unwrap().ends_with("/archive/vulkan-x64\n"));
}

#[test]
fn a_file_with_the_wrong_checksum_is_not_kept() {
    let sandbox = Sandbox::new();
    run(&sandbox, &hub(|_| vec![0; weights().len()]), &["model", "fetch"])
        .expect(2)
        .says(&["wrong checksum"]);
    assert_eq!(std::fs::read_dir(sandbox.path(".cache/backtrail/models")).unwrap().count(), 0);
}

#[test]
fn a_model_that_cannot_be_had_is_said_so_and_a_slip_is_named() {
    let (sandbox, hub) = (Sandbox::new(), hub(|_| Vec::new()));
    let said = [
        "nomic-embed-text-v1.5 cannot be had",
        "403",
        "Taking all-MiniLM-L6-v2 (91 MB)",
        "Check the network",
    ];
    run(&sandbox, &hub, &["model", "fetch", "--embedding"]).expect(2).says(&said);
    run(&sandbox, &hub, &["model", "fetch", "qwen3.5"]).expect(2).says(&["Did you mean `Qwen3.5-4B`?"]);
}
