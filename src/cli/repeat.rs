//! Takes up a recording's run again, for `verify` and `resume`.

use std::path::Path;

use anyhow::{Result, bail};

use super::subject::SubjectArgs;
use crate::app::surroundings;
use crate::config::Settings;
use crate::protocol::invocation::Invocation;
use crate::protocol::subject::Subject;
use crate::reports::Analysis;

/// The recorded subject, with what `args` put in its place. `settings` get the recorded folder and variables.
pub fn subject(analysis: &Analysis, args: &SubjectArgs, settings: &mut Settings) -> Result<Option<Subject>> {
    let given = args.subject();
    if let Some(recorded) = &analysis.surroundings
        && matches!(given, None | Some(Subject::Program(_)))
    {
        surroundings::restore(recorded, &analysis.dir, settings);
    }
    // What is typed now is meant from the present folder, and commands will start in the recorded one.
    let here = &settings.dirs.work;
    let has_moved = settings.target.start.folder.as_ref().is_some_and(|folder| folder != here);
    let anchor =
        |path: String| if has_moved && !path.starts_with('~') { absolute(here, &path) } else { path };
    let typed = args.applied_to(Invocation::default());
    let mut run = match (given, analysis.subject.clone()) {
        (Some(Subject::Program(given)), recorded) => {
            let program =
                if here.join(&given.program).exists() { anchor(given.program) } else { given.program };
            let rest = if let Some(Subject::Program(recorded)) = recorded {
                recorded
            } else {
                Invocation::default()
            };
            Invocation { program, args: given.args, ..rest }
        }
        (None, Some(Subject::Program(recorded))) => recorded,
        (None, _) if typed != Invocation::default() => {
            bail!("--cwd, --env and --stdin need a program, and the recording ran none. Name one after `--`.")
        }
        (given, recorded) => return Ok(given.or(recorded)),
    };
    run.env.extend(typed.env);
    (run.cwd, run.stdin) = (typed.cwd.map(anchor).or(run.cwd), typed.stdin.map(anchor).or(run.stdin));
    Ok(Some(Subject::Program(run)))
}

/// Words to put after the subject, where a person is asked to agree to it.
pub fn starting_folder(settings: &Settings) -> String {
    let folder = settings.target.start.folder.as_ref().filter(|folder| **folder != settings.dirs.work);
    let text = |folder: &std::path::PathBuf| crate::reports::describe::verbatim(&folder.to_string_lossy());
    folder.map(|folder| format!(", started from {}", text(folder))).unwrap_or_default()
}

fn absolute(folder: &Path, path: &str) -> String {
    folder.join(path.trim_start_matches("./")).to_string_lossy().into()
}
