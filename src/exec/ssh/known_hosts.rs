//! Checks a host's key. russh's own code knows neither wildcards nor markers, and takes a changed key of
//! another type for an unknown host.

use std::io::{ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use russh::keys::{
    Algorithm, Certificate, HashAlg, PublicKey, PublicKeyOrCertificate, parse_public_key_base64,
};
use sha1::Sha1;

use super::route::Hop;
use super::{matches_list, read_text};
use crate::exec::quote;

const MAX_FILE_BYTES: u64 = 64 << 20;

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Host,
    /// A line without a port, for a server that is not on port 22. Another key on it may be that of another server.
    HostOnAnyPort,
    Authority,
    Revoked,
}

struct Entry {
    role: Role,
    key: PublicKey,
    file: PathBuf,
    line: usize,
}

/// The lines that speak of one host.
pub(super) struct KnownHost {
    name: String,
    principal: String,
    entries: Vec<Entry>,
}

pub(super) enum Verdict {
    Trusted,
    Unknown(Box<PublicKey>),
}

impl KnownHost {
    pub fn read(hop: &Hop) -> Result<Self> {
        let mut entries = Vec::new();
        for file in &hop.known_hosts {
            let text = match read_text(file, MAX_FILE_BYTES) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                text => text.with_context(|| format!("Cannot read the known hosts in {}", file.display()))?,
            };
            entries.extend(text.lines().enumerate().filter_map(|(index, text)| {
                let (role, key) = parse_line(text, hop)?;
                Some(Entry { role, key, file: file.clone(), line: index + 1 })
            }));
        }
        Ok(Self { name: hop.key_name.clone(), principal: hop.principal.clone(), entries })
    }

    fn with_role(&self, role: Role) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(move |entry| entry.role == role)
    }

    /// Like OpenSSH, falls back on the lines without a port.
    fn host_keys(&self) -> impl Iterator<Item = &Entry> {
        let has_own = self.with_role(Role::Host).next().is_some();
        self.with_role(if has_own { Role::Host } else { Role::HostOnAnyPort })
    }

    pub fn has_authority(&self) -> bool {
        self.with_role(Role::Authority).next().is_some()
    }

    /// A server with several keys must be asked for the one that is on file.
    pub fn has_key_for(&self, algorithm: &Algorithm) -> bool {
        self.host_keys().any(|entry| match algorithm {
            Algorithm::Rsa { .. } => entry.key.algorithm().is_rsa(),
            other => entry.key.algorithm() == *other,
        })
    }

    /// A changed or revoked key is an error.
    pub fn judge(&self, offered: &PublicKeyOrCertificate) -> Result<Verdict> {
        let (key, certificate) = match offered {
            PublicKeyOrCertificate::PublicKey { key, .. } => (key.clone(), None),
            PublicKeyOrCertificate::Certificate(it) => {
                (PublicKey::new(it.public_key().clone(), ""), Some(it))
            }
        };
        let is_it = |entry: &Entry| entry.key.key_data() == key.key_data();
        let signed_it =
            |entry: &Entry| certificate.is_some_and(|it| it.signature_key() == entry.key.key_data());
        let name = &self.name;
        if let Some(Entry { file, line, .. }) =
            self.with_role(Role::Revoked).find(|it| is_it(it) || signed_it(it))
        {
            bail!(
                "The host key of {name} ({}) is revoked in {}:{line}, so the connection is refused. The host needs \
                 a new key.",
                describe(&key),
                file.display()
            );
        }
        if self.host_keys().any(is_it) || certificate.is_some_and(|it| self.accepts(it)) {
            return Ok(Verdict::Trusted);
        }
        if let Some(Entry { file, line, .. }) = self.with_role(Role::Host).next() {
            let file = file.to_string_lossy();
            bail!(
                "The host key of {name} has changed, so the connection is refused: someone may be in between. It \
                 is now {}, and the old one is in {file}:{line}. If the target was reinstalled, remove it with: \
                 ssh-keygen -f {} -R {}",
                describe(&key),
                quote(&file),
                quote(name)
            );
        }
        Ok(Verdict::Unknown(Box::new(key)))
    }

    fn accepts(&self, certificate: &Certificate) -> bool {
        let authorities: Vec<_> =
            self.with_role(Role::Authority).map(|entry| entry.key.fingerprint(HashAlg::Sha256)).collect();
        certificate.cert_type().is_host()
            && certificate.critical_options().is_empty()
            && certificate.valid_principals().contains(&self.principal)
            && certificate.validate(&authorities).is_ok()
    }
}

pub(super) fn describe(key: &PublicKey) -> String {
    format!("{} {}", key.algorithm(), key.fingerprint(HashAlg::Sha256))
}

/// Like OpenSSH, skips a line that it cannot read.
fn parse_line(text: &str, hop: &Hop) -> Option<(Role, PublicKey)> {
    let mut fields = text.split_whitespace();
    let (role, hosts) = match fields.next().filter(|first| !first.starts_with('#'))? {
        "@revoked" => (Role::Revoked, fields.next()?),
        "@cert-authority" => (Role::Authority, fields.next()?),
        hosts => (Role::Host, hosts),
    };
    let role = match role {
        _ if names(hosts, &hop.key_name) => role,
        _ if !names(hosts, &hop.principal) => return None,
        Role::Host => Role::HostOnAnyPort,
        // A marker for a host holds on all of its ports.
        marker => marker,
    };
    Some((role, parse_public_key_base64(fields.nth(1)?).ok()?))
}

fn names(hosts: &str, name: &str) -> bool {
    match hosts.strip_prefix("|1|").and_then(|hashed| hashed.split_once('|')) {
        Some((salt, _)) => {
            BASE64_STANDARD.decode(salt).is_ok_and(|salt| hash(name, &salt).as_deref() == Some(hosts))
        }
        None => matches_list(name, hosts.to_lowercase().split(',')),
    }
}

fn hash(name: &str, salt: &[u8]) -> Option<String> {
    let digest = Hmac::<Sha1>::new_from_slice(salt).ok()?.chain_update(name).finalize().into_bytes();
    Some(format!("|1|{}|{}", BASE64_STANDARD.encode(salt), BASE64_STANDARD.encode(digest)))
}

pub(super) fn add(file: &Path, hop: &Hop, key: &PublicKey) -> Result<()> {
    let mut salt = [0; 20];
    let is_hashed = hop.hash_known_hosts && getrandom::fill(&mut salt).is_ok();
    let name = hash(&hop.key_name, &salt).filter(|_| is_hashed).unwrap_or_else(|| hop.key_name.clone());
    if let Some(dir) = file.parent().filter(|dir| !dir.as_os_str().is_empty()) {
        std::fs::DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
    }
    let is_unended = std::fs::read(file).is_ok_and(|old| old.last().is_some_and(|&last| last != b'\n'));
    let line = format!("{}{name} {}\n", if is_unended { "\n" } else { "" }, key.to_openssh()?.trim_end());
    let mut file = std::fs::OpenOptions::new().append(true).create(true).mode(0o600).open(file)?;
    Ok(file.write_all(line.as_bytes())?)
}
