//! Takes the byte order mark off a file, and turns UTF-16 into UTF-8. Other bytes pass as they are.

use std::borrow::Cow;

use encoding_rs::{Decoder, Encoding, UTF_8, UTF_16BE, UTF_16LE};

const HEAD_BYTES: usize = 4;

/// The encoding, and the length of its mark. `iconv` and some editors write UTF-16 without one.
pub(super) fn encoding(head: &[u8]) -> (&'static Encoding, usize) {
    Encoding::for_bom(head).unwrap_or(match head {
        [1..=255, 0, 1..=255, 0, ..] => (UTF_16LE, 0),
        [0, 1..=255, 0, 1..=255, ..] => (UTF_16BE, 0),
        _ => (UTF_8, 0),
    })
}

/// For a text that comes in pieces, which may end anywhere.
pub enum Transcoder {
    Head(Vec<u8>),
    Passing,
    Decoding(Decoder),
}

impl Default for Transcoder {
    fn default() -> Self {
        Self::Head(Vec::new())
    }
}

impl Transcoder {
    pub fn convert<'a>(&mut self, piece: &'a [u8], is_last: bool) -> Cow<'a, [u8]> {
        match self {
            Self::Passing => piece.into(),
            Self::Decoding(decoder) => {
                let room = decoder.max_utf8_buffer_length(piece.len()).unwrap_or_default();
                let mut text = String::with_capacity(room);
                let _ = decoder.decode_to_string(piece, &mut text, is_last);
                text.into_bytes().into()
            }
            Self::Head(head) => {
                head.extend_from_slice(piece);
                if head.len() < HEAD_BYTES && !is_last {
                    return Cow::default();
                }
                let head = std::mem::take(head);
                let (encoding, mark) = encoding(&head);
                *self = match encoding == UTF_8 {
                    true => Self::Passing,
                    false => Self::Decoding(encoding.new_decoder_without_bom_handling()),
                };
                self.convert(&head[mark..], is_last).into_owned().into()
            }
        }
    }
}
