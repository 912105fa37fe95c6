//! Finds programs on this machine, for the managed server and for the command line.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// A relative one would make a program of the current folder a command.
pub fn folders_on_path() -> Vec<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
        .filter(|folder| folder.is_absolute())
        .collect()
}

pub fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|about| about.is_file() && about.permissions().mode() & 0o111 != 0)
}

pub fn on_path(name: impl AsRef<Path>) -> Option<PathBuf> {
    folders_on_path().into_iter().map(|folder| folder.join(name.as_ref())).find(|path| is_executable(path))
}
