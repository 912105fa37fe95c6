//! Reads a line of the journal or of a log file, and tells its message from its time.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::store::LogLine;
use crate::text;

const MAX_LINE_BYTES: usize = 2000;

fn tidy(line: &str) -> String {
    let line = text::printable(line.trim());
    line[..line.floor_char_boundary(MAX_LINE_BYTES)].into()
}

/// An entry of `journalctl --output=json`, and its cursor.
pub fn journal_line(entry: &[u8]) -> Option<(LogLine, String)> {
    let entry: Value = serde_json::from_slice(entry).ok()?;
    let field = |name: &str| match &entry[name] {
        Value::String(text) => Some(tidy(text)),
        // What is not UTF-8, or has a control character, comes as numbers.
        Value::Array(bytes) => Some(tidy(&text::decode(&Vec::from_iter(
            bytes.iter().filter_map(|it| it.as_u64()?.try_into().ok()),
        )))),
        _ => None,
    };
    let writer =
        ["SYSLOG_IDENTIFIER", "_SYSTEMD_UNIT", "_COMM"].into_iter().find_map(field).unwrap_or_default();
    let time = jiff::Timestamp::from_microsecond(field("__REALTIME_TIMESTAMP")?.parse().ok()?).ok()?;
    let message = format!("{writer}: {}", field("MESSAGE")?);
    Some((
        LogLine { text: format!("{time:.0} {message}"), writer, message },
        entry["__CURSOR"].as_str()?.into(),
    ))
}

/// Other numbers stay, since `error 5` and `error 13` are two messages.
pub fn file_line(name: &str, line: &str) -> Option<LogLine> {
    static TIME_OR_PID: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let date =
            r"[0-9]{4}[-/][0-9]{2}[-/][0-9]{2}[T ]|[0-9]{2}/[A-Za-z]{3}/[0-9]{4}:|[A-Z][a-z]{2} +[0-9]+ ";
        let time = r"[0-9]{2}:[0-9]{2}:[0-9]{2}([.,][0-9]+)?(Z|[-+][0-9:]{4,5})?";
        Regex::new(&format!(r"({date})?{time}|^\[ *[0-9]+\.[0-9]+\]|\[[0-9]+\]:")).ok()
    });
    let text = Some(tidy(line)).filter(|text| !text.is_empty())?;
    let message = TIME_OR_PID.as_ref()?.replace_all(&text, "").into_owned();
    Some(LogLine { text, writer: name.into(), message })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_or_pid_makes_no_new_message_and_another_number_does() {
        let same = |a, b| file_line("log", a).unwrap().message == file_line("log", b).unwrap().message;
        assert!(same("Jan  9 10:00:01 box app[12]: up", "Feb 10 11:30:59 box app[345]: up"));
        assert!(same("2026-01-09T10:00:01.5+01:00 up", "2026-02-10T11:30:59.25+01:00 up"));
        assert!(same("[    1.000000] usb gone", "[ 1234.567890] usb gone"));
        assert!(!same("10:00:01 error 5", "10:00:01 error 13"));
    }

    #[test]
    fn a_binary_journal_message_is_read_as_text() {
        let entry =
            br#"{"__CURSOR":"c","__REALTIME_TIMESTAMP":"0","_COMM":"app","MESSAGE":[27,91,49,109,104,105]}"#;
        let (line, cursor) = journal_line(entry).unwrap();
        assert_eq!((line.text.as_str(), cursor.as_str()), ("1970-01-01T00:00:00Z app: hi", "c"));
    }
}
