//! The distinct frame lines of `perf script`. Each is parsed once, and keeps a tally for its source line.

use rustc_hash::FxHashMap;

use super::line::name_text;
use super::script_line::{self, Frame};
use crate::profile::builder::{Builder, push};
use crate::profile::{FunctionId, Heat, symbol};
use crate::program::own::is_runtime_library;
use crate::text::file_name;

/// Past this much remembered text, a new line is parsed each time and has no tally.
const MAX_CACHE_BYTES: usize = 48 << 20;
const ENTRY_BYTES: usize = 96;

/// One address in one function.
#[derive(Debug)]
pub struct Site {
    pub function: FunctionId,
    /// An offset in the file or an address in the process, depending on perf's version and options.
    pub address: u64,
    pub heat: Heat,
    is_runtime: bool,
    /// The sample that last counted, so that recursion counts once.
    last_sample: u64,
}

/// A part of a file in a process's memory.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Mapping {
    pub path: String,
    pub start: u64,
    pub length: u64,
    pub offset: u64,
}

#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub function: FunctionId,
    site: Option<u32>,
}

#[derive(Default)]
pub(super) struct Sites {
    known: FxHashMap<Box<[u8]>, Entry>,
    cache_bytes: usize,
    pub all: Vec<Site>,
    /// The sample being read, innermost frame first.
    pub stack: Vec<Entry>,
    /// Inlined frames name no library. These wait for the frame that they were inlined into.
    inlined: Vec<Box<[u8]>>,
    samples: u64,
}

impl Sites {
    /// Adds the next frame outwards, if the line is one.
    pub fn push(&mut self, line: &[u8], builder: &mut Builder) -> bool {
        if self.inlined.is_empty()
            && let Some(&entry) = self.known.get(line)
        {
            self.stack.push(entry);
            return true;
        }
        let Some(frame) = script_line::frame(line) else { return false };
        if frame.library == Some(b"inlined") {
            self.inlined.push(line.into());
        } else {
            self.place_inlined(Some(&frame), builder);
            self.enter(line, &frame, frame.library.unwrap_or_default(), builder);
        }
        true
    }

    pub fn depth(&self) -> usize {
        self.stack.len() + self.inlined.len()
    }

    pub fn place_inlined(&mut self, outer: Option<&Frame>, builder: &mut Builder) {
        for line in std::mem::take(&mut self.inlined) {
            if let Some(frame) = script_line::frame(&line) {
                let host = outer.filter(|outer| outer.address == frame.address);
                self.enter(&line, &frame, host.and_then(|host| host.library).unwrap_or_default(), builder);
            }
        }
    }

    fn enter(&mut self, line: &[u8], frame: &Frame, library: &[u8], builder: &mut Builder) {
        if let Some(&entry) = self.known.get(line) {
            return self.stack.push(entry);
        }
        let library = if library == b"[unknown]" { String::new() } else { name_text(library) };
        let name = match frame.symbol {
            b"" | b"[unknown]" if library.is_empty() => "[unknown]".into(),
            b"" | b"[unknown]" => format!("[{}]", file_name(&library)),
            symbol => symbol::demangle(name_text(symbol)),
        };
        let is_runtime = is_runtime(&library) || name.ends_with("@plt");
        let mut entry = Entry { function: builder.function(name, library), site: None };
        if self.cache_bytes < MAX_CACHE_BYTES {
            self.cache_bytes += line.len() + ENTRY_BYTES;
            let (function, address) = (entry.function, frame.address);
            let site = Site { function, address, heat: Heat::default(), is_runtime, last_sample: 0 };
            entry.site = Some(push(&mut self.all, site));
            self.known.insert(line.into(), entry);
        }
        self.stack.push(entry);
    }

    /// Counts the sample in `stack` at each of its sites.
    pub fn tally(&mut self, weight: u64) {
        self.samples += 1;
        let mut only_runtime_below = true;
        for (depth, entry) in self.stack.iter().enumerate() {
            let Some(site) = entry.site.map(|site| &mut self.all[site as usize]) else { continue };
            let add = |sum: &mut u64| *sum = sum.saturating_add(weight);
            if std::mem::replace(&mut site.last_sample, self.samples) != self.samples {
                add(&mut site.heat.total);
            }
            if depth == 0 {
                add(&mut site.heat.own);
            } else if only_runtime_below && !site.is_runtime {
                add(&mut site.heat.in_runtime);
            }
            only_runtime_below &= site.is_runtime;
        }
    }

    pub fn clear(&mut self) {
        self.stack.clear();
        self.inlined.clear();
    }
}

/// Whether this is the kernel, a C or C++ runtime, or no file at all.
pub fn is_runtime(library: &str) -> bool {
    !library.starts_with('/')
        || library.starts_with("//")
        || file_name(library).split('.').skip(1).any(|ending| ending == "ko")
        || is_runtime_library(library)
        || file_name(library).starts_with("vmlinux")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_file_s_own_name_makes_it_a_runtime() {
        for library in ["/lib/modules/6.1/xfs.ko.xz", "/lib/libc.so.6", "/usr/lib/libasan.so.8", "[vdso]"] {
            assert!(is_runtime(library), "{library}");
        }
        for program in ["/home/j.kowalski/app", "/opt/libc.so.d/app", "/usr/lib/libcurl.so.4", "/opt/ld-tool"]
        {
            assert!(!is_runtime(program), "{program}");
        }
    }
}
