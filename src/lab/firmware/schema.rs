//! A struct described in JSON, for an image without debug info.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::layout::{Kind, Layout, Member};
use crate::config::toml_file::with_nearest_name;
use crate::protocol::memory_place;
use crate::text;

pub const MAX_BYTES: usize = 4 << 20;
const MAX_MEMBERS: usize = 100_000;
const MAX_SIZE: u64 = 1 << 32;

#[derive(Clone, Debug)]
pub struct Schema {
    /// The symbol whose memory it describes.
    pub name: Option<String>,
    pub size: u64,
    pub layout: Layout,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with `fields`")]
struct Written {
    name: Option<String>,
    size: Option<Number>,
    endian: Option<String>,
    fields: Vec<WrittenField>,
    #[serde(default, rename = "comment", alias = "description", alias = "$schema")]
    _comment: IgnoredAny,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a field with `name` and `type`")]
struct WrittenField {
    name: String,
    /// By default it follows the field before it, with no padding.
    offset: Option<Number>,
    #[serde(rename = "type")]
    type_name: Option<String>,
    /// Of one element.
    size: Option<Number>,
    count: Option<Number>,
    bit: Option<Number>,
    bits: Option<Number>,
    values: Option<BTreeMap<String, String>>,
    fields: Option<Vec<WrittenField>>,
    #[serde(default, rename = "comment", alias = "description")]
    _comment: IgnoredAny,
}

/// JSON has no hex, so it may be a string.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "serde_json::Value")]
struct Number(u64);

impl TryFrom<serde_json::Value> for Number {
    type Error = String;

    fn try_from(value: serde_json::Value) -> Result<Self, String> {
        let text = value.as_str().map_or_else(|| value.to_string(), Into::into);
        match memory_place::number(text.strip_suffix(".0").unwrap_or(&text))? {
            number @ ..=MAX_SIZE => Ok(Self(number)),
            number => Err(format!("{number} is over the limit of 4 GiB")),
        }
    }
}

impl Schema {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        ensure!(bytes.len() <= MAX_BYTES, "it is over the limit of 4 MiB");
        let written: Written =
            serde_json::from_str(&text::decode(bytes)).map_err(|error| match error.is_data() {
                true => anyhow!("{}", with_nearest_name(&error.to_string())),
                false => anyhow!(
                    "it is not plain JSON, which has no comments and no comma before a bracket: {error}"
                ),
            })?;
        let is_big_endian = match written.endian.map(|it| it.trim().to_lowercase()).as_deref() {
            None | Some("little") => false,
            Some("big") => true,
            Some(other) => bail!("`endian` must be little or big, not `{other}`"),
        };
        let name = written.name.map(|name| name.trim().to_owned()).filter(|name| !name.is_empty());
        ensure!(
            !name.as_ref().is_some_and(|name| name.contains(char::is_control)),
            "its `name` has a control character"
        );
        let (mut members, end) = flatten(&written.fields)?;
        let size = written.size.map_or(end, |size| size.0);
        ensure!(end <= size, "its fields take {end} bytes, and its `size` is {size}");
        if let Some(name) = &name {
            members.iter_mut().for_each(|member| member.name = format!("{name}.{}", member.name));
        }
        Ok(Self { name, size, layout: Layout { members, is_big_endian } })
    }

