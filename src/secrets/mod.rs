//! Recognises secrets: in what a person types, in a stream of output, and by a file's name.

use std::ops::Range;
use std::sync::LazyLock;

use memchr::memmem;
use regex::Regex;

pub const MASK: &[u8] = b"[secret]";
const KEY_BEGINS: &[u8] = b"PRIVATE KEY-----\n";
const KEY_ENDS: &[u8] = b"-----END ";

/// What follows "password is" in a question about a program, and is no password.
const ORDINARY: &str = "a accepted always an and are as at before being buffer but by changed check copied correct \
    corrupted empty entered expired field file for freed from hash here if in incorrect input invalid is it length \
    long longer missing needed never not null nullptr of on only or over prompt read rejected required right set \
    short shorter so still stored string that the then there this to too truncated typed unknown unset used valid was \
    when which with wrong";

/// The places in `text` that hold a password or a token.
pub fn typed_secrets(text: &str) -> Vec<Range<usize>> {
    const VALUE: &str = r#"(?:"([^"\n]+)"|'([^'\n]+)'|`([^`\n]+)`|([^\s"'`]\S*))"#;
    const WORD: &str = r"(?:password|passwd|passphrase|pw)";
    static PATTERNS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
        [
            format!(r"(?:\b|_){WORD}(?: (?:for|of) \S+)?(?:\s+is:?\s+|\s*[:=]\s*){VALUE}"),
            format!(r"(?:\b(?:with|using|use|and|sudo|(?:as|user|username) \S+|\S+@\S+)|[,(-])\s*(?:the |my )?{WORD}\s+{VALUE}"),
            format!(r"\b{WORD}\s+(?:\x22([^\x22\n]+)\x22|'([^'\n]+)'|(\S*[\d!@#$%^&*]\S*))"),
            r"(?:^|[\s/])[a-z_][\w.-]*:([^\s@/:]+)@[\w\[]".into(),
            r"\b(?:login|log in as|credentials)(?: is| are|:)? [a-z_][\w-]*[/:](\S+)".into(),
            r"(?:\b|_)(?:token|api[ _-]?key|secret|bearer)(?:\s+is\s+|\s*[:=]\s*|\s+)[\x22']?([\w.+/=-]{16,})".into(),
        ]
        .iter()
        .filter_map(|pattern| Regex::new(&format!("(?i){pattern}")).ok())
        .collect()
    });
    let mut places: Vec<Range<usize>> = Vec::new();
    for captures in PATTERNS.iter().flat_map(|pattern| pattern.captures_iter(text)) {
        let Some(found) = captures.iter().skip(1).flatten().next() else { continue };
        let is_quoted = text[..found.start()].ends_with(['"', '\'', '`']);
        let value = if is_quoted {
            found.as_str()
        } else {
            found.as_str().trim_end_matches([',', '.', ';', '?', ')'])
        };
        let is_ordinary = !is_quoted && ORDINARY.split(' ').any(|word| word.eq_ignore_ascii_case(value));
        let place = found.start()..found.start() + value.len();
        if !place.is_empty()
            && !is_ordinary
            && places.iter().all(|it| it.end <= place.start || place.end <= it.start)
        {
            places.push(place);
        }
    }
    places.sort_by_key(|place| place.start);
    places
}

/// Whether a file of this name usually holds a key, a password or a token.
pub fn is_secret_file(path: &str) -> bool {
    let parts: Vec<&str> = path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    let name = parts.last().copied().unwrap_or_default();
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    if extension == "pub"
        || matches!(name, "known_hosts" | "authorized_keys")
        || parts.ends_with(&[".ssh", "config"])
    {
        return false;
    }
    let folders = [".ssh", ".gnupg", ".aws", ".kube", ".password-store", "system-connections"];
    let names = [".netrc", ".pgpass", ".git-credentials", ".pypirc", ".npmrc", ".env", "credentials.toml"];
    let beginnings = ["id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", ".env.", "wpa_supplicant.conf"];
    parts.iter().any(|part| folders.contains(part))
        || names.contains(&name)
        || beginnings.iter().any(|beginning| name.starts_with(beginning))
        || matches!(extension, "pem" | "key" | "p12" | "pfx" | "ppk" | "jks" | "keytab" | "kdbx")
        || (name.contains("_host_") && name.ends_with("_key"))
        || (parts.contains(&"etc") && matches!(name.trim_end_matches('-'), "shadow" | "gshadow"))
        || (parts.contains(&"proc") && name == "environ")
        || parts.windows(2).any(|pair| pair == ["ssl", "private"] || pair == [".docker", "config.json"])
}

/// Masks known values and the bodies of private keys in a stream, wherever its chunks are cut.
#[derive(Default)]
pub struct StreamMask {
    /// The end of the stream so far, which may turn out to be the start of a secret.
    held: Vec<u8>,
    /// How much of `held` was let through already.
    shown: usize,
    /// The last bytes let through, to find a key's first line across chunks.
    recent: Vec<u8>,
    in_key: bool,
}

