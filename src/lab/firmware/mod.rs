//! What experiments read: images, symbol tables, and the layout of memory.

pub mod image;
pub mod layout;
pub mod raw;
pub mod schema;
pub mod service;
pub mod symbols;
pub mod symbols_text;
