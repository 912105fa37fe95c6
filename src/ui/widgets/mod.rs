//! The parts that panes and layers are made of.

pub mod document;
pub mod field;
pub mod highlight;
pub mod links;
pub mod markdown;
pub mod text;
pub mod view;
