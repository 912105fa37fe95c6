//! A change to one source file.

use anyhow::{Result, ensure};

/// How the error begins for a patch that leaves the file as it is.
pub const NO_CHANGE: &str = "The patch changes nothing";

pub struct Patch {
    /// The file's real path on the target.
    pub path: String,
    pub old: Vec<u8>,
    pub new: Vec<u8>,
}

impl Patch {
    /// Unless `new_text` starts indented, each of its lines gets the indentation of line `first`.
    pub fn replacing_lines(
        path: String,
        old: Vec<u8>,
        first: usize,
        last: usize,
        new_text: &str,
    ) -> Result<Self> {
        let lines: Vec<_> = old.split_inclusive(|&byte| byte == b'\n').collect();
        ensure!(
            1 <= first && first <= last && last <= lines.len(),
            "The file has lines 1 to {}.",
            lines.len()
        );
        let indent =
            &lines[first - 1][..lines[first - 1].iter().take_while(|it| b" \t".contains(it)).count()];
        let end: &[u8] = if lines[first - 1].ends_with(b"\r\n") { b"\r\n" } else { b"\n" };
        let indent = if new_text.starts_with([' ', '\t']) { b"" } else { indent };
        let new: Vec<_> = new_text.lines().map(|line| [indent, line.as_bytes(), end].concat()).collect();
        let new = [lines[..first - 1].concat(), new.concat(), lines[last..].concat()].concat();
        ensure!(new != old, "{NO_CHANGE}: line {first} already reads so.");
        Ok(Self { path, old, new })
    }
}

#[cfg(test)]
mod tests {
    use super::Patch;

    #[test]
    fn a_patch_keeps_the_files_indentation_line_ends_and_other_bytes() {
        let old = b"\xe9 {\r\n\ta;\r\n\tb;\r\n}";
        let patch = |first, last, text| Patch::replacing_lines(String::new(), old.into(), first, last, text);
        assert_eq!(patch(2, 2, "c;\nd;").unwrap().new, b"\xe9 {\r\n\tc;\r\n\td;\r\n\tb;\r\n}");
        assert_eq!(patch(2, 3, "").unwrap().new, b"\xe9 {\r\n}");
        for (first, last) in [(0, 1), (3, 2), (4, 5)] {
            assert!(patch(first, last, "x").is_err());
        }
    }
}
