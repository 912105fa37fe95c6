//! A place on the target in which a program can change nothing and reach nothing.
//!
//! It is made of the kernel's namespaces and overlays, by shell scripts, so that the target needs only util-linux or
//! busybox. `survey` looks at the target, `plan` decides on the mounts, `script` writes that down, and the `keeper`
//! carries it out.

mod keeper;
mod plan;
mod script;
mod survey;

use std::path::Path;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, bail};

use super::cannot_contain::CannotContain;
use super::watch::Journal;
use crate::bus::Scope;
use crate::config::containment::ContainmentSettings;
use crate::exec::{Command, Enclosure, Executor, lock, nonce, quote};
use crate::protocol::footprint::{Footprint, Obstacle, Reach};
use keeper::{Keeper, Refused};
use plan::Planner;
use script::Script;
use survey::Survey;

/// Where the program's terminal shows inside.
const TERMINAL: &str = "/dev/console";
const THREADS_A_PROCESS: u32 = 16;
const MAX_MOUNTS: usize = 1000;
/// With fewer free blocks or inodes than this, the disk counts as full.
const NEARLY_NONE: u64 = 16;

/// It ends when its last clone is dropped, with all its processes and files.
#[derive(Clone)]
pub struct Sandbox(Arc<Inner>);

struct Inner {
    keeper: Keeper,
    inside: Executor,
    start_shell: String,
    real_run: Mutex<Footprint>,
}

impl Sandbox {
    /// The first of `folders` is the working folder. An error is `CannotContain` if the target is the cause.
    pub(super) async fn open(
        target: &Executor,
        folders: &[&str],
        journal: Journal,
        caps: &ContainmentSettings,
        scope: &Scope,
    ) -> Result<Self> {
        let survey = Survey::take(target, folders, scope).await?;
        if !survey.missing_tools.is_empty() {
            bail!(CannotContain::lacking(&survey.missing_tools));
        }
        let planner = Planner::new(&survey, &journal.footprint.files);
        let questions = planner.questions();
        let (entries, keeper) = tokio::try_join!(
            survey::look_at(target, &questions, &planner.split, scope),
            Keeper::start(target, survey.account.is_privileged, scope),
        )?;
        let plan = planner.plan(&entries);
        if plan.mounts.len() > MAX_MOUNTS {
            bail!(CannotContain::crowded(plan.mounts.len(), MAX_MOUNTS));
        }
        let before_images = journal.before_images.as_deref();
        let start_shell = format!("/dev/.backtrail/{}", nonce()?);
        let code = [
            settings(&survey, caps, &start_shell),
            include_str!("keeper.sh").into(),
            Script { plan: &plan, survey: &survey, entries: &entries, before_images }.write(),
            "open_sandbox".into(),
        ];
        let opened = keeper.ask(&code.join("\n"), scope).await.map_err(|error| match error.downcast() {
            Ok(Refused(complaint)) => CannotContain::refused(&complaint).into(),
            Err(other) => other,
        })?;
        let (init, rejoin) = opened.split_once(' ').context("The sandbox did not tell its process.")?;
        let mut enter = vec![survey.nsenter.clone()];
        if !survey.account.is_privileged {
            enter.extend([format!("--user=/proc/{}/ns/user", keeper.pid()), "--preserve-credentials".into()]);
        }
        let threads = max_threads(caps).to_string();
        let words = ["-t", init, "-m", "-p", "-n", "-i", "--"].into_iter().chain(rejoin.split(' '));
        let words = words.chain(["sh", "-c", include_str!("enter.sh"), "sh", &start_shell, &threads]);
        enter.extend(words.map(String::from));
        let inside = target.inside(Enclosure { enter, start_shell: start_shell.clone() });
        Ok(Self(Arc::new(Inner { keeper, inside, start_shell, real_run: Mutex::new(journal.footprint) })))
    }

    /// Runs commands inside, where the files have their usual paths. What they change lasts until `reset`.
    pub fn target(&self) -> &Executor {
        &self.0.inside
    }

    /// The shell inside that resets the files before it starts a program.
    pub(super) fn start_shell(&self) -> &str {
        &self.0.start_shell
    }

    /// Undoes all since `keep`, or since the sandbox was opened. Each start under gdb does so by itself.
    pub async fn reset(&self, scope: &Scope) -> Result<()> {
        let start_nothing = Command::program([&self.0.start_shell, "-c", "exec true"]).quiet();
        self.target().run(start_nothing, scope).await?.checked().map(drop)
    }

    /// Makes the present files the state that a reset goes back to.
    pub async fn keep(&self, scope: &Scope) -> Result<()> {
        self.0
            .keeper
            .ask("answer keep_files", scope)
            .await
            .context("Cannot keep the sandbox's files")
            .map(drop)
    }

