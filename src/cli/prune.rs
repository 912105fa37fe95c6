//! `backtrail sessions delete`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use indicatif::HumanBytes;
use jiff::Timestamp;

use super::{output, recordings};
use crate::config::Settings;
use crate::journal::Recording;
use crate::reports::library::{Library, Session};
use crate::text::plural;

#[derive(clap::Args)]
#[command(arg_required_else_help = true)]
#[command(
    after_help = "Pruning lists what it would delete, and asks; --yes agrees. It spares a run that goes on, and \
                        every folder that --session-dir named.\n\nExample:\n  backtrail sessions delete --older-than 30d"
)]
pub struct DeleteArgs {
    /// Folders or names
    #[arg(value_name = "RECORDING", conflicts_with_all = ["older_than", "max_size"])]
    #[arg(required_unless_present_any = ["older_than", "max_size"])]
    recordings: Vec<PathBuf>,
    /// Prune those last written longer ago than this, such as 12h, 30d or 8w
    #[arg(long, value_name = "AGE", value_parser = seconds)]
    older_than: Option<u64>,
    /// Prune the oldest until the rest fit in this, such as 500M or 2G
    #[arg(long, value_name = "SIZE", value_parser = bytes)]
    max_size: Option<u64>,
    /// Only list them
    #[arg(long)]
    dry_run: bool,
}

fn seconds(text: &str) -> Result<u64, &'static str> {
    const DAY: u64 = 86_400;
    let units = [("s", 1), ("min", 60), ("h", 3600), ("d", DAY), ("day", DAY), ("days", DAY), ("w", 7 * DAY)];
    amount(text, &units).ok_or("give a number and one of s, min, h, d and w, such as 30d")
}

fn bytes(text: &str) -> Result<u64, &'static str> {
    let text = text.to_lowercase();
    let units = [("", 1), ("k", 1 << 10), ("m", 1 << 20), ("g", 1 << 30), ("t", 1 << 40)];
    amount(text.trim_end_matches(['b', 'i']), &units).ok_or("give a size such as 500M or 2G")
}

fn amount(text: &str, units: &[(&str, u64)]) -> Option<u64> {
    let (number, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let (_, factor) = units.iter().find(|(name, _)| name.eq_ignore_ascii_case(unit.trim()))?;
    Some((number.parse::<f64>().ok()? * *factor as f64) as u64)
}

pub async fn run(args: &DeleteArgs, settings: &Settings) -> Result<()> {
    let library = Library::new(&settings.dirs);
    let is_pruning = args.recordings.is_empty();
    let doomed: Vec<Recording> = match is_pruning {
        true => prunable(args, &library),
        false => args.recordings.iter().map(|name| library.open(name)).collect::<Result<_>>()?,
    };
    ensure!(!doomed.iter().any(Recording::is_temporary), "A pack is a plain file: remove it with rm.");
    doomed.iter().for_each(|it| {
        output::line(&format!("{:>10}  {}", HumanBytes(it.bytes()).to_string(), it.dir().display()))
    });
    let bytes = HumanBytes(doomed.iter().map(Recording::bytes).sum());
    let what = format!("{} ({bytes})", plural(doomed.len() as u64, "recording"));
    if args.dry_run || doomed.is_empty() {
        output::warn(&format!("{what} would be deleted."));
        return Ok(());
    }
    if is_pruning {
        recordings::consent(&format!("Delete {what}?"), settings).await?;
    }
    doomed.into_iter().try_for_each(|recording| library.delete(recording))?;
    output::warn(&format!("deleted {what}."));
    Ok(())
}

fn prunable(args: &DeleteArgs, library: &Library) -> Vec<Recording> {
    let open = |session: Session| Recording::open(&session.dir).ok();
    let mut kept: Vec<_> =
        library.list().into_iter().filter(|it| library.keeps(&it.dir)).filter_map(open).collect();
    kept.sort_by_cached_key(|recording| std::cmp::Reverse(recording.last_written()));
    let mut total = 0;
    kept.retain(|recording| {
        total += recording.bytes();
        let age = recording.last_written().map_or(0, |it| Timestamp::now().as_second() - it.as_second());
        let is_old = args.older_than.is_some_and(|limit| u64::try_from(age).is_ok_and(|age| age >= limit));
        (is_old || args.max_size.is_some_and(|limit| total > limit)) && !recording.is_live()
    });
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_age_needs_a_unit_that_cannot_be_misread() {
        assert_eq!(seconds("1.5d"), Ok(129_600));
        assert!(["30", "3m", "-1d", "d"].iter().all(|text| seconds(text).is_err()));
        assert_eq!([bytes("2G"), bytes("500 MiB"), bytes("10")], [Ok(2 << 30), Ok(500 << 20), Ok(10)]);
    }
}
