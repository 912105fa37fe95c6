//! The compiler's own commands for a program, from its debug info or from `compile_commands.json`.

use serde::Deserialize;

use super::binary::{Binary, Unit};
use super::paths::{self, in_folder, line};

/// gcc adds these by itself.
const IMPLIED_FLAGS: [&str; 4] =
    ["-mtune=generic", "-march=x86-64", "-fasynchronous-unwind-tables", "-mlittle-endian"];
/// The compiler links these unasked.
const IMPLIED_LIBRARIES: [&str; 9] =
    ["libc.", "ld-", "libgcc_s.", "libstdc++.", "libasan.", "libubsan.", "libtsan.", "liblsan.", "libgomp."];

#[derive(Clone, Debug, PartialEq)]
pub struct Compilation {
    /// Never empty.
    steps: Vec<Step>,
    link_flags: Vec<String>,
    pub output: String,
}

#[derive(Clone, Debug, PartialEq)]
struct Step {
    folder: String,
    compiler: String,
    flags: Vec<String>,
    source: String,
}

/// An entry of `compile_commands.json`.
#[derive(Deserialize)]
pub struct Entry {
    directory: String,
    file: String,
    #[serde(default)]
    arguments: Vec<String>,
    #[serde(default)]
    command: String,
}

impl Compilation {
    /// It lacks the preprocessor's flags, and all flags of another compiler than gcc.
    pub fn recovered(binary: &Binary) -> Option<Self> {
        // One command cannot build several crates.
        if binary.units.iter().any(Unit::is_rust) && binary.units.len() > 1 {
            return None;
        }
        let step = |unit: &Unit| Step {
            folder: unit.folder.clone(),
            compiler: compiler_of(unit).into(),
            flags: [recorded_flags(unit), binary.macros.clone()].concat(),
            source: unit.source.clone(),
        };
        Self::of(binary.units.iter().map(step).collect(), binary)
    }

    /// `None` unless the list has every unit. It never has the link.
    pub fn listed(binary: &Binary, entries: &[Entry]) -> Option<Self> {
        let step = |unit: &Unit| {
            let path = unit.path();
            entries.iter().find(|entry| paths::join(&entry.directory, &entry.file) == path)?.step(unit)
        };
        Self::of(binary.units.iter().map(step).collect::<Option<_>>()?, binary)
    }

    fn of(steps: Vec<Step>, binary: &Binary) -> Option<Self> {
        let link_flags = if steps.first()?.compiler == "rustc" { Vec::new() } else { link_flags(binary) };
        (!binary.is_foreign).then(|| Self { steps, link_flags, output: binary.path.clone() })
    }

    pub fn folder(&self) -> &str {
        &self.steps[0].folder
    }

    pub fn compiler(&self) -> &str {
        &self.steps[0].compiler
    }

    pub fn with_flags(&self, flags: &[impl AsRef<str>]) -> Self {
        let mut changed = self.clone();
        for step in &mut changed.steps {
            // One that is there already moves to the end, where it wins. An option that takes a value may be repeated.
            let is_repeated = |old: &str| flags.iter().any(|new| new.as_ref() == old);
            step.flags.retain(|old| !((old.starts_with("-g") || old.starts_with("-f")) && is_repeated(old)));
            step.flags.extend(flags.iter().map(|flag| flag.as_ref().into()));
        }
        changed
    }

    /// A sanitizer's run-time library cannot be linked statically.
    pub fn dynamic(mut self) -> Self {
        self.link_flags.retain(|flag| !flag.starts_with("-static"));
        self
    }

