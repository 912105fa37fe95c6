//! Brings a recording and its binaries to this machine, and opens it in Hotspot.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::data_file::Kind;
use super::{Loaded, load};
use crate::bus::{Cancelled, Scope};
use crate::exec::{Command, Executor, quote};
use crate::overwrite::FileKind;

/// What `perf archive` writes, without its need for bash, bzip2 and room on the target, for the kernel and the binaries
/// that follow `$1`. Hotspot needs every binary on a stack to unwind it. Any `perf record` meanwhile
/// rewrites `probes` and links to the binaries, for which GNU tar ends with status 1 although the archive is whole.
const ARCHIVE: &str = r#"cd -P "$HOME/.debug" || exit
perf buildid-list -f -i "$1" | while read -r id path; do
  case $path in
    *.ko | *.ko.* | */vmlinux*) ;;
    /*) printf '%s\n' "$@" | grep -qxF -e "$path" || continue ;;
  esac
  link=.build-id/${id%"${id#??}"}/${id#??}
  [ -e "$link" ] || continue
  real=$(readlink -f "$link")
  printf '%s\n' "$link"
  for file in "${real#"$PWD"/}"/*; do
    [ "${file##*/}" = probes ] || printf '%s\n' "$file"
  done
done | tar -cf - -T - || { [ $? = 1 ] && tar --version | grep -q GNU; }"#;

/// Hotspot outlives backtrail. If it is gone after a second, what it said is the error.
const LAUNCH: &str = r#"log=$1; shift
nohup $(command -v setsid) "$@" >"$log" 2>&1 &
sleep 1
kill -0 $! 2>/dev/null || wait $! || { tail -n 3 "$log" >&2; exit 1; }"#;

pub struct Request {
    /// A folder of its own on this machine.
    pub folder: PathBuf,
    /// Where the recording goes, if not into the folder.
    pub local_path: Option<PathBuf>,
    /// A file of another kind at `local_path` may be replaced.
    pub force: bool,
    pub with_symbols: bool,
    pub use_debuginfod: bool,
}

#[derive(Serialize)]
pub struct Opened {
    pub launched: bool,
    pub local_path: PathBuf,
    pub archive: Option<PathBuf>,
    /// The archive, unpacked.
    pub symbols: Option<PathBuf>,
    /// What opens it by hand.
    pub command: String,
    pub message: String,
}

pub async fn open(loaded: &Loaded, host: &Executor, request: Request, scope: &Scope) -> Result<Opened> {
    let Loaded { path, executor: from, profile, .. } = loaded;
    let (file, _) = load::look(path, from, scope).await?;
    ensure!(file.kind == Kind::PerfData, "Hotspot reads only perf.data, and {path} is not one.");
    let folder = &request.folder;
    std::fs::create_dir_all(folder).with_context(|| format!("Cannot create {}", folder.display()))?;
    let local_path = match request.local_path {
        Some(path) if path.is_dir() => path.join("perf.data"),
        path => path.unwrap_or_else(|| folder.join("perf.data")),
    };
    FileKind::PerfData.check(&local_path, request.force)?;
    load::download(Command::program(["cat", &file.path]), &local_path, from, scope).await?;
    let mut message = format!("The recording is at {}.", local_path.display());

    let (mut archive, mut symbols) = (None, None);
    if request.with_symbols {
        let (tar, unpacked) = (folder.join("build-ids.tar"), folder.join("debug"));
        let binaries = profile.functions.iter().map(|function| function.library.as_str()).collect();
        match fetch_symbols(&file.path, binaries, &tar, &unpacked, from, scope).await {
            Ok(()) => {
                message += &format!(" Its binaries are in {}.", unpacked.display());
                (archive, symbols) = (Some(tar), Some(unpacked));
            }
            Err(error) if error.is::<Cancelled>() => return Err(error),
            Err(error) => {
                message += &format!(" Its binaries could not be fetched, so names may be missing: {error:#}.")
            }
        }
    }

    let text = |path: &Path| path.to_string_lossy().into_owned();
    let mut words: Vec<String> = vec!["env".into()];
    words.extend((!request.use_debuginfod).then(|| "DEBUGINFOD_URLS=".into()));
    words.push("hotspot".into());
    words.extend(symbols.iter().flat_map(|symbols| ["--debugPaths".into(), text(symbols)]));
    // Without the target's own, Hotspot would name its kernel's functions from this machine's.
    let kallsyms = symbols.iter().flat_map(|symbols| found(symbols, "[[]kernel.kallsyms]/*/kallsyms"));
    words.extend(kallsyms.take(1).flat_map(|file| ["--kallsyms".into(), text(&file)]));
    words.push(text(&local_path));
    let command = words.iter().map(|word| quote(word)).collect::<Vec<_>>().join(" ");
    let obstacle = launch(&words, &text(&folder.join("hotspot.log")), &command, host, scope).await?;
    message += &match &obstacle {
        None => " Hotspot is open.".into(),
        Some(obstacle) => format!(" {obstacle} Then run: {command}"),
    };
    Ok(Opened { launched: obstacle.is_none(), local_path, archive, symbols, command, message })
}

async fn fetch_symbols(
    data: &str,
    binaries: BTreeSet<&str>,
    tar: &Path,
    to: &Path,
    from: &Executor,
    scope: &Scope,
) -> Result<()> {
    let args: Vec<_> = std::iter::once(data).chain(binaries).collect();
    let command =
        Command::script(ARCHIVE, &args).shown_as(format!("perf buildid-list -i {} | tar", quote(data)));
    load::download(command, tar, from, scope).await?;
    let (tar, to) = (tar.to_owned(), to.to_owned());
    Ok(tokio::task::spawn_blocking(move || unpack(&tar, &to)).await??)
}

fn unpack(tar: &Path, to: &Path) -> std::io::Result<()> {
    tar::Archive::new(std::fs::File::open(tar)?).unpack(to)?;
    let root = to.canonicalize()?;
    // perf keeps separate debug info as `ID/debug`, and Hotspot looks for it as `ID.debug`.
    for file in found(to, ".build-id/*/*/debug") {
        let Some(folder) = file.parent() else { continue };
        let is_inside =
            folder.parent().and_then(|it| it.canonicalize().ok()).is_some_and(|it| it.starts_with(&root));
        let link = folder.with_extension("debug");
        if is_inside && !link.is_symlink() {
            std::os::unix::fs::symlink(&file, link)?;
        }
    }
    Ok(())
}

fn found(folder: &Path, pattern: &str) -> impl Iterator<Item = PathBuf> + use<> {
    let pattern = format!("{}/{pattern}", glob::Pattern::escape(&folder.to_string_lossy()));
    glob::glob(&pattern).into_iter().flatten().flatten()
}

/// Gives what stood in the way, if anything did.
async fn launch(
    words: &[String],
    log: &str,
    label: &str,
    host: &Executor,
    scope: &Scope,
) -> Result<Option<String>> {
    let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    if host.which("hotspot", scope).await?.is_none() {
        return Ok(Some("Hotspot is not installed on this machine. Install the package `hotspot`.".into()));
    }
    if !["DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"].into_iter().any(is_set) {
        return Ok(Some("There is no display for Hotspot. Go to a desktop session.".into()));
    }
    let args: Vec<&str> = std::iter::once(log).chain(words.iter().map(String::as_str)).collect();
    let output = host.run(Command::script(LAUNCH, &args).shown_as(label), scope).await?;
    Ok(output.checked().err().map(|error| format!("Hotspot did not start: {error} Mend that.")))
}
