//! The one rule for which code is the user's own.

use crate::protocol::debug::Frame;
use crate::text::file_name;

/// Where the sources of runtimes and toolchains claim to be.
const SYSTEM_FOLDERS: &[&str] = &[
    "/usr/include/",
    "/usr/lib/",
    "/usr/src/debug/",
    "/usr/local/include/",
    "/rustc/",
    "/rust/deps/",
    "library/",
];
const SYSTEM_PARTS: &[&str] = &[
    "/include/c++/",
    "/lib/gcc/",
    "/lib/clang/",
    "/libsanitizer/",
    "/libstdc++-v3/",
    "/libgcc/",
    "/compiler-rt/",
    "/glibc-",
    "/sysdeps/",
    "/rustlib/src/",
    "/.cargo/registry/",
    // Projects often keep a copy of their test framework.
    "/googletest/",
    "/include/gtest/",
    "/catch2/",
    "/catch.hpp",
    "/catch_amalgamated.",
    "/doctest.h",
];
/// Debian builds glibc with relative paths, which begin with one of its folders.
const GLIBC_FOLDERS: &[&str] = &[
    "assert",
    "csu",
    "debug",
    "dirent",
    "dlfcn",
    "elf",
    "inet",
    "intl",
    "io",
    "libio",
    "locale",
    "malloc",
    "math",
    "misc",
    "nptl",
    "nss",
    "posix",
    "resolv",
    "rt",
    "setjmp",
    "signal",
    "socket",
    "stdio-common",
    "stdlib",
    "string",
    "time",
    "wcsmbs",
];
const RUNTIME_LIBRARIES: &[&str] = &[
    "ld",
    "libc",
    "libm",
    "libdl",
    "librt",
    "libpthread",
    "libstdc++",
    "libc++",
    "libc++abi",
    "libgcc_s",
    "libunwind",
    "libasan",
    "libtsan",
    "liblsan",
    "libubsan",
    "libclang_rt",
    "libstd",
    "vgpreload_memcheck",
];
/// In a static program without debug info, only the name tells.
const RUNTIME_NAMES: &[&str] = &[
    "_",
    "std::",
    "core::",
    "alloc::",
    "<",
    "pthread_",
    "raise",
    "abort",
    "gsignal",
    "malloc",
    "free",
    "cfree",
    "realloc",
    "rust_",
    "operator new",
    "operator delete",
    "start_thread",
    "libc_start",
    "testing::",
];
/// The namespaces of the standard libraries and the test frameworks, which hold most of a test's functions.
pub const FOREIGN_NAMESPACES: &[&str] =
    &["std", "core", "alloc", "test", "getopts", "hashbrown", "__gnu_cxx", "testing", "Catch", "doctest"];

/// The better known code is to be the user's, the higher.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Eq, Ord)]
pub enum Ownership {
    Foreign,
    InstalledLibraryWithSource,
    WithoutSource,
    WithSource,
}

/// `module` is the file that the code was loaded from, or empty when that is not known.
pub fn ownership(function: &str, file: Option<&str>, module: &str) -> Ownership {
    let is_runtime_name = || RUNTIME_NAMES.iter().any(|name| function.starts_with(name));
    match file {
        _ if is_runtime_library(module) => Ownership::Foreign,
        Some(file) if is_toolchain_file(file) || module.is_empty() && is_glibc_file(file) => {
            Ownership::Foreign
        }
        Some(_) if is_installed_library(module) => Ownership::InstalledLibraryWithSource,
        Some(_) => Ownership::WithSource,
        None if module.is_empty() || is_installed_library(module) || is_runtime_name() => Ownership::Foreign,
        None => Ownership::WithoutSource,
    }
}

/// The index of the innermost of the user's frames, given each one's ownership.
pub fn innermost(stack: impl Iterator<Item = Ownership>) -> Option<usize> {
    let own = stack.enumerate().filter(|(_, ownership)| *ownership != Ownership::Foreign);
    own.min_by_key(|(_, ownership)| std::cmp::Reverse(*ownership)).map(|(index, _)| index)
}

/// Whether the frame has source, and that is the user's.
pub fn is_own_code(frame: &Frame) -> bool {
    frame.file.as_deref().is_some_and(is_own_file)
}

