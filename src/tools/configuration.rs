//! `configuration_*`: which target the tools work on, and its variables.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::commands::{one_line, writes};
use super::{Catalog, Context, Effect, Output, Tool};
use crate::exec::{Address, quote};
use crate::protocol::run::LinkState;
use crate::protocol::tool::Class;

pub fn register(catalog: &mut Catalog) {
    catalog.add::<SetTargetHost>();
    catalog.add::<GetTargetHost>();
    catalog.add::<SetRemoteEnv>();
    catalog.add::<UnsetRemoteEnv>();
    catalog.add::<GetRemoteEnv>();
}

/// Connect to another machine over SSH. Later calls run there.
#[derive(Deserialize, JsonSchema)]
struct SetTargetHost {
    /// A name, an address, an SSH alias, `vm`, or `local` for this machine.
    host: String,
    port: Option<u16>,
    username: Option<String>,
    /// The password, or its @secret handle. Not needed with a key.
    password: Option<String>,
}

impl SetTargetHost {
    fn target(&self) -> Result<String> {
        if matches!(self.host.trim(), "local" | "vm") {
            return Ok(self.host.trim().into());
        }
        let Address { user, host, port } = self.host.parse()?;
        let user = self.username.clone().filter(|name| !name.is_empty()).or(user);
        Ok(Address { user, host, port: self.port.or(port) }.checked()?.to_string())
    }
}

impl Tool for SetTargetHost {
    const NAME: &'static str = "configuration_setTargetHost";
    const CLASS: Class = Class::Write;

    async fn effect(&self, _: &Context) -> Result<Option<Effect>> {
        let how = if self.password.is_some() { ", and log in there with a password" } else { "" };
        Ok(Some(writes(format!("switch the target to {}{how}", self.target()?), Vec::new())))
    }

    async fn run(self, context: &Context) -> Result<Output> {
        let target = self.target()?;
        let password = self.password.filter(|password| !password.is_empty());
        context.services.targets.switch(&target, password, &context.scope).await?;
        context.services.debuggers.leave_old_target().await;
        GetTargetHost {}.run(context).await
    }
}

/// Show which machine the tools work on.
#[derive(Deserialize, JsonSchema)]
struct GetTargetHost {}

impl Tool for GetTargetHost {
    const NAME: &'static str = "configuration_getTargetHost";
    const CLASS: Class = Class::Read;

    async fn run(self, context: &Context) -> Result<Output> {
        let executor = context.executor();
        let (name, connected) = (executor.name(), executor.link().borrow().state == LinkState::Up);
        let Some(address) = executor.address() else {
            let data = json!({"target": name, "host": name, "connected": true});
            return Output::new("The target is this machine.", data);
        };
        let state = if connected { "connected" } else { "not connected at present" };
        Output::new(
            format!("The target is {address}, over SSH ({state})."),
            json!({
                "target": name, "host": address.host, "port": address.port, "username": address.user,
                "connected": connected,
            }),
        )
    }
}

/// Set a variable for every later command, job and gdb on the target.
#[derive(Deserialize, JsonSchema)]
struct SetRemoteEnv {
    name: String,
    value: String,
}

impl Tool for SetRemoteEnv {
    const NAME: &'static str = "configuration_setRemoteEnv";
    const CLASS: Class = Class::Write;

    async fn effect(&self, _: &Context) -> Result<Option<Effect>> {
        Ok(Some(writes(format!("export {}={}", quote(&self.name), quote(&self.value)), Vec::new())))
    }

    async fn run(self, context: &Context) -> Result<Output> {
        context.services.targets.set_env(&self.name, Some(&self.value))?;
        GetRemoteEnv {}.run(context).await
    }
}

/// Stop setting a variable on the target.
#[derive(Deserialize, JsonSchema)]
struct UnsetRemoteEnv {
    name: String,
}

impl Tool for UnsetRemoteEnv {
    const NAME: &'static str = "configuration_unsetRemoteEnv";
    const CLASS: Class = Class::Write;

    async fn effect(&self, _: &Context) -> Result<Option<Effect>> {
        ensure!(!self.name.is_empty(), "`name` is empty. configuration_getRemoteEnv lists the variables.");
        Ok(Some(writes(format!("unset {}", quote(&self.name)), Vec::new())))
    }

    async fn run(self, context: &Context) -> Result<Output> {
        context.services.targets.set_env(&self.name, None)?;
        GetRemoteEnv {}.run(context).await
    }
}

/// List the variables that backtrail sets on the target.
#[derive(Deserialize, JsonSchema)]
struct GetRemoteEnv {}

impl Tool for GetRemoteEnv {
    const NAME: &'static str = "configuration_getRemoteEnv";
    const CLASS: Class = Class::Read;

    async fn run(self, context: &Context) -> Result<Output> {
        let shown = |(name, value): (String, String)| {
            let is_secret =
                ["PASSWORD", "PASSWD", "TOKEN", "SECRET", "_KEY"].iter().any(|it| name.ends_with(it));
            (name, if is_secret { context.scope.bus.secrets().conceal(&value) } else { value })
        };
        let env: BTreeMap<_, _> = context.executor().env().into_iter().map(shown).collect();
        let lines: Vec<_> = env.iter().map(|(name, value)| format!("{name}={}", one_line(value))).collect();
        let text = if env.is_empty() { "No variable is set.".into() } else { lines.join("\n") };
        Output::new(text, json!({ "env": env }))
    }
}
