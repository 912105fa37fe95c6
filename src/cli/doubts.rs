//! Reasons to think that a fresh run is not the recorded one. With any of them, a check that fails refutes nothing.

use anyhow::Result;

use crate::app::{App, surroundings};
use crate::bus::Scope;
use crate::exec::{Command, Executor};
use crate::protocol::footprint::Change;
use crate::protocol::invocation::{Invocation, Surroundings};
use crate::protocol::subject::Subject;
use crate::reports::{Analysis, describe};

/// Prints each of the files `$2`… that has changed since `$1`, which is a time as `stat` writes it.
const CHANGED_SINCE: &str = r#"since=$1; shift; export LC_ALL=C TZ=UTC
for file; do
  if [ ! -f "$file" ] || expr "$(stat -L -c %z "$file")" \> "$since" >/dev/null; then printf '%s\n' "$file"; fi
done"#;
const LIBRARIES: &str = r#"ldd "$1" 2>/dev/null | sed -n 's/.* => \(\/.*\) (0x.*/\1/p'"#;
/// Prints the names, given on standard input, that the files hold.
const NAMED_IN: &str = r#"grep -ahoFf - "$@" | sort -u"#;
/// The loader and the C library read these for every program.
const READ_BY_ALL: [&str; 5] = ["LD_", "MALLOC_", "GLIBC_", "LC_ALL", "TZ"];
const MAX_USED_UP: usize = 100;

#[derive(Default)]
pub struct Doubts {
    about_any_result: Option<String>,
    about_a_good_end: Option<String>,
}

impl Doubts {
    /// Call it before the fresh run, which may change what is looked at. `typed` is what the user put in place of
    /// the recorded run's parts, and so vouches for.
    pub async fn find(app: &App, analysis: &Analysis, typed: &Invocation, scope: &Scope) -> Result<Self> {
        let services = app.services();
        let (Some(Subject::Program(run)), Some(Subject::Program(recorded))) =
            (&services.subject, &analysis.subject)
        else {
            return Ok(Self::default());
        };
        let target = &*services.targets.current();
        let run = target.resolve(run, false, scope).await?;
        let libraries = target.run(Command::script(LIBRARIES, &[&run.program]).quiet(), scope).await?;
        let files: Vec<_> =
            libraries.stdout_text().lines().chain([&*run.program]).map(String::from).collect();
        let fresh = Fresh { target, analysis, typed, run: &run, files, scope };
        let present = surroundings::present(&services.settings);

        let mut about_any_result = fresh.other_folder(recorded, &present, &services.settings.target.host);
        if about_any_result.is_none() {
            about_any_result = fresh
                .other_variables(&present)
                .await?
                .or(fresh.other_input().await?)
                .or(fresh.used_up().await?);
        }
        let recorded =
            Invocation { program: recorded.program.clone(), args: recorded.args.clone(), ..run.clone() };
        let is_as_recorded =
            target.resolve(&recorded, false, scope).await.is_ok_and(|recorded| recorded == run);
        // A test runner is never rebuilt, and may build the tests itself.
        let built = [&fresh.files[..], &analysis.tested].concat();
        let is_same_build = analysis.has_failure && is_as_recorded && fresh.changed(&built).await?.is_empty();
        let about_a_good_end = is_same_build.then(|| {
            "the program has not been rebuilt since it failed, so something else is not as it was: a file that it \
             reads or has used up, its folder, a variable, what was typed, or its timing"
                .into()
        });
        Ok(Self { about_any_result, about_a_good_end })
    }

    pub fn unknown(error: anyhow::Error) -> Self {
        Self {
            about_any_result: Some(format!("{error:#}").trim_end_matches('.').into()),
            about_a_good_end: None,
        }
    }

    /// `has_ended_otherwise`: the fresh run was seen to its end, and did not fail as the recorded one did.
    pub fn reason(&self, has_ended_otherwise: bool) -> Option<&str> {
        self.about_any_result.as_deref().or(self.about_a_good_end.as_deref().filter(|_| has_ended_otherwise))
    }
}

struct Fresh<'a> {
    target: &'a Executor,
    analysis: &'a Analysis,
    typed: &'a Invocation,
    /// Resolved.
    run: &'a Invocation,
    /// The program and its libraries.
    files: Vec<String>,
    scope: &'a Scope,
}

