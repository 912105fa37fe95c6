//! The list of commands.

use super::options::Options;

/// A terminal IDE in which you and a model debug a C, C++ or Rust program with the same gdb.
#[derive(clap::Parser)]
#[command(name = "backtrail", version, max_term_width = 110, after_help = EXAMPLES)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Subcommand>,
    #[command(flatten)]
    pub ide: super::ide::IdeArgs,
    #[command(flatten)]
    pub options: Options,
}

const EXAMPLES: &str = "More examples:
  backtrail demo
  backtrail triage --origin -- ./parser bad.txt
  backtrail -- ./server --port 9000
  backtrail \"why does it crash?\" --target pi@board -- /opt/app/bin/app";

#[derive(clap::Subcommand)]
pub enum Subcommand {
    /// Record where a program spends its time, and show it
    Profile(super::profile::ProfileArgs),
    /// Open or export a profile: perf.data, `perf script` text or folded stacks
    Flame(super::flame::FlameArgs),
    /// Open the IDE on a bundled crash, and ask why
    Demo(super::demo::DemoArgs),
    /// Ask one question: the answer goes to stdout, the work to stderr
    Ask(super::ask::AskArgs),
    /// Type questions, gdb commands and tool calls, a line at a time
    Repl(super::repl::ReplArgs),
    /// Diagnose a crash, a hang or a failing test, with no model
    Triage(super::triage::Args),
    /// Watch a recording or a shared run, and move through it
    Replay(super::replay::ReplayArgs),
    /// Go on with a recorded investigation
    Resume(super::resume::ResumeArgs),
    /// List, search, export, pack and delete recordings
    #[command(subcommand)]
    Sessions(super::sessions::Command),
    /// Report a recording's question, answer, findings and gaps
    Analyze(super::reports::AnalyzeArgs),
    /// Show how two recordings differ
    Compare(super::reports::CompareArgs),
    /// Run the checks of a recording's findings again
    Verify(super::verify::VerifyArgs),
    /// Record the hits of hooks and snapshots of memory, on firmware or a program
    Record(super::lab::record::Args),
    /// Show an image's architecture, sections and symbols, and what its start-up reaches
    Probe(super::lab::probe::Args),
    /// Export, look up and compare symbols
    #[command(subcommand)]
    Symbols(super::lab::symbols::Command),
    /// Load a service into firmware, and call it directly and through the mailbox
    Inject(super::lab::inject::Args),
    /// Serve a target to a decompiler, as JSON lines on loopback
    Bridge(super::lab::bridge::Args),
    /// Run a script against a live, recorded target
    Run(super::lab::script::Args),
    /// List the plugins and their tools
    Plugins(super::plugins::Args),
    /// Check the host, the target and the model
    Doctor(super::doctor::DoctorArgs),
    /// List the tools
    Tools(super::tool::ListArgs),
    /// Call one tool and print its result as JSON
    Tool(super::tool::CallArgs),
    /// Build and search the store of docs, source and logs
    Rag(super::rag::Args),
    /// Download or serve a local model
    #[command(subcommand)]
    Model(super::model::Command),
    /// Serve the tools to an MCP client
    Mcp(super::mcp::McpArgs),
    /// Print the completions for a shell
    Completions(super::generate::CompletionsArgs),
    /// Print the manual page
    Man(super::generate::ManArgs),
    /// Print a config file with every setting
    ConfigExample(super::generate::ConfigArgs),
}

#[cfg(test)]
mod tests {
    use clap::{CommandFactory, Parser};

    use super::*;

    fn commands(command: &clap::Command, path: &str) -> Vec<(String, String)> {
        let examples = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        let below =
            command.get_subcommands().flat_map(|it| commands(it, &format!("{path} {}", it.get_name())));
        below.chain([(path.into(), examples)]).collect()
    }

    /// What is wrong with each line of `text` that runs backtrail.
    fn mistakes(text: &str) -> Vec<String> {
        let check = |example: &str| {
            let words = shell_words::split(example).unwrap();
            let words = words.into_iter().take_while(|word| !word.starts_with(['>', '<', '|', '&']));
            Cli::try_parse_from(words).err().map(|error| format!("{example}: {error}"))
        };
        let text = text.replace("\\\n", " ");
        text.lines().map(str::trim).filter(|line| line.starts_with("backtrail ")).filter_map(check).collect()
    }

    #[test]
    fn every_command_in_the_docs_parses() {
        assert_eq!(mistakes("backtrail ask --nope").len(), 1);
        let root = env!("CARGO_MANIFEST_DIR");
        let pages = glob::glob(&format!("{root}/docs/*.md")).unwrap().flatten();
        for page in pages.chain([format!("{root}/README.md").into()]) {
            let text = std::fs::read_to_string(&page).unwrap();
            for block in text.split("```").filter_map(|part| part.strip_prefix("sh\n")) {
                assert_eq!(mistakes(block), [""; 0], "in {}", page.display());
            }
        }
    }

    #[test]
    fn every_help_has_an_example_and_every_example_parses() {
        let mut problems = Vec::new();
        for (path, examples) in commands(&Cli::command(), "backtrail") {
            if !examples.contains(&path) {
                problems.push(format!("`{path}` has no example"));
            }
            problems.extend(mistakes(&examples));
        }
        assert!(problems.is_empty(), "{}", problems.join("\n"));
    }
}
