//! A project's `AGENTS.md`.

use std::io::Read;
use std::path::Path;

use crate::bus::Scope;
use crate::protocol::run::Level;
use crate::text;

const NAME: &str = "AGENTS.md";
/// About 1,200 tokens, which every first request pays for.
const MAX_BYTES: usize = 4096;
const MAX_FILE_BYTES: u64 = 1 << 20;

/// The files from the repository's root down to `work`, or with no repository the one in `work`. They are read on
/// this machine: text from a target is never an instruction.
pub(super) fn instructions(work: &Path, scope: &Scope) -> String {
    let depth = work.ancestors().position(|folder| folder.join(".git").exists()).unwrap_or(0);
    let folders: Vec<_> = work.ancestors().take(depth + 1).filter(|it| it.is_absolute()).collect();
    let (mut parts, mut room) = (Vec::new(), MAX_BYTES);
    // The nearest file has first claim on the room, and the last word.
    for path in folders.iter().map(|folder| folder.join(NAME)).filter(|path| path.is_file()) {
        let shown = path.display();
        match read(&path, folders[folders.len() - 1]) {
            Err(error) => scope.notice(Level::Warning, format!("Cannot read {shown}: {error}.")),
            Ok(text) if text.is_empty() => {}
            Ok(text) => {
                let kept = &text[..text.floor_char_boundary(room)];
                match kept.len() < text.len() {
                    true => scope.notice(
                        Level::Warning,
                        format!("The model gets only the first {} bytes of {shown}.", kept.len()),
                    ),
                    false => scope.notice(Level::Info, format!("The model follows {shown}.")),
                }
                room -= kept.len();
                parts.insert(0, kept.to_owned());
            }
        }
    }
    parts.join("\n\n").trim().into()
}

fn read(path: &Path, root: &Path) -> std::io::Result<String> {
    // A cloned repository could link it to a file of the user's, which would then go to the server.
    if !path.canonicalize()?.starts_with(root.canonicalize()?) {
        return Err(std::io::Error::other("it links to a file outside the project"));
    }
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
    Ok(text::printable(text::decode(&bytes).trim()).into())
}
