//! What to build, and which files that takes.

use std::path::Path;

use anyhow::{Context, Result};
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use serde::{Deserialize, Serialize};

pub(super) const MAX_FILES: usize = 500_000;

pub(super) struct Preset {
    pub name: &'static str,
    pub url: &'static str,
    pub include: &'static [&'static str],
    pub exclude: &'static [&'static str],
}

pub(super) const PRESETS: [Preset; 1] = [Preset {
    name: "lvgl",
    url: "https://github.com/lvgl/lvgl",
    include: &["/docs/", "/src/", "/include/", "/examples/"],
    exclude: &["/examples/assets/", "/src/font/"],
}];

/// What to build. The store keeps it, so that a source can be built again by its name.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Recipe {
    /// A preset, a git URL, or a folder or file. `target:` before a path puts it on the target.
    pub source: String,
    /// A branch, tag or commit of a git URL.
    pub revision: Option<String>,
    /// Patterns as in `.gitignore`. With no `include`, everything is included.
    pub include: Vec<String>,
    pub exclude: Vec<String>,
}

impl Recipe {
    pub fn is_preset(&self) -> bool {
        PRESETS.iter().any(|preset| preset.name == self.source)
    }
}

#[derive(Clone)]
pub struct Entry {
    pub path: String,
    pub bytes: u64,
    /// Changes when the file does.
    pub stamp: String,
}

/// Takes paths that are relative to the source's root.
#[derive(Clone)]
pub(super) struct Patterns {
    include: Gitignore,
    exclude: Gitignore,
}

impl Patterns {
    pub fn new(recipe: &Recipe) -> Result<Self> {
        let build = |patterns: &[String]| {
            let mut builder = GitignoreBuilder::new(".");
            for pattern in patterns {
                builder.add_line(None, &rooted(pattern))?;
            }
            builder.build()
        };
        let advice = "a pattern is written as in .gitignore, such as docs/ or *.md";
        Ok(Self {
            include: build(&recipe.include).context(advice)?,
            exclude: build(&recipe.exclude).context(advice)?,
        })
    }

    pub fn wants(&self, path: &Path, is_folder: bool) -> bool {
        let matches =
            |patterns: &Gitignore| patterns.matched_path_or_any_parents(path, is_folder).is_ignore();
        !matches(&self.exclude) && (is_folder || self.include.is_empty() || matches(&self.include))
    }
}

/// `./docs` is how a shell completes what `.gitignore` writes as `/docs`.
pub(super) fn rooted(pattern: &str) -> String {
    pattern.strip_prefix("./").map_or_else(|| pattern.into(), |rest| format!("/{rest}"))
}

pub(super) fn too_many(root: &str) -> anyhow::Error {
    anyhow::anyhow!("{root} has over {MAX_FILES} files, which is the limit. Name a folder inside it.")
}
