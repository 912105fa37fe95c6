//! Finds known secrets in text and in memory.
//!
//! A distinctive value is found wherever it is: whole, in part, escaped or in hex. A value that could be an ordinary
//! word is found only where it stands as the secret or by itself, so that the password `debian` leaves `/home/debian` alone.

use std::collections::BTreeSet;
use std::ops::Range;

use super::given::{Secret, is_of_name, is_secret_name, looks_random};
use crate::protocol::payload::hex;

const MAX_SECRETS: usize = 1000;
/// A piece of a distinctive value is masked from this length, and from half of it next to a cut.
const PIECE_BYTES: usize = 8;
/// A shorter value that stands by itself is more likely a number or a name in code than the secret.
const WORD_BYTES: usize = 6;
/// No word is so long.
const LONG_BYTES: usize = 16;
/// The search starts from blocks of this size. Every piece holds one.
const BLOCK_BYTES: usize = PIECE_BYTES / 2;
const BUCKETS: usize = 4096;

#[derive(Default)]
pub struct Known {
    secrets: Vec<Secret>,
    needles: Vec<Needle>,
    /// By a block's first two bytes: its needle, and its offset there.
    blocks: Vec<Vec<(usize, usize)>>,
}

/// One way in which a secret is written.
struct Needle {
    bytes: Vec<u8>,
    form: Form,
}

enum Form {
    Distinctive,
    Ordinary {
        lead: Option<String>,
    },
    /// With the characters that a byte takes.
    Hex(usize),
}

pub(super) struct Found {
    pub range: Range<usize>,
    pub is_hex: bool,
}

impl Known {
    pub fn is_empty(&self) -> bool {
        self.secrets.is_empty()
    }

    pub fn add(&mut self, secret: Secret) {
        if secret.value.is_empty() || self.secrets.len() >= MAX_SECRETS || self.secrets.contains(&secret) {
            return;
        }
        let (value, bytes) = (&secret.value, secret.value.as_bytes());
        let is_word = bytes.len() < LONG_BYTES && bytes.iter().all(u8::is_ascii_alphabetic);
        let is_distinctive = (bytes.len() >= 12 && !is_word) || (bytes.len() >= 6 && looks_random(bytes));
        for spelling in BTreeSet::from([
            value.clone(),
            as_gdb_prints(value),
            value.replace('\'', r"'\''"),
            value.replace('\'', super::QUOTE_STAND_IN),
        ]) {
            let lead = secret.lead.clone();
            self.add_needle(
                spelling,
                if is_distinctive { Form::Distinctive } else { Form::Ordinary { lead } },
            );
        }
        if is_distinctive {
            // A little-endian word shows its bytes backwards.
            let backwards: Vec<_> = bytes.iter().rev().copied().collect();
            self.add_needle(hex(&backwards), Form::Hex(2));
            for between in ["", " ", "\t0x", ", 0x"] {
                let spelling = Vec::from_iter(bytes.chunks(1).map(hex)).join(between);
                self.add_needle(spelling, Form::Hex(2 + between.len()));
            }
        }
        self.secrets.push(secret);
    }

    fn add_needle(&mut self, spelling: String, form: Form) {
        let bytes = spelling.into_bytes();
        self.blocks.resize_with(BUCKETS, Vec::new);
        let last = bytes.len().saturating_sub(BLOCK_BYTES);
        let step = if let Form::Hex(width) = form { BLOCK_BYTES * width } else { BLOCK_BYTES };
        // A run of one byte would match at each byte of a page of zeros.
        let is_run =
            |offset: usize| offset > 0 && bytes[offset..offset + BLOCK_BYTES] == [bytes[offset]; BLOCK_BYTES];
        for offset in (0..last).step_by(step).chain([last]).filter(|&offset| !is_run(offset)) {
            for second in bytes.get(offset + 1).map_or(0..=u8::MAX, |&second| second..=second) {
                self.blocks[bucket(bytes[offset], second)].push((self.needles.len(), offset));
            }
        }
        self.needles.push(Needle { bytes, form });
    }

    /// In order, and apart from each other.
    pub(super) fn find(&self, text: &[u8]) -> Vec<Found> {
        let mut all: Vec<Found> = Vec::new();
        let mut at = if self.is_empty() { text.len() } else { 0 };
        while at < text.len() {
            let blocks = &self.blocks[bucket(text[at], if at + 1 < text.len() { text[at + 1] } else { 0 })];
            let mut next = at + 1;
            for &(needle, offset) in blocks {
                let needle = &self.needles[needle];
                let Some(mut range) = needle.around(text, at, offset) else { continue };
                while let Some(last) = all.pop_if(|last| last.range.end >= range.start) {
                    range = last.range.start.min(range.start)..last.range.end.max(range.end);
                }
                next = next.max(range.end.saturating_sub(BLOCK_BYTES));
                all.push(Found { range, is_hex: matches!(needle.form, Form::Hex(_)) });
            }
            at = next;
        }
        all
    }