impl StreamMask {
    /// Up to `lead` bytes of a possible secret pass at once, so that a terminal's echo does not lag.
    pub fn push(&mut self, chunk: &[u8], values: &[Vec<u8>], lead: usize) -> Vec<u8> {
        let mut pending = std::mem::take(&mut self.held);
        pending.extend_from_slice(chunk);
        let (mut out, mut at) = (Vec::with_capacity(pending.len()), 0);
        let first_match = |from: usize| {
            let found =
                values.iter().filter_map(|value| Some((memmem::find(&pending[from..], value)?, value.len())));
            found
                .min_by_key(|&(start, len)| (start, usize::MAX - len))
                .map(|(start, len)| (from + start, len))
        };
        while let Some((start, len)) = first_match(at) {
            out.extend_from_slice(&pending[at.max(self.shown).min(start)..start]);
            out.extend_from_slice(MASK);
            at = start + len;
        }
        let longest = values.iter().map(Vec::len).max().unwrap_or(0);
        let may_begin = |start: &usize| values.iter().any(|value| value.starts_with(&pending[*start..]));
        let doubtful = (at.max(pending.len().saturating_sub(longest))..pending.len()).find(may_begin);
        let doubtful = doubtful.unwrap_or(pending.len());
        let from = at.max(self.shown);
        let until = (doubtful + lead).clamp(from, pending.len());
        out.extend_from_slice(&pending[from..until]);
        (self.held, self.shown) = (pending.split_off(doubtful), until - doubtful);
        self.without_keys(out)
    }

    /// What was held back, now that it is known to be no secret.
    pub fn finish(mut self) -> Vec<u8> {
        let rest = self.held.split_off(self.shown);
        self.without_keys(rest)
    }

    fn without_keys(&mut self, chunk: Vec<u8>) -> Vec<u8> {
        let window = KEY_BEGINS.len() + KEY_ENDS.len() + 16;
        let seam = [&self.recent[..], &chunk[..chunk.len().min(window)]].concat();
        let has_marker = |bytes| memmem::find(bytes, b"PRIVATE KEY-----").is_some();
        if !self.in_key && !has_marker(&chunk) && !has_marker(&seam) {
            self.recent.extend_from_slice(&chunk[chunk.len().saturating_sub(window)..]);
            self.recent.drain(..self.recent.len().saturating_sub(window));
            return chunk;
        }
        let mut out = Vec::new();
        for byte in chunk {
            if byte != b'\r' {
                self.recent.push(byte);
                self.recent.drain(..self.recent.len().saturating_sub(window));
            }
            // A key's body is base64, perhaps indented or with line numbers, so anything else ends it.
            self.in_key &= byte.is_ascii_alphanumeric() || b"+/=:\t \r\n".contains(&byte);
            if !self.in_key {
                out.push(byte);
                if byte == b'\n'
                    && self.recent.ends_with(KEY_BEGINS)
                    && memmem::find(&self.recent, KEY_ENDS).is_none()
                {
                    self.in_key = true;
                    out.extend([MASK, b"\r\n"].concat());
                }
            }
        }
        out
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn typed_passwords_are_found_and_talk_about_passwords_is_not() {
        let found =
            |text: &'static str| typed_secrets(text).into_iter().map(|at| &text[at]).collect::<Vec<_>>();
        for (text, secret) in [
            ("connect to 10.0.0.2 as pi with password raspberry, then look", "raspberry"),
            ("user debian, password debian.", "debian"),
            ("The password is 'two words' ok", "two words"),
            ("the password for root is hunter2", "hunter2"),
            ("ssh root@board password letmein", "letmein"),
            ("password S3cret!", "S3cret!"),
            ("DB_PASSWORD=abc", "abc"),
            ("go to pi:raspberry@board", "raspberry"),
            ("login debian/debian", "debian"),
            ("my api key is sk-0123456789abcdefXYZ", "sk-0123456789abcdefXYZ"),
        ] {
            assert_eq!(found(text), [secret], "{text}");
        }
        for text in
            ["why does the password check crash?", "password is NULL here", "token = next(p)", "pi@board:22"]
        {
            assert_eq!(found(text), [""; 0], "{text}");
        }
    }

    #[test]
    fn key_files_are_told_from_their_neighbours() {
        for path in
            ["/root/.ssh/id_ed25519", "~/.ssh/work", "/etc/./shadow", "tls/server.key", "/proc/1/environ"]
        {
            assert!(is_secret_file(path), "{path}");
        }
        for path in ["/root/.ssh/id_rsa.pub", ".ssh/config", "/etc/passwd", "src/shadow.c", "src/key.c"] {
            assert!(!is_secret_file(path), "{path}");
        }
    }

    fn masked(text: &str, chunk: usize, lead: usize) -> String {
        let (mut mask, values) = (StreamMask::default(), [b"tok-tok-0123456789".to_vec()]);
        let mut out: Vec<u8> =
            text.as_bytes().chunks(chunk).flat_map(|it| mask.push(it, &values, lead)).collect();
        out.extend(mask.finish());
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn every_chunking_masks_the_same() {
        let key = "-----BEGIN EC PRIVATE KEY-----\nAAAA\nBB==\n-----END EC PRIVATE KEY-----\nafter\n";
        let text = format!("a tok-tok-tok-0123456789 b\n{key}tok-to");
        let wanted = format!("a tok-[secret] b\n{}tok-to", key.replace("AAAA\nBB==\n", "[secret]\r\n"));
        for chunk in 1..text.len() {
            assert_eq!(masked(&text, chunk, 0), wanted, "chunks of {chunk}");
        }
    }

    #[test]
    fn a_terminal_shows_no_more_than_the_lead() {
        assert_eq!(masked("x tok-tok-0123456789 tok-y", 1, 3), "x tok[secret] tok-y");
    }
}
