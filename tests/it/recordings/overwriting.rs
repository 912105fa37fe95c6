use std::fs::read_to_string;

use super::notes;
use crate::parts::require;
use crate::perf::perf_works;
use crate::support::run::Sandbox;

const SOURCE: &str = "# My notes\nint main(void) { return 0; }\n";

/// `args` end with the flag that names the file, and `more` follow the name.
#[track_caller]
fn check_writer(sandbox: &Sandbox, args: &[&str], more: &[&str]) {
    let path = sandbox.write("mine", SOURCE);
    let write = |force: &[&str]| sandbox.run(&[args, &["mine"], force, more].concat());
    write(&[]).expect(2).says(&["mine is already there", "--force"]);
    assert_eq!(read_to_string(&path).unwrap(), SOURCE, "{args:?}");
    write(&["--force"]).expect(0);
    assert_ne!(std::fs::read(&path).unwrap(), SOURCE.as_bytes(), "{args:?}");
    // What `profile` moved aside.
    let _ = std::fs::remove_file(format!("{path}.old"));
    write(&[]).expect(0);
}

#[test]
fn a_file_of_another_kind_needs_force_and_one_of_the_same_kind_does_not() {
    let sandbox = Sandbox::new();
    notes(&sandbox, "run", 3);
    sandbox.write("stacks", "main;parse 3\nmain;print 1\n");
    sandbox.write("table", "address\tname\tkind\tsize\n0x1000\tmain\tfunction\t16\n");
    for args in [
        &["sessions", "export", "run", "-o"][..],
        &["sessions", "export", "run", "-f", "html", "-o"],
        &["sessions", "export", "run", "-f", "cast", "-o"],
        &["sessions", "pack", "run", "-o"],
        &["flame", "stacks", "--svg"],
        &["flame", "stacks", "--png"],
        &["flame", "stacks", "--folded"],
        &["symbols", "export", "table", "--out"],
        &["symbols", "export", "table", "--json", "--out"],
    ] {
        check_writer(&sandbox, args, &[]);
    }
    sandbox.run(&["flame", "stacks", "--svg", "/dev/null"]).expect(0);
}

#[test]
fn profile_spares_other_files_too() {
    require!("cc");
    if perf_works() {
        let sandbox = Sandbox::new();
        let program = sandbox.compile("slow/planted.c", &["-O1"]);
        for flag in ["--output", "--svg"] {
            check_writer(
                &sandbox,
                &["profile", "--call-graph", "fp", flag],
                &["--duration", "1", "--", &program, "1"],
            );
        }
    }
}

#[test]
fn a_session_folder_keeps_the_files_that_were_in_it() {
    let sandbox = Sandbox::new();
    for name in ["summary.md", "session.json"] {
        let (dir, path) = (format!("with-{name}"), sandbox.write(&format!("with-{name}/{name}"), SOURCE));
        let record =
            |more: &[&str]| sandbox.run(&[&["tool", "list_sessions", "--session-dir", &dir], more].concat());
        record(&[]).expect(2).says(&[name, "--force"]);
        assert_eq!(read_to_string(&path).unwrap(), SOURCE);
        record(&["--force"]).expect(0);
        assert_ne!(read_to_string(&path).unwrap(), SOURCE);
        record(&["--force"]).expect(2).says(&["already holds a recording"]);
    }
    let writes = r#"{"path": "late/summary.md", "content": "mine"}"#;
    sandbox.run(&["tool", "linux_write_file", writes, "--approve", "all", "--session-dir", "late"]).expect(0);
    assert_eq!(read_to_string(sandbox.path("late/summary.md")).unwrap(), "mine");
}

#[test]
fn no_recording_is_lost() {
    let sandbox = Sandbox::new();
    for dir in ["a", "b"] {
        sandbox.run(&["tool", "list_sessions", "--session-dir", dir]).expect(0);
    }
    for part in ["a/events.jsonl", "b/events.jsonl", "b/summary.md"] {
        sandbox
            .run(&["sessions", "export", "a", "-o", part, "--force"])
            .expect(2)
            .says(&["recording itself"]);
    }
    let pack = |dir| sandbox.run(&["sessions", "pack", dir, "-o", "pack"]);
    pack("a").expect(0);
    pack("b").expect(0);
    sandbox.run(&["sessions", "delete", "b"]).expect(0);
    pack("a").expect(2).says(&["another recording", "--force"]);
}
