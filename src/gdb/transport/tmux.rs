//! gdb in a private tmux server, where it has a real console and outlives a dropped link.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout};

use super::link::{
    Attached, HEARTBEAT, Incoming, Input, LET_GO, Launch, Outgoing, QUEUE_CHUNKS, READ_BYTES, Transport,
    heartbeat,
};
use super::tmux_control::{self as tmux, Line};
use super::tty::{self, Ends, Tty};
use crate::bus::Scope;
use crate::exec::{Command, Reader, Writer, quote};
use crate::gdb::system_calls::restart_command;
use crate::protocol::wire::Status;
use crate::text;

const JOIN_TIMEOUT: Duration = Duration::from_secs(30);
const REJOIN_PAUSE: Duration = Duration::from_millis(500);
const EXIT_TIMEOUT: Duration = Duration::from_secs(4);
const CLIENTS: &str = include_str!("clients.sh");

/// MI's terminal stays line-buffered, because gdb before 13 stalls on commands that arrive together. The kernel
/// cuts such a line at 4095 bytes, unless it is handed over in parts with the end-of-file character.
const MI_MODES: &str = "-echo -opost -isig -iexten -ixon";
const LINE_PART_BYTES: usize = 2000;
const END_OF_FILE: u8 = 4;
/// What `new-ui` prints, which would only puzzle the person.
const GREETING: &[u8] = b"New UI allocated\r\n";

#[derive(Clone)]
struct Server {
    launch: Launch,
    scope: Scope,
    socket: String,
    grace: Duration,
}

struct Panes {
    console: u32,
    console_window: u32,
    mi: u32,
    watchdog: u32,
}

/// `scope` must outlive the start: it is used to rejoin.
pub async fn start(launch: &Launch, grace: Duration, scope: &Scope) -> Result<(Transport, Tty)> {
    let is_local = launch.machine.is_local();
    let options = r#"-ex "new-ui mi3 $mi""#;
    let gdb = format!(
        "read -r go; read -r mi <\"${{0%/*}}/mi\"; stty {MI_MODES} <\"$mi\"\nexport TERM=xterm\n{}",
        launch.script(options)
    );
    let restart = quote(&restart_command()).into_owned();
    let watchdog = format!("restart={restart}\n{LET_GO}{CLIENTS}{}", include_str!("watchdog.sh"));
    // Here there is no link to drop, so a lost backtrail is not coming back.
    let (seconds, link) = if is_local { (1, "local") } else { (grace.as_secs().max(3), "remote") };
    let command = Command::script(
        include_str!("session.sh"),
        &[&gdb, tty::HOLD, &watchdog, &seconds.to_string(), link],
    );
    let command =
        command.shown_as(format!("tmux new-session {}", launch.gdb)).hide_output().sudo(launch.sudo);
    let made = launch.machine.run(command, scope).await?.checked().context("tmux did not start")?;
    connect(&made.stdout_text(), true, launch, grace, scope).await
}

/// Joins the gdb that an earlier run left in `folder`, which comes from a recording and is not trusted.
pub async fn resume(
    folder: &str,
    launch: &Launch,
    grace: Duration,
    scope: &Scope,
) -> Result<(Transport, Tty)> {
    let read = format!("{CLIENTS}{}", include_str!("find_session.sh"));
    let made = launch.machine.run(Command::script(&read, &[folder]).quiet(), scope).await?;
    if made.status == Status::Exited(1) {
        return Err(SessionGone.into());
    }
    connect(&made.checked()?.stdout_text(), false, launch, grace, scope).await
}

