//! Turns the signals that end a program into an orderly quit.

use anyhow::{Context, Result};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

pub fn quit_token() -> Result<CancellationToken> {
    let quit = CancellationToken::new();
    for kind in [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup(), SignalKind::quit()] {
        let mut arrivals = signal(kind).context("cannot handle signals")?;
        let quit = quit.clone();
        tokio::spawn(async move {
            arrivals.recv().await;
            quit.cancel();
        });
    }
    Ok(quit)
}
