//! The tools that change a service. Each uses sudo unless the account is root.

use std::time::Duration;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::command::{systemd, unit};
use super::status::Service;
use crate::exec::Command;
use crate::protocol::tool::Class;
use crate::tools::commands::writes;
use crate::tools::{Context, Effect, Output, Tool};

/// A restart may take systemd's 90 s to stop and 90 s to start.
const TIMEOUT: Duration = Duration::from_secs(200);

async fn systemctl(args: &[&str], context: &Context) -> Result<Command> {
    let is_root = context.executor().account(&context.scope).await?.is_root;
    Ok(systemd(&[&["systemctl"], args].concat()).sudo(!is_root).timeout(TIMEOUT))
}

/// The result is the service's new state, since a start can succeed and the service fail at once.
async fn change(verb: &str, name: &str, context: &Context) -> Result<Output> {
    let outcome = context.execute(systemctl(&[verb, "--", name], context).await?).await?.checked();
    let service = Service::read(name, context).await?;
    let complaint = match outcome {
        Err(error) => error.to_string(),
        Ok(_) if verb.ends_with("start") && service.active == "failed" => {
            format!("{name} started and failed.")
        }
        Ok(_) => return Output::new(service.to_string(), service),
    };
    Ok(Output::new(format!("{complaint}\n{service}"), service)?.failed(complaint))
}

macro_rules! service_tool {
    ($(#[$description:meta])* $tool:ident, $verb:literal) => {
        $(#[$description])*
        #[derive(Deserialize, JsonSchema)]
        pub struct $tool {
            service_name: String,
        }

        impl Tool for $tool {
            const NAME: &'static str = concat!("systemd_", $verb, "_service");
            const CLASS: Class = Class::Write;

            async fn effect(&self, context: &Context) -> Result<Option<Effect>> {
                Ok(Some(writes(systemctl(&[$verb, "--", unit(&self.service_name)?], context).await?, Vec::new())))
            }

            async fn run(self, context: &Context) -> Result<Output> {
                change($verb, unit(&self.service_name)?, context).await
            }
        }
    };
}

service_tool! {
    /// Start a service.
    Start, "start"
}
service_tool! {
    /// Stop a service.
    Stop, "stop"
}
service_tool! {
    /// Restart a service.
    Restart, "restart"
}
service_tool! {
    /// Make a service start at boot.
    Enable, "enable"
}
service_tool! {
    /// Keep a service from starting at boot.
    Disable, "disable"
}

/// Make systemd read its unit files again.
#[derive(Deserialize, JsonSchema)]
pub struct DaemonReload {}

impl Tool for DaemonReload {
    const NAME: &'static str = "systemd_daemon_reload";
    const CLASS: Class = Class::Write;

    async fn effect(&self, context: &Context) -> Result<Option<Effect>> {
        Ok(Some(writes(systemctl(&["daemon-reload"], context).await?, Vec::new())))
    }

    async fn run(self, context: &Context) -> Result<Output> {
        context.stdout_of(systemctl(&["daemon-reload"], context).await?).await?;
        Output::new("systemd has read its unit files again.", json!({"reloaded": true}))
    }
}
