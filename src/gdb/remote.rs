//! A gdb on this machine, for a program that is behind gdbserver or a stub.

use std::io::Read;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};

use super::mi::{Console, ListLibraries, RefusalKind};
use super::placement::Route;
use super::transport::gdbserver::{Gdbserver, private_folder};
use super::transport::tty::Tty;
use super::transport::{Attached, Outgoing};
use super::{Debugger, Hold, lock};
use crate::bus::Scope;
use crate::exec::{Command, Endpoint, transfer};

/// The build id is in the first page of any usual ELF file.
const HEAD_BYTES: usize = 4096;
/// Of the files that are looked at in one folder.
const MAX_CANDIDATES: usize = 2000;

impl Debugger {
    /// Tells the watchdog on the target which process gdb has attached to.
    pub(super) fn guard_attached(&self, pid: Option<u32>) {
        let was_stopped = lock(&self.program).was_stopped;
        let attached = pid.map(|pid| Attached { pid, was_stopped });
        match (&self.placement.route, &lock(&self.connection).server) {
            (Route::Native, _) => self.send(Outgoing::Attached(attached)),
            (_, Some(server)) => drop(server.attached.send_replace(attached)),
            (_, None) => {}
        }
    }

    /// Starts gdbserver where it is needed and not there: at first, and after a dropped link or a core.
    pub(super) async fn connect_gdbserver(&self, scope: &Scope) -> Result<()> {
        let Route::Gdbserver(path) = &self.placement.route else { return Ok(()) };
        let was_there = match &lock(&self.connection).server {
            Some(server) if !server.is_gone() => return Ok(()),
            server => server.is_some(),
        };
        let (target, lasting) = (&self.placement.target, &self.scope);
        if was_there {
            self.terminal.replace(Box::pin(Tty::open(target, lasting)).await?);
        }
        // gdb sees that the connection has closed only when it next uses it.
        let (status, follower) = (self.status.clone(), self.follower.clone());
        let on_end = move || {
            status.send_modify(|status| status.is_uncertain = true);
            follower.notify_one();
        };
        let server =
            Gdbserver::start(target, path, self.placement.sudo, &self.terminal.path(), on_end, lasting)
                .await?;
        let (socket, control) = (server.socket(), server.control.clone());
        lock(&self.connection).server = Some(server);
        self.echo(&format!("target extended-remote | ssh {} gdbserver --multi -", target.name()), scope);
        let connected =
            self.request(self.slow(format!("target extended-remote {}", socket.display())), scope).await;
        connected.map_err(|error| match error.refusal() {
            Some(_) => anyhow!("gdb cannot talk to gdbserver: {error} {}", control.stderr_tail().trim()),
            None => error.into(),
        })?;
        if let Some(path) = lock(&self.program).path_on_target.as_ref() {
            self.post(Console(format!("set remote exec-file {path}")));
        }
        Ok(())
    }

    /// `address` is as the target sees it.
    pub(super) async fn connect_stub(&self, address: &str, scope: &Scope) -> Result<()> {
        let (host, port) = parse_address(address)?;
        let tunnel = self.placement.target.tunnel(host, port, &self.scope).await?;
        let connect = self.slow(format!("target remote tcp:{}", tunnel.address));
        lock(&self.connection).tunnel = Some(tunnel);
        self.status.send_modify(|status| status.expected_hold = Some(Hold::Stub));
        self.echo(&format!("target remote {address}"), scope);
        self.request(connect, scope).await.map_err(|error| match error.refusal() {
            Some(RefusalKind::WrongArchitecture) => anyhow!(
                "{error} The stub has another architecture than the ELF, or one that this gdb lacks: install \
                 gdb-multiarch, or name a cross gdb with --gdb-path."
            ),
            Some(_) => {
                anyhow!("No gdb stub answers at {address}: {error} Start it first, as with qemu -g PORT or gdbserver.")
            }
            None => error.into(),
        })?;
        self.await_first_stop(scope).await
    }