/// `made` is what `session.sh` printed.
async fn connect(
    made: &str,
    is_new: bool,
    launch: &Launch,
    grace: Duration,
    scope: &Scope,
) -> Result<(Transport, Tty)> {
    let [dir, program, program_tty, _, console, console_window, pid, mi, _, watchdog] =
        made.lines().collect::<Vec<_>>()[..]
    else {
        bail!("tmux did not start: it answered {made:?}.");
    };
    let id = |text: &str| text.trim_start_matches(['%', '@']).parse::<u32>().context("tmux named no pane.");
    let panes = Panes {
        console: id(console)?,
        console_window: id(console_window)?,
        mi: id(mi)?,
        watchdog: id(watchdog)?,
    };
    let server =
        Server { launch: launch.clone(), scope: scope.clone(), socket: format!("{dir}/tmux"), grace };

    let (mut client, program_client) = tokio::try_join!(server.join("gdb"), server.join("program"))?;
    client.send(&tmux::send_keys(panes.watchdog, b"0\n")).await;
    // Enter lets gdb start. Ctrl-L has one that is running draw its prompt.
    client.send(&tmux::send_keys(panes.console, if is_new { b"\n" } else { b"\x0c" })).await;
    let (outgoing, requests) = mpsc::unbounded_channel();
    let (sender, incoming) = mpsc::channel(QUEUE_CHUNKS);
    let (tty, ends) = Tty::pair(program_tty.into());
    tokio::spawn(relay_program(server.clone(), program_client, id(program)?, ends));
    let relay =
        Relay { server, client, panes, requests, sender, attached: None, last_words: is_new.then(Vec::new) };
    tokio::spawn(relay.run());
    let folder = (!launch.machine.is_local() && !launch.sudo).then(|| dir.into());
    Ok((Transport { pid: id(pid)?, has_console: true, folder, outgoing, incoming }, tty))
}

/// A client in control mode.
struct Client {
    input: Writer,
    output: BufReader<Reader>,
    line: Vec<u8>,
}

impl Client {
    /// A failure shows as the end of the output.
    async fn send(&mut self, commands: &str) {
        let _ = self.input.write_all(commands.as_bytes()).await;
    }

    async fn input(&mut self, pane: u32, input: &Input) {
        match input {
            Input::Keys(keys) => self.send(&tmux::send_keys(pane, keys)).await,
            Input::Resize { rows, cols } => {
                self.send(&format!("resize-window -t %{pane} -x {cols} -y {rows}\n")).await
            }
        }
    }

    /// `None` when the link has dropped. Safe to cancel.
    async fn next(&mut self) -> Option<Line> {
        self.output.read_until(b'\n', &mut self.line).await.ok()?;
        let line = tmux::parse(self.line.strip_suffix(b"\n")?);
        self.line.clear();
        Some(line)
    }
}

#[derive(Debug, thiserror::Error)]
#[error("its tmux session is gone.")]
pub struct SessionGone;

impl Server {
    async fn join(&self, session: &str) -> Result<Client> {
        // With the server gone, `attach` would start an empty one, which may never end.
        let attach = r#"unset TMUX; tmux -S "$1" has-session -t "$2" 2>/dev/null && exec tmux -u -S "$1" -C attach -t "$2""#;
        let command = Command::script(attach, &[&self.socket, session]).sudo(self.launch.sudo).quiet();
        let process = Box::pin(self.launch.machine.spawn(command, &self.scope)).await?;
        let output = BufReader::with_capacity(READ_BYTES, process.stdout);
        let mut client = Client { input: process.stdin, output, line: Vec::new() };
        match timeout(JOIN_TIMEOUT, client.next()).await.context("tmux does not answer.")? {
            Some(Line::Exit) => Err(SessionGone.into()),
            Some(_) => Ok(client),
            None if process.control.wait().await == Status::Lost => {
                bail!("The link dropped.")
            }
            None => Err(SessionGone.into()),
        }
    }

    /// Keeps trying for as long as the watchdog keeps gdb.
    async fn rejoin(&self, session: &str) -> Result<Client> {
        let deadline = Instant::now() + self.grace;
        loop {
            match self.join(session).await {
                Err(error) if !error.is::<SessionGone>() && Instant::now() < deadline => {
                    self.scope.cancellable(tokio::time::sleep(REJOIN_PAUSE)).await?;
                }
                outcome => return outcome,
            }
        }
    }
}

/// The program's terminal has a client of its own, so that a flood there cannot delay MI.
async fn relay_program(server: Server, mut client: Client, pane: u32, mut ends: Ends) {
    loop {
        tokio::select! {
            input = ends.input.recv() => match input {
                Some(input) => client.input(pane, &input).await,
                None => return,
            },
            line = client.next() => match line {
                Some(Line::Output { bytes, .. }) => drop(ends.output.send(bytes).await),
                Some(Line::Other | Line::WindowClosed(_)) => {}
                // tmux also drops a client that falls far behind.
                Some(Line::Exit) | None => tokio::select! {
                    Ok(again) = server.rejoin("program") => client = again,
                    else => return,
                },
            },
        }
    }
}

