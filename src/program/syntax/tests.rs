use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;

fn mentions(path: &str, text: &str, line: u32) -> Vec<String> {
    let mentions = Syntax::new(path, text.into()).mentions(line);
    mentions.into_iter().map(|it| format!("{} {:?}", it.text, it.usage)).collect()
}

#[test]
fn a_statement_names_what_it_reads_and_nothing_that_has_an_effect() {
    let text = "void f() {\n *out++ = t->v[i + 1]\n / (n - 1) + g(s.p)->x;\n other = 1;\n}";
    let expected = [
        "out Dereferenced",
        "t->v[i + 1] Read",
        "t->v Dereferenced",
        "t Dereferenced",
        "i Index(\"t->v\")",
        "n Divisor",
        "g Read",
        "s.p Argument(\"g\")",
        "s Dereferenced",
    ];
    assert_eq!(mentions("a.c", text, 3), expected);
}

#[test]
fn a_keyword_of_cpp_is_a_name_in_c() {
    let found = mentions("a.c", "void f() {\n new->class = this;\n}", 2);
    assert_eq!(found, ["new->class Assigned", "new Dereferenced", "this Read"]);
}

#[test]
fn the_arguments_of_a_rust_macro_are_read() {
    let found = mentions("a.rs", "fn f() {\n println!(\"{}\", self.data[at]);\n}", 2);
    assert!(found.contains(&"at Index(\"self.data\")".into()), "{found:?}");
}

#[test]
fn a_guard_object_is_a_call_of_its_type() {
    let syntax = Syntax::new(
        "a.cpp",
        "void f() {\n std::lock_guard<std::mutex> held(guard);\n q->m.lock();\n}".into(),
    );
    let calls: Vec<_> = syntax.calls(2..=3).into_iter().map(|it| (it.name, it.arguments.concat())).collect();
    assert_eq!(calls, [("lock_guard".into(), "guard".into()), ("lock".into(), "q->m".into())]);
}

const WALK: &str = "int g(int);
static char *walk(int n) {
 int k, *last;
 if (n < 0) return 0;
 while (n > 0) {
  if (g(k))
   k += 2;
  if (k == 9) break;
  --n;
 }
}
";

#[test]
fn the_structure_around_a_line_is_found_in_a_small_file_and_in_a_huge_one() {
    for before in [0, 20_000] {
        let syntax = Syntax::new("a.c", "void pad() {\n}\n".repeat(before / 2) + WALK);
        let line = |line: u32| line + before as u32;
        let function = syntax.function_at(line(7)).unwrap();
        assert_eq!(
            (&*function.name, function.lines, function.calls),
            ("walk", line(2)..=line(11), vec!["g".into()])
        );
        let loops = syntax.loops_around(line(7));
        assert_eq!(loops[0].exits.iter().map(|exit| exit.line).collect::<Vec<_>>(), [line(5), line(8)]);
        let set: Vec<_> =
            syntax.assignments(loops[0].lines.clone()).into_iter().map(|it| (it.name, it.line)).collect();
        assert_eq!(set, [("k".into(), line(7)), ("n".into(), line(9))]);
        assert_eq!(
            (syntax.guard(line(7)), syntax.declaration("last", line(9))),
            (Some(line(6)), Some(line(3)))
        );
        assert_eq!(syntax.early_returns(line(5)).len(), 1);
    }
}

#[test]
fn a_format_fits_its_output_and_names_only_a_value_that_is_safe_to_read() {
    for (path, code, value) in [
        ("a.c", r#"void f() { printf("sum: %5.1f kg\n", box->all[2], n); }"#, Some("box->all[2]")),
        ("a.cpp", r#"void f() { cout << "sum: " << total << " kg"; }"#, Some("total")),
        ("a.rs", r#"fn f() { println!("sum: {total:.1} kg"); }"#, Some("total")),
        ("a.rs", r#"fn f() { println!("sum: {} kg", cart.total); }"#, Some("cart.total")),
        ("a.c", r#"void f() { printf("sum: %d kg\n", next(&p)); }"#, None),
        ("a.c", r#"void f() { printf("sum: %d kg\n", n++); }"#, None),
    ] {
        let format = &Syntax::new(path, code.into()).formats()[0];
        assert_eq!(format.value.as_deref(), value, "{code}");
        assert!(format.fit("sum: 12.5 kg").is_some() && format.fit("kg: 12").is_none(), "{code}");
    }
    assert!(Syntax::new("a.c", r#"void f() { printf("%d\n", n); }"#.into()).formats().is_empty());
}

proptest! {
    #![proptest_config(Config { cases: 64, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_text_makes_it_panic(text in r##"(f|é|1|return|int|m!|->|\+\+|[-*/&=.,;:?(){}\[\]'"#\\\n ]){0,40}"##) {
        for path in ["a.c", "a.cpp", "a.rs"] {
            let syntax = Syntax::new(path, text.clone());
            let _ = (syntax.mentions(1), syntax.calls(1..=3), syntax.assignments(1..=3), syntax.functions());
            let _ = (syntax.loops_around(2), syntax.early_returns(2), syntax.formats(), syntax.declaration("f", 2));
        }
    }
}
