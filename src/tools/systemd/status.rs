//! The tools that tell how services and the system stand.

use std::collections::HashMap;
use std::fmt;

use anyhow::{Context as _, Result, bail};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::command::{systemd, unit};
use super::journal;
use crate::exec::Command;
use crate::protocol::tool::Class;
use crate::text::{self, printable};
use crate::tools::{Context, Output, Tool};

const RECENT_ENTRIES: usize = 10;
const PROPERTIES: &str = "--property=Id,Description,LoadState,ActiveState,SubState,UnitFileState,FragmentPath,\
    MainPID,Result,ExecMainCode,ExecMainStatus,NRestarts,StateChangeTimestamp,MemoryCurrent";

#[derive(Serialize)]
pub struct Service {
    name: String,
    description: String,
    load: String,
    pub active: String,
    sub: String,
    /// Such as `enabled`, `disabled` or `static`.
    enabled: String,
    unit_file: String,
    since: String,
    main_pid: Option<u32>,
    /// Why it last stopped: `success`, `exit-code`, `signal`, `core-dump`, `timeout` and so on.
    result: String,
    exit_code: Option<u32>,
    signal: Option<u32>,
    restarts: u32,
    memory_bytes: Option<i64>,
    journal: Vec<journal::Entry>,
}

impl Service {
    pub async fn read(name: &str, context: &Context) -> Result<Self> {
        let (shown, recent) = tokio::join!(
            context.stdout_of(systemd(&["systemctl", "show", PROPERTIES, "--", name])),
            journal::read(journal::command(Some(name), RECENT_ENTRIES), context)
        );
        let shown = shown?;
        let properties: HashMap<_, _> = shown.lines().filter_map(|line| line.split_once('=')).collect();
        let text = |key: &str| printable(properties.get(key).unwrap_or(&"")).into_owned();
        let number = |key: &str| text(key).parse::<u32>().ok();
        if text("LoadState") == "not-found" && text("ActiveState") == "inactive" {
            let listed = list(context).await?;
            let names = listed
                .iter()
                .filter(|it| it.load != "not-found")
                .map(|it| it.name.trim_end_matches(".service"));
            let hint = text::did_you_mean(name.trim_end_matches(".service"), names);
            bail!("There is no service {name}.{hint} A new unit file needs systemd_daemon_reload.");
        }
        // The codes of waitid(2): exited, killed, dumped.
        let status_if = |codes: &[u32]| {
            number("ExecMainCode").filter(|it| codes.contains(it)).and(number("ExecMainStatus"))
        };
        Ok(Self {
            name: text("Id"),
            description: text("Description"),
            load: text("LoadState"),
            active: text("ActiveState"),
            sub: text("SubState"),
            enabled: text("UnitFileState"),
            unit_file: text("FragmentPath"),
            since: text("StateChangeTimestamp"),
            main_pid: number("MainPID").filter(|&pid| pid != 0),
            result: text("Result"),
            exit_code: status_if(&[1]),
            signal: status_if(&[2, 3]),
            restarts: number("NRestarts").unwrap_or(0),
            // An older systemd gives the largest u64 for "not set".
            memory_bytes: text("MemoryCurrent").parse().ok(),
            journal: recent.map(|excerpt| excerpt.entries).unwrap_or_default(),
        })
    }
}

impl fmt::Display for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({}): {} ({})", self.name, self.description, self.active, self.sub)?;
        let facts = [
            Some(&self.since).filter(|it| !it.is_empty()).map(|since| format!("since {since}")),
            Some(&self.load).filter(|it| *it != "loaded").cloned(),
            Some(&self.enabled).filter(|it| !it.is_empty()).cloned(),
            self.main_pid.map(|pid| format!("pid {pid}")),
            self.exit_code.map(|code| format!("last exit code {code}")),
            self.signal.map(|signal| format!("last ended by signal {signal}")),
            Some(self.restarts).filter(|&count| count > 0).map(|count| format!("restarts: {count}")),
            Some(&self.unit_file).filter(|it| !it.is_empty()).map(|file| format!("defined in {file}")),
        ];
        facts.iter().flatten().try_for_each(|fact| write!(f, ", {fact}"))?;
        self.journal.iter().try_for_each(|entry| write!(f, "\n{entry}"))
    }
}

/// Show a service's state, pid, last exit and newest log lines.
#[derive(Deserialize, JsonSchema)]
pub struct GetServiceStatus {
    service_name: String,
}

impl Tool for GetServiceStatus {
    const NAME: &'static str = "systemd_get_service_status";
    const CLASS: Class = Class::Read;

    async fn run(self, context: &Context) -> Result<Output> {
        let service = Service::read(unit(&self.service_name)?, context).await?;
        Output::new(service.to_string(), service)
    }
}

#[derive(Serialize)]
struct Listed {
    name: String,
    load: String,
    active: String,
    sub: String,
    description: String,
}

async fn list(context: &Context) -> Result<Vec<Listed>> {
    let command =
        systemd(&["systemctl", "list-units", "--type=service", "--all", "--plain", "--no-legend", "--full"]);
    let parse = |line: &str| {
        let mut words = line.split_whitespace().map(String::from);
        let (name, load, active, sub) = (words.next()?, words.next()?, words.next()?, words.next()?);
        Some(Listed { name, load, active, sub, description: words.collect::<Vec<_>>().join(" ") })
    };
    Ok(printable(&context.stdout_of(command).await?).lines().filter_map(parse).collect())
}

/// List the services with their states, failed ones first.
#[derive(Deserialize, JsonSchema)]
pub struct ListServices {}

impl Tool for ListServices {
    const NAME: &'static str = "systemd_list_services";
    const CLASS: Class = Class::Read;

    async fn run(self, context: &Context) -> Result<Output> {
        let mut services = list(context).await?;
        services.retain(|it| it.load != "not-found" || it.active != "inactive");
        services.sort_by_key(|it| (it.active != "failed", it.active == "inactive", it.sub == "exited"));
        let line = |it: &Listed| format!("{} {} ({}) {}", it.name, it.active, it.sub, it.description);
        Output::new(services.iter().map(line).collect::<Vec<_>>().join("\n"), json!({ "services": services }))
    }
}

/// Show how long the target has been up, and its load.
#[derive(Deserialize, JsonSchema)]
pub struct GetUptime {}

impl Tool for GetUptime {
    const NAME: &'static str = "systemd_get_uptime";
    const CLASS: Class = Class::Read;

    async fn run(self, context: &Context) -> Result<Output> {
        let text = context.stdout_of(Command::program(["cat", "/proc/uptime", "/proc/loadavg"])).await?;
        let numbers: Vec<f64> = text.split_whitespace().map_while(|word| word.parse().ok()).collect();
        let &[seconds, _, one, five, fifteen] =
            numbers.first_chunk().context("/proc/uptime has an unknown form.")?;
        let minutes = seconds as u64 / 60;
        let (days, hours, minutes) = (minutes / 1440, minutes / 60 % 24, minutes % 60);
        Output::new(
            format!(
                "Up {days} d {hours} h {minutes} min. Load over 1, 5 and 15 min: {one}, {five}, {fifteen}."
            ),
            json!({"uptime_seconds": seconds, "load": [one, five, fifteen]}),
        )
    }
}
