//! How to start a program again as it was started before.

use anyhow::Result;

use crate::bus::Scope;
use crate::exec::quote;
use crate::gdb::{Debugger, Hold};
use crate::protocol::invocation::Invocation;
use crate::protocol::subject::Subject;
use crate::triage::probe::console;

#[derive(Clone)]
pub struct Rerun {
    /// Resolved.
    pub loaded: Invocation,
    /// Shell words, which may hold redirections that the person typed.
    pub words: String,
    /// A file on the target.
    pub stdin: String,
    /// Empty for the usual one.
    pub folder: String,
    /// Each as `NAME=VALUE`.
    pub variables: Vec<String>,
}

impl Rerun {
    /// `None` unless the subject is a program to run.
    pub fn of(subject: &Subject, stdin: Option<&str>) -> Option<Self> {
        let Subject::Program(run) = subject else { return None };
        let words = run.args.iter().map(|arg| quote(arg)).collect::<Vec<_>>().join(" ");
        Some(Self {
            loaded: run.clone(),
            words,
            stdin: stdin.or(run.stdin.as_deref()).unwrap_or("/dev/null").into(),
            folder: run.cwd.clone().unwrap_or_default(),
            variables: Vec::new(),
        })
    }

    /// With what the person may have changed in gdb's console since the program was loaded.
    pub async fn like(gdb: &Debugger, stdin: Option<&str>, scope: &Scope) -> Result<Option<Self>> {
        let is_started = matches!(gdb.hold(), None | Some(Hold::Started)) && !gdb.has_sudo();
        let Some(mut rerun) =
            gdb.invocation().filter(|_| is_started).and_then(|run| Self::of(&Subject::Program(run), stdin))
        else {
            return Ok(None);
        };
        let questions = ["-gdb-show args".into(), "-gdb-show cwd".into(), console("show environment")];
        if let [Ok(arguments), Ok(folder), Ok(variables)] = &gdb.mi_all(&questions, scope).await?[..] {
            let given =
                rerun.loaded.stdin.as_ref().map(|file| format!("<{}", quote(file))).unwrap_or_default();
            let words = arguments.fields["value"].str();
            rerun.words = words.strip_prefix(&given).unwrap_or(words).into();
            if !folder.fields["value"].str().is_empty() {
                rerun.folder = folder.fields["value"].str().into();
            }
            let is_variable = |line: &&str| {
                line.split_once('=')
                    .is_some_and(|(name, _)| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'))
            };
            let lines: Vec<_> = variables.output.lines().collect();
            // A value with a line break cannot be told from the next variable, and so stays as the target has it.
            let whole = lines
                .iter()
                .enumerate()
                .filter(|(at, line)| is_variable(line) && lines.get(at + 1).is_none_or(is_variable));
            rerun.variables = whole.map(|(_, line)| line.to_string()).collect();
        }
        Ok(Some(rerun))
    }

    /// A redirection among the words comes later, and so wins.
    pub fn arguments(&self) -> String {
        format!("<{} {}", quote(&self.stdin), self.words)
    }

    /// Runs `program` without gdb. The variables that keep LeakSanitizer from working under gdb are left out.
    pub fn bare_script(&self, program: &str) -> String {
        let is_for_gdb = |variable: &&String| variable.contains("detect_leaks=0");
        let variables: Vec<_> =
            self.variables.iter().filter(|it| !is_for_gdb(it)).map(|it| quote(it)).collect();
        let folder = quote(if self.folder.is_empty() { "." } else { &self.folder });
        let exports =
            if variables.is_empty() { String::new() } else { format!("export {}; ", variables.join(" ")) };
        format!("{exports}cd -- {folder} && exec {} {} >/dev/null", quote(program), self.arguments())
    }

    pub async fn apply(&self, gdb: &Debugger, scope: &Scope) -> Result<()> {
        let lines = self.variables.iter().map(|variable| format!("set environment {variable}"));
        let lines =
            lines.chain([format!("set cwd {}", self.folder), format!("set args {}", self.arguments())]);
        gdb.mi_all(&lines.map(|line| console(&line)).collect::<Vec<_>>(), scope).await.map(drop)
    }
}
