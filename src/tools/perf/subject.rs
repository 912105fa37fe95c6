//! What a call asks perf to watch, and whether that is what the user named.

use anyhow::{Result, bail};

use crate::exec::{Command, Executor};
use crate::perf::Workload;
use crate::protocol::subject::Subject;
use crate::tools::Context;

/// Prints the pids whose program or command is called `$1`. The kernel keeps 15 bytes of a name.
const FIND_PROCESSES: &str = r#"for dir in /proc/[0-9]*; do
  read -r name 2>/dev/null <"$dir/comm" || continue
  case $1 in "$name") ;; "$name"*) [ ${#name} = 15 ] || continue ;; *) continue ;; esac
  grep -q '^State:.Z' "$dir/status" 2>/dev/null || echo "${dir#/proc/}"
done"#;

/// The workload, and whether it is the subject, just as the user named it.
pub(super) async fn choose(
    command: Option<&str>,
    pid: Option<u32>,
    context: &Context,
) -> Result<(Workload, bool)> {
    let executor = context.services.targets.current();
    let subject = context.services.subject.as_ref();
    let own = async || match subject {
        Some(Subject::Program { program, args }) => {
            let argv = std::iter::once(runnable(program, &executor, context).await?).chain(args.clone());
            Ok(Some(Workload::Program(argv.collect())))
        }
        Some(Subject::Pid { pid }) => Ok(Some(Workload::Process(*pid))),
        Some(Subject::Name { name }) => Ok(Some(Workload::Process(pid_of(name, &executor, context).await?))),
        Some(Subject::Core { .. } | Subject::Remote { .. }) | None => anyhow::Ok(None),
    };
    match (command, pid) {
        (Some(_), Some(_)) => bail!("Give either `command` or `pid`, not both."),
        (None, Some(0)) => bail!("0 is not a pid."),
        (None, Some(pid)) => {
            let workload = Workload::Process(pid);
            let is_own = own().await.is_ok_and(|own| own.as_ref() == Some(&workload));
            Ok((workload, is_own))
        }
        (None, None) => match own().await? {
            Some(workload) => Ok((workload, true)),
            None => bail!("There is no running or runnable subject. Give a `command` to run, or a `pid`."),
        },
        (Some(command), None) => {
            // The subject runs from its own words, so nothing in `command` reaches a shell.
            if let (Some(Subject::Program { program, args }), Ok(words)) =
                (subject, shell_words::split(command))
                && let [first, rest @ ..] = &words[..]
                && rest == args
                && !first.is_empty()
                && executor.absolute(first, &context.scope).await?
                    == executor.absolute(program, &context.scope).await?
                && let Some(workload) = own().await?
            {
                return Ok((workload, true));
            }
            Ok((Workload::Shell(command.into()), false))
        }
    }
}

/// As gdb does, takes a bare name for the file in the working folder if there is one.
async fn runnable(program: &str, executor: &Executor, context: &Context) -> Result<String> {
    let here = format!("./{program}");
    Ok(match program {
        _ if program.starts_with("~/") => executor.absolute(program, &context.scope).await?,
        _ if !program.contains('/') && executor.which(&here, &context.scope).await?.is_some() => here,
        _ => program.into(),
    })
}

async fn pid_of(name: &str, executor: &Executor, context: &Context) -> Result<u32> {
    let find = Command::script(FIND_PROCESSES, &[name]).shown_as(format!("pidof {name}"));
    let output = executor.run(find, &context.scope).await?.checked()?;
    match output.stdout_text().lines().collect::<Vec<_>>()[..] {
        [] => bail!("No process on {} is called {name}. Start it, or give its --pid.", executor.name()),
        [pid] => Ok(pid.parse()?),
        ref pids => bail!("Several processes are called {name}: {}. Pick one with --pid.", pids.join(", ")),
    }
}
