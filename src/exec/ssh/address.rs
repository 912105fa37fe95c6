//! `[USER@]HOST[:PORT]`, as users type it.

use std::fmt;
use std::str::FromStr;

use anyhow::{Result, anyhow, ensure};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub user: Option<String>,
    pub host: String,
    pub port: Option<u16>,
}

impl Address {
    /// Both names may end up in a `ProxyCommand`, so neither may mean anything to a shell.
    pub fn checked(self) -> Result<Self> {
        let is_name = |name: &str, also: &str| {
            !name.is_empty()
                && !name.starts_with('-')
                && name.chars().all(|c| c.is_alphanumeric() || "._-+".contains(c) || also.contains(c))
        };
        ensure!(is_name(&self.host, ":%"), "{:?} is not a host's name. {FORM}", self.host);
        if let Some(user) = &self.user {
            ensure!(is_name(user, "@"), "{user:?} is not a user's name. {FORM}");
        }
        ensure!(self.port != Some(0), "0 is not a port. {FORM}");
        Ok(self)
    }
}

const FORM: &str = "A target is local, vm or [USER@]HOST[:PORT].";

impl FromStr for Address {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim();
        let text = text.strip_prefix("ssh://").map_or(text, |rest| rest.trim_end_matches('/'));
        let (user, rest) = text.rsplit_once('@').map_or((None, text), |(user, rest)| (Some(user), rest));
        ensure!(
            !user.is_some_and(|user| user.contains(':')),
            "A password does not belong in the target. Type it when asked, or set BACKTRAIL_SSH_PASSWORD."
        );
        let (host, port) = match rest.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            Some((host, "")) => (host, None),
            Some((host, port)) => (host, Some(port.strip_prefix(':').unwrap_or(port))),
            None if rest.matches(':').count() > 1 => (rest, None),
            None => rest.split_once(':').map_or((rest, None), |(host, port)| (host, Some(port))),
        };
        let port = port.map(|port| port.parse().map_err(|_| anyhow!("{port:?} is not a port. {FORM}")));
        Self { user: user.map(String::from), host: host.into(), port: port.transpose()? }.checked()
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(user) = &self.user {
            write!(f, "{user}@")?;
        }
        match self.port {
            Some(port) if self.host.contains(':') => write!(f, "[{}]:{port}", self.host),
            Some(port) => write!(f, "{}:{port}", self.host),
            None => f.write_str(&self.host),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Address;

    #[test]
    fn every_form_reads_back_and_slips_are_named() {
        for text in ["board", "pi@board", "a@b.c@10.0.0.2:2222", "[::1]:22", "root@fe80::1%eth0"] {
            assert_eq!(text.parse::<Address>().unwrap().to_string(), text);
        }
        assert_eq!("ssh://pi@board:22/".parse::<Address>().unwrap().to_string(), "pi@board:22");
        for (text, complaint) in [
            ("board:99999", "not a port"),
            ("board:", "not a port"),
            ("@board", "not a user's name"),
            ("$(reboot)", "not a host's name"),
            ("-oProxyCommand", "not a host's name"),
            ("pi:hunter2@board", "password does not belong"),
        ] {
            let message = text.parse::<Address>().unwrap_err().to_string();
            assert!(message.contains(complaint) && !message.contains("hunter2"), "{message}");
        }
    }
}
