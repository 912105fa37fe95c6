//! `linux_read_file`.

use anyhow::{Context as _, Result};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::exec::{Command, quote};
use crate::protocol::payload::hex;
use crate::protocol::tool::Class;
use crate::text;
use crate::tools::commands::bounded;
use crate::tools::target_file::TargetFile;
use crate::tools::{Context, Effect, Output, Tool};

const DEFAULT_BYTES: usize = 64 * 1024;
const MAX_BYTES: usize = 4 << 20;
const DUMPED_BYTES: usize = 256;

/// Read a file on the target.
#[derive(Deserialize, JsonSchema)]
pub struct ReadFile {
    path: String,
    max_bytes: Option<usize>,
    start_line: Option<usize>,
    /// How many lines.
    lines: Option<usize>,
    #[serde(default)]
    sudo: bool,
}

impl Tool for ReadFile {
    const NAME: &'static str = "linux_read_file";
    const CLASS: Class = Class::Read;

    async fn effect(&self, context: &Context) -> Result<Option<Effect>> {
        Ok(TargetFile::find(&self.path, context).await?.read_effect(self.sudo))
    }

    async fn run(self, context: &Context) -> Result<Output> {
        let path = context.absolute(&self.path).await?;
        // Asking for too much is no mistake: the result says that there is more.
        let max_bytes =
            bounded("max_bytes", self.max_bytes.map(|it| it.min(MAX_BYTES)), DEFAULT_BYTES, MAX_BYTES)?;
        let start = self.start_line.unwrap_or(1).clamp(1, u32::MAX as usize);
        let reader = match start {
            1 => format!(r#"head -c {} "$1""#, max_bytes + 1),
            _ => format!(r#"tail -n +{start} "$1" | head -c {}"#, max_bytes + 1),
        };
        let script = format!(r#"ls -Lldn "$1" | {{ read -r _ _ _ _ size _; echo "$size"; }}; {reader}"#);
        let command = Command::reading(&path, &script).shown_as(reader.replace(r#""$1""#, &quote(&path)));
        let output = context.execute(command.sudo(self.sudo).max_output(max_bytes + 64)).await?.checked()?;
        let newline =
            memchr::memchr(b'\n', &output.stdout).context("The target did not tell the file's size.")?;
        let size: Option<u64> = String::from_utf8_lossy(&output.stdout[..newline]).parse().ok();
        let fetched = &output.stdout[newline + 1..];
        let content = cut(fetched, max_bytes, self.lines);
        let truncated = content.len() < fetched.len();

        let mut data = json!({"path": path, "size": size, "start_line": start, "truncated": truncated});
        match std::str::from_utf8(content) {
            Ok(exact) if !exact.contains('\0') => data["content"] = exact.into(),
            _ => data["base64"] = BASE64_STANDARD.encode(content).into(),
        }
        let decoded = text::decode(content);
        if decoded.contains('\0') {
            let rows: Vec<_> = content.chunks(32).take(DUMPED_BYTES / 32).map(hex).collect();
            let size = size.unwrap_or_default();
            return Output::new(
                format!("{path} is binary, {size} bytes. It starts:\n{}", rows.join("\n")),
                data,
            );
        }
        let mut shown: Vec<_> = decoded
            .lines()
            .zip(start..)
            .map(|(line, number)| format!("{number}\t{}", text::printable(line)))
            .collect();
        if truncated {
            let next = start + memchr::memchr_iter(b'\n', content).count();
            shown.push(if next > start {
                format!("[goes on at start_line {next}]")
            } else {
                "[the line goes on: raise max_bytes]".into()
            });
        } else if content.is_empty() {
            shown.push(if start == 1 {
                "[empty]".into()
            } else {
                format!("[the file ends before line {start}]")
            });
        }
        if data.get("content").is_none() {
            data["content"] = decoded.into();
        }
        Output::new(shown.join("\n"), data)
    }
}

/// The start of `bytes` within both limits, not ending inside a UTF-8 character.
fn cut(bytes: &[u8], max_bytes: usize, lines: Option<usize>) -> &[u8] {
    let by_lines = lines.and_then(|count| memchr::memchr_iter(b'\n', bytes).nth(count.saturating_sub(1)));
    let kept = &bytes[..by_lines.map_or(bytes.len(), |newline| newline + 1).min(max_bytes)];
    match std::str::from_utf8(kept) {
        Err(error) if error.error_len().is_none() && kept.len() < bytes.len() => &kept[..error.valid_up_to()],
        _ => kept,
    }
}
