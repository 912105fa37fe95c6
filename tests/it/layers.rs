//! Polices the layout that `docs/architecture.md` describes.

use std::path::{Path, PathBuf};

/// From the top. A module may import from later rows.
const ROWS: &[&[&str]] = &[
    &["cli"],
    &["app"],
    &["agent", "mcp", "bridge", "viewer", "ui"],
    &["tools"],
    &["triage", "reports"],
    &["lab"],
    &["run"],
    &["gdb", "perf", "rag", "plugins"],
    &["exec", "llm"],
    &["bus"],
    &["journal"],
    PURE,
];
const PURE: &[&str] = &["protocol", "state", "parse", "text", "secrets", "config", "profile", "program"];

fn row(module: &str) -> usize {
    ROWS.iter().position(|row| row.contains(&module)).unwrap_or_else(|| panic!("`{module}` is in no row"))
}

/// Each source file's module, path and text, without its tests.
fn sources() -> Vec<(String, PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let files = glob::glob(root.join("*/**/*.rs").to_str().unwrap()).unwrap().map(Result::unwrap);
    let mut sources = Vec::new();
    for file in files {
        let path = file.strip_prefix(&root).unwrap().to_owned();
        if path.iter().any(|part| ["tests", "tests.rs", "testing.rs"].contains(&part.to_str().unwrap())) {
            continue;
        }
        let text = std::fs::read_to_string(&file).unwrap();
        let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap().to_owned();
        sources.push((path.iter().next().unwrap().to_str().unwrap().to_owned(), path, code));
    }
    assert!(sources.len() > 20);
    sources
}

#[test]
fn imports_point_downwards() {
    let import = regex::Regex::new(r"\bcrate::(?:(\w+)|\{([\w, ]+)\})").unwrap();
    for (module, path, code) in sources() {
        let names = import.captures_iter(&code).flat_map(|found| found.get(1).or(found.get(2)));
        for used in names.flat_map(|names| names.as_str().split(", ")) {
            let allowed =
                used == module || PURE.contains(&used) || (module != "ui" && row(used) > row(&module));
            assert!(allowed, "{} imports `{used}`", path.display());
        }
    }
}

#[test]
fn the_bottom_row_has_no_io_and_no_clock() {
    let impure =
        regex::Regex::new(r"std::(fs|env|process|thread)\b|tokio::(fs|net|time|spawn)|::now\(").unwrap();
    for (_, path, code) in sources().iter().filter(|(module, ..)| PURE.contains(&module.as_str())) {
        assert_eq!(impure.find(code).map(|found| found.as_str()), None, "in {}", path.display());
    }
}
