//! What was typed in earlier runs, one JSON string a line. A history that cannot be kept stops nothing.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

const KEPT_LINES: usize = 1000;
const MAX_LINE_BYTES: usize = 8 * 1024;

pub fn load(file: &Path) -> Vec<String> {
    let text = String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).into_owned();
    let lines: Vec<_> = text.lines().collect();
    let kept = &lines[lines.len().saturating_sub(KEPT_LINES)..];
    if lines.len() > 2 * KEPT_LINES {
        let _ = fs::write(file, kept.join("\n") + "\n");
    }
    kept.iter().filter_map(|line| serde_json::from_str(line).ok()).collect()
}

pub fn append(file: &Path, line: &str) {
    if line.len() <= MAX_LINE_BYTES {
        let _ = file.parent().map(fs::create_dir_all);
        let opened = File::options().create(true).append(true).mode(0o600).open(file);
        let _ = opened
            .and_then(|mut file| file.write_all(format!("{}\n", serde_json::Value::from(line)).as_bytes()));
    }
}
