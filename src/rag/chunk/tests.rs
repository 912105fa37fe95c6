use proptest::prelude::*;

use super::windows::Standing;
use super::*;

fn outline(path: &str, text: &str) -> Vec<(String, u32, u32)> {
    split(path, text).1.into_iter().map(|chunk| (chunk.heading, chunk.line, chunk.end_line)).collect()
}

fn expected(rows: &[(&str, u32, u32)]) -> Vec<(String, u32, u32)> {
    rows.iter().map(|&(heading, line, end)| (heading.into(), line, end)).collect()
}

#[test]
fn markdown_is_split_by_heading_with_a_breadcrumb() {
    let text = "# Arc\n## Use\ntext\n```sh\n# no heading\n```\n### `Angles` ###\ndeep\n\nAPI\n---\nend\n";
    assert_eq!(
        outline("a.md", text),
        expected(&[("Arc > Use", 2, 6), ("Arc > Use > Angles", 7, 8), ("Arc > API", 10, 12)])
    );
}

#[test]
fn front_matter_and_jsx_go_and_what_they_wrap_stays() {
    let text = "---\ntitle: \"Arc\"\nslug: secret\n---\nimport {\n  Tab } from 'x'\n\n## Use\n<Callout type=\"a>b\"\n  on={() => 1}>\n\
                Call <Api name=\"arc_set\" /> on a Vec<T> or `<Tab>`.{/* aside */}\n</Callout>\n<Demo name=\"demo\" />\n";
    let chunks = split("a.mdx", text).1;
    assert_eq!(outline("a.mdx", text), expected(&[("Arc > Use", 8, 11)]));
    assert_eq!(chunks[0].text, "## Use\n\n\nCall arc_set on a Vec<T> or `<Tab>`.");
}

#[test]
fn c_is_split_by_definition_through_conditionals_and_macros() {
    let text = "#define MAX 4\n\n/** Pushes. */\nint push(int);\n#if FAST\ntypedef struct {\n  int n;\n} ring_t;\n\n\
                // Pops.\nMY_API ring_t *pop(void)\n{\n  return 0;\n}\n#endif\nenum mode { ON, OFF };\n";
    let rows = [("MAX", 1, 1), ("push", 3, 5), ("ring_t", 6, 8), ("pop", 10, 15), ("mode", 16, 16)];
    assert_eq!(outline("a.c", text), expected(&rows));
    let symbols: Vec<_> = split("a.c", text).1.into_iter().flat_map(|chunk| chunk.symbols).collect();
    for (name, standing) in
        [("push", Standing::Declaration), ("pop", Standing::Definition), ("OFF", Standing::Value)]
    {
        assert!(symbols.contains(&(name.into(), standing)), "{name} in {symbols:?}");
    }
}

#[test]
fn methods_are_named_with_their_owner() {
    let cpp = "namespace n {\ntemplate <class T> class Pool {\n  int size;\n  T &take() { return t; }\n};\n}\n\
               int Pool<T>::give() { return 1; }\n";
    let headings = |path, text| Vec::from_iter(outline(path, text).into_iter().map(|row| row.0));
    assert!(headings("a.h", cpp).ends_with(&["n::Pool", "n::Pool::take", "Pool::give"].map(String::from)));
    let rust =
        "/// Doc.\n#[derive(Debug)]\nstruct Pool<T>(T);\n\nimpl<T> Pool<T> {\n    fn take(&self) {}\n}\n";
    assert_eq!(outline("a.rs", rust), expected(&[("Pool", 1, 5), ("Pool::take", 6, 7)]));
    assert!(split("a.rs", rust).1[1].symbols.contains(&("take".into(), Standing::Definition)));
}

#[test]
fn other_text_goes_in_windows_that_overlap_even_on_one_long_line() {
    let words: Vec<_> = (0..2000).map(|number| format!("wörd{number}")).collect();
    for text in [words.join("\n"), words.join(" ")] {
        let chunks = split("notes", &text).1;
        assert!(chunks.len() > 10 && chunks.iter().all(|chunk| chunk.text.len() <= PROSE_BYTES));
        for pair in chunks.windows(2) {
            assert!(pair[1].text.contains(pair[0].text.split_whitespace().last().unwrap()));
        }
        assert!(chunks.last().unwrap().text.ends_with("wörd1999"));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn no_text_breaks_a_splitter_and_code_loses_no_line(
        pieces in prop::collection::vec(prop::sample::select(vec![
            "\n", "\n", " ", "é", "#", "# h", "---", "==", "```", "`", "<A ", "/>", "<!--", "{", "}", "\"", "/*", "*/", ";",
            "int f()", "struct s", "fn g()", "impl X", "#if A", "#else", "#define M", "import ", "title:", "template<",
        ]), 0..60),
    ) {
        let text = pieces.concat();
        for path in ["a.mdx", "a.c", "a.cpp", "a.rs", "a.txt"] {
            let chunks = split(path, &text).1;
            prop_assert!(chunks.iter().all(|it| 1 <= it.line && it.line <= it.end_line && it.end_line as usize <= text.lines().count()));
            for (line, number) in text.lines().zip(1..).filter(|(line, _)| path != "a.mdx" && !line.trim().is_empty()) {
                prop_assert!(chunks.iter().any(|it| (it.line..=it.end_line).contains(&number) && it.text.contains(line)));
            }
        }
    }
}
