//! Finds a theme or a keymap, and the files that it inherits from.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use serde::Deserialize;
use toml::Spanned;

use crate::config::toml_file::TomlFile;
use crate::text::did_you_mean;

const MAX_ANCESTORS: usize = 16;

/// The themes, or the keymaps.
pub struct Shelf {
    /// The setting that picks one.
    pub kind: &'static str,
    pub user_folder: PathBuf,
    /// Names and texts. The first is the base of a file that names none.
    pub built_in: &'static [(&'static str, &'static str)],
}

#[derive(PartialEq)]
enum Source {
    BuiltIn(usize),
    File(PathBuf),
}

#[derive(Deserialize)]
struct Heir {
    inherits: Option<Spanned<String>>,
}

impl Shelf {
    pub fn names(&self) -> Vec<String> {
        let mut names: Vec<String> = self.built_in.iter().map(|(name, _)| (*name).into()).collect();
        let paths = std::fs::read_dir(&self.user_folder).into_iter().flatten().flatten().map(|e| e.path());
        let mut own: Vec<_> = paths
            .filter_map(|path| Some(path.file_name()?.to_str()?.strip_suffix(".toml")?.to_owned()))
            .filter(|name| !names.contains(name))
            .collect();
        own.sort();
        names.append(&mut own);
        names
    }

    /// The files to merge, base first. `config` is the file that may have asked for `name`.
    pub fn chain(&self, name: &str, config: Option<&Path>) -> Result<Vec<TomlFile>> {
        let mut seen = Vec::new();
        let mut files = Vec::new();
        let mut source = self.find(name, None, &seen).map_err(|cause| self.blame(config, name, cause))?;
        loop {
            let file = match &source {
                Source::BuiltIn(at) => {
                    let (name, text) = self.built_in[*at];
                    TomlFile::new(format!("{}s/{name}.toml", self.kind), text.as_bytes())
                }
                Source::File(path) => TomlFile::load(path, File::open(path))?,
            };
            let inherits = file.parse::<Heir>()?.inherits;
            let path = if let Source::File(path) = &source { Some(path.clone()) } else { None };
            seen.push(source);
            let parent = match (inherits, &path) {
                (Some(name), _) if files.len() == MAX_ANCESTORS => {
                    let cause = format!("more than {MAX_ANCESTORS} files inherit from one another");
                    return Err(file.mistake(name.span().start, cause).into());
                }
                (Some(name), _) => Some(
                    self.find(name.get_ref(), path.as_deref().and_then(Path::parent), &seen)
                        .map_err(|cause| file.mistake(name.span().start, cause))?,
                ),
                (None, Some(path)) => {
                    let namesake = path.file_stem().and_then(|stem| self.built_in_named(stem.to_str()?));
                    Some(Source::BuiltIn(namesake.unwrap_or(0)))
                }
                (None, None) => None,
            };
            files.insert(0, file);
            match parent {
                Some(parent) => source = parent,
                None => return Ok(files),
            }
        }
    }

    fn built_in_named(&self, name: &str) -> Option<usize> {
        self.built_in.iter().position(|(known, _)| *known == name)
    }

    /// The user's file hides the built-in one of its name, except from itself.
    fn find(&self, name: &str, beside: Option<&Path>, seen: &[Source]) -> Result<Source, String> {
        let is_path = name.contains('/') || name.ends_with(".toml");
        let path = match is_path {
            true => beside.unwrap_or(Path::new("")).join(name),
            false => self.user_folder.join(format!("{name}.toml")),
        };
        let own = path.is_file().then(|| Source::File(path.clone()));
        let mut found = own.into_iter().chain(self.built_in_named(name).map(Source::BuiltIn)).peekable();
        if found.peek().is_some() {
            let circle = || format!("`{name}` inherits from itself. Name another {}", self.kind);
            return found.find(|source| !seen.contains(source)).ok_or_else(circle);
        }
        if is_path {
            return Err(format!("there is no {} file {}. Check the path", self.kind, path.display()));
        }
        let names = self.names();
        let nearest = did_you_mean(name, names.iter().map(String::as_str));
        Err(format!("there is no {} `{name}`.{nearest} The choices are: {}", self.kind, names.join(", ")))
    }

    /// Points at the config file when the name came from there, and not from a flag.
    fn blame(&self, config: Option<&Path>, name: &str, cause: String) -> anyhow::Error {
        #[derive(Deserialize)]
        struct Config {
            ui: BTreeMap<Spanned<String>, toml::Value>,
        }
        let located = || {
            let path = config?;
            let file = TomlFile::load(path, File::open(path)).ok()?;
            let Config { ui } = file.parse().ok()?;
            let (key, _) =
                ui.iter().find(|(key, value)| key.get_ref() == self.kind && value.as_str() == Some(name))?;
            Some(file.mistake(key.span().start, &cause))
        };
        located().map_or_else(|| anyhow!("{cause}"), Into::into)
    }
}
