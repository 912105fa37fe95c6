//! Turns "this code in place of that" into a patch of whole lines. A small model copies code better than it counts lines.

use std::ops::{Range, RangeInclusive};

use serde_json::{Value, json};

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Edit {
    pub path: String,
    pub lines: RangeInclusive<u32>,
    pub new_text: String,
}

impl Edit {
    /// Finds `old` among `within` of `source`, whatever its spacing. Of several matches it takes the nearest to line `near`.
    pub fn find(
        path: &str,
        source: &str,
        within: &RangeInclusive<u32>,
        near: u32,
        old: &str,
        new: &str,
    ) -> Option<Self> {
        let line_at = |byte: usize| source[..byte].matches('\n').count() as u32 + 1;
        let start_of = |line: u32| {
            source.split_inclusive('\n').take(line.saturating_sub(1) as usize).map(str::len).sum()
        };
        let (old, new) = (without_numbers(old, within), without_numbers(new, within));
        let found = matches(source, start_of(*within.start())..start_of(within.end() + 1), &old);
        let mut found = found.into_iter().min_by_key(|it| line_at(it.start).abs_diff(near))?;
        // The old code is often quoted without the semicolon that the new code has.
        if new.trim_end().ends_with(';')
            && !old.trim_end().ends_with(';')
            && source[found.end..].starts_with(';')
        {
            found.end += 1;
        }
        let lines = line_at(found.start)..=line_at(found.end);
        let before = &source[start_of(*lines.start())..found.start];
        let after = source[found.end..].lines().next().unwrap_or_default();
        let indent = &before[..before.len() - before.trim_start().len()];
        let new_text = format!("{before}{}{after}", indented(&new, indent));
        Some(Self { path: path.into(), lines, new_text: new_text.trim_end().into() }.narrowed(source))
    }

    /// Without the lines at either end that it only repeats, which so keep their own indentation.
    fn narrowed(self, source: &str) -> Self {
        let (old, mut new) = (Vec::from_iter(source.lines()), Vec::from_iter(self.new_text.lines()));
        let (mut first, mut last) = self.lines.clone().into_inner();
        let repeats =
            |line: u32, text: &str| old.get(line as usize - 1).is_some_and(|it| it.trim() == text.trim());
        while first < last && new.len() > 1 && repeats(last, new[new.len() - 1]) {
            new.pop();
            last -= 1;
        }
        while first < last && new.len() > 1 && repeats(first, new[0]) {
            new.remove(0);
            first += 1;
        }
        Self { path: self.path, lines: first..=last, new_text: new.join("\n") }
    }

    /// With the same change on the lines next to it that have the same code. A small model mends one line of a mistake that
    /// stands on several.
    pub fn with_neighbours(&self, source: &str, within: &RangeInclusive<u32>) -> Option<Self> {
        let at =
            Some(*self.lines.start()).filter(|at| at == self.lines.end() && !self.new_text.contains('\n'))?;
        let line = |number: u32| source.lines().nth(number as usize - 1).unwrap_or_default();
        let (old, new) = changed_access(line(at), &self.new_text)?;
        let places = |number| matches(line(number), 0..line(number).len(), old);
        let has_it = |number: &u32| within.contains(number) && !places(*number).is_empty();
        let first = (1..at).rev().take_while(has_it).last().unwrap_or(at);
        let last = (at + 1..=*within.end()).take_while(has_it).last().unwrap_or(at);
        let changed = |number| {
            if number == at {
                return self.new_text.clone();
            }
            let mut text = line(number).to_owned();
            places(number).into_iter().rev().for_each(|place| text.replace_range(place, new));
            text
        };
        let new_text = (first..=last).map(changed).collect::<Vec<_>>().join("\n");
        (first < last).then(|| Self { path: self.path.clone(), lines: first..=last, new_text })
    }

    /// The arguments of `fix_check` and `fix_try`.
    pub fn arguments(&self) -> Value {
        json!({"path": self.path, "line": self.lines.start(), "last_line": self.lines.end(), "new_text": self.new_text})
    }
}

/// The access such as `a[i].b` in which two lines differ, as each has it.
fn changed_access<'a>(old: &'a str, new: &'a str) -> Option<(&'a str, &'a str)> {
    let is_word = |it: char| it.is_alphanumeric() || it == '_';
    let same_start =
        old.chars().zip(new.chars()).take_while(|(a, b)| a == b).map(|(it, _)| it.len_utf8()).sum();
    let (old_rest, new_rest) = (&old[same_start..], &new[same_start..]);
    let ends = old_rest.chars().rev().zip(new_rest.chars().rev());
    let same_end: usize = ends.take_while(|(a, b)| a == b).map(|(it, _)| it.len_utf8()).sum();
    let start = old[..same_start].trim_end_matches(|it| is_word(it) || ".->[]".contains(it)).len();
    let after = old[old.len() - same_end..].trim_start_matches(|it| is_word(it) || it == ']').len();
    let (old, new) = (&old[start..old.len() - after], &new[start..new.len() - after]);
    (old.contains(['[', '.']) || old.contains("->")).then_some((old, new))
}

