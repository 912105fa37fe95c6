//! A place in the target's memory: a symbol, `symbol+offset` or an address.

use std::fmt;
use std::str::FromStr;

const MAX_BYTES: usize = 1000;

/// Without a symbol, the offset is the address.
#[derive(Clone, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct MemoryPlace {
    pub symbol: Option<String>,
    pub offset: u64,
}

/// `PLACE[:SIZE][:KIND]`.
#[derive(Clone, Debug)]
pub struct Region {
    pub place: MemoryPlace,
    pub size: Option<u64>,
    /// Of a watchpoint: `w`, `r` or `a`.
    pub access: Option<char>,
}

/// Decimal, or hex after `0x`.
pub fn number(text: &str) -> Result<u64, String> {
    let digits = text.trim().to_lowercase().replace('_', "");
    let parsed = digits.strip_prefix("0x").map_or_else(|| digits.parse(), |hex| u64::from_str_radix(hex, 16));
    parsed.map_err(|_| format!("`{text}` is no number of up to 64 bits. Write it as 392 or 0x188"))
}

/// A negative number is given in two's complement.
pub fn signed_number(text: &str) -> Result<u64, String> {
    match text.trim().strip_prefix('-').map(number) {
        Some(Ok(size)) if size <= 1 << 63 => Ok(size.wrapping_neg()),
        _ => number(text),
    }
}

/// Pairs of hex digits, with or without spaces.
pub fn hex_bytes(text: &str) -> Result<Vec<u8>, String> {
    let digits: Option<Vec<u32>> =
        text.chars().filter(|c| !c.is_whitespace()).map(|digit| digit.to_digit(16)).collect();
    match digits.as_deref().map(<[u32]>::as_chunks) {
        Some((pairs, [])) => Ok(pairs.iter().map(|[high, low]| (high << 4 | low) as u8).collect()),
        _ => Err("the bytes must be pairs of hex digits in the order of memory, such as `2a 00 ff`".into()),
    }
}

impl FromStr for MemoryPlace {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let bare = text.trim().trim_start_matches(['*', '&']);
        let (base, offset) = match bare.rsplit_once('+') {
            Some((base, offset)) if offset.trim().starts_with(|c: char| c.is_ascii_digit()) => {
                (base.trim(), number(offset)?)
            }
            _ => (bare, 0),
        };
        if base.starts_with(|c: char| c.is_ascii_digit()) {
            let address = number(base)?.checked_add(offset);
            return Ok(Self { symbol: None, offset: address.ok_or(format!("`{text}` is past 64 bits"))? });
        }
        // gdb gets the name between single quotes.
        let is_name = |c: char| c.is_alphanumeric() || "_.$:[]<>(),~*&@/- ".contains(c);
        if base.is_empty() || base.len() > MAX_BYTES || !base.chars().all(is_name) {
            return Err(format!("{text:?} is no place. Write a symbol, symbol+0x10 or an address"));
        }
        Ok(Self { symbol: Some(base.into()), offset })
    }
}

impl FromStr for Region {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (mut rest, mut size, mut access) = (text.trim(), None, None);
        // Two colons are C++'s.
        while let Some((front, last)) = rest.rsplit_once(':').filter(|(front, _)| !front.ends_with(':')) {
            match last {
                "w" | "r" | "a" | "write" | "read" | "access" if access.is_none() => {
                    access = last.chars().next()
                }
                _ if size.is_none() => size = Some(number(last)?),
                _ => return Err(format!("{text:?} has too many parts. Write it as ctrl+0x10:8")),
            }
            rest = front;
        }
        Ok(Self { place: rest.parse()?, size, access })
    }
}

impl TryFrom<String> for MemoryPlace {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl MemoryPlace {
    pub fn plus(&self, offset: u64) -> Self {
        Self { symbol: self.symbol.clone(), offset: self.offset.wrapping_add(offset) }
    }
}

impl fmt::Display for MemoryPlace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.symbol, self.offset) {
            (Some(symbol), 0) => f.write_str(symbol),
            (Some(symbol), offset) => write!(f, "{symbol}+{offset:#x}"),
            (None, address) => write!(f, "{address:#x}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_place_is_a_symbol_an_offset_or_an_address_and_never_an_expression() {
        let written = ["ctrl", " ctrl + 16", "*0X8000_0000+4", "4096", "ctrl.channels[1].gain", "ns::f"];
        let read = written.map(|text| text.parse::<MemoryPlace>().unwrap().to_string());
        assert_eq!(read, ["ctrl", "ctrl+0x10", "0x80000004", "0x1000", "ctrl.channels[1].gain", "ns::f"]);
        for bad in ["", "a'=1", "a=1", "a\nb", "0xfffffffffffffffff", "0xffffffffffffffff+1", "f+0xg", "a+b"]
        {
            assert!(bad.parse::<MemoryPlace>().is_err(), "{bad}");
        }
    }

    #[test]
    fn a_region_has_its_size_and_kind_after_the_place() {
        let read = |text: &str| text.parse::<Region>().map(|it| (it.place.to_string(), it.size, it.access));
        assert_eq!(read("ctrl+0x10:8:r"), Ok(("ctrl+0x10".into(), Some(8), Some('r'))));
        assert_eq!(read("ns::a"), Ok(("ns::a".into(), None, None)));
        assert!(read("ctrl:8:8").is_err() && read("ctrl:big").is_err());
    }

    #[test]
    fn numbers_and_bytes_are_read_whole_or_not_at_all() {
        assert_eq!(signed_number("-0x10"), Ok(-16_i64 as u64));
        assert!(signed_number("-0xffffffffffffffff").is_err());
        assert_eq!(hex_bytes("2a 00Ff"), Ok(vec![42, 0, 255]));
        assert!(hex_bytes("2a0").is_err() && hex_bytes("0x2a").is_err());
    }
}
