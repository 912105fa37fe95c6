//! The value of an expression from the program's source, and where it lives.

use anyhow::Result;

use super::probe::{At, Probe, number};
use crate::gdb::shorten;
use crate::parse::fault::source::Statement;
use crate::parse::fault::{first_hex, tokens};

const MAX_SHOWN_BYTES: usize = 60;
const MAX_VALUES: usize = 5;
/// Their first word is the pointer, in libstdc++ and in libc++.
const POINTER_CLASSES: [&str; 3] = ["unique_ptr<", "shared_ptr<", "iterator"];

#[derive(Clone, Debug, PartialEq)]
pub struct Datum {
    pub expr: String,
    /// As gdb prints it.
    pub text: String,
    pub type_name: String,
    pub size: u64,
    /// `None` in a register, or when it is computed.
    pub address: Option<u64>,
    /// `None` for an array or a structure, and for what was optimised out.
    pub bits: Option<u64>,
}

impl Datum {
    pub fn is_array(&self) -> bool {
        self.type_name.ends_with(']') && !self.type_name.contains("(*")
    }

    pub fn is_pointer(&self) -> bool {
        let is_address =
            self.text.starts_with("0x") || self.text.starts_with("@0x") && self.type_name.contains('*');
        self.bits.is_some() && (is_address || is_pointer_class(&self.type_name))
    }

    /// What it points to, when it is used as a pointer.
    pub fn target(&self) -> Option<u64> {
        if self.is_array() { self.address } else { self.bits.filter(|_| self.is_pointer()) }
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

fn is_pointer_class(type_name: &str) -> bool {
    let outermost = type_name.split_inclusive('<').next().unwrap_or_default();
    POINTER_CLASSES.iter().any(|class| outermost.contains(class)) || type_name.ends_with("iterator")
}

pub fn truncate(bits: u64, size: u64) -> u64 {
    if size >= 8 { bits } else { bits & ((1 << (size * 8)) - 1) }
}

/// The text that a number's bytes spell, when it looks like the work of a string overflow.
pub fn as_text(bits: u64) -> Option<String> {
    let text: String = bits.to_le_bytes().into_iter().take_while(|&byte| byte != 0).map(char::from).collect();
    let is_address = matches!(bits >> 40, 0x55 | 0x56 | 0x7f);
    (text.len() >= 5 && !is_address && text.chars().all(|c| c.is_ascii_graphic() || c == ' ')).then_some(text)
}

impl Probe {
    pub async fn datum(&self, at: At, expr: &str) -> Result<Option<Datum>> {
        if !tokens::only_reads(expr) {
            return Ok(None);
        }
        let commands = vec![
            at.evaluate(expr),
            at.evaluate(&format!("&({expr})")),
            at.evaluate(&format!("sizeof({expr})")),
            at.console(&format!("whatis ({expr})")),
        ];
        let answers = self.ask_without_calls(commands).await?;
        let [value, address, size, type_name] = &answers[..] else { return Ok(None) };
        let (Some(text), Some(mut size)) = (value["value"].text(), number(&size["value"])) else {
            return Ok(None);
        };
        let type_name = type_name.str().trim().trim_start_matches("type = ");
        // A function is no value.
        if text.starts_with('{') && type_name.ends_with(')') && !type_name.contains("(*") {
            return Ok(None);
        }
        let address = first_hex(address["value"].str());
        let is_class = is_pointer_class(type_name);
        let is_aggregate = text.contains('{') && !text.starts_with("0x") || type_name.ends_with(']');
        if is_class {
            size = size.min(8);
        }
        let bits = match address {
            _ if (is_aggregate && !is_class) || !matches!(size, 1 | 2 | 4 | 8) => None,
            Some(address) => self.word(at, address, size).await?,
            None => scalar(text).map(|bits| truncate(bits, size)),
        };
        Ok(Some(Datum {
            expr: expr.into(),
            text: text.into(),
            type_name: type_name.into(),
            size,
            address,
            bits,
        }))
    }

    /// The scalars and strings that a statement names.
    pub async fn data_of(&self, at: At, statement: Statement<'_>) -> Result<Vec<Datum>> {
        let mut data = Vec::new();
        for place in statement.places().iter().take(3 * MAX_VALUES) {
            let is_telling = |datum: &Datum| datum.bits.is_some() || datum.text.starts_with('"');
            data.extend(self.datum(at, place).await?.filter(is_telling));
        }
        data.truncate(MAX_VALUES);
        Ok(data)
    }

    /// The name and type of each argument and local.
    pub async fn variables(&self, at: At) -> Result<Vec<(String, String)>> {
        let listed =
            self.ask(at.command("-stack-list-variables", "--no-frame-filters --simple-values")).await?;
        let variables = listed["variables"].items().iter();
        Ok(variables.map(|variable| (variable["name"].str().into(), variable["type"].str().into())).collect())
    }
}

pub fn listed(data: &[Datum]) -> Vec<String> {
    data.iter().map(|datum| format!("{} = {}", datum.expr, datum.shown())).collect()
}

fn scalar(text: &str) -> Option<u64> {
    match text.split(' ').next()? {
        "true" => Some(1),
        "false" => Some(0),
        word if word.starts_with("0x") => first_hex(word),
        word => word.parse::<i128>().ok().map(|number| number as u64),
    }
}
