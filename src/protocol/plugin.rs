//! Events of a plugin. Its calls are tool events like any other.

use super::tagged::tagged;

/// Between a plugin's name and its own name for a tool.
pub const SEPARATOR: &str = "__";

tagged!(
    #[serde(tag = "type")]
    pub enum PluginEvent {
        /// `level` is MCP's, or `stderr`.
        #[serde(rename = "plugin.log")]
        Log { plugin: String, level: String, text: String },
    }
);
