use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::json;

use super::{frame, notes};
use crate::support::run::{BINARY, Ran, Sandbox};

const GOLDEN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/assets/recordings/greenhouse");

#[test]
fn the_golden_recording_opens_whole() {
    let sandbox = Sandbox::new();
    let report = sandbox.run(&["analyze", GOLDEN, "--json"]).expect(0).json();
    assert_eq!(report["damage"], json!([]));
    assert!(report["findings"][0]["claim"].as_str().unwrap().contains("greenhouse.c"), "{report}");
    frame(&sandbox, GOLDEN, "end").expect(0).says(&["SIGSEGV", "to_celsius"]);
    sandbox.run(&["compare", GOLDEN, GOLDEN]).expect(0);

    let cast =
        sandbox.run(&["sessions", "export", GOLDEN, "--format", "cast", "--screen", "120x40"]).expect(0);
    let mut terminal = vt100::Parser::new(40, 120, 0);
    for line in cast.stdout.lines().skip(1) {
        let (_, _, output): (f64, String, String) = serde_json::from_str(line).unwrap();
        terminal.process(output.as_bytes());
    }
    let rows = |screen: &str| screen.lines().map(|row| row.trim_end().to_owned()).collect::<Vec<_>>();
    let played = terminal.screen().rows(0, 120).collect::<Vec<_>>().join("\n");
    assert_eq!(rows(&played), rows(&frame(&sandbox, GOLDEN, "end").stdout));

    sandbox.write("bare/events.jsonl", fs::read(format!("{GOLDEN}/events.jsonl")).unwrap());
    frame(&sandbox, "bare", "end").expect(0).says(&["Missing", "blob", "SIGSEGV"]);
}

#[test]
fn what_is_whole_opens_and_what_is_missing_is_named() {
    let sandbox = Sandbox::new();
    let dir = notes(&sandbox, "cut", 9);
    let text = fs::read_to_string(format!("{dir}/events.jsonl")).unwrap().replace("{\"seq\":4,", "\0\0");
    sandbox.write("cut/events.jsonl", &text[..text.len() - 5]);
    let says = ["note 3.", "note 8.", "corrupt line", "line 4", "Missing events: 4", "last line"];
    frame(&sandbox, &dir, "end").expect(0).says(&says);
    sandbox.write("cut/session.json", r#"{"format": "backtrail-session/2"}"#);
    frame(&sandbox, &dir, "end").expect(2).says(&["backtrail-session/2"]);
    frame(&sandbox, "nowhere", "end").expect(2).says(&["not a recording"]);
}

#[test]
fn a_pack_opens_directly_and_tells_when_it_was_altered() {
    let sandbox = Sandbox::new();
    sandbox.run(&["sessions", "pack", GOLDEN]).expect(0).says(&["greenhouse.backtrail", "SHA-256"]);
    let from_pack = frame(&sandbox, "greenhouse.backtrail", "end").expect(0);
    assert_eq!(from_pack.stdout, frame(&sandbox, GOLDEN, "end").stdout);

    type Files = Vec<(String, Vec<u8>)>;
    let repack = |change: &dyn Fn(&mut Files)| {
        let file = fs::File::open(sandbox.path("greenhouse.backtrail")).unwrap();
        let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(file));
        let read = |entry: std::io::Result<tar::Entry<_>>| {
            let (mut entry, mut bytes) = (entry.unwrap(), Vec::new());
            std::io::Read::read_to_end(&mut entry, &mut bytes).unwrap();
            (entry.path().unwrap().display().to_string(), bytes)
        };
        let mut entries: Vec<_> = archive.entries().unwrap().map(read).collect();
        change(&mut entries);
        let mut builder =
            tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
        for (name, bytes) in entries {
            let mut header = tar::Header::new_ustar();
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.set_size(bytes.len() as u64);
            header.set_cksum();
            builder.append(&header, bytes.as_slice()).unwrap();
        }
        sandbox.write("changed", builder.into_inner().unwrap().finish().unwrap());
        fs::create_dir_all(sandbox.path("tmp")).unwrap();
        Ran::of(sandbox.command(&["analyze", "changed"]).env("TMPDIR", sandbox.path("tmp")))
    };
    repack(&|_| {}).expect(0);
    repack(&|entries| entries[1].1[0] ^= 1).expect(2).says(&["altered", "SHA-256"]);
    repack(&|entries| drop(entries.pop())).expect(2).says(&["taken out"]);
    repack(&|entries| entries.push(("../escaped".into(), vec![1])))
        .expect(2)
        .says(&["no file of a recording"]);
    let huge = json!({"format": "backtrail-session/1", "files": {"events.jsonl": {"size": 1u64 << 40, "sha256": ""}}});
    repack(&|entries| entries[0].1 = huge.to_string().into()).expect(2).says(&["limit"]);
    assert_eq!(fs::read_dir(sandbox.path("tmp")).unwrap().count(), 0);
}

#[test]
fn recordings_are_private_and_nothing_is_deleted_unasked() {
    let sandbox = Sandbox::new();
    sandbox.tool("list_sessions", json!({}), &[]).expect(0);
    let mine = sandbox.write("work/mine.txt", "not a part of it");
    sandbox.tool("list_sessions", json!({}), &["--session-dir", "work"]).expect(0);
    let listed = || sandbox.run(&["sessions", "list", "--json"]).json().as_array().unwrap().clone();
    let usual = listed()[1]["dir"].as_str().unwrap().to_owned();
    for name in ["", "events.jsonl", "session.json", "summary.md"] {
        assert_eq!(
            Path::new(&usual).join(name).metadata().unwrap().permissions().mode() & 0o077,
            0,
            "{name}"
        );
    }
    sandbox.run(&["sessions", "delete"]).expect(2);
    sandbox.run(&["sessions", "delete", "--max-size", "0"]).expect(2).says(&[&usual, "--yes"]);
    sandbox.run(&["sessions", "delete", "--older-than", "1d", "--yes"]).expect(0);
    assert_eq!(listed().len(), 2);
    sandbox.run(&["sessions", "delete", "--max-size", "0", "--yes"]).expect(0);
    assert!(!Path::new(&usual).exists() && listed().len() == 1);
    sandbox.run(&["sessions", "delete", "work"]).expect(0);
    assert!(Path::new(&mine).exists() && listed().is_empty());
}

#[test]
fn a_full_disk_stops_the_recording_and_not_the_work() {
    let sandbox = Sandbox::new();
    let arguments = json!({"path": sandbox.write("long.txt", "a line of text\n".repeat(2000))}).to_string();
    // Through a pipe, since the limit on a file's size holds for the output too.
    let script = r#"(ulimit -f 4; exec "$0" tool linux_read_file "$1" --session-dir run) 2>&1 | cat"#;
    let mut command = std::process::Command::new("sh");
    command
        .args(["-c", script, BINARY, &arguments])
        .current_dir(sandbox.dir())
        .env_clear()
        .envs(sandbox.variables());
    Ran::of(&mut command).says(&["The recording has stopped", "a line of text"]);
    sandbox.run(&["analyze", "run"]).expect(0).says(&["stops before its run ended"]);
}
