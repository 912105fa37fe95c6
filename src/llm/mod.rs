//! The model server: finding one, and talking to it in the OpenAI-compatible protocol.

mod client;
mod dialect;
mod embed;
mod endpoint;
mod error;
#[cfg(any(test, feature = "fuzz"))]
pub mod fuzz;
mod leak;
pub mod managed;
mod message;
mod models;
mod probe;
pub mod programs;
mod reply;
mod request;
mod sse;
mod think;

pub use client::Client;
pub use embed::{Embedder, Embedders};
pub use error::Error;
pub use message::{Delta, Message, Reply, ToolCall};
pub use models::Models;
pub use reply::Completion;
pub use request::{Effort, Expect, Request};
