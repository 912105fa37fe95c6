//! Finds a process on the target by its name.

use anyhow::{Result, bail};

use super::{Command, Executor};
use crate::bus::Scope;

/// Prints the ids of the live processes that are called `$1`. The kernel keeps only 15 bytes of a name.
const FIND_PROCESSES: &str = r#"short=$(printf %.15s "${1##*/}")
for dir in /proc/[0-9]*; do
    { read -r name <"$dir/comm"; } 2>/dev/null || continue
    [ "$name" = "$short" ] && [ "${dir#/proc/}" != $$ ] && ! grep -qs '^State:.Z' "$dir/status" || continue
    path=$(readlink "$dir/exe" 2>/dev/null); path=${path% (deleted)}
    if [ "$short" = "$1" ] || [ -z "$path" ] || [ "$path" = "$1" ] || [ "${path##*/}" = "${1##*/}" ]; then echo "${dir#/proc/}"; fi
done"#;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NoSuchProcess(pub String);

impl Executor {
    /// The id of the one process that has this name.
    pub async fn find_process(&self, name: &str, sudo: bool, scope: &Scope) -> Result<u32> {
        let find = Command::script(FIND_PROCESSES, &[name]).sudo(sudo).quiet();
        let output = self.run(find, scope).await?.checked()?;
        let machine = if self.is_local() { "this machine" } else { self.name() };
        match output.stdout_text().lines().collect::<Vec<_>>()[..] {
            [pid] => Ok(pid.parse()?),
            [] => bail!(NoSuchProcess(format!(
                "No process is called {name} on {machine}. Check the name, or use --pid."
            ))),
            ref pids => {
                bail!("{} processes are called {name}: {}. Pick one with --pid.", pids.len(), pids.join(", "))
            }
        }
    }
}
