//! Wires the parts of one run together, and takes them apart again.

mod completion;
pub mod files;
pub mod live;
mod past;
mod printer;
mod prompts;
pub mod signals;
pub mod stdout;
pub mod surroundings;
pub mod terminal_prompt;
mod unfinished;

pub use printer::{Detail, Printer};
pub use prompts::Asking;
pub use unfinished::Driver;

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use crate::agent::{Agent, Role};
use crate::bus::{Bus, Scope};
use crate::config::Settings;
use crate::config::gate::Approve;
use crate::config::plugins::Server;
use crate::journal::{Header, Recording, Writer};
use crate::llm::Models;
use crate::plugins::Plugins;
use crate::protocol::event::Actor;
use crate::protocol::run::{Level, RunEvent};
use crate::protocol::subject::Subject;
use crate::reports;
use crate::reports::library::{Library, ORIGINALS};
use crate::run::build::Project;
use crate::tools::{self, Catalog, Gate, Grants, Registry, Services};
use crate::viewer::Share;
use prompts::Prompts;

/// Past this, the watchdog on the target finishes the clean-up.
const SHUT_DOWN_LIMIT: Duration = Duration::from_secs(10);
/// Two for tmux, one for the scratch folder, and two for short commands.
const SHELLS_FOR_A_LOAD: usize = 5;
/// The link may be down, but a busy board takes seconds to answer.
const FOOTPRINT_LIMIT: Duration = Duration::from_secs(5);

/// The commands in which a person, a model or a client chooses the tools.
const CALLING_ANY_TOOL: &[&str] = &["ide", "ask", "repl", "resume", "verify", "tool", "mcp", "run", "bridge"];

/// How one command differs from the others.
pub struct Launch {
    pub command: &'static str,
    pub subject: Option<Subject>,
    pub layout: &'static str,
    pub asking: Asking,
    /// The policy when the user set none.
    pub approve: Approve,
    pub quits_on_ctrl_c: bool,
    /// The run goes on in this recording.
    pub resumes: Option<Recording>,
}

impl Launch {
    /// For a command that prints plain text.
    pub fn plain(command: &'static str, subject: Option<Subject>) -> Self {
        Self {
            command,
            subject,
            layout: "agent",
            asking: Asking::on_terminal_if_any(),
            approve: Approve::Ask,
            quits_on_ctrl_c: true,
            resumes: None,
        }
    }
}

pub struct App {
    pub bus: Bus,
    pub registry: Arc<Registry>,
    pub models: Arc<Models>,
    pub agent: Agent,
    /// The recording.
    pub dir: PathBuf,
    /// Cancels every scope: at shut-down, on SIGTERM and SIGHUP, and with `quits_on_ctrl_c` on SIGINT.
    pub quit: CancellationToken,
    prompts: Arc<Prompts>,
    library: Library,
    share: Option<Share>,
    plugins: Plugins,
}

