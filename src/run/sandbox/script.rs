//! Writes a plan as the shell functions that `keeper.sh` calls.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::plan::{Plan, Shown};
use super::survey::{Entries, Entry, Kind, Survey};
use crate::exec::quote;

/// A read-only remount must keep these, and an overlay keeps them so that a program meets the same refusals.
const KEPT_OPTIONS: &[&str] = &["nosuid", "nodev", "noexec", "noatime", "nodiratime", "relatime"];

pub struct Script<'a> {
    pub plan: &'a Plan,
    pub survey: &'a Survey,
    pub entries: &'a Entries,
    /// The folder with the files that the real run changed, as they were before.
    pub before_images: Option<&'a str>,
}

fn word(prefix: &str, path: &Path) -> String {
    quote(&format!("{prefix}{}", path.display())).into_owned()
}

fn words<'a>(prefix: &str, paths: impl IntoIterator<Item = &'a PathBuf>) -> String {
    paths.into_iter().map(|path| word(prefix, path)).collect::<Vec<_>>().join(" ")
}

/// Whether it can stand in a list of mount options as it is.
fn is_plain(path: &Path) -> bool {
    path.to_string_lossy().bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/._-+@".contains(&byte))
}

fn fstab_field(path: &Path) -> String {
    let escapes = [(r"\", r"\134"), (" ", r"\040"), ("\t", r"\011"), ("\n", r"\012"), ("#", r"\043")];
    let field =
        escapes.iter().fold(path.display().to_string(), |field, (text, code)| field.replace(text, code));
    quote(&field).into_owned()
}

impl Script<'_> {
    pub fn write(&self) -> String {
        let outermost = self
            .plan
            .mounts
            .keys()
            .filter(|point| !point.ancestors().skip(1).any(|above| self.plan.mounts.contains_key(above)));
        let needed = self.survey.folders.first().into_iter().flat_map(|folder| folder.ancestors());
        let needed = needed.chain([Path::new("/usr")]).filter(|point| self.plan.mounts.contains_key(*point));
        let is_mounted = |point| {
            format!(r#"[ "$(stat -c %d {})" != "$(stat -c %d /sys)" ] && "#, word("/sys/view", point))
        };
        format!(
            "top_mode={:o}\nprepare_layers() {{\n{}\n}}\nlist_mounts() {{\n{}\n}}\n\
             has_needed_mounts() {{ {}true; }}\nunmount_layers() {{ unmount {}; }}\n",
            self.entries.get(Path::new("/")).map_or(0o755, |root| self.mode(root)),
            self.preparations().join(" &&\n"),
            self.mount_lines().join("\n"),
            needed.map(is_mounted).collect::<String>(),
            words("/sys/view", outermost),
        )
    }

    /// Without privileges all that the keeper makes is the account's own, so the owner's bits must say what it may do.
    fn mode(&self, entry: &Entry) -> u32 {
        let account = &self.survey.account;
        if account.is_privileged { entry.mode } else { entry.mode & !0o700 | account.access(entry) << 6 }
    }

    /// Folders and whiteouts come before any link is copied, so that none is made through one.
    fn preparations(&self) -> Vec<String> {
        let Plan { mounts, folders, copies, whiteouts } = self.plan;
        let is_in_root = |path: &&PathBuf| path.parent() == Some(Path::new("/"));
        let mut made = format!("mkdir -p {}", words("/sys/seed", folders));
        made += &format!(" {}", words("/sys/view", folders.iter().filter(is_in_root)));
        let mut likenesses: Vec<_> = folders.iter().map(|path| (word("/sys/seed", path), &**path)).collect();
        likenesses.push(("/sys/top".into(), Path::new("/")));
        let mut steps = Vec::new();
        for (number, (path, shown)) in mounts.iter().enumerate() {
            let (real, seed) = (word("", path), word("/sys/seed", path));
            if *shown == Shown::ReadOnly {
                let place = format!("/sys/read-only{number}");
                match self.entries[path].kind {
                    Kind::Folder => made += &format!(" {place}"),
                    _ if is_in_root(&path) => {
                        steps.push(format!(": >{place} && : >{}", word("/sys/top", path)))
                    }
                    _ => steps.push(format!(": >{place} && : >{seed}")),
                }
                steps.push(format!("{{ stage_read_only {real} {place} '{}' || true; }}", self.options(path)));
                continue;
            }
            made += &format!(" /sys/blank/upper{number} /sys/blank/work{number}");
            likenesses.push((format!("/sys/blank/upper{number}"), path));
            if !is_plain(path) {
                steps.push(format!("ln -s {real} /sys/real{number} && ln -s {seed} /sys/seed{number}"));
            }
        }
        steps.insert(0, made);
        steps.extend(whiteouts.iter().map(|path| format!("mknod {} c 0 0", word("/sys/seed", path))));
        let mut by_folder = BTreeMap::<_, Vec<_>>::new();
        for path in copies {
            let place = if is_in_root(&path) { "/sys/top" } else { "/sys/seed" };
            by_folder.entry(word(place, path.parent().unwrap_or(path))).or_default().push(path);
            if self.entries[path].kind == Kind::File {
                likenesses.push((word(place, path), path));
            }
        }
        // The owner of another user's file cannot be kept, which is no failure.
        steps.extend(
            by_folder.into_iter().map(|(to, all)| format!("{{ cp -pP {} {to} || true; }}", words("", all))),
        );
        steps.extend(self.before_images.map(|folder| format!("lay_before_images {}", quote(folder))));
        steps.extend(self.make_alike(likenesses));
        steps
    }

    /// Gives each made path the mode and the owner of a real one.
    fn make_alike(&self, likenesses: Vec<(String, &Path)>) -> Vec<String> {
        let mut by_command = BTreeMap::<_, String>::new();
        for (made, real) in likenesses {
            let Some(entry) = self.entries.get(real) else { continue };
            let mut add = |command| *by_command.entry(command).or_default() += &format!(" {made}");
            // The keeper's umask gives a folder this mode, and a copy keeps its own where it can keep its owner.
            let is_own = self.survey.account.is_privileged || entry.user == self.survey.account.user;
            let has_mode = if entry.kind == Kind::Folder { self.mode(entry) == 0o755 } else { is_own };
            if !has_mode {
                add(format!("chmod {:o}", self.mode(entry)));
            }
            if self.survey.account.is_privileged && (entry.user, entry.group) != (0, 0) {
                add(format!("chown {}:{}", entry.user, entry.group));
            }
        }
        by_command.into_iter().map(|(command, paths)| format!("{{ {command}{paths} || true; }}")).collect()
    }

    /// Each with a comma before it.
    fn options(&self, path: &Path) -> String {
        let options = self.survey.mount_of(path).into_iter().flat_map(|mount| &mount.options);
        options.filter(|it| KEPT_OPTIONS.contains(&it.as_str())).map(|it| format!(",{it}")).collect()
    }

    fn mount_lines(&self) -> Vec<String> {
        let line = |(number, (path, shown)): (usize, (&PathBuf, &Shown))| {
            let (seed, real) = match is_plain(path) {
                true => (format!("/sys/seed{}", path.display()), path.display().to_string()),
                false => (format!("/sys/seed{number}"), format!("/sys/real{number}")),
            };
            let lower = match shown {
                Shown::ReadOnly => return format!("binding /sys/read-only{number} {}", fstab_field(path)),
                Shown::StandIn => seed,
                Shown::Overlay => format!("{seed}:{real}"),
            };
            let is_read_only =
                self.survey.mount_of(path).is_some_and(|it| it.options.iter().any(|it| it == "ro"));
            // Only a privileged overlay can rename a folder of a lower layer.
            let own = if self.survey.account.is_privileged { "redirect_dir=on" } else { "userxattr" };
            let access = if is_read_only && *shown == Shown::Overlay { "ro" } else { "rw" };
            format!(
                "overlay {number} {} {lower} {access},nodev,{own}{}",
                fstab_field(path),
                self.options(path)
            )
        };
        self.plan.mounts.iter().enumerate().map(line).collect()
    }
}
