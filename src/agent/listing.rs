//! The source that a model needs to judge the facts: the suspects' functions by rank, and the definitions that they use.

use std::collections::{BTreeSet, HashSet};
use std::ops::RangeInclusive;
use std::sync::Arc;

use super::sources::{File, Sources};
use crate::program::syntax::Function;
use crate::protocol::triage::Site;
use crate::text::{printable, shorten};

const MAX_LINE_BYTES: usize = 200;
/// Of a function that does not fit, at least this many lines on each side of a suspect are shown.
const LEAST_AROUND: u32 = 3;
/// Each of the likeliest functions is left room for that much.
const LIKELIEST: usize = 5;
const LEAST_BYTES: usize = 400;
const MAX_DEFINITION_LINES: u32 = 40;
/// The definitions get one part in this many of the room.
const DEFINITIONS_SHARE: usize = 5;

/// A function that the model has been shown, whole or in part.
#[derive(Clone)]
pub(super) struct Listed {
    pub file: Arc<File>,
    pub name: String,
    pub lines: RangeInclusive<u32>,
    pub calls: Vec<String>,
    /// The places in it that the facts name, the likeliest first.
    pub sites: Vec<Site>,
    pub shown: BTreeSet<u32>,
}

#[derive(Clone, Default)]
pub(super) struct Listing {
    /// By rank.
    pub functions: Vec<Listed>,
    pub text: String,
}

impl Listed {
    fn new(file: &Arc<File>, Function { name, lines, calls }: Function) -> Self {
        Self { file: file.clone(), name, lines, calls, sites: Vec::new(), shown: BTreeSet::new() }
    }

    /// Its likeliest line, or else its first.
    pub fn site(&self) -> Site {
        self.sites.first().cloned().unwrap_or_else(|| self.site_at(*self.lines.start()))
    }

    pub fn site_at(&self, line: u32) -> Site {
        // The debugger's name for it has its class and namespace.
        let function = self.sites.first().map_or(&self.name, |site| &site.function).clone();
        Site {
            file: Some(self.file.path.clone()),
            line: Some(line),
            function,
            code: self.file.syntax.code(line),
        }
    }

    fn holds(&self, path: &str, line: u32) -> bool {
        self.file.path == path && self.lines.contains(&line)
    }

    /// All of its lines if they fit in `room`, or else its head and as much as fits around its sites.
    fn excerpt(&self, room: usize) -> Option<BTreeSet<u32>> {
        let (first, last) = (*self.lines.start(), *self.lines.end());
        let marks: Vec<_> = self.sites.iter().filter_map(|site| site.line).collect();
        let around = |reach: u32| -> BTreeSet<u32> {
            let is_near =
                |line: &u32| *line <= first + 1 || marks.iter().any(|mark| mark.abs_diff(*line) <= reach);
            self.lines.clone().filter(is_near).collect()
        };
        let reaches = std::iter::successors(Some(last - first), |reach| {
            Some(reach * 3 / 4).filter(|&it| it >= LEAST_AROUND)
        });
        let parts = reaches.filter(|_| !marks.is_empty()).map(around);
        let whole = (self.file.comment_above(first)..=last).collect();
        std::iter::once(whole).chain(parts).find(|lines| bytes(&self.file, lines) <= room)
    }
}

fn numbered(file: &File, line: u32) -> Option<String> {
    let code = file.line(line).filter(|code| !code.trim().is_empty())?;
    Some(format!("{line} {}\n", shorten(code.trim_end(), MAX_LINE_BYTES)))
}

fn bytes(file: &File, lines: &BTreeSet<u32>) -> usize {
    lines.iter().filter_map(|&line| numbered(file, line)).map(|it| it.len()).sum()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|it: char| !it.is_alphanumeric() && it != '_').filter(|it| !it.is_empty())
}

/// The lines that have been chosen so far, by file.
#[derive(Default)]
struct Page(Vec<(Arc<File>, BTreeSet<u32>)>);

impl Page {
    /// Gives the function back if some of it fits in `room`.
    fn add_function(&mut self, function: Listed, room: usize) -> Option<Listed> {
        let shown = function.excerpt(room)?;
        self.add(&function.file, shown.clone());
        Some(Listed { shown, ..function })
    }

