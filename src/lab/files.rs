//! Reads the files on this machine that describe an image.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::firmware::image::Image;
use super::firmware::schema::{self, Schema};
use super::firmware::symbols::Symbols;
use super::firmware::symbols_text;
use crate::gdb::Architecture;

const MAX_IMAGE_BYTES: u64 = 1 << 30;
const MAX_TABLE_BYTES: usize = 64 << 20;

pub fn read(path: &Path) -> Result<Vec<u8>> {
    read_up_to(path, MAX_IMAGE_BYTES)
}

fn read_up_to(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let read = || {
        let about = std::fs::metadata(path)?;
        // A pipe or a device may never end.
        ensure!(about.is_file(), "it is not a regular file");
        ensure!(about.len() <= limit, "it is over the limit of {} MiB", limit >> 20);
        let mut bytes = Vec::new();
        std::fs::File::open(path)?.take(limit).read_to_end(&mut bytes)?;
        Ok(bytes)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// From an ELF file, or from a table.
pub fn symbols(path: &Path) -> Result<Symbols> {
    let bytes = read(path)?;
    let parse = || match Architecture::of(&bytes) {
        Some(_) => Ok(Image::parse(&bytes)?.symbols),
        None => {
            ensure!(
                bytes.len() <= MAX_TABLE_BYTES,
                "it is no ELF file, and over the limit of 64 MiB for a table"
            );
            symbols_text::parse(&bytes)
        }
    };
    let symbols = parse().with_context(|| format!("cannot read the symbols of {}", path.display()))?;
    ensure!(
        !symbols.all().is_empty(),
        "{} has no symbols. Give the unstripped ELF file, or a table from Ghidra.",
        path.display()
    );
    Ok(symbols)
}

pub fn schema(path: &Path) -> Result<Schema> {
    let bytes = read_up_to(path, schema::MAX_BYTES as u64)?;
    Schema::parse(&bytes).with_context(|| format!("cannot use the schema {}", path.display()))
}
