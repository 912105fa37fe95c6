//! Small questions about the target: disks, programs and the kernel's log.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::paging::matcher;
use crate::exec::Command;
use crate::protocol::tool::Class;
use crate::text::printable;
use crate::tools::commands::{bounded, writes};
use crate::tools::{Context, Effect, Output, Tool};

const MEASURE_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_LOG_LINES: usize = 5000;

/// Show free space on the target, and how much a path takes.
#[derive(Deserialize, JsonSchema)]
pub struct DiskUsage {
    path: Option<String>,
}

#[derive(Serialize)]
struct Filesystem {
    device: String,
    mount: String,
    total_kb: u64,
    used_kb: u64,
    available_kb: u64,
    used_percent: u32,
}

impl Filesystem {
    /// The device and the mount point may both hold blanks.
    fn parse(line: &str) -> Option<Self> {
        let (front, mount) = line.split_once("% ")?;
        let mut words: Vec<_> = front.split_whitespace().collect();
        let used_percent = words.pop()?.parse().ok()?;
        let mut number = || words.pop()?.parse().ok();
        let (available_kb, used_kb, total_kb) = (number()?, number()?, number()?);
        Some(Self {
            device: words.join(" "),
            mount: mount.trim().into(),
            total_kb,
            used_kb,
            available_kb,
            used_percent,
        })
    }
}

fn size(kb: u64) -> String {
    indicatif::HumanBytes(kb.saturating_mul(1024)).to_string()
}

impl Tool for DiskUsage {
    const NAME: &'static str = "linux_disk_usage";
    const CLASS: Class = Class::Read;

    async fn run(self, context: &Context) -> Result<Output> {
        let path = match self.path.filter(|path| !path.is_empty()) {
            Some(path) => Some(context.absolute(&path).await?),
            None => None,
        };
        let output =
            context.execute(Command::program(["df", "-Pk"].into_iter().chain(path.as_deref()))).await?;
        let filesystems: Vec<_> =
            printable(&output.stdout_text()).lines().filter_map(Filesystem::parse).collect();
        // One mount that cannot be read fails df, and the others still count.
        if filesystems.is_empty() {
            output.checked()?;
        }
        let describe = |it: &Filesystem| {
            let (free, total) = (size(it.available_kb), size(it.total_kb));
            format!("{} ({}): {}% used, {free} free of {total}", it.mount, it.device, it.used_percent)
        };
        let (mut lines, mut path_kb): (Vec<_>, _) = (filesystems.iter().map(describe).collect(), None);
        if let Some(path) = &path {
            let measured =
                context.execute(Command::program(["du", "-skx", path]).timeout(MEASURE_TIMEOUT)).await?;
            path_kb = measured.stdout_text().split_whitespace().next().and_then(|kb| kb.parse().ok());
            lines.push(match path_kb {
                Some(kb) if measured.success() => format!("{path} takes {}.", size(kb)),
                Some(kb) => format!("{path} takes at least {}: not all of it can be read.", size(kb)),
                None => format!("{path} could not be measured in 10 s."),
            });
        }
        Output::new(lines.join("\n"), json!({"filesystems": filesystems, "path_kb": path_kb}))
    }
}

/// Find a program on the target.
#[derive(Deserialize, JsonSchema)]
pub struct Which {
    binary: String,
}

impl Tool for Which {
    const NAME: &'static str = "linux_which";
    const CLASS: Class = Class::Read;

    async fn run(self, context: &Context) -> Result<Output> {
        ensure!(!self.binary.is_empty(), "`binary` is empty. Name a program, such as gdb.");
        match context.executor().which(&self.binary, &context.scope).await? {
            Some(path) => Output::new(printable(&path), json!({ "path": path })),
            None => {
                bail!("{} is not in the target's PATH. Install it, or look with linux_find.", self.binary)
            }
        }
    }
}

/// Read the newest lines of the kernel's log: segfaults, out-of-memory kills, driver errors.
#[derive(Deserialize, JsonSchema)]
pub struct KernelLog {
    /// 50 by default.
    lines: Option<usize>,
    /// Give only the lines that match this regular expression.
    pattern: Option<String>,
    #[serde(default)]
    sudo: bool,
}

#[derive(Debug, PartialEq, Serialize)]
struct KernelEntry<'a> {
    /// From 0, an emergency, to 7, debug output.
    priority: Option<u8>,
    /// Since boot.
    seconds: Option<f64>,
    message: &'a str,
}

impl<'a> KernelEntry<'a> {
    /// `<6>[   12.345678] message`. A kernel may leave the time out.
    fn parse(line: &'a str) -> Self {
        let between = |text: &'a str, open, close| text.strip_prefix(open)?.split_once(close);
        let tag = between(line, '<', '>').and_then(|(tag, rest)| Some((tag.parse::<u8>().ok()? & 7, rest)));
        let rest = tag.map_or(line, |(_, rest)| rest);
        let time = between(rest, '[', ']')
            .and_then(|(time, rest)| Some((time.trim().parse().ok()?, rest.trim_start())));
        Self {
            priority: tag.map(|it| it.0),
            seconds: time.map(|it| it.0),
            message: time.map_or(rest, |it| it.1),
        }
    }
}

impl KernelLog {
    fn command(&self) -> Command {
        // Where dmesg is for root alone, members of adm can still read the journal's copy.
        let script = "dmesg -r || journalctl -k -q --no-pager -o short-monotonic | grep .";
        Command::shell(script).shown_as("dmesg -r").sudo(self.sudo).hide_output().max_output(8 << 20)
    }
}

impl Tool for KernelLog {
    const NAME: &'static str = "linux_kernel_log";
    const CLASS: Class = Class::Read;

    async fn effect(&self, _: &Context) -> Result<Option<Effect>> {
        Ok(self.sudo.then(|| writes(self.command(), Vec::new())))
    }

    async fn run(self, context: &Context) -> Result<Output> {
        let (count, wanted) =
            (bounded("lines", self.lines, 50, MAX_LOG_LINES)?, matcher(self.pattern.as_deref())?);
        let output = context.execute(self.command()).await?;
        if output.status.code() == Some(1) {
            let (said, remedy) = (output.stderr_text(), if self.sudo { "" } else { " Set sudo to true." });
            bail!(
                "The kernel's log cannot be read ({}).{remedy}",
                printable(said.lines().next().unwrap_or_default())
            );
        }
        let log = printable(&output.checked()?.stdout_text()).into_owned();
        let mut entries: Vec<_> = log.lines().map(KernelEntry::parse).collect();
        entries.retain(|entry| wanted.is_match(entry.message.as_bytes()));
        entries.drain(..entries.len().saturating_sub(count));
        let line = |it: &KernelEntry| {
            format!("{}{}", it.seconds.map(|at| format!("[{at:.3}] ")).unwrap_or_default(), it.message)
        };
        let lines: Vec<_> = entries.iter().map(line).collect();
        let text =
            if lines.is_empty() { "The kernel's log has no such line.".into() } else { lines.join("\n") };
        Output::new(text, json!({ "entries": entries }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kernel_lines_read_with_and_without_their_tags() {
        let entry = |priority, seconds, message| KernelEntry { priority, seconds, message };
        assert_eq!(
            KernelEntry::parse("<30>[   12.5] a[1]: segfault"),
            entry(Some(6), Some(12.5), "a[1]: segfault")
        );
        assert_eq!(KernelEntry::parse("<3>[drm] lost"), entry(Some(3), None, "[drm] lost"));
    }
}
