//! A firmware's mailbox: a block of memory that it polls for a command and its arguments.

use serde::Deserialize;

use crate::protocol::memory_place::{self, MemoryPlace};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mailbox {
    pub base: Location,
    /// Code that the firmware reaches once it polls.
    pub ready: Option<Location>,
    #[serde(default)]
    pub service: ServiceSlot,
    pub fields: Fields,
    #[serde(default)]
    pub values: Values,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ServiceSlot {
    pub load_at: Option<Location>,
    /// The room there, when its symbol does not tell.
    pub size: Option<Number>,
    /// The firmware's variable that gets the service's address.
    pub entry_pointer: Option<Location>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "WrittenFields")]
pub struct Fields(pub WrittenFields);

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WrittenFields {
    /// Written last. Without one, the firmware polls `cmd` itself.
    pub doorbell: Option<Field>,
    pub cmd: Field,
    pub arg0: Option<Field>,
    pub arg1: Option<Field>,
    /// A field of the mailbox that gets the service's address.
    pub entry: Option<Field>,
    pub result: Field,
    /// Takes the value `done`. Without one, the field that was written last does.
    pub status: Option<Field>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Field {
    pub offset: Number,
    pub size: Number,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Values {
    pub ring: Number,
    pub done: Number,
}

impl Default for Values {
    fn default() -> Self {
        Self { ring: Number(1), done: Number(0) }
    }
}

/// A place, whose address may be written without quotes.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "toml::Value")]
pub struct Location(pub MemoryPlace);

/// With or without quotes.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "toml::Value")]
pub struct Number(pub u64);

fn written(value: &toml::Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

impl TryFrom<toml::Value> for Location {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        written(&value).parse().map(Self)
    }
}

impl TryFrom<toml::Value> for Number {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        memory_place::number(&written(&value)).map(Self)
    }
}

impl TryFrom<WrittenFields> for Fields {
    type Error = String;

    fn try_from(it: WrittenFields) -> Result<Self, String> {
        let inputs = [
            ("doorbell", it.doorbell),
            ("cmd", Some(it.cmd)),
            ("arg0", it.arg0),
            ("arg1", it.arg1),
            ("entry", it.entry),
        ];
        let all = inputs.into_iter().chain([("result", Some(it.result)), ("status", it.status)]);
        let all: Vec<_> =
            all.filter_map(|(name, field)| Some((name, field?.offset.0, field?.size.0))).collect();
        for (at, &(name, offset, size)) in all.iter().enumerate() {
            if ![1, 2, 4, 8].contains(&size) {
                return Err(format!("the size of `{name}` must be 1, 2, 4 or 8 bytes, not {size}"));
            }
            let overlaps = |other: &&(&str, u64, u64)| {
                other.1 < offset.saturating_add(size) && offset < other.1.saturating_add(other.2)
            };
            // An answer may take the place of a request.
            if let Some((other, ..)) =
                all[..at].iter().find(overlaps).filter(|_| !matches!(name, "result" | "status"))
            {
                return Err(format!("`{name}` and `{other}` overlap. Check their offsets"));
            }
        }
        Ok(Self(it))
    }
}

#[cfg(test)]
mod tests {
    use super::Mailbox;
    use crate::config::toml_file::TomlFile;

    #[test]
    fn fields_that_cannot_be_written_are_refused() {
        let demo = include_str!("../../assets/firmware/mailbox.toml");
        let parse = |text: &str| TomlFile::new("m.toml", text.as_bytes()).parse::<Mailbox>();
        assert_eq!(parse(&demo.replace("\"mailbox\"", "0x80")).unwrap().base.0.to_string(), "0x80");
        for (from, to, cause) in
            [("offset = 8", "offset = 6", "`arg0` and `cmd` overlap"), ("size = 4", "size = 3", "not 3")]
        {
            let error = parse(&demo.replace(from, to)).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