pub fn is_own_file(file: &str) -> bool {
    ownership("", Some(file), "") == Ownership::WithSource
}

fn is_toolchain_file(file: &str) -> bool {
    SYSTEM_FOLDERS.iter().any(|folder| file.starts_with(folder))
        || SYSTEM_PARTS.iter().any(|part| file.contains(part))
}

fn is_glibc_file(file: &str) -> bool {
    let Some((folder, rest)) = file.trim_start_matches(['.', '/']).split_once('/') else { return false };
    let is_repeated = rest.trim_start_matches("./").starts_with(folder) || rest.starts_with("../");
    !file.starts_with('/') && GLIBC_FOLDERS.contains(&folder) && (is_repeated || file.starts_with('.'))
}

/// Whether this is the loader, or the runtime of C, C++, Rust or a sanitizer.
pub fn is_runtime_library(path: &str) -> bool {
    let name = file_name(path);
    let stem = name.split(['.', '-']).next().unwrap_or(name);
    name == "[vdso]" || name.contains(".so") && RUNTIME_LIBRARIES.contains(&stem)
}

/// Whether this is a library that came with the system.
pub fn is_installed_library(path: &str) -> bool {
    let is_installed =
        ["/lib", "/usr/lib"].iter().any(|folder| path.starts_with(folder)) && path.contains(".so");
    is_installed || is_runtime_library(path)
}

/// Whether this program or library came with the system or a toolchain.
pub fn is_installed(path: &str) -> bool {
    let folders =
        ["/bin/", "/sbin/", "/usr/bin/", "/usr/sbin/", "/usr/lib", "/usr/local/bin/", "/lib", "/nix/store/"];
    let parts = ["/.cargo/bin/", "/toolchains/", "/.pyenv/"];
    folders.iter().any(|it| path.starts_with(it))
        || parts.iter().any(|it| path.contains(it))
        || is_runtime_library(path)
}

/// Whether the function is a test, its helper, or what sets the tests up, going by its name.
pub fn is_test_function(function: &str) -> bool {
    let name = function.rsplit("::").next().unwrap_or(function);
    let is_in_module = ["tests::", "test::"]
        .iter()
        .any(|it| function.starts_with(it) || function.contains(&format!("::{it}")));
    let is_start_up =
        name == "main" || ["_GLOBAL__sub_I", "__static_initialization"].iter().any(|it| name.starts_with(it));
    is_in_module
        || is_start_up
        || function.contains("_Test::")
        || ["test_", "C_A_T_C_H", "____C_A_T_C_H", "CATCH2_"].iter().any(|it| name.starts_with(it))
}

/// Whether the file holds tests, going by its name and that of its folder.
pub fn is_test_file(file: &str) -> bool {
    let words = file.rsplit('/').take(2).flat_map(|name| name.split(['_', '-', '.']));
    words
        .into_iter()
        .any(|word| ["test", "tests", "testing", "unittest", "unittests"].contains(&&*word.to_lowercase()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sources_of_runtimes_are_not_own() {
        for own in
            ["/home/me/build/../src/main.c", "./main.c", "././shop.c", "./src/./src/a.c", "/usr/src/app/a.c"]
        {
            assert!(is_own_file(own), "{own}");
        }
        for foreign in [
            "./nptl/./nptl/pthread_kill.c",
            "./signal/../sysdeps/posix/raise.c",
            "./malloc/malloc.c",
            "/usr/include/c++/12/bits/stl_vector.h",
            "/rustc/abc/library/core/src/option.rs",
        ] {
            assert!(!is_own_file(foreign), "{foreign}");
        }
    }

    #[test]
    fn the_module_decides_where_the_path_cannot() {
        let of = |file, module| ownership("f", file, module);
        assert_eq!(of(Some("./io/./io/read.c"), "/opt/app"), Ownership::WithSource);
        assert_eq!(of(Some("/home/me/libc/read.c"), "/lib/libc.so.6"), Ownership::Foreign);
        let stack = [of(None, "/lib/libz.so.1"), of(None, "/opt/app"), of(Some("/a.c"), "/opt/app")];
        assert_eq!((innermost(stack.into_iter()), innermost(stack[..2].iter().copied())), (Some(2), Some(1)));
    }
}
