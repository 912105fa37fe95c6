//! Turns the signals that end a program into an orderly quit.

use anyhow::{Context, Result};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// Fires on SIGTERM, SIGHUP, SIGQUIT and SIGINT.
pub fn quit_token() -> Result<CancellationToken> {
    let quit = termination_token()?;
    cancel_on(SignalKind::interrupt(), &quit)?;
    Ok(quit)
}

/// The same without SIGINT, for a command in which Ctrl-C only interrupts.
pub fn termination_token() -> Result<CancellationToken> {
    let quit = CancellationToken::new();
    // Past `ulimit -f` a write then fails, which stops the recording, where the signal would end the run.
    drop(signal(SignalKind::from_raw(nix::sys::signal::Signal::SIGXFSZ as i32)));
    for kind in [SignalKind::terminate(), SignalKind::hangup(), SignalKind::quit()] {
        cancel_on(kind, &quit)?;
    }
    Ok(quit)
}

fn cancel_on(kind: SignalKind, token: &CancellationToken) -> Result<()> {
    let (mut arrivals, token) = (signal(kind).context("cannot handle signals")?, token.clone());
    tokio::spawn(async move {
        arrivals.recv().await;
        token.cancel();
    });
    Ok(())
}

/// Each press of Ctrl-C.
pub struct Interrupts(Signal);

impl Interrupts {
    pub fn listen() -> Result<Self> {
        Ok(Self(signal(SignalKind::interrupt()).context("cannot handle Ctrl-C")?))
    }

    pub async fn next(&mut self) {
        self.0.recv().await;
    }

    /// Runs `work` to its end, and calls `stop` at each press meanwhile.
    pub async fn during<T>(&mut self, work: impl Future<Output = T>, stop: impl Fn()) -> T {
        let mut work = std::pin::pin!(work);
        loop {
            tokio::select! {
                done = &mut work => return done,
                () = self.next() => stop(),
            }
        }
    }
}
