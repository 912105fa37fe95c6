//! What can go wrong with a model server, sorted by what the caller can do about it.

use serde_json::Value;

use crate::bus::Cancelled;
use crate::text;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The input does not fit. The counts are in tokens, where the server tells.
    #[error("{message}")]
    Overflow { message: String, prompt: Option<u64>, window: Option<u64> },
    /// The server or the model's template has no native tool calls.
    #[error("{0}")]
    NoTools(String),
    /// The server is loading or busy. The same request may work after a wait.
    #[error("{0}")]
    Busy(String),
    /// The reply went wrong on the way. A second try may work.
    #[error("{0}")]
    Broken(String),
    #[error("{0}")]
    Unreachable(String),
    /// The server has no such path or model.
    #[error("{0}")]
    NotFound(String),
    /// The key is known, and may not do this.
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Cancelled(#[from] Cancelled),
}

const OVERFLOW_SIGNS: [&str; 10] = [
    "exceed_context_size",
    "context_length_exceeded",
    "context length",
    "context size",
    "context window",
    "prompt is too long",
    "too large to process",
    "input is too long",
    "larger than the max context",
    "exceeds the maximum number of tokens",
];
const NO_TOOLS_SIGNS: [&str; 4] =
    ["does not support tools", "requires --jinja", "--enable-auto-tool-choice", "support tool use"];

impl Error {
    /// Reads an error body. `status` is that of the response, so 200 for an error inside a stream.
    /// `key_place` says where this server's key goes.
    pub(super) fn from_body(server: &str, key_place: &str, status: u16, body: &str) -> Self {
        let json: Value = serde_json::from_str(body).unwrap_or_default();
        // Gemini wraps its error in an array.
        let json = json.get(0).unwrap_or(&json);
        let error = json.get("error").unwrap_or(json);
        let said = [&error["message"], error, &json["detail"]].into_iter().find_map(Value::as_str);
        let said = said.unwrap_or(if body.trim_start().starts_with('<') { "a web page" } else { body });
        let said = text::printable(&text::head_and_tail(said.trim(), 400)).replace('\n', " ");
        let status = match error["code"].as_u64() {
            Some(code @ 400..600) if status == 200 => code,
            _ => status.into(),
        };
        let message =
            format!("The model server at {server} answered {status}: {}.", said.trim_end_matches('.'));
        let lower = body.to_lowercase();
        let shows = |signs: &[&str]| signs.iter().any(|sign| lower.contains(sign));
        match status {
            // It is over the account's tokens a minute, so no wait lets it through.
            413 | 429 if shows(&["request too large"]) => {
                let limit =
                    lower.split_once("limit ").and_then(|(_, rest)| rest.split(',').next()?.parse().ok());
                Self::Overflow { message, prompt: None, window: limit }
            }
            _ if shows(&OVERFLOW_SIGNS) || status == 413 => Self::Overflow {
                message,
                prompt: error["n_prompt_tokens"].as_u64(),
                window: error["n_ctx"].as_u64(),
            },
            _ if shows(&NO_TOOLS_SIGNS) => Self::NoTools(message),
            401 | 403 if shows(&["scope", "permission"]) => Self::Forbidden(message),
            401 | 403 => Self::Refused(format!("{message} Give its key in {key_place} in the config.")),
            404 | 405 | 501 => Self::NotFound(format!(
                "{message} Check the model's name, and that the URL is an OpenAI-compatible base, which \
                 usually ends in /v1."
            )),
            429 if shows(&["insufficient_quota"]) => Self::Refused(message),
            408 | 429 | 502..=504 | 529 => Self::Busy(message),
            200 | 500.. => Self::Broken(format!("{message} Its own log may say more.")),
            _ => Self::Refused(message),
        }
    }
}

/// The innermost cause, which is the one that says "connection refused".
pub(super) fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}

#[cfg(test)]
mod tests {
    use super::Error;

    #[test]
    fn each_servers_wording_is_sorted_into_its_kind() {
        let sort = |status, body| Error::from_body("here", "BACKTRAIL_API_KEY", status, body);
        let llama = r#"{"error":{"code":400,"message":"too big","type":"exceed_context_size_error",
                        "n_prompt_tokens":900,"n_ctx":512}}"#;
        assert!(matches!(sort(400, llama), Error::Overflow { prompt: Some(900), window: Some(512), .. }));
        let vllm = r#"{"message":"This model's maximum context length is 4096 tokens."}"#;
        assert!(matches!(sort(400, vllm), Error::Overflow { window: None, .. }));
        assert!(matches!(sort(400, r#"{"error":"gemma does not support tools"}"#), Error::NoTools(_)));
        assert!(matches!(sort(200, r#"{"error":{"code":429,"message":"slow down"}}"#), Error::Busy(_)));
        assert!(matches!(sort(429, r#"{"error":{"code":"insufficient_quota"}}"#), Error::Refused(_)));
        assert!(sort(401, "no").to_string().contains("BACKTRAIL_API_KEY"));
        assert!(sort(404, "<html>\x1b[2J</html>").to_string().contains("404: a web page."));
    }
}
