//! Reads the JSON config file of gdbmcp.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Settings;
use super::gdb::{GdbSettings, Output, Timeouts};
use super::toml_file::{Mistake, with_nearest_name};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    gdb_path: Option<String>,
    timeouts: Timeouts,
    output: Output,
    /// Each type's name tells its library.
    #[serde(rename = "stl_flavor")]
    _stl_flavor: IgnoredAny,
}

pub fn parse(name: &str, text: &str) -> Result<Settings, Mistake> {
    let File { gdb_path, timeouts, output, .. } = serde_json::from_str(text).map_err(|error| {
        let message = error.to_string();
        let message = message.rsplit_once(" at line ").map_or(&*message, |(message, _)| message);
        Mistake { file: name.into(), line: error.line(), message: with_nearest_name(message) }
    })?;
    let gdb = GdbSettings { path: gdb_path, timeouts, output, ..GdbSettings::default() };
    Ok(Settings { gdb, ..Settings::default() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn its_settings_carry_over_and_a_slip_is_pointed_at() {
        let text = r#"{"gdb_path": "/g", "stl_flavor": "libc++", "timeouts": {"call_seconds": 0.5}, "output": {"max_depth": 2}}"#;
        let gdb = parse("c.json", text).unwrap().gdb;
        assert_eq!(
            (gdb.path.as_deref(), gdb.timeouts.call_seconds.0.as_millis(), gdb.output.max_depth),
            (Some("/g"), 500, 2)
        );
        let mistake = parse("c.json", "{\n\"timeout\": {}}").unwrap_err().to_string();
        assert!(mistake.starts_with("c.json:2:") && mistake.contains("`timeouts`"), "{mistake}");
    }
}
