//! Crashes that happened with no debugger there: cores, the kernel's log, and systemd's account of a unit.

use std::time::Duration;

use anyhow::{Result, ensure};

use crate::bus::Scope;
use crate::exec::{Command, Executor};
use crate::parse::fault::kernel::{self, OomKill};
use crate::protocol::subject::Subject;
use crate::protocol::triage::{Kind, Report};

const KILLS: &str = r#"{ dmesg 2>/dev/null || journalctl -k -q --no-pager 2>/dev/null; } | grep 'Killed process' | tail -n 200"#;

/// Prints a new file with the newest core that matches `$1`, and the program that it is of.
const FROM_COREDUMPCTL: &str = r#"command -v coredumpctl >/dev/null || exit 0
program=$(coredumpctl --no-pager -1 info -- "$1" 2>/dev/null | sed -n 's/^ *Executable: //p' | head -n 1)
[ -n "$program" ] && core=$(mktemp "${TMPDIR:-/tmp}/backtrail-core.XXXXXX") || exit 0
if coredumpctl --no-pager -o "$core" dump -- "$1" >/dev/null 2>&1; then printf '%s\n' "$core" "$program"; else rm "$core"; fi"#;

/// Prints the newest file that matches the pattern `$1`, in any of the folders after `$2`, and is a core that has the
/// name `$2` among its notes.
const FROM_PATTERN: &str = r#"pattern=$1 name=$2 newest=; shift 2
for folder; do
    cd "$folder" 2>/dev/null || continue
    for file in $pattern; do
        case $file in /*) ;; *) file=$PWD/$file ;; esac
        [ -f "$file" ] && [ "$(od -An -tx1 -j16 -N1 "$file" 2>/dev/null)" = " 04" ] || continue
        head -c 1048576 "$file" | grep -qF -- "$name" || continue
        if [ -z "$newest" ] || [ "$file" -nt "$newest" ]; then newest=$file; fi
    done
done
printf %s "$newest""#;

async fn ask(target: &Executor, what: &str, script: &str, args: &[&str], scope: &Scope) -> Result<String> {
    Ok(target.run(Command::script(script, args).shown_as(what), scope).await?.stdout_text().into_owned())
}

/// The newest kill by the OOM killer that `is_wanted`.
pub async fn oom_kill(
    target: &Executor,
    is_wanted: impl Fn(&OomKill) -> bool,
    scope: &Scope,
) -> Result<Option<Report>> {
    let log = ask(target, "dmesg | grep 'Killed process'", KILLS, &[], scope).await?;
    Ok(kernel::oom_kills(&log).into_iter().rfind(is_wanted).map(|kill| {
        let size =
            kill.resident_kb.map(|size| format!(" with {} MiB resident", size >> 10)).unwrap_or_default();
        let limit = if kill.by_cgroup {
            "its control group's limit was reached"
        } else {
            "the machine ran out of memory"
        };
        Report::new(
            Kind::OutOfMemory,
            format!("the kernel's OOM killer ended process {} ({}){size}: {limit}.", kill.pid, kill.name),
        )
    }))
}

pub struct Core {
    pub subject: Subject,
    /// A copy that was taken out of systemd's store.
    temporary: Option<String>,
}

impl Core {
    pub async fn remove(self, target: &Executor, scope: &Scope) {
        if let Some(path) = self.temporary {
            let scope = Scope { cancel: Default::default(), ..scope.clone() };
            let _ = target.run(Command::program(["rm", "-f", &path]).quiet(), &scope).await;
        }
    }
}

/// `matching` is a process id, a process name or a program's path.
pub async fn stored_core(target: &Executor, matching: &str, scope: &Scope) -> Result<Option<Core>> {
    let found =
        ask(target, &format!("coredumpctl dump {matching}"), FROM_COREDUMPCTL, &[matching], scope).await?;
    Ok(found.trim_end().split_once('\n').map(|(core, program)| Core {
        subject: Subject::Core { program: program.into(), core: core.into() },
        temporary: Some(core.into()),
    }))
}

pub async fn core_pattern(target: &Executor, scope: &Scope) -> Result<String> {
    let read = Command::program(["cat", "/proc/sys/kernel/core_pattern"]);
    Ok(target.run(read, scope).await?.stdout_text().trim_end().into())
}

/// The newest core of `program`, from systemd's store or from where `core_pattern` puts them.
pub async fn newest_core(target: &Executor, program: &str, scope: &Scope) -> Result<Option<Core>> {
    let path = match target.which(program, scope).await? {
        Some(path) if !program.contains('/') => path,
        _ => target.absolute(program, scope).await?,
    };
    let path =
        ask(target, "readlink -f", r#"readlink -f "$1""#, &[&path], scope).await?.trim_end().to_owned();
    if let Some(core) = stored_core(target, &path, scope).await? {
        return Ok(Some(core));
    }
    let Some(glob) = kernel::core_glob(&core_pattern(target, scope).await?, &path) else { return Ok(None) };
    // A relative pattern is relative to where the program ran, which is a guess.
    let beside = path.rsplit_once('/').map_or("/", |(folder, _)| folder);
    let here = target.account(scope).await?.cwd.clone();
    let core =
        ask(target, &format!("ls -t {glob}"), FROM_PATTERN, &[&glob, &path, &here, beside, "/"], scope)
            .await?;
    Ok((!core.is_empty()).then_some(Core { subject: Subject::Core { program: path, core }, temporary: None }))
}

/// What systemd says of a unit's main process.
#[derive(Clone, Default, PartialEq)]
pub struct Unit {
    /// 0 when there is none.
    pub pid: u32,
    /// Of the newest run, which may have ended.
    pub last_pid: u32,
    result: String,
    /// `si_code` and `si_status` of the newest run's end.
    ending: (u32, u32),
}

impl Unit {
    pub const POLL: Duration = Duration::from_millis(250);

    pub async fn read(target: &Executor, name: &str, scope: &Scope) -> Result<Self> {
        let properties = "--property=LoadState,MainPID,ExecMainPID,ExecMainCode,ExecMainStatus,Result";
        let shown = target
            .run(Command::program(["systemctl", "show", properties, "--", name]).quiet(), scope)
            .await?;
        let shown =
            shown.checked().map_err(|error| error.context("--service needs systemd on the target"))?;
        let shown = shown.stdout_text();
        let text = |key: &str| {
            shown.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix('=')).unwrap_or_default()
        };
        let number = |key: &str| text(key).parse().unwrap_or(0);
        ensure!(
            text("LoadState") != "not-found",
            "There is no unit {name}. `systemctl list-units` lists them."
        );
        Ok(Self {
            pid: number("MainPID"),
            last_pid: number("ExecMainPID"),
            result: text("Result").into(),
            ending: (number("ExecMainCode"), number("ExecMainStatus")),
        })
    }

    /// How the newest run failed, for when there is neither a process nor a core to ask.
    pub fn failure(&self, name: &str) -> Option<Report> {
        let signal = nix::sys::signal::Signal::try_from(self.ending.1 as i32)
            .map_or("a signal", |signal| signal.as_str());
        let (kind, what) = match (&*self.result, self.ending.0) {
            ("success", _) | (_, 0) => return None,
            ("oom-kill", _) => (Kind::OutOfMemory, "was ended by the OOM killer".into()),
            (_, 1) => (Kind::ExitStatus, format!("exited with status {}", self.ending.1)),
            _ if signal == "SIGABRT" => (Kind::Abort, "aborted, and left no core".into()),
            _ if matches!(signal, "SIGSEGV" | "SIGBUS") => {
                (Kind::BadAccess, format!("died of {signal}, and left no core"))
            }
            _ => (Kind::ExitStatus, format!("was ended by {signal}")),
        };
        Some(Report::new(kind, format!("systemd says that process {} of {name} {what}.", self.last_pid)))
    }
}

/// What a process wrote to the journal.
pub async fn journal(target: &Executor, pid: u32, scope: &Scope) -> Result<String> {
    let read = Command::program([
        "journalctl",
        "-q",
        "-b",
        "--no-pager",
        "-o",
        "cat",
        "-n",
        "200",
        &format!("_PID={pid}"),
    ]);
    Ok(crate::parse::text::printable(&target.run(read, scope).await?.stdout_text()).into_owned())
}
