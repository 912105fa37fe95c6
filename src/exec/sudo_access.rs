//! What is known of how sudo lets this account in.

use std::sync::Arc;

use tokio::sync::Mutex;

use crate::protocol::ports::Prompter;

#[derive(Clone)]
pub(super) enum Access {
    Free,
    Password(String),
}

pub(super) struct Sudo {
    pub prompter: Arc<dyn Prompter>,
    /// Held while asking, so that the person is asked once.
    pub access: Mutex<Option<Access>>,
}

impl Sudo {
    pub fn new(prompter: Arc<dyn Prompter>) -> Self {
        Self { prompter, access: Mutex::default() }
    }
}
