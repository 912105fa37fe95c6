//! Makes one connection: the socket or proxy, the host key, the login.

use std::collections::HashMap;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, bail};
use russh::client;
use russh::keys::PublicKey;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio::net::TcpStream;
use tokio::process::{Child, ChildStderr};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::auth::{Credentials, Login, Outcome};
use super::channels;
use super::known_hosts::{self, KnownHost, Verdict};
use super::route::{Hop, NewHostKey, Route};
use super::session::{Asker, Client, Session, Unreachable};
use crate::exec::{lock, quote};
use crate::protocol::prompt::{Prompt, Reply};
use crate::protocol::run::Level;
use crate::text::printable;

/// A new host key and each locked or unusable key take one.
const MAX_DIALS: usize = 12;
/// Of the end of a ProxyCommand's stderr.
const PROXY_WORDS_BYTES: usize = 1000;

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub(super) struct Dialer {
    pub credentials: Credentials,
    /// Host keys that the user accepted, in case known_hosts does not keep them.
    accepted: HashMap<String, PublicKey>,
}

impl Dialer {
    pub fn new(credentials: Credentials) -> Self {
        Self { credentials, accepted: HashMap::new() }
    }

    pub async fn dial(&mut self, route: &Route, asker: &Asker<'_>) -> Result<Arc<Session>> {
        self.credentials.passed_over.clear();
        let mut jump = None;
        for hop in &route.jumps {
            jump = Some(self.reach(hop, jump, asker).await?);
        }
        self.reach(&route.target, jump, asker).await
    }

    /// Hangs up to ask about a host key, so that no time-out runs while a person thinks.
    async fn reach(
        &mut self,
        hop: &Hop,
        jump: Option<Arc<Session>>,
        asker: &Asker<'_>,
    ) -> Result<Arc<Session>> {
        for _ in 0..MAX_DIALS {
            let (said, heard) = watch::channel(Vec::new());
            let late = |_| {
                let silence = format!("no answer in {} s", hop.connect_timeout.as_secs());
                match last_words(&heard).as_str() {
                    "" => unreachable(hop, silence),
                    words => unreachable(hop, format!("{silence}, and its ProxyCommand said: {words}")),
                }
            };
            let greeting = tokio::time::timeout(hop.connect_timeout, self.greet(hop, jump.clone(), said));
            match greeting.await.map_err(late)?? {
                Ok(mut session) => {
                    let login = Login::new(&mut session.handle, hop, &mut self.credentials, asker);
                    if let Outcome::In = login.run().await? {
                        return Ok(Arc::new(session));
                    }
                }
                Err(key) => {
                    accept(hop, &key, asker).await?;
                    self.accepted.insert(hop.key_name.clone(), *key);
                }
            }
        }
        bail!("The login to {} failed {MAX_DIALS} times. Name the right key with --identity.", hop.address())
    }

    /// A connection that waits for the login, or the host's key if that is unknown.
    async fn greet(
        &self,
        hop: &Hop,
        jump: Option<Arc<Session>>,
        said: watch::Sender<Vec<u8>>,
    ) -> Result<Result<Session, Box<PublicKey>>> {
        let known = KnownHost::read(hop)?;
        let config = Arc::new(client_config(hop, &known));
        let mut heard = said.subscribe();
        let (stream, proxy) = open_stream(hop, jump.as_deref(), said).await?;
        let (ended, verdict) = (CancellationToken::new(), Arc::new(Mutex::default()));
        let accepted = self.accepted.get(&hop.key_name).cloned();
        let is_dropbear = Arc::<AtomicBool>::default();
        let client = Client {
            known,
            accepted,
            verdict: verdict.clone(),
            is_dropbear: is_dropbear.clone(),
            _ended: ended.clone().drop_guard(),
        };
        let connected = client::connect_stream(config, stream, client).await;
        let verdict = lock(&verdict).take().transpose()?;
        let is_dropbear = is_dropbear.load(Ordering::Relaxed);
        match (connected, verdict) {
            (_, Some(Verdict::Unknown(key))) => Ok(Err(key)),
            (Ok(handle), _) => Ok(Ok(Session { handle, ended, is_dropbear, _proxy: proxy, _jump: jump })),
            (Err(error @ russh::Error::NoCommonAlgo { .. }), _) => {
                bail!(
                    "{} shares no algorithm with backtrail ({error}). Update its SSH server.",
                    hop.address()
                )
            }
            (Err(_), _) if proxy.is_some() => {
                while heard.changed().await.is_ok() {}
                Err(unreachable(hop, format!("its ProxyCommand failed: {}", last_words(&heard))))
            }
            (Err(error), _) => Err(unreachable(hop, format!("no SSH server answered: {error}"))),
        }
    }
}

