//! A failing test under each runner and framework, each on its real program.

use serde_json::{Value, json};

use super::{first_suspect, report, says, shell, verdict};
use crate::parts::{self, require};
use crate::support::run::{Ran, Sandbox};
use crate::support::sshd::Sshd;

const NAMES: &str = "postcard letter full_letter bulky abroad heaviest too_heavy";

/// A copy of the second demo's program and tests.
fn postage(script: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    shell(
        &sandbox,
        &format!(
            "cp $P/../../assets/demo/postage*.c $P/../../assets/demo/run_tests.sh .; NAMES='{NAMES}'; {script}"
        ),
    );
    sandbox
}

#[track_caller]
fn blames_the_band(report: &Value) {
    assert_eq!(verdict(report), ("test-failure", "full_letter"), "{report}");
    assert_eq!(report["check"], json!({"expression": null, "actual": "160", "expected": "100"}));
    assert_eq!(first_suspect(report), ("band_for", 21, "proven"), "{report}");
    assert!(says(report, "cause", "postage.c:21") && report["runs"]["real"] == 1, "{report}");
    let tests = &report["tests"];
    assert_eq!(
        (&tests["passed"], tests["groups"][0]["tests"].as_array().map(Vec::len)),
        (&json!(5), Some(2)),
        "{report}"
    );
}

const WITH_CMAKE: &str = r#"echo "cmake_minimum_required(VERSION 3.14)
project(postage C)
enable_testing()
add_executable(postage_test postage.c postage_test.c)
add_test(NAME refused COMMAND postage_test heaviest)
set_tests_properties(refused PROPERTIES DISABLED TRUE)
foreach(name $NAMES)
  add_test(NAME \${name} COMMAND postage_test \${name})
endforeach()" >CMakeLists.txt
cmake -B build -DCMAKE_BUILD_TYPE=Debug && cmake --build build"#;

#[test]
fn ctest_gives_a_proven_cause_that_verify_repeats_until_it_is_mended() {
    require!("gdb", "gcc", "cmake", "make");
    let sandbox = postage(WITH_CMAKE);
    let ctest = ["--", "ctest", "--test-dir", "build"];
    let found = report(&sandbox, &[&["--origin"], &ctest[..]].concat());
    blames_the_band(&found);
    let verify = || sandbox.run(&["verify", "--yes", found["session"].as_str().unwrap()]);
    verify().expect(0).says(&["intervene", "1 reproduced"]);
    assert_eq!(
        report(&sandbox, &[&["--test", "heaviest"], &ctest[..]].concat())["tests"]["name"],
        "heaviest"
    );

    shell(&sandbox, "sed -i 's/grams < bands/grams <= bands/' postage.c; cmake --build build");
    verify().expect(1).says(&["1 refuted"]);
}

#[test]
fn ctest_works_through_sshd() {
    require!("gdb", "gcc", "cmake", "make", "sshd");
    let (sandbox, sshd) = (postage(WITH_CMAKE), Sshd::start());
    let (flags, build) = (sshd.flags(), sandbox.path("build"));
    let flags: Vec<_> = flags.iter().map(AsRef::as_ref).collect();
    blames_the_band(&report(
        &sandbox,
        &[&flags[..], &["--origin", "--", "ctest", "--test-dir", &build]].concat(),
    ));
}

#[test]
fn meson_test_is_a_subject() {
    require!("gdb", "gcc", "meson", "ninja");
    let sandbox = postage(
        r#"echo "project('postage', 'c')
program = executable('postage_test', 'postage.c', 'postage_test.c')
test('known to fail', program, args: 'heaviest', should_fail: true)
foreach name : '$NAMES'.split()
  test(name, program, args: name)
endforeach" >meson.build; meson setup build"#,
    );
    blames_the_band(&report(
        &sandbox,
        &["--origin", "--test", "full_letter", "--", "meson", "test", "-C", "build"],
    ));
}

#[test]
fn make_check_leads_through_automake_and_libtools_wrapper_into_a_shared_library() {
    require!("gdb", "gcc", "make", "autoreconf", "automake", "libtoolize");
    let sandbox = postage(
        r#"printf '%s\n' 'AC_INIT([postage], [1])' 'AM_INIT_AUTOMAKE([foreign no-dependencies])' 'LT_INIT([disable-static])' \
    'AC_CONFIG_FILES([Makefile])' AC_OUTPUT >configure.ac
for name in $NAMES; do printf '#!/bin/sh\n./postage_test %s\n' $name >$name; chmod +x $name; done
printf '%s\n' 'lib_LTLIBRARIES = libpostage.la' 'libpostage_la_SOURCES = postage.c' 'check_PROGRAMS = postage_test' \
    'postage_test_LDADD = libpostage.la' "TESTS = $NAMES" >Makefile.am
autoreconf -i && ./configure CFLAGS=-g"#,
    );
    let found = report(&sandbox, &["--origin", "--", "make", "check"]);
    blames_the_band(&found);
    assert!(says(&found, "experiment", "libpostage.so") && says(&found, "tests", ".libs/"), "{found}");
}

