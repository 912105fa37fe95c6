//! The first page of `--help`: what people come for, and then the commands by their job.

use std::ffi::OsString;

const JOBS: [(&str, &str); 4] = [
    ("A crash", "backtrail \"why does it crash?\" -- ./parser bad.txt"),
    ("A failing test", "backtrail \"why does the test fail?\" -- cargo test"),
    ("A hang", "backtrail \"why does it hang?\" --pid 4242"),
    ("Slowness", "backtrail profile -- ./render scene.obj"),
];
const GROUPS: [(&str, &[&str]); 6] = [
    ("Find a fault", &["triage", "ask", "repl", "demo"]),
    ("Measure speed", &["profile", "flame"]),
    ("Use recordings", &["replay", "resume", "verify", "analyze", "compare", "sessions"]),
    ("Experiment on firmware", &["record", "probe", "symbols", "inject", "run", "bridge"]),
    ("Work with other programs", &["mcp", "tools", "tool", "plugins", "rag"]),
    ("Set up", &["doctor", "model", "config-example", "completions", "man", "help"]),
];
const USAGE: &str =
    "backtrail [OPTIONS] [QUESTION] [-- PROGRAM [ARGS]...]\n       backtrail COMMAND [OPTIONS]";

/// Building the whole tree of commands takes time, so it is done only when the arguments may ask for help.
pub fn arranged_if_asked(cli: clap::Command, arguments: &[OsString]) -> clap::Command {
    let is_asked =
        arguments.iter().take_while(|it| *it != "--").any(|it| it == "-h" || it == "--help" || it == "help");
    if is_asked { arranged(cli) } else { cli }
}

fn arranged(mut cli: clap::Command) -> clap::Command {
    cli.build();
    let (header, literal) = (*cli.get_styles().get_header(), *cli.get_styles().get_literal());
    let mut page = String::from("{about}\n\n");
    for (job, example) in JOBS {
        page += &format!("  {job:16}{literal}{example}{literal:#}\n");
    }
    page += "\n{usage-heading} {usage}\n\n";
    for (title, names) in GROUPS {
        page += &format!("{header}{title}:{header:#}\n");
        for command in names.iter().filter_map(|name| cli.find_subcommand(name)) {
            let (name, about) = (command.get_name(), command.get_about().cloned().unwrap_or_default());
            page += &format!("  {literal}{name:16}{literal:#}{about}\n");
        }
        page += "\n";
    }
    cli.mut_subcommands(|it| it.hide(true))
        .override_usage(USAGE)
        .help_template(page + "{all-args}{after-help}")
}

#[cfg(test)]
mod tests {
    use clap::{CommandFactory, Parser};

    use super::*;
    use crate::cli::args::Cli;

    #[test]
    fn the_jobs_come_first_and_each_command_is_listed_once() {
        let mut cli = arranged(Cli::command());
        let page = cli.render_long_help().to_string();
        for (_, example) in JOBS {
            assert!(page.find(example).unwrap() < page.find("Usage:").unwrap(), "{page}");
            assert!(Cli::try_parse_from(shell_words::split(example).unwrap()).is_ok(), "{example}");
        }
        for name in cli.get_subcommands().map(clap::Command::get_name) {
            assert_eq!(page.matches(&format!("\n  {name} ")).count(), 1, "{name} in {page}");
        }
    }
}
