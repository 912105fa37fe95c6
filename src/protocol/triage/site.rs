//! A place in the source.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::protocol::debug::Frame;
use crate::text::file_name;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Site {
    pub file: Option<String>,
    pub line: Option<u32>,
    /// Without symbols, `module+0xoffset`.
    pub function: String,
    /// The text of the line.
    pub code: Option<String>,
}

impl Site {
    pub fn is_same_line(&self, other: &Self) -> bool {
        (&self.file, self.line, &self.function) == (&other.file, other.line, &other.function)
    }
}

impl From<&Frame> for Site {
    fn from(frame: &Frame) -> Self {
        Self { file: frame.file.clone(), line: frame.line, function: frame.function.clone(), code: None }
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Some(file), Some(line)) = (&self.file, self.line) else { return f.write_str(&self.function) };
        write!(f, "{}:{line}", file_name(file))?;
        if self.function.is_empty() { Ok(()) } else { write!(f, " in {}", self.function) }
    }
}
