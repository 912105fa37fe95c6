//! Takes out of a value what changes from run to run: addresses and process ids, and nothing else.

use std::ops::Range;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

use crate::protocol::lab::show;

/// Where Linux puts programs, heaps, libraries and stacks above 4 GiB, and where it lies itself.
const REGIONS: [Range<u64>; 7] = [
    // RISC-V and AArch64 with 39 bits.
    0x2a_0000_0000..0x40_0000_0000,
    0x55_0000_0000..0x80_0000_0000,
    // x86-64, with the heaps of the sanitizers.
    0x5000_0000_0000..0x8000_0000_0000,
    // AArch64 with 48 bits.
    0xaaaa_0000_0000..0xc000_0000_0000,
    0xe000_0000_0000..0x1_0000_0000_0000,
    // RISC-V with 57 bits.
    0x55_0000_0000_0000..0x100_0000_0000_0000,
    0xffff_0000_0000_0000..0xffff_ffff_ff00_0000,
];
/// A lower pointer is null with an offset, or lies in a program that is not moved.
const LOWEST_MOVING: u64 = 0x10_0000;

/// A pointer may hold a poison or a piece of text, which is what a comparison should show.
fn is_address(number: u64, is_pointer: bool) -> bool {
    match u32::try_from(number).map(u32::to_be_bytes) {
        Ok([0xde, 0xad, ..] | [0xca, 0xfe, ..] | [0xba, 0xad, ..]) => false,
        Ok([first, rest @ ..]) => is_pointer && rest != [first; 3],
        Err(_) => REGIONS.iter().any(|region| region.contains(&number)),
    }
}

/// `text` is as gdb prints a value, or a sentence. What stands in a string is the program's data, and stays.
pub fn steady(text: &str) -> String {
    static CHANGING: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let quoted = r#"'\\?"'|"(?:[^"\\\n]|\\.)*""#;
        let number = r"(?<typed>@|\*\) )?(?-u:\b)0x(?<digits>[0-9a-fA-F]+)(?-u:\b)";
        Regex::new(&format!(r"{quoted}|{number}|(?<id>(?i-u:\b(?:process|pid|lwp|tid) ))[0-9]+")).ok()
    });
    let replace = |found: &Captures| {
        let typed = found.name("typed").map_or("", |it| it.as_str());
        let number = found.name("digits").and_then(|it| u64::from_str_radix(it.as_str(), 16).ok());
        let has_pointee = [" <", " \""].iter().any(|it| text[found.get_match().end()..].starts_with(it));
        let is_pointer = |number| number >= LOWEST_MOVING && (has_pointee || !typed.is_empty());
        match found.name("id") {
            Some(id) => format!("{}…", id.as_str()),
            None if number.is_some_and(|it| is_address(it, is_pointer(it))) => format!("{typed}0x…"),
            None => found[0].to_owned(),
        }
    };
    CHANGING.as_ref().map_or(text.into(), |pattern| pattern.replace_all(text, replace).into_owned())
}

/// For a hook or a snapshot, where only a pointer is a string in hex. It is told by what it points to, since its
/// address moves between versions.
pub fn steady_value(value: &Value) -> String {
    let Some(text) = value.as_str() else { return show(value) };
    let Some(pointer) = text.strip_prefix("0x") else { return steady(text) };
    match pointer.split_once(' ') {
        Some((_, pointee)) => pointee.into(),
        None if u64::from_str_radix(pointer, 16).is_ok_and(|it| is_address(it, true)) => "0x…".into(),
        None => text.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_and_process_ids_go() {
        assert_eq!(
            steady(
                r#"(T *) 0x1c2a2a0 0x00007ffff7a01234 <f+4> {c = 34 '"', p = 0xaaaab1c012a0, s = 0x804a010 "a"} pid 77"#
            ),
            r#"(T *) 0x… 0x… <f+4> {c = 34 '"', p = 0x…, s = 0x… "a"} pid …"#
        );
        assert_eq!(["0x20000100", "0x80 <ctrl>"].map(|it| steady_value(&it.into())), ["0x…", "<ctrl>"]);
    }

    #[test]
    fn other_values_stay() {
        for text in [
            "0x0 0xdeadbeef 0x12345678 0x112233445566 0xdeadbeefcafe0001 0x1122334455667788, n = 77",
            "(T *) 0x4141414141414141 (T *) 0xffffffffffffffff (T *) 0xdeadbeef (T *) 0x41414141 (T *) 0x10",
            r#"name = "0x7ffff7a01234 of \"process 77\"""#,
        ] {
            assert_eq!(steady(text), text);
        }
        for pointer in ["0x0", "0xdeadbeefcafe0001"] {
            assert_eq!(steady_value(&pointer.into()), pointer);
        }
    }
}
