//! What an ELF file tells of its own build.

use anyhow::Result;

use super::paths;
use crate::bus::Scope;
use crate::exec::{Command, Executor};

const MAX_OUTPUT_BYTES: usize = 64 << 20;
/// The compiler defines these by itself, as it does those that start with two underscores.
const BUILT_IN_MACROS: [&str; 8] =
    ["linux", "unix", "i386", "_LP64", "_ILP32", "_STDC_PREDEF_H", "_GNU_SOURCE", "_REENTRANT"];

#[derive(Debug, Default)]
pub struct Binary {
    pub path: String,
    /// In the order of the link, without those of the system and the toolchain.
    pub units: Vec<Unit>,
    pub libraries: Vec<Library>,
    /// The `-D` flags, which only a build with `-g3` keeps.
    pub macros: Vec<String>,
    pub run_path: Option<String>,
    pub soname: Option<String>,
    pub is_position_independent: bool,
    pub is_library: bool,
    pub exports_main: bool,
    pub has_sanitizer: bool,
    /// It is for another CPU than the target's, so the target's compiler did not make it.
    pub is_foreign: bool,
}

/// One run of the compiler.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Unit {
    /// As the compiler was given it.
    pub source: String,
    pub folder: String,
    /// The compiler's name and version. gcc adds its flags, but not those of the preprocessor.
    pub producer: String,
}

#[derive(Debug, PartialEq)]
pub struct Library {
    pub name: String,
    pub path: Option<String>,
}

impl Unit {
    pub fn path(&self) -> String {
        paths::join(&self.folder, &self.source)
    }

    pub fn is_rust(&self) -> bool {
        self.producer.contains("rustc")
    }
}

impl Library {
    pub fn own_path(&self) -> Option<&str> {
        self.path.as_deref().filter(|path| !paths::is_installed(path))
    }
}

impl Binary {
    pub async fn read(target: &Executor, file: &str, scope: &Scope) -> Result<Self> {
        let read = Command::script(include_str!("read_binary.sh"), &[file]).max_output(MAX_OUTPUT_BYTES);
        Ok(Self::parse(&target.run(read.quiet(), scope).await?.checked()?.stdout_text()))
    }

    pub(super) fn parse(text: &str) -> Self {
        let mut lines = text.lines();
        let mut binary = Self { path: lines.next().unwrap_or_default().into(), ..Self::default() };
        let (mut machine, mut is_executable) = ("", false);
        for line in lines {
            let (key, value) = line.split_once(':').map_or((line, ""), |(key, value)| (key, value.trim()));
            let bracketed = || value.trim_matches(['[', ']']).to_string();
            match key.trim() {
                "Type" => binary.is_position_independent = value.starts_with("DYN"),
                "Machine" => machine = value,
                // A compiler for x86-64 makes 32-bit programs too.
                "Host" => {
                    binary.is_foreign =
                        machine != value && !(machine.ends_with("80386") && value.ends_with("X86-64"))
                }
                "Symbol" if value == "main" => binary.exports_main = true,
                "Symbol" => binary.has_sanitizer = true,
                "Macro" => binary.add_macro(value),
                "Found" => binary.locate(value),
                key if key.contains("(NEEDED)") => {
                    binary.libraries.push(Library { name: bracketed(), path: None })
                }
                key if key.contains("PATH)") => binary.run_path = Some(bracketed()),
                key if key.contains("(SONAME)") => binary.soname = Some(bracketed()),
                key if key.contains("(FLAGS_1)") => is_executable |= value.contains("PIE"),
                key if key.ends_with("interpreter") => is_executable = true,
                _ if line.contains("(DW_TAG_") => binary.units.push(Unit::default()),
                key => binary.units.last_mut().into_iter().for_each(|unit| unit.set(key, value)),
            }
        }
        binary.is_library = binary.is_position_independent && !is_executable;
        binary.has_sanitizer |= binary
            .libraries
            .iter()
            .any(|it| ["libasan", "libtsan"].iter().any(|name| it.name.starts_with(name)));
        binary.tidy_units();
        binary
    }