fn unreachable(hop: &Hop, why: impl std::fmt::Display) -> anyhow::Error {
    let remedy = "Check the address and the port, and that the target is up and runs an SSH server.";
    Unreachable(format!("Cannot connect to {} ({why}). {remedy}", hop.address())).into()
}

fn client_config(hop: &Hop, known: &KnownHost) -> client::Config {
    let mut preferred = russh::Preferred::default();
    if known.has_authority() {
        preferred.host_key_certificates = preferred.key.clone();
    }
    preferred.key.to_mut().sort_by_key(|algorithm| !known.has_key_for(algorithm));
    client::Config {
        preferred,
        keepalive_interval: Some(hop.keepalive),
        keepalive_max: hop.keepalive_misses,
        ..client::Config::default()
    }
}

async fn open_stream(
    hop: &Hop,
    jump: Option<&Session>,
    said: watch::Sender<Vec<u8>>,
) -> Result<(Box<dyn Stream>, Option<Child>)> {
    if let Some(jump) = jump {
        let stream = channels::forward(jump, &hop.host, hop.port).await;
        return Ok((
            Box::new(stream.map_err(|error| unreachable(hop, format!("from the jump host: {error}")))?),
            None,
        ));
    }
    if let Some(script) = &hop.proxy_command {
        let mut command = crate::exec::local::detached_shell();
        command.args(["-c", &format!("exec {script}")]).kill_on_drop(true);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().context("Cannot start the ProxyCommand")?;
        let (stdout, stdin) =
            child.stdout.take().zip(child.stdin.take()).context("The proxy has no pipes.")?;
        tokio::spawn(drain(child.stderr.take().context("The proxy has no pipes.")?, said));
        return Ok((Box::new(tokio::io::join(stdout, stdin)), Some(child)));
    }
    let socket =
        TcpStream::connect((hop.host.as_str(), hop.port)).await.map_err(|error| unreachable(hop, error))?;
    // Nagle's algorithm would add 40 ms to each command.
    socket.set_nodelay(true)?;
    // russh sends no keepalive while a write is stuck, so the kernel has to give up for it.
    #[cfg(target_os = "linux")]
    socket2::SockRef::from(&socket)
        .set_tcp_user_timeout(Some(hop.keepalive * (hop.keepalive_misses as u32 + 1)))?;
    Ok((Box::new(socket), None))
}

/// A proxy whose stderr nobody reads would block, and the connection with it.
async fn drain(mut stderr: ChildStderr, said: watch::Sender<Vec<u8>>) {
    let mut buffer = vec![0; 4096];
    while let Ok(count @ 1..) = stderr.read(&mut buffer).await {
        said.send_modify(|words| {
            words.extend_from_slice(&buffer[..count]);
            words.drain(..words.len().saturating_sub(PROXY_WORDS_BYTES));
        });
    }
}

fn last_words(heard: &watch::Receiver<Vec<u8>>) -> String {
    let words = heard.borrow();
    printable(String::from_utf8_lossy(&words).trim()).into()
}

async fn accept(hop: &Hop, key: &PublicKey, asker: &Asker<'_>) -> Result<()> {
    let (name, fingerprint) = (&hop.key_name, known_hosts::describe(key));
    let file = hop.known_hosts.first().context("There is no known_hosts file.")?;
    let shown = file.to_string_lossy();
    let reply = match hop.new_host_key {
        NewHostKey::Accept => Reply::Chose('y'),
        NewHostKey::Refuse => Reply::Nobody,
        NewHostKey::Ask => {
            let detail =
                format!("{fingerprint}\nCompare it with the target's own: ssh-keygen -lf HOST_KEY_FILE");
            let choices = [('y', "trust and remember"), ('o', "trust for this run"), ('n', "refuse")];
            asker.ask(Prompt::choose(format!("Trust the new host {name}?"), detail, &choices)).await
        }
    };
    match reply {
        Reply::Chose('y') => {
            if let Err(error) = known_hosts::add(file, hop, key) {
                let text =
                    format!("The key of {name} is trusted only for this run. Cannot write {shown}: {error}.");
                asker.scope.notice(Level::Warning, text);
            }
            Ok(())
        }
        Reply::Chose('o') => Ok(()),
        Reply::Nobody => bail!(
            "The host key of {name} is unknown: {fingerprint}. If that is the right one, connect once in a terminal \
             and accept it, or run: ssh-keyscan -p {} {} >> {}",
            hop.port,
            quote(&hop.host),
            quote(&shown)
        ),
        _ => bail!("The user did not trust the host key of {name}."),
    }
}
