//! Decodes memory into named fields, and compares two captures of it.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::protocol::lab::{Capture, Change, Field};

/// Of one comparison. The rest are only counted.
const MAX_CHANGES: usize = 10_000;
/// Bytes that no field covers are compared in words of this size.
const WORD: usize = 4;

#[derive(Clone, Debug, Default)]
pub struct Layout {
    pub members: Vec<Member>,
    pub is_big_endian: bool,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Member {
    pub name: String,
    pub offset: u64,
    pub size: u64,
    pub kind: Kind,
    /// The lowest bit and the width of a bit field.
    pub bits: Option<(u32, u32)>,
    /// An enum's names, by their decimal value.
    #[serde(default)]
    pub values: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Unsigned,
    Signed,
    Float,
    Pointer,
    Text,
    Bytes,
}

#[derive(Default, Serialize)]
pub struct Differences {
    pub changes: Vec<Change>,
    pub total: u64,
}

pub fn unsigned(bytes: &[u8], is_big_endian: bool) -> u64 {
    let push = |value: u64, &byte: &u8| value << 8 | u64::from(byte);
    if is_big_endian { bytes.iter().fold(0, push) } else { bytes.iter().rev().fold(0, push) }
}

/// The lowest `bits` of `value`, as a signed number.
pub fn sign_extended(value: u64, bits: u32) -> i64 {
    let unused = 64 - bits.clamp(1, 64);
    (value << unused).cast_signed() >> unused
}

pub fn spaced_hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(" ")
}

impl Layout {
    /// The members that lie whole in `size` bytes from `start`, counted from there.
    pub fn window(&self, start: u64, size: u64) -> Self {
        let inside = |member: &Member| {
            let offset = member.offset.checked_sub(start).filter(|offset| offset + member.size <= size)?;
            Some(Member { offset, ..member.clone() })
        };
        Self { members: self.members.iter().filter_map(inside).collect(), is_big_endian: self.is_big_endian }
    }

    /// The addresses that the pointers in `bytes` hold.
    pub fn pointers(&self, bytes: &[u8]) -> Vec<u64> {
        let pointers = self.members.iter().filter(|member| member.kind == Kind::Pointer);
        let held = pointers.filter_map(|member| Some(unsigned(member.slice(bytes)?, self.is_big_endian)));
        held.filter(|&address| address != 0).collect()
    }

    /// `name_of` gives the symbol that a pointer points to.
    pub fn decode(&self, bytes: Vec<u8>, name_of: impl Fn(u64) -> Option<String>) -> Capture {
        let field = |member: &Member| {
            let value = member.value(member.slice(&bytes)?, self.is_big_endian, &name_of);
            Some(Field { name: member.name.clone(), offset: member.offset, size: member.size, value })
        };
        Capture { fields: self.members.iter().filter_map(field).collect(), bytes }
    }
}

impl Member {
    fn slice<'a>(&self, bytes: &'a [u8]) -> Option<&'a [u8]> {
        bytes.get(usize::try_from(self.offset).ok()?..)?.get(..usize::try_from(self.size).ok()?)
    }

    fn value(&self, bytes: &[u8], is_big_endian: bool, name_of: impl Fn(u64) -> Option<String>) -> Value {
        let word = unsigned(bytes, is_big_endian);
        let (shift, width) = self.bits.unwrap_or((0, 8 * bytes.len() as u32));
        let bits = word.unbounded_shr(shift) & !u64::MAX.unbounded_shl(width);
        let float = |text: String| text.parse().unwrap_or(Value::String(text));
        let number: Value = match (self.kind, bytes.len()) {
            (Kind::Unsigned, ..=8) => bits.into(),
            (Kind::Signed, ..=8) => sign_extended(bits, width).into(),
            (Kind::Float, 4) => return float(format!("{:?}", f32::from_bits(word as u32))),
            (Kind::Float, 8) => return float(format!("{:?}", f64::from_bits(word))),
            (Kind::Pointer, _) => {
                return name_of(word)
                    .map_or(format!("{word:#x}"), |name| format!("{word:#x} <{name}>"))
                    .into();
            }
            // What follows the first NUL is kept, since firmware also uses `char` for plain bytes.
            (Kind::Text, _) => {
                let used = bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
                return format!("\"{}\"", bytes[..used].escape_ascii()).into();
            }
            _ => return spaced_hex(bytes).into(),
        };
        self.values.get(&number.to_string()).map_or(number, |name| name.as_str().into())
    }
}

