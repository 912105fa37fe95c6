//! Questions to one gdb. A question that gdb refuses has no answer, which is no error: triage says what is known.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Result, bail};
use tokio::sync::Mutex;

use crate::bus::{Cancelled, Scope};
use crate::exec::Command;
use crate::gdb::mi::{Value, quote};
use crate::gdb::{Debugger, Phase, frames};
use crate::parse::fault::source::Source;
use crate::parse::fault::{hex, plain_name};
use crate::protocol::debug::Frame;
use crate::protocol::triage::Site;

/// One frame of one thread.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct At {
    pub thread: u32,
    pub level: u32,
}

impl At {
    pub fn command(self, name: &str, rest: &str) -> String {
        format!("{name} --thread {} --frame {} {rest}", self.thread, self.level)
    }

    pub fn console(self, line: &str) -> String {
        self.command("-interpreter-exec", &format!("console {}", quote(line)))
    }

    /// In the frame's own language.
    pub fn evaluate(self, expression: &str) -> String {
        self.command("-data-evaluate-expression", &quote(expression))
    }

    pub fn evaluate_c(self, expression: &str) -> String {
        self.command("-data-evaluate-expression", &format!("--language c {}", quote(expression)))
    }
}

pub fn console(line: &str) -> String {
    format!("-interpreter-exec console {}", quote(line))
}

pub struct Probe {
    pub gdb: Arc<Debugger>,
    pub scope: Scope,
    /// For a service, the process whose output is in the journal.
    pub logs_as: Option<u32>,
    /// The person's `may-call-functions`, to put back.
    calls: String,
    sources: Mutex<HashMap<String, Option<Arc<Source>>>>,
}

impl Probe {
    pub async fn new(gdb: Arc<Debugger>, scope: &Scope) -> Result<Self> {
        let calls = gdb.mi("-gdb-show may-call-functions", scope).await?.fields["value"].str().into();
        Ok(Self { gdb, scope: scope.clone(), logs_as: None, calls, sources: Mutex::default() })
    }

    /// For each command its fields, or the text that it printed, or `Missing`.
    pub async fn ask_all(&self, commands: &[String]) -> Result<Vec<Value>> {
        let replies = Box::pin(self.gdb.mi_all(commands, &self.scope)).await?;
        if let Phase::Ended(reason) = self.gdb.phase() {
            bail!("gdb has ended: {reason}");
        }
        let answers = replies.into_iter().zip(commands).map(|(reply, command)| match reply {
            Ok(reply) if command.starts_with("-interpreter-exec") => Value::Text(reply.output),
            Ok(reply) => reply.fields,
            Err(_) => Value::Missing,
        });
        Ok(answers.collect())
    }

    pub async fn ask(&self, command: impl Into<String>) -> Result<Value> {
        Ok(self.ask_all(&[command.into()]).await?.pop().unwrap_or_default())
    }

    /// Like `ask_all`, for expressions from the program's source: none of its functions may run.
    pub async fn ask_without_calls(&self, commands: Vec<String>) -> Result<Vec<Value>> {
        let set = |value: &str| format!("-gdb-set may-call-functions {value}");
        let mut answers =
            self.ask_all(&[vec![set("off")], commands, vec![set(&self.calls)]].concat()).await?;
        answers.pop();
        answers.remove(0);
        Ok(answers)
    }

    /// Puts things back, even when the work was cancelled.
    pub async fn restore(&self, commands: &[String]) {
        let scope = self.scope.lasting();
        let _ = self.gdb.mi_all(commands, &scope).await;
    }

    /// C expressions of our own, as 64-bit numbers.
    pub async fn numbers<const N: usize>(&self, at: At, expressions: [&str; N]) -> Result<[Option<u64>; N]> {
        let commands =
            expressions.map(|expression| at.evaluate_c(&format!("(unsigned long long)({expression})")));
        let answers = self.ask_all(&commands).await?;
        Ok(std::array::from_fn(|index| answers.get(index).and_then(|answer| number(&answer["value"]))))
    }

    pub async fn number(&self, at: At, expression: &str) -> Result<Option<u64>> {
        Ok(self.numbers(at, [expression]).await?[0])
    }

