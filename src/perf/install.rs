//! What the target's perf can do, and what to do when it is missing or is refused.

use anyhow::{Result, bail};

use crate::bus::Scope;
use crate::exec::{Command, Executor};

const PROBE: &str = r#"perf --version >/dev/null || exit
cat /proc/sys/kernel/perf_event_paranoid 2>/dev/null || echo
perf version --build-options 2>/dev/null
perf record -h 2>&1
[ "$(id -u)" = 0 ] || perf stat -e task-clock:k true >/dev/null 2>&1 || echo KERNEL-HIDDEN
exit 0"#;

/// perf is missing, or the kernel turns it away. It has not started the program.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct Unavailable(pub String);

pub(super) struct Install {
    paranoid: Option<i32>,
    /// Its build options, the help of `perf record`, and what the account may see.
    abilities: String,
}

impl Install {
    pub async fn probe(executor: &Executor, scope: &Scope) -> Result<Self> {
        let command = Command::shell(PROBE).shown_as("perf --version").hide_output();
        let output = executor.run(command, scope).await?;
        if matches!(output.status, crate::protocol::wire::Status::Exited(1..)) {
            bail!(Unavailable(format!(
                "perf is not installed on {}, or does not suit its kernel. Install linux-perf (Debian), \
                 linux-tools-$(uname -r) (Ubuntu) or perf (Fedora, Arch, Alpine, Yocto) there.",
                executor.name()
            )));
        }
        let output = output.checked()?;
        let text = output.stdout_text();
        let (paranoid, abilities) = text.split_once('\n').unwrap_or_default();
        Ok(Self { paranoid: paranoid.parse().ok(), abilities: abilities.into() })
    }

    /// Finds out whether the kernel refuses perf, without a run of the program.
    pub async fn try_out(&self, sudo: bool, executor: &Executor, scope: &Scope) -> Result<()> {
        let count = Command::program(["perf", "stat", "-e", "task-clock", "true"]).sudo(sudo).quiet();
        let output = executor.run(count, scope).await?;
        match self.refusal(&output.stderr_text(), false).filter(|_| !output.success()) {
            Some(refusal) => bail!(Unavailable(refusal)),
            None => Ok(()),
        }
    }

    pub fn has_option(&self, option: &str) -> bool {
        self.abilities.contains(option)
    }

    /// Whether the account may measure only its programs' own code.
    pub fn is_kernel_hidden(&self) -> bool {
        self.abilities.contains("KERNEL-HIDDEN")
    }

    pub fn unwinds_dwarf(&self) -> bool {
        self.abilities.lines().any(|line| line.contains("unwind") && line.contains("[ on"))
    }

    /// The cause and the remedy, if `stderr` is that of a perf that the kernel turned away.
    pub fn refusal(&self, stderr: &str, is_attaching: bool) -> Option<String> {
        const SIGNS: [&str; 3] = ["perf_event_paranoid", "No permission to enable", "sys_perf_event_open"];
        SIGNS.iter().any(|sign| stderr.contains(sign)).then(|| match self.paranoid {
            None => "The kernel has no perf events. Build it with CONFIG_PERF_EVENTS=y.".into(),
            Some(level @ 3..) => format!(
                "The kernel refuses perf to this user: kernel.perf_event_paranoid is {level}. Allow it with \
                 `sudo sysctl kernel.perf_event_paranoid=2` (1 also shows the kernel), or record with sudo."
            ),
            Some(level) if is_attaching => format!(
                "The kernel refuses perf this process (kernel.perf_event_paranoid is {level}), which probably \
                 belongs to another user. Record with sudo."
            ),
            Some(level) => format!(
                "The kernel refuses perf these events (kernel.perf_event_paranoid is {level}). Record with sudo, \
                 or run `sudo sysctl kernel.perf_event_paranoid=1`. A container also needs --cap-add PERFMON."
            ),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_names_the_setting_and_its_remedy() {
        let said = "Error:\nAccess to performance monitoring and observability operations is limited.\n\
                    Consider adjusting /proc/sys/kernel/perf_event_paranoid setting";
        let explain = |paranoid, said, is_attaching| {
            Install { paranoid, abilities: String::new() }.refusal(said, is_attaching).unwrap_or_default()
        };
        assert!(explain(Some(3), said, false).contains("is 3. Allow it with `sudo sysctl"));
        assert!(explain(Some(2), said, true).contains("another user"));
        assert!(explain(None, said, false).contains("CONFIG_PERF_EVENTS"));
        assert_eq!(explain(Some(3), "Segmentation fault", false), "");
    }
}
