//! `backtrail sessions`.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use indicatif::HumanBytes;

use super::recordings::{self, Size};
use super::reports::{AnalyzeArgs, analyze};
use super::{Exit, cast, output, prune};
use crate::config::Settings;
use crate::journal::{self, Recording};
use crate::overwrite::FileKind;
use crate::reports::library::{Library, Session};
use crate::reports::{Analysis, whole_story};

#[derive(clap::Subcommand)]
#[command(after_help = "Examples:
  backtrail sessions search double free
  backtrail sessions export last -o report.html
  backtrail sessions pack last -o crash.backtrail
  backtrail sessions delete --older-than 30d")]
pub enum Command {
    /// List the recordings, newest first
    #[command(after_help = "Example:\n  backtrail sessions list --json")]
    List(Listing),
    /// List those with all of these words in a question, answer, finding or note
    #[command(after_help = "Example:\n  backtrail sessions search double free")]
    Search {
        #[arg(required = true)]
        words: Vec<String>,
        #[command(flatten)]
        listing: Listing,
    },
    /// Print a recording's report
    #[command(after_help = "Example:\n  backtrail sessions show last")]
    Show(AnalyzeArgs),
    /// Write a recording as Markdown, one HTML page or an asciicast
    #[command(after_help = "Example:\n  backtrail sessions export last -o report.html")]
    Export(ExportArgs),
    /// Put a recording in one file, with a manifest of SHA-256 hashes
    #[command(after_help = "Example:\n  backtrail sessions pack last -o crash.backtrail")]
    Pack {
        /// A recording's folder or name, or `last`
        recording: PathBuf,
        /// NAME.backtrail by default
        #[arg(long, short, alias = "out", value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Delete recordings by name, or prune them by age or size
    Delete(prune::DeleteArgs),
}

#[derive(clap::Args)]
pub struct Listing {
    /// Print them as JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct ExportArgs {
    /// A recording's folder or name, `last`, or a pack
    recording: PathBuf,
    /// By default it follows from the file's ending, or is Markdown
    #[arg(long, short)]
    format: Option<Format>,
    /// In place of stdout
    #[arg(long, short, alias = "out", value_name = "FILE")]
    output: Option<PathBuf>,
    /// The size of an asciicast
    #[arg(long, value_name = "COLSxROWS", default_value = "120x36")]
    screen: Size,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    #[value(alias = "md")]
    Markdown,
    #[value(alias = "htm")]
    Html,
    #[value(alias = "cast")]
    Asciicast,
}

pub async fn run(command: Command, settings: &Settings) -> Result<Exit> {
    let library = Library::new(&settings.dirs);
    match command {
        Command::List(listing) => list(&library.list(), &listing, "There are no recordings yet.")?,
        Command::Search { words, listing } => {
            list(&library.search(&words.join(" ")), &listing, "No recording has all of these words.")?;
        }
        Command::Show(args) => return analyze(&args, settings),
        Command::Export(args) => export(&args, settings)?,
        Command::Pack { recording, output } => pack(&library.open(&recording)?, output, settings)?,
        Command::Delete(args) => prune::run(&args, settings).await?,
    }
    Ok(Exit::Success)
}

fn list(sessions: &[Session], listing: &Listing, if_none: &str) -> Result<()> {
    if listing.json {
        return output::json(&sessions);
    }
    if sessions.is_empty() {
        output::warn(if_none);
    }
    sessions.iter().for_each(|session| output::line(&session.to_string()));
    Ok(())
}

fn export(args: &ExportArgs, settings: &Settings) -> Result<()> {
    let recording = recordings::open(&args.recording, settings)?;
    let ending = args.output.as_ref().and_then(|path| path.extension()?.to_str());
    let by_ending = ending.and_then(|ending| clap::ValueEnum::from_str(ending, true).ok());
    let report = Analysis::of(&recording)?;
    report.damage.iter().for_each(|sentence| output::warn(sentence));
    let text = match args.format.or(by_ending).unwrap_or(Format::Markdown) {
        Format::Markdown => whole_story(&recording, &report)?.markdown(),
        Format::Html => whole_story(&recording, &report)?.html(),
        Format::Asciicast => cast::render(&recording, args.screen, settings)?,
    };
    match args.output.as_ref().filter(|path| *path != "-") {
        Some(path) => {
            check_output(path, FileKind::Export, settings)?;
            journal::save_private(path, text.as_bytes())
                .with_context(|| format!("cannot write {}", path.display()))
        }
        None => {
            crate::app::stdout::write(&text);
            Ok(())
        }
    }
}

fn pack(recording: &Recording, path: Option<PathBuf>, settings: &Settings) -> Result<()> {
    // Not the header's name, which a stranger may have chosen.
    let name = recording.dir().file_name().unwrap_or("recording".as_ref()).to_string_lossy();
    let path = path.unwrap_or_else(|| format!("{name}.backtrail").into());
    check_output(&path, FileKind::Pack, settings)?;
    ensure!(
        settings.force || !is_last_copy(&path, recording, settings),
        "{} is a pack of another recording, which is not on this machine. Name another file, or replace it with --force.",
        path.display()
    );
    Analysis::of(recording)?.damage.iter().for_each(|sentence| output::warn(sentence));
    let sha256 = recording.pack(&path).with_context(|| format!("cannot pack into {}", path.display()))?;
    output::line(&path.to_string_lossy());
    output::warn(&format!(
        "{}, SHA-256 {sha256}. It holds the run's source, values and output.",
        HumanBytes(path.metadata()?.len())
    ));
    Ok(())
}

/// The file is replaced in one step, which must not befall a device or a link.
fn check_output(path: &Path, kind: FileKind, settings: &Settings) -> Result<()> {
    let is_regular = path.symlink_metadata().map_or(true, |about| about.is_file());
    ensure!(is_regular, "{} is no regular file. Name another.", path.display());
    kind.check(path, settings.force)
}

/// Whether `path` is a pack whose events are neither in `new` nor in the library.
fn is_last_copy(path: &Path, new: &Recording, settings: &Settings) -> bool {
    let Ok(old) = Recording::open(path) else { return false };
    let bytes = |it: &Recording| {
        File::open(it.events_path()).map(|file| BufReader::new(file).bytes().map_while(Result::ok))
    };
    let has_all = |it: &Recording| match (bytes(&old), bytes(it)) {
        (Ok(mut old), Ok(mut other)) => old.all(|byte| other.next() == Some(byte)),
        _ => false,
    };
    let mut others = Library::new(&settings.dirs).list().into_iter().flat_map(|it| Recording::open(&it.dir));
    !has_all(new) && !others.any(|it| has_all(&it))
}
