//! The source lines and the values that the model has been shown, so that those it made up can be told.

use std::collections::{BTreeMap, HashSet};
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::citations;
use crate::protocol::chat::CitedLine;
use crate::text::file_name;

/// Past this many, it starts afresh.
const MAX_VALUES: usize = 1 << 20;
const MAX_LISTED_PATHS: usize = 4;
/// Behind one of these a compiler quotes a line of a patch, or one that it suggests.
const GUTTERS: [&str; 4] = ["| ", "+ ", "- ", "~ "];

static PLACE: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"([\w+./-]+\.(?:c|h|cc|cpp|cxx|hh|hpp|rs|S)):(\d+)").ok());

#[derive(Default)]
pub(super) struct Shown {
    /// By the file's name without its folder, with the line's code where that was shown.
    lines: BTreeMap<CitedLine, String>,
    numbers: HashSet<u64>,
    /// The paths of each name: without `.` and `..`, and as they were shown.
    paths: BTreeMap<String, BTreeMap<PathBuf, String>>,
}

impl Shown {
    /// Numbered lines belong to the file that was last named, in `text` or else in `context`.
    pub fn learn(&mut self, context: &str, text: &str) {
        if self.numbers.len() + self.lines.len() > MAX_VALUES {
            *self = Self::default();
        }
        self.numbers.extend(numbers(text));
        let mut file = self.last_file(context);
        for row in text.lines() {
            let numbered = row.trim_start_matches(['>', ' ']).split_once([' ', '\t']);
            let numbered = numbered.filter(|(_, code)| !GUTTERS.iter().any(|it| code.starts_with(it)));
            match (numbered.and_then(|(number, code)| Some((number.parse().ok()?, code))), &file) {
                (Some((line, code)), Some(file)) => {
                    self.lines.insert(CitedLine { file: file.clone(), line }, code.trim().into());
                }
                _ => file = self.last_file(row).or(file),
            }
            for place in places(row) {
                self.lines.entry(place).or_default();
            }
        }
    }

    fn last_file(&mut self, text: &str) -> Option<String> {
        let mut last = None;
        for path in citations::paths(text) {
            let name = file_name(path);
            self.paths.entry(name.into()).or_default().insert(without_dots(path), path.into());
            last = Some(name);
        }
        last.map(String::from)
    }

    pub fn code(&self, place: &CitedLine) -> Option<&str> {
        self.lines.get(place).map(String::as_str)
    }

    pub fn lines(&self) -> impl Iterator<Item = (&CitedLine, &str)> {
        self.lines.iter().map(|(place, code)| (place, code.as_str()))
    }

    /// In any base.
    pub fn has_number(&self, number: u64) -> bool {
        self.numbers.contains(&number)
    }

    /// The error lists the files, if several have this name.
    pub fn path<'a>(&'a self, name: &'a str) -> Result<&'a str, String> {
        let Some(known) = self.paths.get(name) else { return Ok(name) };
        let mut files = Vec::new();
        for (path, shown) in known {
            // `src/a.c` is taken for `/work/src/a.c`.
            if !known.keys().any(|other| other != path && other.ends_with(path)) {
                files.push(shown.as_str());
            }
        }
        match files[..] {
            [path] if path.starts_with('/') => Ok(path),
            [] | [_] => Ok(name),
            _ => Err(files[..files.len().min(MAX_LISTED_PATHS)].join(", ")),
        }
    }
}

fn without_dots(path: &str) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in Path::new(path).components().filter(|part| *part != Component::CurDir) {
        if part == Component::ParentDir {
            plain.pop();
        } else {
            plain.push(part);
        }
    }
    plain
}

/// Each `FILE:LINE` in `text`.
pub(super) fn places(text: &str) -> impl Iterator<Item = CitedLine> {
    let found = PLACE.iter().flat_map(move |place| place.captures_iter(text));
    found.filter_map(|found| {
        Some(CitedLine { file: file_name(&found[1]).into(), line: found[2].parse().ok()? })
    })
}

pub(super) fn number(word: &str) -> Option<u64> {
    word.strip_prefix("0x").map_or_else(|| word.parse().ok(), |digits| u64::from_str_radix(digits, 16).ok())
}

fn numbers(text: &str) -> impl Iterator<Item = u64> {
    text.split(|it: char| !it.is_ascii_alphanumeric()).filter_map(number)
}

#[cfg(test)]
mod tests {
    use super::Shown;

    #[test]
    fn what_a_compiler_quotes_or_suggests_is_not_taken_for_source() {
        let mut shown = Shown::default();
        shown.learn("", "Source of /w/a.rs:\n8     + rest\n");
        shown.learn("", "  --> a.rs:8:3\n8 |   remove it\n8 -   remove it\n8 +   move it\n8 ~   it\n");
        assert_eq!(Vec::from_iter(shown.lines().map(|(_, code)| code)), ["+ rest"]);
    }

    #[test]
    fn a_name_gives_a_path_only_while_one_file_has_it() {
        let mut shown = Shown::default();
        shown.learn("", "Source of /w/a/mod.rs:\n1 x\nat mod.rs:1, a/mod.rs:1 and ../a/mod.rs:1");
        assert_eq!(shown.path("mod.rs"), Ok("/w/a/mod.rs"));
        shown.learn("", "b/mod.rs:2 is called by main.rs:3");
        assert_eq!(shown.path("mod.rs").unwrap_err(), "/w/a/mod.rs, b/mod.rs");
    }
}
