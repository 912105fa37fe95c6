//! Reads the record that `watch_record.py` keeps on the target.

use anyhow::Result;
use serde::de::DeserializeOwned;

use crate::bus::Scope;
use crate::exec::{Command, Executor};
use crate::protocol::footprint::{FileChange, Footprint, Gap};

const READ: &str =
    r#"cd -P "$1/latest" && { [ ! -d files ] || printf %s "$PWD/files"; printf '\0'; cat journal; }"#;

#[derive(Default)]
pub struct Journal {
    pub footprint: Footprint,
    /// A folder with the files that the run changed, as they were before, each under its whole path.
    pub before_images: Option<String>,
}

impl Journal {
    pub fn unwatched() -> Self {
        Self {
            footprint: Footprint { gaps: [Gap::NotWatched].into(), ..Footprint::default() },
            before_images: None,
        }
    }

    pub async fn read(target: &Executor, folder: &str, scope: &Scope) -> Result<Self> {
        let output = target.run(Command::script(READ, &[folder]).max_output(64 << 20).quiet(), scope).await?;
        Ok(if output.success() { Self::parse(&output.stdout_text()) } else { Self::unwatched() })
    }

    fn parse(text: &str) -> Self {
        fn named<T: DeserializeOwned>(name: &str) -> Option<T> {
            serde_json::from_value(name.into()).ok()
        }
        let mut fields = text.split('\0');
        let before_images = fields.next().filter(|folder| !folder.is_empty()).map(String::from);
        let mut footprint = Footprint::default();
        while let (Some(kind), Some(what)) = (fields.next(), fields.next()) {
            if what.contains([char::REPLACEMENT_CHARACTER, '\n']) {
                // Such a file cannot be named to the sandbox, and so cannot be hidden there.
                footprint.gaps.insert(Gap::Obscured);
            }
            match (kind, named(kind)) {
                ("reach", _) => footprint.reached.extend(named::<crate::protocol::footprint::Reach>(what)),
                (_, None) => drop(footprint.gaps.insert(named(what).unwrap_or(Gap::Obscured))),
                (_, Some(change)) => match footprint.files.iter_mut().find(|file| file.path == what) {
                    Some(file) => file.change = change,
                    None => footprint.files.push(FileChange { path: what.into(), change }),
                },
            }
        }
        Self { footprint, before_images }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_journal_becomes_a_footprint() {
        let text = "/s/files\0written\0/a\0reach\0network\0created\0/b\0removed\0/a\0gap\0too-large\0";
        let journal = Journal::parse(text);
        assert_eq!(journal.before_images.as_deref(), Some("/s/files"));
        assert_eq!(
            journal.footprint.to_string(),
            "removed /a, created /b, used the network and changed more than could be saved"
        );
        assert!(Journal::parse("\0").footprint.is_harmless());
    }
}