    /// Tells of a real run that came after the sandbox was opened, and changed no file.
    pub(super) fn follow(&self, real_run: &Footprint) {
        lock(&self.0.real_run).clone_from(real_run);
    }

    /// Has the next reset show what has changed outside since the last, such as a program that was rebuilt.
    pub(super) async fn expire(&self, scope: &Scope) -> Result<()> {
        self.0.keeper.ask("answer expire_files", scope).await.map(drop)
    }

    /// Lets a terminal of the target show inside, and gives its path there.
    pub(super) async fn admit_terminal(&self, path: &str, scope: &Scope) -> Result<&'static str> {
        let admitted = self.0.keeper.ask(&format!("answer admit_terminal {}", quote(path)), scope).await;
        admitted.map(|_| TERMINAL).context("Cannot give the contained program a terminal")
    }

    /// What is likely to have got in the way of the last run, which printed `output`.
    pub async fn obstacle(&self, output: &str, scope: &Scope) -> Result<Option<Obstacle>> {
        let told = self.0.keeper.ask("tell_obstacles", scope).await?;
        Ok(obstacle(&told, output, &lock(&self.0.real_run)))
    }
}

fn max_threads(caps: &ContainmentSettings) -> u32 {
    // The kernel takes no smaller limit on process ids.
    caps.processes.get().saturating_mul(THREADS_A_PROCESS).max(512)
}

/// The variables that `keeper.sh` reads.
fn settings(survey: &Survey, caps: &ContainmentSettings, start_shell: &str) -> String {
    let memory_kib = (u64::from(caps.memory_mib.get()) << 10).min(survey.available_kib / 2);
    let disk_kib = (u64::from(caps.disk_mib.get()) << 10).min(survey.available_kib / 4);
    let start_name = Path::new(start_shell).file_name().unwrap_or_default().display();
    let variables = [
        ("is_privileged", survey.account.is_privileged.to_string()),
        ("user", survey.account.user.to_string()),
        ("group", survey.account.group.to_string()),
        ("disk_kib", disk_kib.to_string()),
        ("max_pages", (memory_kib / survey.page_kib).to_string()),
        ("max_processes", caps.processes.to_string()),
        ("max_threads", max_threads(caps).to_string()),
        ("init_script", include_str!("init.sh").into()),
        ("limits_script", include_str!("limits.sh").into()),
        ("start_script", include_str!("start.sh").replace("@SECONDS@", &caps.cpu_seconds.to_string())),
        ("start_name", start_name.to_string()),
    ];
    variables.iter().map(|(name, value)| format!("{name}={}\n", quote(value))).collect()
}

/// `told` is the answer of `tell_obstacles`. The phrases are those of glibc and musl.
fn obstacle(told: &str, output: &str, real_run: &Footprint) -> Option<Obstacle> {
    let words: Vec<_> = told.split(' ').collect();
    let number = |at: usize| words.get(at).and_then(|word| word.parse::<u64>().ok());
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| output.contains(phrase));
    let reached = |reach| real_run.reached.contains(&reach);
    let signs = [
        (words.contains(&"memory"), Obstacle::Memory),
        (words.contains(&"processes"), Obstacle::Processes),
        ([0, 1].into_iter().filter_map(number).any(|free| free < NEARLY_NONE), Obstacle::Disk),
        (says(&["Value too large for"]), Obstacle::ForeignOwner),
        (says(&["Invalid cross-device link", "Cross-device link"]), Obstacle::CrossDevice),
        (says(&["Read-only file system"]), Obstacle::ReadOnly),
        (number(2).is_some_and(|lost| lost > 0) || reached(Reach::Socket), Obstacle::Network),
        (says(&["Network is unreachable", "Network unreachable"]), Obstacle::Network),
        (reached(Reach::Device), Obstacle::Device),
    ];
    signs.into_iter().find_map(|(is_seen, obstacle)| is_seen.then_some(obstacle))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cap_that_was_met_comes_before_what_the_program_says() {
        let find = |told, output| obstacle(told, output, &Footprint::default());
        assert_eq!(find("900 900 0", "all is well"), None);
        assert_eq!(find("900 900 2 memory", "Read-only file system"), Some(Obstacle::Memory));
        assert_eq!(find("0 900 0", ""), Some(Obstacle::Disk));
        assert_eq!(find("900 900 1", ""), Some(Obstacle::Network));
        assert_eq!(
            find("900 900 0", "a: Value too large for defined data type"),
            Some(Obstacle::ForeignOwner)
        );
    }
}