    /// How many bytes at the end of `text` may be the start of a secret.
    pub(super) fn doubtful(&self, text: &[u8]) -> usize {
        let of_needle = |needle: &Needle| {
            let begins = |&length: &usize| {
                let (before, end) = text.split_at(text.len() - length);
                needle.bytes.starts_with(end)
                    && match &needle.form {
                        Form::Distinctive => true,
                        Form::Ordinary { lead } => {
                            is_named(before, lead)
                                || matches!(before.last(), None | Some(b'"' | b'\'' | b'\n'))
                                || needle.bytes.len() >= WORD_BYTES && before.ends_with(b" ")
                        }
                        Form::Hex(_) => false,
                    }
            };
            (1..=needle.bytes.len().min(text.len()).min(2 * LONG_BYTES)).rev().find(begins)
        };
        self.needles.iter().filter_map(of_needle).max().unwrap_or(0)
    }

    /// Overwrites each secret with stars, so that offsets and line numbers stay. `None` if there is none.
    pub fn blank(&self, bytes: &[u8]) -> Option<Vec<u8>> {
        let found = Some(self.find(bytes)).filter(|found| !found.is_empty())?;
        let mut blanked = bytes.to_vec();
        for Found { range, .. } in found {
            blanked[range].iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = b'*');
        }
        Some(blanked)
    }
}

fn bucket(first: u8, second: u8) -> usize {
    (usize::from(first) << 5 ^ usize::from(second)) % BUCKETS
}

fn as_gdb_prints(value: &str) -> String {
    let escaped = |byte: u8| match byte {
        b'"' | b'\\' | b'\n' | b'\t' => byte.escape_ascii().to_string(),
        b' '..=b'~' => char::from(byte).into(),
        _ => format!("\\{byte:03o}"),
    };
    value.bytes().map(escaped).collect()
}

impl Needle {
    /// What to mask, if the needle's byte at `offset` is the text's at `at`.
    fn around(&self, text: &[u8], at: usize, offset: usize) -> Option<Range<usize>> {
        let is_same = |(a, b): &(&u8, &u8)| a == b;
        let ahead = text[at..].iter().zip(&self.bytes[offset..]).take_while(is_same).count();
        if ahead < BLOCK_BYTES.min(self.bytes.len()) {
            return None;
        }
        let back = text[..at].iter().rev().zip(self.bytes[..offset].iter().rev()).take_while(is_same).count();
        let (before, piece, after) = (&text[..at - back], &text[at - back..at + ahead], &text[at + ahead..]);
        let (is_start, is_end) = (back == offset, offset + ahead == self.bytes.len());
        let is_cut = (is_start && is_cut_after(before, after)) || (is_end && is_cut_before(before));
        // A run of zeros or dashes in a secret tells nothing, and is everywhere.
        let is_varied = || BTreeSet::from_iter(piece).len() > 4;
        let is_secret = match &self.form {
            Form::Ordinary { lead } if is_start && is_end => stands_as_secret(before, piece, after, lead),
            Form::Ordinary { lead } => {
                is_start && is_cut && (is_named(before, lead) || before.ends_with(b"\""))
            }
            _ if is_start && is_end => true,
            Form::Distinctive => {
                let is_telling =
                    piece.len() >= LONG_BYTES || (piece.len() >= PIECE_BYTES && looks_random(piece));
                is_cut || (is_telling && is_varied())
            }
            Form::Hex(width) => piece.len() >= (PIECE_BYTES - 1) * width + 2 && is_varied(),
        };
        is_secret.then_some(at - back..at + ahead)
    }
}

/// Whether a limit ended the text here: gdb's, ours, or the size of a buffer that gdb shows.
fn is_cut_after(before: &[u8], after: &[u8]) -> bool {
    let is_value = before.strip_suffix(b"\"").is_some_and(
        |before| matches!(before, [] | [.., b'='] | [.., b'=' | b'>' | b'0'..=b'9' | b'a'..=b'f', b' ']),
    );
    ["\"...", "...", "…", "\"…", "\n[…"].iter().any(|mark| after.starts_with(mark.as_bytes()))
        || (is_value && matches!(after, [b'"' | b'\\', ..]))
}

fn is_cut_before(before: &[u8]) -> bool {
    ["...", "…", "…]\n"].iter().any(|mark| before.ends_with(mark.as_bytes()))
}

