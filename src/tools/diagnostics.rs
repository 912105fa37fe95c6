//! Finds the diagnostics of gcc, clang, the linker, make and CMake in a build's output.

use std::collections::HashSet;
use std::fmt;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Error,
    Warning,
    Note,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Diagnostic {
    pub severity: Severity,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub column: Option<u32>,
    pub message: String,
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(f, "{file}:{line}: {}", self.message),
            _ => f.write_str(&self.message),
        }
    }
}

/// The first that matches a line wins. Without `severity`, it is an error.
static PATTERNS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    const SEVERITY: &str = r"(?:fatal )?(?<severity>error|warning|note)";
    const UNRESOLVED: &str = r"(?<message>(?:undefined reference to|multiple definition of) .*)";
    [
        format!(r"^(?<file>\S.*?):(?<line>\d+):(?:(?<column>\d+):)? {SEVERITY}: (?<message>.*)"),
        format!(r"^(?:\S*ld: )?(?<file>\S.*?):(?<line>\d+)(?::\(.*?\))?: {UNRESOLVED}"),
        format!(r"^\S.*: {UNRESOLVED}"),
        r"^\S*ld: (?<message>cannot .*)".into(),
        r"^(?<file>\S.*?):(?<line>\d+): \*\*\* (?<message>.*)".into(),
        r"^g?make(?:\[\d+\])?: \*\*\* (?<message>[^\[W].*)".into(),
        r"^CMake (?:Deprecation )?(?<severity>Error|Warning)(?: \(dev\))? at (?<file>.+?):(?<line>\d+)(?: \(.*\))?:$".into(),
        r"^CMake (?<severity>Error|Warning): (?<message>.+)".into(),
        format!(r"^(?:\S*(?:gcc|g\+\+|cc|c\+\+|clang|ld)[-\d.]*|cc1\w*): {SEVERITY}: (?<message>.*)"),
    ]
    .iter()
    .filter_map(|pattern| Regex::new(pattern).ok())
    .collect()
});

/// A relative file is taken to be in `base`, unless make went into several folders and it is not known which.
pub fn parse(stdout: &str, stderr: &str, base: &str) -> Vec<Diagnostic> {
    let entered: HashSet<_> =
        stdout.lines().filter_map(|line| line.split_once(": Entering directory ")).map(|it| it.1).collect();
    let base = Some(base.trim_end_matches('/')).filter(|_| entered.len() <= 1);
    let (mut found, mut seen) = (Vec::new(), HashSet::new());
    let mut lines = stderr.lines().chain(stdout.lines()).peekable();
    while let Some(line) = lines.next() {
        let Some(captures) = PATTERNS.iter().find_map(|pattern| pattern.captures(line)) else { continue };
        let mut diagnostic = read(&captures, base);
        if captures.name("message").is_none() {
            // CMake puts its message below, indented.
            let below = std::iter::from_fn(|| lines.next_if(|line| line.starts_with("  ")));
            diagnostic.message = below.map(str::trim).collect::<Vec<_>>().join(" ");
        }
        if seen.insert(diagnostic.clone()) {
            found.push(diagnostic);
        }
    }
    found
}

fn read(captures: &Captures, base: Option<&str>) -> Diagnostic {
    let text = |name| captures.name(name).map(|found| found.as_str());
    let number = |name| text(name)?.parse().ok();
    Diagnostic {
        severity: match text("severity") {
            Some("warning" | "Warning") => Severity::Warning,
            Some("note") => Severity::Note,
            _ => Severity::Error,
        },
        file: text("file").map(|file| match base {
            Some(base) if !file.starts_with(['/', '<']) => {
                format!("{base}/{}", file.trim_start_matches("./"))
            }
            _ => file.into(),
        }),
        line: number("line"),
        column: number("column"),
        message: text("message").unwrap_or_default().into(),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_tool_is_understood_and_echoed_source_is_not() {
        let log = "\
my file.c: In function 'main':
my file.c:3:5: warning: unused variable 'x' [-Wunused-variable]
    3 | puts(\"a.c:1:1: error: no\");
/usr/include/a.h:1:10: fatal error: b.h: No such file or directory
/usr/bin/ld: /tmp/cc1.o: in function `main':
/src/a.c:7: undefined reference to `f'
a.c:(.text+0xa): undefined reference to `g'
/usr/bin/ld: cannot find -lzz: No such file or directory
collect2: error: ld returned 1 exit status
cc1: fatal error: gone.c: No such file or directory
Makefile:4: *** missing separator.  Stop.
make: *** No rule to make target 'x'.  Stop.
make: *** [Makefile:2: all] Error 1
CMake Error at CMakeLists.txt:9 (add_executable):
  Cannot find
  source file:
";
        let found: Vec<_> =
            super::parse("", log, "/b").iter().map(|it| format!("{:?} {it}", it.severity)).collect();
        let expected = [
            "Warning /b/my file.c:3: unused variable 'x' [-Wunused-variable]",
            "Error /usr/include/a.h:1: b.h: No such file or directory",
            "Error /src/a.c:7: undefined reference to `f'",
            "Error undefined reference to `g'",
            "Error cannot find -lzz: No such file or directory",
            "Error gone.c: No such file or directory",
            "Error /b/Makefile:4: missing separator.  Stop.",
            "Error No rule to make target 'x'.  Stop.",
            "Error /b/CMakeLists.txt:9: Cannot find source file:",
        ];
        assert_eq!(found, expected);
    }
}
