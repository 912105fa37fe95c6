//! gdbserver on the target, for a gdb on this machine. It listens on no port, where anyone could take it over:
//! its protocol goes through the channel that started it.

use std::path::PathBuf;

use anyhow::{Context, Result};
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;
use tokio::net::UnixListener;
use tokio::sync::watch;
use tokio::task::JoinHandle;

use super::link::{Attached, WRAPPER, preamble, read_line};
use super::plain;
use crate::bus::Scope;
use crate::exec::{Command, Control, Executor, Process};

/// With `--once` gdbserver detaches cleanly at the end of its input, as on no signal. So the watchdog is given `cat`
/// to end. The wrapper's words reach a shell, which gives the program its terminal.
const SERVE: &str = r#"exec 3>&1
sh -c 'echo $$ >&3; exec cat 3>&-' | "$1" --wrapper "$3" "<$2" ">$2" "2>&1" -- --once --multi - 3>&-"#;

/// It ends when gdb disconnects.
pub struct Gdbserver {
    folder: TempDir,
    pub control: Control,
    /// The process that the watchdog must free if backtrail is lost.
    pub attached: watch::Sender<Option<Attached>>,
    relay: JoinHandle<()>,
}

impl Gdbserver {
    /// `scope` must outlive the start: the watchdog is started in it later.
    pub async fn start(
        target: &Executor,
        path: &str,
        sudo: bool,
        tty: &str,
        on_end: impl FnOnce() + Send + 'static,
        scope: &Scope,
    ) -> Result<Self> {
        let folder = private_folder()?;
        let listener =
            UnixListener::bind(folder.path().join("socket")).context("Cannot make a socket for gdbserver")?;
        let command = Command::script(&(preamble(target) + SERVE), &[path, tty, WRAPPER]).sudo(sudo).quiet();
        let Process { mut stdin, mut stdout, control } = Box::pin(target.spawn(command, scope)).await?;
        let feeder = read_line(&mut stdout).await.parse().context("gdbserver did not start")?;
        let attached = watch::Sender::new(None);
        tokio::spawn(plain::guard(
            target.clone(),
            sudo,
            plain::Tracer::Feeder(feeder),
            attached.subscribe(),
            scope.clone(),
        ));
        let relay = tokio::spawn(async move {
            let Ok((mut gdb, _)) = listener.accept().await else { return };
            let (mut from_gdb, mut to_gdb) = gdb.split();
            tokio::select! {
                _ = tokio::io::copy(&mut from_gdb, &mut stdin) => {}
                _ = tokio::io::copy(&mut stdout, &mut to_gdb) => {}
            }
            drop(gdb);
            on_end();
            let _ = stdin.shutdown().await;
        });
        Ok(Self { folder, control, attached, relay })
    }

    pub fn socket(&self) -> PathBuf {
        self.folder.path().join("socket")
    }

    pub fn is_gone(&self) -> bool {
        self.relay.is_finished()
    }
}

impl Drop for Gdbserver {
    fn drop(&mut self) {
        self.relay.abort();
    }
}

/// On this machine. Its path is short enough for a socket.
pub fn private_folder() -> Result<TempDir> {
    let base =
        Some(std::env::temp_dir()).filter(|base| base.as_os_str().len() <= 70).unwrap_or("/tmp".into());
    let only_ours = std::os::unix::fs::PermissionsExt::from_mode(0o700);
    let folder = tempfile::Builder::new().prefix("backtrail-gdb.").permissions(only_ours).tempdir_in(&base);
    folder.with_context(|| format!("Cannot make a folder in {}", base.display()))
}
