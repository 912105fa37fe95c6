//! `linux_run_command`.

use anyhow::{Result, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::exec::Command;
use crate::protocol::tool::Class;
use crate::protocol::wire::Status;
use crate::tools::commands::{self, writes};
use crate::tools::{Context, Effect, Output, Tool};

const DEFAULT_SECONDS: u64 = 120;
const SHOWN_BYTES: usize = 32 * 1024;
/// bash's keywords, and its built-ins but for `true` and `false`, which no program stands in for exactly.
const SHELL_WORDS: &str = ". : alias bg bind break builtin caller case cd command compgen complete compopt continue \
    coproc declare dirs disown do done echo elif else enable esac eval exec exit export fc fg fi for function \
    getopts hash help history if in jobs kill let local logout mapfile popd printf pushd pwd read readarray \
    readonly return select set shift shopt source suspend test then time times trap type typeset ulimit umask \
    unalias unset until wait while";

/// Run a shell command on the target and wait for it.
#[derive(Deserialize, JsonSchema)]
pub struct RunCommand {
    command: String,
    cwd: Option<String>,
    /// In seconds; 120 by default.
    timeout: Option<f64>,
    #[serde(default)]
    sudo: bool,
}

/// The words that run `script` in bash, which people and models write for, or else in `sh`.
pub(super) async fn in_best_shell<'a>(script: &'a str, context: &Context) -> Result<Vec<&'a str>> {
    ensure!(!script.trim().is_empty(), "`command` is empty.");
    if !context.executor().account(&context.scope).await?.has_bash {
        return Ok(vec!["sh", "-c", "--", script]);
    }
    // Debian's bash would read .bashrc again whenever it finds itself under sshd.
    Ok(plain_words(script).unwrap_or_else(|| vec!["bash", "--norc", "-c", "--", script]))
}

/// Starting bash is half the cost of a short command, so, as in make, one with no shell syntax goes without.
fn plain_words(script: &str) -> Option<Vec<&str>> {
    let words: Vec<_> = script.split(' ').filter(|word| !word.is_empty()).collect();
    let program = *words.first()?;
    let is_plain = script.bytes().all(|byte| byte.is_ascii_alphanumeric() || b" _-+./:,@%=".contains(&byte))
        && !program.contains(['=', '%'])
        && !program.starts_with('-')
        && !SHELL_WORDS.split_whitespace().any(|word| word == program);
    is_plain.then_some(words)
}

pub(super) fn in_folder(command: Command, cwd: Option<&str>) -> Command {
    match cwd.filter(|cwd| !cwd.is_empty()) {
        Some(cwd) => command.cwd(cwd),
        None => command,
    }
}

impl RunCommand {
    async fn command(&self, context: &Context) -> Result<Command> {
        let command = Command::program(in_best_shell(&self.command, context).await?).shown_as(&self.command);
        let timeout = commands::seconds(self.timeout, DEFAULT_SECONDS)?;
        Ok(in_folder(command, self.cwd.as_deref()).sudo(self.sudo).timeout(timeout).max_output(SHOWN_BYTES))
    }
}

impl Tool for RunCommand {
    const NAME: &'static str = "linux_run_command";
    const CLASS: Class = Class::Write;

    async fn effect(&self, context: &Context) -> Result<Option<Effect>> {
        Ok(Some(writes(self.command(context).await?, Vec::new())))
    }

    async fn run(self, context: &Context) -> Result<Output> {
        let output = context.execute(self.command(context).await?).await?;
        let verdict = match &output.status {
            Status::TimedOut => format!(
                "timed out after {} s and was killed. Raise `timeout`, or use linux_run_in_background",
                commands::seconds(self.timeout, DEFAULT_SECONDS)?.as_secs_f64()
            ),
            Status::Lost => "link lost: it may still be running, and was not run again".into(),
            Status::Exited(1) if output.stderr_text().contains("sudo: a terminal is required") => {
                "exit 1. Leave sudo out of the command, and set the argument `sudo` to true".into()
            }
            status => status.to_string(),
        };
        let hint = if output.truncated { commands::paging_hint(&output) } else { String::new() };
        let text = format!("{}{hint}\n[{verdict}]", commands::streams(&output));
        let mut data = json!({
            "exit_code": output.status.code(), "status": output.status.to_string(),
            "stdout": output.stdout_text(), "stderr": output.stderr_text(),
            "duration_ms": output.duration.as_millis() as u64,
            "truncated": output.truncated, "output": commands::handle(&output),
        });
        if !output.truncated && std::str::from_utf8(&output.stdout).is_err() {
            data["stdout_base64"] = BASE64_STANDARD.encode(&output.stdout).into();
        }
        let result = Output::new(text.trim_start_matches('\n'), data)?;
        Ok(if output.success() { result } else { result.failed(verdict) })
    }
}

#[cfg(test)]
mod tests {
    use super::plain_words;
    use crate::parts::require;

    #[test]
    fn whatever_means_something_to_bash_is_left_to_it() {
        require!("bash");
        assert_eq!(
            plain_words(" ls  -l --color=never /tmp"),
            Some(vec!["ls", "-l", "--color=never", "/tmp"])
        );
        let own = std::process::Command::new("bash").args(["-c", "compgen -bk"]).output().unwrap().stdout;
        let own = String::from_utf8(own).unwrap();
        assert!(own.contains("ulimit"));
        let own = own.lines().filter(|word| !matches!(*word, "true" | "false"));
        for script in own.chain(["A=1 ls", "ls ~", "ls *", "ls\nls", "ls #", "ls {a,b}", "ls 'a b'"]) {
            assert_eq!(plain_words(script), None, "{script}");
        }
    }
}
