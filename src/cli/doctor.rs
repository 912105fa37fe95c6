//! `backtrail doctor`: checks the host, the target and the model, and says how to mend each lack.

use std::time::Duration;

use anyhow::Result;

use super::{Exit, output};
use crate::app::{App, Launch};
use crate::bus::Scope;
use crate::config::Settings;
use crate::exec::{Command, Executor};
use crate::protocol::event::Actor;
use crate::run::CannotContain;
use crate::ui;

const OLDEST_TESTED_GDB: u32 = 12;
const PROBE_LIMIT: Duration = Duration::from_secs(20);

#[derive(clap::Args)]
#[command(after_help = "Example:\n  backtrail doctor --target pi@board")]
pub struct DoctorArgs {}

#[derive(Clone, Copy, PartialEq)]
enum Health {
    Good,
    /// Some feature is lost.
    Limited,
    Broken,
}

struct Checkup {
    target: std::sync::Arc<Executor>,
    scope: Scope,
    any_broken: bool,
}

pub async fn run(settings: Settings) -> Result<Exit> {
    let app = App::start(settings, Launch::plain("doctor", None))?;
    let mut checkup = Checkup {
        target: app.services().targets.current(),
        scope: app.scope(Actor::System),
        any_broken: false,
    };
    checkup.host(&app);
    checkup.target(&app).await;
    checkup.model(&app).await;
    app.shut_down().await;
    Ok(Exit::found_if(checkup.any_broken))
}

impl Checkup {
    fn tell(&mut self, health: Health, what: &str, finding: &str) {
        self.any_broken |= health == Health::Broken;
        let mark = match health {
            Health::Good => "ok",
            Health::Limited => "warn",
            Health::Broken => "FAIL",
        };
        output::line(&format!("  {mark:<5} {what:<11} {}", finding.replace('\n', &format!("\n{:20}", ""))));
    }

    /// `lack` says what is lost without the part, and the remedy.
    fn tell_of(&mut self, what: &str, found: Option<String>, without: Health, lack: &str) {
        match found {
            Some(finding) => self.tell(Health::Good, what, &finding),
            None => self.tell(without, what, lack),
        }
    }

    /// The first line that a command prints, if it succeeds.
    async fn probe(&self, argv: &[&str]) -> Option<String> {
        let output = self.target.run(Command::program(argv).timeout(PROBE_LIMIT), &self.scope).await.ok()?;
        output.success().then(|| output.stdout_text().lines().next().unwrap_or_default().into())
    }

    fn host(&mut self, app: &App) {
        output::line(&format!("Host: backtrail {}", env!("CARGO_PKG_VERSION")));
        match ui::Look::load(&app.services().settings) {
            Ok(_) => self.tell(Health::Good, "settings", "the config, theme and keymap are valid"),
            Err(error) => self.tell(Health::Broken, "settings", &format!("{error:#}")),
        }
        let folder = app.dir.parent().unwrap_or(&app.dir);
        self.tell(Health::Good, "recordings", &folder.display().to_string());
        let term = std::env::var("TERM").ok().filter(|term| !matches!(term.as_str(), "" | "dumb"));
        self.tell_of(
            "terminal",
            term,
            Health::Limited,
            "TERM is unset or dumb. Set it, or use `ask` and `repl`.",
        );
    }

    async fn target(&mut self, app: &App) {
        output::line(&format!("Target: {}", self.target.name()));
        if let Err(error) = self.target.connect(&self.scope).await {
            return self.tell(Health::Broken, "login", &format!("{error:#}"));
        }
        let system = self.probe(&["uname", "-srm"]).await;
        self.tell_of(
            "shell",
            system,
            Health::Broken,
            "commands do not run. The account needs a POSIX shell.",
        );
        self.debugger(app.services().settings.gdb.path.as_deref()).await;
        for (what, argv, lack) in [
            (
                "tmux",
                ["tmux", "-V"],
                "missing, so gdb ends with the link and its console is plain. Install tmux.",
            ),
            ("compiler", ["cc", "--version"], "missing, so nothing can be built there. Install gcc."),
            ("perf", ["perf", "--version"], "missing, so nothing can be profiled. Install linux-perf."),
        ] {
            let version = self.probe(&argv).await;
            self.tell_of(what, version, Health::Limited, lack);
        }
        self.containment(app).await;
        self.kernel_limit("attaching", "yama.ptrace_scope", 0, "--pid and --name need root").await;
        self.kernel_limit("sampling", "perf_event_paranoid", 2, "perf needs root").await;
    }

