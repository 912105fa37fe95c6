//! `[plugins.NAME]`: MCP servers whose tools join the registry.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;

use super::gdb::Seconds;
use crate::protocol::plugin::SEPARATOR;

const MAX_NAME_CHARS: usize = 24;

/// It starts the names of the plugin's tools, so it obeys MCP's rule for those.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct PluginName(pub String);

impl TryFrom<String> for PluginName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        if is_plain && (1..=MAX_NAME_CHARS).contains(&name.len()) && !format!("{name}_").contains(SEPARATOR) {
            return Ok(Self(name));
        }
        Err(format!(
            "a plugin's name has up to {MAX_NAME_CHARS} letters, digits, `-` and inner `_`, unlike `{name}`"
        ))
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Written")]
pub struct PluginSettings {
    pub server: Server,
    /// The tools that need no approval. What a server says of its own tools is not trusted.
    pub read_only: Vec<String>,
    pub start_timeout: Duration,
    pub call_timeout: Duration,
}

#[derive(Clone, Debug)]
pub enum Server {
    Program { program: String, args: Vec<String>, env: BTreeMap<String, String> },
    Http { url: String, token_variable: Option<String> },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    command: Option<Words>,
    #[serde(default)]
    args: Vec<String>,
    #[serde(default)]
    env: BTreeMap<String, String>,
    url: Option<String>,
    token_variable: Option<String>,
    #[serde(default)]
    read_only: Vec<String>,
    start_seconds: Option<Seconds>,
    timeout_seconds: Option<Seconds>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a program, or a list of it and its arguments")]
enum Words {
    Line(String),
    List(Vec<String>),
}

impl TryFrom<Written> for PluginSettings {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        let words = match written.command {
            Some(Words::Line(line)) => {
                shell_words::split(&line).map_err(|error| format!("`command`: {error}"))?
            }
            Some(Words::List(words)) => words,
            None => Vec::new(),
        };
        let server = match (words.split_first(), written.url) {
            (Some(_), None) if written.token_variable.is_some() => {
                return Err("`token_variable` goes with `url`. Give a program its token in `env`".into());
            }
            (None, Some(_)) if !written.args.is_empty() || !written.env.is_empty() => {
                return Err("`args` and `env` go with `command`, not with `url`".into());
            }
            (Some((program, args)), None) => Server::Program {
                program: program.clone(),
                args: [args, &written.args].concat(),
                env: written.env,
            },
            (None, Some(url)) => Server::Http { url, token_variable: written.token_variable },
            _ => return Err("a plugin needs either `command` or `url`".into()),
        };
        let limit = |given: Option<Seconds>, usual| given.map_or(Duration::from_secs(usual), |it| it.0);
        Ok(Self {
            server,
            read_only: written.read_only,
            start_timeout: limit(written.start_seconds, 10),
            call_timeout: limit(written.timeout_seconds, 60),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_setting_of_the_other_kind_of_server_is_refused() {
        for text in
            ["url = 'u'\nargs = ['a']", "url = 'u'\nenv.A = 'b'", "command = 'c'\ntoken_variable = 'T'"]
        {
            let error = toml::from_str::<PluginSettings>(text).unwrap_err();
            assert!(error.message().contains(" with `"), "{error}");
        }
    }
}
