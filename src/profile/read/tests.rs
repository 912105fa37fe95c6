use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::addresses::Mapping;
use super::*;
use crate::profile::testing::{fold, folded_text, id, profile};

const SCRIPT: &str = "\
# captured on: a day
my worker 1 31396 [001]  1753.231877:     250 cpu-clock:pppH: 
\tffffffff816fa096 unlink_anon_vmas+0x46 ([kernel.kallsyms])
\t            1335 mix+0x1f (inlined)
\t            1335 (anonymous namespace)::F::operator()+0x1f (/opt/a (1)/app (deleted))
\t           d44a3 [unknown] (/usr/lib/libstdc++.so.6)

app 31394/31395  1753.232121:     100 cpu-clock:pppH: 
\t            1706 f(int, char (*) [3])+0x3b9 (/bin/app)
\t               0 [unknown] ([unknown])

";
const FOLDED: &str = "\
app;[unknown];f(int, char (*) [3]) 100
my_worker_1;[libstdc++.so.6];(anonymous namespace)::F::operator();mix;unlink_anon_vmas 250
";

#[test]
fn names_and_paths_may_hold_spaces_and_brackets() {
    let Folding { profile, warnings, .. } = fold(SCRIPT).unwrap();
    assert_eq!((folded_text(&profile), warnings), (FOLDED.into(), vec![]));
    assert_eq!(profile.function(id(&profile, "mix")).library, "/opt/a (1)/app (deleted)");
    let threads: Vec<_> = profile.threads.iter().map(ToString::to_string).collect();
    assert_eq!(threads, ["my worker 1 (31396)", "app (31395)"]);
    assert_eq!((&*profile.event, profile.total().samples), ("cpu-clock", 2));
}

#[test]
fn the_fields_of_a_header_may_vary() {
    for (text, expected) in [
        (
            "  a b 7  1.5:  9 cycles:u:  40 f+0x1 (/a)\n   cc1 8  1.6:  2 cycles:u:  41 g (/a)\n",
            "a_b;f 9\ncc1;g 2\n",
        ),
        ("app 7 [000] 1.5: cycles: \n\t40 f (/a)\n\n", "app;f 1\n"),
        ("app 7          9 cycles: \n\t40 f (/a)\n\n", "app;f 9\n"),
        ("app 7 1.5: \n        40 f\n        41 main\n\n", "app;main;f 1\n"),
        (":-1 -1 [000] 1.5: 9 cycles: \n\t40 f (/a)\n\n", ":-1;f 9\n"),
        ("a 7 [0] 1.5: sched:sched_switch: prev=a [120] ==> b\n\t40 f (/a)\n\n", "a;f 1\n"),
        ("a 7 1.5: 9 cycles: \n\t40 f (/a)\n  a.c:3\n\t41 main (/a)\n  a.c:9\n\n", "a;main;f 9\n"),
        ("a 7 1.5: 9 cycles: \n\na 7 1.6: 9 cycles: \n\t40 f (/a)\n\n", "a;[no stack] 9\na;f 9\n"),
        ("app 41 \n\t    55d0c0de1234 mix (/a)\n\t    55d0c0de1300 main (/a)\n\n", "app;main;mix 1\n"),
        (
            "\n\t            1234 f\n\t            1300 main\n\n\n\t            1300 main\n\n",
            "main 1\nmain;f 1\n",
        ),
        ("worker 1 28770 [001]         25 \n\t            1234 f\n\n", "worker_1;f 25\n"),
        ("app\n                    1234 f (/a)\n                    1300 main (/a)\n", "app;main;f 1\n"),
        ("     56352b6c52da f\n     56352b6c52e0 g\n", "f 1\ng 1\n"),
        ("              dd 41      56352b6c52da f (/a)\n", "dd;f 1\n"),
        ("a 7 [001] U     2026-12-31 12:32:13.116597 1.5: 9 cycles: \n\t40 f (/a)\n\n", "a;f 9\n"),
        ("a 7 1.5: 9 cycles:                0     56352b6c52da f+0x2a (/a) ABI:2    AX:0x274f3\n", "a;f 9\n"),
        ("a 7 1.5: 9 cycles: \n\t40 f (/a)\n insn: 48 39 f8\n|11   sum += i;\n", "a;f 9\n"),
        (
            "a 7 1.4: PERF_RECORD_COMM: a:7/7\nPERF_RECORD_FINISHED_ROUND\na 7 1.5: 9 cycles: \n\t40 f (/a)\n",
            "a;f 9\n",
        ),
    ] {
        let Folding { profile, warnings, .. } = fold(text).unwrap();
        assert_eq!((&*folded_text(&profile), warnings), (expected, vec![]), "{text}");
    }
}

#[test]
fn a_hybrid_cpu_is_one_event_and_others_are_told_of() {
    let sample = |event: &str| format!("a 7 1.5: 9 {event}: \n\t40 f (/a)\n\n");
    let text = ["cpu_core/cycles/P", "cpu_atom/cycles:P/", "page-faults:u"].map(sample).concat();
    let Folding { profile, warnings, .. } = fold(text + "a 7 1.6: PERF_RECORD_LOST lost 6\n").unwrap();
    assert_eq!((&*profile.event, profile.total().weight), ("cycles", 18));
    assert!(warnings[0].starts_with("perf lost 6 samples (75.0%)"), "{warnings:?}");
    assert!(warnings[1].contains("Left out: page-faults (1)"), "{warnings:?}");
}