    /// Whether it is meant for a snapshot of `size` bytes at `place`.
    pub fn describes(&self, place: &str, size: u64) -> bool {
        self.name.as_deref() == Some(place) || self.size == size
    }
}

/// The scalars of a struct, and where the last one ends.
fn flatten(fields: &[WrittenField]) -> Result<(Vec<Member>, u64)> {
    ensure!(!fields.is_empty(), "`fields` is empty");
    let (mut members, mut next, mut end, mut names) = (Vec::new(), 0, 0, HashSet::new());
    for field in fields {
        let name = field.name.trim();
        ensure!(!name.is_empty() && !name.contains(char::is_control), "{name:?} is no name for a field");
        ensure!(names.insert(name), "there are two fields `{name}`");
        let (element, stride, count) = field.element().with_context(|| format!("field `{name}`"))?;
        let (offset, copies) = (field.offset.map_or(next, |offset| offset.0), count.unwrap_or(1));
        let total = members.len() as u64 + copies * element.len() as u64;
        ensure!(
            total <= MAX_MEMBERS as u64,
            "with `{name}` it has over {MAX_MEMBERS} values. Use the type `bytes`"
        );
        for index in 0..copies {
            let name = if count.is_some() { format!("{name}[{index}]") } else { name.into() };
            members.extend(element.iter().map(|member| Member {
                name: if member.name.is_empty() { name.clone() } else { format!("{name}.{}", member.name) },
                offset: offset + index * stride + member.offset,
                ..member.clone()
            }));
        }
        next = offset + copies * stride;
        end = end.max(next);
        ensure!(end <= MAX_SIZE, "with `{name}` it is over the limit of 4 GiB");
    }
    Ok((members, end))
}

impl WrittenField {
    /// The scalars of one element, its size, and how many there are if it is an array.
    fn element(&self) -> Result<(Vec<Member>, u64, Option<u64>)> {
        let [size, count, bit, bits] =
            [self.size, self.count, self.bit, self.bits].map(|it| it.map(|it| it.0));
        if let Some(fields) = &self.fields {
            let (members, end) = flatten(fields)?;
            ensure!(
                size.is_none_or(|size| size >= end),
                "its `size` is less than the {end} bytes of its fields"
            );
            return Ok((members, size.unwrap_or(end), count));
        }
        let type_name = self.type_name.as_deref().context("it needs a `type`, or `fields` of its own")?;
        let (kind, width) = scalar(type_name)?;
        let (size, count) = match (width, size) {
            (None, _) => (size.unwrap_or(1).saturating_mul(count.unwrap_or(1)).min(MAX_SIZE + 1), None),
            (Some(width), Some(size)) if size != width => {
                bail!("a {type_name} has {width} bytes, not {size}. For an array give `count`")
            }
            (Some(width), _) => (width, count),
        };
        let bits = (bit.is_some() || bits.is_some()).then(|| (bit.unwrap_or(0), bits.unwrap_or(1)));
        if let Some((bit, bits)) = bits {
            let is_whole = matches!(kind, Kind::Unsigned | Kind::Signed);
            ensure!(
                is_whole && bits > 0 && bit + bits <= 8 * size,
                "its bits do not lie within a {type_name}"
            );
        }
        let decimal = |(key, name): (&String, &String)| {
            let value = memory_place::signed_number(key).map_err(anyhow::Error::msg)?;
            let key = if kind == Kind::Signed { value.cast_signed().to_string() } else { value.to_string() };
            Ok((key, name.clone()))
        };
        let values = self.values.iter().flatten().map(decimal).collect::<Result<_>>()?;
        let bits = bits.map(|(bit, bits)| (bit as u32, bits as u32));
        Ok((vec![Member { name: String::new(), offset: 0, size, kind, bits, values }], size, count))
    }
}

/// Text and bytes have no width of their own.
fn scalar(type_name: &str) -> Result<(Kind, Option<u64>)> {
    let name = type_name.trim().to_lowercase();
    let name = name.trim_end_matches("_t");
    let (family, bits) = name.split_at(name.find(|c: char| c.is_ascii_digit()).unwrap_or(name.len()));
    let width = bits.parse::<u64>().unwrap_or(0) / 8;
    Ok(match (family, bits) {
        ("u" | "uint", "8" | "16" | "32" | "64") => (Kind::Unsigned, Some(width)),
        ("i" | "s" | "int", "8" | "16" | "32" | "64") => (Kind::Signed, Some(width)),
        ("f" | "float", "32" | "64") => (Kind::Float, Some(width)),
        ("ptr", "32" | "64") => (Kind::Pointer, Some(width)),
        ("float", "") => (Kind::Float, Some(4)),
        ("double", "") => (Kind::Float, Some(8)),
        ("bool", "") => (Kind::Unsigned, Some(1)),
        ("char", "") => (Kind::Text, None),
        ("bytes", "") => (Kind::Bytes, None),
        _ => bail!(
            "there is no type `{type_name}`. Use u8 to u64, i8 to i64, f32, f64, ptr32, ptr64, bool, char or bytes"
        ),
    })
}

#[cfg(test)]
mod tests {
    use super::Schema;

    #[test]
    fn arrays_of_structs_are_laid_out_with_their_stride() {
        let schema = Schema::parse(include_bytes!("../../../assets/firmware/control.json")).unwrap();
        let gain = schema.layout.members.iter().find(|it| it.name == "ctrl.channels[2].gain").unwrap();
        assert_eq!((schema.size, gain.offset, gain.size), (392, 0x28 + 2 * 12 + 8, 2));
    }

    #[test]
    fn a_mistake_names_its_field_and_its_cause() {
        let mistakes = [
            (r#"{"name": "a", "type": "int"}"#, "field `a`: there is no type `int`"),
            (r#"{"name": "a", "type": "u8", "ofset": 1}"#, "Did you mean `offset`?"),
            (r#"{"name": "a", "type": "u8", "offset": -1}"#, "`-1` is no number"),
            (r#"{"name": "a", "type": "u8", "bit": 8}"#, "do not lie within"),
            (r#"{"name": "a", "type": "u8", "count": 4000000000}"#, "over 100000 values"),
            (r#"{"name": "a", "type": "bytes", "size": 4294967296, "count": 4294967296}"#, "4 GiB"),
            (r#"{"name": "a", "type": "u8"}, {"name": "a", "type": "u8"}"#, "two fields `a`"),
        ];
        for (fields, cause) in mistakes {
            let error = Schema::parse(format!(r#"{{"fields": [{fields}]}}"#).as_bytes()).unwrap_err();
            assert!(format!("{error:#}").contains(cause), "{error:#}");
        }
    }
}
