//! Short names for stack frames.

use crate::protocol::debug::Frame;
use crate::text::file_name;

/// `parse.c:12`, or else the library or the address.
pub fn place(frame: &Frame) -> String {
    let base_name = |path: &str| file_name(path).to_owned();
    match (&frame.file, frame.line, &frame.library) {
        (Some(file), Some(line), _) => format!("{}:{line}", base_name(file)),
        (_, _, Some(library)) => base_name(library),
        _ => format!("{:#x}", frame.address),
    }
}

/// `parse at parse.c:12`.
pub fn label(frame: &Frame) -> String {
    format!("{} at {}", short_function(&frame.function), place(frame))
}

/// Drops the template arguments of a long name.
pub fn short_function(function: &str) -> String {
    if function.len() <= 60 || function.contains("operator<") || function.contains("operator>") {
        return function.into();
    }
    let mut depth = 0_u32;
    let mut short = String::new();
    for c in function.chars() {
        match c {
            '<' => {
                depth += 1;
                short += if depth == 1 { "<…" } else { "" };
            }
            '>' if depth > 0 => {
                depth -= 1;
                short += if depth == 0 { ">" } else { "" };
            }
            c if depth == 0 => short.push(c),
            _ => {}
        }
    }
    short
}
