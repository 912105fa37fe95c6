//! Turns a safetensors model into GGUF, with the bundled script in a Python environment of its own.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::tether::Tethered;
use crate::bus::Scope;
use crate::llm::programs::on_path;

const SCRIPT: &str = include_str!("../../../assets/models/to-gguf.py");
const REQUIREMENTS: &str = include_str!("../../../assets/models/requirements.txt");
const REMEDY: &str = "Converting this model needs Python 3.10 or newer with venv (Debian: python3-venv)";

pub(super) struct Converter {
    folder: PathBuf,
}

impl Converter {
    pub async fn install(folder: &Path, scope: &Scope) -> Result<Self> {
        let stamp = folder.join("requirements.txt");
        if std::fs::read_to_string(&stamp).ok().as_deref() != Some(REQUIREMENTS) {
            let _progress = scope.progress("Installing the model converter");
            let python = on_path("python3").context(REMEDY)?;
            Tethered::run(Tethered::command(&python).args(["-m", "venv", "--clear"]).arg(folder))
                .await
                .context(REMEDY)?;
            let mut pip = Tethered::command(&folder.join("bin/python"));
            pip.args(["-m", "pip", "install", "--quiet", "--no-compile"]).args(REQUIREMENTS.lines());
            Tethered::run(&mut pip).await.context("pip could not install the converter's packages")?;
            std::fs::write(stamp, REQUIREMENTS)?;
        }
        std::fs::write(folder.join("to-gguf.py"), SCRIPT)?;
        Ok(Self { folder: folder.into() })
    }

    pub async fn convert(&self, name: &str, source: &Path, to: &Path, scope: &Scope) -> Result<()> {
        let _progress = scope.progress(format!("Converting {name} to GGUF"));
        let partial = to.with_added_extension("part");
        let mut python = Tethered::command(&self.folder.join("bin/python"));
        python.arg(self.folder.join("to-gguf.py")).arg(source).arg(name).arg(&partial);
        Tethered::run(&mut python).await.with_context(|| format!("{name} could not be converted"))?;
        Ok(std::fs::rename(partial, to)?)
    }
}
