//! `backtrail probe`.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use serde_json::json;

use super::{conduct, seconds};
use crate::cli::{Exit, output};
use crate::config::Settings;
use crate::gdb::Architecture;
use crate::lab::firmware::image::{Image, Section};
use crate::lab::firmware::raw;
use crate::lab::firmware::symbols::{Kind, Symbol, Symbols};
use crate::lab::{Tools, files};
use crate::protocol::memory_place::number;
use crate::protocol::subject::Subject;
use crate::reports::simulator_note;
use crate::text::plural;

const SHOWN_SYMBOLS: usize = 60;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  backtrail probe fw.elf --record
  backtrail probe fw.bin --load-address 0x80000000 --symbol-file ghidra.tsv --record")]
pub struct Args {
    /// An ELF file, or a raw image
    image: PathBuf,
    /// Where a raw image is loaded, and begins to run
    #[arg(long, visible_alias = "base", alias = "load-addr", value_name = "ADDRESS", value_parser = number)]
    load_address: Option<u64>,
    /// The architecture of a raw image
    #[arg(long, value_name = "NAME", default_value = "riscv64", value_parser = Architecture::named)]
    arch: Architecture,
    /// Run it, and list the functions that its start-up reaches
    #[arg(long)]
    record: bool,
    /// How long it runs
    #[arg(long, value_name = "S", default_value = "2", value_parser = seconds, requires = "record")]
    duration: f64,
    /// Print everything as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Probed<'a> {
    image: &'a PathBuf,
    format: &'static str,
    architecture: String,
    endian: &'static str,
    entry: u64,
    has_debug_info: bool,
    sections: &'a [Section],
    /// `image`, `symbol file` or `calls in the code`.
    symbols_from: &'static str,
    symbols: &'a [Symbol],
    #[serde(flatten)]
    start_up: Option<StartUp>,
}

#[derive(Serialize)]
struct StartUp {
    /// In the order of their first calls.
    reached: Vec<String>,
    not_reached: Vec<String>,
    ended: String,
    simulator: Option<&'static str>,
    session: PathBuf,
}

pub async fn run(args: Args, settings: Settings) -> Result<Exit> {
    let (bytes, name) = (files::read(&args.image)?, args.image.display());
    let is_raw = Architecture::of(&bytes).is_none();
    let wrapped = match (is_raw, args.load_address) {
        (true, Some(address)) => {
            Some(raw::as_elf(&bytes, address, args.arch).with_context(|| format!("cannot load {name}"))?)
        }
        (true, None) => bail!(
            "{name} is not an ELF file. For a raw image, say where it is loaded: --load-address 0x80000000."
        ),
        (false, Some(_)) => {
            bail!("{name} is an ELF file, which says where it is loaded. Leave --load-address out.")
        }
        (false, None) => None,
    };
    let image =
        Image::parse(wrapped.as_ref().unwrap_or(&bytes)).with_context(|| format!("cannot read {name}"))?;
    let (symbols, symbols_from) = match &settings.experiments.symbol_file {
        Some(path) => {
            (files::symbols(path)?.biased(settings.experiments.bias.cast_unsigned()), "symbol file")
        }
        None if is_raw && args.arch.is_riscv() => {
            (raw::called_functions(&bytes, image.entry), "calls in the code")
        }
        None => (image.symbols.clone(), "image"),
    };
    let mut start_up = None;
    if args.record {
        ensure!(
            !image.is_hosted,
            "{name} is a Linux program. Follow its functions with `backtrail record --hook NAME -- {name}`."
        );
        let folder = tempfile::tempdir()?;
        let mut path = args.image.clone();
        if let Some(elf) = &wrapped {
            path = folder.path().join(args.image.file_name().unwrap_or_default()).with_added_extension("elf");
            std::fs::write(&path, elf)?;
        }
        start_up = Some(Box::pin(record(path, &functions(&symbols, &image), args.duration, settings)).await?);
    }
    let probed = Probed {
        image: &args.image,
        format: if is_raw { "raw" } else { "ELF" },
        architecture: image.architecture.name(),
        endian: if image.architecture.is_big_endian { "big" } else { "little" },
        entry: image.entry,
        has_debug_info: image.has_debug_info,
        sections: &image.sections,
        symbols_from,
        symbols: symbols.all(),
        start_up,
    };
    match args.json {
        true => output::json(&probed)?,
        false => output::line(&probed.lines().join("\n")),
    }
    Ok(Exit::Success)
}

