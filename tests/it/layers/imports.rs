//! Reads which module of a crate uses which, and finds the circles among them.

use std::collections::{BTreeMap, BTreeSet};

/// The names from the crate's root down to a module or an item.
pub type Route = Vec<String>;

const TOKEN: &str =
    r##"(?s)//[^\n]*|r#".*?"#|\bb?r"[^"]*"|"(?:[^"\\]|\\.)*"|'(?:\\.|[^'\\])'|(?-u:\w)+|::|\S"##;

#[derive(Default)]
struct Module {
    /// The names that its `use` lines bring in, each with its path as written.
    aliases: BTreeMap<String, Route>,
    /// As written. A name that is only passed on by `pub use` is not among them.
    used: BTreeSet<Route>,
}

pub struct Imports(BTreeMap<Route, Module>);

impl Imports {
    /// Each file is a path inside `src/`, and its text.
    pub fn of<'a>(files: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let token = regex::Regex::new(TOKEN).unwrap();
        let read = |(path, text): (&str, &str)| {
            let route = path.trim_end_matches(".rs").trim_end_matches("/mod").split('/').map(String::from);
            let tokens = token.find_iter(text).map(|found| found.as_str()).filter(|it| !it.starts_with("//"));
            (route.collect(), Module::read(&Vec::from_iter(tokens)))
        };
        Self(files.into_iter().map(read).collect())
    }

    /// Each module with one that defines something that it uses, and that path as written.
    pub fn edges(&self) -> impl Iterator<Item = (&Route, Route, &Route)> {
        self.0.iter().flat_map(move |(from, module)| {
            let edge = move |path| Some((from, self.resolve(from, path, 0).filter(|to| to != from)?, path));
            module.used.iter().filter_map(edge)
        })
    }

    /// The module that defines what `path` names in `from`, however often it is passed on.
    fn resolve(&self, from: &Route, path: &Route, depth: usize) -> Option<Route> {
        let mut here = from.clone();
        for (index, name) in path.iter().enumerate() {
            let child = [&here[..], std::slice::from_ref(name)].concat();
            let alias = self.0.get(&here).and_then(|module| module.aliases.get(name)).filter(|_| depth < 8);
            // A module may pass on a function that has the name of its file.
            let is_child = self.0.contains_key(&child) && path.len() > 1;
            match (name.as_str(), alias) {
                ("crate", _) => here.clear(),
                ("super", _) => _ = here.pop(),
                ("self", _) => {}
                _ if is_child => here = child,
                (_, Some(real)) => {
                    return self.resolve(&here, &[real, &path[index + 1..]].concat(), depth + 1);
                }
                _ if index == 0 => return None,
                _ => break,
            }
        }
        Some(here).filter(|here| !here.is_empty())
    }

    /// By folder, each use that lies on a circle among its files and subfolders. Its `mod.rs` is one of the files.
    pub fn circles(&self) -> BTreeMap<String, BTreeSet<String>> {
        let mut uses = BTreeMap::<[String; 3], BTreeSet<String>>::new();
        for (from, to, path) in self.edges() {
            let shared = from.iter().zip(&to).take_while(|(a, b)| a == b).count();
            let entry = |route: &Route| route.get(shared).cloned().unwrap_or("mod.rs".into());
            uses.entry([from[..shared].join("/"), entry(from), entry(&to)])
                .or_default()
                .extend(path.last().cloned());
        }
        let mut circles = BTreeMap::<_, BTreeSet<_>>::new();
        for ([folder, from, to], names) in &uses {
            let (mut reached, mut open) = (BTreeSet::new(), vec![to]);
            while let Some(entry) = open.pop() {
                let onward = uses.keys().filter(|[other, start, _]| (other, start) == (folder, entry));
                open.extend(onward.map(|[.., end]| end).filter(|end| reached.insert(*end)));
            }
            if reached.contains(from) {
                let names = Vec::from_iter(names.iter().cloned()).join(", ");
                circles.entry(folder.clone()).or_default().insert(format!("{from} → {to} ({names})"));
            }
        }
        circles
    }
}

