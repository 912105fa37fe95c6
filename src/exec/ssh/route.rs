//! All that it takes to reach a host, from the flags and OpenSSH's config files.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::Address;
use super::config::{HostConfig, in_home};
use crate::config::Settings;

const MAX_HOPS: usize = 8;
const DEFAULT_KEYS: [&str; 3] = ["id_ed25519", "id_ecdsa", "id_rsa"];
const CONNECT_SECONDS: u64 = 15;
const KEEPALIVE_SECONDS: u64 = 5;
const KEEPALIVE_MISSES: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum NewHostKey {
    Ask,
    Accept,
    Refuse,
}

#[derive(Debug)]
pub(super) struct Hop {
    pub host: String,
    pub port: u16,
    pub user: String,
    /// As known_hosts spells it.
    pub key_name: String,
    /// The name that a host certificate must carry.
    pub principal: String,
    /// A new key goes into the first.
    pub known_hosts: Vec<PathBuf>,
    pub new_host_key: NewHostKey,
    pub hash_known_hosts: bool,
    pub identities: Vec<PathBuf>,
    /// Whether the user named them. Then a missing one is reported, and keys go before a known password.
    pub named_identities: bool,
    pub identities_only: bool,
    pub certificates: Vec<PathBuf>,
    pub agent: Option<PathBuf>,
    /// The names of the allowed methods, in order.
    pub methods: Vec<String>,
    pub proxy_command: Option<String>,
    pub connect_timeout: Duration,
    pub keepalive: Duration,
    pub keepalive_misses: usize,
}

impl Hop {
    pub fn address(&self) -> Address {
        Address { user: Some(self.user.clone()), host: self.host.clone(), port: Some(self.port) }
    }
}

#[derive(Debug)]
pub struct Route {
    pub(super) jumps: Vec<Hop>,
    pub(super) target: Hop,
}

impl Route {
    /// `known_hosts` takes the place of the user's files.
    pub fn resolve(address: &Address, settings: &Settings, known_hosts: Option<&Path>) -> Result<Self> {
        let home = &settings.dirs.home;
        let files = match &settings.target.ssh_config {
            Some(file) if file == Path::new("none") => Vec::new(),
            Some(file) => vec![(in_home(file, home), home.join(".ssh"))],
            None => [(home.join(".ssh"), "config"), ("/etc/ssh".into(), "ssh_config")]
                .map(|(dir, name)| (dir.join(name), dir))
                .into_iter()
                .filter(|(file, _)| file.exists())
                .collect(),
        };
        let identity = settings.target.identity.as_ref().map(|file| in_home(file, home));
        if let Some(file) = &identity {
            ensure!(file.exists(), "The key {} does not exist. Check --identity.", file.display());
        }
        let account = nix::unistd::User::from_uid(nix::unistd::getuid()).ok().flatten().map(|user| user.name);
        let local_user = account.or_else(|| std::env::var("USER").ok()).unwrap_or_else(|| "root".into());
        let known_hosts = known_hosts.map(|file| in_home(file, home));
        let resolver = Resolver { files, home, local_user, identity, known_hosts };
        let mut jumps = Vec::new();
        let target = resolver.follow(address, &mut jumps, 0)?;
        Ok(Self { jumps, target })
    }

    /// With user and port filled in.
    pub fn address(&self) -> Address {
        self.target.address()
    }
}

struct Resolver<'a> {
    files: Vec<(PathBuf, PathBuf)>,
    home: &'a Path,
    local_user: String,
    identity: Option<PathBuf>,
    known_hosts: Option<PathBuf>,
}

