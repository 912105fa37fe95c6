//! Recognises the secrets among a program's arguments and variables.

use serde_json::Value;

use super::{HANDLE_PREFIX, MASK};

const MAX_VALUE_BYTES: usize = 16 * 1024;

/// A name that ends in one of these holds a secret, whatever its value looks like.
const CERTAIN: &[&str] = &["password", "passwd", "passphrase", "secret", "token", "apikey", "sshpass"];
/// The same, but only as a word of its own: `--db-pass`, and not `--bypass`.
const CERTAIN_WORDS: &[&str] = &["pass", "pw", "pwd"];
const KINDS_OF_KEY: &[&str] =
    &["access", "account", "api", "auth", "encryption", "master", "private", "secret", "signing"];
/// A name with one of these holds a secret if its value looks like one.
const POSSIBLE: &[&str] = &["auth", "cookie", "credential", "credentials", "key", "pat"];
/// These begin the name of a switch, which takes no value.
const SWITCHES: &[&str] = &["ask", "no", "print", "prompt", "read", "require", "show", "skip", "use"];
/// These end a name that only tells about a secret.
const ABOUT: &[&str] = &["dir", "endpoint", "file", "id", "name", "path", "sock", "type", "url"];
/// How the tokens of well-known issuers begin.
const MARKS: &[&str] = &[
    "AIza",
    "AKIA",
    "eyJ",
    "gho_",
    "ghp_",
    "ghs_",
    "github_pat_",
    "glpat-",
    "hf_",
    "sk-",
    "sk_live_",
    "xox",
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Secret {
    pub value: String,
    /// What stands just before it where no name does, such as `user:` in a URL.
    pub lead: Option<String>,
}

impl From<&str> for Secret {
    fn from(value: &str) -> Self {
        Self { value: value.into(), lead: None }
    }
}

/// `words` are arguments in their order, or variables as `NAME=VALUE`.
pub fn in_words(words: &[impl AsRef<str>]) -> Vec<Secret> {
    let (mut found, mut flag) = (Vec::new(), None);
    for word in words.iter().map(AsRef::as_ref) {
        match flag {
            Some("-u" | "--user") => found.extend(word.split_once(':').and_then(of_login)),
            Some(flag) if !word.starts_with('-') && holds_secret(flag, word) => found.push(word.into()),
            _ => {}
        }
        if let Some((name, value)) = word.split_once('=').filter(|(name, _)| name.chars().all(is_of_name))
            && holds_secret(name, value)
        {
            found.push(value.into());
        } else {
            found.extend(inside(word));
        }
        found.extend(in_urls(word));
        flag = Some(word).filter(|word| word.starts_with('-') && word.chars().all(is_of_name));
    }
    found.retain(|Secret { value, .. }| {
        (1..=MAX_VALUE_BYTES).contains(&value.len())
            && !value.contains(MASK)
            && !value.starts_with(HANDLE_PREFIX)
    });
    found
}

/// `text` is the value of the flag, variable or field `name`. It may be a whole command line.
pub fn in_value(name: &str, text: &str) -> Vec<Secret> {
    let mut found = match name {
        "" => in_words(&[text]),
        _ if name.starts_with('-') => in_words(&[name, text]),
        _ => in_words(&[format!("{name}={text}")]),
    };
    if matches!(name, "args" | "command" | "env" | "passing") || found.is_empty() {
        found.extend(in_words(&shell_words::split(text).unwrap_or_default()));
    }
    found
}

/// The arguments of a tool call that hand words to a program.
pub fn given_in_call(tool: &str, arguments: &Value) -> Value {
    // In other gdb commands, `token=5` is about a variable of the program.
    let starts = ["r ", "run ", "start ", "starti ", "set args ", "set env"];
    let is_given = |key: &String, value: &mut Value| match &**key {
        "command" if tool.starts_with("gdb_") => {
            value.as_str().is_some_and(|command| starts.iter().any(|start| command.starts_with(start)))
        }
        "name" | "value" => tool.starts_with("configuration_"),
        key => matches!(key, "args" | "command" | "env" | "passing"),
    };
    let mut fields = arguments.as_object().cloned().unwrap_or_default();
    fields.retain(is_given);
    fields.into()
}

/// Those in a connection string, a query, JSON or a header, and the tokens whose issuers mark them.
fn inside(word: &str) -> Vec<Secret> {
    let mut values = Vec::new();
    for (at, separator) in word.match_indices(['=', ':']) {
        let (before, rest) = (word[..at].trim_end_matches('"'), &word[at + 1..]);
        let name = &before[before.trim_end_matches(is_of_name).len()..];
        // `token:abc` is as likely a path, an image or a user's name.
        if separator == ":" && !rest.starts_with([' ', '"']) {
            continue;
        }
        let rest = rest.trim_start();
        let value = match rest.chars().next() {
            Some(quote @ ('"' | '\'')) => rest[1..].split(quote).next(),
            _ if name.eq_ignore_ascii_case("authorization") => rest.rsplit(' ').next(),
            _ => rest.split([' ', ';', '&', ',']).next(),
        };
        values.extend(value.filter(|value| holds_secret(name, value)));
    }
    let is_marked = |part: &&str| MARKS.iter().any(|mark| part.starts_with(mark));
    let parts = word.split(|c| !is_of_name(c)).filter(is_marked);
    values.extend(parts.filter(|part| part.len() >= 20 && looks_random(part.as_bytes())));
    values.into_iter().map(Secret::from).collect()
}

/// The password of each `scheme://user:password@host`, or of a bare `user:password@host`.
fn in_urls(word: &str) -> Vec<Secret> {
    let bare =
        word.rsplit_once('@').filter(|(_, host)| !word.contains("://") && !host.starts_with("sha256:"));
    let bare = bare.map(|(login, _)| login.split_once('=').map_or(login, |(_, login)| login));
    let bare = bare.filter(|login| {
        let is_user = |user: &str| user.chars().all(is_of_name) && user != "mailto";
        !login.contains([' ', '/']) && login.split(':').next().is_some_and(is_user)
    });
    let of_urls = word.split("://").skip(1).filter_map(|rest| {
        // A password should have its `/` and `?` encoded, and often has not.
        let end = rest.find('@').filter(|&at| !has_path_before(&rest[..at]))?;
        let end = rest[end..].find(['/', '?', ' ', ',']).map_or(rest.len(), |more| end + more);
        Some(rest[..end].rsplit_once('@')?.0)
    });
    let secrets = of_urls.chain(bare).filter_map(|login| of_login(login.split_once(':')?));
    secrets.flat_map(|secret| [Secret::from(&*percent_decoded(&secret.value)), secret]).collect()
}

/// Whether the start of a URL is `host/…` or `host:port/…`, so that an `@` further on ends no password.
fn has_path_before(start: &str) -> bool {
    start.split_once(['/', '?', ' ']).is_some_and(|(host, _)| {
        host.rsplit_once(':').is_none_or(|(_, port)| port.bytes().all(|byte| byte.is_ascii_digit()))
    })
}

fn of_login((user, password): (&str, &str)) -> Option<Secret> {
    // As in `--user 1000:1000`, and in C++.
    let is_other =
        (user.parse::<u32>().is_ok() && password.parse::<u32>().is_ok()) || password.starts_with(':');
    let user = if user.is_empty() { "/" } else { user };
    (!is_other).then(|| Secret { value: password.into(), lead: Some(format!("{user}:")) })
}

fn percent_decoded(text: &str) -> String {
    let mut pieces = text.split('%');
    let mut bytes = pieces.next().unwrap_or_default().as_bytes().to_vec();
    for piece in pieces {
        match piece.get(..2).and_then(|digits| u8::from_str_radix(digits, 16).ok()) {
            Some(byte) => bytes.extend([byte].iter().chain(&piece.as_bytes()[2..])),
            None => bytes.extend(b"%".iter().chain(piece.as_bytes())),
        }
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

pub(super) fn is_of_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | '.')
}

/// The words of `--dbPassword` or `APP_TOKEN`, in lower case.
fn words_of(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for (c, before) in name.chars().zip(std::iter::once(' ').chain(name.chars())) {
        if c.is_ascii_uppercase() && before.is_ascii_lowercase() {
            spaced.push(' ');
        }
        spaced.push(c.to_ascii_lowercase());
    }
    spaced.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| !word.is_empty()).map(Into::into).collect()
}

