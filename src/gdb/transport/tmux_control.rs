//! tmux's control mode: the lines that it prints, and the command that types into a pane.

use std::fmt::Write;

/// tmux parses a command's arguments on a stack of limited depth.
const KEYS_PER_COMMAND: usize = 500;
/// From this length on, printable bytes are sent as one word. tmux takes that many times faster than a word for each.
const MIN_TEXT_BYTES: usize = 16;

#[derive(Debug, PartialEq, Eq)]
pub enum Line {
    Output {
        pane: u32,
        bytes: Vec<u8>,
    },
    WindowClosed(u32),
    /// The server or the session has ended.
    Exit,
    Other,
}

pub fn parse(line: &[u8]) -> Line {
    let mut words = line.splitn(3, |&byte| byte == b' ');
    let (kind, id, rest) = (words.next().unwrap_or_default(), words.next(), words.next());
    let id = id.and_then(|id| std::str::from_utf8(id.get(1..)?).ok()?.parse().ok());
    match (kind, id) {
        (b"%output", Some(pane)) => Line::Output { pane, bytes: unescape(rest.unwrap_or_default()) },
        (b"%window-close" | b"%unlinked-window-close", Some(window)) => Line::WindowClosed(window),
        (b"%exit", _) => Line::Exit,
        _ => Line::Other,
    }
}

/// Control characters and the backslash come as three octal digits. All other bytes come as they are.
fn unescape(mut text: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(text.len());
    while let Some(at) = memchr::memchr(b'\\', text) {
        bytes.extend_from_slice(&text[..at]);
        text = match &text[at + 1..] {
            [a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', rest @ ..] => {
                bytes.push((a - b'0') << 6 | (b - b'0') << 3 | (c - b'0'));
                rest
            }
            rest => {
                bytes.push(b'\\');
                rest
            }
        };
    }
    bytes.extend_from_slice(text);
    bytes
}

/// One line, so that a link that drops delivers all of `bytes` or none. Empty for no bytes: an empty line
/// would detach the client.
pub fn send_keys(pane: u32, bytes: &[u8]) -> String {
    let command = |keys: &[u8]| {
        keys.iter().fold(format!("send-keys -t %{pane} -H"), |mut command, key| {
            let _ = write!(command, " {key:x}");
            command
        })
    };
    let is_printable = |byte: &u8| matches!(byte, b' '..=b'~');
    let (mut commands, mut keys) = (Vec::new(), Vec::new());
    for run in bytes.chunk_by(|a, b| is_printable(a) == is_printable(b)) {
        if run.len() >= MIN_TEXT_BYTES && is_printable(&run[0]) {
            commands.extend(std::mem::take(&mut keys).chunks(KEYS_PER_COMMAND).map(command));
            commands.push(format!("send-keys -t %{pane} -l -- \"{}\"", escape(run)));
        } else {
            keys.extend_from_slice(run);
        }
    }
    commands.extend(keys.chunks(KEYS_PER_COMMAND).map(command));
    if commands.is_empty() { String::new() } else { commands.join(" ; ") + "\n" }
}

/// For printable ASCII between double quotes.
fn escape(text: &[u8]) -> String {
    text.iter().fold(String::new(), |mut escaped, &byte| {
        if b"\"\\$~#".contains(&byte) {
            let _ = write!(escaped, "\\{byte:03o}");
        } else {
            escaped.push(byte.into());
        }
        escaped
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_keeps_every_byte() {
        let bytes = b" a\\b \xff\x1b[0m\r\n".to_vec();
        assert_eq!(parse(b"%output %12  a\\134b \xff\\033[0m\\015\\012"), Line::Output { pane: 12, bytes });
    }

    #[test]
    fn notifications_are_told_apart() {
        assert_eq!(parse(b"%unlinked-window-close @3"), Line::WindowClosed(3));
        assert_eq!(parse(b"%exit server exited"), Line::Exit);
        assert_eq!(parse(b"%begin 1 2 0"), Line::Other);
        assert_eq!(parse(b""), Line::Other);
    }

    #[test]
    fn keys_are_never_syntax() {
        assert_eq!(send_keys(1, b";\n"), "send-keys -t %1 -H 3b a\n");
        assert_eq!(send_keys(1, b""), "");
        assert_eq!(send_keys(1, &[b'\n'; 1200]).matches(" ; ").count(), 2);
        assert_eq!(
            send_keys(1, b"\t-print \"$HOME\\\" # ~;\n"),
            concat!(
                r#"send-keys -t %1 -H 9 ; send-keys -t %1 -l -- "-print \042\044HOME\134\042 \043 \176;""#,
                " ; send-keys -t %1 -H a\n"
            )
        );
    }
}
