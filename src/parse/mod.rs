//! Parsers and text helpers. Bytes in, values out.

pub mod names;
pub mod text;
