//! A QEMU that backtrail owns, for `--kernel`. Its stub listens on a private socket, and its serial port is the
//! program's terminal.

use std::io::Read;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use tempfile::TempDir;
use tokio::time::{sleep, timeout};

use super::architecture::{Architecture, HEAD_BYTES};
use super::requests::console_command;
use super::transport::gdbserver::private_folder;
use super::{Debugger, Hold, lock};
use crate::bus::Scope;
use crate::exec::{Command, Control, Process};
use crate::protocol::subject::Subject;
use crate::text;

/// Becomes QEMU, on the terminal `$1`. A watcher ends it when backtrail's pipe closes, however that comes about.
const OWNED: &str = r#"tty=$1; shift; exec 3<&0
(read -r _ <&3; kill -KILL 0) >/dev/null 2>&1 &
exec "$@" <"$tty" >"$tty" 3<&-"#;
const RISCV_MACHINE: [&str; 4] = ["-machine", "virt", "-bios", "none"];
const HEADLESS: [&str; 6] = ["-display", "none", "-monitor", "none", "-nic", "none"];
const POLL: Duration = Duration::from_millis(10);
const EXIT_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Simulator {
    /// QEMU ends when this is dropped.
    process: Process,
    _folder: TempDir,
    /// The debugger's count of moves while it was still at its reset vector.
    moves_at_reset: u64,
}

/// `None` for a file that is no ELF, which the load then explains.
pub(super) fn architecture_of(path: &str) -> Option<Architecture> {
    let mut head = [0; HEAD_BYTES];
    std::fs::metadata(path).ok().filter(std::fs::Metadata::is_file)?;
    std::fs::File::open(path).ok()?.read_exact(&mut head).ok()?;
    Architecture::of(&head)
}

/// In QEMU's lists of options a comma is written twice.
fn option(folder: &TempDir, name: &str) -> String {
    folder.path().join(name).to_string_lossy().replace(',', ",,")
}

impl Debugger {
    /// Leaves it stopped at its reset vector.
    pub(super) async fn start_simulator(&self, elf: &str, is_reversible: bool, scope: &Scope) -> Result<()> {
        let (mut command, folder) = (self.machine_command(elf, scope).await?, private_folder()?);
        if is_reversible {
            let history = Box::pin(self.record_history(&command, &folder, scope)).await?;
            command.extend(history);
        }
        let stub = format!("socket,id=stub,server=on,wait=off,path={}", option(&folder, "stub"));
        let rest = ["-chardev", "stdio,id=serial,signal=off", "-serial", "chardev:serial", "-S"];
        command.extend(rest.into_iter().chain(["-chardev", &stub, "-gdb", "chardev:stub"]).map(String::from));
        let socket = folder.path().join("stub");
        let process = self.spawn_qemu(&command, &self.terminal.path(), &socket, scope).await?;
        let control = process.control.clone();
        lock(&self.remote).simulator = Some(Simulator { process, _folder: folder, moves_at_reset: 0 });

        self.status.send_modify(|status| status.expected_hold = Some(Hold::Stub));
        self.echo(&format!("target remote | {} -S -gdb stdio", command[0]), scope);
        if let Err(error) = self.connect_socket(&socket, &control, scope).await {
            let _ = timeout(Duration::from_millis(500), control.wait()).await;
            self.end_simulator().await;
            if scope.cancel.is_cancelled() {
                return Err(error);
            }
            let is_foreign = ["register", "architecture", "'g' packet"]
                .iter()
                .any(|word| error.to_string().contains(word));
            let remedy =
                if is_foreign { " Install gdb-multiarch, or name a cross gdb with --gdb-path." } else { "" };
            bail!("gdb cannot talk to QEMU: {error} {}{remedy}", last_words(&control));
        }
        self.await_first_stop(scope).await?;
        let moves = self.status.borrow().moves;
        lock(&self.remote).simulator.iter_mut().for_each(|simulator| simulator.moves_at_reset = moves);
        self.arm_hooks(scope).await
    }

    /// QEMU makes the socket a moment before it listens on it.
    async fn connect_socket(&self, socket: &Path, qemu: &Control, scope: &Scope) -> Result<()> {
        let connect = console_command(&format!("target remote {}", socket.display()));
        let (limit, began) = (self.settings.gdb.timeouts.attach_seconds.0, std::time::Instant::now());
        loop {
            let is_starting = qemu.status().is_none() && began.elapsed() < limit;
            match self.mi_within(&connect, limit, scope).await {
                Err(error) if is_starting && error.to_string().contains("refused") => sleep(POLL).await,
                connected => return connected.map(drop),
            }
        }
    }

    async fn machine_command(&self, elf: &str, scope: &Scope) -> Result<Vec<String>> {
        let settings = &self.settings.experiments;
        let architecture = architecture_of(elf).with_context(|| format!("{elf} is not an ELF file."))?;
        let machine = match &settings.qemu_args {
            Some(given) => given.clone(),
            None if architecture.is_riscv() => RISCV_MACHINE.map(String::from).into(),
            None => bail!(
                "{elf} is for {}, and --kernel knows a machine only for RISC-V. Name one in [experiments] qemu_args, \
                 or start the simulator yourself and use --remote. A Linux program goes after `--`.",
                architecture.name()
            ),
        };
        let qemu = settings.qemu.clone().unwrap_or_else(|| format!("qemu-system-{}", architecture.name()));
        ensure!(
            self.has_program(&qemu, scope).await?,
            "{qemu} is not installed. Install it (apt install qemu-system-misc), or name it in [experiments] qemu."
        );
        Ok([qemu]
            .into_iter()
            .chain(machine)
            .chain(HEADLESS.into_iter().chain(["-kernel", elf]).map(String::from))
            .collect())
    }

