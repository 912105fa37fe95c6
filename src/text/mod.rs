//! The handling of text that all layers share. This file makes foreign bytes safe to show.

mod lines;
mod names;
mod scan;
mod transcode;
mod words;

pub use lines::Lines;
pub use names::{did_you_mean, nearest};
pub use scan::{between, first_hex, hex};
pub use transcode::Transcoder;
pub use words::{capitalized, count, file_name, plural};

use std::borrow::Cow;

/// Reads a file as editors save it: UTF-8, UTF-16 or Latin-1, with or without a BOM. CRLF becomes LF.
pub fn decode(bytes: &[u8]) -> String {
    let text = match transcode::encoding(bytes) {
        (encoding, mark) if mark > 0 || encoding != encoding_rs::UTF_8 => {
            encoding.decode_without_bom_handling(&bytes[mark..]).0.into_owned()
        }
        _ => match std::str::from_utf8(bytes) {
            Ok(text) => text.to_owned(),
            // One whole multi-byte character shows that this is damaged UTF-8, not Latin-1.
            Err(_) if bytes.utf8_chunks().any(|chunk| !chunk.valid().is_ascii()) => {
                String::from_utf8_lossy(bytes).into_owned()
            }
            Err(_) => bytes.iter().map(|&byte| char::from(byte)).collect(),
        },
    };
    match (text.contains('\r'), text.contains('\n')) {
        (true, true) => text.replace("\r\n", "\n"),
        (true, false) => text.replace('\r', "\n"),
        (false, _) => text,
    }
}

/// Like `decode`, with no copy where the bytes are already the text.
pub fn decode_owned(bytes: Vec<u8>) -> String {
    match String::from_utf8(bytes) {
        Ok(text) if !text.starts_with('\u{feff}') && memchr::memchr2(b'\r', 0, text.as_bytes()).is_none() => {
            text
        }
        Ok(text) => decode(text.as_bytes()),
        Err(error) => decode(error.as_bytes()),
    }
}

/// Drops escape sequences, and replaces other control characters but newline and tab.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_harmful = |c: char| c.is_control() && c != '\n' && c != '\t';
    if !text.contains(is_harmful) {
        return Cow::Borrowed(text);
    }
    let mut clean = String::with_capacity(text.len());
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '\x1b' => match chars.next_if(|&c| c != '\n') {
                Some('[') => {
                    while chars.next_if(|c| (' '..='?').contains(c)).is_some() {}
                    chars.next_if(|c| ('@'..='~').contains(c));
                }
                // A string sequence ends with its line at the latest, so that it cannot hide the rest.
                Some(']' | 'P' | '_' | '^' | 'X') => {
                    while chars.next_if(|c| !matches!(c, '\x07' | '\x1b' | '\n')).is_some() {}
                    chars.next_if_eq(&'\x07');
                }
                Some('(' | ')') => drop(chars.next_if(|&c| c != '\n')),
                _ => {}
            },
            '\r' if matches!(chars.peek(), Some('\n' | '\r') | None) => {}
            '\r' => clean.push('\n'),
            c if is_harmful(c) => clean.push('\u{fffd}'),
            c => clean.push(c),
        }
    }
    Cow::Owned(clean)
}

/// Keeps the start and the end of `text`, about `max_bytes` in all, and says how much lies between.
pub fn head_and_tail(text: &str, max_bytes: usize) -> Cow<'_, str> {
    if text.len() <= max_bytes {
        return Cow::Borrowed(text);
    }
    let head = &text[..text.floor_char_boundary(max_bytes / 2)];
    let tail = &text[text.ceil_char_boundary(text.len() - max_bytes / 2)..];
    let head = head
        .rsplit_once('\n')
        .map(|(lines, _)| lines)
        .filter(|lines| lines.len() > head.len() / 2)
        .unwrap_or(head);
    let tail = tail
        .split_once('\n')
        .map(|(_, lines)| lines)
        .filter(|lines| lines.len() > tail.len() / 2)
        .unwrap_or(tail);
    Cow::Owned(format!("{head}\n[… {} bytes left out …]\n{tail}", text.len() - head.len() - tail.len()))
}

/// The start of `text`, on one line.
pub fn shorten(text: &str, max_bytes: usize) -> String {
    let line = match text.contains('\n') {
        true => text.lines().map(str::trim).collect::<Vec<_>>().join(" "),
        false => text.into(),
    };
    if line.len() <= max_bytes {
        line
    } else {
        format!("{}…", &line[..line.floor_char_boundary(max_bytes)])
    }
}

/// Minutes and seconds.
pub fn clock(micros: u64) -> String {
    format!("{}:{:02}", micros / 60_000_000, micros / 1_000_000 % 60)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_usual_encoding_reads_the_same() {
        let utf16: Vec<u8> = "\u{feff}café\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in ["café\n".as_bytes(), "\u{feff}café\r\n".as_bytes(), b"caf\xe9\r", &utf16, &utf16[2..]]
        {
            assert_eq!(decode(bytes), "café\n");
            assert_eq!(decode_owned(bytes.into()), "café\n");
        }
    }

    #[test]
    fn escape_codes_do_not_get_through() {
        assert_eq!(
            printable("\x1b[31mred\x1b[0m\r\n\x1b]0;title\x07a\x00\u{9b}b"),
            "red\na\u{fffd}\u{fffd}b"
        );
        assert_eq!(printable("\x1b]52;never ended\nnext"), "\nnext");
    }

    #[test]
    fn long_text_keeps_both_ends() {
        let text: String = (1..=100).map(|n| format!("line {n}\n")).collect();
        assert_eq!(head_and_tail(&text, 40), "line 1\nline 2\n[… 762 bytes left out …]\nline 99\nline 100\n");
    }
}