    fn add_macro(&mut self, definition: &str) {
        let (name, value) = definition.split_once(' ').unwrap_or((definition, ""));
        let flag = format!("-D{name}={value}");
        if !BUILT_IN_MACROS.contains(&name) && !self.macros.contains(&flag) {
            self.macros.push(flag);
        }
    }

    fn locate(&mut self, line: &str) {
        let Some((name, path)) = line.split_once(" => ") else { return };
        if let Some(library) = self.libraries.iter_mut().find(|library| library.name == name) {
            library.path = Some(paths::join("/", path));
        }
    }

    fn tidy_units(&mut self) {
        let mut seen = std::collections::HashSet::new();
        let beside = paths::parent(&self.path);
        self.units.retain_mut(|unit| {
            // rustc appends the name of its code generation unit.
            unit.source.truncate(unit.source.find("/@/").unwrap_or(unit.source.len()));
            // -ffile-prefix-map leaves a relative folder.
            unit.folder = paths::join(beside, &unit.folder);
            !unit.source.is_empty() && !paths::is_installed(&unit.path()) && seen.insert(unit.path())
        });
    }
}

impl Unit {
    fn set(&mut self, attribute: &str, value: &str) {
        // readelf says where it found a text that is not in line: `(indirect string, offset: 0x2d): main.c`.
        let value =
            value.strip_prefix('(').and_then(|rest| rest.split_once("): ")).map_or(value, |(_, text)| text);
        match attribute.rsplit(' ').next() {
            Some("DW_AT_name") => self.source = value.into(),
            Some("DW_AT_comp_dir") => self.folder = value.into(),
            Some("DW_AT_producer") => self.producer = value.into(),
            _ => {}
        }
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub const RATE: &str = "/p/out/rate
  Type:                              DYN (Position-Independent Executable file)
  Machine:                           Advanced Micro Devices X86-64
      [Requesting program interpreter: /lib64/ld-linux-x86-64.so.2]
 0x0000000000000001 (NEEDED)             Shared library: [libm.so.6]
 0x0000000000000001 (NEEDED)             Shared library: [libown.so]
 0x0000000000000001 (NEEDED)             Shared library: [libc.so.6]
 0x000000000000001d (RUNPATH)            Library runpath: [$ORIGIN/../lib]
 <0><c>: Abbrev Number: 5 (DW_TAG_compile_unit)
    <d>   DW_AT_producer    : (indirect string, offset: 0x2657): GNU C17 12.2.0 -mtune=generic -march=x86-64 -g3 -O1
    <12>   DW_AT_name        : a.c
    <16>   DW_AT_comp_dir    : (indirect line string, offset: 0): /p
 <0><9c>: Abbrev Number: 5 (DW_TAG_compile_unit)
    <9d>   DW_AT_producer    : (indirect string, offset: 0x0): clang LLVM (rustc version 1.95.0)
    <a2>   DW_AT_name        : (indirect string, offset: 0x4): library/std/src/lib.rs/@/std.0-cgu.0
    <a6>   DW_AT_comp_dir    : (indirect string, offset: 0x8): /rustc/59807616e
Host:                           Advanced Micro Devices X86-64
Macro: linux 1
Macro: RATE 20
Found: libm.so.6 => /lib/x86_64-linux-gnu/libm.so.6
Found: libown.so => /p/out/../lib/libown.so
";

    #[test]
    fn the_projects_own_units_libraries_and_macros_are_read() {
        let binary = Binary::parse(RATE);
        assert_eq!(binary.units.iter().map(Unit::path).collect::<Vec<_>>(), ["/p/a.c"]);
        assert_eq!(
            binary.libraries.iter().filter_map(Library::own_path).collect::<Vec<_>>(),
            ["/p/lib/libown.so"]
        );
        assert_eq!(binary.macros, ["-DRATE=20"]);
        assert!(!binary.is_foreign && !binary.is_library);
        assert!(Binary::parse("/fw.elf\n  Machine: RISC-V\nHost: AArch64").is_foreign);
    }
}
