//! The tools that make, copy, move and remove files and folders.

use std::time::Duration;

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::exec::{Command, quote};
use crate::protocol::tool::Class;
use crate::tools::commands::writes;
use crate::tools::target_file::TargetFile;
use crate::tools::{Context, Effect, Output, Tool};

const TIMEOUT: Duration = Duration::from_secs(600);

const REMOVE_ONE: &str = r#"[ -d "$1" ] && [ ! -L "$1" ] || exec rm "$1"
rmdir "$1" || { echo 'To remove a folder with its content, set recursive to true.' >&2; exit 1; }"#;

struct Change {
    command: Command,
    /// What it changes.
    paths: Vec<String>,
    /// What is there, or is gone, afterwards.
    path: String,
}

macro_rules! tree_tool {
    ($tool:ty, $name:literal) => {
        impl Tool for $tool {
            const NAME: &'static str = $name;
            const CLASS: Class = Class::Write;

            async fn effect(&self, context: &Context) -> Result<Option<Effect>> {
                let Change { command, paths, .. } = self.change(context).await?;
                Ok(Some(writes(command.sudo(self.sudo), paths)))
            }

            async fn run(self, context: &Context) -> Result<Output> {
                let Change { command, path, .. } = self.change(context).await?;
                let done = format!("Done: {command}");
                context.stdout_of(command.sudo(self.sudo).timeout(TIMEOUT)).await?;
                Output::new(done, json!({ "path": path }))
            }
        }
    };
}

tree_tool!(Remove, "linux_remove");
tree_tool!(MakeDirectory, "linux_make_directory");
tree_tool!(Copy, "linux_copy");
tree_tool!(Move, "linux_move");

/// An entry of a folder. If it is a link, the link is meant and not what it leads to.
async fn entry(path: &str, context: &Context) -> Result<TargetFile> {
    let path = context.absolute(path).await?;
    let path = path.trim_end_matches('/');
    let (folder, name) = path.rsplit_once('/').unwrap_or_default();
    ensure!(
        !matches!(name, "" | "." | ".."),
        "That is the root folder, or ends in a dot. Name a file or folder itself."
    );
    let folder = TargetFile::find(&format!("{folder}/"), context).await?.real;
    Ok(TargetFile { path: path.into(), real: format!("{}/{name}", folder.trim_end_matches('/')) })
}

/// Remove a file or a folder on the target.
#[derive(Deserialize, JsonSchema)]
pub struct Remove {
    path: String,
    #[serde(default)]
    recursive: bool,
    #[serde(default)]
    sudo: bool,
}

impl Remove {
    async fn change(&self, context: &Context) -> Result<Change> {
        let place = entry(&self.path, context).await?;
        let command = if self.recursive {
            Command::program(["rm", "-r", &place.path])
        } else {
            Command::script(REMOVE_ONE, &[&place.path]).shown_as(format!("rm -d {}", quote(&place.path)))
        };
        Ok(Change { command, paths: place.names(), path: place.path })
    }
}

/// Make a folder on the target.
#[derive(Deserialize, JsonSchema)]
pub struct MakeDirectory {
    path: String,
    /// Also make missing parents; true by default.
    parents: Option<bool>,
    #[serde(default)]
    sudo: bool,
}

impl MakeDirectory {
    async fn change(&self, context: &Context) -> Result<Change> {
        let place = TargetFile::find(&self.path, context).await?;
        let argv = [Some("mkdir"), self.parents.unwrap_or(true).then_some("-p"), Some(&place.path)];
        Ok(Change {
            command: Command::program(argv.iter().flatten()),
            paths: place.names(),
            path: place.path,
        })
    }
}

/// Copy a file or a folder within the target.
#[derive(Deserialize, JsonSchema)]
pub struct Copy {
    src: String,
    dst: String,
    #[serde(default)]
    recursive: bool,
    #[serde(default)]
    sudo: bool,
}

impl Copy {
    async fn change(&self, context: &Context) -> Result<Change> {
        let (from, to) =
            (TargetFile::find(&self.src, context).await?, TargetFile::find(&self.dst, context).await?);
        let argv = [Some("cp"), self.recursive.then_some("-R"), Some(&from.path), Some(&to.path)];
        // Under another name a key could be read freely, so a grant must cover where it may come from.
        let sources = if from.is_secret() || self.recursive || self.sudo { from.names() } else { Vec::new() };
        let command = Command::program(argv.iter().flatten());
        Ok(Change { command, paths: [to.names(), sources].concat(), path: to.path })
    }
}

/// Move or rename a file or a folder on the target.
#[derive(Deserialize, JsonSchema)]
pub struct Move {
    src: String,
    dst: String,
    #[serde(default)]
    sudo: bool,
}

impl Move {
    async fn change(&self, context: &Context) -> Result<Change> {
        let (from, to) = (entry(&self.src, context).await?, TargetFile::find(&self.dst, context).await?);
        let command = Command::program(["mv", "-f", &from.path, &to.path]);
        Ok(Change { command, paths: [from.names(), to.names()].concat(), path: to.path })
    }
}
