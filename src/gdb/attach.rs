//! Attaching to a process, and why that may be refused.

use anyhow::{Context, Result, anyhow, bail};
use tokio::time::timeout;

use super::mi::{Attach, Error, RefusalKind, Request};
use super::placement::{Route, machine_name};
use super::{Debugger, Hold, Phase, lock};
use crate::bus::Scope;
use crate::exec::{Command, NoSuchProcess};

/// Prints a path from which the program of process `$1` can be read, even if it has been replaced since,
/// or `gone`.
const FIND_EXECUTABLE: &str = r#"[ -d "/proc/$1" ] || { printf gone; exit; }
path=$(readlink "/proc/$1/exe") || exit 0
if [ "$path" -ef "/proc/$1/exe" ]; then printf %s "$path"; else printf %s "/proc/$1/exe"; fi"#;
const IS_STOPPED: &str = r#"grep -s '^State:[[:space:]]*T' "/proc/$1/status"; :"#;

impl Debugger {
    pub(super) async fn find_executable(&self, pid: u32, scope: &Scope) -> Result<Option<String>> {
        if self.placement.target.is_local() && pid == std::process::id() {
            bail!("Process {pid} is backtrail itself, which would freeze.");
        }
        let path = self.look_up(FIND_EXECUTABLE, &[&pid.to_string()], scope).await?;
        if path == "gone" {
            bail!(NoSuchProcess(format!("There is no process {pid} on {}.", self.machine_name())));
        }
        Ok(Some(path).filter(|path| !path.is_empty()))
    }

    pub(super) async fn attach(&self, pid: u32, scope: &Scope) -> Result<()> {
        self.status.send_modify(|status| status.expected_hold = Some(Hold::Attached));
        self.connect_gdbserver(scope).await?;
        let was_stopped = !self.look_up(IS_STOPPED, &[&pid.to_string()], scope).await?.is_empty();
        lock(&self.program).was_stopped = was_stopped;
        self.guard_attached(Some(pid));
        self.echo(&format!("attach {pid}"), scope);
        lock(&self.program).attached_at = Some(std::time::Instant::now());
        let limit = self.settings.gdb.timeouts.attach_seconds.0;
        if let Err(error) = self.request(Attach(pid).within(limit), scope).await {
            self.guard_attached(None);
            self.console.add(&error.to_string());
            return Err(self.explain_attach(pid, error, scope).await);
        }
        self.await_first_stop(scope).await
    }

    /// `^done` comes before the stop.
    pub(super) async fn await_first_stop(&self, scope: &Scope) -> Result<()> {
        let limit = self.settings.gdb.timeouts.attach_seconds.0;
        let mut status = self.status.subscribe();
        let stopped =
            async { status.wait_for(|status| !matches!(status.phase, Phase::Ready)).await.map(drop) };
        scope.cancellable(timeout(limit, stopped)).await?.context("The process did not stop in time.")??;
        Ok(())
    }

    async fn explain_attach(&self, pid: u32, error: Error, scope: &Scope) -> anyhow::Error {
        let Some(kind) = error.refusal() else { return error.into() };
        // gdbserver keeps the cause to itself.
        if kind != RefusalKind::NotPermitted && self.placement.route == Route::Native {
            return anyhow::Error::from(error).context(format!("Cannot attach to process {pid}"));
        }
        let ask = r#"sed -n 's/^TracerPid:[[:space:]]*//p' "/proc/$1/status"; cat /proc/sys/kernel/yama/ptrace_scope 2>/dev/null; :"#;
        let facts = self.look_up(ask, &[&pid.to_string()], scope).await.unwrap_or_default();
        let mut facts = facts.lines().map(|line| line.trim().parse::<u32>().ok());
        anyhow!(
            "Cannot attach to process {pid}: {}",
            ptrace_remedy(facts.next().flatten(), facts.next().flatten())
        )
    }

    async fn look_up(&self, script: &str, args: &[&str], scope: &Scope) -> Result<String> {
        let command = Command::script(script, args).sudo(self.placement.sudo).quiet();
        Ok(self.placement.target.run(command, scope).await?.checked()?.stdout_text().into_owned())
    }

    fn machine_name(&self) -> &str {
        machine_name(&self.placement.target)
    }
}

fn ptrace_remedy(tracer: Option<u32>, yama_scope: Option<u32>) -> String {
    const SUDO: &str = "attach with sudo (gdb_start_session_attach has sudo: true)";
    match (tracer, yama_scope) {
        (Some(tracer @ 1..), _) => {
            format!("process {tracer} is tracing it already. Detach that debugger first.")
        }
        (_, Some(3)) => {
            "Yama forbids ptrace until the next boot (kernel.yama.ptrace_scope is 3). Change that in \
                         /etc/sysctl.d and reboot."
                .into()
        }
        (_, Some(level @ 1..)) => format!(
            "Yama forbids it (kernel.yama.ptrace_scope is {level}). Run `sudo sysctl kernel.yama.ptrace_scope=0`, or \
             {SUDO}, or have the program call prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY)."
        ),
        _ => format!(
            "ptrace is not permitted, though not because of Yama (kernel.yama.ptrace_scope). If it is another user's \
             process, {SUDO}. In a container, start that with --cap-add=SYS_PTRACE."
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::ptrace_remedy;

    #[test]
    fn a_refusal_names_its_cause() {
        assert!(ptrace_remedy(Some(0), Some(1)).contains("sysctl kernel.yama.ptrace_scope=0"));
        assert!(ptrace_remedy(Some(0), Some(3)).contains("reboot"));
        assert!(ptrace_remedy(Some(77), Some(1)).contains("process 77 is tracing it"));
        assert!(ptrace_remedy(Some(0), None).contains("SYS_PTRACE"));
    }
}
