//! Tools that look at the program.

use anyhow::{Result, bail, ensure};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::common::{debugger, debugger_to_look, with_remedy};
use crate::gdb::mi::{ListArguments, ListFrames, ListThreads, Refusal, RefusalKind, Request};
use crate::gdb::{Calls, Debugger, Phase, breakpoints, classify, fold, frames, shorten};
use crate::program::own::is_own_code;
use crate::protocol::tool::Class;
use crate::text;
use crate::tools::{Context, Effect, Output, Tool};

const DEFAULT_DEPTH: usize = 16;
const MAX_DEPTH: usize = 10_000;
const SHOWN_ARGUMENT_BYTES: usize = 48;
/// Threads count as being in the same place if this many of their innermost frames are.
const COMPARED_FRAMES: u32 = 32;
const DEFAULT_LINES: usize = 30;

/// Print an expression in the selected frame.
#[derive(Deserialize, JsonSchema)]
pub struct Print {
    expr: String,
}

impl Tool for Print {
    const NAME: &'static str = "gdb_print";
    const CLASS: Class = Class::Read;

    async fn effect(&self, _: &Context) -> Result<Option<Effect>> {
        Ok((!classify::is_pure(&self.expr))
            .then(|| Effect::new(Class::Write, format!("(gdb) print {}", self.expr))))
    }

    async fn run(self, context: &Context) -> Result<Output> {
        let expr = self.expr.trim();
        ensure!(!expr.is_empty(), "`expr` is empty. Give a variable or an expression.");
        let debugger = debugger_to_look(context).await?;
        let calls = if classify::is_pure(expr) { Calls::Forbidden } else { Calls::Allowed };
        debugger.echo(&format!("print {expr}"), &context.scope);
        let value = debugger.evaluate(expr, calls, &context.scope).await;
        debugger.show(value.as_deref());
        let value = value.map_err(|error| match debugger.phase() {
            Phase::Ready | Phase::Exited(_) if Refusal::kind_of(&error) == Some(RefusalKind::NoSymbol) => {
                anyhow::anyhow!(
                    "{error} The program is not running, so it has no locals. Use gdb_break and gdb_run."
                )
            }
            Phase::Running if Refusal::kind_of(&error) == Some(RefusalKind::NoSymbol) => {
                anyhow::anyhow!("{error} The program is running. Call gdb_interrupt first.")
            }
            _ => with_remedy(error),
        })?;
        Output::new(text::printable(&format!("{expr} = {value}")), json!({ "expr": expr, "value": value }))
    }
}

/// Show the call stack.
#[derive(Deserialize, JsonSchema)]
pub struct Backtrace {
    depth: Option<usize>,
}

impl Tool for Backtrace {
    const NAME: &'static str = "gdb_backtrace";
    const CLASS: Class = Class::Read;

    async fn run(self, context: &Context) -> Result<Output> {
        let depth = self.depth.filter(|&depth| depth > 0).unwrap_or(DEFAULT_DEPTH);
        ensure!(depth <= MAX_DEPTH, "`depth` is over the limit of {MAX_DEPTH}.");
        let (debugger, scope) = (stopped(context).await?, &context.scope);
        let mut stack = debugger.stack(0, depth + 1, scope).await.map_err(with_remedy)?;
        let is_cut = stack.len() > depth;
        stack.truncate(depth);
        let listed = debugger.batch(ListArguments(0..depth as u32), scope).await?.unwrap_or_default();
        let arguments = |level: u32| {
            let all = listed.get(level as usize).into_iter().flatten();
            all.map(|argument| (&argument.name, argument.value.as_deref().unwrap_or("…")))
        };
        let mut lines = fold(stack.iter().enumerate().map(|(index, frame)| {
            // Arguments would keep a recursion from folding, and a library's are noise.
            let recurs = index > 2 && stack[index - 3].address == frame.address;
            if recurs || !is_own_code(frame) {
                return (frame.level, frames::label(frame));
            }
            let shown = arguments(frame.level)
                .map(|(name, value)| format!("{name}={}", shorten(value, SHOWN_ARGUMENT_BYTES)));
            let shown = shown.collect::<Vec<_>>().join(", ");
            (
                frame.level,
                format!("{}({shown}) at {}", frames::short_function(&frame.function), frames::place(frame)),
            )
        }));
        lines.extend(is_cut.then(|| "… more frames follow; raise `depth` to see them.".into()));
        let frames = stack.iter().map(|frame| {
            let mut data = json!(frame);
            data["args"] =
                arguments(frame.level).map(|(name, value)| json!({ "name": name, "value": value })).collect();
            data
        });
        let data = json!({ "frames": frames.collect::<Vec<_>>(), "truncated": is_cut });
        shown(&debugger, "backtrace", &lines.join("\n"), data, context)
    }
}

