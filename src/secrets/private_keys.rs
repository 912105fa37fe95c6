//! Masks the bodies of private keys, which are known by their shape.

use memchr::memmem;

use super::MASK;

const KEY_BEGINS: &[u8] = b"PRIVATE KEY-----\n";
const KEY_ENDS: &[u8] = b"-----END ";

#[derive(Default)]
pub(super) struct KeyMask {
    /// The last bytes let through, to find a key's first line across chunks.
    recent: Vec<u8>,
    in_key: bool,
}

impl KeyMask {
    pub fn push(&mut self, chunk: Vec<u8>) -> Vec<u8> {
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
                    out.extend([MASK.as_bytes(), b"\r\n"].concat());
                }
            }
        }
        out
    }
}
