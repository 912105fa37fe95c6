//! Reads and writes the target's files through its shell, so that it needs no SFTP.

use std::time::Duration;

use anyhow::Result;

use super::{Command, Executor, quote};
use crate::bus::Scope;

const TRANSFER_TIMEOUT: Duration = Duration::from_secs(300);

const CHECK_READABLE: &str = r#"fail() { printf '%s\n' "$1" >&2; exit 1; }
[ ! -d "$1" ] || fail "$1 is a folder, not a file."
[ -e "$1" ] || [ ! -d "${1%/*}/" ] || [ -x "${1%/*}/" ] || fail "Permission denied: $1"
[ -e "$1" ] || fail "No such file: $1"
[ -f "$1" ] || fail "$1 is a device, pipe or socket, not a file."
[ -r "$1" ] || fail "Permission denied: $1"
"#;

const WHICH: &str = r#"case $1 in */*) [ -f "$1" ] && [ -x "$1" ] && printf %s "$1"; exit 0;; esac
set -f; dirs=$PATH:/usr/local/sbin:/usr/sbin:/sbin; IFS=:
for dir in $dirs; do if [ -f "$dir/$1" ] && [ -x "$dir/$1" ]; then printf %s "$dir/$1"; break; fi; done"#;

#[derive(Clone, Copy, Default)]
pub struct WriteOptions {
    pub append: bool,
    pub sudo: bool,
    /// For a new file. One that exists keeps its own.
    pub mode: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Written {
    Atomically,
    /// It was an append, or a rename was not possible or would have changed the owner.
    InPlace,
}

impl Written {
    pub(super) fn parse(report: &[u8]) -> Self {
        if report.starts_with(b"replaced") { Self::Atomically } else { Self::InPlace }
    }
}

impl Command {
    /// Runs `script` with `path` as `$1`, or says why that file cannot be read.
    pub fn reading(path: &str, script: &str) -> Self {
        let command = Self::script(&format!("{CHECK_READABLE}{script}"), &[path]);
        command.shown_as(script.replace(r#""$1""#, &quote(path))).hide_output().timeout(TRANSFER_TIMEOUT)
    }

    /// Takes `size` bytes from standard input. The file changes only when all of them have arrived.
    pub(super) fn writing(path: &str, size: u64, options: WriteOptions) -> Result<Self> {
        let (how, arrow) = if options.append { ("append", ">>") } else { ("replace", ">") };
        let mode = options.mode.map(|mode| format!("{mode:o}")).unwrap_or_default();
        let args = [path, &size.to_string(), &super::nonce()?, how, &mode];
        let command = Self::script(include_str!("write_file.sh"), &args);
        let label = format!("cat {arrow} {}  # {size} bytes", quote(path));
        Ok(command.shown_as(label).sudo(options.sudo).timeout(TRANSFER_TIMEOUT))
    }
}

impl Executor {
    /// The first `max_bytes` of a file.
    pub async fn read_file(&self, path: &str, max_bytes: usize, scope: &Scope) -> Result<Vec<u8>> {
        let path = self.absolute(path, scope).await?;
        let command = Command::reading(&path, &format!(r#"head -c {max_bytes} "$1""#)).max_output(max_bytes);
        Ok(self.run(command, scope).await?.checked()?.stdout)
    }

    /// Replaces a file atomically, and keeps its mode and owner.
    pub async fn write_file(
        &self,
        path: &str,
        content: Vec<u8>,
        options: WriteOptions,
        scope: &Scope,
    ) -> Result<Written> {
        let command = Command::writing(&self.absolute(path, scope).await?, content.len() as u64, options)?;
        Ok(Written::parse(&self.run(command.stdin(content), scope).await?.checked()?.stdout))
    }

    /// Looks in `PATH`, then in the `sbin` folders. A name with a slash is checked as it is.
    pub async fn which(&self, program: &str, scope: &Scope) -> Result<Option<String>> {
        let command = Command::script(WHICH, &[program]).shown_as(format!("which {}", quote(program)));
        let output = self.run(command, scope).await?.checked()?;
        Ok(Some(output.stdout_text().into_owned()).filter(|path| !path.is_empty()))
    }
}
