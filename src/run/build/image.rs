//! The code and data of an ELF file, to tell whether two builds behave alike.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use regex::bytes::Regex;

use crate::bus::Scope;
use crate::exec::{Command, Executor};

const MAX_BYTES: usize = 512 << 20;
/// Notes and the loader's tables are left out, since they hold the build id and the folder of the build.
const KINDS: [&str; 8] =
    ["PROGBITS", "NOBITS", "INIT_ARRAY", "FINI_ARRAY", "PREINIT_ARRAY", "RELA", "REL", "RELR"];
const IMPORTS: &str = "imports";
const LIST: &str = r#"export LC_ALL=C; readelf -W -S "$1" || exit; printf '\0'
readelf -W -d --dyn-syms "$1" | sed -n 's/.*(NEEDED).*: //p; s/.* UND \([^ ]*\).*/\1/p'"#;

/// What `__DATE__`, `__TIME__` and `date` put into a program.
static TIME: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"(?-u)[A-Z][a-z]{2} [ \d]\d \d{4}|\d\d:\d\d:\d\d|\d{4}-\d\d-\d\d").ok());

#[derive(PartialEq)]
pub struct Image {
    pub sections: BTreeMap<String, Vec<u8>>,
}

/// A line of readelf's table of sections.
struct Section<'a> {
    name: &'a str,
    offset: usize,
    size: usize,
    is_in_file: bool,
    is_code: bool,
}

impl<'a> Section<'a> {
    /// `None` for one that is not loaded.
    fn parse(line: &'a str) -> Option<Self> {
        let fields: Vec<_> = line.split_once(']')?.1.split_whitespace().collect();
        let [name, kind, _, offset, size, _, flags, ..] = fields[..] else { return None };
        let (offset, size) = (usize::from_str_radix(offset, 16).ok()?, usize::from_str_radix(size, 16).ok()?);
        let section = Self { name, offset, size, is_in_file: kind != "NOBITS", is_code: flags.contains('X') };
        (KINDS.contains(&kind) && flags.contains('A')).then_some(section)
    }

    fn content(&self, file: &[u8]) -> Option<Vec<u8>> {
        if !self.is_in_file {
            return Some(self.size.to_le_bytes().into());
        }
        let bytes = file.get(self.offset..self.offset.checked_add(self.size)?)?;
        let mut content = bytes.to_vec();
        for time in TIME.iter().filter(|_| !self.is_code).flat_map(|time| time.find_iter(bytes)) {
            content[time.range()].fill(b'?');
        }
        Some(content)
    }
}

impl Image {
    pub async fn read(target: &Executor, path: &str, scope: &Scope) -> Result<Self> {
        let listed = target.run(Command::script(LIST, &[path]).max_output(MAX_BYTES).quiet(), scope).await?;
        let listed = listed.checked().context("Builds are compared with readelf, of the package binutils")?;
        let listed = listed.stdout_text();
        let (table, imports) = listed.split_once('\0').unwrap_or_default();
        let table: Vec<_> = table.lines().filter_map(Section::parse).collect();
        let end = table.iter().filter(|it| it.is_in_file).map(|it| it.offset.saturating_add(it.size)).max();
        let end =
            end.with_context(|| format!("{path} has no table of sections, so builds cannot be compared."))?;
        ensure!(end <= MAX_BYTES, "The code and data of {path} are over the limit of 512 MiB.");
        let read = Command::program(["head", "-c", &end.to_string(), path]).max_output(end).quiet();
        let file = target.run(read, scope).await?.checked()?.stdout;
        let mut sections = BTreeMap::from([(IMPORTS.to_string(), Vec::from(imports))]);
        for section in table {
            let content = section.content(&file).with_context(|| format!("{path} is cut short."))?;
            sections.entry(section.name.into()).or_default().extend(content);
        }
        Ok(Self { sections })
    }

    pub fn size(&self) -> usize {
        self.sections.values().map(Vec::len).sum()
    }

    /// Zero only for equal images. Code that has merely moved counts little.
    pub fn distance(&self, other: &Self) -> usize {
        if self == other {
            return 0;
        }
        let mut surplus: HashMap<&[u8], isize> = HashMap::new();
        for (image, sign) in [(self, 1), (other, -1)] {
            let pieces = image.sections.values().flat_map(|bytes| bytes.windows(3));
            pieces.for_each(|piece| *surplus.entry(piece).or_default() += sign);
        }
        1 + surplus.values().map(|count| count.unsigned_abs()).sum::<usize>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_time_of_the_build_is_ignored() {
        let content = |text: &str| {
            let line = format!(
                "  [16] .rodata  PROGBITS  0000000000002000 000000 {:06x} 00   A  0   0  4",
                text.len()
            );
            Section::parse(&line).unwrap().content(text.as_bytes())
        };
        assert_eq!(content("v1 Jan  2 2026 10:00:01"), content("v1 Feb 12 2027 23:59:59"));
        assert_ne!(content("v1 Jan  2 2026 10:00:01"), content("v2 Jan  2 2026 10:00:01"));
        assert!(
            Section::parse("  [30] .debug_info PROGBITS 0000000000000000 003087 0000d4 00  0 0  1").is_none()
        );
    }
}
