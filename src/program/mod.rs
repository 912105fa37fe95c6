//! Pure knowledge of programs: CPUs, machine code, source, C libraries, and what runtimes and the kernel report.

pub mod arch;
pub mod checks;
pub mod code;
pub mod elf;
pub mod kernel;
pub mod last_words;
pub mod libc;
pub mod line_starts;
pub mod maps;
pub mod names;
pub mod own;
pub mod sanitizer;
pub mod segments;
pub mod shift;
pub mod syntax;
pub mod valgrind;
