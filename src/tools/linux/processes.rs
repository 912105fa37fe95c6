//! `linux_get_processes`, from /proc, since busybox's `ps` tells little.

use std::collections::HashMap;

use anyhow::{Context as _, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::exec::{Command, Stat};
use crate::protocol::tool::Class;
use crate::tools::commands::one_line;
use crate::tools::{Context, Output, Tool};

const MAX_PROCESSES: usize = 2000;
const MAX_SHOWN: usize = 200;
const TICKS_PER_SECOND: f64 = 100.0;

/// Six parts, with NULs between them. The last may hold more.
const SNAPSHOT: &str = r#"cd /proc || exit; exec 2>/dev/null
printf '%s\0' $PPID; cat uptime; printf '\0'; cat /etc/passwd; printf '\0'; cat [0-9]*/stat; printf '\0'
grep -E '^(Uid|VmRSS):' /dev/null [0-9]*/status; printf '\0\n'; head -c 300 [0-9]*/cmdline; true"#;

/// List the processes on the target, busiest first.
#[derive(Deserialize, JsonSchema)]
pub struct GetProcesses {
    /// Only those whose command contains this.
    filter: Option<String>,
}

#[derive(Serialize)]
struct Process {
    pid: u32,
    ppid: u32,
    user: String,
    state: char,
    /// Over its whole life, as `ps` gives it.
    cpu_percent: f64,
    rss_kb: u64,
    threads: u64,
    name: String,
    /// Empty for a kernel thread or a zombie.
    command: String,
}

fn parse(snapshot: &str) -> Option<Vec<Process>> {
    let [own_parent, uptime, accounts, stats, statuses, commands] =
        snapshot.splitn(6, '\0').collect::<Vec<_>>().try_into().ok()?;
    let uptime: f64 = uptime.split(' ').next()?.parse().ok()?;
    let users: HashMap<_, _> = accounts
        .lines()
        .filter_map(|line| Some((line.split(':').nth(2)?, line.split(':').next()?)))
        .collect();
    let statuses: HashMap<_, _> = statuses
        .lines()
        .filter_map(|line| {
            line.split_once('\t').and_then(|(key, value)| Some((key, value.split_whitespace().next()?)))
        })
        .collect();
    let commands: HashMap<_, _> =
        commands.split("\n==> ").filter_map(|part| part.split_once("/cmdline <==\n")).collect();
    let stats: Vec<_> = stats.lines().filter_map(Stat::parse).collect();
    let own_session = stats.iter().find(|stat| stat.pid.to_string() == own_parent).map(|stat| stat.session);
    let process = |stat: &Stat| {
        let status = |key: &str| statuses.get(&*format!("{}/status:{key}:", stat.pid)).copied();
        let age = (uptime - stat.started as f64 / TICKS_PER_SECOND).max(1.0);
        let uid = status("Uid").unwrap_or("?");
        Process {
            pid: stat.pid,
            ppid: stat.parent,
            user: users.get(uid).unwrap_or(&uid).to_string(),
            state: stat.state,
            cpu_percent: (stat.cpu as f64 / TICKS_PER_SECOND / age * 1000.0).round() / 10.0,
            rss_kb: status("VmRSS").and_then(|it| it.parse().ok()).unwrap_or(0),
            threads: stat.threads,
            name: stat.name.into(),
            command: commands.get(&*stat.pid.to_string()).unwrap_or(&"").replace('\0', " ").trim_end().into(),
        }
    };
    Some(stats.iter().filter(|stat| Some(stat.session) != own_session).map(process).collect())
}

impl Tool for GetProcesses {
    const NAME: &'static str = "linux_get_processes";
    const CLASS: Class = Class::Read;

    async fn run(self, context: &Context) -> Result<Output> {
        let command =
            Command::shell(SNAPSHOT).shown_as("cat /proc/*/stat …").hide_output().max_output(64 << 20);
        let mut processes =
            parse(&context.stdout_of(command).await?).context("The target's /proc cannot be read.")?;
        let filter = self.filter.unwrap_or_default().to_lowercase();
        // Kernel threads are many, and rarely meant.
        processes.retain(|it| match &*filter {
            "" => !it.command.is_empty() || matches!(it.state, 'Z' | 'D'),
            filter => format!("{} {}", it.name, it.command).to_lowercase().contains(filter),
        });
        processes.sort_by(|a, b| b.cpu_percent.total_cmp(&a.cpu_percent).then(b.rss_kb.cmp(&a.rss_kb)));
        let total = processes.len();
        processes.truncate(MAX_PROCESSES);
        let mut text = "PID PPID USER STATE CPU% RSS_KB COMMAND".to_owned();
        for Process { pid, ppid, user, state, cpu_percent, rss_kb, name, command, .. } in
            processes.iter().take(MAX_SHOWN)
        {
            let command = if command.is_empty() { &format!("[{name}]") } else { command };
            text += &format!(
                "\n{pid} {ppid} {} {state} {cpu_percent} {rss_kb} {}",
                one_line(user),
                one_line(command)
            );
        }
        if total > MAX_SHOWN {
            text += &format!("\n[{} more: use `filter`]", total - MAX_SHOWN);
        } else if total == 0 {
            text = format!("No process's command contains {filter:?}.");
        }
        Output::new(text, json!({"processes": processes, "total": total}))
    }
}
