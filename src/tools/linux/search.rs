//! `linux_find` and `linux_grep`.

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::exec::{Command, quote};
use crate::protocol::tool::Class;
use crate::protocol::wire::Status;
use crate::secrets::is_secret_file;
use crate::text::printable;
use crate::tools::commands::one_line;
use crate::tools::target_file::TargetFile;
use crate::tools::{Context, Effect, Output, Tool};

const MAX_PATHS: usize = 1000;
const MAX_FILES: usize = 100;
const MAX_MATCHES: usize = 300;
const LISTING_BYTES: usize = 512 * 1024;

/// Runs `find` on `$1` with the other arguments. What cannot be read is passed over.
const FIND: &str = r#"[ -e "$1" ] || { printf '%s\n' "No such file or folder: $1" >&2; exit 1; }
[ -r "$1" ] || { printf '%s\n' "Permission denied: $1" >&2; exit 1; }
most=$2 root=$1; shift 2; [ ! -d "$root" ] || root=${root%/}/
find "$root" "$@" 2>/dev/null | head -c "$most""#;

/// `find`'s output, and whether that is all of it.
async fn walk(root: &str, expression: &[&str], label: String, context: &Context) -> Result<(String, bool)> {
    let most = LISTING_BYTES.to_string();
    // Searching these from / takes for ever, and reading some of their files blocks.
    let skip_kernel: &[_] =
        if root == "/" { &["(", "-path", "/proc", "-o", "-path", "/sys", ")", "-prune", "-o"] } else { &[] };
    let command = Command::script(FIND, &[&[root, &most], skip_kernel, expression].concat());
    let output = context.execute(command.shown_as(label).hide_output()).await?;
    ensure!(output.status != Status::TimedOut, "The search took over a minute. Name a smaller folder.");
    let output = output.checked()?;
    Ok((output.stdout_text().into(), output.stdout.len() < LISTING_BYTES))
}

/// Find files on the target by name.
#[derive(Deserialize, JsonSchema)]
pub struct Find {
    path: String,
    /// Such as "*.c".
    name_pattern: String,
}

impl Tool for Find {
    const NAME: &'static str = "linux_find";
    const CLASS: Class = Class::Read;

    async fn run(self, context: &Context) -> Result<Output> {
        let (root, pattern) =
            (context.absolute(&self.path).await?, self.name_pattern.trim_start_matches("**/"));
        ensure!(
            !pattern.contains('/'),
            "`name_pattern` matches a name, not a path. Put the folder in `path`."
        );
        let label = format!("find {} -name {}", quote(&root), quote(pattern));
        let (listing, is_whole) = walk(&root, &["-name", pattern, "-print0"], label, context).await?;
        let mut paths: Vec<_> =
            listing.split_inclusive('\0').filter_map(|path| path.strip_suffix('\0')).collect();
        paths.sort_unstable();
        let truncated = !is_whole || paths.len() > MAX_PATHS;
        paths.truncate(MAX_PATHS);
        let mut lines: Vec<_> = paths.iter().map(|path| one_line(path)).collect();
        if truncated {
            lines.push("[there are more: narrow the search]".into());
        } else if paths.is_empty() {
            lines.push(format!(
                "Nothing in {root} is named {pattern}. The pattern must match the whole name."
            ));
        }
        Output::new(lines.join("\n"), json!({"paths": paths, "truncated": truncated}))
    }
}

/// Search a file or a folder on the target for lines that match.
#[derive(Deserialize, JsonSchema)]
pub struct Grep {
    /// An extended regular expression, or plain text.
    pattern: String,
    path: String,
    /// True by default.
    recursive: Option<bool>,
    #[serde(default)]
    ignore_case: bool,
    /// Only files named like this, such as "*.c".
    include: Option<String>,
}

#[derive(Serialize)]
struct Match<'a> {
    file: &'a str,
    line: u64,
    text: &'a str,
}

/// One file at a time, since busybox cannot mark where a file's name ends.
const EACH_FILE: &str = r#"flags=$1 pattern=$2 most=$3; shift 3
for file; do LC_ALL=C grep -n -m "$most" "$flags" -e "$pattern" "$file" | cut -b -400; echo --; done"#;