struct Relay {
    server: Server,
    client: Client,
    panes: Panes,
    requests: mpsc::UnboundedReceiver<Outgoing>,
    sender: mpsc::Sender<Incoming>,
    attached: Option<Attached>,
    /// The console's output until gdb has opened MI. It says why gdb did not get that far.
    last_words: Option<Vec<u8>>,
}

impl Relay {
    async fn run(mut self) {
        let reason = loop {
            if let Some(reason) = self.serve().await {
                // The watchdog removes the folder and ends the server.
                self.client.send(&tmux::send_keys(self.panes.watchdog, b"quit\n")).await;
                let _ = timeout(EXIT_TIMEOUT, async { while self.client.next().await.is_some() {} }).await;
                break reason;
            }
            self.tell(Incoming::LinkDown).await;
            match self.rejoin().await {
                Ok(()) => self.tell(Incoming::LinkUp).await,
                Err(error) => break format!("{error:#}"),
            }
        };
        self.tell(Incoming::Ended(reason)).await;
    }

    /// Gives why gdb has ended, or `None` when the link has dropped.
    async fn serve(&mut self) -> Option<String> {
        let mut heartbeat = tokio::time::interval(HEARTBEAT);
        heartbeat.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                line = self.client.next() => match line? {
                    Line::Output { pane, bytes } => self.forward(pane, bytes).await,
                    Line::WindowClosed(window) if window == self.panes.console_window => break,
                    Line::Exit => return Some(SessionGone.to_string()),
                    Line::WindowClosed(_) | Line::Other => {}
                },
                // Until gdb has opened MI, its terminal would echo the commands back.
                request = self.requests.recv(), if self.last_words.is_none() => match request {
                    Some(Outgoing::Mi(lines)) => self.client.send(&tmux::send_keys(self.panes.mi, &in_parts(&lines))).await,
                    Some(Outgoing::Console(input)) => self.client.input(self.panes.console, &input).await,
                    Some(Outgoing::Attached(pid)) => {
                        self.attached = pid;
                        self.beat().await;
                    }
                    Some(Outgoing::Terminate) | None => break,
                },
                _ = heartbeat.tick() => self.beat().await,
                () = self.sender.closed() => break,
            }
        }
        Some(match &self.last_words {
            Some(words) => {
                format!("it ended as it started. {}", text::printable(&String::from_utf8_lossy(words)).trim())
            }
            None => "it quit or was killed.".into(),
        })
    }

    async fn beat(&mut self) {
        let line = heartbeat(self.attached);
        self.client.send(&tmux::send_keys(self.panes.watchdog, line.as_bytes())).await;
    }

    async fn forward(&mut self, pane: u32, bytes: Vec<u8>) {
        if pane == self.panes.mi {
            self.last_words = None;
            self.tell(Incoming::Mi(bytes)).await;
        } else if pane == self.panes.console {
            if let Some(words) = self.last_words.as_mut().filter(|words| words.len() < 2048) {
                words.extend(&bytes);
            }
            let mut bytes = bytes;
            if let Some(at) = memchr::memmem::find(&bytes, GREETING) {
                bytes.drain(at..at + GREETING.len());
            }
            if bytes != b"\r\n" || self.last_words.is_none() {
                self.tell(Incoming::Console(bytes)).await;
            }
        }
    }

    /// What is sent while the link is down is dropped, so that nothing runs long after it was asked for.
    async fn rejoin(&mut self) -> Result<()> {
        let server = self.server.clone();
        let mut joined = std::pin::pin!(server.rejoin("gdb"));
        loop {
            tokio::select! {
                client = &mut joined => break self.client = client?,
                request = self.requests.recv() => match request {
                    Some(Outgoing::Attached(pid)) => self.attached = pid,
                    Some(Outgoing::Terminate) | None => bail!("the link is down. The watchdog on the target ends it."),
                    Some(Outgoing::Mi(_) | Outgoing::Console(_)) => {}
                },
            }
        }
        // The old clients may linger on a dead connection. The program's new one joins again if it is hit too.
        self.client.send("detach-client -a\n").await;
        Ok(())
    }

    async fn tell(&mut self, incoming: Incoming) {
        let _ = self.sender.send(incoming).await;
    }
}

fn in_parts(lines: &str) -> Vec<u8> {
    let parts = |line: &str| line.as_bytes().chunks(LINE_PART_BYTES).collect::<Vec<_>>().join(&END_OF_FILE);
    lines.split_inclusive('\n').flat_map(parts).collect()
}
