//! The token that a client of one of backtrail's servers must show.

use anyhow::{Result, anyhow};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::Secrets;
use crate::protocol::payload::hex;

#[derive(Clone)]
pub struct Token(String);

impl Token {
    /// The `given` one, or a random one. Either is kept out of the events.
    pub fn new(given: Option<String>, secrets: &Secrets) -> Result<Self> {
        let text = match given {
            Some(text) => text,
            None => {
                let mut bytes = [0; 24];
                getrandom::fill(&mut bytes).map_err(|error| anyhow!("cannot make a token: {error}"))?;
                hex(&bytes)
            }
        };
        secrets.conceal(&text);
        Ok(Self(text))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// In constant time. Comparing digests hides the length as well.
    pub fn matches(&self, shown: &str) -> bool {
        Sha256::digest(&self.0).as_slice().ct_eq(Sha256::digest(shown).as_slice()).into()
    }
}