#[test]
fn addresses_and_mappings_are_kept_for_the_lines() {
    let mapping = "a 7 1.4: PERF_RECORD_MMAP2 7/7: [0x5000(0x1000) @ 0x2000 fe:00 1 0]: r-xp /a b\n";
    let sample = "a 7 1.5: 9 cycles: \n\t20 find+0x8 (/a)\n\t30 walk (/a)\n\t30 walk (/a)\n\n";
    let Folding { addresses, .. } = fold([mapping, sample, sample].concat()).unwrap();
    let stacks: Vec<_> = addresses.stacks().map(|(_, sites, cost)| (sites.to_vec(), cost.weight)).collect();
    assert_eq!(stacks, [(vec![0, 1, 1], 18)]);
    assert_eq!((addresses.sites[0].address, addresses.sites[0].into_symbol), (Some(0x20), Some(8)));
    assert_eq!(
        addresses.mappings,
        [Mapping { path: "/a b".into(), start: 0x5000, length: 0x1000, offset: 0x2000 }]
    );
}

#[test]
fn folded_stacks_add_up_in_any_order() {
    let text = "main;parse 2\nmain;parser;x 1\nmain 3\n\n# note\nmain;parse\t4\r\nmain;_Z1fv 1.6\nidle 0\nmain;parse 1";
    assert_eq!(folded_text(&profile(text)), "main 3\nmain;f 2\nmain;parse 7\nmain;parser;x 1\n");
}

#[test]
fn an_empty_or_foreign_text_is_refused() {
    let problem = |text: &[u8]| fold(text).err().unwrap();
    assert_eq!(problem(b""), Problem::Empty);
    assert_eq!(problem(b"\xef\xbb\xbf"), Problem::Empty);
    assert_eq!(problem(b"# only a header\n"), Problem::NoSamples);
    assert_eq!(problem(b"\x7fELF\x02\x01\x01\0\0\n"), Problem::Binary);
    assert_eq!(problem(b"a 7 1.5: 9 cycles: \n\t40 f (/us"), Problem::Cut);
    for text in [
        "int main() {\n  return 0;\n}\n",
        "Chapter 1\nIt was late.\n",
        "{\"a\": 1}",
        "PID TTY\n",
        "all:\n\tcc a.c\n",
    ] {
        assert!(matches!(problem(text.as_bytes()), Problem::Foreign { .. }), "{text}");
    }
    assert_eq!(problem(("f;".repeat(MAX_DEPTH) + "f 1\n").as_bytes()), Problem::TooDeep(1));
    assert_eq!(problem(&vec![b'x'; MAX_LINE_BYTES + 1]), Problem::LongLine(1));
}

#[test]
fn a_text_that_is_cut_inside_a_line_loses_one_sample_and_says_so() {
    let second = SCRIPT.find("app 31394").unwrap();
    for end in (second + 1..SCRIPT.len()).filter(|&end| !SCRIPT[..end].trim_end().ends_with(')')) {
        let Folding { profile, warnings, .. } = fold(&SCRIPT[..end]).unwrap();
        let is_in_indent = SCRIPT[..end].trim_end_matches([' ', '\t']).ends_with(")\n");
        assert!(is_in_indent || profile.total().samples == 1, "{:?}", &SCRIPT[second..end]);
        assert!(warnings[0].contains("cut off"), "{:?}", &SCRIPT[second..end]);
    }
    assert!(fold("a;b 1\na;c").unwrap().warnings[0].contains("cut off"));
    assert_eq!(fold(SCRIPT.trim_end()).unwrap().profile, profile(SCRIPT));
}

#[test]
fn escape_codes_in_a_name_do_not_get_through() {
    assert_eq!(folded_text(&profile("a;\x1b[31mred\x07 1\n")), "a;red\u{fffd} 1\n");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn pieces_line_ends_and_encodings_change_nothing(size in 1..40usize, ending in 0..3usize, encoding in 0..4) {
        let text = SCRIPT.replace("mix", "m𝄞x");
        let saved = text.replace('\n', ["\n", "\r\n", "\r"][ending]);
        let bytes: Vec<u8> = match encoding {
            0 => saved.into(),
            1 => format!("\u{feff}{saved}").into(),
            2 => saved.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            _ => format!("\u{feff}{saved}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        };
        let mut reader = Reader::default();
        bytes.chunks(size).for_each(|piece| reader.feed(piece).unwrap());
        prop_assert_eq!(reader.finish().unwrap().profile, profile(&text));
    }

    #[test]
    fn damaged_text_never_panics(edits in prop::collection::vec((0..SCRIPT.len(), "[ ():;<>\\[\\]\n\t0é]"), 0..30)) {
        for mut bytes in [SCRIPT, FOLDED].map(|text| text.as_bytes().to_vec()) {
            for (at, text) in &edits {
                let at = at % bytes.len();
                bytes.splice(at..=at, text.bytes());
            }
            if let Ok(Folding { profile, .. }) = fold(bytes) {
                profile.functions.iter().for_each(|function| drop(function.short_name()));
                prop_assert_eq!(Profile::from_blob(&serde_json::to_vec(&profile).unwrap()), Some(profile));
            }
        }
    }
}

#[test]
fn a_folded_comparison_is_not_taken_for_a_profile_in_silence() {
    assert!(fold("a;b 100 200\na;c 0 5\n").unwrap().warnings[0].contains("--diff"));
    assert!(fold("a;worker 1 200\na;c 5\n").unwrap().warnings.is_empty());
}