impl App {
    pub fn start(settings: Settings, launch: Launch) -> Result<Self> {
        let quit =
            if launch.quits_on_ctrl_c { signals::quit_token()? } else { signals::termination_token()? };
        let (mut catalog, plugins) = (tools::catalog(), start_plugins(&settings, launch.command));
        catalog.add_plugins(&plugins);
        let gate = gate(&settings, launch.approve, &catalog)?;
        let role =
            Role::find(settings.model.role.as_deref().unwrap_or(Role::DEFAULT), &settings.dirs, &catalog)?;
        let listener = settings.share.as_deref().map(Share::listen).transpose()?;
        let (bus, conversation) = match &launch.resumes {
            Some(recording) => past::take_up(recording)?,
            None => (Bus::start(new_recording(&settings)?)?, Vec::new()),
        };
        let (dir, library) = (bus.recording().dir().to_owned(), Library::new(&settings.dirs));
        if launch.resumes.is_none() {
            // An earlier recording may have been in this folder.
            library.forget(&dir);
        }
        library.announce(&dir);
        learn_secrets(&bus, &settings, &library);
        let share = listener.map(|listener| Share::start(listener, &bus)).transpose()?;
        share.iter().for_each(Share::announce);
        let Launch { command, subject, layout, asking, resumes, .. } = launch;
        let surroundings = subject.as_ref().map(|_| surroundings::present(&settings));
        if surroundings.is_some() && resumes.is_none() {
            surroundings::save(&settings, &dir);
        }
        let started = RunEvent::Started {
            command: command.into(),
            subject: subject.clone(),
            layout: layout.into(),
            surroundings,
        };
        bus.scope(Actor::System).emit(started);

        plugins.record_in(&bus.scope(Actor::System));
        let prompts = Arc::new(Prompts::new(bus.scope(Actor::System), asking));
        let services = Arc::new(Services::new(&bus, Arc::new(settings), subject, prompts.clone())?);
        if asking == Asking::InIde {
            services.runner.expect_typing();
        }
        let registry = Arc::new(Registry::new(catalog, services, gate));
        let models = Arc::new(Models::new(registry.services.settings.clone(), prompts.clone()));
        let agent = Agent::start(bus.clone(), registry.clone(), models.clone(), role);
        agent.restore(conversation);
        Ok(Self { plugins, library, share, bus, registry, models, agent, dir, quit, prompts })
    }

    pub fn services(&self) -> &Services {
        &self.registry.services
    }

    pub fn scope(&self, actor: Actor) -> Scope {
        let mut scope = self.bus.scope(actor);
        scope.cancel = self.quit.child_token();
        scope
    }

    /// Reaches the target, and loads, attaches to or opens what the user named.
    pub async fn load_subject(&self, scope: &Scope) -> Result<()> {
        let Services { targets, debuggers, subject, .. } = self.services();
        let target = targets.current();
        let Some(subject) = subject else { return target.connect(scope).await };
        target.expect_commands(SHELLS_FOR_A_LOAD, scope).await?;
        let (connected, loaded) =
            tokio::join!(target.connect(scope), Box::pin(debuggers.load(subject, scope)));
        connected.and(loaded)?;
        if let Some(program) =
            debuggers.current().filter(|it| it.lacks_debug_info()).and_then(|it| it.executable())
            && let Ok(project) = Box::pin(Project::find(&target, &program, None, scope)).await
            && let Some(command) = project.debug_command()
        {
            scope.notice(Level::Info, format!("To build it with debug info: {command}"));
        }
        Ok(())
    }

    /// Tells on stderr what happens, until the shut-down.
    pub fn print_progress(&self, detail: Detail) -> Printer {
        Printer::start(&self.bus, detail)
    }

    /// `verify` needs to know whether the run has used up its input.
    async fn record_footprint(&self) {
        let (services, scope) = (self.services(), self.bus.scope(Actor::System));
        if let Some(Subject::Program(run)) =
            services.subject.as_ref().filter(|_| services.runner.counts().real > 0)
            && let Ok(Ok(footprint)) =
                tokio::time::timeout(FOOTPRINT_LIMIT, services.runner.footprint(run, &scope)).await
            && !footprint.files.is_empty()
        {
            scope.emit(RunEvent::Footprint { footprint });
        }
    }

    /// Before the shut-down of a command that has come to its end. Whoever interrupts one means the program too.
    pub async fn spare_unfinished_run(&self, driver: Driver) {
        let scope = self.scope(Actor::System);
        if !self.quit.is_cancelled() {
            Box::pin(unfinished::settle(self.services(), driver, &scope)).await;
        }
    }

