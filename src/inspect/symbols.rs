//! The files and functions of the program, and the age of its source.

use anyhow::{Context, Result};

use crate::bus::Scope;
use crate::exec::Command;
use crate::gdb::mi::{Error, ListFunctions, ListSourceFiles};
use crate::gdb::python::{self, Module};
use crate::gdb::{Debugger, Debuggers};
use crate::program::own::is_own_file;
use crate::protocol::debug::CodeLocation;

const MAX_FILES: usize = 50_000;

static SYMBOLS: Module = python::module!("pane_symbols", []);

python::functions! {
    in SYMBOLS;
    fn functions(files: Vec<&String>) -> Vec<CodeLocation>;
    /// The program or the library that a source file went into.
    fn binary_of(file: &str) -> String;
}

/// The own functions of the shared debugger's program, and its files, which have no function.
pub async fn code_locations(debuggers: &Debuggers, scope: &Scope) -> Result<Vec<CodeLocation>> {
    let Some(gdb) = debuggers.current() else { return Ok(Vec::new()) };
    let _progress = scope.progress("Listing files and functions");
    let mut files = own_files(&gdb, scope).await?;
    files.truncate(MAX_FILES);
    let mut functions = functions_in(&gdb, &files, scope).await.unwrap_or_default();
    functions.sort_by(|a, b| (&a.file, a.line).cmp(&(&b.file, b.line)));
    let files = files.into_iter().map(|file| CodeLocation { file, line: 1, function: String::new() });
    Ok(files.chain(functions).collect())
}

/// The program's source files, without those of the system.
pub async fn own_files(gdb: &Debugger, scope: &Scope) -> Result<Vec<String>> {
    let mut files = gdb.request(ListSourceFiles, scope).await?;
    files.retain(|file| file.starts_with('/') && is_own_file(file));
    files.sort_unstable();
    files.dedup();
    Ok(files)
}

async fn functions_in(gdb: &Debugger, files: &[String], scope: &Scope) -> Result<Vec<CodeLocation>, Error> {
    if gdb.has_python(&SYMBOLS, scope).await? {
        // One command has room for this many paths, and the script's time is up by then.
        let mut room = 100_000_usize;
        let files = files
            .iter()
            .take_while(|file| room.checked_sub(file.len() + 8).map(|left| room = left).is_some());
        return gdb.python(functions(files.collect()), scope).await;
    }
    let mut functions = gdb.request(ListFunctions(MAX_FILES), scope).await?;
    functions.retain(|function| files.binary_search(&function.file).is_ok());
    Ok(functions)
}

/// Has a file's text stored for the panes, and gives its path. `name` may be only the end of that, such as `parse.c`.
pub async fn open_source(gdb: &Debugger, name: &str, scope: &Scope) -> Result<String> {
    let path = find_source(gdb, name, scope).await?;
    gdb.source(&path, scope).await.map(|_| path)
}

/// The same, for a pane that waits to show `line`.
pub(super) async fn open_source_at(gdb: &Debugger, name: &str, line: u32, scope: &Scope) -> Result<()> {
    let path = find_source(gdb, name, scope).await?;
    gdb.sources.show_excerpt(&path, line).await;
    gdb.source(&path, scope).await.map(drop)
}

async fn find_source(gdb: &Debugger, name: &str, scope: &Scope) -> Result<String> {
    let files = if name.starts_with('/') { Vec::new() } else { gdb.request(ListSourceFiles, scope).await? };
    let ending = format!("/{}", name.trim_start_matches("./"));
    let matches = files.iter().map(String::as_str).filter(|path| path.ends_with(&ending) || *path == name);
    Ok(matches.min_by_key(|path| !is_own_file(path)).unwrap_or(name).into())
}

pub(super) async fn is_newer_than_binary(gdb: &Debugger, path: &str, scope: &Scope) -> Result<bool> {
    let modified = gdb.source(path, scope).await?.modified.context("its age is unknown")?;
    let library = gdb.python(binary_of(path), scope).await.ok();
    // A test runner or a shell was not built from this source.
    let program = gdb.executable().filter(|_| !gdb.runs_installed_program());
    let Some(binary) = library.or(program) else { return Ok(false) };
    let stat = Command::program(["stat", "-L", "-c", "%Y", "--", &binary]).quiet();
    let built = gdb.machine().run(stat, scope).await?.checked()?;
    Ok(modified > built.stdout_text().trim().parse()?)
}