/// After its name, as a whole string, on a line of its own, or as a word of a sentence.
fn stands_as_secret(before: &[u8], value: &[u8], after: &[u8], lead: &Option<String>) -> bool {
    let is_long = value.len() >= BLOCK_BYTES;
    match (before.last(), after) {
        // A key of JSON.
        (Some(b'"'), [b'"', b':', ..]) => false,
        (Some(b'"'), [b'"' | b'\\', ..]) => true,
        (Some(b'\''), [b'\'', ..])
        | (None | Some(b'\n'), [b'\n' | b'\r', ..])
        | (None | Some(0), [0, ..])
            if is_long =>
        {
            true
        }
        // Code, as in `password = x;`, and gdb's `password=password@entry=`.
        (Some(b' '), [b';', ..]) => false,
        _ if after.starts_with(b"@entry") => false,
        (
            _,
            []
            | [0..=b' ' | b'"' | b'\'' | b'`' | b'\\' | b'@' | b'&' | b',' | b';' | b')' | b']' | b'}', ..],
        )
        | (_, [b'.' | b':' | b'!'] | [b'.' | b':' | b'!', 0..=b' ', ..] | [0x80..=0xff, ..]) => {
            let is_word = value.len() >= WORD_BYTES && before.last().is_none_or(u8::is_ascii_whitespace);
            is_named(before, lead) || is_word && !is_secret_name(&String::from_utf8_lossy(value))
        }
        _ => false,
    }
}

/// Whether `before` ends in `lead`, or in a secret's name as in `--password ` or `TOKEN='`.
fn is_named(before: &[u8], lead: &Option<String>) -> bool {
    if lead.as_ref().is_some_and(|lead| before.ends_with(lead.as_bytes())) {
        return true;
    }
    let is_between = |c| matches!(c, '=' | ':' | ' ' | '\t' | '\0' | '"' | '\'' | '\\' | ',');
    if !before.last().is_some_and(|&last| is_between(last.into())) {
        return false;
    }
    let before = String::from_utf8_lossy(&before[before.len().saturating_sub(80)..]);
    let before = before.trim_end_matches(is_between).trim_end_matches(" is");
    is_secret_name(&before[before.trim_end_matches(is_of_name).len()..])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::secrets::in_words;

    const TOKEN: &str = "ghp_16C7e42F292c6912E7710c8";

    /// Each text has `<` and `>` around what must be found in it.
    fn check(words: &[&str], texts: &[&str]) {
        let mut known = Known::default();
        in_words(words).into_iter().for_each(|secret| known.add(secret));
        for marked in texts {
            let mut text = marked.replace(['<', '>'], "");
            for Found { range, .. } in known.find(text.clone().as_bytes()).into_iter().rev() {
                text.insert(range.end, '>');
                text.insert(range.start, '<');
            }
            assert_eq!(text, *marked);
        }
    }

    #[test]
    fn a_short_value_is_found_only_where_it_may_be_the_secret() {
        let texts = [
            "./app --password=<x> --password '<x>' postgres://u:<pw>@db",
            r#"argv = {0x7ffe10 "--password", 0x7ffe1b "<x>"}, pass = "<pw>\000\000""#,
            "The password is <x>. x = 0x10, pw = 3, box, getpwnam(pw), 120 'x', {\"x\": 1}, token = x;",
        ];
        check(&["--password=x", "postgres://u:pw@db"], &texts);
        check(&["--password=a'b"], &["set args --password=<a%QUOTE%b>"]);
        let texts = [
            "DB_PASSWORD=<postgres> postgres://db /usr/lib/postgres, as <postgres>",
            "login with <postgres> failed. postgres_init (postgres) in postgres.c",
            "got '<postgres>'\n<postgres>\r\n",
            r#"--password=<postg>… 0x10 "<post>"... post… "post""#,
        ];
        check(&["DB_PASSWORD=postgres"], &texts);
        check(
            &["--password=password"],
            &["--password=<password> f (password=password@entry=0x0) the password"],
        );
    }

    #[test]
    fn a_distinctive_value_is_found_anywhere_also_cut_short() {
        let texts = [
            "a<ghp_16C7e42F292c6912E7710c8>b, for <hunter2>",
            r#"tok = "<ghp_1>"..., small = "<hunt>", 0x4010 "<ghp_16>\000""#,
            "<ghp_16>\n[… 9 bytes left out …]\n<710c8> and <2F292c69> in the middle",
            "hunter, \"hunt\", ghp_ and 6912",
        ];
        check(&[TOKEN, "--pass=hunter2"], &texts);
        check(&["--secret=the-test-password-0000000000"], &["test-password at 0x0000000000000000"]);
    }

    #[test]
    fn it_is_found_escaped_and_in_hex() {
        check(&[r#"--password=é"1'z9"#], &[r#"a <\303\251\"1'z9> b '<é"1'\''z9>'"#]);
        let texts = [
            "ff<6768705f31364337>ff",
            "0x<374336315f706867>",
            "{0x<67, 0x68, 0x70, 0x5f, 0x31, 0x36, 0x43, 0x37>}",
            "10:\t0x<67\t0x68\t0x70\t0x5f\t0x31\t0x36\t0x43\t0x37>",
        ];
        check(&[TOKEN], &texts);
    }

    #[test]
    fn blanking_keeps_every_offset() {
        let mut known = Known::default();
        known.add("hunter2".into());
        assert_eq!(known.blank(b"\x01hunter2\0"), Some(b"\x01*******\0".into()));
        assert_eq!(known.blank(b"hunter"), None);
    }
}
