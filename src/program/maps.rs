//! A process's address space, as gdb lists it.

use crate::text::file_name;
use crate::text::hex;

#[derive(Clone, Debug, PartialEq)]
pub struct Mapping {
    pub start: u64,
    pub end: u64,
    /// Such as `r-xp`. Empty where gdb does not tell: before gdb 12, and for some parts of a core.
    pub permissions: String,
    /// A path, a name such as `[heap]`, or nothing.
    pub name: String,
}

impl Mapping {
    pub fn allows(&self, permission: char) -> bool {
        self.permissions.is_empty() || self.permissions.contains(permission)
    }

    pub fn is_file(&self) -> bool {
        self.name.starts_with('/')
    }

    pub fn label(&self) -> &str {
        if self.name.is_empty() { "anonymous memory" } else { file_name(&self.name) }
    }
}

/// Where an address lies.
#[derive(Clone, Debug, PartialEq)]
pub enum Region {
    In(Mapping),
    PastEndOf(Mapping),
    Unmapped,
    Unknown,
}

impl std::fmt::Display for Region {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::In(mapping) => {
                f.write_str(format!("in {} {}", mapping.label(), mapping.permissions).trim_end())
            }
            Self::PastEndOf(mapping) => write!(f, "just past the end of {}", mapping.label()),
            Self::Unmapped => f.write_str("not mapped"),
            Self::Unknown => f.write_str("mapping unknown"),
        }
    }
}

/// Empty for a target that has no such list, as a bare board has none.
#[derive(Clone, Debug, Default)]
pub struct Maps(pub Vec<Mapping>);

impl Maps {
    /// Reads `info proc mappings`.
    pub fn parse(text: &str) -> Self {
        let mapping = |line: &str| {
            let mut rest = line.trim();
            let mut number = || {
                let (word, after) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
                rest = after.trim_start();
                hex(word.strip_prefix("0x")?)
            };
            let (start, end, _size, _offset) = (number()?, number()?, number()?, number()?);
            let permissions = rest.get(..4).filter(|word| word.chars().all(|c| "rwxps-".contains(c)));
            let permissions = permissions.unwrap_or_default();
            Some(Mapping {
                start,
                end,
                permissions: permissions.into(),
                name: rest[permissions.len()..].trim().into(),
            })
        };
        Self(text.lines().filter_map(mapping).collect())
    }

    /// Adds the segments in `maintenance info sections`, since a core's own list names only files.
    pub fn add_core_segments(&mut self, text: &str) {
        for line in text.lines().filter(|line| line.contains(": load")) {
            let range = line.split_whitespace().find_map(|word| word.split_once("->"));
            let Some((Some(start), Some(end))) = range.map(|(start, end)| (hex(start), hex(end))) else {
                continue;
            };
            let write = if line.contains("READONLY") { '-' } else { 'w' };
            let permissions = format!("r{write}{}p", if line.contains(" CODE") { 'x' } else { '-' });
            match self.0.iter_mut().find(|known| (known.start..known.end).contains(&start)) {
                Some(known) => known.permissions = permissions,
                None => self.0.push(Mapping { start, end, permissions, name: String::new() }),
            }
        }
        self.0.sort_by_key(|mapping| mapping.start);
    }

    pub fn find(&self, address: u64) -> Option<&Mapping> {
        self.0.iter().find(|mapping| (mapping.start..mapping.end).contains(&address))
    }

    pub fn allows(&self, address: u64, permission: char) -> bool {
        self.find(address).is_some_and(|mapping| mapping.allows(permission))
    }

    pub fn is_code(&self, address: u64) -> bool {
        self.0.is_empty() || self.allows(address, 'x')
    }

    /// The writable mapping whose end a loop has just walked past, if that is how it got to `address`.
    pub fn overrun(&self, address: u64) -> Option<&Mapping> {
        // A vector instruction, or a step of one element, may land a little past the end.
        const STRIDE: u64 = 256;
        let is_past = |mapping: &&Mapping| address.checked_sub(mapping.end).is_some_and(|past| past < STRIDE);
        self.0
            .iter()
            .filter(|mapping| mapping.allows('w'))
            .find(is_past)
            .filter(|_| !self.allows(address, 'w'))
    }

    /// `module+0xoffset`, which `addr2line` takes.
    pub fn offset(&self, address: u64) -> Option<String> {
        let mapping = self.find(address).filter(|mapping| mapping.is_file())?;
        let base = self.0.iter().find(|first| first.name == mapping.name)?.start;
        Some(format!("{}+{:#x}", mapping.label(), address.checked_sub(base)?))
    }

    /// Where the byte of a file that is mapped at `address` lies in `other`.
    pub fn relocate(&self, address: u64, other: &Self) -> Option<u64> {
        let name = &self.find(address).filter(|mapping| mapping.is_file())?.name;
        let base = |maps: &Self| maps.0.iter().find(|first| first.name == *name).map(|first| first.start);
        Some(address.checked_sub(base(self)?)? + base(other)?)
    }

    pub fn region(&self, address: u64) -> Region {
        match (self.find(address), self.overrun(address)) {
            (_, Some(before)) => Region::PastEndOf(before.clone()),
            (Some(mapping), _) => Region::In(mapping.clone()),
            (None, _) if self.0.is_empty() => Region::Unknown,
            (None, _) => Region::Unmapped,
        }
    }

    pub fn has_library(&self, prefix: &str) -> bool {
        self.0.iter().any(|mapping| mapping.label().starts_with(prefix))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIVE: &str = "process 7
          Start Addr           End Addr       Size     Offset  Perms  objfile
      0x1000     0x2000     0x1000        0x0  r--p   /opt/my app/run
      0x2000     0x3000     0x1000     0x1000  r-xp   /opt/my app/run
      0x5000     0x7000     0x2000        0x0  rw-p   [heap]
      0x9000     0xa000     0x1000        0x0  rw-p   ";

    #[test]
    fn addresses_are_placed() {
        let maps = Maps::parse(LIVE);
        assert_eq!(maps.offset(0x2010).unwrap(), "run+0x1010");
        assert_eq!(maps.region(0x1800).to_string(), "in run r--p");
        assert_eq!(maps.region(0x7000).to_string(), "just past the end of [heap]");
        assert_eq!(maps.region(0x8000).to_string(), "not mapped");
        assert!(maps.is_code(0x2000) && !maps.is_code(0x9000));
    }

    #[test]
    fn a_core_joins_files_and_segments() {
        let mut maps = Maps::parse("0x2000 0x3000 0x1000 0x0 /bin/app");
        maps.add_core_segments(
            " [3]  0x2000->0x3000 at 0x100: load1 ALLOC READONLY CODE\n [4]  0x5000->0x6000 at 0x200: load2 ALLOC LOAD",
        );
        assert_eq!(maps.region(0x2000).to_string(), "in app r-xp");
        assert_eq!(maps.region(0x5000).to_string(), "in anonymous memory rw-p");
    }
}
