//! Gives gdb a run's arguments, folder, variables and input.

use std::collections::BTreeMap;

use anyhow::Result;

use super::load::quote_path;
use super::mi::{Console, Request, With};
use super::placement::Route;
use super::transport::{WRAPPER, WRAPPER_VARIABLE, sanitizer_options};
use super::{Debugger, lock};
use crate::bus::Scope;
use crate::exec::quote;
use crate::protocol::invocation::Invocation;

impl Debugger {
    /// The loaded program's run, with absolute paths. It does not follow what is typed in gdb's console.
    pub fn invocation(&self) -> Option<Invocation> {
        lock(&self.program).invocation.clone()
    }

    /// `run` is resolved. `before` is what gdb was last given, so that only that is taken back, and not what the
    /// person has set in the console.
    pub(super) async fn set_invocation(
        &self,
        run: &Invocation,
        before: Option<&Invocation>,
        scope: &Scope,
    ) -> Result<()> {
        let is_native = self.placement.route == Route::Native;
        if !is_native {
            self.connect_gdbserver(scope).await?;
            let file = lock(&self.program).path_on_target.clone().unwrap_or_default();
            self.console(&format!("set remote exec-file {file}"), scope).await?;
        }
        let (mut shown, mut hidden) = (Vec::new(), Vec::new());
        let usual = &self.target().account(scope).await?.cwd;
        let folder = run.cwd.as_ref().unwrap_or(usual);
        // In a sandbox, gdb's own folder is one of the files that each start replaces.
        let is_enclosed = self.target().enclosure().is_some();
        if is_enclosed || folder != before.and_then(|it| it.cwd.as_ref()).unwrap_or(usual) {
            // gdb would drop a space at the end of the name.
            let end = if folder.ends_with([' ', '\t']) { "/" } else { "" };
            shown.push(format!("set cwd {folder}{end}"));
        }
        let needs_wrapper = |run: &Invocation| is_native && !self.wrapper_code(run).is_empty();
        if needs_wrapper(run) {
            hidden.push(format!("set exec-wrapper {WRAPPER}"));
        } else if before.is_some_and(needs_wrapper) {
            hidden.push("unset exec-wrapper".into());
        }
        let arguments = self.argument_line(run);
        if arguments.is_empty() { &mut hidden } else { &mut shown }.push(format!("set args {arguments}"));
        shown.iter().for_each(|line| self.echo(line, scope));
        let lines = shown.into_iter().chain(hidden).map(|line| Console(line).with_users_styles());
        {
            let mut program = lock(&self.program);
            (program.arguments, program.invocation) = (Some(arguments), Some(run.clone()));
        }
        // A `run` that is typed into gdb's own terminal does not pass through backtrail.
        self.pass_variables_after(lines.collect(), scope).await
    }

    /// For a script they are its interpreter's.
    fn arguments_of(&self, run: &Invocation) -> Vec<String> {
        let interpreter = lock(&self.program).interpreter.clone().unwrap_or_default();
        interpreter.iter().skip(1).chain(&run.args).cloned().collect()
    }

    /// gdb hands it to a shell. For gdbserver it splits it into words itself, so there it cannot redirect.
    pub(super) fn argument_line(&self, run: &Invocation) -> String {
        let args = self.arguments_of(run);
        if self.placement.route != Route::Native {
            return args.iter().map(|arg| quote_path(&without_quotes(arg))).collect::<Vec<_>>().join(" ");
        }
        // It comes first, so that a redirection which is added later wins.
        let input = run.stdin.iter().map(|file| format!("<{}", quote(file)));
        input.chain(args.iter().map(|arg| quote(arg).into())).collect::<Vec<_>>().join(" ")
    }

    /// Shell code for what gdb's own commands cannot say. `set environment` trims a value.
    fn wrapper_code(&self, run: &Invocation) -> String {
        let padded = run.env.iter().filter(|(_, value)| value.trim() != *value);
        let exports = padded.map(|(name, value)| format!("export {name}={};", quote(value)));
        if self.placement.route == Route::Native {
            return exports.collect();
        }
        let input = run.stdin.iter().map(|file| format!("exec <{};", quote(file)));
        exports.chain(input).chain(restoring_quotes(&self.arguments_of(run))).collect()
    }

    /// Tells gdb the changes to the variables of the target and of the run.
    pub(super) async fn pass_variables(&self, scope: &Scope) -> Result<()> {
        self.pass_variables_after(Vec::new(), scope).await
    }

    async fn pass_variables_after(&self, settings: Vec<With<Console>>, scope: &Scope) -> Result<()> {
        let mut wanted = self.placement.target.env();
        if let Some(run) = self.invocation() {
            let code = Some(self.wrapper_code(&run)).filter(|code| !code.is_empty());
            wanted.extend(run.env.into_iter().chain(code.map(|code| (WRAPPER_VARIABLE.into(), code))));
        }
        let now: BTreeMap<_, _> = wanted.into_iter().map(|(name, value)| (name, Some(value))).collect();
        let before = lock(&self.program).variables.clone();
        let inherited = &self.target().account(scope).await?.variables;
        let gone = before.keys().filter(|name| !now.contains_key(*name));
        let gone = gone.map(|name| variable_command(name, inherited.get(name)));
        let changed = now.iter().filter(|(name, value)| before.get(*name) != Some(*value));
        let commands: Vec<_> =
            gone.chain(changed.map(|(name, value)| variable_command(name, value.as_ref()))).collect();
        // Only the shared gdb outlives a dropped link, and could then start the program without them.
        if self.is_shared {
            self.batch((settings, commands), scope).await?.0.into_iter().try_for_each(|set| set.map(drop))?;
        } else {
            self.tell((settings, commands));
        }
        lock(&self.program).variables = now;
        Ok(())
    }
}

/// gdbserver 13 would put a backslash before each single quote.
fn without_quotes(arg: &str) -> String {
    arg.replace('\'', crate::secrets::QUOTE_STAND_IN)
}

/// Shell code that undoes `without_quotes`, and leaves alone the arguments that a person gives in gdb's console.
fn restoring_quotes(args: &[String]) -> Option<String> {
    let case = |arg: &String| format!("{}) word={};; ", quote(&without_quotes(arg)), quote(arg));
    let cases: String = args.iter().filter(|arg| arg.contains('\'')).map(case).collect();
    (!cases.is_empty())
        .then(|| format!(r#"for word do shift; case $word in {cases}esac; set -- "$@" "$word"; done;"#))
}

fn variable_command(name: &str, value: Option<&String>) -> With<Console> {
    let options = sanitizer_options(name, value.map_or("", String::as_str));
    let line = match options.as_ref().or(value) {
        Some(value) => format!("set environment {name}={value}"),
        None => format!("unset environment {name}"),
    };
    Console(line).with_users_styles()
}
