//! One target: its link, its resident shells and its environment.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::sync::{OnceCell, Semaphore, watch};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::link::{Link, LinkReport};
use super::shell::{Frame, Shell, start_persistently};
use super::ssh::{Address, Connection, Reconnecting, Route};
use super::sudo_access::Sudo;
use super::{Command, local, lock, quote};
use crate::bus::{Bus, Scope};
use crate::config::target::Start;
use crate::protocol::invocation::check_variable;
use crate::protocol::ports::Prompter;
use crate::protocol::run::LinkState;

/// A burst of commands shares this many shells. OpenSSH allows ten channels, and gdb needs some.
const TURNS: usize = 4;
/// Of the shells that wait for a command.
const MAX_IDLE: usize = 6;

/// A shell that takes longer to settle is taken to have left a process behind.
const SETTLE_TIMEOUT: Duration = Duration::from_millis(150);
const SHUT_DOWN_TIMEOUT: Duration = Duration::from_secs(4);

const ASK_ACCOUNT: &str =
    r#"printf '%s\0' "$(id -u)" "$HOME" "$PWD" "$(command -v bash)"; cat /proc/self/environ 2>/dev/null; :"#;

/// The way into a sandbox.
#[derive(Clone)]
pub struct Enclosure {
    /// The words that run a command inside. Its working folder and its own words follow them.
    pub enter: Vec<String>,
    /// The shell that a debugger must start its program with.
    pub start_shell: String,
}

/// The account that commands run as.
pub struct Account {
    pub is_root: bool,
    pub home: String,
    /// Where commands start.
    pub cwd: String,
    pub has_bash: bool,
    /// What a program inherits, apart from `Executor::env`.
    pub variables: BTreeMap<String, String>,
}

/// A program that was looked for.
#[derive(Clone)]
pub(super) struct Found {
    pub path: String,
    pub head: Vec<u8>,
}

#[derive(Clone)]
pub struct Executor(pub(super) Arc<Inner>, pub(super) Option<Arc<Enclosure>>);

pub(super) struct Inner {
    pub report: Arc<LinkReport>,
    pub ssh: Option<Arc<dyn Connection>>,
    env: Mutex<BTreeMap<String, String>>,
    /// The copy of backtrail's own standard input.
    pub own_input: OnceLock<String>,
    /// By the words that each was last looked for with.
    pub found: Mutex<HashMap<Vec<String>, Found>>,
    start: Start,
    account: OnceCell<Account>,
    /// Each yields its shell once the last command there has left nothing behind.
    idle: Mutex<Vec<JoinHandle<Option<Shell>>>>,
    pub turns: Semaphore,
    pub sudo: Sudo,
    /// Ends the commands and processes that are under way.
    pub closing: CancellationToken,
    pub tasks: TaskTracker,
}

impl Executor {
    pub(super) fn local(bus: &Bus, start: Start, prompter: Arc<dyn Prompter>) -> Self {
        Self::new(Arc::new(LinkReport::new("local", bus, LinkState::Up)), None, start, prompter)
    }

    pub(super) fn over_ssh(
        name: &str,
        route: Route,
        password: Option<String>,
        bus: &Bus,
        prompter: Arc<dyn Prompter>,
    ) -> Self {
        let report = Arc::new(LinkReport::new(name, bus, LinkState::Down));
        let connection = Reconnecting::new(route, password, prompter.clone(), report.clone());
        Self::new(report, Some(Arc::new(connection)), Start::default(), prompter)
    }

    fn new(
        report: Arc<LinkReport>,
        ssh: Option<Arc<dyn Connection>>,
        start: Start,
        prompter: Arc<dyn Prompter>,
    ) -> Self {
        Self(
            Arc::new(Inner {
                report,
                ssh,
                env: Mutex::default(),
                own_input: OnceLock::new(),
                found: Mutex::default(),
                start,
                account: OnceCell::new(),
                idle: Mutex::default(),
                turns: Semaphore::new(TURNS),
                sudo: Sudo::new(prompter),
                closing: CancellationToken::new(),
                tasks: TaskTracker::new(),
            }),
            None,
        )
    }

    /// `local`, or the target as the user named it.
    pub fn name(&self) -> &str {
        &self.0.report.name
    }

    /// Whether its files and processes are the very ones that backtrail sees.
    pub fn is_local(&self) -> bool {
        self.0.ssh.is_none() && self.1.is_none()
    }

    /// Of an SSH target, with user and port filled in.
    pub fn address(&self) -> Option<Address> {
        self.0.ssh.as_ref().map(|ssh| ssh.address())
    }

    /// Makes sure that commands can run. Every other method does so itself.
    pub async fn connect(&self, scope: &Scope) -> Result<()> {
        if let Some(ssh) = &self.0.ssh {
            scope.cancellable(ssh.clone().connect(scope)).await??;
        }
        self.account(scope).await.map(drop)
    }

    /// Connects, and opens shells side by side until `count` are idle. One that is opened when it is needed delays its
    /// command by two round trips.
    pub async fn expect_commands(&self, count: usize, scope: &Scope) -> Result<()> {
        let Some(ssh) = &self.0.ssh else { return Ok(()) };
        scope.cancellable(ssh.clone().connect(scope)).await??;
        let mut idle = lock(&self.0.idle);
        while idle.len() < count.min(MAX_IDLE) {
            let ssh = ssh.clone();
            let open = |code: String| async move { ssh.open_spare(&code).await };
            idle.push(tokio::spawn(async { Shell::start_remote(open).await.ok() }));
        }
        Ok(())
    }

