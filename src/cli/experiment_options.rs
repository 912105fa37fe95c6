//! The options of experiments. Every command has them, since any front may call the tools.

use std::path::PathBuf;

use crate::config::Settings;
use crate::protocol::memory_place::signed_number;

#[derive(clap::Args)]
pub struct ExperimentOptions {
    /// Symbols for a stripped image: an ELF file, or a table from `symbols export` or Ghidra
    #[arg(long, global = true, env = "BACKTRAIL_SYMBOL_FILE", value_name = "FILE")]
    symbol_file: Option<PathBuf>,
    /// Add this to each address of the symbols
    #[arg(long, global = true, env = "BACKTRAIL_BIAS", value_name = "N")]
    #[arg(allow_hyphen_values = true, value_parser = signed_number)]
    bias: Option<u64>,
    /// Decode memory by this JSON struct schema. May be repeated
    #[arg(long, global = true, value_name = "FILE")]
    schema: Vec<PathBuf>,
}

impl ExperimentOptions {
    pub fn apply(&self, settings: &mut Settings) {
        let named = &mut settings.experiments;
        named.symbol_file = self.symbol_file.clone().or(named.symbol_file.take());
        named.bias = self.bias.map_or(named.bias, u64::cast_signed);
        named.schemas.splice(..0, self.schema.iter().cloned());
    }
}