    /// As many of the bytes as can be read, from the first on.
    pub async fn read(&self, at: At, address: u64, length: u64) -> Result<Vec<u8>> {
        let answer =
            self.ask(at.command("-data-read-memory-bytes", &format!("{address:#x} {length}"))).await?;
        let block =
            answer["memory"].items().first().filter(|block| block["begin"].address() == Some(address));
        let digits = block.map(|block| block["contents"].str().as_bytes()).unwrap_or_default();
        let digit = |digit: u8| char::from(digit).to_digit(16).unwrap_or(0) as u8;
        Ok(digits.as_chunks().0.iter().map(|&[high, low]| digit(high) << 4 | digit(low)).collect())
    }

    /// An unsigned integer of 1, 2, 4 or 8 bytes.
    pub async fn word(&self, at: At, address: u64, size: u64) -> Result<Option<u64>> {
        self.number(at, &word_at(address, size)).await
    }

    pub async fn string(&self, at: At, address: u64) -> Result<String> {
        let bytes = self.read(at, address, 1024).await?;
        Ok(String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned())
    }

    /// The symbol that holds `address`, and how far into it that is.
    pub async fn symbol(&self, at: At, address: u64) -> Result<Option<(String, u64)>> {
        let answer = self.ask(at.console(&format!("info symbol {address:#x}"))).await?;
        Ok(answer.str().split_once(" in section ").map(|(symbol, _)| match symbol.rsplit_once(" + ") {
            Some((name, offset)) => (name.into(), offset.parse().unwrap_or(0)),
            None => (symbol.into(), 0),
        }))
    }

    /// Where a breakpoint on `location` would be.
    pub async fn locate(&self, location: &str) -> Result<Vec<Frame>> {
        let made = self.ask(format!("-break-insert -d {location}")).await?;
        let Some(number) = made["bkpt"]["number"].text() else { return Ok(Vec::new()) };
        self.restore(&[format!("-break-delete {number}")]).await;
        let places = [std::slice::from_ref(&made["bkpt"]), made["bkpt"]["locations"].items()].concat();
        Ok(places.iter().map(frames::parse).filter(|frame| frame.line.is_some()).collect())
    }

    pub async fn source(&self, file: Option<&str>) -> Result<Option<Arc<Source>>> {
        let Some(file) = file else { return Ok(None) };
        let mut sources = self.sources.lock().await;
        if !sources.contains_key(file) {
            let source = match Box::pin(self.gdb.source(file, &self.scope)).await {
                Ok(source) => Some((1..).map_while(|line| source.line(line)).collect::<Vec<_>>().join("\n")),
                Err(error) if error.is::<Cancelled>() => return Err(error),
                Err(_) => None,
            };
            sources.insert(file.into(), source.map(|text| Arc::new(Source::new(text))));
        }
        Ok(sources[file].clone())
    }

    /// Adds the text of the line, and shortens the function's name.
    pub async fn with_code(&self, site: Site) -> Result<Site> {
        let source = self.source(site.file.as_deref()).await?;
        let code = source.zip(site.line).and_then(|(source, line)| source.code(line));
        let function =
            if site.function.contains("+0x") { site.function.clone() } else { plain_name(&site.function) };
        Ok(Site { code, function, ..site })
    }

    /// What the program has printed so far.
    pub async fn output(&self) -> Result<String> {
        if let Some(pid) = self.logs_as {
            return super::remains::journal(self.gdb.target(), pid, &self.scope).await;
        }
        self.gdb.await_output(&self.scope).await;
        Ok(self.gdb.program_output())
    }

    /// What a fixed script prints on the target, whatever its status.
    pub async fn shell(&self, script: &str, args: &[&str]) -> Result<String> {
        let command = Command::script(script, args).sudo(self.gdb.has_sudo()).quiet();
        Ok(self.gdb.target().run(command, &self.scope).await?.stdout_text().into_owned())
    }
}

/// An MI location for a source line.
pub fn line_location(file: &str, line: u32) -> String {
    format!("--source {} --line {line}", quote(file))
}

pub fn word_at(address: u64, size: u64) -> String {
    let type_name = match size {
        1 => "char",
        2 => "short",
        4 => "int",
        _ => "long long",
    };
    format!("*(unsigned {type_name}*){address:#x}")
}

/// In whichever radix the person has set.
pub fn number(value: &Value) -> Option<u64> {
    value.number().or_else(|| hex(value.text()?.strip_prefix("0x")?))
}