    /// Whether each command takes a round trip over a network.
    pub fn is_remote(&self) -> bool {
        self.0.ssh.is_some()
    }

    /// Tells of each drop and each new connection.
    pub fn link(&self) -> watch::Receiver<Link> {
        self.0.report.link()
    }

    /// The variables that every command gets.
    pub fn env(&self) -> BTreeMap<String, String> {
        lock(&self.0.env).clone()
    }

    pub(super) fn set_env(&self, name: &str, value: &str) -> Result<()> {
        check_variable(name, value).map_err(anyhow::Error::msg)?;
        lock(&self.0.env).insert(name.into(), value.into());
        Ok(())
    }

    pub(super) fn unset_env(&self, name: &str) {
        lock(&self.0.env).remove(name);
    }

    pub async fn account(&self, scope: &Scope) -> Result<&Account> {
        let ask = async || {
            let output = self.run(Command::shell(ASK_ACCOUNT).quiet(), scope).await?.checked()?;
            let (text, added) = (output.stdout_text(), self.env());
            let mut fields = text.split('\0').map(String::from);
            let mut next = || fields.next().context("The target's shell did not tell its user and folder.");
            let account = Account {
                is_root: next()? == "0",
                home: next()?,
                cwd: next()?,
                has_bash: !next()?.is_empty(),
                variables: fields
                    .filter_map(|field| {
                        field.split_once('=').map(|(name, value)| (name.into(), value.into()))
                    })
                    .filter(|(name, _)| !added.contains_key(name))
                    .collect(),
            };
            scope.bus.secrets().learn_variables(&account.variables);
            Ok(account)
        };
        scope.cancellable(self.0.account.get_or_try_init(ask)).await?
    }

    /// Expands a leading `~`, and anchors a relative path, so that no program can take it for an option.
    #[crate::boxed]
    pub async fn absolute(&self, path: &str, scope: &Scope) -> Result<String> {
        ensure!(!path.is_empty(), "The path is empty. Use . for the working folder.");
        if path.starts_with('/') {
            return Ok(path.into());
        }
        let account = self.account(scope).await?;
        let (base, rest) = match path.split_once('/').unwrap_or((path, "")) {
            ("~", rest) => (&account.home, rest),
            (".", rest) => (&account.cwd, rest),
            _ => (&account.cwd, path),
        };
        Ok(if rest.is_empty() { base.clone() } else { format!("{}/{rest}", base.trim_end_matches('/')) })
    }

    pub(super) fn exports(&self) -> String {
        self.env().iter().map(|(name, value)| format!("export {name}={}; ", quote(value))).collect()
    }

    /// Shell code that sets the variables and the folder of `command`.
    pub(super) async fn surroundings(&self, command: &Command, scope: &Scope) -> Result<String> {
        let mut code = self.exports();
        if let Some(cwd) = &command.cwd {
            let cwd = self.absolute(cwd, scope).await?;
            let complaint = format!("Cannot enter the folder {cwd}. Check that it exists on the target.");
            let (cwd, complaint) = (quote(&cwd), quote(&complaint));
            code += &format!(r"cd {cwd} 2>/dev/null || {{ printf '%s\n' {complaint} >&2; exit 126; }}; ");
        }
        Ok(code)
    }

    /// The same scope, with this target named in its events.
    pub(super) fn scoped(&self, scope: &Scope) -> Scope {
        let mut scope = scope.child();
        scope.origin.target = Some(self.name().into());
        scope
    }

    /// The newest that is ready, or else the newest of all.
    fn take_idle(&self) -> Option<JoinHandle<Option<Shell>>> {
        let mut idle = lock(&self.0.idle);
        let ready = idle.iter().rposition(JoinHandle::is_finished);
        ready.map(|at| idle.remove(at)).or_else(|| idle.pop())
    }

    pub(super) async fn take_shell(&self, scope: &Scope) -> Result<Shell> {
        while let Some(settling) = self.take_idle() {
            if let Some(shell) = settling.await.ok().flatten().filter(|shell| shell.output.is_silent()) {
                return Ok(shell);
            }
        }
        let Some(ssh) = &self.0.ssh else { return Shell::start(local::open(&self.0.start)?).await };
        let open = |code: String| async move { ssh.clone().open(&code, false, scope).await };
        start_persistently(|| Shell::start_remote(open), || true).await
    }

    /// Takes back a shell whose command has ended.
    pub(super) fn put_back(&self, mut shell: Shell, scope: &Scope) {
        let mut idle = lock(&self.0.idle);
        let is_wanted = idle.len() < MAX_IDLE;
        let (executor, scope) = (self.outside(), scope.clone());
        let settling = tokio::spawn(async move {
            match tokio::time::timeout(SETTLE_TIMEOUT, shell.settle()).await {
                Ok(Frame::Mark(_)) => return is_wanted.then_some(shell),
                Ok(Frame::End(_)) => {}
                Ok(Frame::Data(..)) | Err(_) => executor.retire(shell.pid, &scope),
            }
            None
        });
        if is_wanted {
            idle.push(settling);
        }
    }

    pub(super) async fn shut_down(&self) {
        self.0.closing.cancel();
        self.0.tasks.close();
        let _ = tokio::time::timeout(SHUT_DOWN_TIMEOUT, self.0.tasks.wait()).await;
        lock(&self.0.idle).clear();
        if let Some(ssh) = &self.0.ssh {
            let _ = tokio::time::timeout(Duration::from_secs(1), ssh.close()).await;
        }
    }
}
