//! The distinct frame lines of `perf script`. Each is parsed once.

use rustc_hash::FxHashMap;

use super::addresses::{Site, SiteId};
use super::line::name_text;
use super::script_line::{self, Frame};
use crate::profile::builder::{Builder, push};
use crate::profile::{FunctionId, symbol};
use crate::program::own::is_runtime_library;
use crate::text::file_name;

/// Past this much remembered text, a new line is parsed each time and its address is not kept.
const MAX_CACHE_BYTES: usize = 48 << 20;
const ENTRY_BYTES: usize = 96;

#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub function: FunctionId,
    pub site: SiteId,
}

#[derive(Default)]
pub(super) struct Sites {
    known: FxHashMap<Box<[u8]>, Entry>,
    cache_bytes: usize,
    without_address: FxHashMap<FunctionId, SiteId>,
    pub all: Vec<Site>,
    /// The sample being read, innermost frame first.
    pub stack: Vec<Entry>,
    /// Inlined frames name no library. These wait for the frame that they were inlined into.
    inlined: Vec<Box<[u8]>>,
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
        let function = builder.function(name, library);
        if self.cache_bytes >= MAX_CACHE_BYTES {
            return self.push_function(function);
        }
        self.cache_bytes += line.len() + ENTRY_BYTES;
        let (into_symbol, is_inlined) = (frame.into_symbol, frame.library == Some(b"inlined"));
        let site = Site { function, address: Some(frame.address), into_symbol, is_inlined };
        let entry = Entry { function, site: push(&mut self.all, site) };
        self.known.insert(line.into(), entry);
        self.stack.push(entry);
    }

    pub fn push_function(&mut self, function: FunctionId) {
        let new =
            || push(&mut self.all, Site { function, address: None, into_symbol: None, is_inlined: false });
        let site = *self.without_address.entry(function).or_insert_with(new);
        self.stack.push(Entry { function, site });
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