    async fn debugger(&mut self, chosen: Option<&str>) {
        let gdb = chosen.unwrap_or("gdb");
        let Some(version) = self.probe(&[gdb, "--version"]).await else {
            return match self.probe(&["gdbserver", "--version"]).await.filter(|_| chosen.is_none()) {
                Some(_) => {
                    self.tell(Health::Limited, "gdb", "only gdbserver. Have gdb-multiarch on the host.")
                }
                None => {
                    let lack = format!("`{gdb}` does not run. Install gdb or gdbserver, or set --gdb-path.");
                    self.tell(Health::Broken, "gdb", &lack);
                }
            };
        };
        let major =
            version.rsplit(' ').next().and_then(|number| number.split('.').next()?.parse::<u32>().ok());
        if major.is_some_and(|major| major < OLDEST_TESTED_GDB) {
            let lack = format!(
                "{version}. Before version {OLDEST_TESTED_GDB}, gdb loses programs that start others. Install a newer one."
            );
            self.tell(Health::Limited, "gdb", &lack);
        } else {
            self.tell(Health::Good, "gdb", &version);
        }
        let python = self.probe(&[gdb, "-nx", "-batch", "-ex", "python print('available')"]).await;
        let lack = "this gdb has none, so C++ and Rust containers print raw, and a run's changes are not seen. \
                    Install the full gdb package.";
        self.tell_of("gdb python", python, Health::Limited, lack);
    }

    async fn containment(&mut self, app: &App) {
        let Err(error) = app.services().runner.try_containing(&self.scope).await else {
            return self.tell(Health::Good, "reruns", "contained: they change nothing and reach nothing");
        };
        let cause = match error.downcast_ref() {
            Some(CannotContain { reason, remedy }) => format!("{reason}.\n{remedy}"),
            None => format!("{error:#}"),
        };
        let finding = format!(
            "not contained: {cause}\nUntil then a rerun needs approval, unless the first run was seen to change nothing."
        );
        self.tell(Health::Limited, "reruns", &finding);
    }

    async fn kernel_limit(&mut self, what: &str, setting: &str, highest: i32, consequence: &str) {
        let path = format!("/proc/sys/kernel/{}", setting.replace('.', "/"));
        let Some(value) = self.probe(&["cat", &path]).await.and_then(|text| text.parse::<i32>().ok()) else {
            return;
        };
        let is_root = self.target.account(&self.scope).await.is_ok_and(|account| account.is_root);
        let lack =
            format!("{setting} is {value}, so {consequence}. Run `sudo sysctl kernel.{setting}={highest}`.");
        self.tell_of(what, (is_root || value <= highest).then(|| "allowed".into()), Health::Limited, &lack);
    }

    async fn model(&mut self, app: &App) {
        output::line("Model");
        match app.models.find(&self.scope).await {
            Ok(Some(client)) => {
                let window =
                    client.window().map(|tokens| format!(", {tokens} tokens of context")).unwrap_or_default();
                self.tell(Health::Good, "chat", &format!("{} at {}{window}", client.name(), client.url()));
            }
            Ok(None) => {
                let lack = "no server was found. Name one with --model-url, or let `backtrail demo --yes` set one up.";
                self.tell(Health::Limited, "chat", lack);
            }
            Err(error) => self.tell(Health::Broken, "chat", &format!("{error:#}")),
        }
    }
}
