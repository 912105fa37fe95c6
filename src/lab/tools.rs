//! How an experiment calls the tools, which lie above it, so that each step is recorded and gated.

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::protocol::tool::ToolResult;

pub trait Tools {
    async fn attempt(&self, tool: &str, arguments: Value) -> ToolResult;

    async fn call(&self, tool: &str, arguments: Value) -> Result<Value> {
        let result = self.attempt(tool, arguments).await;
        ensure!(result.ok, "{}", result.data["error"].as_str().unwrap_or(&result.text));
        Ok(result.data)
    }
}
