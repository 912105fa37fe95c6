//! Parsers. Bytes in, values out.

pub mod fault;
