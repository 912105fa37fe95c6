//! Tells the paths that the model was shown from those that it made up.

use std::collections::HashSet;

use crate::llm::Message;

const EXTENSIONS: [&str; 16] =
    ["c", "h", "cc", "cpp", "cxx", "hh", "hpp", "rs", "py", "md", "mdx", "rst", "txt", "log", "xml", "toml"];

#[derive(Default)]
pub(super) struct Citations {
    /// Each path that was shown, and each of its endings: `a/b/c.h`, `b/c.h` and `c.h`.
    known: HashSet<String>,
}

impl Citations {
    pub fn learn(&mut self, message: &Message) {
        let (Message::User(shown) | Message::Tool { text: shown, .. }) = message else { return };
        // "No such file" names the path too.
        if shown.starts_with("Error: ") {
            return;
        }
        for path in paths(shown) {
            self.known.extend(path.match_indices('/').map(|(at, _)| path[at + 1..].to_owned()));
            self.known.insert(path.into());
        }
    }

    /// A line to put after the answer, if it cites a path that was never shown.
    pub fn caveat(&self, answer: &str) -> Option<String> {
        // An `#include` in an example cites nothing.
        let prose = answer.split("```").step_by(2);
        let mut seen = HashSet::new();
        let unknown = prose.flat_map(paths).filter(|path| !self.known.contains(*path) && seen.insert(*path));
        let unknown: Vec<_> = unknown.map(|path| format!("`{path}`")).collect();
        (!unknown.is_empty()).then(|| format!("\n\n> Unverified: no tool returned {}.", unknown.join(", ")))
    }
}

pub(super) fn paths(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|it: char| !it.is_alphanumeric() && !"/._-+".contains(it));
    words.map(|word| word.trim_start_matches("./").trim_end_matches(['.', '-', '_'])).filter(|word| {
        let Some((stem, extension)) = word.rsplit_once('.') else { return false };
        // `size.h` alone may be a field, and `//host/a.md` is the rest of a URL.
        let may_be_field = extension == "h" && !stem.contains(['/', '_']);
        EXTENSIONS.contains(&extension) && !stem.is_empty() && !may_be_field && !word.starts_with("//")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_path_that_was_never_shown_is_marked() {
        let mut citations = Citations::default();
        citations.learn(&Message::User("docs/widgets/arc.mdx:3-9 (Arc)\nat /src/ring.c:12".into()));
        assert_eq!(
            citations
                .caveat("See `widgets/arc.mdx` and ring.c:12, e.g. area.h.\n```c\n#include <a/b.h>\n```"),
            None
        );
        let caveat = citations.caveat("See [it](docs/ring.c), docs/knob.md and docs/knob.md.").unwrap();
        assert_eq!(caveat, "\n\n> Unverified: no tool returned `docs/ring.c`, `docs/knob.md`.");
    }
}