impl Module {
    fn read<'a>(mut tokens: &'a [&'a str]) -> Self {
        let (mut module, mut is_public) = (Self::default(), false);
        loop {
            match tokens {
                [] => return module,
                ["#", "[", "cfg", "(", "test", ")", "]", rest @ ..] => tokens = after_item(rest),
                ["pub", "(", _, ")", rest @ ..] | ["pub", rest @ ..] => {
                    (tokens, is_public) = (rest, rest.first() == Some(&"use"));
                }
                ["use", rest @ ..] => {
                    tokens = module.read_use(rest, Vec::new(), std::mem::take(&mut is_public))
                }
                // The name of a child, a field or a method is no path.
                ["mod" | "fn", _, rest @ ..] => tokens = rest,
                [".", _, rest @ ..] if rest.first() != Some(&"::") => tokens = rest,
                _ => {
                    let length =
                        1 + 2 * tokens[1..].chunks_exact(2).take_while(|pair| pair[0] == "::").count();
                    module
                        .used
                        .insert(tokens[..length].iter().step_by(2).map(|name| name.to_string()).collect());
                    tokens = &tokens[length..];
                }
            }
        }
    }

    /// Reads one tree of a `use` line, and gives what follows it.
    fn read_use<'a>(&mut self, mut tokens: &'a [&'a str], mut path: Route, is_public: bool) -> &'a [&'a str] {
        while let [name, "::", rest @ ..] = tokens {
            path.push(name.to_string());
            tokens = rest;
        }
        let (name, alias, rest) = match tokens {
            ["{", ..] => {
                while let ["{" | ",", rest @ ..] = tokens {
                    tokens = if rest[0] == "}" { rest } else { self.read_use(rest, path.clone(), is_public) };
                }
                return &tokens[1..];
            }
            [name, "as", alias, rest @ ..] => (*name, Some(alias.to_string()), rest),
            [name, rest @ ..] => (*name, None, rest),
            [] => return tokens,
        };
        path.extend((name != "self").then(|| name.into()));
        self.aliases.extend(alias.or(path.last().cloned()).map(|alias| (alias, path.clone())));
        self.used.extend((!is_public).then_some(path));
        rest
    }
}

fn after_item<'a>(tokens: &'a [&'a str]) -> &'a [&'a str] {
    let mut depth = 0;
    let is_end = |token: &&str| {
        depth += i32::from(matches!(*token, "{" | "(" | "[")) - i32::from(matches!(*token, "}" | ")" | "]"));
        depth <= 0 && matches!(*token, "}" | ";")
    };
    &tokens[tokens.iter().position(is_end).map_or(tokens.len(), |end| end + 1)..]
}

#[test]
fn a_circle_is_found_however_its_imports_are_written() {
    let circles = |back: &str| {
        let files = [
            ("top/mod.rs", "mod a; mod b; pub mod deep; pub use a::{First as Renamed}; pub struct Own;"),
            ("top/a.rs", "use super::{Own, b::{self, Second}}; pub struct First;"),
            ("top/b.rs", "pub fn f() { crate::top::deep::third() }"),
            ("top/deep/mod.rs", "mod c; pub use c::third;"),
            ("top/deep/c.rs", back),
        ];
        Imports::of(files).circles().into_values().flatten().collect::<Vec<_>>()
    };
    assert_eq!(
        circles("use crate::top::Renamed;"),
        ["a → b (Second, b)", "b → deep (third)", "deep → a (Renamed)"]
    );
    for back in [
        "use super::super::a::*;",
        "use crate::top::{self};\nfn f(_: top::Renamed) {}",
        "fn f() { crate::top::b::f() }",
    ] {
        assert!(!circles(back).is_empty(), "{back}");
    }
    for harmless in [
        "use crate::top::Own;",
        "// use crate::top::a;\nconst A: &str = \"crate::top::a\";",
        "#[cfg(test)]\nmod tests { use crate::top::Renamed; }",
    ] {
        assert_eq!(circles(harmless), [""; 0], "{harmless}");
    }
    let files = [("top/mod.rs", "mod a; pub struct Own(a::Part);"), ("top/a.rs", "use super::Own;")];
    assert_eq!(Imports::of(files).circles()["top"].len(), 2);
}
