//! What to run, and what came of it.

use std::borrow::Cow;
use std::time::Duration;

use anyhow::{Result, bail, ensure};

use crate::protocol::payload::BlobId;
use crate::protocol::wire::Status;
use crate::text;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
const DEFAULT_MAX_OUTPUT: usize = 1 << 20;
/// Linux refuses a single argument of 128 KiB.
const MAX_ARGUMENT_BYTES: usize = 120 * 1024;

/// Makes `text` one word of a POSIX shell command.
pub fn quote(text: &str) -> Cow<'_, str> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-+./:,@%".contains(&byte);
    if !text.is_empty() && text.bytes().all(is_plain) {
        Cow::Borrowed(text)
    } else {
        Cow::Owned(format!("'{}'", text.replace('\'', r"'\''")))
    }
}

fn join(words: &[String]) -> String {
    words.iter().map(|word| quote(word)).collect::<Vec<_>>().join(" ")
}

/// How much of a command the wire shows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Shown {
    All,
    StartAndEnd,
    Nothing,
}

#[derive(Clone)]
#[must_use]
pub struct Command {
    argv: Vec<String>,
    label: String,
    pub(super) cwd: Option<String>,
    pub(super) timeout: Duration,
    pub(super) stdin: Option<Vec<u8>>,
    pub(super) sudo: bool,
    pub(super) pty: bool,
    pub(super) shown: Shown,
    pub(super) max_output: usize,
}

impl Command {
    /// A script for the target's POSIX `sh`, which may be dash or busybox.
    pub fn shell(script: impl Into<String>) -> Self {
        let script = script.into();
        Self::program(["sh", "-c", &script]).shown_as(script)
    }

    /// A program and its arguments, each of which arrives byte for byte.
    pub fn program(argv: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let argv: Vec<String> = argv.into_iter().map(|word| word.as_ref().into()).collect();
        Self {
            label: join(&argv),
            argv,
            cwd: None,
            timeout: DEFAULT_TIMEOUT,
            stdin: None,
            sudo: false,
            pty: false,
            shown: Shown::All,
            max_output: DEFAULT_MAX_OUTPUT,
        }
    }

    /// A fixed script that takes its values as `$1`, `$2` and so on.
    pub fn script(script: &str, args: &[&str]) -> Self {
        Self::program(["sh", "-c", script, "sh"].iter().chain(args))
    }

    pub fn cwd(self, cwd: impl Into<String>) -> Self {
        Self { cwd: Some(cwd.into()), ..self }
    }

    /// One minute unless set. A spawned process has none.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Without it, standard input is empty.
    pub fn stdin(self, bytes: impl Into<Vec<u8>>) -> Self {
        Self { stdin: Some(bytes.into()), ..self }
    }

    pub fn sudo(self, sudo: bool) -> Self {
        Self { sudo, ..self }
    }

    /// Gives a spawned process on an SSH target a terminal of 80 by 24. The local target ignores it.
    pub fn pty(self) -> Self {
        Self { pty: true, ..self }
    }

    /// Keeps it off the wire. Only for teardown and high-rate plumbing.
    pub fn quiet(self) -> Self {
        Self { shown: Shown::Nothing, ..self }
    }

    /// The wire shows the command and its status, but not its output: a file's content, or raw data.
    pub fn hide_output(self) -> Self {
        Self { shown: Shown::StartAndEnd, ..self }
    }

    /// What the wire shows in place of a long, fixed script.
    pub fn shown_as(self, label: impl Into<String>) -> Self {
        Self { label: label.into(), ..self }
    }

    /// How much of each stream `Output` keeps, as head and tail. 1 MiB unless set.
    pub fn max_output(self, max_output: usize) -> Self {
        Self { max_output, ..self }
    }

    pub(super) fn words(&self) -> Result<String> {
        ensure!(!self.argv.is_empty(), "The command is empty.");
        for word in self.argv.iter().chain(&self.cwd) {
            ensure!(!word.contains('\0'), "A command or path cannot contain a NUL byte.");
            ensure!(
                word.len() <= MAX_ARGUMENT_BYTES,
                "The command is over the limit of 120 KiB. Write it to a file and run that."
            );
        }
        Ok(join(&self.argv))
    }
}

/// As a person would type it.
impl std::fmt::Display for Command {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if let Some(cwd) = &self.cwd {
            write!(f, "cd {} && ", quote(cwd))?;
        }
        write!(f, "{}{}", if self.sudo { "sudo " } else { "" }, self.label)
    }
}

#[derive(Clone, Debug)]
pub struct Output {
    pub status: Status,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    /// A stream was longer than `max_output`, and a line in its middle says how much is missing.
    pub truncated: bool,
    /// Both streams in order of arrival, up to the spool's cap. Only long output that was on the wire has one.
    pub blob: Option<BlobId>,
    pub duration: Duration,
}

impl Output {
    pub fn success(&self) -> bool {
        self.status == Status::Exited(0)
    }

    pub fn stdout_text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.stdout)
    }

    pub fn stderr_text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.stderr)
    }

    /// Turns any status but 0 into an error, in the command's own words where it has any.
    pub fn checked(self) -> Result<Self> {
        if self.success() { Ok(self) } else { bail!(failure(&self.status, &self.stderr_text())) }
    }
}

pub(super) fn failure(status: &Status, stderr: &str) -> String {
    let words = text::printable(stderr.trim());
    match status {
        Status::Lost => "The link to the target dropped, so the command may or may not have run. It was not \
                         run again: check its effect before you repeat it."
            .into(),
        Status::Exited(_) if !words.is_empty() => text::head_and_tail(&words, 2000).into(),
        _ => format!("The command did not succeed: {status}."),
    }
}
