//! `backtrail completions`, `man` and `config-example`: files for the user to install.

use std::io::Write;

use anyhow::Result;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};

use super::{Exit, output};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  backtrail completions bash > ~/.local/share/bash-completion/completions/backtrail
  backtrail completions fish > ~/.config/fish/completions/backtrail.fish")]
pub struct CompletionsArgs {
    shell: clap_complete::Shell,
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  backtrail man | man -l -")]
pub struct ManArgs {}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  backtrail config-example > ~/.config/backtrail/config.toml")]
pub struct ConfigArgs {}

pub fn completions(args: &CompletionsArgs, mut cli: clap::Command) -> Exit {
    // The generator panics when it cannot write, as to a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut cli, "backtrail", &mut script);
    print(&script)
}

pub fn config_example() -> Exit {
    print(crate::config::EXAMPLE.as_bytes())
}

/// One page for all commands, so that the common options stand once.
pub fn manual(cli: clap::Command) -> Result<Exit> {
    let mut page = Vec::new();
    let man = Man::new(cli.clone());
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    man.render_synopsis_section(&mut page)?;
    man.render_options_section(&mut page)?;
    section("EXAMPLES", "", &cli).to_writer(&mut page)?;
    for command in cli.get_subcommands() {
        describe(command, "backtrail", &mut page)?;
    }
    Ok(print(&page))
}

fn describe(command: &clap::Command, parent: &str, page: &mut Vec<u8>) -> Result<()> {
    let path = format!("{parent} {}", command.get_name());
    let mut own = command.clone().bin_name(&path).disable_help_flag(true).disable_help_subcommand(true);
    let about = command.get_about().map(ToString::to_string).unwrap_or_default();
    section(&path.to_uppercase(), &format!("{about}.\n\n{}\n\n", own.render_usage()), command)
        .to_writer(page)?;
    let mut options = Vec::new();
    Man::new(own).render_options_section(&mut options)?;
    for line in String::from_utf8_lossy(&options).lines().filter(|line| !line.starts_with(".SH")) {
        writeln!(page, "{line}")?;
    }
    command.get_subcommands().try_for_each(|below| describe(below, &path, page))
}

/// The text is followed by the command's examples, and keeps its lines.
fn section(title: &str, text: &str, command: &clap::Command) -> Roff {
    let examples = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    let mut roff = Roff::new();
    roff.control("SH", [title]).control("nf", []);
    for line in format!("{text}{examples}").lines() {
        roff.text([roman(line)]);
    }
    roff.control("fi", []);
    roff
}

fn print(bytes: &[u8]) -> Exit {
    output::line(String::from_utf8_lossy(bytes).trim_end());
    Exit::Success
}