/// Show the general registers.
#[derive(Deserialize, JsonSchema)]
pub struct InfoRegisters {}

impl Tool for InfoRegisters {
    const NAME: &'static str = "gdb_info_registers";
    const CLASS: Class = Class::Read;

    async fn run(self, context: &Context) -> Result<Output> {
        let debugger = stopped(context).await?;
        // MI has no way to ask for the general ones alone.
        let table = debugger.console("info registers", &context.scope).await.map_err(with_remedy)?;
        let (mut registers, mut words) = (Map::new(), Vec::new());
        for line in table.lines() {
            let mut fields = line.split_whitespace();
            let (Some(name), Some(value)) = (fields.next(), fields.next()) else { continue };
            let meaning = line.find(['<', '[']).filter(|_| value.starts_with("0x")).map(|at| &line[at - 1..]);
            words.push(format!("{name}={value}{}", meaning.unwrap_or_default()));
            registers.insert(name.into(), value.into());
        }
        shown(&debugger, "info registers", &words.join(" "), json!({ "registers": registers }), context)
    }
}

/// List the threads and where each is.
#[derive(Deserialize, JsonSchema)]
pub struct InfoThreads {}

impl Tool for InfoThreads {
    const NAME: &'static str = "gdb_info_threads";
    const CLASS: Class = Class::Read;

    async fn run(self, context: &Context) -> Result<Output> {
        let (debugger, scope) = (debugger_to_look(context).await?, &context.scope);
        let info = debugger.request(ListThreads, scope).await.map_err(|error| with_remedy(error.into()))?;
        let all = &info.all;
        ensure!(!all.is_empty(), "There are no threads, since the program is not running. Call gdb_run.");
        // A waiting thread's innermost frame is in the C library, which tells little.
        let stacks: Vec<_> =
            all.iter().map(|thread| ListFrames(0..COMPARED_FRAMES).in_thread(thread.id)).collect();
        let stacks = debugger.batch(stacks, scope).await?;
        let (mut threads, mut groups) = (Vec::new(), Vec::<ThreadGroup>::new());
        for (thread, stack) in all.iter().zip(stacks) {
            let (stack, state) =
                (stack.unwrap_or_default(), if thread.is_running { "running" } else { "stopped" });
            let (frame, own) = (stack.first(), stack.iter().find(|frame| is_own_code(frame)));
            let place = match (frame, own) {
                (Some(frame), Some(own)) if own.level > 0 => {
                    format!("{}, from {}", frames::short_function(&frame.function), frames::label(own))
                }
                (Some(frame), _) => frames::label(frame),
                (None, _) => state.into(),
            };
            let is_current = Some(thread.id) == info.selected;
            let id = format!("{}{}", if is_current { "*" } else { "" }, thread.id);
            let addresses: Vec<_> = stack.iter().map(|frame| frame.address).collect();
            let group = groups.iter().position(|it| it.addresses == addresses).unwrap_or_else(|| {
                groups.push(ThreadGroup { addresses, place, ids: Vec::new(), names: Vec::new() });
                groups.len() - 1
            });
            groups[group].add(id, thread.name.as_ref());
            threads.push(json!({
                "id": thread.id,
                "name": thread.name,
                "target_id": thread.target_id,
                "state": state,
                "current": is_current,
                "frame": frame,
                "own_frame": own,
                "group": group,
            }));
        }
        let text = groups.iter().map(ThreadGroup::line).collect::<Vec<_>>().join("\n");
        shown(&debugger, "info threads", &text, json!({ "threads": threads }), context)
    }
}

