//! The real llama-server and the small models that scripts/test puts in its cache.

use std::path::{Path, PathBuf};

use super::run::{Owned, Sandbox};
use crate::parts;

pub const CHAT_MODEL: &str = "SmolLM2-135M";
pub const EMBEDDING_MODEL: &str = "all-MiniLM-L6-v2";

pub struct Llama {
    pub program: PathBuf,
    cache: PathBuf,
}

impl Llama {
    /// `None` skips the test, except in CI.
    pub fn find() -> Option<Self> {
        let usual = Path::new(&std::env::var_os("HOME")?).join(".cache/backtrail-test");
        let cache = std::env::var_os("BACKTRAIL_TEST_CACHE").map_or(usual, Into::into).join("backtrail");
        let program = parts::find("llama-server").or(cache.join("llama-server").canonicalize().ok());
        let llama = program.map(|program| Self { program, cache });
        let llama = llama.filter(|it| it.model(CHAT_MODEL).is_file() && it.model(EMBEDDING_MODEL).is_file());
        (llama.is_some() || parts::lacking("llama-server with its models")).then_some(llama?)
    }

    fn model(&self, name: &str) -> PathBuf {
        self.cache.join(format!("models/{name}.gguf"))
    }

    /// Leaves the sandbox as an earlier set-up would have, with short replies. `config` goes under `[model]`.
    pub fn install_in(&self, sandbox: &Sandbox, config: &str) {
        let cache = sandbox.dir().join(".cache/backtrail");
        std::fs::create_dir_all(cache.join("models")).unwrap();
        for name in [CHAT_MODEL, EMBEDDING_MODEL] {
            std::os::unix::fs::symlink(self.model(name), cache.join(format!("models/{name}.gguf"))).unwrap();
        }
        // More threads than free cores make llama-server many times slower.
        let wrapper = format!("#!/bin/sh\nLLAMA_ARG_THREADS=1 exec '{}' \"$@\"\n", self.program.display());
        let server = sandbox.write("llama-server", wrapper);
        std::fs::set_permissions(&server, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
        let settings =
            format!("managed = '{CHAT_MODEL}'\nserver = '{server}'\nmax_tokens = 24\ntemperature = 0.0");
        sandbox.write(".config/backtrail/config.toml", format!("[model]\n{settings}\n{config}\n"));
    }
}

/// Runs one of the scripts that serve a model, on a free port, and gives the URL once it is ready.
pub fn serve(sandbox: &Sandbox, script: &str) -> (Owned, String) {
    let log = sandbox.write(&format!("{script}.log"), "");
    let mut command =
        std::process::Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("scripts").join(script));
    command.env_clear().envs(sandbox.variables()).env("BACKTRAIL", super::run::BINARY);
    command.args(["--port", &parts::free_port().to_string()]).stdout(std::fs::File::create(&log).unwrap());
    let server = Owned(command.spawn().unwrap());
    let said =
        || Some(std::fs::read_to_string(&log).ok()?.strip_prefix("Serving at ")?.strip_suffix('\n')?.into());
    (server, parts::eventually(script, said))
}