fn is_certain(word: &str) -> bool {
    CERTAIN.iter().any(|end| word.ends_with(end)) || CERTAIN_WORDS.contains(&word) || word == "authorization"
}

pub(super) fn is_secret_name(name: &str) -> bool {
    match &words_of(name)[..] {
        _ if name == "PWD" => false,
        [first, _, ..] if SWITCHES.contains(&&**first) => false,
        [.., kind, last] if last == "key" => KINDS_OF_KEY.contains(&&**kind),
        [.., last] => is_certain(last),
        [] => false,
    }
}

fn holds_secret(name: &str, value: &str) -> bool {
    let words = words_of(name);
    let is_setting = ["true", "false", "yes", "no", "on", "off", "none"].contains(&&*value.to_lowercase())
        || (value.len() < 3 && value.parse::<u8>().is_ok())
        || value.strip_prefix('$').is_some_and(|rest| rest.starts_with(['{', '(']));
    // To mask a file's name would garble every path beside it. A key in base64 may begin with a slash too, but soon
    // has a capital.
    let is_path = match value.splitn(3, '/').collect::<Vec<_>>()[..] {
        ["." | ".." | "~", _, ..] => true,
        ["", folder, _] => !folder.contains(|c: char| c.is_ascii_uppercase()) || folder == "Users",
        _ => false,
    };
    let is_possible = words.iter().any(|word| is_certain(word) || POSSIBLE.contains(&&**word))
        && words.last().is_some_and(|last| !ABOUT.contains(&&**last));
    match is_secret_name(name) {
        true => !is_setting && !is_path,
        false => {
            let is_file = is_path || value.rsplit_once('.').is_some_and(|(_, ending)| ending.len() <= 4);
            is_possible && !is_file && value.len() >= 12 && looks_random(value.as_bytes())
        }
    }
}