impl Fresh<'_> {
    fn other_folder(&self, recorded: &Invocation, present: &Surroundings, host: &str) -> Option<String> {
        if self.typed.cwd.is_some() || recorded.cwd.as_ref().is_some_and(|folder| folder.starts_with('/')) {
            return None;
        }
        // Over SSH every run starts in the same folder.
        let is_same_login = present.folder.is_none() && self.analysis.target == host;
        // A relative path that leads to the program shows that this is the folder, or one like it.
        let is_found_from_here = !recorded.program.starts_with(['/', '~']) && recorded.program.contains('/');
        let problem = match self.analysis.surroundings.as_ref().and_then(|it| it.folder.as_ref()) {
            Some(folder) if Some(folder) == present.folder.as_ref() => return None,
            Some(folder) => format!("it ran in {}, which is not on this target", describe::verbatim(folder)),
            None if is_same_login || is_found_from_here || !self.typed.program.is_empty() => return None,
            None => "the recording does not tell which folder it ran in".into(),
        };
        Some(format!("{problem}. Name the folder with --cwd"))
    }

    /// Two machines differ in many variables, so only those count that the program could be reading.
    async fn other_variables(&self, present: &Surroundings) -> Result<Option<String>> {
        let Some(recorded) = &self.analysis.surroundings else { return Ok(None) };
        let (then, now) = (&recorded.inherited, &present.inherited);
        let differs = |name: &&String| then.get(*name) != now.get(*name) && !self.run.env.contains_key(*name);
        let mut names: Vec<_> =
            then.keys().chain(now.keys().filter(|name| !then.contains_key(*name))).filter(differs).collect();
        if names.is_empty() {
            return Ok(None);
        }
        let own = self.files.iter().filter(|file| {
            **file == self.run.program || !file.starts_with("/lib") && !file.starts_with("/usr/")
        });
        let lines: String = names.iter().map(|name| format!("{name}\n")).collect();
        let search =
            Command::script(NAMED_IN, &own.map(String::as_str).collect::<Vec<_>>()).stdin(lines).quiet();
        let named = self.target.run(search, self.scope).await?;
        names.retain(|name| {
            named.stdout_text().lines().any(|line| line == *name)
                || name.ends_with("SAN_OPTIONS")
                || READ_BY_ALL.iter().any(|start| name.starts_with(start))
        });
        let list = names.iter().map(|name| describe::verbatim(name)).collect::<Vec<_>>().join(", ");
        Ok((!names.is_empty()).then(|| {
            format!(
                "it ran with another value of {list}, which the recording does not hold. Give that with --env"
            )
        }))
    }

    async fn other_input(&self) -> Result<Option<String>> {
        let input =
            self.run.stdin.clone().filter(|file| self.typed.stdin.is_none() && !file.starts_with("/dev/"));
        Ok(self.changed(input.as_slice()).await?.first().map(|file| {
            format!(
                "its input {} has changed since, or is no plain file. Name the input with --stdin",
                describe::verbatim(file)
            )
        }))
    }

    async fn used_up(&self) -> Result<Option<String>> {
        for file in self.analysis.used_up.iter().take(MAX_USED_UP) {
            let is_there = Command::program(["test", "-e", &file.path]).quiet();
            let path = describe::verbatim(&file.path);
            match (file.change, self.target.run(is_there, self.scope).await?.success()) {
                (Change::Removed, true) => {}
                (Change::Removed, false) => {
                    return Ok(Some(format!("that removed {path}. Put the file back")));
                }
                _ => return Ok(Some(format!("that wrote over {path}, which may have been its input"))),
            }
        }
        Ok(None)
    }

    /// Those that have changed since the recording began.
    async fn changed(&self, files: &[String]) -> Result<Vec<String>> {
        let Ok(started) = self.analysis.started.parse::<jiff::Timestamp>() else { return Ok(Vec::new()) };
        let since = started.strftime("%Y-%m-%d %H:%M:%S.%9f").to_string();
        let words: Vec<_> = std::iter::once(&since).chain(files).map(String::as_str).collect();
        let changed = self.target.run(Command::script(CHANGED_SINCE, &words).quiet(), self.scope).await?;
        Ok(changed.checked()?.stdout_text().lines().map(String::from).collect())
    }
}
