//! `backtrail analyze` and `backtrail compare`.

use std::path::PathBuf;

use anyhow::Result;

use super::{Exit, output, recordings};
use crate::config::Settings;
use crate::lab::files;
use crate::reports::{self, Analysis};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  backtrail analyze last")]
pub struct AnalyzeArgs {
    /// A recording's folder or name, `last`, or a pack
    #[arg(value_name = "RECORDING")]
    recording: PathBuf,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
#[command(
    after_help = "The exit status is 1 when they differ.\n\nExample:\n  backtrail compare before after"
)]
pub struct CompareArgs {
    /// A recording's folder or name, `last`, or a pack
    a: PathBuf,
    b: PathBuf,
    /// Compare only these functions and variables
    #[arg(long, value_delimiter = ',', value_name = "NAMES")]
    symbols: Vec<String>,
    /// Print the differences as JSON
    #[arg(long)]
    json: bool,
}

pub fn analyze(args: &AnalyzeArgs, settings: &Settings) -> Result<Exit> {
    let recording = recordings::open(&args.recording, settings)?;
    let report = Analysis::of(&recording)?;
    let summary = reports::summary(&report);
    if !recording.has_summary() && !recording.is_live() {
        // A killed run left none. The folder may well be read-only.
        let _ = recording.save_summary(&summary.markdown());
    }
    match args.json {
        true => output::json(&report)?,
        false => output::line(&summary.plain()),
    }
    Ok(Exit::Success)
}

pub fn compare(args: &CompareArgs, settings: &Settings) -> Result<Exit> {
    let (a, b) = (recordings::open(&args.a, settings)?, recordings::open(&args.b, settings)?);
    let schemas =
        settings.experiments.schemas.iter().map(|path| files::schema(path)).collect::<Result<Vec<_>>>()?;
    let comparison = reports::compare::compare(&a, &b, &args.symbols, &schemas)?;
    match args.json {
        true => output::json(&comparison)?,
        false => output::line(&comparison.to_string()),
    }
    Ok(Exit::found_if(!comparison.equal))
}
