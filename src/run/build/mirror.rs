//! A copy of a project's folders in a scratch folder, for a target that cannot contain a run.

use anyhow::{Context, Result, bail};
use regex::Regex;

use super::paths;
use crate::bus::Scope;
use crate::exec::{Command, Executor, quote};
use crate::run::Scratch;

const MAX_KIB: u64 = 4 << 20;
const COPY_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(600);
/// Each shell on a target has a process group of its own, so `kill 0` reaches only the command.
const TETHER: &str = r#"{ while [ -d "$TMPDIR" ]; do sleep 1; done; kill 0; } >/dev/null 2>&1 &
trap "kill $!" EXIT"#;

pub struct Mirror {
    pub target: Executor,
    /// Each folder is at its own path below this one, so relative paths between them hold.
    pub root: String,
    folders: Vec<String>,
    mention: Regex,
    scratch: Scratch,
}

impl Mirror {
    pub async fn new(target: &Executor, folders: Vec<String>, scope: &Scope) -> Result<Self> {
        let folders = paths::outermost(folders.iter().map(|it| paths::join("/", it)).filter(|it| it != "/"));
        // In a command such a name is written in pieces, where it would not be found.
        if let Some(folder) = folders.iter().find(|folder| folder.contains(['\'', '\n'])) {
            bail!("Cannot work in a copy of {folder:?}, since its name has a quote or a line break.");
        }
        let scratch = Scratch::new(target, scope).await?;
        let mirror = Self {
            target: target.clone(),
            root: format!("{}/copy", scratch.path()),
            mention: mention(&folders)?,
            folders,
            scratch,
        };
        mirror.reset(scope).await?;
        Ok(mirror)
    }

    pub async fn reset(&self, scope: &Scope) -> Result<()> {
        let _progress = scope.progress("Copying the project");
        let (limit, pattern) = (MAX_KIB.to_string(), pattern(&self.folders));
        let words = [&self.root, &limit, &pattern].into_iter().chain(&self.folders).map(String::as_str);
        let copy = Command::script(include_str!("mirror.sh"), &words.collect::<Vec<_>>());
        let copied = self.target.run(copy.timeout(COPY_TIMEOUT).quiet(), scope).await?.checked();
        copied.map(drop).context("Cannot work in a copy")
    }

    /// Shell code that runs `command`, and ends it if the copy goes, as it does when backtrail is killed.
    pub fn tethered(&self, command: &str) -> String {
        format!("export TMPDIR={}\n{TETHER}\nsh -c {}", quote(self.scratch.path()), quote(command))
    }

    /// `text`, with each path into the folders turned into the same path of the copy.
    pub fn translate(&self, text: &str) -> String {
        translate(&self.mention, &self.root, text)
    }
}

/// For both `sed -E`, with `#` as its delimiter, and the regex crate.
fn pattern(folders: &[String]) -> String {
    let escape = |c: char| if r"\.[]()*+?{}|^$#".contains(c) { format!(r"\{c}") } else { c.into() };
    folders.iter().map(|folder| folder.chars().map(escape).collect::<String>()).collect::<Vec<_>>().join("|")
}

fn mention(folders: &[String]) -> Result<Regex> {
    Ok(Regex::new(&format!(r"(^|[^\w./-]|-[ILSBCo])({})", pattern(folders)))?)
}

fn translate(mention: &Regex, root: &str, text: &str) -> String {
    let replace = |found: &regex::Captures| {
        let rest = &text[found.get_match().end()..];
        let is_other_name = rest.starts_with(|c: char| c.is_alphanumeric() || "_.-".contains(c));
        format!("{}{}{}", &found[1], if is_other_name { "" } else { root }, &found[2])
    };
    mention.replace_all(text, replace).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_paths_into_the_folders_move() {
        let mention = mention(&["/p+q".into()]).unwrap();
        assert_eq!(
            translate(&mention, "/m", "cd /p+q && cc -I/p+q/i /p+q2/a.c /x/p+q '/p+q/b c.c'"),
            "cd /m/p+q && cc -I/m/p+q/i /p+q2/a.c /x/p+q '/m/p+q/b c.c'"
        );
    }
}
