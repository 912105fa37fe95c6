//! The model server: finding one, and talking to it in the OpenAI-compatible protocol.

mod client;
mod endpoint;
mod error;
mod leak;
mod message;
mod models;
mod probe;
mod reply;
mod sse;
mod think;

pub use client::{Client, Request};
pub use error::Error;
pub use message::{Message, Reply, ToolCall};
pub use models::Models;
pub use reply::{Completion, Delta};
