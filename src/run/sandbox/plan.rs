//! Decides how each part of the target's files shows in a sandbox.
//!
//! Every folder is behind an overlay, which throws writes away and also cuts off sockets and FIFOs, as a read-only
//! binding would not. Without privileges, a folder with mounts inside cannot be a lower layer. Such a folder is *split*:
//! a stand-in takes its place, with an overlay for each folder in it and a copy of each small file. `/` is always
//! split, so that the overlays can be replaced under a gdb that lives on.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::survey::{Entries, Entry, Kind, Survey};
use crate::protocol::footprint::{Change, FileChange};

const MAX_COPY_BYTES: u64 = 1 << 20;
const MAX_COPIES_BYTES: u64 = 16 << 20;
/// These show the kernel's state, or mount something when they are entered. They stay empty.
const HIDDEN_KINDS: &[&str] = &[
    "autofs",
    "binfmt_misc",
    "bpf",
    "cgroup",
    "cgroup2",
    "debugfs",
    "devpts",
    "devtmpfs",
    "mqueue",
    "nsfs",
    "proc",
    "rpc_pipefs",
    "sysfs",
    "tracefs",
];
/// These cannot be a lower layer, and hold no sockets.
const CASELESS_KINDS: &[&str] = &["exfat", "iso9660", "msdos", "vfat"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shown {
    Overlay,
    /// An overlay with no real folder below it.
    StandIn,
    ReadOnly,
}

#[derive(Default)]
pub struct Plan {
    /// A parent comes before what is in it.
    pub mounts: BTreeMap<PathBuf, Shown>,
    /// These are made in the topmost lower layer. Without privileges, a write below another user's folder fails with
    /// EOVERFLOW unless that folder has such a double.
    pub folders: BTreeSet<PathBuf>,
    /// The small files and the links of split folders.
    pub copies: Vec<PathBuf>,
    /// What the real run created.
    pub whiteouts: Vec<PathBuf>,
}

pub struct Planner<'a> {
    survey: &'a Survey,
    changes: &'a [FileChange],
    pub split: BTreeSet<PathBuf>,
}

/// The keeper makes these itself.
fn is_own(path: &Path) -> bool {
    ["/proc", "/sys", "/dev"].iter().any(|own| path.starts_with(own)) && !path.starts_with("/dev/shm")
}

impl<'a> Planner<'a> {
    pub fn new(survey: &'a Survey, changes: &'a [FileChange]) -> Self {
        let mut split = BTreeSet::from([PathBuf::from("/")]);
        if !survey.account.is_privileged {
            let parents = survey.mounts.keys().flat_map(|point| point.ancestors().skip(1));
            split.extend(parents.filter(|parent| !is_own(parent)).map(PathBuf::from));
        }
        let planner = Self { survey, changes, split: BTreeSet::new() };
        split.retain(|folder| !planner.is_hidden(folder));
        Self { split, ..planner }
    }

    fn is_hidden(&self, path: &Path) -> bool {
        let kind = self.survey.mount_of(path).map_or("", |mount| &mount.kind);
        is_own(path) || path != Path::new("/dev/shm") && HIDDEN_KINDS.contains(&kind)
    }

    /// The paths that `plan` needs to know of, beside what is in the split folders.
    pub fn questions(&self) -> BTreeSet<PathBuf> {
        let points = self.survey.mounts.keys().filter(|point| !self.is_hidden(point));
        let changed = self.changes.iter().map(|change| Path::new(&change.path));
        let paths = points.chain(&self.survey.folders).map(PathBuf::as_path).chain(changed);
        let paths = paths.chain([Path::new("/dev/shm")]).flat_map(Path::ancestors);
        paths.filter(|path| !is_own(path)).map(PathBuf::from).collect()
    }

