//! A Python environment of backtrail's own, for converting a model and for getting llama.cpp's source.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tokio::process::Command;

use super::tether::Tethered;
use crate::llm::programs::on_path;

const REMEDY: &str = "This needs Python 3.10 or newer with venv (Debian: python3-venv)";

pub(super) struct Python {
    folder: PathBuf,
}

impl Python {
    /// One that is already there.
    pub fn at(folder: &Path) -> Self {
        Self { folder: folder.into() }
    }

    /// A new one, in place of whatever `folder` holds.
    pub async fn create(folder: &Path) -> Result<Self> {
        let python = on_path("python3").context(REMEDY)?;
        Tethered::run(Tethered::command(&python).args(["-m", "venv", "--clear"]).arg(folder))
            .await
            .context(REMEDY)?;
        Ok(Self::at(folder))
    }

    pub fn program(&self, name: &str) -> PathBuf {
        self.folder.join("bin").join(name)
    }

    pub fn command(&self) -> Command {
        Tethered::command(&self.program("python"))
    }

    pub fn pip(&self, verb: &str) -> Command {
        let mut pip = self.command();
        pip.args(["-m", "pip", verb, "--quiet"]);
        pip
    }
}