/// In a table without kinds, each label in the code may be one.
fn functions(symbols: &Symbols, image: &Image) -> Vec<Symbol> {
    let has_kinds = symbols.all().iter().any(|symbol| symbol.kind == Kind::Function);
    let holds = |section: &Section, address: u64| {
        address.checked_sub(section.address).is_some_and(|into| into < section.size)
    };
    let is_code = |address| {
        image.sections.iter().any(|section| section.access.ends_with('x') && holds(section, address))
    };
    let is_function = |symbol: &&Symbol| match has_kinds {
        true => symbol.kind == Kind::Function,
        false => symbol.kind == Kind::Label && is_code(symbol.address),
    };
    let mut functions: Vec<_> = symbols.all().iter().filter(is_function).cloned().collect();
    functions.dedup_by_key(|symbol| symbol.address);
    functions
}

async fn record(elf: PathBuf, functions: &[Symbol], duration: f64, settings: Settings) -> Result<StartUp> {
    ensure!(
        !functions.is_empty(),
        "The image names no function to look out for. Give its symbols with --symbol-file, and check --bias."
    );
    let subject = Subject::Kernel { program: elf.to_string_lossy().into(), is_reversible: false };
    let conducted = conduct("probe", Some(subject), settings, async |experiment| {
        let bench = experiment.bench().await?;
        let _progress = experiment.scope.progress("Recording the start-up");
        bench.hook_first_calls(functions, &experiment.scope).await?;
        let ran = experiment.call("run", json!({ "duration": duration })).await?;
        Ok(StartUp {
            reached: bench.hits(0, usize::MAX).0.into_iter().map(|hit| hit.name).collect(),
            not_reached: bench
                .counts()
                .into_iter()
                .filter(|(.., count)| *count == 0)
                .map(|(_, name, _)| name)
                .collect(),
            ended: ran["summary"].as_str().unwrap_or_default().into(),
            simulator: Some("QEMU"),
            session: experiment.app.dir.clone(),
        })
    });
    Ok(conducted.await?.0)
}

impl Probed<'_> {
    fn lines(&self) -> Vec<String> {
        let Self { format, architecture, endian, entry, .. } = self;
        let debug_info = if self.has_debug_info { "with" } else { "without" };
        let mut lines = vec![
            format!(
                "{}: {format}, {architecture}, {endian}-endian, entry {entry:#x}, {debug_info} debug info",
                self.image.display()
            ),
            "\nSections".into(),
        ];
        lines.extend(
            self.sections
                .iter()
                .map(|it| format!("  {:#010x} {:>9}  {}  {}", it.address, it.size, it.access, it.name)),
        );
        let count = |kind| self.symbols.iter().filter(|symbol| symbol.kind == kind).count() as u64;
        lines.push(match self.symbols {
            [] => "\nNo symbols. Give them with --symbol-file.".into(),
            _ => format!(
                "\nSymbols, from the {}: {}, {}",
                self.symbols_from,
                plural(count(Kind::Function), "function"),
                plural(count(Kind::Data), "variable")
            ),
        });
        let shown = self.symbols.iter().take(SHOWN_SYMBOLS);
        lines.extend(
            shown.map(|it| format!("  {:#010x} {:>9}  {:8}  {}", it.address, it.size, it.kind, it.name)),
        );
        if self.symbols.len() > SHOWN_SYMBOLS {
            lines.push(format!("  … and {} more, which --json lists", self.symbols.len() - SHOWN_SYMBOLS));
        }
        if let Some(StartUp { reached, not_reached, ended, simulator, session }) = &self.start_up {
            for (title, names) in [("Reached, in order", reached), ("Not reached", not_reached)] {
                lines.push(format!("\n{title}: {}", names.len()));
                lines.extend(names.iter().map(|name| format!("  {name}")));
            }
            lines.push(format!("\n{ended}"));
            lines.extend(simulator.map(simulator_note));
            lines.push(format!("Recorded in {}", session.display()));
        }
        lines
    }
}
