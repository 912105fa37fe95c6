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
    /// The file is a public key. It picks one of the agent's.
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
        Ok(Self { path: path.into(), public, private })
    }

    /// Those of `others`, and the one beside the key, that are for this key.
    pub fn certificates(&self, others: &[PathBuf]) -> Vec<Certificate> {
        let files = others.iter().cloned().chain([with_suffix(&self.path, "-cert.pub")]);
        let is_for_key =
            |it: &Certificate| self.public.as_ref().is_some_and(|key| key.key_data() == it.public_key());
        files.filter_map(|file| keys::load_openssh_certificate(file).ok()).filter(is_for_key).collect()
    }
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
