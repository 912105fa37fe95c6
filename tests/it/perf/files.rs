//! `backtrail flame` on files.

use std::io::Write;
use std::process::Command;

use serde_json::json;

use super::{Rig, named};
use crate::support::run::{Ran, Sandbox};

#[test]
fn perf_data_its_text_and_its_folded_stacks_tell_the_same_story() {
    let Some(rig) = Rig::local() else { return };
    let (home, program) = (&rig.home, rig.home.compile("slow/templates.cpp", &["-O1"]));
    let perf = |args: &[&str]| {
        Ran::of(Command::new("perf").args(args).current_dir(home.dir()).env("HOME", home.dir()))
    };
    perf(&["record", "-g", "--user-callchains", "-F", "999", &program]).expect(0);
    let text = perf(&["script", "--no-inline", "-i", "perf.data"]).expect(0).stdout;
    home.write("script.txt", &text);
    let top = |file| home.run(&["flame", file, "--top", "3", "--json"]).expect(0).json();
    let from_data = top("perf.data");
    assert_eq!(from_data["total"], text.matches("\n\n").count());
    assert_eq!(from_data["functions"][0]["name"], "(anonymous namespace)::Summer<unsigned int>::operator()");
    let from_text = top("script.txt");
    assert_eq!(
        (&from_text["total"], &from_text["functions"][0]["name"]),
        (&from_data["total"], &from_data["functions"][0]["name"])
    );

    home.run(&["flame", "script.txt", "--folded", "stacks", "--png", "h.png", "--svg", "f.svg"]).expect(0);
    assert_eq!(top("stacks")["functions"][0]["self_percent"], from_text["functions"][0]["self_percent"]);
    assert!(std::fs::read_to_string(home.path("stacks")).unwrap().contains("\nsum_worker_1;"));
    assert!(std::fs::read_to_string(home.path("f.svg")).unwrap().contains(">Summer::operator()</text>"));
    assert_eq!(image::open(home.path("h.png")).unwrap().height(), 900);

    let mut data = std::fs::read(home.path("perf.data")).unwrap();
    for length in [20, 1000] {
        home.write("cut.data", &data[..length]);
        home.run(&["flame", "cut.data"]).expect(2).says(&["cut.data is cut off", "record it again"]);
    }
    data[48..56].fill(0);
    home.write("killed.data", data);
    home.run(&["flame", "killed.data"]).expect(2).says(&["killed.data is unfinished", "SIGKILL"]);
}

#[test]
fn the_fields_and_side_records_of_perf_script_change_no_count() {
    let Some(rig) = Rig::local() else { return };
    let (home, program) = (&rig.home, rig.planted());
    let perf = |args: String| {
        Ran::of(Command::new("perf").args(args.split(' ')).current_dir(home.dir()).env("HOME", home.dir()))
    };
    for stacks in ["", "-g --user-callchains "] {
        // With a buffer for each CPU, `--show-round-events` would put samples before their mappings, and leave them nameless.
        perf(format!(
            "record {stacks}--per-thread -F 200 -d --sample-cpu --switch-events --user-regs=ax {program} 1"
        ))
        .expect(0);
        let counts = |options: &str| {
            home.write("text", perf(format!("script --no-inline {options}")).expect(0).stdout);
            let ran = home.run(&["flame", "text", "--json"]).expect(0);
            assert!(
                !ran.stderr.contains("unreadable") && !ran.stderr.contains("cut off"),
                "{options}: {}",
                ran.stderr
            );
            let top = ran.json();
            (top["total"].clone(), named(&top["functions"], "hot")["self"].clone())
        };
        let usual = counts("--header");
        for options in [
            "--show-task-events --show-mmap-events --show-switch-events --show-round-events",
            "-F ip,sym --show-task-events",
            "-F comm,tid,ip,sym,dso",
            "-F period,event,ip,sym",
            "-F +misc,+addr,+uregs",
        ] {
            assert_eq!(counts(options), usual, "{stacks}{options}");
        }
    }
}

#[test]
fn an_empty_cut_or_foreign_file_gets_a_clear_message() {
    let home = Sandbox::new();
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(b"main;parse 3\n").unwrap();
    let gzip = gzip.finish().unwrap();
    for (content, status, message) in [
        (&b""[..], 2, "is empty"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", 2, "is not a profile"),
        (b"Dear diary,\n", 2, "is not a profile: line 1 reads `Dear diary,`"),
        (b"main;parse 3\nmain;pa", 0, "is cut off"),
        (&gzip[..gzip.len() - 12], 2, "is cut off or damaged"),
        (&gzip, 0, "100.0%  parse"),
    ] {
        home.write("file", content);
        home.run(&["flame", "file"]).expect(status).says(&[message]);
    }
    home.run(&["flame", "absent"]).expect(2).says(&["cannot read absent"]);
    home.run(&["flame", "file", "--folded", "./file"]).expect(2).says(&["is the profile itself"]);
    home.write("file", "Dear diary,\n");
    home.tool("perf_report", json!({ "data_file": "file" }), &[]).expect(1).says(&["is not a profile"]);
}

#[test]
fn a_comparison_is_normalised() {
    let home = Sandbox::new();
    home.write("old", "main;scan 900\nmain;save 100\n");
    home.write("new", "main;scan 1\nmain;save 9\n");
    let diff = home.run(&["flame", "new", "--diff", "old", "--top", "5", "--json"]).expect(0).json();
    assert_eq!(named(&diff["functions"], "scan")["change"], -80.0);
    home.run(&["flame", "new", "--diff", "old"])
        .expect(0)
        .says(&["1,000 → 10 (-99%)", "90.0% →  10.0%  scan"]);
}
