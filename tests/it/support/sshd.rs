//! A real SSH server on a free loopback port. The unit tests share this file.

#![allow(dead_code, reason = "each of the two test binaries uses a part")]

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tempfile::TempDir;

use crate::parts;

/// Logs the current user in by key, with an empty home folder. Start with `require!("sshd")`.
pub struct Sshd {
    dir: TempDir,
    server: Child,
    pub port: u16,
}

impl Sshd {
    pub fn start() -> Self {
        Self::with_config("")
    }

    /// `config` holds lines of sshd_config, which beat the usual ones. `DIR` stands for `dir()`.
    pub fn with_config(config: &str) -> Self {
        Self::launch(|dir, port| Self::command(dir, port, config))
    }

    /// The command that runs sshd on the files in `dir`.
    pub fn command(dir: &Path, port: u16, config: &str) -> Command {
        let usual = "ListenAddress 127.0.0.1\nHostKey DIR/host_key\nAuthorizedKeysFile DIR/authorized_keys\n\
                     PidFile none\nStrictModes no\nUsePAM no\nPasswordAuthentication no\n\
                     KbdInteractiveAuthentication no\nSetEnv HOME=DIR/home LANG=C.UTF-8\n";
        let config = format!("Port {port}\n{config}\n{usual}").replace("DIR", dir.to_str().unwrap());
        std::fs::write(dir.join("sshd_config"), config).unwrap();
        // Only an sshd that runs as root needs it.
        let _ = std::fs::create_dir_all("/run/sshd");
        let mut command = Command::new(parts::find("sshd").unwrap());
        command.args(["-D", "-e", "-f"]).arg(dir.join("sshd_config"));
        command
    }

    /// Runs any server, given a port and a folder with `host_key`, `id`, `authorized_keys` and `home`.
    pub fn launch(command: impl Fn(&Path, u16) -> Command) -> Self {
        let dir = tempfile::tempdir().unwrap();
        std::fs::set_permissions(dir.path(), std::fs::Permissions::from_mode(0o755)).unwrap();
        std::fs::create_dir(dir.path().join("home")).unwrap();
        keygen(&dir.path().join("host_key"), &[]);
        std::fs::write(dir.path().join("authorized_keys"), keygen(&dir.path().join("id"), &[])).unwrap();
        let log = dir.path().join("log");
        // Another test may take the port first.
        for _ in 0..3 {
            let port = parts::free_port();
            let output = std::fs::File::create(&log).unwrap();
            let mut command = command(dir.path(), port);
            command.stdin(Stdio::null()).stdout(output.try_clone().unwrap()).stderr(output);
            let mut server = command.spawn().unwrap();
            let is_up = parts::eventually("the SSH server", || match server.try_wait().unwrap() {
                Some(_) => Some(false),
                None => greets(port).then_some(true),
            });
            if is_up {
                let sshd = Self { dir, server, port };
                sshd.trust(port);
                return sshd;
            }
        }
        panic!("the SSH server did not start: {}", std::fs::read_to_string(log).unwrap());
    }

    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub fn identity(&self) -> PathBuf {
        self.dir().join("id")
    }

    pub fn known_hosts(&self) -> PathBuf {
        self.dir().join("known_hosts")
    }

    pub fn host_key(&self) -> String {
        std::fs::read_to_string(self.dir().join("host_key.pub")).unwrap()
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.dir().join("log")).unwrap()
    }

    /// `USER@127.0.0.1:PORT`.
    pub fn target(&self) -> String {
        format!("{}@127.0.0.1:{}", user(), self.port)
    }

    /// `--target`, `--identity` and `--known-hosts`, with their values.
    pub fn flags(&self) -> Vec<String> {
        self.flags_for(&self.target())
    }

    pub fn flags_for(&self, target: &str) -> Vec<String> {
        let [identity, known_hosts] =
            [self.identity(), self.known_hosts()].map(|it| it.display().to_string());
        ["--target", target, "--identity", &identity, "--known-hosts", &known_hosts].map(String::from).into()
    }

    /// Another way to this server, which a test can break.
    pub fn cable(&self) -> Cable {
        let cable = Cable::to(self.port);
        self.trust(cable.port);
        cable
    }

    fn trust(&self, port: u16) {
        append(&self.known_hosts(), &format!("[127.0.0.1]:{port} {}", self.host_key()));
    }
}

impl Drop for Sshd {
    fn drop(&mut self) {
        // Unlike SIGKILL, this lets a container shut down.
        let _ = Command::new("sh").args(["-c", &format!("kill {}", self.server.id())]).status();
        let _ = self.server.wait();
    }
}

