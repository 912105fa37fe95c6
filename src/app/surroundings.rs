//! The folder and the variables that a program inherits from backtrail: noted in a recording, and had again later.

use std::collections::BTreeMap;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::config::Settings;
use crate::exec::is_credential;
use crate::protocol::invocation::Surroundings;
use crate::reports::library::Library;
use crate::secrets;

const FILE_KIND: &str = "variables";
/// These tell where a login's terminal, screen and agents are, so an old value would lead nowhere.
const OF_THE_LOGIN: [&str; 11] = [
    "_",
    "PWD",
    "OLDPWD",
    "SHLVL",
    "LINES",
    "COLUMNS",
    "COLORTERM",
    "DISPLAY",
    "XAUTHORITY",
    "WINDOWID",
    "STY",
];
const STARTS_OF_THE_LOGIN: [&str; 8] =
    ["TERM", "TMUX", "SSH_", "DBUS_", "WAYLAND_", "XDG_SESSION_", "XDG_RUNTIME_", "BACKTRAIL_"];

/// The values may be secret, so they are kept outside the recording.
#[derive(Serialize, Deserialize)]
struct Variables {
    /// Those of backtrail itself. A program on another machine gets none of them.
    own: Option<BTreeMap<String, String>>,
    /// Those that the settings give every command on the target.
    configured: BTreeMap<String, String>,
}

impl Variables {
    fn of(settings: &Settings) -> Self {
        let own = is_local(settings).then(|| own_variables(settings));
        Self { own, configured: settings.target.env.clone() }
    }
}

/// Those of a program that is started with these settings.
pub fn present(settings: &Settings) -> Surroundings {
    let Variables { own, configured } = Variables::of(settings);
    let mark = |(name, value): (String, String)| {
        // Even one byte of a password's hash would help to guess it.
        let is_secret = !secrets::in_words(&[format!("{name}={value}")]).is_empty();
        (name, if is_secret { 0 } else { Sha256::digest(value)[0] })
    };
    let folder = settings.target.start.folder.as_ref().unwrap_or(&settings.dirs.work);
    Surroundings {
        folder: folder.to_str().filter(|_| is_local(settings)).map(String::from),
        inherited: own.into_iter().flatten().chain(configured).map(mark).collect(),
    }
}

/// Keeps the variables' values for the recording in `dir`. If that fails, `verify` finds them missing and says so.
pub fn save(settings: &Settings, dir: &Path) {
    let path = Library::new(&settings.dirs).private_file(dir, FILE_KIND);
    let file = std::fs::OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(path);
    let _ = file.and_then(|mut file| file.write_all(&serde_json::to_vec(&Variables::of(settings))?));
}

/// Has commands start as they did in the recording in `dir`, as far as this machine knows how that was.
pub fn restore(recorded: &Surroundings, dir: &Path, settings: &mut Settings) {
    let is_local = is_local(settings);
    settings.target.start.folder = recorded
        .folder
        .as_ref()
        .map(Into::into)
        .filter(|folder: &std::path::PathBuf| is_local && folder.is_dir());
    let json = std::fs::read(Library::new(&settings.dirs).private_file(dir, FILE_KIND)).unwrap_or_default();
    let Ok(Variables { own, configured }) = serde_json::from_slice(&json) else { return };
    settings.target.env = configured;
    if let Some(own) = own.filter(|_| is_local) {
        let unset = own_variables(settings).into_keys().map(|name| (name, None));
        // A folder for temporary files may have gone with the login that made it.
        let own = own.into_iter().filter(|(name, value)| name != "TMPDIR" || Path::new(value).is_dir());
        settings.target.start.variables = unset.chain(own.map(|(name, value)| (name, Some(value)))).collect();
    }
}

fn own_variables(settings: &Settings) -> BTreeMap<String, String> {
    let texts = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok())));
    let all: BTreeMap<_, _> = texts.chain(settings.target.start.variables.clone()).collect();
    let is_kept = |name: &str| {
        !OF_THE_LOGIN.contains(&name)
            && !STARTS_OF_THE_LOGIN.iter().any(|start| name.starts_with(start))
            && !is_credential(name)
    };
    all.into_iter()
        .filter(|(name, _)| is_kept(name))
        .filter_map(|(name, value)| Some((name, value?)))
        .collect()
}

fn is_local(settings: &Settings) -> bool {
    settings.target.host.trim() == "local"
}
