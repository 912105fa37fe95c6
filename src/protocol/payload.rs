//! Bytes inside an event, and references to bytes kept beside the events.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::de::value::MapAccessDeserializer;
use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// The most bytes that one event should carry. Split longer output.
pub const CHUNK_BYTES: usize = 32 * 1024;

/// Raw output. In JSON it is a string when it is UTF-8, else `{"base64": …}`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Payload(pub Vec<u8>);

#[derive(Serialize, Deserialize)]
struct Binary {
    base64: String,
}

impl Serialize for Payload {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match std::str::from_utf8(&self.0) {
            Ok(text) => text.serialize(serializer),
            Err(_) => Binary { base64: BASE64_STANDARD.encode(&self.0) }.serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Payload {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TextOrBinary).map(Self)
    }
}

struct TextOrBinary;

impl<'de> Visitor<'de> for TextOrBinary {
    type Value = Vec<u8>;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("text, or an object with `base64`")
    }

    fn visit_str<E>(self, text: &str) -> Result<Vec<u8>, E> {
        Ok(text.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, object: A) -> Result<Vec<u8>, A::Error> {
        let Binary { base64 } = Binary::deserialize(MapAccessDeserializer::new(object))?;
        BASE64_STANDARD.decode(base64).map_err(Error::custom)
    }
}

/// The SHA-256 of a file in `blobs/`. Always 64 hex digits, so a recording cannot name another path.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct BlobId(String);

impl BlobId {
    pub fn from_digest(digest: &[u8; 32]) -> Self {
        Self(hex(digest))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for BlobId {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let is_digest = text.len() == 64 && text.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'));
        if is_digest { Ok(Self(text)) } else { Err(format!("{text:?} is not a SHA-256 in lower-case hex")) }
    }
}

pub fn hex(bytes: &[u8]) -> String {
    let digit = |nibble: u8| char::from(b"0123456789abcdef"[usize::from(nibble)]);
    bytes.iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 15)]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_readable_and_binary_survives() {
        for (bytes, json) in [(&b"hi\n"[..], r#""hi\n""#), (&[0xff, 0][..], r#"{"base64":"/wA="}"#)] {
            assert_eq!(serde_json::to_string(&Payload(bytes.to_vec())).unwrap(), json);
            assert_eq!(serde_json::from_str::<Payload>(json).unwrap().0, bytes);
        }
    }

    #[test]
    fn a_blob_id_cannot_be_a_path() {
        assert!(serde_json::from_str::<BlobId>(r#""../session.json""#).is_err());
    }
}
