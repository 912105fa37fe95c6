//! The value of an expression from the program's source, and where it lives.

use std::fmt;

use crate::gdb::shorten;

const MAX_SHOWN_BYTES: usize = 60;
/// Their first word is the pointer, in libstdc++ and in libc++.
const POINTER_CLASSES: [&str; 3] = ["unique_ptr<", "shared_ptr<", "iterator"];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Datum {
    pub expr: String,
    /// As gdb prints it.
    pub text: String,
    pub type_name: String,
    pub size: u64,
    /// `None` in a register, or when it is computed.
    pub address: Option<u64>,
    /// `None` for an array or a structure.
    pub bits: Option<u64>,
}

impl Datum {
    pub fn is_array(&self) -> bool {
        self.type_name.ends_with(']') && !self.type_name.contains("(*")
    }

    pub fn is_pointer_class(&self) -> bool {
        let outermost = self.type_name.split_inclusive('<').next().unwrap_or_default();
        POINTER_CLASSES.iter().any(|class| outermost.contains(class)) || self.type_name.ends_with("iterator")
    }

    pub fn is_pointer(&self) -> bool {
        let is_address =
            self.text.starts_with("0x") || self.text.starts_with("@0x") && self.type_name.contains('*');
        self.bits.is_some() && (is_address || self.is_pointer_class())
    }

    /// What it points to, when it is used as a pointer.
    pub fn target(&self) -> Option<u64> {
        if self.is_array() { self.address } else { self.bits.filter(|_| self.is_pointer()) }
    }

    /// Whether it is short enough to be worth showing beside a line.
    pub fn is_telling(&self) -> bool {
        self.bits.is_some() || self.text.starts_with('"')
    }

    pub fn shown(&self) -> String {
        match self.bits {
            Some(0) if self.is_pointer() => "NULL".into(),
            Some(bits)
                if self.is_pointer() && (self.text.contains("<error") || !self.text.starts_with("0x")) =>
            {
                format!("{bits:#x}")
            }
            // What follows a string in its array is left over from earlier.
            None if self.text.starts_with('"') => {
                let end = [r"\000", r#"", '\000'"#].iter().filter_map(|end| self.text.find(end)).min();
                shorten(
                    &end.map_or(self.text.clone(), |end| format!("{}\"", &self.text[..end])),
                    MAX_SHOWN_BYTES,
                )
            }
            _ => shorten(&self.text, MAX_SHOWN_BYTES),
        }
    }
}

impl fmt::Display for Datum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} = {}", self.expr, self.shown())
    }
}

/// The text that a number's bytes spell, when it looks like the work of a string overflow.
pub fn as_text(bits: u64) -> Option<String> {
    let text: String = bits.to_le_bytes().into_iter().take_while(|&byte| byte != 0).map(char::from).collect();
    let is_address = matches!(bits >> 40, 0x55 | 0x56 | 0x7f);
    (text.len() >= 5 && !is_address && text.chars().all(|c| c.is_ascii_graphic() || c == ' ')).then_some(text)
}
