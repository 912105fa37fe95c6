//! Polices the layout that `docs/architecture.md` describes.

mod imports;

use std::path::Path;

use imports::Imports;

/// From the top. A module may import from later rows.
const ROWS: &[&[&str]] = &[
    &["cli"],
    &["app"],
    &["agent", "mcp", "bridge", "viewer", "ui"],
    &["tools"],
    &["travel"],
    &["triage", "reports"],
    &["lab", "inspect"],
    &["run"],
    &["gdb", "perf", "rag", "plugins"],
    &["exec", "llm"],
    &["bus"],
    &["overwrite"],
    &["journal"],
    PURE,
];
const PURE: &[&str] = &["protocol", "state", "text", "secrets", "config", "profile", "program"];

fn row(module: &str) -> usize {
    ROWS.iter().position(|row| row.contains(&module)).unwrap_or_else(|| panic!("`{module}` is in no row"))
}

/// The path and the text of each module's file, but for those that only test.
fn sources() -> Vec<(String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let files = glob::glob(root.join("**/*.rs").to_str().unwrap()).unwrap().map(Result::unwrap);
    let read = |file: std::path::PathBuf| {
        (file.strip_prefix(&root).unwrap().display().to_string(), std::fs::read_to_string(&file).unwrap())
    };
    let is_other = regex::Regex::new(r"\b(tests|testing)\b|^(lib|main|fuzz)\.rs").unwrap();
    let sources: Vec<_> = files.map(read).filter(|(path, _)| !is_other.is_match(path)).collect();
    assert!(sources.len() > 20);
    sources
}

fn imports() -> Imports {
    Imports::of(sources().iter().map(|(path, text)| (path.as_str(), text.as_str())))
}

#[test]
fn imports_point_downwards() {
    for (from, to, _) in imports().edges() {
        let (module, used) = (from[0].as_str(), to[0].as_str());
        let allowed = used == module || PURE.contains(&used) || (module != "ui" && row(used) > row(module));
        assert!(allowed, "{} imports `{used}`", from.join("::"));
    }
}

#[test]
fn no_folder_has_a_circle() {
    let circles = imports().circles();
    assert!(circles.is_empty(), "{circles:#?}");
}

#[test]
fn the_bottom_row_has_no_io_and_no_clock() {
    let impure =
        regex::Regex::new(r"std::(fs|env|process|thread)\b|tokio::(fs|net|time|spawn)|::now\(").unwrap();
    for (path, text) in sources().iter().filter(|(path, _)| PURE.contains(&path.split('/').next().unwrap())) {
        let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        assert_eq!(impure.find(code).map(|found| found.as_str()), None, "in {path}");
    }
}