pub fn user() -> String {
    nix::unistd::User::from_uid(nix::unistd::getuid()).unwrap().unwrap().name
}

/// Makes a key, ed25519 with no passphrase unless `options` say otherwise, and gives its public line.
pub fn keygen(path: &Path, options: &[&str]) -> String {
    let mut command = Command::new("ssh-keygen");
    command.args(["-q", "-t", "ed25519", "-N", "", "-C", "test"]).args(options).arg("-f").arg(path);
    assert!(command.stdin(Stdio::null()).status().unwrap().success());
    std::fs::read_to_string(format!("{}.pub", path.display())).unwrap()
}

pub fn append(path: &Path, text: &str) {
    let mut file = std::fs::OpenOptions::new().append(true).create(true).open(path).unwrap();
    file.write_all(text.as_bytes()).unwrap();
}

fn greets(port: u16) -> bool {
    let mut greeting = [0; 4];
    let read = TcpStream::connect(("127.0.0.1", port)).and_then(|mut socket| {
        socket.set_read_timeout(Some(Duration::from_secs(5)))?;
        socket.read_exact(&mut greeting)
    });
    read.is_ok() && greeting == *b"SSH-"
}

/// A TCP relay on loopback.
pub struct Cable {
    pub port: u16,
    state: Arc<CableState>,
}

#[derive(Default)]
struct CableState {
    connections: Mutex<Vec<(TcpStream, TcpStream, Arc<AtomicBool>)>>,
    lag: Mutex<Duration>,
    is_unplugged: AtomicBool,
    is_dropped: AtomicBool,
}

impl Cable {
    fn to(server_port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let cable = Self { port: listener.local_addr().unwrap().port(), state: Arc::default() };
        let state = cable.state.clone();
        std::thread::spawn(move || {
            for near in listener.incoming().flatten().take_while(|_| !state.is_dropped.load(Ordering::SeqCst))
            {
                if !state.is_unplugged.load(Ordering::SeqCst)
                    && let Ok(far) = TcpStream::connect(("127.0.0.1", server_port))
                {
                    let is_mute = Arc::<AtomicBool>::default();
                    let mut connections = state.connections.lock().unwrap();
                    let lag = *state.lag.lock().unwrap();
                    relay(&near, &far, lag, &is_mute);
                    relay(&far, &near, lag, &is_mute);
                    connections.push((near, far, is_mute));
                }
            }
        });
        cable
    }

    pub fn target(&self) -> String {
        format!("{}@127.0.0.1:{}", user(), self.port)
    }

    /// New connections hold all data back this long, in each direction.
    pub fn lag(&self, lag: Duration) {
        *self.state.lag.lock().unwrap() = lag;
    }

    /// Closes the connections that exist. New ones work.
    pub fn cut(&self) {
        for (near, far, _) in self.state.connections.lock().unwrap().drain(..) {
            let _ = (near.shutdown(Shutdown::Both), far.shutdown(Shutdown::Both));
        }
    }

    /// The connections that exist swallow all data and stay open, so only a keepalive notices. New ones work.
    pub fn mute(&self) {
        for (_, _, is_mute) in self.state.connections.lock().unwrap().iter() {
            is_mute.store(true, Ordering::SeqCst);
        }
    }

    /// Like `cut`, and new connections fail until `plug`.
    pub fn unplug(&self) {
        self.state.is_unplugged.store(true, Ordering::SeqCst);
        self.cut();
    }

    pub fn plug(&self) {
        self.state.is_unplugged.store(false, Ordering::SeqCst);
    }
}

impl Drop for Cable {
    fn drop(&mut self) {
        self.state.is_dropped.store(true, Ordering::SeqCst);
        self.cut();
        // Wakes the thread that accepts.
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

fn relay(from: &TcpStream, to: &TcpStream, lag: Duration, is_mute: &Arc<AtomicBool>) {
    let (mut from, mut to, is_mute) = (from.try_clone().unwrap(), to.try_clone().unwrap(), is_mute.clone());
    to.set_nodelay(true).unwrap();
    std::thread::spawn(move || {
        let mut buffer = vec![0; 64 * 1024];
        while let Ok(count @ 1..) = from.read(&mut buffer) {
            std::thread::sleep(lag);
            if !is_mute.load(Ordering::SeqCst) && to.write_all(&buffer[..count]).is_err() {
                break;
            }
        }
        if !is_mute.load(Ordering::SeqCst) {
            let _ = to.shutdown(Shutdown::Both);
        }
    });
}
