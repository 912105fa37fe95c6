//! Pure knowledge of programs: CPUs, machine code, source, C libraries, and what runtimes and the kernel report.
#![allow(dead_code, unused_imports)]

pub mod arch;
pub mod code;
pub mod own;
pub mod syntax;
