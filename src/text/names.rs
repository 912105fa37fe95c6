//! Finds the name that was meant.

/// The closest of `names` to `typed`, if any is close enough to be a slip.
pub fn nearest<'a>(typed: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    let likeness = |name: &str| {
        let name = name.to_lowercase();
        let by_edits = strsim::normalized_damerau_levenshtein(&typed, &name);
        let is_part = typed.len().min(name.len()) >= 3 && (name.contains(&typed) || typed.contains(&name));
        if is_part { 0.5 + by_edits / 2.0 } else { by_edits }
    };
    let scored = names.into_iter().map(|name| (likeness(name), name));
    scored.filter(|(score, _)| *score >= 0.5).min_by(|a, b| b.0.total_cmp(&a.0)).map(|(_, name)| name)
}

/// ` Did you mean …?`, to append to an error, or nothing.
pub fn did_you_mean<'a>(typed: &str, names: impl IntoIterator<Item = &'a str>) -> String {
    nearest(typed, names).map(|name| format!(" Did you mean `{name}`?")).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::nearest;

    #[test]
    fn slips_and_parts_match_and_strangers_do_not() {
        let names = ["gdb_backtrace", "gdb_break", "expr"];
        assert_eq!(nearest("gdb_bactrace", names), Some("gdb_backtrace"));
        assert_eq!(nearest("backtrace", names), Some("gdb_backtrace"));
        assert_eq!(nearest("expression", names), Some("expr"));
        assert_eq!(nearest("weather", names), None);
    }
}