    pub async fn shut_down(&self) {
        self.quit.cancel();
        self.agent.interrupt();
        let all = async {
            self.record_footprint().await;
            tokio::join!(
                self.agent.idle(),
                self.services().shut_down(),
                self.models.shut_down(),
                self.plugins.shut_down()
            )
        };
        let _ = tokio::time::timeout(SHUT_DOWN_LIMIT, all).await;
        self.bus.close().await;
        let (recording, library) = (self.bus.recording().clone(), self.library.clone());
        let concluded = tokio::task::spawn_blocking(move || reports::conclude(&recording, &library));
        if let Some(share) = &self.share {
            share.finish().await;
        }
        // `analyze` writes a summary that is missing.
        let _ = tokio::time::timeout(SHUT_DOWN_LIMIT, concluded).await;
    }
}

/// Those that are known before the first event.
fn learn_secrets(bus: &Bus, settings: &Settings, library: &Library) {
    let (known, dir) = (bus.secrets(), bus.recording().dir());
    for secret in secrets(settings, |name| std::env::var(name).ok()) {
        known.conceal(&secret);
    }
    if settings.shows_secrets {
        known.show_programs();
    }
    known.keep_originals_in(library.private_file(dir, ORIGINALS), library.originals(dir));
    let as_text =
        |(name, value): (OsString, OsString)| Some((name.into_string().ok()?, value.into_string().ok()?));
    known.learn_variables(&std::env::vars_os().filter_map(as_text).collect());
    known.learn_variables(&settings.target.env);
    let restored = settings.target.start.variables.clone().into_iter();
    known.learn_variables(&restored.filter_map(|(name, value)| Some((name, value?))).collect());
}

/// The keys and tokens that the settings hold or name.
fn secrets(settings: &Settings, variable: impl Fn(&str) -> Option<String>) -> Vec<String> {
    let tokens = settings.plugins.values().filter_map(|plugin| match &plugin.server {
        Server::Http { token_variable: Some(name), .. } => variable(name),
        _ => None,
    });
    settings.model.keys().chain(&settings.knowledge.embed_api_key).cloned().chain(tokens).collect()
}

/// The manifest and an MCP client's list need their tools, so the run waits for them.
fn start_plugins(settings: &Settings, command: &str) -> Plugins {
    if settings.plugins.is_empty() || !CALLING_ANY_TOOL.contains(&command) {
        return Plugins(Vec::new());
    }
    tokio::task::block_in_place(|| {
        tokio::runtime::Handle::current().block_on(Plugins::start(&settings.plugins))
    })
}

fn gate(settings: &Settings, usual: Approve, catalog: &Catalog) -> Result<Gate> {
    let chosen = settings.gate.approve;
    let Some(manifest) = &settings.gate.manifest else { return Ok(Gate::new(chosen.unwrap_or(usual))) };
    // Whoever lists what is allowed does not mean that the rest is too.
    let grants = Grants::parse(&files::read_toml(manifest)?, catalog)?;
    Ok(Gate::new(chosen.unwrap_or(Approve::Ask)).with_grants(grants))
}

fn new_recording(settings: &Settings) -> Result<Writer> {
    let dir = std::path::absolute(settings.session_dir.clone().unwrap_or_else(|| new_dir(settings)))?;
    let name = dir.file_name().unwrap_or_default().to_string_lossy();
    Recording::make_room(&dir, settings.force)?;
    Writer::create(&dir, Header::new(&name, &settings.target.host))
}

fn new_dir(settings: &Settings) -> PathBuf {
    let now = jiff::ZonedDateTime::now().strftime("%Y%m%d-%H%M%S");
    let mut dir = settings.dirs.data.join("sessions").join(format!("{now}-{}", std::process::id()));
    // `verify` makes several runs within a second.
    while dir.exists() {
        dir.as_mut_os_string().push("+");
    }
    dir
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_key_and_token_of_the_settings_is_a_secret() {
        let text = "model.api_key = 'chat'\nknowledge.embed_api_key = 'embed'\n\
                plugins.far = { url = 'http://127.0.0.1/mcp', token_variable = 'FAR' }";
        let settings: Settings = toml::from_str(text).unwrap();
        assert_eq!(secrets(&settings, |name| Some(name.to_lowercase())), ["chat", "embed", "far"]);
    }
}
