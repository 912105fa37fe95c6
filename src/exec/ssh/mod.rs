//! The SSH transport: OpenSSH's files, one long-lived connection, and channels on it.

mod address;
mod auth;
mod channels;
mod config;
mod connection;
mod dial;
mod keys;
mod known_hosts;
mod route;
mod session;
#[cfg(test)]
mod tests;

pub use address::Address;
pub(super) use auth::PASSWORD_VARIABLE;
pub(super) use connection::{Connection, Reconnecting};
pub(super) use route::Route;

/// OpenSSH's pattern lists: `*` and `?` are wildcards, and a match on a `!pattern` overrules all others.
fn matches_list<'a>(name: &str, patterns: impl IntoIterator<Item = &'a str>) -> bool {
    let mut found = false;
    for pattern in patterns {
        match pattern.strip_prefix('!') {
            Some(excluded) if matches(name.as_bytes(), excluded.as_bytes()) => return false,
            Some(_) => {}
            None => found |= matches(name.as_bytes(), pattern.as_bytes()),
        }
    }
    found
}

/// Not `glob`, to which the `[host]:port` of known_hosts is a character class.
fn matches(name: &[u8], pattern: &[u8]) -> bool {
    let (mut n, mut p, mut last_star) = (0, 0, None);
    while n < name.len() {
        match (pattern.get(p), last_star) {
            (Some(b'*'), _) => (p, last_star) = (p + 1, Some((n, p + 1))),
            (Some(&byte), _) if byte == b'?' || byte == name[n] => (n, p) = (n + 1, p + 1),
            (_, Some((from, after))) => (n, p, last_star) = (from + 1, after, Some((from + 1, after))),
            (_, None) => return false,
        }
    }
    pattern[p..].iter().all(|&byte| byte == b'*')
}

/// Reads one of the user's text files, and refuses a huge one without loading it.
fn read_text(path: &std::path::Path, max_bytes: u64) -> std::io::Result<String> {
    use std::io::Read;
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.take(max_bytes + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > max_bytes {
        return Err(std::io::Error::other(format!("it is over the limit of {} MiB", max_bytes >> 20)));
    }
    Ok(crate::text::decode(&bytes))
}