    async fn has_program(&self, name: &str, scope: &Scope) -> Result<bool> {
        Ok(self.host.run(Command::script(r#"command -v -- "$1""#, &[name]).quiet(), scope).await?.success())
    }

    /// QEMU goes backwards only through a run that it has recorded. Gives the options that replay it.
    async fn record_history(
        &self,
        machine: &[String],
        folder: &TempDir,
        scope: &Scope,
    ) -> Result<Vec<String>> {
        ensure!(
            self.has_program("qemu-img", scope).await?,
            "--reverse needs qemu-img. Install it (apt install qemu-utils)."
        );
        let disk = folder.path().join("disk").to_string_lossy().into_owned();
        let create = Command::program(["qemu-img", "create", "-q", "-f", "qcow2", &disk, "1M"]);
        self.host.run(create.quiet(), scope).await?.checked()?;
        let options = |mode: &str| {
            let clock = format!("shift=auto,rr={mode},rrsnapshot=start,rrfile={}", option(folder, "history"));
            vec![
                "-drive".into(),
                format!("if=none,id=history,file={}", option(folder, "disk")),
                "-icount".into(),
                clock,
            ]
        };
        let length = self.settings.experiments.reverse_seconds.0;
        let _progress = scope.progress(format!("Recording {} s for reverse execution", length.as_secs_f64()));
        let serial = format!("file,id=serial,path={}", option(folder, "serial"));
        let serial = ["-chardev", &serial, "-serial", "chardev:serial"].map(String::from);
        let command = [machine, &options("record"), &serial].concat();
        let qemu = self.spawn_qemu(&command, "/dev/null", &folder.path().join("serial"), scope).await?;
        if scope.cancellable(timeout(length, qemu.control.wait())).await?.is_err() {
            qemu.control.signal("TERM").await?;
        }
        let ended = timeout(EXIT_TIMEOUT, qemu.control.succeeded())
            .await
            .context("QEMU did not end its recording.")?;
        ended.context("QEMU could not record the run")?;
        Ok(options("replay"))
    }

    /// Returns once QEMU has made the file `sign`.
    async fn spawn_qemu(&self, command: &[String], tty: &str, sign: &Path, scope: &Scope) -> Result<Process> {
        let words: Vec<&str> = [tty].into_iter().chain(command.iter().map(String::as_str)).collect();
        let owned = Command::script(OWNED, &words).shown_as(shell_words::join(command)).quiet();
        let process = Box::pin(self.host.spawn(owned, scope)).await?;
        let started = async {
            while !sign.exists() {
                if process.control.status().is_some() && !sign.exists() {
                    return Err(anyhow!("QEMU did not start: {}", last_words(&process.control)));
                }
                sleep(POLL).await;
            }
            Ok(())
        };
        let limit = self.settings.gdb.timeouts.attach_seconds.0;
        scope.cancellable(timeout(limit, started)).await?.context("QEMU did not start in time.")??;
        Ok(process)
    }

    /// Ends QEMU, if there is one, and waits until gdb has let go of it.
    pub(super) async fn leave_simulator(&self, scope: &Scope) {
        if lock(&self.remote).simulator.is_none() {
            return;
        }
        self.end_simulator().await;
        // gdb refuses until it has seen that what it believes to be running is gone.
        let disconnect = async {
            while self.pid().is_some()
                && self.console("disconnect", scope).await.is_err()
                && !scope.cancel.is_cancelled()
            {
                sleep(POLL).await;
            }
        };
        let _ = timeout(EXIT_TIMEOUT, disconnect).await;
    }

    /// It asks QEMU nothing, so it works on one that hangs.
    async fn end_simulator(&self) {
        let Some(Simulator { process, .. }) = lock(&self.remote).simulator.take() else { return };
        let control = process.control.clone();
        // A stopped process group would never run its watcher.
        let _ = control.signal("KILL").await;
        drop(process);
        let _ = timeout(EXIT_TIMEOUT, control.wait()).await;
    }

    pub fn is_simulated(&self) -> bool {
        matches!(self.subject(), Some(Subject::Kernel { .. }))
    }

    pub(super) fn is_at_reset(&self) -> bool {
        let moves = self.status.borrow().moves;
        lock(&self.remote).simulator.as_ref().is_some_and(|simulator| simulator.moves_at_reset == moves)
    }

    /// Without a `main` to stop at, it stays at the reset vector.
    pub(super) async fn run_from_reset(&self, stops_at_main: bool, scope: &Scope) -> Result<()> {
        if !self.is_at_reset() {
            self.reset_simulator(scope).await?;
        }
        if stops_at_main && self.mi("-break-insert -t main", scope).await.is_err() {
            return Ok(());
        }
        self.resume_with("-exec-continue", "continue", scope).await.map(drop)
    }

    /// A new QEMU in place of the old one, stopped at its reset vector. Breakpoints and hooks stay.
    pub async fn reset_simulator(&self, scope: &Scope) -> Result<()> {
        let subject =
            self.subject().filter(|_| self.is_simulated()).context("backtrail did not start this target.")?;
        let was_users_choice = self.is_users_choice();
        Box::pin(self.load(&subject, scope)).await?;
        lock(&self.program).is_users_choice = was_users_choice;
        Ok(())
    }
}

fn last_words(control: &Control) -> String {
    text::printable(control.stderr_tail().trim()).into_owned()
}
