//! Paths and commands on the target, as text.

use std::collections::BTreeSet;

use anyhow::Result;

use crate::bus::Scope;
use crate::exec::{Command, Executor, quote};

const EXISTING: &str = r#"while IFS= read -r path; do [ ! -e "$path" ] || printf '%s\n' "$path"; done"#;

/// Those of `paths` that are there.
pub async fn existing(
    target: &Executor,
    paths: &BTreeSet<String>,
    scope: &Scope,
) -> Result<BTreeSet<String>> {
    let lines: String = paths.iter().map(|path| format!("{path}\n")).collect();
    let size = lines.len() + 1;
    let found = target.run(Command::shell(EXISTING).stdin(lines).max_output(size).quiet(), scope).await?;
    Ok(found.checked()?.stdout_text().lines().map(String::from).collect())
}

/// `path` as seen from `folder`, without `.` and `..`.
pub fn join(folder: &str, path: &str) -> String {
    let mut parts = Vec::new();
    let start = if path.starts_with('/') { "" } else { folder };
    for part in start.split('/').chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            name => parts.push(name),
        }
    }
    format!("/{}", parts.join("/"))
}

pub fn parent(path: &str) -> &str {
    path.rsplit_once('/').map(|(folder, _)| folder).filter(|folder| !folder.is_empty()).unwrap_or("/")
}

/// `folder` and those above it, the nearest first, without the root.
pub fn ancestors(folder: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(folder), |folder| Some(parent(folder))).take_while(|folder| *folder != "/")
}

/// The rest of `path` if it is inside `folder`, which is empty for the folder itself.
pub fn inside<'a>(path: &'a str, folder: &str) -> Option<&'a str> {
    let rest = path.strip_prefix(folder.trim_end_matches('/'))?;
    rest.strip_prefix('/').or(rest.is_empty().then_some(rest))
}

/// Without those that lie inside another.
pub fn outermost(folders: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut kept: Vec<String> = Vec::new();
    for folder in BTreeSet::from_iter(folders) {
        if kept.iter().all(|outer| inside(&folder, outer).is_none()) {
            kept.push(folder);
        }
    }
    kept
}

/// Whether it belongs to the system or a toolchain, and so to no project.
pub fn is_installed(path: &str) -> bool {
    let is_system = [
        "/usr/lib",
        "/usr/include",
        "/usr/local/lib",
        "/usr/local/include",
        "/lib",
        "/rustc/",
        "/nix/store/",
    ];
    is_system.iter().any(|start| path.starts_with(start))
        || ["/registry/src/", "/git/checkouts/", "/toolchains/"].iter().any(|part| path.contains(part))
}

/// The words as a shell reads them back. An `=` is left bare, as people write flags.
pub fn line(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let word = |word: &str| match word.replace('=', "-") {
        plain if quote(&plain) == plain => word.into(),
        _ => quote(word).into_owned(),
    };
    words.into_iter().map(|it| word(it.as_ref())).collect::<Vec<String>>().join(" ")
}

pub fn in_folder(folder: &str, command: &str) -> String {
    format!("cd {} && {command}", quote(folder))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_holds_only_what_is_below_it() {
        assert_eq!(join("/p/build", "../src/./a.c"), "/p/src/a.c");
        assert_eq!(
            (inside("/p/a.c", "/p"), inside("/p2/a.c", "/p"), inside("/p", "/p")),
            (Some("a.c"), None, Some(""))
        );
        assert_eq!(outermost(["/p/src", "/p-2", "/p"].map(String::from)), ["/p", "/p-2"]);
    }
}
