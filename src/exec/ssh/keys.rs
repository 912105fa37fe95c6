//! Private keys on disk.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use russh::keys::{self, Certificate, PrivateKey, PublicKey};

use super::read_text;

const MAX_FILE_BYTES: u64 = 1 << 20;

pub(super) struct KeyFile {
    pub path: PathBuf,
    pub public: Option<PublicKey>,
    pub private: Private,
}

pub(super) enum Private {
    Ready(Arc<PrivateKey>),
    Encrypted,
    /// The file is a public key, or only names a key on a hardware token. It picks one of the agent's.
    Elsewhere,
}

impl KeyFile {
    pub fn read(path: &Path) -> Result<Self> {
        let text = read_text(path, MAX_FILE_BYTES)?;
        let (public, private) = match decode(&text, None) {
            Ok(key) => (Some(key.public_key().clone()), Private::Ready(Arc::new(key))),
            Err(keys::Error::KeyIsEncrypted) => (public_part(path, &text), Private::Encrypted),
            Err(_) if text.contains("ENCRYPTED") || text.contains("Encryption: aes") => {
                (public_part(path, &text), Private::Encrypted)
            }
            Err(error) => match PublicKey::from_openssh(text.trim()) {
                Ok(key) => (Some(key), Private::Elsewhere),
                Err(_) => return Err(anyhow!("it is not a private key ({error})")),
            },
        };
        let is_on_token = public.as_ref().is_some_and(|key| key.algorithm().as_str().starts_with("sk-"));
        Ok(Self {
            path: path.into(),
            public,
            private: if is_on_token { Private::Elsewhere } else { private },
        })
    }

    /// Those of `others`, and the one beside the key, that are for this key.
    pub fn certificates(&self, others: &[PathBuf]) -> Vec<Certificate> {
        let is_public = self.path.extension().is_some_and(|extension| extension == "pub");
        let stem = if is_public { self.path.with_extension("") } else { self.path.clone() };
        let files = [others, &[with_suffix(&stem, "-cert.pub")]].concat();
        self.public.as_ref().map_or(Vec::new(), |key| certificates_for(key, &files))
    }
}

pub(super) fn certificates_for(key: &PublicKey, files: &[PathBuf]) -> Vec<Certificate> {
    let certificates = files.iter().filter_map(|file| keys::load_openssh_certificate(file).ok());
    certificates.filter(|it| key.key_data() == it.public_key()).collect()
}

/// `None` if the passphrase is wrong.
pub(super) async fn decrypt(path: &Path, passphrase: String) -> Result<Option<Arc<PrivateKey>>> {
    let text = read_text(path, MAX_FILE_BYTES).with_context(|| format!("Cannot read {}", path.display()))?;
    // The key derivation is slow on purpose.
    Ok(tokio::task::spawn_blocking(move || decode(&text, Some(&passphrase)).ok().map(Arc::new)).await?)
}

/// A pasted key often has blanks around its lines.
fn decode(text: &str, passphrase: Option<&str>) -> Result<PrivateKey, keys::Error> {
    keys::decode_secret_key(&text.lines().map(str::trim).collect::<Vec<_>>().join("\n"), passphrase)
}

fn public_part(path: &Path, text: &str) -> Option<PublicKey> {
    let inside = PrivateKey::from_openssh(text).ok().map(|key| key.public_key().clone());
    inside.or_else(|| keys::load_public_key(with_suffix(path, ".pub")).ok())
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}
