//! The long-lived link to one host. It connects on first use, and again after a drop.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use tokio::io::DuplexStream;
use tokio::sync::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::auth::Credentials;
use super::dial::Dialer;
use super::session::{Asker, Session, Unreachable};
use super::{Address, Route, channels};
use crate::bus::{Cancelled, Scope};
use crate::exec::channel::Channel;
use crate::exec::link::LinkReport;
use crate::protocol::ports::{Nobody, Prompter};
use crate::protocol::run::{Level, LinkState};

/// Further connections are made only when the server allows no more channels on the first.
const MAX_SESSIONS: usize = 4;
const OPEN_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a server that has no channel to spare is given to free one.
const SLOT_WAIT: Duration = Duration::from_secs(5);
const FIRST_RETRY: Duration = Duration::from_millis(200);
const SLOWEST_RETRY: Duration = Duration::from_secs(5);
/// After this, only the next command tries again.
const RETRY_FOR: Duration = Duration::from_secs(600);

/// A trait, since it hides the key types of russh: the compiler would unfold them again for every future that holds an
/// executor, which takes minutes.
#[async_trait::async_trait]
pub trait Connection: Send + Sync {
    fn address(&self) -> Address;
    async fn password(&self) -> Option<String>;
    async fn set_password(&self, password: String);
    /// False also while it is connecting.
    fn is_up(&self) -> bool;
    async fn connect(self: Arc<Self>, scope: &Scope) -> Result<()>;
    /// Nothing has run when this fails, so it is safe to try again on a new connection.
    async fn open(self: Arc<Self>, code: &str, on_terminal: bool, scope: &Scope) -> Result<Channel>;

    /// Like `open`, for a channel that nobody needs yet. It makes no connection, and waits for no free slot.
    async fn open_spare(&self, code: &str) -> Result<Channel>;
    async fn forward(self: Arc<Self>, host: &str, port: u16, scope: &Scope) -> Result<DuplexStream>;
    async fn close(&self);
}

pub struct Reconnecting {
    route: Route,
    prompter: Arc<dyn Prompter>,
    report: Arc<LinkReport>,
    /// Held while connecting, so that the person is asked once.
    state: Mutex<State>,
    closed: CancellationToken,
}

struct State {
    dialer: Dialer,
    /// The link is up while the first is.
    sessions: Vec<Arc<Session>>,
}

impl Reconnecting {
    pub fn new(
        route: Route,
        password: Option<String>,
        prompter: Arc<dyn Prompter>,
        report: Arc<LinkReport>,
    ) -> Self {
        let mut credentials = Credentials::default();
        credentials.passwords.extend(password.map(|password| (route.address().to_string(), password)));
        let state = Mutex::new(State { dialer: Dialer::new(credentials), sessions: Vec::new() });
        Self { route, prompter, report, state, closed: CancellationToken::new() }
    }

    async fn sessions(self: &Arc<Self>, scope: &Scope) -> Result<Vec<Arc<Session>>> {
        let mut state = self.state.lock().await;
        if !state.is_up() {
            // Also when the caller gives up half-way.
            let _unless_up = DownUnlessUp(&self.report);
            self.report.set(LinkState::Connecting);
            self.establish(&mut state, &Asker { prompter: &*self.prompter, scope }).await?;
        }
        state.sessions.retain(|session| !session.ended.is_cancelled());
        Ok(state.sessions.clone())
    }

    async fn establish(self: &Arc<Self>, state: &mut State, asker: &Asker<'_>) -> Result<()> {
        state.hang_up();
        let dial = self.closed.run_until_cancelled(Box::pin(state.dialer.dial(&self.route, asker)));
        let session = dial.await.ok_or(Cancelled)??;
        let ended = session.ended.clone();
        state.sessions.push(session);
        let generation = self.report.connected();
        tokio::spawn(self.closed.clone().run_until_cancelled_owned(self.clone().watch(ended, generation)));
        Ok(())
    }

    /// Reports a drop, and mends it without asking anybody.
    fn watch(
        self: Arc<Self>,
        ended: CancellationToken,
        generation: u64,
    ) -> futures::future::BoxFuture<'static, ()> {
        Box::pin(async move {
            ended.cancelled().await;
            self.report.dropped(generation);
            let (deadline, mut pause) = (Instant::now() + RETRY_FOR, FIRST_RETRY);
            let scope = self.report.scope();
            while Instant::now() < deadline {
                tokio::time::sleep(pause).await;
                pause = SLOWEST_RETRY.min(pause * 2);
                let mut state = self.state.lock().await;
                if self.report.link().borrow().generation != generation {
                    return;
                }
                match self.establish(&mut state, &Asker { prompter: &Nobody, scope: &scope }).await {
                    Ok(()) => return,
                    Err(error) if error.is::<Unreachable>() || error.is::<russh::Error>() => {}
                    Err(error) => {
                        let text =
                            format!("Cannot reconnect unattended; the next command tries again. {error:#}");
                        return scope.notice(Level::Warning, text);
                    }
                }
            }
        })
    }

    async fn add_session(&self, known: usize, scope: &Scope) -> Result<()> {
        let mut state = self.state.lock().await;
        if state.sessions.len() == known {
            let session =
                Box::pin(state.dialer.dial(&self.route, &Asker { prompter: &Nobody, scope })).await?;
            state.sessions.push(session);
        }
        Ok(())
    }
}