    /// The file on this machine that has the most symbols for the program at `path` on the target: one with the
    /// same build id in the sysroot or the working folder. Without one, a copy of the target's.
    pub(super) async fn file_for_gdb(&self, path: &str, scope: &Scope) -> Result<String> {
        if !matches!(self.placement.route, Route::Gdbserver(_)) {
            return Ok(path.into());
        }
        let head = Command::reading(path, &format!(r#"dd if="$1" bs={HEAD_BYTES} count=1 2>/dev/null"#));
        let head =
            self.placement.target.run(head.sudo(self.placement.sudo).quiet(), scope).await?.checked()?.stdout;
        let (remote, sysroot) = (PathBuf::from(path), self.settings.gdb.sysroot.clone());
        match tokio::task::spawn_blocking(move || find_twin(&remote, &head, sysroot.as_deref())).await? {
            Some(twin) => Ok(twin.to_string_lossy().into()),
            None => self.copy_for_gdb(path, scope).await,
        }
    }

    /// `path` on the target, as a file that gdb can open.
    pub(super) async fn copy_for_gdb(&self, path: &str, scope: &Scope) -> Result<String> {
        if !matches!(self.placement.route, Route::Gdbserver(_)) {
            return Ok(path.into());
        }
        let folder = private_folder()?;
        let copy = folder.path().join(Path::new(path).file_name().unwrap_or("copy".as_ref()));
        let copy = copy.to_string_lossy();
        let from = Endpoint { executor: &self.placement.target, path, sudo: self.placement.sudo };
        Box::pin(transfer(from, Endpoint { executor: &self.host, path: &copy, sudo: false }, scope)).await?;
        let copies = &mut lock(&self.connection).copies;
        // A program and its core are in use at most.
        copies.drain(..copies.len().saturating_sub(1));
        copies.push(folder);
        Ok(copy.into())
    }

    /// Keeps gdb from taking this machine's libraries for those of the core that it opens next.
    pub(super) async fn hide_own_libraries(&self, scope: &Scope) -> Result<()> {
        if matches!(self.placement.route, Route::Gdbserver(_)) && self.settings.gdb.sysroot.is_none() {
            let folder = private_folder()?;
            self.console(&format!("set sysroot {}", folder.path().display()), scope).await?;
            lock(&self.connection).libraries = Some(folder);
        }
        Ok(())
    }

    /// Gives gdb the target's own, once the core has named them.
    pub(super) async fn copy_libraries(&self, scope: &Scope) -> Result<()> {
        let Some(root) = lock(&self.connection).libraries.as_ref().map(|it| it.path().to_owned()) else {
            return Ok(());
        };
        for library in self.request(ListLibraries, scope).await? {
            let Ok(relative) = Path::new(&library.path).strip_prefix("/") else { continue };
            if relative.components().any(|part| part == Component::ParentDir) {
                continue;
            }
            let copy = root.join(relative);
            std::fs::create_dir_all(copy.parent().unwrap_or(&root))?;
            let from =
                Endpoint { executor: &self.placement.target, path: &library.path, sudo: self.placement.sudo };
            let to = Endpoint { executor: &self.host, path: &copy.to_string_lossy(), sudo: false };
            // gdb shows one that is gone from the target as having no symbols.
            let _ = Box::pin(transfer(from, to, scope)).await;
        }
        // Setting it makes gdb look again.
        self.request(self.slow(format!("set sysroot {}", root.display())), scope).await?;
        Ok(())
    }

    /// A live process's libraries come through gdbserver.
    pub(super) async fn forget_libraries(&self, scope: &Scope) -> Result<()> {
        if lock(&self.connection).libraries.take().is_some() {
            self.console("set sysroot target:", scope).await?;
        }
        Ok(())
    }
}

/// gdb would take other text for a device to open or a command to run.
pub(super) fn parse_address(address: &str) -> Result<(&str, u16)> {
    let problem =
        || format!("{address:?} is not the address of a stub. Give HOST:PORT, such as 127.0.0.1:1234.");
    let (host, port) = address.rsplit_once(':').with_context(problem)?;
    ensure!(host.chars().all(|c| c.is_ascii_alphanumeric() || ".-_:[]".contains(c)), problem());
    Ok((if host.is_empty() { "localhost" } else { host }, port.parse().ok().with_context(problem)?))
}

fn find_twin(remote: &Path, remote_head: &[u8], sysroot: Option<&Path>) -> Option<PathBuf> {
    let name = remote.file_name()?;
    let mirrored = sysroot.map(|sysroot| sysroot.join(remote.strip_prefix("/").unwrap_or(remote)));
    let mut candidates: Vec<PathBuf> =
        mirrored.into_iter().chain(sysroot.map(|sysroot| sysroot.join(name))).collect();
    let id = build_id(remote_head);
    // Without an id to compare, only what the user has put into the sysroot is trusted.
    if id.is_some() {
        candidates.push(remote.into());
        let beside =
            candidates.first().filter(|_| sysroot.is_some()).and_then(|it| it.parent()).map(Path::to_owned);
        for folder in
            [beside, sysroot.map(Path::to_owned), std::env::current_dir().ok()].into_iter().flatten()
        {
            let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
            candidates.extend(entries.take(MAX_CANDIDATES).map(|entry| entry.path()));
        }
    }
    let size_if_twin = |path: &PathBuf| {
        let size = std::fs::metadata(path).ok().filter(std::fs::Metadata::is_file)?.len();
        let mut head = Vec::new();
        std::fs::File::open(path).ok()?.take(HEAD_BYTES as u64).read_to_end(&mut head).ok()?;
        // gdb finds a file of split-off debug info by itself, and cannot run one.
        let is_debug_only = path.extension().is_some_and(|extension| extension == "debug");
        // A core file has the program's first page in it.
        let is_core = matches!(head.get(16..18), Some([4, 0] | [0, 4]));
        (head.starts_with(b"\x7fELF") && !is_core && !is_debug_only && build_id(&head) == id).then_some(size)
    };
    candidates.into_iter().filter_map(|path| Some((size_if_twin(&path)?, path))).max().map(|(_, path)| path)
}

/// The content of the note that is named "GNU" and has type 3, in either byte order.
fn build_id(head: &[u8]) -> Option<&[u8]> {
    memchr::memmem::find_iter(head, b"GNU\0").filter(|&at| at >= 12).find_map(|at| match head[at - 12..at] {
        [4, 0, 0, 0, size, 0, 0, 0, 3, 0, 0, 0] | [0, 0, 0, 4, 0, 0, 0, size, 0, 0, 0, 3] => {
            head.get(at + 4..at + 4 + usize::from(size))
        }
        _ => None,
    })
}
