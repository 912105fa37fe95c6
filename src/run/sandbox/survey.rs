//! Asks the target what a sandbox is planned from: its account, its mounts and its folders.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

use crate::bus::Scope;
use crate::exec::{Command, Executor, quote};

/// A network file system whose server is gone never answers.
const TIMEOUT: Duration = Duration::from_secs(20);
const CAP_SYS_ADMIN: u64 = 1 << 21;
/// Few enough for one command line.
const PATHS_A_COMMAND: usize = 200;

#[derive(Default)]
pub struct Survey {
    pub missing_tools: String,
    pub nsenter: String,
    pub account: Account,
    pub available_kib: u64,
    pub page_kib: u64,
    /// By mount point. Of several on one point, it is the topmost.
    pub mounts: BTreeMap<PathBuf, Mount>,
    /// The real paths of the folders that a run is likely to write in.
    pub folders: Vec<PathBuf>,
}

#[derive(Default)]
pub struct Account {
    pub user: u32,
    pub group: u32,
    pub other_groups: Vec<u32>,
    /// It can mount without a user namespace.
    pub is_privileged: bool,
}

#[derive(Clone)]
pub struct Mount {
    pub kind: String,
    /// Those of the mount point, such as `ro` and `noexec`.
    pub options: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Folder,
    File,
    Link,
    Special,
}

#[derive(Clone, Copy)]
pub struct Entry {
    pub kind: Kind,
    pub mode: u32,
    pub user: u32,
    pub group: u32,
    pub bytes: u64,
}

pub type Entries = BTreeMap<PathBuf, Entry>;

impl Account {
    /// The three bits of the entry's mode that apply to this account.
    pub fn access(&self, entry: &Entry) -> u32 {
        let is_member = entry.group == self.group || self.other_groups.contains(&entry.group);
        let shift = if entry.user == self.user {
            6
        } else if is_member {
            3
        } else {
            0
        };
        if self.user == 0 { 7 } else { entry.mode >> shift & 7 }
    }
}

impl Survey {
    pub async fn take(target: &Executor, folders: &[&str], scope: &Scope) -> Result<Self> {
        let command = Command::script(include_str!("survey.sh"), folders).timeout(TIMEOUT);
        let output = target.run(command.max_output(16 << 20).quiet(), scope).await?.checked()?;
        Self::parse(&output.stdout_text()).context("/proc does not tell the account and the mounts")
    }

    fn parse(text: &str) -> Option<Self> {
        let mut parts = text.split_terminator('\0');
        let (missing_tools, nsenter, facts) = (parts.next()?, parts.next()?, parts.next()?);
        let words = |name: &str| {
            let line = facts.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
            line.unwrap_or_default().split_whitespace()
        };
        let number = |name| words(name).next()?.parse::<u64>().ok();
        let user = number("Uid")? as u32;
        let may_mount = u64::from_str_radix(words("CapEff").next()?, 16).ok()? & CAP_SYS_ADMIN != 0;
        let has_all_users = number("MappedUsers").is_none_or(|count| count == u64::from(u32::MAX));
        Some(Self {
            missing_tools: missing_tools.trim().replace(' ', ", "),
            nsenter: nsenter.trim().into(),
            account: Account {
                user,
                group: number("Gid")? as u32,
                other_groups: words("Groups").filter_map(|group| group.parse().ok()).collect(),
                is_privileged: user == 0 && may_mount && has_all_users,
            },
            available_kib: number("MemAvailable").or(number("MemFree"))?,
            page_kib: number("KernelPageSize").unwrap_or(4),
            mounts: parts.next()?.lines().filter_map(parse_mount).collect(),
            folders: parts.map(PathBuf::from).collect(),
        })
    }

    /// The mount that `path` lies on.
    pub fn mount_of(&self, path: &Path) -> Option<&Mount> {
        path.ancestors().find_map(|point| self.mounts.get(point))
    }
}

fn parse_mount(line: &str) -> Option<(PathBuf, Mount)> {
    let (own, shared) = line.split_once(" - ")?;
    let mut fields = own.split(' ').skip(4);
    let escapes = [(r"\040", " "), (r"\011", "\t"), (r"\012", "\n"), (r"\134", r"\")];
    let point =
        escapes.iter().fold(fields.next()?.to_owned(), |point, (code, text)| point.replace(code, text));
    let options = fields.next()?.split(',').map(String::from).collect();
    Some((point.into(), Mount { kind: shared.split(' ').next()?.into(), options }))
}

/// Those of `paths` that exist, and all that lies directly in `folders`.
pub async fn look_at(
    target: &Executor,
    paths: &BTreeSet<PathBuf>,
    folders: &BTreeSet<PathBuf>,
    scope: &Scope,
) -> Result<Entries> {
    let word = |path: &PathBuf| quote(&path.to_string_lossy()).into_owned();
    let listings = folders.iter().map(|it| format!("{0}/* {0}/.[!.]*", word(it).trim_end_matches('/')));
    let words: Vec<_> = listings.chain(paths.iter().map(word)).collect();
    let mut entries = Entries::new();
    for words in words.chunks(PATHS_A_COMMAND) {
        let script = format!("stat -c '%f %u %g %s %n' {} 2>/dev/null || true", words.join(" "));
        let command = Command::shell(script).timeout(TIMEOUT).max_output(16 << 20).quiet();
        let output = target.run(command, scope).await?.checked()?;
        let lines = output.stdout.split(|byte| *byte == b'\n').filter_map(|line| str::from_utf8(line).ok());
        entries.extend(lines.filter_map(parse_entry));
    }
    Ok(entries)
}

pub(super) fn parse_entry(line: &str) -> Option<(PathBuf, Entry)> {
    let [mode, user, group, bytes, path] = line.splitn(5, ' ').collect::<Vec<_>>()[..] else { return None };
    let mode = u32::from_str_radix(mode, 16).ok()?;
    let kind = match mode >> 12 {
        0o4 => Kind::Folder,
        0o10 => Kind::File,
        0o12 => Kind::Link,
        _ => Kind::Special,
    };
    let (user, group, bytes) = (user.parse().ok()?, group.parse().ok()?, bytes.parse().ok()?);
    let path = Path::new(path);
    let is_plain = path.is_absolute() && !path.iter().any(|part| part == "..");
    is_plain.then(|| (path.into(), Entry { kind, mode: mode & 0o7777, user, group, bytes }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn root_is_privileged_only_with_the_power_to_mount_and_all_users() {
        let is_privileged = |capabilities: &str, users: u64| {
            let facts =
                format!("Uid:\t0\nGid:\t0\nCapEff:\t{capabilities}\nMemFree: 9 kB\nMappedUsers: {users}");
            Survey::parse(&format!("\0/bin/nsenter\n\0{facts}\0\0")).unwrap().account.is_privileged
        };
        assert!(is_privileged("000001ffffffffff", 4_294_967_295));
        assert!(!is_privileged("00000000a80425fb", 4_294_967_295));
        assert!(!is_privileged("000001ffffffffff", 65536));
    }

    #[test]
    fn a_mount_point_is_unescaped() {
        let (point, mount) =
            parse_mount(r"30 28 0:27 / /media/my\040disk ro,noexec shared:1 - vfat /dev/sdb1 rw").unwrap();
        assert_eq!((point.to_str(), &*mount.kind), (Some("/media/my disk"), "vfat"));
        assert_eq!(mount.options, ["ro", "noexec"]);
    }
}