#[async_trait::async_trait]
impl Connection for Reconnecting {
    fn address(&self) -> Address {
        self.route.address()
    }

    async fn password(&self) -> Option<String> {
        self.state.lock().await.dialer.credentials.passwords.get(&self.address().to_string()).cloned()
    }

    async fn set_password(&self, password: String) {
        self.state.lock().await.dialer.credentials.passwords.insert(self.address().to_string(), password);
    }

    fn is_up(&self) -> bool {
        self.state.try_lock().is_ok_and(|state| state.is_up())
    }

    async fn connect(self: Arc<Self>, scope: &Scope) -> Result<()> {
        self.sessions(scope).await.map(drop)
    }

    async fn open_spare(&self, code: &str) -> Result<Channel> {
        let session = self.state.lock().await.sessions.first().cloned();
        let session = session.ok_or_else(|| anyhow!("The link to {} is down.", self.address()))?;
        Ok(tokio::time::timeout(OPEN_TIMEOUT, channels::exec(&session, code, false)).await??)
    }

    async fn open(self: Arc<Self>, code: &str, on_terminal: bool, scope: &Scope) -> Result<Channel> {
        let (mut deadline, mut may_add) = (None, true);
        loop {
            let sessions = self.sessions(scope).await?;
            let mut is_full = true;
            for session in &sessions {
                let (session, code) = (session.clone(), code.to_owned());
                // In a task, so that a channel that opens after the caller has gone is still closed.
                let opening = tokio::spawn(async move { channels::exec(&session, &code, on_terminal).await });
                let late = |_| anyhow!("{} opened no channel in 30 s. Is it overloaded?", self.address());
                match tokio::time::timeout(OPEN_TIMEOUT, opening).await.map_err(late)?? {
                    Ok(channel) => return Ok(channel),
                    Err(error) => is_full &= matches!(error, russh::Error::ChannelOpenFailure(_)),
                }
            }
            if is_full && may_add && sessions.len() < MAX_SESSIONS {
                may_add = self.add_session(sessions.len(), scope).await.is_ok();
                continue;
            }
            if Instant::now() > *deadline.get_or_insert_with(|| Instant::now() + SLOT_WAIT) {
                bail!(
                    "{} opens no more channels. End a debugger or a transfer, or raise MaxSessions in its \
                     sshd_config.",
                    self.address()
                );
            }
            tokio::time::sleep(FIRST_RETRY).await;
        }
    }

    async fn forward(self: Arc<Self>, host: &str, port: u16, scope: &Scope) -> Result<DuplexStream> {
        let sessions = self.sessions(scope).await?;
        let session = sessions.first().ok_or_else(|| anyhow!("The link to {} dropped.", self.address()))?;
        let opened = tokio::time::timeout(OPEN_TIMEOUT, channels::forward(session, host, port)).await;
        opened.map_err(anyhow::Error::from).and_then(|opened| Ok(opened?)).map_err(|error| {
            anyhow!(
                "{} cannot connect to {host}:{port} ({error}). Something must listen there, and the SSH server \
                 must allow TCP forwarding.",
                self.address()
            )
        })
    }

    async fn close(&self) {
        self.closed.cancel();
        for session in std::mem::take(&mut self.state.lock().await.sessions) {
            hang_up(session).await;
        }
    }
}

impl State {
    fn is_up(&self) -> bool {
        self.sessions
            .first()
            .is_some_and(|session| !session.ended.is_cancelled() && !session.handle.is_closed())
    }

    fn hang_up(&mut self) {
        self.sessions.drain(..).for_each(|session| drop(tokio::spawn(hang_up(session))));
    }
}

async fn hang_up(session: Arc<Session>) {
    let _ = session.handle.disconnect(russh::Disconnect::ByApplication, "", "").await;
}

struct DownUnlessUp<'a>(&'a LinkReport);

impl Drop for DownUnlessUp<'_> {
    fn drop(&mut self) {
        let state = self.0.link().borrow().state;
        if state != LinkState::Up {
            self.0.set(LinkState::Down);
        }
    }
}