impl Resolver<'_> {
    /// Adds the hosts that lie before `address` to `jumps`.
    fn follow(&self, address: &Address, jumps: &mut Vec<Hop>, depth: usize) -> Result<Hop> {
        ensure!(
            depth < MAX_HOPS,
            "ProxyJump goes through over {MAX_HOPS} hosts. Does {address} jump to itself?"
        );
        let config = HostConfig::read(&self.files, address, self.home, &self.local_user)?;
        if let Some((line, true)) = config.proxy() {
            for (index, jump) in config.expand(&line.words[0]).split(',').enumerate() {
                let jump: Address = jump.parse().with_context(|| line.place.clone())?;
                // Only the first is reached by a way of its own.
                let hop = match index {
                    0 => self.follow(&jump, jumps, depth + 1)?,
                    _ => self.hop(&HostConfig::read(&self.files, &jump, self.home, &self.local_user)?)?,
                };
                jumps.push(hop);
            }
        }
        self.hop(&config)
    }

    fn hop(&self, config: &HostConfig) -> Result<Hop> {
        let (host, port) = (config.host_name(), config.port()?);
        let alias = config.word("hostkeyalias");
        let principal = alias.unwrap_or(&host).to_lowercase();
        let each = |key| {
            config.all(key).filter(|line| line.words[0] != "none").map(|line| config.path(&line.words[0]))
        };
        let mut identities: Vec<_> = self.identity.clone().into_iter().chain(each("identityfile")).collect();
        let named_identities = !identities.is_empty();
        if !named_identities && config.line("identityfile").is_none() {
            identities = DEFAULT_KEYS.map(|name| self.home.join(".ssh").join(name)).into();
        }
        let seconds = |key, default| {
            anyhow::Ok(Duration::from_secs(
                config.seconds(key)?.filter(|&count| count > 0).unwrap_or(default),
            ))
        };
        Ok(Hop {
            user: config.user().into(),
            key_name: if port == 22 || alias.is_some() {
                principal.clone()
            } else {
                format!("[{principal}]:{port}")
            },
            principal,
            known_hosts: self.known_hosts_files(config),
            new_host_key: match config.word("stricthostkeychecking").map(str::to_lowercase).as_deref() {
                Some("yes" | "true") => NewHostKey::Refuse,
                Some("no" | "false" | "off" | "accept-new") => NewHostKey::Accept,
                _ => NewHostKey::Ask,
            },
            hash_known_hosts: config.flag("hashknownhosts", false),
            identities,
            named_identities,
            identities_only: config.flag("identitiesonly", false),
            certificates: each("certificatefile").collect(),
            agent: match config.word("identityagent").unwrap_or("SSH_AUTH_SOCK") {
                "none" => None,
                name if name == "SSH_AUTH_SOCK" || name.starts_with('$') && !name.starts_with("${") => {
                    std::env::var_os(name.trim_start_matches('$')).map(PathBuf::from)
                }
                socket => Some(config.path(socket)),
            },
            methods: methods(config),
            proxy_command: config
                .proxy()
                .filter(|(_, is_jump)| !is_jump)
                .map(|(line, _)| config.expand(&line.text)),
            connect_timeout: seconds("connecttimeout", CONNECT_SECONDS)?,
            keepalive: seconds("serveraliveinterval", KEEPALIVE_SECONDS)?,
            keepalive_misses: config
                .number("serveralivecountmax")?
                .unwrap_or(KEEPALIVE_MISSES)
                .clamp(1, 1000),
            host,
            port,
        })
    }

    fn known_hosts_files(&self, config: &HostConfig) -> Vec<PathBuf> {
        let listed = |key, defaults: [&str; 2]| -> Vec<PathBuf> {
            let path = |word: &str| config.path(if word == "none" { "/dev/null" } else { word });
            match config.line(key) {
                Some(line) => line.words.iter().map(|word| path(word)).collect(),
                None => defaults.map(path).into(),
            }
        };
        let own = match &self.known_hosts {
            Some(file) => vec![file.clone()],
            None => listed("userknownhostsfile", ["~/.ssh/known_hosts", "~/.ssh/known_hosts2"]),
        };
        [own, listed("globalknownhostsfile", ["/etc/ssh/ssh_known_hosts", "/etc/ssh/ssh_known_hosts2"])]
            .concat()
    }
}

fn methods(config: &HostConfig) -> Vec<String> {
    let order = config.word("preferredauthentications").unwrap_or("publickey,keyboard-interactive,password");
    let is_allowed = |method: &&str| match *method {
        "publickey" => config.flag("pubkeyauthentication", true),
        "keyboard-interactive" => config.flag("kbdinteractiveauthentication", true),
        "password" => config.flag("passwordauthentication", true),
        _ => false,
    };
    order.split(',').filter(is_allowed).map(String::from).collect()
}
