//! Masks a stream, wherever its chunks are cut.

use super::MASK;
use super::known::{Found, Known};
use super::private_keys::KeyMask;

/// Enough of what has passed to see the name before a value.
const CONTEXT_BYTES: usize = 128;

/// Masks known values and the bodies of private keys.
#[derive(Default)]
pub struct StreamMask {
    /// The end of the stream so far: what has passed, and then what may turn out to be the start of a secret.
    recent: Vec<u8>,
    passed: usize,
    /// The last bytes that passed were masked, so the rest of that secret needs no second mask.
    is_in_secret: bool,
    keys: KeyMask,
}

impl StreamMask {
    /// Up to `lead` bytes of a possible secret pass at once, so that a terminal's echo does not lag.
    pub fn push(&mut self, chunk: &[u8], known: &Known, lead: usize) -> Vec<u8> {
        let masked = self.values(chunk, known, lead);
        self.keys.push(masked)
    }

    /// What was held back, now that no more of it is coming.
    pub fn release(&mut self, known: &Known) -> Vec<u8> {
        self.push(&[], known, usize::MAX)
    }

    fn values(&mut self, chunk: &[u8], known: &Known, lead: usize) -> Vec<u8> {
        let text = &mut self.recent;
        text.extend_from_slice(chunk);
        let (mut out, mut at) = (Vec::with_capacity(text.len()), self.passed);
        for Found { range, is_hex } in known.find(text).into_iter().filter(|it| it.range.end > self.passed) {
            let start = range.start.max(at);
            out.extend_from_slice(&text[at..start]);
            if is_hex {
                // A dump keeps its columns, and shows these bytes as unreadable.
                let is_digit = |at: usize| text[at].is_ascii_hexdigit() && text.get(at + 1) != Some(&b'x');
                out.extend((start..range.end).map(|at| if is_digit(at) { b'?' } else { text[at] }));
            } else if start > at || !self.is_in_secret {
                out.extend(MASK.bytes());
            }
            (at, self.is_in_secret) = (range.end, true);
        }
        let held = Some(lead).filter(|&lead| lead != usize::MAX).map_or(0, |_| known.doubtful(text));
        let until = if held > lead { (text.len() - held).max(at) } else { text.len() };
        out.extend_from_slice(&text[at..until]);
        self.is_in_secret &= until == at;
        self.passed = until.min(CONTEXT_BYTES);
        text.drain(..until - self.passed);
        out
    }
}

impl Known {
    /// `name` is what the text is the value of, if anything.
    pub fn mask(&self, name: &str, text: &str) -> String {
        let recent = if name.is_empty() { Vec::new() } else { format!("{name}=").into_bytes() };
        let mut stream = StreamMask { passed: recent.len(), recent, ..StreamMask::default() };
        String::from_utf8_lossy(&stream.values(text.as_bytes(), self, usize::MAX)).into_owned()
    }

    /// Like `mask`, and also without the bodies of private keys.
    pub fn mask_with_keys(&self, name: &str, text: &str) -> String {
        String::from_utf8_lossy(&KeyMask::default().push(self.mask(name, text).into_bytes())).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::secrets::in_words;

    fn masked(text: &str, chunk: usize, lead: usize) -> String {
        let (mut mask, mut known) = (StreamMask::default(), Known::default());
        let words = ["--token=tok-tok-0123456789", "--password=debian", "db://u:pw@db"];
        in_words(&words).into_iter().for_each(|secret| known.add(secret));
        let mut out: Vec<u8> =
            text.as_bytes().chunks(chunk).flat_map(|it| mask.push(it, &known, lead)).collect();
        out.extend(mask.release(&known));
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn every_chunking_masks_the_same() {
        let key = "-----BEGIN EC PRIVATE KEY-----\nAAAA\nBB==\n-----END EC PRIVATE KEY-----\nafter\n";
        let text =
            format!("a tok-tok-tok-0123456789 b\n{key}password: debian, \"debian\" u:pw@ /debian tok-to");
        let key = key.replace("AAAA\nBB==\n", "[secret]\r\n");
        let wanted =
            format!("a tok-[secret] b\n{key}password: [secret], \"[secret]\" u:[secret]@ /debian tok-to");
        for chunk in 1..text.len() {
            assert_eq!(masked(&text, chunk, 0), wanted, "chunks of {chunk}");
        }
    }

    #[test]
    fn a_terminal_shows_no_more_than_the_lead() {
        assert_eq!(masked("x tok-tok-0123456789 tok-y", 1, 3), "x tok[secret] tok-y");
    }
}
