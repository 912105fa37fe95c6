//! The tools that copy a file between this machine and the target.

use std::sync::Arc;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;

use super::write::written;
use crate::exec::{self, Endpoint, Executor};
use crate::protocol::tool::Class;
use crate::tools::commands::writes;
use crate::tools::target_file::TargetFile;
use crate::tools::{Context, Effect, Output, Tool};

struct Side {
    executor: Arc<Executor>,
    place: TargetFile,
    sudo: bool,
}

impl Side {
    async fn new(executor: Arc<Executor>, path: &str, sudo: bool, context: &Context) -> Result<Self> {
        Ok(Self { place: TargetFile::find_on(&executor, path, context).await?, executor, sudo })
    }

    fn endpoint(&self) -> Endpoint<'_> {
        Endpoint { executor: &self.executor, path: &self.place.path, sudo: self.sudo }
    }
}

impl std::fmt::Display for Side {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let machine = if self.executor.is_local() { "this machine" } else { self.executor.name() };
        write!(f, "{} on {machine}{}", self.place, if self.sudo { " (with sudo)" } else { "" })
    }
}

/// A destination that ends in a slash is a folder, in which the file keeps its name.
fn destination(from: &str, to: &str) -> String {
    let name = from.rsplit('/').next().filter(|_| to.ends_with('/'));
    format!("{to}{}", name.unwrap_or_default())
}

macro_rules! transfer_tool {
    ($tool:ty, $name:literal) => {
        impl Tool for $tool {
            const NAME: &'static str = $name;
            const CLASS: Class = Class::Write;

            async fn effect(&self, context: &Context) -> Result<Option<Effect>> {
                let (from, to) = self.sides(context).await?;
                let needs_person = from.place.is_secret().then(|| "it copies a key or a password".into());
                Ok(Some(Effect { needs_person, ..writes(format!("copy {from} to {to}"), to.place.names()) }))
            }

            async fn run(self, context: &Context) -> Result<Output> {
                let (from, to) = self.sides(context).await?;
                let (bytes, how) = exec::transfer(from.endpoint(), to.endpoint(), &context.scope).await?;
                written(&to.place.path, bytes, how, &format!("Copied {bytes} bytes to {to}."))
            }
        }
    };
}

transfer_tool!(Upload, "linux_upload");
transfer_tool!(Download, "linux_download");

/// Copy a file from the user's machine to the target.
#[derive(Deserialize, JsonSchema)]
pub struct Upload {
    local_path: String,
    remote_path: String,
    #[serde(default)]
    sudo: bool,
}

impl Upload {
    async fn sides(&self, context: &Context) -> Result<(Side, Side)> {
        let to = destination(&self.local_path, &self.remote_path);
        let from = Side::new(context.services.targets.host(), &self.local_path, false, context).await?;
        Ok((from, Side::new(context.executor(), &to, self.sudo, context).await?))
    }
}

/// Copy a file from the target to the user's machine.
#[derive(Deserialize, JsonSchema)]
pub struct Download {
    remote_path: String,
    local_path: String,
    #[serde(default)]
    sudo: bool,
}

impl Download {
    async fn sides(&self, context: &Context) -> Result<(Side, Side)> {
        let to = destination(&self.remote_path, &self.local_path);
        let from = Side::new(context.executor(), &self.remote_path, self.sudo, context).await?;
        Ok((from, Side::new(context.services.targets.host(), &to, false, context).await?))
    }
}
