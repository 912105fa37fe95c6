//! Profiles from a few lines of text, for tests.

use super::read::{Detail, Folding, Problem, Reader};
use super::{FunctionId, Profile, folded};

pub fn fold(bytes: impl AsRef<[u8]>) -> Result<Folding, Problem> {
    let mut reader = Reader::new(Detail::Addresses);
    reader.feed(bytes.as_ref())?;
    reader.finish()
}

pub fn profile(text: &str) -> Profile {
    fold(text).unwrap().profile
}

pub fn folded_text(profile: &Profile) -> String {
    let mut text = Vec::new();
    folded::write(profile, &mut text).unwrap();
    String::from_utf8(text).unwrap()
}

pub fn id(profile: &Profile, name: &str) -> FunctionId {
    profile.functions.iter().position(|function| function.name == name).unwrap() as FunctionId
}