    pub fn command(&self) -> String {
        let first = &self.steps[0];
        let end = format!("-o {} {}", line([&self.output]), line(&self.link_flags));
        let is_alike = |step: &Step| {
            (&step.folder, &step.compiler, &step.flags) == (&first.folder, &first.compiler, &first.flags)
        };
        if self.steps.iter().all(is_alike) {
            let sources = line(self.steps.iter().map(|step| &step.source));
            return in_folder(&first.folder, format!("{} {sources} {end}", first.start()).trim_end());
        }
        let mut parts = vec![r#"objects=$(mktemp -d) && trap 'rm -r "$objects"' EXIT"#.to_string()];
        for (number, step) in self.steps.iter().enumerate() {
            let compile =
                format!(r#"{} -c {} -o "$objects/{number:05}.o""#, step.start(), line([&step.source]));
            parts.push(in_folder(&step.folder, &compile));
        }
        let linker = self.steps.iter().find(|step| step.compiler.contains("++")).unwrap_or(first);
        parts.push(format!(r#"{} "$objects"/*.o {end}"#, linker.start()));
        format!("({})", parts.join(" && ").trim_end())
    }
}

impl Step {
    fn start(&self) -> String {
        line(std::iter::once(&self.compiler).chain(&self.flags))
    }
}

impl Entry {
    fn step(&self, unit: &Unit) -> Option<Step> {
        let words = if self.arguments.is_empty() {
            shell_words::split(&self.command).ok()?
        } else {
            self.arguments.clone()
        };
        let mut words = words.into_iter().skip_while(|word| word.ends_with("ccache"));
        let (compiler, mut flags, mut source) = (words.next()?, Vec::new(), self.file.clone());
        while let Some(word) = words.next() {
            match word.as_str() {
                "-o" | "-MF" | "-MT" | "-MQ" => drop(words.next()),
                "-c" | "-MD" | "-MMD" | "-MP" => {}
                _ if paths::join(&self.directory, &word) == unit.path() => source = word,
                _ => flags.push(word),
            }
        }
        Some(Step { folder: self.directory.clone(), compiler, flags, source })
    }
}

fn compiler_of(unit: &Unit) -> &'static str {
    let is_cpp = ![".c", ".s", ".S"].iter().any(|ending| unit.source.ends_with(ending));
    match (unit.producer.contains("clang"), is_cpp || unit.producer.starts_with("GNU C++")) {
        _ if unit.is_rust() => "rustc",
        (true, true) => "clang++",
        (true, false) => "clang",
        (false, true) => "g++",
        (false, false) => "gcc",
    }
}

/// The flags that the debug info keeps.
pub fn recorded_flags(unit: &Unit) -> Vec<String> {
    let flags =
        unit.producer.split(' ').filter(|word| word.starts_with('-') && !IMPLIED_FLAGS.contains(word));
    let flags: Vec<_> = flags.filter(|_| unit.producer.starts_with("GNU")).map(String::from).collect();
    if flags.is_empty() { vec!["-g".into()] } else { flags }
}

fn link_flags(binary: &Binary) -> Vec<String> {
    let mut flags: Vec<String> = match (binary.libraries.is_empty(), binary.is_position_independent) {
        _ if binary.is_library => vec!["-shared".into()],
        (true, true) => vec!["-static-pie".into()],
        (true, false) => vec!["-static".into()],
        (false, true) => Vec::new(),
        (false, false) => vec!["-no-pie".into()],
    };
    flags.extend((binary.exports_main && !binary.is_library).then(|| "-rdynamic".into()));
    flags.extend(binary.soname.iter().map(|name| format!("-Wl,-soname,{name}")));
    flags.extend(binary.run_path.iter().map(|path| format!("-Wl,-rpath,{path}")));
    for library in &binary.libraries {
        match library.name.as_str() {
            name if IMPLIED_LIBRARIES.iter().any(|start| name.starts_with(start)) => {}
            "libm.so.6" => flags.push("-lm".into()),
            name if name.contains('/') => flags.push(name.into()),
            name => {
                let folder = library.own_path().map_or(paths::parent(&binary.path), paths::parent);
                let is_installed = library.path.is_some() && library.own_path().is_none();
                flags.extend((!is_installed).then(|| format!("-L{folder}")));
                flags.push(format!("-l:{name}"));
            }
        }
    }
    flags
}

#[cfg(test)]
mod tests {
    use super::super::binary::tests::RATE;
    use super::*;

    const LINK: &str = "-o /p/out/rate '-Wl,-rpath,$ORIGIN/../lib' -lm -L/p/lib -l:libown.so";

    #[test]
    fn the_command_is_recovered_from_the_debug_info() {
        let command = Compilation::recovered(&Binary::parse(RATE)).unwrap().command();
        assert_eq!(command, format!("cd /p && gcc -g3 -O1 -DRATE=20 a.c {LINK}"));
    }

    #[test]
    fn a_list_of_commands_gives_the_preprocessors_flags_and_writes_no_object() {
        let list =
            r#"[{"directory": "/p", "file": "a.c", "command": "cc -Iinc '-DN=a b' -MF a.d -c a.c -o a.o"}]"#;
        let entries: Vec<Entry> = serde_json::from_str(list).unwrap();
        let command = Compilation::listed(&Binary::parse(RATE), &entries).unwrap().command();
        assert_eq!(command, format!("cd /p && cc -Iinc '-DN=a b' a.c {LINK}"));
        assert_eq!(Compilation::listed(&Binary::parse(RATE), &[]), None);
    }
}