/// Whether these bytes are unlike a word, a name in code or a number.
pub(super) fn looks_random(bytes: &[u8]) -> bool {
    let humps =
        bytes.windows(2).filter(|it| it[0].is_ascii_lowercase() && it[1].is_ascii_uppercase()).count();
    let is_consonant = |byte: &u8| byte.is_ascii_alphabetic() && !b"aeiouyAEIOUY".contains(byte);
    let is_odd = |byte: &u8| byte.is_ascii_digit() || b"!#$%&*+?@^~".contains(byte);
    bytes.iter().any(u8::is_ascii_alphabetic)
        && (bytes.iter().any(is_odd)
            || 4 * humps >= bytes.len()
            || bytes.windows(6).any(|run| run.iter().all(is_consonant)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn values(line: &str) -> Vec<String> {
        let found = in_words(&shell_words::split(line).unwrap());
        let mut values: Vec<_> = found.into_iter().map(|secret| secret.value).collect();
        values.sort();
        values.dedup();
        values
    }

    #[test]
    fn a_secret_is_found_by_its_name_its_place_or_its_mark() {
        for (line, secret) in [
            ("--password=x", "x"),
            ("-v --db-pass 'two words' file", "two words"),
            ("-DdbPassword=a=b", "a=b"),
            ("PGPASSWORD=postgres", "postgres"),
            ("AWS_SECRET_ACCESS_KEY=/Kq9/z", "/Kq9/z"),
            ("--key 9f86d081884c7d65", "9f86d081884c7d65"),
            ("SECRET_KEY_BASE=9f86d081884c7d65", "9f86d081884c7d65"),
            ("postgres://u:pw@db", "pw"),
            ("DATABASE_URL=redis://:p@ss@db:6379/0?x=a@b", "p@ss"),
            ("--dsn=amqp://u:a/b@db/vhost", "a/b"),
            ("root:toor@tcp/db", "toor"),
            ("-u admin:letmein", "letmein"),
            ("'host=db password=abc user=u'", "abc"),
            ("'Server=db;Pwd=abc;'", "abc"),
            ("https://db/?a=1&access_token=abc&b=2", "abc"),
            (r#"'{"user": "u", "password": "a b"}'"#, "a b"),
            ("-H 'Authorization: Bearer abc.def'", "abc.def"),
            ("ghp_16C7e42F292c6912E7710c8", "ghp_16C7e42F292c6912E7710c8"),
        ] {
            assert_eq!(values(line), [secret], "{line}");
        }
        assert_eq!(values("https://u:a%40b@db"), ["a%40b", "a@b"]);
    }

    #[test]
    fn ordinary_arguments_and_variables_hold_none() {
        for line in [
            "PWD=/home/u/v1/project OLDPWD=/home/u SSH_AUTH_SOCK=/tmp/ssh-X1b2c3d4e5/agent.71 MAX_TOKENS=4096",
            "--token-count 5 --key name --key=server-2024.pem --pass 2 --bypass cache --tokenizer bpe",
            "--password-file /run/secrets/db1 --no-password input.txt --password --verbose USE_TOKEN=yes",
            "--private-key /etc/ssl/host --user 1000:1000 TOKEN= --password=[secret] password reset",
            r"--token /home/u/project/token PS1=${chroot:+($chroot)}\u@\h",
            "ssh://git@host:22/repo http://host:8080/a:b@c git@host:repo app:1@sha256:ab mailto:me@host",
        ] {
            assert_eq!(values(line), [""; 0], "{line}");
        }
    }
}
