//! Writes a profile to files on this machine.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result};
use image::codecs::png::PngEncoder;

use crate::profile::picture::{heatmap, svg};
use crate::profile::table::Row;
use crate::profile::tree::CallTree;
use crate::profile::{Profile, folded};

pub fn png(profile: &Profile, rows: &[Row], title: &str, limit: usize, to: &Path) -> Result<()> {
    let picture = heatmap::render(profile, rows, title, limit, heatmap::DEFAULT_SIZE);
    write(to, |out| Ok(picture.write_with_encoder(PngEncoder::new(out))?))
}

pub fn svg(profile: &Profile, tree: &CallTree, title: &str, to: &Path) -> Result<()> {
    write(to, |out| Ok(out.write_all(svg::render(profile, tree, title).as_bytes())?))
}

pub fn folded(profile: &Profile, to: &Path) -> Result<()> {
    write(to, |out| Ok(folded::write(profile, out)?))
}

/// `-` is standard output.
fn write(to: &Path, fill: impl FnOnce(&mut BufWriter<Box<dyn Write>>) -> Result<()>) -> Result<()> {
    let attempt = || {
        let sink: Box<dyn Write> = match to.parent() {
            _ if to == Path::new("-") => Box::new(std::io::stdout().lock()),
            Some(folder) => Box::new(std::fs::create_dir_all(folder).and_then(|()| File::create(to))?),
            None => Box::new(File::create(to)?),
        };
        let mut out = BufWriter::with_capacity(1 << 16, sink);
        fill(&mut out)?;
        anyhow::Ok(out.flush()?)
    };
    let is_closed_pipe = |error: &anyhow::Error| {
        error.downcast_ref::<std::io::Error>().is_some_and(|it| it.kind() == std::io::ErrorKind::BrokenPipe)
    };
    match attempt() {
        Err(error) if is_closed_pipe(&error) => Ok(()),
        outcome => outcome.with_context(|| format!("cannot write {}", to.display())),
    }
}
