//! A terminal for the debugged program, apart from gdb's so that the program cannot forge MI records.

use std::io;
use std::os::fd::OwnedFd;

use anyhow::{Context, Result};
use nix::fcntl::{FcntlArg, FdFlag, OFlag, fcntl};
use nix::pty::{Winsize, openpty};
use tokio::io::unix::AsyncFd;
use tokio::io::{AsyncReadExt, AsyncWriteExt, Interest};
use tokio::sync::mpsc;

use super::link::{Input, QUEUE_CHUNKS, READ_BYTES, read_line};
use crate::bus::Scope;
use crate::exec::{Command, Executor, Process};

pub(super) const HOLD: &str = include_str!("hold_terminal.sh");

/// stty sets the rows and the columns one by one, and curses can miss the second SIGWINCH. 0x5414 is TIOCSWINSZ.
const RESIZE: &str = r#"perl -e 'ioctl STDIN, 0x5414, pack "S4", @ARGV or exit 1' "$2" "$3" <"$1" 2>/dev/null ||
    stty rows "$2" cols "$3" <"$1""#;

/// It closes when `input` is dropped.
pub struct Tty {
    /// On the machine where the program runs.
    pub path: String,
    pub input: mpsc::UnboundedSender<Input>,
    pub output: mpsc::Receiver<Vec<u8>>,
}

/// The other ends of a `Tty`'s channels.
pub(super) struct Ends {
    pub input: mpsc::UnboundedReceiver<Input>,
    pub output: mpsc::Sender<Vec<u8>>,
}

impl Tty {
    pub(super) fn pair(path: String) -> (Self, Ends) {
        let (input, keys) = mpsc::unbounded_channel();
        let (printed, output) = mpsc::channel(QUEUE_CHUNKS);
        (Self { path, input, output }, Ends { input: keys, output: printed })
    }

    /// Needs no tmux.
    pub async fn open(target: &Executor, scope: &Scope) -> Result<Self> {
        let tty =
            if target.is_local() { open_local(target, scope) } else { open_remote(target, scope).await };
        tty.context("Cannot open a terminal for the program")
    }
}

async fn open_remote(target: &Executor, scope: &Scope) -> Result<Tty> {
    let holder = Command::shell(format!("tty\n{HOLD}")).pty().quiet();
    let Process { mut stdin, mut stdout, control } = Box::pin(target.spawn(holder, scope)).await?;
    let path = read_line(&mut stdout).await;
    anyhow::ensure!(
        path.starts_with("/dev/"),
        "The SSH server gave none. It must permit a TTY for this account."
    );
    let (tty, Ends { mut input, output }) = Tty::pair(path.clone());
    let (target, scope) = (target.clone(), scope.clone());
    tokio::spawn(async move {
        let mut buffer = vec![0; READ_BYTES];
        loop {
            tokio::select! {
                input = input.recv() => match input {
                    Some(Input::Keys(keys)) => drop(stdin.write_all(&keys).await),
                    Some(Input::Resize { rows, cols }) => resize(&target, &path, rows, cols, &scope).await,
                    None => return drop(control.signal("TERM").await),
                },
                count = stdout.read(&mut buffer) => match count {
                    Ok(count @ 1..) => drop(output.send(buffer[..count].to_vec()).await),
                    _ => return,
                },
            }
        }
    });
    Ok(tty)
}

fn open_local(target: &Executor, scope: &Scope) -> Result<Tty> {
    let pty = openpty(&Winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 }, None)?;
    for end in [&pty.master, &pty.slave] {
        fcntl(end, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
    }
    fcntl(&pty.master, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
    let path = nix::unistd::ttyname(&pty.slave)?.to_string_lossy().into_owned();
    let (tty, Ends { mut input, output }) = Tty::pair(path.clone());
    #[expect(deprecated, reason = "its successor is unsafe, to ask for what an OwnedFd already guarantees")]
    let (master, target, scope) = (AsyncFd::new(pty.master)?, target.clone(), scope.clone());
    tokio::spawn(async move {
        // With no slave open, the master would read as hung up between runs.
        let _slave = pty.slave;
        let type_in = async {
            while let Some(input) = input.recv().await {
                match input {
                    // A terminal whose program does not read drops keys too.
                    Input::Keys(keys) => drop(nix::unistd::write(&master, &keys)),
                    Input::Resize { rows, cols } => resize(&target, &path, rows, cols, &scope).await,
                }
            }
        };
        tokio::select! {
            () = type_in => {}
            _ = relay(&master, &output) => {}
        }
    });
    Ok(tty)
}

async fn relay(master: &AsyncFd<OwnedFd>, output: &mpsc::Sender<Vec<u8>>) -> io::Result<()> {
    let mut buffer = vec![0; READ_BYTES];
    loop {
        let count = master.async_io(Interest::READABLE, |fd| Ok(nix::unistd::read(fd, &mut buffer)?)).await?;
        if count == 0 || output.send(buffer[..count].to_vec()).await.is_err() {
            return Ok(());
        }
    }
}

async fn resize(target: &Executor, path: &str, rows: u16, cols: u16, scope: &Scope) {
    let stty = Command::script(RESIZE, &[path, &rows.to_string(), &cols.to_string()]);
    // The program merely keeps its old size.
    let _ = target.run(stty.quiet(), scope).await;
}
