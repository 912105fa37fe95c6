//! Completes the text that only the target knows: gdb commands, programs and paths.

use std::time::Duration;

use anyhow::Result;

use super::App;
use crate::exec::Command;
use crate::gdb::mi;
use crate::protocol::command::Completion;
use crate::protocol::event::Actor;

const PATIENCE: Duration = Duration::from_secs(2);
const MAX_CANDIDATES: usize = 200;

const PROGRAMS: &str = r#"IFS=:
for dir in $PATH; do
  for file in "$dir/$1"*; do [ -f "$file" ] && [ -x "$file" ] && printf '%s\n' "${file##*/}"; done
done"#;
const PATHS: &str = r#"shown=
case $1 in '~/'*) shown='~'; set -- "$HOME${1#?}" ;; esac
for file in "$1"*; do
  [ -d "$file" ] && end=/ || end=
  [ -e "$file" ] && printf '%s\n' "$shown${file#"${shown:+$HOME}"}$end"
done"#;

impl App {
    /// Gives nothing when the target cannot answer in time.
    pub async fn complete(&self, request: Completion) -> Vec<String> {
        let found = tokio::time::timeout(PATIENCE, self.candidates(request)).await;
        shortlist(found.ok().and_then(Result::ok).unwrap_or_default())
    }

    async fn candidates(&self, request: Completion) -> Result<Vec<String>> {
        let scope = self.scope(Actor::User);
        let (script, start) = match request {
            Completion::Gdb(line) => {
                let debugger = self.services().debuggers.shared(&scope).await?;
                return Ok(debugger.request(mi::Complete(line), &scope).await?);
            }
            Completion::Program(start) => (PROGRAMS, start),
            Completion::Path(start) => (PATHS, start),
        };
        let command = Command::script(script, &[&start]).quiet().timeout(PATIENCE);
        let output = self.services().targets.current().run(command, &scope).await?;
        Ok(output.stdout_text().lines().map(Into::into).collect())
    }
}

/// The last one stays, so that the list shares no more of a start than all that were found.
fn shortlist(mut found: Vec<String>) -> Vec<String> {
    found.sort();
    found.dedup();
    if found.len() > MAX_CANDIDATES {
        found.drain(MAX_CANDIDATES - 1..found.len() - 1);
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_list_keeps_its_last_candidate() {
        let list = shortlist((0..300).map(|number| format!("log{number}")).chain(["lost".into()]).collect());
        assert_eq!((list.len(), list[MAX_CANDIDATES - 1].as_str()), (MAX_CANDIDATES, "lost"));
    }
}