    fn add(&mut self, file: &Arc<File>, lines: BTreeSet<u32>) {
        match self.0.iter_mut().find(|(known, _)| known.path == file.path) {
            Some((_, known)) => known.extend(lines),
            None => self.0.push((file.clone(), lines)),
        }
    }

    fn bytes(&self) -> usize {
        self.0.iter().map(|(file, lines)| bytes(file, lines)).sum()
    }

    /// A small model attends to what it read last, so the first suspect's file comes last.
    fn text(&self) -> String {
        let mut text = String::new();
        for (file, lines) in self.0.iter().rev() {
            text += &format!("Source of {}:\n", file.path);
            let mut next = None;
            for &line in lines {
                let skips_code = next.is_some_and(|next| (next..line).any(|it| numbered(file, it).is_some()));
                text += if skips_code { "…\n" } else { "" };
                text += &numbered(file, line).unwrap_or_default();
                next = Some(line + 1);
            }
        }
        printable(text.trim_end()).into()
    }
}

impl Listing {
    /// Fills about `room` bytes. `sites` come by rank. What room they leave goes to the functions that they call or are called by.
    pub async fn of(sites: &[Site], room: usize, sources: &mut Sources<'_>) -> Self {
        let mut wanted: Vec<Listed> = Vec::new();
        for site in sites {
            let (Some(path), Some(line)) = (&site.file, site.line) else { continue };
            let Some(file) = sources.file(path).await else { continue };
            if !wanted.iter().any(|it| it.holds(path, line)) {
                let outside =
                    || Function { name: site.function.clone(), lines: line..=line, calls: Vec::new() };
                wanted.push(Listed::new(&file, file.syntax.function_at(line).unwrap_or_else(outside)));
            }
            let holder = wanted.iter_mut().find(|it| it.holds(path, line));
            holder.into_iter().for_each(|it| it.sites.push(site.clone()));
        }
        let (mut page, mut functions) = (Page::default(), Vec::new());
        let for_functions = room - room / DEFINITIONS_SHARE;
        let count = wanted.len();
        for (rank, function) in wanted.into_iter().enumerate() {
            let left = for_functions.saturating_sub(page.bytes());
            // One long function must not crowd out all the others.
            let kept = LEAST_BYTES * count.min(LIKELIEST).saturating_sub(rank + 1);
            let most = if rank + 1 == count { left } else { left.saturating_sub(kept).min(left / 2) };
            functions.extend(page.add_function(function, most.max(LEAST_BYTES.min(left))));
        }
        Self::add_definitions(
            &functions,
            room.saturating_sub(page.bytes()).min(room / 2),
            &mut page,
            sources,
        )
        .await;
        for function in functions.first().map(neighbours).unwrap_or_default() {
            if !functions.iter().any(|it| it.holds(&function.file.path, *function.lines.start())) {
                functions.extend(page.add_function(function, room.saturating_sub(page.bytes()) / 2));
            }
        }
        Self { functions, text: page.text() }
    }

    /// The function around a line. `path` may be a file's name alone, or lead to it another way. Where that leaves several
    /// files, the facts must name the line in just one of them.
    pub fn holder(&self, path: &str, line: u32) -> Option<&Listed> {
        let likeness = |it: &Listed| {
            it.file.path.rsplit('/').zip(path.rsplit('/')).take_while(|(ours, theirs)| ours == theirs).count()
        };
        let best = self.functions.iter().map(likeness).max().filter(|&best| best > 0)?;
        let mut holders = Vec::from_iter(
            self.functions.iter().filter(|it| likeness(it) == best && it.lines.contains(&line)),
        );
        let is_one_file = |all: &[&Listed]| all.iter().all(|it| it.file.path == all[0].file.path);
        if !is_one_file(&holders) {
            holders.retain(|it| it.sites.iter().any(|site| site.line == Some(line)));
        }
        holders.first().copied().filter(|_| is_one_file(&holders))
    }

