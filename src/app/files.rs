//! Reads the small files that the user names.

use std::fs::File;
use std::path::Path;

use anyhow::Result;

use crate::config::toml_file::TomlFile;

pub fn read_toml(path: &Path) -> Result<TomlFile> {
    TomlFile::load(path, File::open(path))
}
