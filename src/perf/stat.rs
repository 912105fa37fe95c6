//! `perf stat`: counters over a whole run.

use anyhow::{Result, bail};
use serde::Serialize;

use super::install::Install;
use super::spared::Spared;
use super::workload::{Job, Meter, Sign, complaint};
use crate::bus::Scope;
use crate::exec::{Command, Executor, nonce};
use crate::text::count;

const USUAL_EVENTS: &str = "task-clock,context-switches,cpu-migrations,page-faults,cycles,instructions,\
                            branches,branch-misses,cache-misses";

#[derive(Debug, Default, PartialEq, Serialize)]
pub struct Stat {
    pub counters: Vec<Counter>,
    /// The events that the target cannot count.
    pub unsupported: Vec<String>,
    /// `None` when the time ran out first.
    pub exit_code: Option<i32>,
    #[serde(skip)]
    how: String,
    /// The program, if it outlasted the time and runs on.
    #[serde(skip)]
    pub spared: Option<Spared>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Counter {
    pub event: String,
    pub value: f64,
    pub unit: String,
    /// perf's reading of it, such as `0.98 CPUs utilized`.
    pub metric: String,
}

pub async fn run(job: &Job, events: Option<&str>, executor: &Executor, scope: &Scope) -> Result<Stat> {
    let install = Install::probe(executor, scope).await?;
    let file = format!("/tmp/backtrail-stat-{}", nonce()?);
    let events =
        events.unwrap_or(USUAL_EVENTS).split_whitespace().collect::<Vec<_>>().join(",").replace(",,", ",");
    let perf = ["perf", "stat", "-x", ";", "-e", &events, "-o", &file].map(String::from).into();
    let meter = Meter { perf: Some((perf, &install)), sampler: Vec::new(), sign: Sign::Created(&file) };
    let ended = job.run(meter, executor, scope).await;
    let take = Command::script(r#"cat "$1"; rm -f "$1""#, &[&file]).shown_as(format!("cat {file}"));
    let text = executor.run(take.sudo(job.sudo), scope).await?.stdout_text().into_owned();
    let (ended, stat) = (ended?, parse(&text));
    if stat == Stat::default() {
        let said = ended.stderr.split("Run 'perf list'").next().unwrap_or_default();
        bail!("perf counted nothing: {}\n`perf list` on the target names the events.", complaint(said));
    }
    Ok(Stat { exit_code: ended.exit_code, how: ended.how, spared: ended.spared, ..stat })
}

/// `VALUE;UNIT;EVENT;TIME;PERCENT;METRIC;METRIC UNIT`
fn parse(text: &str) -> Stat {
    let mut stat = Stat::default();
    for line in text.lines() {
        let fields: Vec<_> = line.split(';').collect();
        let [value, unit, event, ref rest @ ..] = fields[..] else { continue };
        // perf follows the locale's decimal mark.
        match value.replace(',', ".").parse() {
            Ok(value) => {
                let metric = rest.get(2..).unwrap_or_default().join(" ").trim().into();
                stat.counters.push(Counter { event: event.into(), value, unit: unit.into(), metric });
            }
            Err(_) if value == "<not supported>" => stat.unsupported.push(event.into()),
            // It never ran, or never on this kind of core.
            Err(_) if value == "<not counted>" => {
                let metric = "not counted".into();
                stat.counters.push(Counter { event: event.into(), value: 0.0, unit: unit.into(), metric });
            }
            Err(_) => {}
        }
    }
    stat
}

impl std::fmt::Display for Stat {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.how)?;
        for Counter { event, value, unit, metric } in &self.counters {
            let value = if value.fract() == 0.0 { count(*value as u64) } else { format!("{value:.2}") };
            let metric = if metric.is_empty() { String::new() } else { format!(" ({metric})") };
            write!(f, "\n{event}: {}{metric}", format!("{value} {unit}").trim())?;
        }
        if !self.unsupported.is_empty() {
            write!(
                f,
                "\nNot supported: {}. The target lacks these hardware counters, as virtual machines mostly do. \
                 Recording still works, with cpu-clock.",
                self.unsupported.join(", ")
            )?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counters_are_read_from_a_hybrid_cpu_and_a_german_locale() {
        let stat = parse(
            "# started on Fri\n\n812,50;msec;task-clock;812500000;100,00;0,980;CPUs utilized\n\
             2400000;;cpu_core/cycles/;1;99,00;;\n<not counted>;;cpu_atom/cycles/;0;0,00;;\n\
             ;;;;;0,4;stalled cycles per insn\n<not supported>;;branches;0;100,00;;\n",
        );
        let values: Vec<_> = stat.counters.iter().map(|it| (&*it.event, it.value)).collect();
        assert_eq!(values, [("task-clock", 812.5), ("cpu_core/cycles/", 2.4e6), ("cpu_atom/cycles/", 0.0)]);
        assert!(stat.to_string().contains("task-clock: 812.50 msec (0,980 CPUs utilized)"));
        assert_eq!(stat.unsupported, ["branches"]);
    }
}
