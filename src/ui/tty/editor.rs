//! Opens a source line in the user's editor, on the host.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

use tokio_util::sync::CancellationToken;

use crate::protocol::debug::SourceText;
use crate::state::{Host, State};
use crate::text::file_name;
use crate::ui::Look;
use crate::ui::cx::Location;
use crate::ui::panes::source::resolve;

pub struct HostFile {
    path: PathBuf,
    /// Holds a read-only copy, when the file itself is not on this machine.
    copy: Option<TempDir>,
}

pub fn find(location: &Location, look: &Look, state: &State, host: &dyn Host) -> Result<HostFile> {
    let known = resolve(&location.file, &state.debug);
    let file: &str = known.map_or(&location.file, |(path, _)| path);
    let places = [PathBuf::from(look.gdb.mapped_source(file)), PathBuf::from(file)];
    if let Some(path) = places.into_iter().find(|path| path.is_file()) {
        // An absolute path cannot be taken for an option.
        return Ok(HostFile { path: std::path::absolute(path)?, copy: None });
    }
    let text = if let Some((_, SourceText::Stored(id))) = known { host.blob(id) } else { None };
    let absent = || format!("{file} is not on this machine. Map its folder with --source-map FROM=TO.");
    let text = text.with_context(absent)?;
    let copy = tempfile::tempdir()?;
    let path = copy.path().join(file_name(&location.file));
    std::fs::write(&path, text)?;
    std::fs::set_permissions(&path, std::fs::Permissions::from_mode(0o400))?;
    Ok(HostFile { path, copy: Some(copy) })
}

/// The words that follow the editor's own, to open `path` at `line`.
fn arguments(editor: &str, path: &str, line: u32) -> Vec<String> {
    match file_name(editor) {
        "code" | "code-insiders" | "codium" | "cursor" => vec!["--goto".into(), format!("{path}:{line}")],
        "hx" | "helix" | "subl" | "zed" => vec![format!("{path}:{line}")],
        "kate" | "clion" | "idea" => vec!["--line".into(), line.to_string(), path.into()],
        _ => vec![format!("+{line}"), path.into()],
    }
}

/// Returns what to tell the user, if anything.
pub async fn open(file: HostFile, line: u32, quit: &CancellationToken) -> Result<Option<String>> {
    let set = |name| std::env::var(name).ok().filter(|value| !value.trim().is_empty());
    let setting = set("EDITOR").or_else(|| set("VISUAL")).unwrap_or_else(|| "vi".into());
    let words = shell_words::split(&setting).ok().filter(|words| !words.is_empty());
    let words = words.with_context(|| format!("$EDITOR is not a command: {setting}"))?;
    let mut editor = tokio::process::Command::new(&words[0]);
    editor.args(&words[1..]).args(arguments(&words[0], &file.path.to_string_lossy(), line));

    let mut editor =
        editor.spawn().map_err(|error| anyhow!("Cannot start `{}`: {error}. Set $EDITOR.", words[0]))?;
    let Some(status) = quit.run_until_cancelled(editor.wait()).await else {
        // On a hang-up, editors save what they can.
        let _ = editor.id().map(|id| kill(Pid::from_raw(id as i32), Signal::SIGHUP));
        return Ok(None);
    };
    let status = status?;
    ensure!(status.success(), "`{}` failed ({status}).", words[0]);
    Ok(file.copy.map(|_| "That was a read-only copy. To edit the file, use --source-map FROM=TO.".into()))
}
