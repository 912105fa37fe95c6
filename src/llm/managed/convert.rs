//! Turns a safetensors model into GGUF, with the bundled script in a Python environment of its own.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::python::Python;
use super::tether::Tethered;
use crate::bus::Scope;

const SCRIPT: &str = include_str!("../../../assets/models/to-gguf.py");
const REQUIREMENTS: &str = include_str!("../../../assets/models/requirements.txt");

/// How many bits each weight of a chat model keeps.
#[derive(Clone, Copy)]
pub(super) enum Precision {
    /// With AVX2 or NEON it is three times as fast as eight bits. Without them it is slower.
    FourBits,
    EightBits,
}

pub(super) struct Converter {
    folder: PathBuf,
}

impl Converter {
    pub async fn install(folder: &Path, scope: &Scope) -> Result<Self> {
        let stamp = folder.join("requirements.txt");
        if std::fs::read_to_string(&stamp).ok().as_deref() != Some(REQUIREMENTS) {
            let _progress = scope.progress("Installing the model converter");
            let mut pip = Python::create(folder).await?.pip("install");
            pip.arg("--no-compile").args(REQUIREMENTS.lines());
            Tethered::run(&mut pip).await.context("pip could not install the converter's packages")?;
            std::fs::write(stamp, REQUIREMENTS)?;
        }
        std::fs::write(folder.join("to-gguf.py"), SCRIPT)?;
        Ok(Self { folder: folder.into() })
    }

    pub async fn convert(
        &self,
        name: &str,
        source: &Path,
        to: &Path,
        precision: Precision,
        scope: &Scope,
    ) -> Result<()> {
        let _progress = scope.progress(format!("Converting {name} to GGUF"));
        let partial = to.with_added_extension("part");
        let mut python = Python::at(&self.folder).command();
        python.arg(self.folder.join("to-gguf.py")).arg(source).arg(name).arg(&partial);
        python.arg(if let Precision::FourBits = precision { "Q4_0" } else { "Q8_0" });
        Tethered::run(&mut python).await.with_context(|| format!("{name} could not be converted"))?;
        Ok(std::fs::rename(partial, to)?)
    }
}
