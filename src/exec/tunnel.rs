//! Lets a program on this machine reach a port that only the target can.

use anyhow::{Context, Result};
use tokio::net::TcpListener;
use tokio_util::sync::DropGuard;

use super::Executor;
use crate::bus::Scope;
use crate::protocol::run::Level;

/// Dropping it closes the port and its connections.
pub struct Tunnel {
    /// `HOST:PORT`, on this machine.
    pub address: String,
    _open: Option<DropGuard>,
}

impl Executor {
    /// `host` is as the target sees it. The far end is dialled anew for each connection, and not before, so
    /// a stub that serves one client is not used up. A failure then is a notice and a closed connection.
    pub async fn tunnel(&self, host: &str, port: u16, scope: &Scope) -> Result<Tunnel> {
        let Some(ssh) = self.0.ssh.clone() else {
            return Ok(Tunnel { address: format!("{host}:{port}"), _open: None });
        };
        self.connect(scope).await?;
        let listener = TcpListener::bind("127.0.0.1:0").await.context("Cannot listen on a loopback port")?;
        let address = listener.local_addr()?.to_string();
        let (host, scope, closed) = (host.to_owned(), self.0.report.scope(), self.0.closing.child_token());
        let open = closed.clone().drop_guard();
        tokio::spawn(closed.clone().run_until_cancelled_owned(async move {
            while let Ok((mut near, _)) = listener.accept().await {
                let _ = near.set_nodelay(true);
                match ssh.clone().forward(&host, port, &scope).await {
                    Ok(mut far) => drop(tokio::spawn(closed.clone().run_until_cancelled_owned(async move {
                        tokio::io::copy_bidirectional(&mut near, &mut far).await
                    }))),
                    Err(error) => scope.notice(Level::Error, format!("{error:#}")),
                }
            }
        }));
        Ok(Tunnel { address, _open: Some(open) })
    }
}