    pub fn plan(&self, entries: &Entries) -> Plan {
        let changed: BTreeMap<_, _> =
            self.changes.iter().map(|it| (Path::new(&it.path), it.change)).collect();
        let is_created = |path: &Path| changed.get(path) == Some(&Change::Created);
        let is_folder = |path: &Path| entries.get(path).is_some_and(|entry| entry.kind == Kind::Folder);
        let mut plan = Plan::default();
        let mut copied_bytes = 0;
        for (path, entry) in entries.iter().filter(|(path, _)| !is_own(path)) {
            let Some(parent) = path.parent() else { continue };
            // The keeper must never make anything behind a link, where the real files are.
            if parent.ancestors().any(|above| is_created(above) || !is_own(above) && !is_folder(above)) {
                continue;
            }
            let is_in_split = self.split.contains(parent);
            let is_apart =
                is_in_split || self.survey.mounts.contains_key(path) || path == Path::new("/dev/shm");
            if is_created(path) {
                plan.whiteouts.extend((!is_in_split).then(|| path.clone()));
            } else if entry.kind == Kind::Folder {
                plan.folders.insert(path.clone());
                plan.mounts.extend(self.shown(path, entry).filter(|_| is_apart).map(|it| (path.clone(), it)));
            } else if !is_apart || changed.contains_key(&**path) || entry.kind == Kind::Special {
                // It shows through an overlay, or comes from the real run's record, or must not show.
            } else if entry.kind == Kind::Link {
                plan.copies.push(path.clone());
            } else if self.survey.account.access(entry) & 4 == 0 || self.is_hidden(path) {
                // It could not be read outside either.
            } else if entry.bytes <= MAX_COPY_BYTES && copied_bytes < MAX_COPIES_BYTES {
                copied_bytes += entry.bytes;
                plan.copies.push(path.clone());
            } else {
                plan.mounts.insert(path.clone(), Shown::ReadOnly);
            }
        }
        plan
    }

    fn shown(&self, folder: &Path, entry: &Entry) -> Option<Shown> {
        let kind = self.survey.mount_of(folder).map_or("", |mount| &mount.kind);
        if self.is_hidden(folder) || self.survey.account.access(entry) & 1 == 0 {
            // A folder in `/` is never part of another overlay, so it needs one of its own to be reset.
            (folder.parent() == Some(Path::new("/"))).then_some(Shown::StandIn)
        } else if self.split.contains(folder) {
            let is_covered = folder.ancestors().skip(1).any(|it| it.parent().is_some() && !is_own(it));
            (!is_covered).then_some(Shown::StandIn)
        } else if CASELESS_KINDS.contains(&kind) {
            Some(Shown::ReadOnly)
        } else {
            Some(Shown::Overlay)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::survey::{Account, Mount, parse_entry};
    use super::*;

    const LISTING: &str = "41ed 0 0 0 /
a1ff 0 0 7 /bin
41ed 0 0 0 /usr
41ed 0 0 0 /proc
41ed 0 0 0 /home
41ed 7 7 0 /home/me
81a4 7 7 9 /home/me/.profile
81a4 7 7 99999999 /home/me/disk.img
c1ff 7 7 0 /home/me/agent.socket
41ed 7 7 0 /home/me/stick
41ed 7 7 0 /home/me/app
81a4 7 7 9 /home/me/app/log
a1ff 7 7 9 /home/me/app/link
81a4 7 7 9 /home/me/app/link/file";

    fn plan(is_privileged: bool, created: &[&str]) -> Plan {
        let mounts = [("/", "ext4"), ("/proc", "proc"), ("/home/me/stick", "vfat")];
        let survey = Survey {
            account: Account { user: if is_privileged { 0 } else { 7 }, is_privileged, ..Account::default() },
            mounts: mounts
                .map(|(point, kind)| (point.into(), Mount { kind: kind.into(), options: vec![] }))
                .into(),
            ..Survey::default()
        };
        let changes: Vec<_> = created
            .iter()
            .map(|path| FileChange { path: path.to_string(), change: Change::Created })
            .collect();
        Planner::new(&survey, &changes).plan(&LISTING.lines().filter_map(parse_entry).collect())
    }

    fn mounts(plan: &Plan) -> Vec<(&str, Shown)> {
        plan.mounts.iter().map(|(path, shown)| (path.to_str().unwrap(), *shown)).collect()
    }

    #[test]
    fn root_lays_overlays_over_one_another() {
        let expected =
            [("/home", Shown::Overlay), ("/home/me/stick", Shown::ReadOnly), ("/usr", Shown::Overlay)];
        assert_eq!(mounts(&plan(true, &[])), expected);
    }

    #[test]
    fn another_user_goes_around_mounts_and_leaves_sockets_out() {
        let plan = plan(false, &[]);
        let expected = [
            ("/home", Shown::StandIn),
            ("/home/me/app", Shown::Overlay),
            ("/home/me/disk.img", Shown::ReadOnly),
            ("/home/me/stick", Shown::ReadOnly),
            ("/usr", Shown::Overlay),
        ];
        assert_eq!(mounts(&plan), expected);
        assert_eq!(plan.copies, ["/bin", "/home/me/.profile"].map(PathBuf::from));
    }

    #[test]
    fn what_the_real_run_created_is_hidden_but_never_through_a_link() {
        let plan = plan(false, &["/home/me/app/log", "/home/me/.profile", "/home/me/app/link/file"]);
        assert_eq!(plan.whiteouts, [PathBuf::from("/home/me/app/log")]);
        assert_eq!(plan.copies, [PathBuf::from("/bin")]);
    }
}
