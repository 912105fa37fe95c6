//! backtrail's own standard input, when that is meant for the program: `backtrail -- ./app < input`.

use std::fs::File;
use std::io::{IsTerminal, Read, Seek};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::FileTypeExt;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::net::unix::pipe::Receiver;

use crate::app::App;
use crate::bus::Scope;
use crate::config::Settings;
use crate::protocol::invocation::OWN_INPUT;
use crate::protocol::subject::Subject;
use crate::triage::{Input, Stdin};

const MAX_BYTES: u64 = 256 << 20;
const PIPE_PATIENCE: Duration = Duration::from_secs(2);

/// Input that has to be copied to the target, since every run reads it from its start.
pub struct Redirected(File);

/// Whether there is a program that could have the input, and the input is not a terminal.
pub fn is_for(subject: Option<&Subject>) -> bool {
    matches!(subject, Some(Subject::Program(run)) if run.stdin.is_none()) && !std::io::stdin().is_terminal()
}

/// Unlike a pipe that a script has left open, a file is sure to end.
pub fn is_file() -> bool {
    std::fs::metadata(OWN_INPUT).is_ok_and(|about| about.is_file())
}

/// Whether it is some program's standard output, as in `make-input | backtrail`.
fn has_producer() -> bool {
    let own = std::fs::read_link("/proc/self/fd/0").ok();
    let mut processes = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    own.is_some() && processes.any(|process| std::fs::read_link(process.path().join("fd/1")).ok() == own)
}

/// A pipe that no program prints to and that stays silent was left open by a script.
pub async fn has_data() -> bool {
    let is_pipe = std::fs::metadata(OWN_INPUT).is_ok_and(|about| about.file_type().is_fifo());
    // Nothing is read from it, so it may stay blocking.
    match std::io::stdin().as_fd().try_clone_to_owned().and_then(Receiver::from_owned_fd_unchecked) {
        Ok(pipe) if is_pipe => {
            has_producer() || tokio::time::timeout(PIPE_PATIENCE, pipe.readable()).await.is_ok()
        }
        _ => is_file(),
    }
}

impl Redirected {
    /// Makes the input that of `subject`. It gives `None` if the program can open the same file by its name.
    pub fn take(subject: &mut Option<Subject>, settings: &Settings) -> Result<Option<Self>> {
        let Some(Subject::Program(run)) = subject else { return Ok(None) };
        let input = std::io::stdin().as_fd().try_clone_to_owned();
        let mut input = File::from(input.context("Cannot read standard input")?);
        let is_whole_and_here =
            is_file() && settings.target.host == "local" && input.stream_position().ok() == Some(0);
        let path = std::fs::canonicalize(OWN_INPUT).ok().and_then(|path| path.to_str().map(String::from));
        let path = path.filter(|path| is_whole_and_here || path == "/dev/null");
        let copied = path.is_none().then_some(Self(input));
        run.stdin = Some(path.unwrap_or(OWN_INPUT.into()));
        Ok(copied)
    }

    /// The copy lasts as long as what this gives.
    pub async fn store(self, app: &App, scope: &Scope) -> Result<Input> {
        let _progress = scope.progress("Reading standard input to its end");
        let (sender, read) = tokio::sync::oneshot::channel();
        // Nobody joins the thread, so a pipe that stays open cannot keep backtrail from ending.
        std::thread::spawn(move || {
            let mut bytes = Vec::new();
            sender.send(self.0.take(MAX_BYTES + 1).read_to_end(&mut bytes).map(|_| bytes)).is_ok()
        });
        let bytes = scope.cancellable(read).await??.context("Cannot read standard input")?;
        ensure!(bytes.len() as u64 <= MAX_BYTES, "The input is over the limit of 256 MiB. Use --stdin FILE.");
        let target = app.services().targets.current();
        target.connect(scope).await?;
        let input = Input::of_bytes(&target, bytes, scope).await?;
        target.set_own_input(input.path());
        Ok(input)
    }

    /// For a single run, which then need not wait for the end of a pipe. Keep what this gives until the run is over.
    pub async fn pass_on(&self, app: &App, scope: &Scope) -> Result<Option<Input>> {
        let target = app.services().targets.current();
        // On this machine the program reads the pipe itself, and can go on with it after backtrail has ended.
        let own = format!("/proc/{}/fd/{}", std::process::id(), self.0.as_raw_fd());
        let is_pipe = std::fs::read_link(&own).is_ok_and(|it| it.to_string_lossy().starts_with("pipe:"));
        if target.is_local() && is_pipe && File::open(&own).is_ok() {
            target.set_own_input(own);
            return Ok(None);
        }
        target.connect(scope).await?;
        let stream = Box::new(tokio::fs::File::from_std(self.0.try_clone()?));
        let input = match Input::of_stream(&target, stream, is_file(), scope).await? {
            Stdin::Text(text) => Input::of_bytes(&target, text.into(), scope).await?,
            Stdin::Stored(input) => input,
        };
        target.set_own_input(Input::first_path(&target, &input.path(), scope).await?);
        Ok(Some(input))
    }
}

/// Has the keys, and the person's editor, come from the terminal from now on.
pub fn read_the_terminal() -> Result<()> {
    let terminal = File::options().read(true).write(true).open("/dev/tty");
    nix::unistd::dup2_stdin(terminal.context("The IDE needs a terminal, and cannot open /dev/tty")?)?;
    Ok(())
}