/// Fields are paired by name, so that one which has only moved is no difference. Bytes outside them go under `name`.
pub fn differences(name: &str, old: &Capture, new: &Capture) -> Differences {
    let mut found = Differences::default();
    let are_decoded = !old.fields.is_empty() && !new.fields.is_empty();
    let fields = [old, new].map(|side| if are_decoded { &side.fields[..] } else { &[] });
    let mut unpaired: HashMap<&str, &Field> = fields[0].iter().map(|field| (&*field.name, field)).collect();
    for field in fields[1] {
        let before = unpaired.remove(&*field.name).map_or(&Value::Null, |field| &field.value);
        if *before != field.value {
            found.add(|| (field.name.clone(), field.offset, before.clone(), field.value.clone()));
        }
    }
    for field in fields[0].iter().filter(|field| unpaired.contains_key(&*field.name)) {
        found.add(|| (field.name.clone(), field.offset, field.value.clone(), Value::Null));
    }
    let spans = fields.into_iter().flatten().map(|field| (field.offset, field.size)).collect::<HashSet<_>>();
    let mut covered = vec![false; old.bytes.len().min(new.bytes.len())];
    for (offset, size) in spans {
        covered.iter_mut().skip(offset as usize).take(size as usize).for_each(|it| *it = true);
    }
    let words = old.bytes.chunks(WORD).zip(new.bytes.chunks(WORD)).zip(covered.chunks(WORD));
    for (offset, ((old, new), covered)) in (0..).step_by(WORD).zip(words) {
        if old != new && old.iter().zip(new).zip(covered).any(|((old, new), covered)| old != new && !covered)
        {
            found.add(|| {
                (format!("{name}+{offset:#x}"), offset, spaced_hex(old).into(), spaced_hex(new).into())
            });
        }
    }
    if old.bytes.len() != new.bytes.len() {
        found.add(|| {
            (format!("size of {name}"), covered.len() as u64, old.bytes.len().into(), new.bytes.len().into())
        });
    }
    found.changes.sort_by_key(|change| change.offset);
    found
}

impl Differences {
    fn add(&mut self, change: impl FnOnce() -> (String, u64, Value, Value)) {
        self.total += 1;
        if self.changes.len() < MAX_CHANGES {
            let (field, offset, old, new) = change();
            self.changes.push(Change { field, offset, old, new });
        }
    }
}

/// Sixteen bytes a line, with their address and their characters.
pub fn hexdump(address: u64, bytes: &[u8]) -> String {
    let line = |(row, bytes): (usize, &[u8])| {
        let shown = |&byte: &u8| if byte == b' ' || byte.is_ascii_graphic() { char::from(byte) } else { '.' };
        let start = address.wrapping_add(16 * row as u64);
        format!("{start:08x}  {:47}  {}", spaced_hex(bytes), bytes.iter().map(shown).collect::<String>())
    };
    bytes.chunks(16).enumerate().map(line).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lab::firmware::schema::Schema;

    fn capture(fields: &str, bytes: &[u8]) -> Capture {
        let schema = Schema::parse(format!(r#"{{"name": "s", {fields}}}"#).as_bytes()).unwrap();
        schema.layout.decode(bytes.to_vec(), |address| (address == 0x10).then(|| "f".into()))
    }

    fn told(old: &Capture, new: &Capture) -> Vec<String> {
        differences("s", old, new).changes.iter().map(ToString::to_string).collect()
    }

    #[test]
    fn each_kind_is_decoded_in_the_schemas_byte_order() {
        let fields = r#""endian": "big", "fields": [
            {"name": "a", "type": "i16"}, {"name": "b", "type": "i8", "bit": 4, "bits": 4},
            {"name": "c", "type": "u8", "values": {"0x2": "TWO"}}, {"name": "d", "type": "f32"},
            {"name": "e", "type": "ptr32"}, {"name": "f", "type": "char", "count": 4}]"#;
        let bytes = b"\xff\xfe\xe1\x02\x3d\xcc\xcc\xcd\0\0\0\x10a\x1b\0\0";
        let values: Vec<_> = capture(fields, bytes).fields.into_iter().map(|field| field.value).collect();
        assert_eq!(Value::from(values), serde_json::json!([-2, -2, "TWO", 0.1, "0x10 <f>", "\"a\\x1b\""]));
    }

    #[test]
    fn a_field_that_moved_is_equal_and_bytes_outside_fields_still_count() {
        let old = capture(
            r#""fields": [{"name": "a", "type": "u16"}, {"name": "b", "type": "u16"}]"#,
            &[1, 0, 2, 0, 0],
        );
        let new = capture(
            r#""fields": [{"name": "c", "type": "u16"}, {"name": "a", "type": "u16"}]"#,
            &[9, 0, 1, 0, 7],
        );
        assert_eq!(told(&old, &new), ["s.c: none → 9", "s.b: 2 → none", "s+0x4: 00 → 07"]);
        let raw = Capture { bytes: vec![1, 0, 3, 0], fields: Vec::new() };
        assert_eq!(told(&old, &raw), ["s+0x0: 01 00 02 00 → 01 00 03 00", "size of s: 5 → 4"]);
    }
}