impl Grep {
    fn flags(&self, syntax: char) -> String {
        format!("-I{syntax}{}", if self.ignore_case { "i" } else { "" })
    }

    /// The files that match, and whether those are all.
    async fn files(&self, place: &TargetFile, flags: &str, context: &Context) -> Result<(Vec<String>, bool)> {
        let mut expression = vec!["-name", ".git", "-prune", "-o", "-type", "f"];
        if self.recursive == Some(false) {
            expression.extend(["-maxdepth", "1"]);
        }
        if let Some(include) = self.include.as_deref().filter(|include| !include.is_empty()) {
            expression.extend(["-name", include]);
        }
        // find would take a pattern of `;` or `{}` for its own, so it travels quoted, in a script.
        let grep = format!(
            r#"LC_ALL=C exec grep -l {flags} -e {} "$@""#,
            quote(&self.pattern).replace("{}", "{''}")
        );
        expression.extend(["-exec", "sh", "-c", &grep, "sh", "{}", "+"]);
        let label = format!("grep -rl {flags} -e {} {}", quote(&self.pattern), quote(&place.path));
        let (listing, is_whole) = walk(&place.real, &expression, label, context).await?;
        // A name may hold a newline, but each path starts with the root.
        let (listing, start) =
            (format!("\n{}", listing.strip_suffix('\n').unwrap_or(&listing)), format!("\n{}", place.real));
        let mut files: Vec<_> =
            listing.split(&start).skip(1).map(|rest| format!("{}{rest}", place.real)).collect();
        // Even to say that a key matched would let it be guessed, pattern by pattern.
        files.retain(|file| place.is_secret() || !is_secret_file(file));
        files.sort_unstable();
        let is_whole = is_whole && files.len() <= MAX_FILES;
        files.truncate(MAX_FILES);
        Ok((files, is_whole))
    }
}

impl Tool for Grep {
    const NAME: &'static str = "linux_grep";
    const CLASS: Class = Class::Read;

    async fn effect(&self, context: &Context) -> Result<Option<Effect>> {
        Ok(TargetFile::find(&self.path, context).await?.read_effect(false))
    }

    async fn run(self, context: &Context) -> Result<Output> {
        let place = TargetFile::find(&self.path, context).await?;
        let mut flags = self.flags('E');
        let (mut files, mut is_whole) = self.files(&place, &flags, context).await?;
        // Code such as `a[i]` or `f(` is rarely meant as a regular expression.
        if files.is_empty() && self.pattern.contains(|c| r"\^$.[]|()*+?{}".contains(c)) {
            flags = self.flags('F');
            (files, is_whole) = self.files(&place, &flags, context).await?;
        }
        if files.is_empty() {
            let text = "No line matches. Binary files, .git, and files that may hold keys are left out.";
            return Output::new(text, json!({"matches": [], "truncated": false}));
        }
        let most = (MAX_MATCHES + 1).to_string();
        let args: Vec<_> =
            [&flags, &self.pattern, &most].into_iter().chain(&files).map(String::as_str).collect();
        let label = format!("grep -n {flags} -e {} …", quote(&self.pattern));
        let found =
            context.stdout_of(Command::script(EACH_FILE, &args).shown_as(label).max_output(16 << 20)).await?;
        let (mut matches, mut index) = (Vec::new(), 0);
        for line in found.lines() {
            match (
                line.split_once(':').and_then(|(number, text)| Some((number.parse().ok()?, text))),
                files.get(index),
            ) {
                (Some((line, text)), Some(file)) => matches.push(Match { file, line, text }),
                _ => index += usize::from(line == "--"),
            }
        }
        let truncated = !is_whole || matches.len() > MAX_MATCHES;
        matches.truncate(MAX_MATCHES);
        let line = |it: &Match| format!("{}:{}: {}", one_line(it.file), it.line, printable(it.text));
        let mut lines: Vec<_> = matches.iter().map(line).collect();
        lines.extend(truncated.then(|| "[there are more: narrow the search]".into()));
        Output::new(lines.join("\n"), json!({"matches": matches, "truncated": truncated}))
    }
}
