//! The program's source files, and the headers that they include.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use crate::bus::Scope;
use crate::exec::Command;
use crate::gdb::Debugger;
use crate::program::own::is_own_file;
use crate::program::syntax::{Definition, Syntax};
use crate::text::Lines;

const MAX_HEADERS: usize = 16;
/// A header is looked for in this many folders, from that of the file that includes it upwards, and in their `include`.
const FOLDERS_UP: usize = 3;
const MAX_COMMENT_LINES: u32 = 8;
const EXISTING: &str = r#"for file; do [ -f "$file" ] && printf '%s\n' "$file"; done; :"#;

pub(super) struct File {
    pub path: String,
    pub syntax: Syntax,
    lines: Lines,
    definitions: OnceLock<Vec<Definition>>,
}

impl File {
    pub fn new(path: &str, text: &str) -> Self {
        let (syntax, lines) = (Syntax::new(path, text.into()), Lines::new(text.into()));
        Self { path: path.into(), syntax, lines, definitions: OnceLock::new() }
    }

    pub fn text(&self) -> &str {
        self.lines.text()
    }

    pub fn line(&self, line: u32) -> Option<&str> {
        self.lines.get((line as usize).checked_sub(1)?)
    }

    pub fn text_of(&self, lines: &RangeInclusive<u32>) -> String {
        lines.clone().filter_map(|line| self.line(line)).flat_map(|code| [code, "\n"]).collect()
    }

    pub fn definitions(&self) -> &[Definition] {
        self.definitions.get_or_init(|| self.syntax.definitions())
    }

    /// The first line of the comment that ends just above `line`, which tells what a function is meant to do.
    pub fn comment_above(&self, line: u32) -> u32 {
        let is_comment =
            |line: &u32| self.line(*line).is_some_and(|it| it.trim_start().starts_with(['/', '*']));
        (line.saturating_sub(MAX_COMMENT_LINES)..line).rev().take_while(is_comment).last().unwrap_or(line)
    }

    /// Where each header that it includes may be.
    fn header_paths(&self) -> Vec<String> {
        let named = self.text().lines().filter_map(|line| {
            let name = line.trim_start().strip_prefix('#')?.trim_start().strip_prefix("include")?;
            name.trim_start().strip_prefix(['"', '<'])?.split(['"', '>']).next()
        });
        let folders: Vec<_> = Path::new(&self.path).ancestors().skip(1).take(FOLDERS_UP).collect();
        let places = |name| folders.iter().flat_map(move |it| [it.join(name), it.join("include").join(name)]);
        let paths =
            named.take(2 * MAX_HEADERS).flat_map(places).map(|path| path.to_string_lossy().into_owned());
        paths.filter(|path| is_own_file(path)).collect()
    }
}

pub(super) struct Sources<'a> {
    debugger: &'a Debugger,
    scope: &'a Scope,
    files: HashMap<String, Option<Arc<File>>>,
    with_headers: HashMap<String, Vec<Arc<File>>>,
}

impl<'a> Sources<'a> {
    pub fn new(debugger: &'a Debugger, scope: &'a Scope) -> Self {
        Self { debugger, scope, files: HashMap::new(), with_headers: HashMap::new() }
    }

    pub async fn file(&mut self, path: &str) -> Option<Arc<File>> {
        if !self.files.contains_key(path) {
            let file = self.debugger.source(path, self.scope).await.ok().map(|it| File::new(path, it.text()));
            self.files.insert(path.into(), file.map(Arc::new));
        }
        self.files.get(path)?.clone()
    }

    /// The file, its own headers, and theirs.
    pub async fn with_headers(&mut self, file: &Arc<File>) -> Vec<Arc<File>> {
        if let Some(known) = self.with_headers.get(&file.path) {
            return known.clone();
        }
        let (mut files, mut searched) = (vec![file.clone()], 0);
        for _level in 0..2 {
            let paths: Vec<_> = files[searched..].iter().flat_map(|it| it.header_paths()).collect();
            searched = files.len();
            for path in self.existing(&paths).await {
                if files.len() <= MAX_HEADERS && files.iter().all(|it| it.path != path) {
                    files.extend(self.file(&path).await);
                }
            }
        }
        self.with_headers.insert(file.path.clone(), files.clone());
        files
    }

    async fn existing(&self, paths: &[String]) -> Vec<String> {
        if paths.is_empty() {
            return Vec::new();
        }
        let command = Command::script(EXISTING, &Vec::from_iter(paths.iter().map(String::as_str))).quiet();
        let found = self.debugger.target().run(command, self.scope).await;
        found.map(|output| output.stdout_text().lines().map(String::from).collect()).unwrap_or_default()
    }
}
