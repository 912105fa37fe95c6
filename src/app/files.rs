//! Reads the small files that the user names.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result};

use crate::config::toml_file;

/// Reads one byte past the limit, so that a huge file is refused without being loaded.
pub fn read_toml(path: &Path) -> Result<toml_file::TomlFile> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(toml_file::MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {}", path.display()))?;
    Ok(toml_file::TomlFile::new(path.display().to_string(), &bytes))
}