/// Threads that have the same stack.
struct ThreadGroup {
    addresses: Vec<u64>,
    place: String,
    ids: Vec<String>,
    /// The first two that differ.
    names: Vec<String>,
}

impl ThreadGroup {
    /// The selected thread, which has a star, comes first so that it is always shown.
    fn add(&mut self, id: String, name: Option<&String>) {
        self.ids.insert(if id.starts_with('*') { 0 } else { self.ids.len() }, id);
        self.names.extend(name.filter(|name| self.names.len() < 2 && !self.names.contains(name)).cloned());
    }

    fn line(&self) -> String {
        let ids = match self.ids.len() {
            ..=8 => self.ids.join(","),
            count => format!("{},… ({count} threads)", self.ids[..8].join(",")),
        };
        let name = match &self.names[..] {
            [] => String::new(),
            [name] => format!(" \"{name}\""),
            [first, ..] => format!(" \"{first}\",…"),
        };
        format!("{ids}{name} {}", self.place)
    }
}

/// List the breakpoints.
#[derive(Deserialize, JsonSchema)]
pub struct ListBreakpoints {}

impl Tool for ListBreakpoints {
    const NAME: &'static str = "gdb_list_breakpoints";
    const CLASS: Class = Class::Read;

    async fn run(self, context: &Context) -> Result<Output> {
        let debugger = debugger(context).await?;
        let all = debugger.breakpoints();
        let lines: Vec<_> = all.iter().map(breakpoints::describe).collect();
        let text = if lines.is_empty() { "No breakpoints.".into() } else { lines.join("\n") };
        shown(&debugger, "info breakpoints", &text, json!({ "breakpoints": all }), context)
    }
}

/// Show the last lines that the program and gdb's console printed.
#[derive(Deserialize, JsonSchema)]
pub struct ReadOutput {
    lines: Option<usize>,
}

impl Tool for ReadOutput {
    const NAME: &'static str = "gdb_read_output";
    const CLASS: Class = Class::Read;

    async fn run(self, context: &Context) -> Result<Output> {
        let debugger = debugger(context).await?;
        debugger.await_output(&context.scope).await;
        let last = |text: String| {
            let lines: Vec<_> = text.lines().collect();
            lines[lines.len().saturating_sub(self.lines.unwrap_or(DEFAULT_LINES))..].join("\n")
        };
        let (program, console) = (last(debugger.program_output()), last(debugger.console_text()));
        let printed = if program.is_empty() { "(nothing)" } else { &program };
        let text = format!("Program output:\n{printed}\ngdb's console:\n{console}");
        Output::new(text, json!({ "output": program, "console": console }))
    }
}

async fn stopped(context: &Context) -> Result<std::sync::Arc<Debugger>> {
    let debugger = debugger_to_look(context).await?;
    match debugger.phase() {
        Phase::Running => bail!("The program is running. Call gdb_interrupt first."),
        Phase::Ready => bail!("The program has not been started. Call gdb_run first."),
        Phase::Exited(exit) => {
            bail!("The program is gone ({}). Use gdb_break and gdb_run to stop it earlier.", exit.summary)
        }
        _ => Ok(debugger),
    }
}

/// Gives the result, and shows it in the mirror under the console command that does the same.
fn shown(debugger: &Debugger, command: &str, text: &str, data: Value, context: &Context) -> Result<Output> {
    debugger.echo(command, &context.scope);
    debugger.show(Ok(text));
    Output::new(text::printable(text), data)
}
