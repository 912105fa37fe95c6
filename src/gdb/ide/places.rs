//! The files and functions of the program, and the age of its source.

use anyhow::{Context, Result};
use serde_json::json;

use crate::bus::Scope;
use crate::exec::Command;
use crate::gdb::mi::Value;
use crate::gdb::{Debugger, Debuggers, frames};
use crate::protocol::debug::CodeLocation;

const MAX_FILES: usize = 50_000;

impl Debuggers {
    /// The program's own functions, and its files, which have no function.
    pub async fn places(&self, scope: &Scope) -> Result<Vec<CodeLocation>> {
        let Some(debugger) = self.current() else { return Ok(Vec::new()) };
        let _progress = scope.progress("Listing files and functions");
        let mut files = debugger.own_files(scope).await?;
        files.truncate(MAX_FILES);
        let functions = debugger.functions(&files, scope).await.unwrap_or_default();
        Ok(files
            .into_iter()
            .map(|file| CodeLocation { file, line: 1, function: String::new() })
            .chain(functions)
            .collect())
    }
}

impl Debugger {
    /// The program's source files, without those of the system.
    pub async fn own_files(&self, scope: &Scope) -> Result<Vec<String>> {
        let listed = self.mi("-file-list-exec-source-files", scope).await?.fields;
        let paths = listed["files"].items().iter().filter_map(|file| file["fullname"].owned());
        let mut files: Vec<_> =
            paths.filter(|file| file.starts_with('/') && frames::is_own_file(file)).collect();
        files.sort_unstable();
        files.dedup();
        Ok(files)
    }

    async fn functions(&self, files: &[String], scope: &Scope) -> Result<Vec<CodeLocation>> {
        let mut functions: Vec<CodeLocation> = Vec::new();
        if self.has_python(scope).await? {
            // One command has room for this many paths, and the script's time is up by then.
            let mut room = 100_000_usize;
            let files = files
                .iter()
                .take_while(|file| room.checked_sub(file.len() + 8).map(|left| room = left).is_some());
            functions = self.python("functions", json!([files.collect::<Vec<_>>()]), "", scope).await?;
        } else {
            let listed =
                self.mi(&format!("-symbol-info-functions --max-results {MAX_FILES}"), scope).await?.fields;
            for group in listed["symbols"]["debug"].items() {
                let Some(file) = group["fullname"].owned().filter(|file| files.binary_search(file).is_ok())
                else {
                    continue;
                };
                let place = |it: &Value| {
                    Some(CodeLocation {
                        file: file.clone(),
                        line: it["line"].number()?,
                        function: it["name"].owned()?,
                    })
                };
                functions.extend(group["symbols"].items().iter().filter_map(place));
            }
        }
        functions.sort_by(|a, b| (&a.file, a.line).cmp(&(&b.file, b.line)));
        Ok(functions)
    }

    pub(super) async fn is_newer_than_binary(&self, path: &str, scope: &Scope) -> Result<bool> {
        let modified = self.source(path, scope).await?.modified.context("its age is unknown")?;
        let library = match self.has_python(scope).await? {
            true => self.python("binary_of", json!([path]), "", scope).await.ok(),
            false => None,
        };
        let binary: String = library.or(self.executable()).context("no program is loaded")?;
        let stat = Command::program(["stat", "-L", "-c", "%Y", "--", &binary]).quiet();
        let built = self.placement.launch.machine.run(stat, scope).await?.checked()?;
        Ok(modified > built.stdout_text().trim().parse()?)
    }
}
