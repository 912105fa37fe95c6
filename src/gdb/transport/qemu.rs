//! A QEMU that backtrail owns, for `--kernel`. Its stub listens on a private socket, and its serial port is the
//! program's terminal.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use tempfile::TempDir;
use tokio::time::{sleep, timeout};

use super::gdbserver::private_folder;
use crate::bus::Scope;
use crate::config::Settings;
use crate::exec::{Command, Control, Executor, Process};
use crate::gdb::architecture::Architecture;
use crate::text;

/// Becomes QEMU, on the terminal `$1`. A watcher ends it when backtrail's pipe closes, however that comes about.
const OWNED: &str = r#"tty=$1; shift; exec 3<&0
(read -r _ <&3; kill -KILL 0) >/dev/null 2>&1 &
exec "$@" <"$tty" >"$tty" 3<&-"#;
const RISCV_MACHINE: [&str; 4] = ["-machine", "virt", "-bios", "none"];
const HEADLESS: [&str; 6] = ["-display", "none", "-monitor", "none", "-nic", "none"];
pub const POLL: Duration = Duration::from_millis(10);
pub const EXIT_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Qemu {
    /// QEMU ends when this is dropped.
    process: Process,
    _folder: TempDir,
    pub program: String,
    /// Where its stub listens. QEMU makes it a moment before it does.
    pub socket: PathBuf,
}

pub struct Launcher<'a> {
    pub host: &'a Executor,
    pub settings: &'a Settings,
}

/// In QEMU's lists of options a comma is written twice.
fn option(folder: &TempDir, name: &str) -> String {
    folder.path().join(name).to_string_lossy().replace(',', ",,")
}

impl Qemu {
    pub fn control(&self) -> Control {
        self.process.control.clone()
    }

    /// It asks QEMU nothing, so it works on one that hangs.
    pub async fn end(self) {
        let control = self.control();
        // A stopped process group would never run its watcher.
        let _ = control.signal("KILL").await;
        drop(self);
        let _ = timeout(EXIT_TIMEOUT, control.wait()).await;
    }
}

impl Launcher<'_> {
    /// Leaves it stopped at its reset vector, with its serial port on the terminal `tty`.
    pub async fn start(&self, elf: &str, is_reversible: bool, tty: &str, scope: &Scope) -> Result<Qemu> {
        let (mut command, folder) = (self.machine_command(elf, scope).await?, private_folder()?);
        if is_reversible {
            let history = Box::pin(self.record_history(&command, &folder, scope)).await?;
            command.extend(history);
        }
        let stub = format!("socket,id=stub,server=on,wait=off,path={}", option(&folder, "stub"));
        let rest = ["-chardev", "stdio,id=serial,signal=off", "-serial", "chardev:serial", "-S"];
        command.extend(rest.into_iter().chain(["-chardev", &stub, "-gdb", "chardev:stub"]).map(String::from));
        let socket = folder.path().join("stub");
        let process = self.spawn_qemu(&command, tty, &socket, scope).await?;
        Ok(Qemu { process, _folder: folder, program: command.swap_remove(0), socket })
    }

    async fn machine_command(&self, elf: &str, scope: &Scope) -> Result<Vec<String>> {
        let settings = &self.settings.experiments;
        let architecture =
            Architecture::of_file(elf).with_context(|| format!("{elf} is not an ELF file."))?;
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
}

pub fn last_words(control: &Control) -> String {
    text::printable(control.stderr_tail().trim()).into_owned()
}
