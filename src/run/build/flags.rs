//! Guesses at the flags that debug info does not keep, above all `-D`. A guess counts only if the build that it
//! gives is the same as the program, so a wrong one costs nothing but time.

use std::collections::BTreeSet;

use anyhow::Result;
use regex::Regex;

use super::image::Image;

/// No program holds this number by chance, so it shows where a macro's value lands.
const PROBE: i32 = 1_234_567;
const MAX_VALUES: usize = 6;
/// Those that change what the C library's headers give.
const USUAL_MACROS: [&str; 4] = ["-DNDEBUG", "-D_GNU_SOURCE", "-D_FORTIFY_SOURCE=2", "-D_GLIBCXX_ASSERTIONS"];

/// One thing that the build may have been told.
#[derive(Debug, PartialEq)]
pub enum Choice {
    OneOf(Vec<String>),
    /// A macro to which the source gives a value unless the build has.
    Value {
        name: String,
        is_text: bool,
    },
}

/// What is worth trying for `source`, which is the text of all the program's files. The likeliest comes first.
pub fn choices(compiler: &str, source: &str) -> Result<Vec<Choice>> {
    let one_of = |flags: &[&str]| Choice::OneOf(flags.iter().map(ToString::to_string).collect());
    if compiler == "rustc" {
        let levels = ["-Copt-level=3", "-Copt-level=2", "-Copt-level=1"];
        return Ok(vec![
            one_of(&["--edition=2021", "--edition=2024"]),
            one_of(&levels),
            one_of(&["-Cpanic=abort"]),
        ]);
    }
    let mut choices =
        Vec::from_iter(compiler.starts_with("clang").then(|| one_of(&["-O2", "-O1", "-O3", "-Os"])));
    let defaults = Regex::new(
        r#"(?m)^\s*#\s*if(?:ndef\s+| *!\s*defined[ (]*)(\w+).*\n\s*#\s*define\s+(\w+)[ \t]+(\S)"#,
    )?;
    for found in defaults.captures_iter(source).filter(|found| found[1] == found[2]) {
        choices.push(Choice::Value { name: found[1].into(), is_text: &found[3] == "\"" });
    }
    let (tests, names) =
        (Regex::new(r"(?m)^\s*#\s*(?:el)?if\w*(.*)")?, Regex::new(r"\b([A-Z]\w+)\s*(?:[=>]=\s*(\d+))?")?);
    let defined: BTreeSet<_> = Regex::new(r"(?m)^\s*#\s*define\s+(\w+)")?
        .captures_iter(source)
        .map(|found| found[1].to_string())
        .collect();
    let mut tested = std::collections::BTreeMap::<_, BTreeSet<_>>::new();
    for test in tests.captures_iter(source) {
        for found in names.captures_iter(&test[1]).filter(|found| !defined.contains(&found[1])) {
            let value = found.get(2).map_or(String::new(), |value| format!("={}", value.as_str()));
            tested.entry(found[1].to_string()).or_default().insert(format!("-D{}{value}", &found[1]));
        }
    }
    choices.extend(tested.into_values().map(|flags| Choice::OneOf(flags.into_iter().collect())));
    choices.extend(USUAL_MACROS.map(|flag| one_of(&[flag])));
    Ok(choices)
}

/// The flag for a build that shows where the macro's value lands.
pub fn probe(name: &str, is_text: bool) -> String {
    if is_text { format!("-D{name}=\"{PROBE}\"") } else { format!("-D{name}={PROBE}") }
}

/// Flags with what `original` has in the places where `probed` has the probe.
pub fn values(name: &str, is_text: bool, original: &Image, probed: &Image) -> Vec<String> {
    let pairs =
        probed.sections.iter().filter_map(|(name, probed)| Some((original.sections.get(name)?, probed)));
    let mut values: Vec<String> = Vec::new();
    for (original, probed) in pairs {
        let found = if is_text { texts(original, probed) } else { numbers(original, probed) };
        values.extend(found.into_iter().filter(|value| !values.contains(value)).collect::<Vec<_>>());
    }
    values.truncate(MAX_VALUES);
    // The compiler folds these away, so that they are in no place.
    values.extend(["0", "1", "2"].iter().filter(|_| !is_text).map(ToString::to_string));
    values.iter().map(|value| format!("-D{name}={value}")).collect()
}

/// The code may have moved a little, so the nearest place that follows the same two bytes counts too.
fn numbers(original: &[u8], probed: &[u8]) -> Vec<String> {
    let number_at = |at: usize| Some(i32::from_le_bytes(original.get(at..at + 4)?.try_into().ok()?));
    let mut numbers = Vec::new();
    for at in memchr::memmem::find_iter(probed, &PROBE.to_le_bytes()).take(MAX_VALUES) {
        let before = &probed[at.saturating_sub(2)..at];
        let alike = memchr::memmem::find_iter(original, before).map(|start| start + before.len());
        let nearest = alike.min_by_key(|other| other.abs_diff(at));
        numbers.extend(nearest.into_iter().chain([at]).filter_map(number_at));
        // An instruction has a shorter form for a small number.
        numbers.extend(original.get(at).map(|byte| i32::from(byte.cast_signed())));
    }
    numbers.dedup();
    numbers.iter().map(ToString::to_string).collect()
}

fn texts(original: &[u8], probed: &[u8]) -> Vec<String> {
    let strings =
        |bytes| <[u8]>::split(bytes, |byte| *byte == 0).filter_map(|text| str::from_utf8(text).ok());
    let (theirs, mark): (BTreeSet<_>, _) = (strings(probed).collect(), PROBE.to_string());
    let mut texts = Vec::new();
    // The macro may be joined to other literals.
    for (before, after) in theirs.iter().filter_map(|text| text.split_once(&mark)) {
        let new = strings(original).filter(|text| !theirs.contains(text));
        texts.extend(
            new.filter_map(|text| text.strip_prefix(before)?.strip_suffix(after))
                .map(|text| format!("{text:?}")),
        );
    }
    texts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_macros_that_the_source_leaves_to_the_build_are_tried() {
        let source = "#ifndef A_H\n#define A_H\n#ifndef RATE\n#define RATE 1\n#endif\n#if MODE == 2 || defined(FAST)\n";
        let one = |flag: &str| Choice::OneOf(vec![flag.into()]);
        assert_eq!(
            choices("gcc", source).unwrap()[..4],
            [
                Choice::Value { name: "RATE".into(), is_text: false },
                one("-DFAST"),
                one("-DMODE=2"),
                one("-DNDEBUG")
            ]
        );
    }

    #[test]
    fn a_value_is_read_from_where_the_probe_landed() {
        let code = |gap: &[u8], value: i32| [gap, &[0x31, 0xba], &value.to_le_bytes()].concat();
        assert_eq!(numbers(&code(&[], 20), &code(&[0x90], PROBE))[0], "20");
        assert_eq!(texts(b"a\0in /srv\n\0", b"a\0in 1234567\n\0"), ["\"/srv\""]);
    }
}
