//! `backtrail symbols`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::cli::{Exit, output};
use crate::config::Settings;
use crate::lab::files;
use crate::lab::firmware::symbols::{Pair, Symbols};
use crate::overwrite::FileKind;
use crate::protocol::memory_place::MemoryPlace;
use crate::text;

#[derive(clap::Subcommand)]
#[command(
    after_help = "SYMBOLS is an ELF file, or a table from `symbols export`, Ghidra or nm. --bias is added to each address.

Example:
  backtrail symbols export fw.elf --out fw.tsv"
)]
pub enum Command {
    /// Write the symbols as TSV: address, name, kind and size
    #[command(after_help = "Example:\n  backtrail symbols export ghidra.tsv --bias 0x80000000 --out fw.tsv")]
    Export {
        symbols: PathBuf,
        /// In place of stdout
        #[arg(long, short, visible_alias = "output", value_name = "FILE")]
        out: Option<PathBuf>,
        /// Write JSON
        #[arg(long)]
        json: bool,
    },
    /// Give the address of each name, and the name of each address
    #[command(
        after_help = "The exit status is 1 when one is not found.\n\nExample:\n  backtrail symbols resolve fw.tsv dispatch ctrl+0x10 0x80000274"
    )]
    Resolve {
        symbols: PathBuf,
        #[arg(value_name = "PLACE", required = true)]
        places: Vec<String>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// List the symbols that were removed, added, resized or moved. --bias is added to B's
    #[command(
        after_help = "The exit status is 1 when they differ.\n\nExample:\n  backtrail symbols diff v1.elf v2.elf"
    )]
    Diff {
        a: PathBuf,
        b: PathBuf,
        /// Also list each symbol that has only moved
        #[arg(long)]
        moved: bool,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

pub fn run(command: Command, settings: &Settings) -> Result<Exit> {
    let bias = settings.experiments.bias.cast_unsigned();
    match command {
        Command::Export { symbols, out, json } => {
            if let Some(out) = &out {
                output::spare(&symbols, "symbol file", out)?;
                FileKind::Symbols.check(out, settings.force)?;
            }
            export(&read(&symbols, bias)?, out, json)
        }
        Command::Resolve { symbols, places, json } => resolve(&read(&symbols, bias)?, &places, json),
        Command::Diff { a, b, moved, json } => diff(&read(&a, 0)?, &read(&b, bias)?, moved, json),
    }
}

fn read(path: &Path, bias: u64) -> Result<Symbols> {
    Ok(files::symbols(path)?.biased(bias))
}

fn export(symbols: &Symbols, out: Option<PathBuf>, as_json: bool) -> Result<Exit> {
    let text = if as_json { serde_json::to_string_pretty(symbols.all())? + "\n" } else { symbols.tsv() };
    match out {
        Some(path) => {
            std::fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?
        }
        None => output::line(text.trim_end()),
    }
    Ok(Exit::Success)
}

fn resolve(symbols: &Symbols, places: &[String], as_json: bool) -> Result<Exit> {
    let mut rows: Vec<(Value, String)> = Vec::new();
    for text in places {
        let place: MemoryPlace = text.parse().map_err(anyhow::Error::msg)?;
        let found = match &place.symbol {
            Some(name) => {
                symbols.named(name).map(|symbol| (symbol, symbol.address.wrapping_add(place.offset)))
            }
            None => symbols.holding(place.offset).map(|symbol| (symbol, place.offset)),
        };
        rows.push(match found {
            Some((symbol, address)) => {
                let name = MemoryPlace { symbol: Some(symbol.name.clone()), offset: address.wrapping_sub(symbol.address) };
                let row = json!({"query": text, "found": true, "address": address, "name": name.to_string(), "symbol": symbol});
                (row, format!("{address:#x}\t{name}"))
            }
            None => {
                let hint = match place.symbol {
 Some(name) => text::did_you_mean(&name, symbols.names()),
 None if text.contains(['x', 'X']) => String::new(),
 None => " An address in hex needs 0x before it.".into(),
};
                (json!({"query": text, "found": false}), format!("?\t{text} is not among the symbols.{hint}"))
            }
        });
    }
    let (rows, lines): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
    match as_json {
        true => output::json(&rows)?,
        false => output::line(&lines.join("\n")),
    }
    Ok(Exit::found_if(rows.iter().any(|row| row["found"] == false)))
}

fn diff(a: &Symbols, b: &Symbols, lists_moved: bool, as_json: bool) -> Result<Exit> {
    let diff = a.diff(b);
    let counts = [diff.removed.len(), diff.added.len(), diff.resized.len(), diff.moved.len()];
    if as_json {
        output::json(&diff)?;
    } else {
        for (word, symbols) in [("removed", &diff.removed), ("added", &diff.added)] {
            symbols.iter().for_each(|it| {
                output::line(&format!("{word:8} {} ({}, {} bytes)", it.name, it.kind, it.size))
            });
        }
        for Pair { a, b } in &diff.resized {
            output::line(&format!("resized  {} ({}, {} → {} bytes)", a.name, a.kind, a.size, b.size));
        }
        for Pair { a, b } in diff.moved.iter().filter(|_| lists_moved) {
            output::line(&format!("moved    {} ({:#x} → {:#x})", a.name, a.address, b.address));
        }
        let [removed, added, resized, moved] = counts;
        output::line(&format!(
            "{removed} removed, {added} added, {resized} resized, {moved} moved, {} unchanged.",
            diff.unchanged
        ));
    }
    Ok(Exit::found_if(counts != [0; 4]))
}
