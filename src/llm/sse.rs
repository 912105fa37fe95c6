//! Server-sent events, from servers that bend the format.

use bytes::Bytes;
use eventsource_stream::{EventStreamError, Eventsource};
use futures::{Stream, StreamExt, stream};

use super::endpoint::MAX_BODY;
use super::error::root_cause;

const MAX_LINE: usize = 4 << 20;

/// The data of each event. An error is the reason why the stream broke.
pub(super) fn events<E: std::error::Error + 'static>(
    body: impl Stream<Item = Result<Bytes, E>>,
) -> impl Stream<Item = Result<String, String>> {
    let mut cleaner = Cleaner::default();
    let cleaned = body.map(Some).chain(stream::once(async { None })).map(move |chunk| match chunk {
        Some(Ok(bytes)) => cleaner.feed(&bytes),
        Some(Err(error)) => Err(root_cause(&error)),
        None => cleaner.feed(b"\n\n"),
    });
    cleaned.eventsource().map(|event| match event {
        Ok(event) if event.event == "error" => Ok(as_error(&event.data)),
        Ok(event) => Ok(event.data),
        Err(EventStreamError::Transport(why)) => Err(why),
        Err(other) => Err(other.to_string()),
    })
}

fn as_error(data: &str) -> String {
    match serde_json::from_str(data).unwrap_or_else(|_| serde_json::Value::from(data)) {
        wrapped if wrapped.get("error").is_some() => wrapped.to_string(),
        bare => serde_json::json!({ "error": bare }).to_string(),
    }
}

/// eventsource-stream panics on a BOM, ends on bad UTF-8, ignores `error:` lines and drops a last event
/// that has no blank line. It gets whole, valid lines from here.
#[derive(Default)]
struct Cleaner {
    line: Vec<u8>,
    total: usize,
}

impl Cleaner {
    fn feed(&mut self, bytes: &[u8]) -> Result<String, String> {
        self.total += bytes.len();
        let mut clean = String::new();
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.line.extend(piece);
            if self.line.len() > MAX_LINE || self.total > MAX_BODY {
                return Err("it is over the limit of 4 MiB a line or 64 MiB in all".into());
            }
            if piece.ends_with(b"\n") {
                clean += &clean_line(&String::from_utf8_lossy(&std::mem::take(&mut self.line)));
            }
        }
        Ok(clean)
    }
}

fn clean_line(line: &str) -> String {
    let line = line.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
    match line.split_once(':') {
        Some(("error", data)) => format!("\nevent: error\ndata:{data}\n\n"),
        // Some servers put no blank line between events, and some send bare lines of JSON.
        Some(("data", data)) if is_whole(data) => format!("{line}\n\n"),
        _ if is_whole(line) => format!("data: {line}\n\n"),
        _ => format!("{line}\n"),
    }
}

fn is_whole(data: &str) -> bool {
    data.trim_start().starts_with('{') && serde_json::from_str::<serde::de::IgnoredAny>(data).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_bent_stream_reads_the_same_however_it_is_cut() {
        let body = b"\xef\xbb\xbfdata: {\"a\":\"\xc3\xa9\xff\"}\r\ndata: {}\r\n\r\n: ping\n\n\
                     error: {\"message\":\"no\"}\n\ndata: {\"b\":\ndata: 1}\n\ndata: [DONE]";
        for size in 1..body.len() {
            let chunks = body.chunks(size).map(|it| Ok::<_, std::io::Error>(Bytes::copy_from_slice(it)));
            let read: Vec<_> = events(stream::iter(chunks)).map(Result::unwrap).collect().await;
            let error = r#"{"error":{"message":"no"}}"#;
            assert_eq!(read, ["{\"a\":\"é\u{fffd}\"}", "{}", error, "{\"b\":\n1}", "[DONE]"]);
        }
    }
}
