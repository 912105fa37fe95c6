//! `linux_list_directory`.

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::exec::{Command, quote};
use crate::protocol::tool::Class;
use crate::tools::commands::one_line;
use crate::tools::{Context, Output, Tool};

const MAX_ENTRIES: usize = 1000;

/// Prints kind, name and link of each entry, an empty kind, the total, and then a line of `stat` for each.
const LIST: &str = r#"fail() { printf '%s\n' "$1" >&2; exit 1; }
[ -e "$1" ] || fail "No such folder: $1"
[ -d "$1" ] || fail "$1 is a file. Use linux_read_file."
[ -r "$1" ] && cd "$1" 2>/dev/null || fail "Permission denied: $1"
hidden=$2 most=$3 total=0; set --
for name in ${hidden:+.[!.]* ..?*} *; do
    [ -e "./$name" ] || [ -L "./$name" ] || continue
    total=$((total + 1)); [ $total -le "$most" ] || continue
    if [ -L "./$name" ]; then kind=link; elif [ -d "./$name" ]; then kind=directory
    elif [ -f "./$name" ]; then kind=file; else kind=special; fi
    printf '%s\0%s\0' $kind "$name"; [ $kind != link ] || readlink "./$name"; printf '\0'
    set -- "$@" "./$name"
done
printf '\0%s\0' $total; stat -c '%a %s %Y %U' "$@" 2>/dev/null; true"#;

/// List a folder on the target.
#[derive(Deserialize, JsonSchema)]
pub struct ListDirectory {
    path: String,
    #[serde(default)]
    show_hidden: bool,
}

#[derive(Serialize)]
struct Entry<'a> {
    name: &'a str,
    kind: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    link: Option<&'a str>,
    /// A small busybox has no `stat`.
    #[serde(flatten)]
    details: Option<Details<'a>>,
}

#[derive(Serialize)]
struct Details<'a> {
    /// In octal.
    mode: &'a str,
    size: u64,
    modified: String,
    owner: &'a str,
}

impl<'a> Details<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let mut words = line.splitn(4, ' ');
        let (mode, size) = (words.next()?, words.next()?.parse().ok()?);
        let modified = jiff::Timestamp::from_second(words.next()?.parse().ok()?).ok()?.to_string();
        Some(Self { mode, size, modified, owner: words.next()? })
    }
}

impl Entry<'_> {
    fn line(&self) -> String {
        let name = one_line(self.name);
        match (self.kind, self.link, &self.details) {
            ("directory", ..) => format!("{name}/"),
            (_, Some(link), _) => format!("{name} -> {}", one_line(link)),
            (_, _, Some(it)) => {
                format!("{name}  {} bytes, {} {}, {}", it.size, it.mode, one_line(it.owner), it.modified)
            }
            _ => name,
        }
    }
}

impl Tool for ListDirectory {
    const NAME: &'static str = "linux_list_directory";
    const CLASS: Class = Class::Read;

    async fn run(self, context: &Context) -> Result<Output> {
        let path = context.absolute(&self.path).await?;
        let hidden = if self.show_hidden { "A" } else { "" };
        let command = Command::script(LIST, &[&path, hidden, &MAX_ENTRIES.to_string()]).max_output(8 << 20);
        let text = context
            .stdout_of(command.shown_as(format!("ls -l{hidden} {}", quote(&path))).hide_output())
            .await?;
        let (mut fields, mut entries) = (text.split('\0'), Vec::new());
        while let Some(kind) = fields.next().filter(|kind| !kind.is_empty()) {
            let (name, link) =
                (fields.next().unwrap_or_default(), fields.next().and_then(|it| it.strip_suffix('\n')));
            entries.push(Entry { name, kind, link, details: None });
        }
        let total: usize = fields.next().unwrap_or_default().parse().unwrap_or(entries.len());
        let stats: Vec<_> = fields.next().unwrap_or_default().lines().collect();
        // They match up unless a file went away in between.
        if stats.len() == entries.len() {
            entries.iter_mut().zip(stats).for_each(|(entry, line)| entry.details = Details::parse(line));
        }
        entries.sort_by_key(|entry| entry.name);
        let mut lines: Vec<_> = entries.iter().map(Entry::line).collect();
        if total > entries.len() {
            lines.push(format!("[{} more: narrow it down with linux_find]", total - entries.len()));
        } else if total == 0 {
            lines.push("[empty]".into());
        }
        Output::new(lines.join("\n"), json!({"path": path, "entries": entries, "total": total}))
    }
}
