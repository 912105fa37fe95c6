//! What the user is after, as far as the tools need to know.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

#[derive(Default)]
pub struct Intent {
    /// The agent's question is about a failure, or says to run the program.
    wants_a_run: AtomicBool,
    /// The client is an MCP client, which has a model behind it, and no script.
    has_model_client: AtomicBool,
}

impl Intent {
    pub fn set_wants_a_run(&self, wants: bool) {
        self.wants_a_run.store(wants, Relaxed);
    }

    pub fn wants_a_run(&self) -> bool {
        self.wants_a_run.load(Relaxed)
    }

    pub fn serves_a_model(&self) -> bool {
        self.has_model_client.load(Relaxed)
    }

    pub fn serve_a_model(&self) {
        self.has_model_client.store(true, Relaxed);
    }
}