    /// Types come before variables and macros, and those of a likelier function first.
    async fn add_definitions(
        functions: &[Listed],
        mut room: usize,
        page: &mut Page,
        sources: &mut Sources<'_>,
    ) {
        let mut shown = HashSet::new();
        for function in functions {
            let files = sources.with_headers(&function.file).await;
            let definitions = Vec::from_iter(
                files.iter().flat_map(|file| file.definitions().iter().map(move |it| (file, it))),
            );
            let mut code =
                Vec::from_iter(function.shown.iter().filter_map(|&line| function.file.line(line))).join("\n");
            // The second round finds the types of the variables and the members that the first has found.
            for types_only in [false, true] {
                let used: HashSet<String> = words(&code).map(String::from).collect();
                let mut found = definitions.clone();
                found.retain(|(_, it)| {
                    (it.is_type || !types_only) && it.names.iter().any(|name| used.contains(name))
                });
                found.sort_by_key(|(_, it)| !it.is_type);
                for (file, definition) in found {
                    let (first, last) = (*definition.lines.start(), *definition.lines.end());
                    let lines = BTreeSet::from_iter(first..=last.min(first + MAX_DEFINITION_LINES));
                    if let Some(rest) = room.checked_sub(bytes(file, &lines))
                        && shown.insert(definition.names.clone())
                    {
                        room = rest;
                        code += &file.text_of(&definition.lines);
                        page.add(file, lines);
                    }
                }
            }
        }
    }

    /// Adds the function around a line, and gives its text. `None` if it is not there or does not fit.
    pub async fn add(
        &mut self,
        path: &str,
        line: u32,
        room: usize,
        sources: &mut Sources<'_>,
    ) -> Option<String> {
        let file = sources.file(path).await?;
        let function = Listed::new(&file, file.syntax.function_at(line)?);
        let mut page = Page::default();
        self.functions.push(page.add_function(function, room)?);
        Some(page.text())
    }
}

/// Those of its file that it calls, and then those that call it or set a variable of the file that it names.
fn neighbours(of: &Listed) -> Vec<Listed> {
    let code = of.file.text_of(&of.lines);
    let shared = of.file.definitions().iter().filter(|it| !it.is_type).flat_map(|it| &it.names);
    let shared: Vec<_> = shared.filter(|name| words(&code).any(|word| word == *name)).collect();
    let sets_shared = |function: &Function| {
        let assignments = of.file.syntax.assignments(function.lines.clone());
        assignments
            .iter()
            .any(|it| words(&it.target).next().is_some_and(|word| shared.iter().any(|name| *name == word)))
    };
    let mentions_shared = |function: &Function| {
        let code = of.file.text_of(&function.lines);
        shared.iter().any(|name| code.contains(*name))
    };
    let (called, others): (Vec<_>, Vec<_>) =
        of.file.syntax.functions().into_iter().partition(|it| of.calls.contains(&it.name));
    let others =
        others.into_iter().filter(|it| it.calls.contains(&of.name) || mentions_shared(it) && sets_shared(it));
    called.into_iter().chain(others).map(|function| Listed::new(&of.file, function)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_not_looked_up_in_another_file_of_the_same_name() {
        let listed = |path: &str, name: &str, site: u32| {
            let file = Arc::new(File::new(path, &format!("fn {name}() {{\n    a();\n    b();\n}}\n")));
            let function = Listed::new(&file, file.syntax.function_at(1).unwrap());
            Listed { sites: vec![function.site_at(site)], ..function }
        };
        let functions = vec![listed("/w/read/mod.rs", "read", 2), listed("/w/write/mod.rs", "write", 3)];
        let listing = Listing { functions, text: String::new() };
        for (path, line, name) in [
            ("/w/write/mod.rs", 2, Some("write")),
            ("/mapped/write/mod.rs", 2, Some("write")),
            ("mod.rs", 2, Some("read")),
            ("mod.rs", 3, Some("write")),
            ("mod.rs", 4, None),
            ("/w/read/lib.rs", 2, None),
        ] {
            assert_eq!(listing.holder(path, line).map(|it| &*it.name), name, "{path}:{line}");
        }
    }
}