#[test]
fn a_test_program_without_a_framework_is_judged_by_its_status() {
    require!("gdb", "gcc");
    let sandbox = postage(
        r#"printf '%s\n' 'int postage(int, int, int);' 'int main(void) {' \
    'return postage(20, 40, 0) > postage(50, 40, 0) || postage(50, 40, 0) != 100 || postage(51, 40, 0) != 160; }' >test.c
gcc -g test.c postage.c -o test"#,
    );
    let found = report(&sandbox, &["--origin", "--", "./test"]);
    assert_eq!((&found["kind"], first_suspect(&found)), (&json!("test-failure"), ("band_for", 21, "proven")));
}

#[test]
fn the_shell_of_a_tests_script_is_no_place() {
    require!("gdb", "gcc", "cmake");
    let sandbox = postage(
        r#"gcc -g postage.c postage_test.c -o postage_test
printf '#!/bin/sh\n./postage_test letter | cmp - postage.c\n' >compare; chmod +x compare
echo 'add_test(compare ./compare)' >CTestTestfile.cmake"#,
    );
    let found = report(&sandbox, &["--", "ctest"]);
    assert!(found["kind"] == "test-failure" && found["location"].is_null(), "{found}");
    assert!(!says(&found, "advice", "debug info"), "{found}");
}

#[test]
fn the_second_demo_shows_a_red_test_its_cause_and_the_experiment() {
    require!("gdb", "gcc");
    Sandbox::new().run(&["demo", "test"]).expect(0).says(&[
        "test-failure",
        "Cause: postage.c:21",
        "The experiment:",
    ]);
}

#[test]
fn googletest_passes_over_a_death_test_and_gives_the_values_of_a_check() {
    require!("gdb", "g++");
    if !std::path::Path::new("/usr/include/gtest/gtest.h").exists() && !parts::lacking("libgtest-dev") {
        return;
    }
    let sandbox = Sandbox::new();
    let program = sandbox.compile("suites/with_googletest.cpp", &["-lgtest", "-lgtest_main"]);
    let thrown = report(&sandbox, &["--", &program]);
    assert_eq!(
        (verdict(&thrown), &thrown["tests"]["name"]),
        (("uncaught-exception", "price"), &json!("Shelf.Throws")),
        "{thrown}"
    );

    let wrong = report(&sandbox, &["--origin", "--test", "Shelf.Ten", "--", &program]);
    assert_eq!(
        wrong["check"],
        json!({"expression": "discounted(100, 10)", "actual": "1000", "expected": "900"})
    );
    assert_eq!(
        (&wrong["location"]["line"], first_suspect(&wrong)),
        (&json!(8), ("discounted", 11, "proven")),
        "{wrong}"
    );
    assert!(says(&wrong, "origin", "returned 1000"), "{wrong}");
    sandbox.run(&["triage", "--", &program, "--gtest_filter=*Death*"]).expect(0);
}

#[test]
fn catch2_is_a_subject() {
    require!("gdb", "g++");
    if !std::path::Path::new("/usr/include/catch2/catch.hpp").exists() && !parts::lacking("catch2") {
        return;
    }
    let sandbox = Sandbox::new();
    let wrong = report(
        &sandbox,
        &["--origin", "--", &sandbox.compile("suites/with_catch2.cpp", &["-lCatch2WithMain"])],
    );
    assert_eq!(
        (&wrong["tests"]["name"], &wrong["check"]["actual"]),
        (&json!("ten pieces, or more"), &json!("1000")),
        "{wrong}"
    );
    assert_eq!(first_suspect(&wrong), ("discounted", 11, "proven"), "{wrong}");
}

#[test]
fn a_rust_test_binary_passes_over_a_wanted_panic_and_traces_the_other() {
    require!("gdb", "rustc");
    let sandbox = Sandbox::new();
    let found =
        report(&sandbox, &["--origin", "--", &sandbox.compile("suites/with_libtest.rs", &["--test"])]);
    assert_eq!(
        (&found["kind"], &found["tests"]["name"]),
        (&json!("panic"), &json!("tests::last_value")),
        "{found}"
    );
    assert!(found["suspects"].as_array().unwrap().iter().take(3).any(|it| it["line"] == 26), "{found}");
}

#[test]
fn a_question_picks_its_test_among_those_of_cargo_test() {
    require!("gdb", "cargo");
    let sandbox = Sandbox::new();
    sandbox.write("Cargo.toml", "[package]\nname = \"years\"\nedition = \"2021\"\n");
    shell(&sandbox, "mkdir src; cp $P/suites/with_libtest.rs src/lib.rs");
    let mut command = sandbox.command(&["ask", "why does tests::leap_1900 fail?", "--", "cargo", "test"]);
    // Without a model there is no answer, but the facts are shown.
    Ran::of(command.env("RUSTUP_HOME", parts::tool_home("RUSTUP_HOME")))
        .says(&["the test `tests::leap_1900` fails: the value gives true", "lib.rs:7"]);
}
