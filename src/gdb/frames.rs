//! Stack frames: naming them, and telling the program's own from the system's.

pub use super::mi::read_frame as parse;
use crate::protocol::debug::Frame;
use crate::text::file_name;

/// Where the sources of runtimes and toolchains claim to be.
const SYSTEM_FOLDERS: &[&str] =
    &["/usr/include/", "/usr/lib/", "/usr/src/debug/", "/usr/local/include/", "/rustc/", "/rust/deps/"];
const SYSTEM_PARTS: &[&str] = &[
    "/include/c++/",
    "/libsanitizer/",
    "/libstdc++-v3/",
    "/libgcc/",
    "/compiler-rt/",
    "/glibc-",
    "/sysdeps/",
    "/rustlib/src/",
    "/.cargo/registry/",
];

/// Whether it has source, and that is not of the C library or a language's runtime.
pub fn is_own_code(frame: &Frame) -> bool {
    frame.file.as_deref().is_some_and(is_own_file)
}

pub fn is_own_file(file: &str) -> bool {
    // Debian builds its libraries with relative folders, which gdb cannot make absolute.
    let is_packaged = !file.starts_with('/') && (file.contains("/./") || file.contains("/../"));
    let is_system = SYSTEM_FOLDERS.iter().any(|folder| file.starts_with(folder))
        || SYSTEM_PARTS.iter().any(|part| file.contains(part));
    !is_packaged && !is_system && !file.starts_with("library/")
}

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runtimes_are_not_own_code() {
        let own = is_own_file;
        assert!(own("/home/me/build/../src/main.c") && own("./main.c") && own("/usr/src/app/main.c"));
        assert!(!own("./nptl/./nptl/pthread_kill.c") && !own("./signal/../sysdeps/posix/raise.c"));
        assert!(
            !own("/usr/include/c++/12/bits/stl_vector.h") && !own("/rustc/abc/library/core/src/option.rs")
        );
        assert!(!is_own_code(&Frame::default()));
    }
}
