//! A role is a prompt file: settings between `+++` lines, then the text that joins the system prompt.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use super::toolbox;
use crate::config::Dirs;
use crate::config::toml_file::TomlFile;
use crate::text;
use crate::tools::Catalog;

const MAX_BYTES: u64 = 64 << 10;
const FENCE: &str = "+++";

macro_rules! built_in {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("../../assets/prompts/roles/", $name, ".md")))),*]
    };
}
const BUILT_IN: [(&str, &str); 6] =
    built_in!("triage", "hypothesis", "reverse-engineering", "portability", "injection", "verification");

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Role {
    pub(super) about: String,
    /// Offered in place of the usual ones.
    pub(super) tools: Vec<String>,
    /// The model may answer only once one of these calls has succeeded.
    pub(super) until: Vec<String>,
    /// The turn ends with a structured conclusion.
    pub(super) concludes: bool,
    /// The model gets the claims so far, and neither the conversation nor any report.
    pub(super) fresh: bool,
    #[serde(skip)]
    pub(super) prompt: String,
}

impl Role {
    /// The name of no role.
    pub const DEFAULT: &str = "default";

    /// `name` is a file, one of the user's roles, or a built-in one, which a unique start names too.
    pub fn find(name: &str, dirs: &Dirs, catalog: &Catalog) -> Result<Self> {
        if name.contains('/') || name.ends_with(".md") {
            return Self::read(Path::new(name), catalog);
        }
        let known = Self::names(dirs);
        let typed = name.trim().to_lowercase().replace(['_', ' '], "-");
        let started: Vec<_> = known.iter().filter(|it| it.starts_with(&typed)).collect();
        let found = match (known.iter().find(|it| **it == name || **it == typed), &started[..]) {
            (Some(found), _) | (None, &[found]) => found,
            _ => {
                let hint = text::did_you_mean(name, known.iter().map(String::as_str));
                bail!("There is no role `{name}`.{hint} The roles are: {}.", known.join(", "));
            }
        };
        let own = folder(dirs).join(format!("{found}.md"));
        match BUILT_IN.iter().find(|(name, _)| name == found) {
            _ if own.exists() => Self::read(&own, catalog),
            Some((name, text)) => Self::parse(name, text, catalog),
            None => Ok(Self { about: "Answer any question".into(), ..Self::default() }),
        }
    }

    pub(super) fn names(dirs: &Dirs) -> Vec<String> {
        let files = std::fs::read_dir(folder(dirs)).into_iter().flatten().flatten();
        let own = files.filter_map(|file| Some(file.file_name().to_str()?.strip_suffix(".md")?.to_owned()));
        let mut names: Vec<_> = own.filter(|name| !name.starts_with('.')).collect();
        names.extend(BUILT_IN.iter().map(|(name, _)| *name).chain([Self::DEFAULT]).map(String::from));
        names.sort();
        names.dedup();
        names
    }

    fn read(path: &Path, catalog: &Catalog) -> Result<Self> {
        let (name, mut bytes) = (path.display().to_string(), Vec::new());
        std::fs::File::open(path)
            .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
            .with_context(|| format!("cannot read the role {name}"))?;
        ensure!(bytes.len() as u64 <= MAX_BYTES, "The role {name} is over the limit of 64 KiB.");
        Self::parse(&name, &text::decode(&bytes), catalog)
    }

    fn parse(name: &str, text: &str, catalog: &Catalog) -> Result<Self> {
        let lines: Vec<_> = text.lines().collect();
        let first = lines.iter().position(|line| !line.trim().is_empty()).unwrap_or(0);
        let is_fence = |at: &usize| lines.get(*at).is_some_and(|line| line.trim() == FENCE);
        let (settings, prompt) = if is_fence(&first) {
            let end = (first + 1..lines.len()).find(is_fence);
            let end = end.with_context(|| {
                format!("{name}:{}: this {FENCE} needs a second one, after the settings", first + 1)
            })?;
            // The blank lines keep the numbers in an error those of the file.
            ("\n".repeat(first + 1) + &lines[first + 1..end].join("\n"), lines[end + 1..].join("\n"))
        } else {
            let is_yaml = lines.get(first).is_some_and(|line| line.trim() == "---");
            ensure!(!is_yaml, "{name}:{}: a role's settings are TOML, between two {FENCE} lines", first + 1);
            (String::new(), text.into())
        };
        let role = Self { prompt: prompt.trim().into(), ..TomlFile::new(name, settings.as_bytes()).parse()? };
        ensure!(!settings.trim().is_empty() || !role.prompt.is_empty(), "The role {name} is empty.");
        for tool in role.tools.iter().chain(&role.until).filter(|tool| !toolbox::is_tool(catalog, tool)) {
            catalog.spec(tool).with_context(|| format!("in the role {name}"))?;
        }
        Ok(role)
    }
}

fn folder(dirs: &Dirs) -> PathBuf {
    dirs.config.join("roles")
}
