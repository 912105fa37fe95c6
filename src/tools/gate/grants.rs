//! What is left of the manifest's grants.

use anyhow::Result;
use serde_json::Value;

use super::Request;
use crate::config::manifest::{Grant, Manifest, wildcard_covers};
use crate::config::toml_file::TomlFile;
use crate::protocol::plugin::SEPARATOR;
use crate::text;
use crate::tools::Catalog;

/// The arguments that name a file to be written beside what the command does.
const OUTPUTS: [&str; 2] = ["log_path", "output"];

/// Each with the number of writes that it has covered.
#[derive(Default)]
pub struct Grants(Vec<(Grant, u32)>);

impl Grants {
    pub fn parse(file: &TomlFile, catalog: &Catalog) -> Result<Self> {
        let manifest: Manifest = file.parse()?;
        let tools = || catalog.specs().map(|spec| spec.name.as_str());
        for Grant { tool, .. } in &manifest.grants {
            // A plugin that is down has no tools, and the rest of the manifest still holds.
            if !tool.get_ref().contains(SEPARATOR)
                && !tools().any(|name| wildcard_covers(tool.get_ref(), name))
            {
                let hint = text::did_you_mean(tool.get_ref(), tools());
                return Err(file
                    .mistake(tool.span().start, format!("there is no tool `{tool}`.{hint}"))
                    .into());
            }
        }
        Ok(Self(manifest.grants.into_iter().map(|grant| (grant, 0)).collect()))
    }

    /// Spends one write of a grant that covers the request, and gives its purpose. The error, which may be
    /// empty, is a sentence on why the manifest does not help.
    pub(super) fn spend(&mut self, request: &Request) -> Result<String, String> {
        let mut why_not = if self.0.is_empty() { "" } else { " The manifest does not cover it." }.to_owned();
        for (grant, used) in self.0.iter_mut().filter(|(grant, _)| covers(grant, request)) {
            if grant.budget.is_none_or(|budget| *used < budget) {
                *used = used.saturating_add(1);
                return Ok(grant.purpose.clone());
            }
            why_not = format!(" The manifest's budget of {used} for \"{}\" is used up.", grant.purpose);
        }
        Err(why_not)
    }
}

fn covers(grant: &Grant, request: &Request) -> bool {
    let Request { tool, arguments, effect } = request;
    let paths_fit = grant.paths.as_ref().is_none_or(|patterns| {
        !effect.paths.is_empty() && effect.paths.iter().all(|path| patterns.iter().any(|it| it.covers(path)))
    });
    let command_fits = grant
        .commands
        .as_ref()
        .is_none_or(|patterns| patterns.iter().any(|pattern| covers_command(pattern, arguments)));
    let memory_fits = grant.addresses.as_ref().is_none_or(|ranges| {
        effect.memory.as_ref().is_some_and(|written| ranges.iter().any(|range| range.covers(written)))
    });
    wildcard_covers(grant.tool.get_ref(), tool) && paths_fit && command_fits && memory_fits
}

/// Only a pattern that starts with `sudo` covers the command as root.
fn covers_command(pattern: &str, arguments: &Value) -> bool {
    let Some(command) = arguments["command"].as_str() else { return false };
    let names_a_file = OUTPUTS.iter().any(|name| arguments[*name].as_str().is_some_and(|it| !it.is_empty()));
    let pattern =
        if arguments["sudo"] == true { pattern.trim().strip_prefix("sudo ") } else { Some(pattern) };
    !names_a_file && pattern.is_some_and(|pattern| wildcard_covers(pattern, command))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::covers_command;

    #[test]
    fn root_is_granted_only_by_name() {
        let as_root = json!({"command": "make install", "sudo": true});
        let covered = ["make *", "*", "sudo make *", "sudo ls *"].map(|it| covers_command(it, &as_root));
        assert_eq!(covered, [false, false, true, false]);
    }
}
