//! Recognises secrets, and masks them. `bus::Secrets` holds those of a run.

mod files;
mod given;
mod known;
mod originals;
mod private_keys;
mod stream;
mod typed;

pub use files::is_secret_file;
pub use given::{Secret, given_in_call, in_value, in_words};
pub use known::Known;
pub use originals::{Originals, each_string};
pub use stream::StreamMask;
pub use typed::typed_secrets;

pub const MASK: &str = "[secret]";
/// Stands for a single quote in an argument that passes through gdbserver.
pub const QUOTE_STAND_IN: &str = "%QUOTE%";
pub const HANDLE_PREFIX: &str = "@secret";
