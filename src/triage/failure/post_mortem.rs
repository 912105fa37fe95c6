//! Crashes that happened with no debugger there: what cores and logs tell of them.

use anyhow::Result;

use super::symptom::{Failure, Symptom};
use crate::bus::Scope;
use crate::exec::{Command, Executor};
use crate::program::kernel::{self, OomKill};
use crate::protocol::subject::Subject;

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

/// Prints the newest core that Ubuntu's apport has kept of the program `$1`. That of a packaged program is inside a
/// report, which is unpacked. The second line is then the folder to remove.
const FROM_APPORT: &str = r#"newest=
for file in "${APPORT_COREDUMP_DIR:-/var/lib/apport/coredump}/core.$(printf %s "$1" | tr /. __)".* \
    "${APPORT_REPORT_DIR:-/var/crash}/$(printf %s "$1" | tr / _)".*.crash; do
    [ -s "$file" ] && [ -r "$file" ] || continue
    case $file in *.crash) grep -qxF "ExecutablePath: $1" "$file" && grep -q '^CoreDump:' "$file" || continue ;; esac
    if [ -z "$newest" ] || [ "$file" -nt "$newest" ]; then newest=$file; fi
done
case $newest in
*.crash)
    folder=$(mktemp -d "${TMPDIR:-/tmp}/backtrail-core.XXXXXX") || exit 0
    if apport-unpack "$newest" "$folder" >/dev/null 2>&1; then printf '%s\n' "$folder/CoreDump" "$folder"; else rm -rf "$folder"; fi ;;
*) printf '%s\n' "$newest" ;;
esac"#;

async fn ask(target: &Executor, what: &str, script: &str, args: &[&str], scope: &Scope) -> Result<String> {
    Ok(target.run(Command::script(script, args).shown_as(what), scope).await?.stdout_text().into_owned())
}

/// The newest kill by the OOM killer that `is_wanted`.
pub async fn oom_kill(
    target: &Executor,
    is_wanted: impl Fn(&OomKill) -> bool,
    scope: &Scope,
) -> Result<Option<Failure>> {
    let log = ask(target, "dmesg | grep 'Killed process'", KILLS, &[], scope).await?;
    Ok(kernel::oom_kills(&log)
        .into_iter()
        .rfind(is_wanted)
        .map(|kill| Failure::new(Symptom::OomKilled(kill))))
}

pub struct Core {
    pub subject: Subject,
    /// The file or the folder of a copy that was taken out of a store.
    temporary: Option<String>,
}

impl Core {
    pub async fn remove(self, target: &Executor, scope: &Scope) {
        if let Some(path) = self.temporary {
            let scope = scope.lasting();
            let _ = target.run(Command::program(["rm", "-rf", &path]).quiet(), &scope).await;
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

/// The newest core of `program`, from systemd's or apport's store, or from where `core_pattern` puts them.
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
    let Some(glob) = kernel::core_glob(&core_pattern(target, scope).await?, &path) else {
        return apports_core(target, path, scope).await;
    };
    // A relative pattern is relative to where the program ran, which is a guess.
    let beside = path.rsplit_once('/').map_or("/", |(folder, _)| folder);
    let here = target.account(scope).await?.cwd.clone();
    let core =
        ask(target, &format!("ls -t {glob}"), FROM_PATTERN, &[&glob, &path, &here, beside, "/"], scope)
            .await?;
    if core.is_empty() {
        return apports_core(target, path, scope).await;
    }
    Ok(Some(Core { subject: Subject::Core { program: path, core }, temporary: None }))
}

async fn apports_core(target: &Executor, program: String, scope: &Scope) -> Result<Option<Core>> {
    let found =
        ask(target, "ls -t /var/lib/apport/coredump /var/crash", FROM_APPORT, &[&program], scope).await?;
    let mut lines = found.lines().filter(|line| !line.is_empty()).map(String::from);
    Ok(lines.next().map(|core| Core { subject: Subject::Core { program, core }, temporary: lines.next() }))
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
    Ok(crate::text::printable(&target.run(read, scope).await?.stdout_text()).into_owned())
}
