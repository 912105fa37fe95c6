//! A manifest grants writes ahead of time.

use std::ops::Range;

use serde::Deserialize;

use crate::protocol::memory_place;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    #[serde(default, rename = "grant")]
    pub grants: Vec<Grant>,
}

/// Each limit that is present must hold.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Grant {
    /// A tool's name, in which `*` stands for anything.
    pub tool: toml::Spanned<String>,
    pub purpose: String,
    /// How many writes it covers.
    pub budget: Option<u32>,
    pub paths: Option<Vec<PathPattern>>,
    pub commands: Option<Vec<String>>,
    pub addresses: Option<Vec<AddressRange>>,
}

/// An absolute path or glob. It covers what it matches and everything below.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct PathPattern(glob::Pattern);

impl TryFrom<String> for PathPattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let path =
            normalise(&text).ok_or_else(|| format!("`{text}` must be an absolute path without `..`"))?;
        glob::Pattern::new(&path)
            .map(Self)
            .map_err(|error| format!("`{text}` is no valid glob: {}", error.msg))
    }
}

impl PathPattern {
    pub fn covers(&self, path: &str) -> bool {
        let options = glob::MatchOptions { require_literal_separator: true, ..glob::MatchOptions::new() };
        let Some(path) = normalise(path) else { return false };
        std::path::Path::new(&path).ancestors().any(|folder| self.0.matches_path_with(folder, options))
    }
}

/// `None` for a path whose meaning depends on the working folder, or through `..` on links.
fn normalise(path: &str) -> Option<String> {
    let parts: Vec<&str> =
        path.strip_prefix('/')?.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    (!parts.contains(&"..")).then(|| format!("/{}", parts.join("/")))
}

/// `START..END` or `START+LENGTH`.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct AddressRange(Range<u64>);

impl TryFrom<String> for AddressRange {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let number = |text: &str| memory_place::number(text).ok();
        let by_end = || text.split_once("..").and_then(|(start, end)| Some(number(start)?..number(end)?));
        let by_length = |(start, length)| Some(number(start)?..number(start)?.checked_add(number(length)?)?);
        let range = by_end().or_else(|| text.split_once('+').and_then(by_length));
        let range = range.filter(|range| !range.is_empty()).map(Self);
        range.ok_or_else(|| format!("`{text}` is no address range. Write 0x1000..0x2000, or 0x1000+256"))
    }
}

impl AddressRange {
    pub fn covers(&self, range: &Range<u64>) -> bool {
        self.0.start <= range.start && range.end <= self.0.end
    }
}

/// In `pattern`, `*` stands for any text that cannot start another command or redirect this one.
pub fn wildcard_covers(pattern: &str, text: &str) -> bool {
    let pieces: Vec<String> = pattern.trim().split('*').map(regex::escape).collect();
    let pattern = format!("^{}$", pieces.join(r"[^;&|<>()$`\\\n]*"));
    regex::Regex::new(&pattern).is_ok_and(|pattern| pattern.is_match(text.trim()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_grant_covers_what_is_below_it_and_no_way_out() {
        let pattern = PathPattern::try_from("/srv/app*/".to_owned()).unwrap();
        for path in ["/srv/app", "/srv/app2/a/b", "//srv/./app/x"] {
            assert!(pattern.covers(path), "{path}");
        }
        for path in ["/srv/app/../db", "/srv", "srv/app", "/srv/other/app"] {
            assert!(!pattern.covers(path), "{path}");
        }
    }

    #[test]
    fn a_wildcard_does_not_reach_into_a_second_command() {
        assert!(wildcard_covers("make *", "make -j2 all"));
        for command in ["make x; rm y", "make $(rm y)", "make x\nrm y", "make >y", "remake x"] {
            assert!(!wildcard_covers("make *", command), "{command}");
        }
    }

    #[test]
    fn an_address_grant_must_hold_the_whole_write() {
        for text in ["0x1000..0x1_100", "4096 + 0x100"] {
            let range = AddressRange::try_from(text.to_owned()).unwrap();
            assert!(range.covers(&(0x10fc..0x1100)) && !range.covers(&(0x10fe..0x1102)), "{text}");
        }
        assert!(AddressRange::try_from("0x20..0x10".to_owned()).is_err());
    }
}
