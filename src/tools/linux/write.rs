//! The tools that change a file's content.

use anyhow::{Context as _, Result, bail, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use memchr::memmem;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::exec::{Command, WriteOptions, Written};
use crate::protocol::tool::Class;
use crate::text::plural;
use crate::tools::commands::{unified_diff, writes};
use crate::tools::target_file::TargetFile;
use crate::tools::{Context, Effect, Output, Tool};

const MAX_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Encoding {
    #[serde(alias = "utf-8", alias = "utf8")]
    Text,
    Base64,
}

fn decode(content: &str, encoding: Option<Encoding>) -> Result<Vec<u8>> {
    ensure!(content.len() <= MAX_BYTES, "`content` is over the limit of 16 MiB. Use linux_upload.");
    match encoding {
        Some(Encoding::Base64) => BASE64_STANDARD
            .decode(content.split_whitespace().collect::<String>())
            .context("`content` is not base64"),
        _ => Ok(content.into()),
    }
}

async fn read_whole(path: &str, sudo: bool, context: &Context) -> Result<Vec<u8>> {
    let command = Command::reading(path, &format!(r#"head -c {} "$1""#, MAX_BYTES + 1));
    let content = context.execute(command.sudo(sudo).max_output(MAX_BYTES + 1)).await?.checked()?.stdout;
    ensure!(content.len() <= MAX_BYTES, "{path} is over the limit of 16 MiB. Use linux_run_command.");
    Ok(content)
}

/// The old content for a diff, or why there is none. Nothing is read as root or from a key before approval.
async fn preview(place: &TargetFile, context: &Context) -> Result<Vec<u8>, &'static str> {
    if place.is_secret() {
        return Err("it may hold a key or a password, so its content is not shown");
    }
    read_whole(&place.path, false, context).await.map_err(|error| {
        if error.to_string().starts_with("No such file") {
            "a new file"
        } else {
            "its content cannot be shown"
        }
    })
}

fn diff(old: &[u8], new: &[u8]) -> String {
    if old == new {
        return "[no change]".into();
    } else if old.contains(&0) || new.contains(&0) {
        return format!("[binary data: {} bytes, was {}]", new.len(), old.len());
    }
    unified_diff(old, new, 3)
}

fn effect(verb: &str, place: &TargetFile, sudo: bool, change: &str) -> Option<Effect> {
    Some(writes(format!("{verb} {place}{}\n{change}", if sudo { " with sudo" } else { "" }), place.names()))
}

pub(super) fn written(path: &str, bytes: u64, how: Written, summary: &str) -> Result<Output> {
    let caveat = match how {
        Written::Atomically => "",
        Written::InPlace => {
            " It was written in place: a rename was not possible, or would have changed its owner."
        }
    };
    Output::new(
        format!("{summary}{caveat}"),
        json!({"path": path, "bytes": bytes, "atomic": how == Written::Atomically}),
    )
}

/// Create or replace a file on the target.
#[derive(Deserialize, JsonSchema)]
pub struct WriteFile {
    path: String,
    content: String,
    #[serde(default)]
    sudo: bool,
    encoding: Option<Encoding>,
}

impl Tool for WriteFile {
    const NAME: &'static str = "linux_write_file";
    const CLASS: Class = Class::Write;

    async fn effect(&self, context: &Context) -> Result<Option<Effect>> {
        let (new, place) =
            (decode(&self.content, self.encoding)?, TargetFile::find(&self.path, context).await?);
        let change = match preview(&place, context).await {
            Ok(old) => diff(&old, &new),
            Err(why) if new.is_empty() => format!("[{why}; it will be empty]"),
            Err(why) => format!("[{why}]\n{}", diff(b"", &new)),
        };
        Ok(effect("write", &place, self.sudo, &change))
    }

    async fn run(self, context: &Context) -> Result<Output> {
        let (content, path) = (decode(&self.content, self.encoding)?, context.absolute(&self.path).await?);
        let (bytes, options) = (content.len(), WriteOptions { sudo: self.sudo, ..WriteOptions::default() });
        let how = context.executor().write_file(&path, content, options, &context.scope).await?;
        written(&path, bytes as u64, how, &format!("Wrote {} to {path}.", plural(bytes as u64, "byte")))
    }
}

/// Add to the end of a file on the target.
#[derive(Deserialize, JsonSchema)]
pub struct AppendFile {
    path: String,
    content: String,
    #[serde(default)]
    sudo: bool,
    encoding: Option<Encoding>,
}

impl Tool for AppendFile {
    const NAME: &'static str = "linux_append_file";
    const CLASS: Class = Class::Write;

    async fn effect(&self, context: &Context) -> Result<Option<Effect>> {
        let change = diff(b"", &decode(&self.content, self.encoding)?);
        Ok(effect("append to", &TargetFile::find(&self.path, context).await?, self.sudo, &change))
    }

    async fn run(self, context: &Context) -> Result<Output> {
        let (content, path) = (decode(&self.content, self.encoding)?, context.absolute(&self.path).await?);
        let (bytes, options) = (content.len(), WriteOptions { append: true, sudo: self.sudo, mode: None });
        context.executor().write_file(&path, content, options, &context.scope).await?;
        Output::new(
            format!("Added {} to {path}.", plural(bytes as u64, "byte")),
            json!({"path": path, "bytes": bytes}),
        )
    }
}

/// Replace a piece of text in a file on the target.
#[derive(Deserialize, JsonSchema)]
pub struct EditFile {
    path: String,
    /// Exactly as in the file, without line numbers. It must occur once.
    old_text: String,
    new_text: String,
    #[serde(default)]
    replace_all: bool,
    #[serde(default)]
    sudo: bool,
}

impl EditFile {
    fn apply(&self, content: &[u8]) -> Result<Vec<u8>> {
        ensure!(!self.old_text.is_empty(), "`old_text` is empty. To add text, use linux_append_file.");
        // A model sees and writes LF, whatever the file has.
        let is_crlf = memchr::memchr(b'\n', content).is_some_and(|first| content[..first].ends_with(b"\r"));
        let as_in_file =
            |text: &str| if is_crlf { text.replace("\r\n", "\n").replace('\n', "\r\n") } else { text.into() };
        let (old, new) = (as_in_file(&self.old_text), as_in_file(&self.new_text));
        let places: Vec<_> = memmem::find_iter(content, &old).collect();
        match places.len() {
            0 => {
                bail!("`old_text` is not in {}. Read the file, and copy the text with its blanks.", self.path)
            }
            count @ 2.. if !self.replace_all => {
                bail!(
                    "`old_text` occurs {count} times. Include a neighbouring line, or set replace_all to true."
                )
            }
            count => ensure!(count.saturating_mul(new.len()) <= MAX_BYTES, "The edit would add over 16 MiB."),
        }
        let (mut edited, mut from) = (Vec::new(), 0);
        for place in places {
            edited.extend_from_slice(&content[from..place]);
            edited.extend_from_slice(new.as_bytes());
            from = place + old.len();
        }
        edited.extend_from_slice(&content[from..]);
        Ok(edited)
    }
}

impl Tool for EditFile {
    const NAME: &'static str = "linux_edit_file";
    const CLASS: Class = Class::Write;

    async fn effect(&self, context: &Context) -> Result<Option<Effect>> {
        let place = TargetFile::find(&self.path, context).await?;
        let change = match preview(&place, context).await {
            Ok(old) => diff(&old, &self.apply(&old)?),
            Err(_) => diff(self.old_text.as_bytes(), self.new_text.as_bytes()),
        };
        Ok(effect("edit", &place, self.sudo, &change))
    }

    async fn run(self, context: &Context) -> Result<Output> {
        let place = TargetFile::find(&self.path, context).await?;
        let old = read_whole(&place.path, self.sudo, context).await?;
        let new = self.apply(&old)?;
        let change = if place.is_secret() { String::new() } else { diff(&old, &new) };
        let (bytes, options) =
            (new.len() as u64, WriteOptions { sudo: self.sudo, ..WriteOptions::default() });
        let how = context.executor().write_file(&place.path, new, options, &context.scope).await?;
        let change = crate::text::printable(&change);
        written(&place.path, bytes, how, format!("Edited {}.\n{change}", place.path).trim_end())
    }
}
