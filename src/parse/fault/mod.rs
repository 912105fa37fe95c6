//! What a failing program, its runtime and the kernel leave behind.

pub mod outline;
pub mod source;
pub mod tokens;
pub mod x86;

pub use crate::program::libc::heap;
pub use crate::program::names::{plain_name, short_name};
pub use crate::program::{kernel, last_words, maps, sanitizer};
pub use crate::text::{between, first_hex, hex};