/// The model may have copied the numbers that stand before the lines of a listing.
fn without_numbers(code: &str, within: &RangeInclusive<u32>) -> String {
    let bare = |line| {
        let numbered = str::trim_start(line).trim_start_matches("Line ");
        let (number, rest) = numbered.split_once([' ', '\t']).unwrap_or((numbered, ""));
        number.trim_end_matches(':').parse().ok().filter(|line| within.contains(line)).map(|_| rest)
    };
    let has_numbers = code.lines().next().and_then(bare).is_some_and(|rest| !rest.is_empty());
    code.lines().map(|line| bare(line).filter(|_| has_numbers).unwrap_or(line)).collect::<Vec<_>>().join("\n")
}

fn matches(source: &str, bytes: Range<usize>, wanted: &str) -> Vec<Range<usize>> {
    let wanted: String = wanted.split_whitespace().collect();
    let places: Vec<_> = bytes.filter(|&at| !source.as_bytes()[at].is_ascii_whitespace()).collect();
    let dense: Vec<_> = places.iter().map(|&at| source.as_bytes()[at]).collect();
    let found = memchr::memmem::find_iter(&dense, wanted.as_bytes()).filter(|_| !wanted.is_empty());
    let is_word = |letter: Option<char>| letter.is_some_and(|it| it.is_alphanumeric() || it == '_');
    let splits_word =
        |at: usize| is_word(source[..at].chars().next_back()) && is_word(source[at..].chars().next());
    let found = found.map(|at| places[at]..places[at + wanted.len() - 1] + 1);
    found.filter(|it| !splits_word(it.start) && !splits_word(it.end)).collect()
}

/// `code` as it is to follow `indent` in the file. Its further lines may come with the file's indentation, or with none.
fn indented(code: &str, indent: &str) -> String {
    let depth = |line: &str| line.len() - line.trim_start_matches([' ', '\t']).len();
    let mut lines = code.lines().filter(|line| !line.trim().is_empty());
    let Some(first) = lines.next() else { return String::new() };
    let least = lines.clone().map(depth).min().unwrap_or(0);
    let is_braceless = !first.trim_end().ends_with([';', '{', '}']);
    let dropped = match depth(first) {
        0 if least > indent.len() || !is_braceless => least.min(indent.len()),
        own => own.min(least),
    };
    lines.fold(first.trim_start().into(), |text, line| format!("{text}\n{indent}{}", &line[dropped..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_changed_access_spreads_to_the_lines_next_to_it_and_no_further() {
        let source = "use(a[n].p);\nwait();\nfree(a[n].p, ba[n].p);\na[n].p = é;\nlog(b[n].p);\n";
        let spread = |new_text: &str| {
            let edit = Edit { path: "a.c".into(), lines: 4..=4, new_text: new_text.into() };
            edit.with_neighbours(source, &(1..=5)).map(|it| (it.lines, it.new_text))
        };
        for access in ["a[n - 1].p", "it->p", "a[m].p"] {
            let both = format!("free({access}, ba[n].p);\n{access} = é;");
            assert_eq!(spread(&format!("{access} = é;")), Some((3..=4, both)));
        }
        for alone in ["a[n].p = è;", "if (n) a[n].p = é;", "", "a[n].p = é;\nn++;"] {
            assert_eq!(spread(alone), None, "{alone}");
        }
    }

    #[test]
    fn old_code_is_found_however_it_was_copied() {
        let source = "void f(int n)\n{\n    free(a[n]);\n    a[n] = 0; // é\n    if (n < most)\n        a[n] = 0;\n}\n";
        let edit = |old, new, near| {
            let edit = Edit::find("a.c", source, &(1..=7), near, old, new)?;
            Some((edit.lines, edit.new_text))
        };
        assert_eq!(edit("n<most", "n <= most", 1), Some((5..=5, "    if (n <= most)".into())));
        assert_eq!(edit("a[n] = 0", "b = 0;", 6), Some((6..=6, "        b = 0;".into())));
        for new in [
            "free(b);\nb = 0;",
            "Line 3: free(b);\nLine 4: b = 0;",
            "free(b);\n    b = 0;",
            "    free(b);\n    b = 0;",
        ] {
            let both = Some((3..=4, "    free(b);\n    b = 0; // é".into()));
            assert_eq!(edit("3 free(a[n]);\n4 a[n] = 0;", new, 4), both, "{new}");
        }
        assert_eq!(
            edit("free(a[n]);", "if (n)\n    free(b);", 3),
            Some((3..=3, "    if (n)\n        free(b);".into()))
        );
        assert_eq!(edit("a[n] = 0;\n}", "b = 0;\n}", 6), Some((6..=6, "        b = 0;".into())));
        assert_eq!(
            edit("if (n < most)\na[n] = 0;", "if (n < most)\n    b = 0;", 6),
            Some((6..=6, "        b = 0;".into()))
        );
        assert_eq!(edit("free(a[n]);", "", 3), Some((3..=3, String::new())));
        assert_eq!([edit("mos", "x", 1), edit("delete a;", "x", 1), edit(" ", "x", 1)], [None, None, None]);
    }
}
