//! Runs a command as root. The password and the variables travel on standard input, never in arguments.

use anyhow::{Result, bail};

use super::run::Launch;
use super::sudo_access::Access;
use super::{Command, Executor, quote};
use crate::bus::Scope;
use crate::protocol::prompt::{Input, Prompt, Reply};

const PASSWORD_VARIABLE: &str = "BACKTRAIL_SUDO_PASSWORD";
const ATTEMPTS: usize = 3;

/// Skips the password if sudo did not want it, and evaluates the lines between the two fences.
const RECEIVER: &str = r#"while IFS= read -r l && [ "$l" != "$0" ]; do :; done; s=
while IFS= read -r l && [ "$l" != "$0" ]; do s="$s$l
"; done; [ "$l" = "$0" ] || exit 126; eval "$s"; exec "$@""#;

impl Executor {
    pub(super) async fn elevated(&self, surroundings: &str, words: &str, scope: &Scope) -> Result<Launch> {
        let mut known = scope.cancellable(self.0.sudo.access.lock()).await?;
        let access = match &*known {
            Some(access) => access.clone(),
            None => known.insert(self.find_access(scope).await?).clone(),
        };
        let (flags, password) = match access {
            Access::Free => ("-n", String::new()),
            Access::Password(password) => ("-S -p ''", password),
        };
        let fence = super::nonce()?;
        Ok(Launch {
            code: format!("exec sudo {flags} -- sh -c {} {fence} {words}", quote(RECEIVER)),
            preamble: format!("{password}\n{fence}\n{surroundings}\n{fence}\n").into_bytes(),
        })
    }

    async fn find_access(&self, scope: &Scope) -> Result<Access> {
        let name = self.name();
        let probe =
            self.run(Command::shell("LC_ALL=C sudo -k -n sh -c :").shown_as("sudo -n true"), scope).await?;
        if probe.success() {
            return Ok(Access::Free);
        }
        if self.which("sudo", scope).await?.is_none() {
            bail!("{name} has no sudo. Install it, or connect as root.");
        }
        if !probe.stderr_text().contains("required") {
            bail!("sudo refuses on {name}: {}", probe.stderr_text().trim());
        }
        if let Some(password) = super::secret_variable(PASSWORD_VARIABLE, &scope.bus) {
            if self.sudo_accepts(&password, scope).await? {
                return Ok(Access::Password(password));
            }
            bail!("sudo on {name} refused the password in {PASSWORD_VARIABLE}. Correct it, or unset it.");
        }
        if let Some(ssh) = &self.0.ssh
            && let Some(password) = ssh.password().await
            && self.sudo_accepts(&password, scope).await?
        {
            return Ok(Access::Password(password));
        }
        for attempt in 0..ATTEMPTS {
            let detail =
                if attempt == 0 { "It is kept in memory for this run." } else { "Wrong. Try again." };
            let prompt = Prompt::new(format!("Password for sudo on {name}"), detail, Input::Secret);
            match self.0.sudo.prompter.ask(prompt, &scope.cancel).await {
                Reply::Typed(password) if self.sudo_accepts(&password, scope).await? => {
                    scope.bus.secrets().conceal(&password);
                    return Ok(Access::Password(password));
                }
                Reply::Typed(_) => {}
                Reply::Nobody => bail!(
                    "sudo on {name} needs a password, and there is no terminal to ask on. Set {PASSWORD_VARIABLE}."
                ),
                _ => bail!("sudo on {name} needs a password, and the user gave none."),
            }
        }
        bail!("sudo on {name} refused the password {ATTEMPTS} times.")
    }

    async fn sudo_accepts(&self, password: &str, scope: &Scope) -> Result<bool> {
        let check = Command::shell("LC_ALL=C sudo -k -S -p '' sh -c :").shown_as("sudo true").hide_output();
        let output = self.run(check.stdin(format!("{password}\n")), scope).await?;
        let complaint = output.stderr_text();
        if complaint.contains("sudoers") || complaint.contains("not allowed") {
            bail!("sudo refuses on {}: {}", self.name(), complaint.trim());
        }
        Ok(output.success())
    }
}
