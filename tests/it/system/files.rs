use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};

use serde_json::json;

use super::{AWKWARD, Target, each, on_every_target};
use crate::support::machines::{self, PASSWORD};
use crate::support::run::Ran;

on_every_target!(content, folders, searches, transfers);

fn content(target: &Target) {
    let path = format!("~/{AWKWARD}");
    target.ok("linux_write_file", json!({"path": path, "content": AWKWARD}));
    assert_eq!(target.ok("linux_read_file", json!({"path": path}))["content"], AWKWARD);
    target.ok("linux_append_file", json!({"path": path, "content": "AP8=", "encoding": "base64"}));
    assert_eq!(target.read(AWKWARD), [AWKWARD.as_bytes(), b"\0\xff"].concat());
    assert_eq!(target.ok("linux_read_file", json!({"path": path, "start_line": 2}))["base64"], "CWVuZAD/");

    let path = target.write("a.c", b"one\r\ncaf\xe9\r\none\r\n");
    std::fs::hard_link(&path, target.path("same.c")).unwrap();
    let edit = |old: &str| json!({"path": path, "old_text": old, "new_text": "1\n2\ncaf"});
    target.fails("linux_edit_file", edit("one"), "occurs 2 times");
    assert!(target.asks("linux_edit_file", edit("one\ncaf")).contains("@@\n-one\r\n+1\r\n+2\r\n caf"));
    target.ok("linux_edit_file", edit("one\ncaf"));
    assert_eq!(target.read("a.c"), b"1\r\n2\r\ncaf\xe9\r\none\r\n");
    assert_eq!(target.read("same.c"), target.read("a.c"));
    let part = target.ok("linux_read_file", json!({"path": path, "start_line": 3, "lines": 1}));
    assert_eq!(
        (&part["content"], &part["truncated"], &part["size"]),
        (&json!("café\n"), &json!(true), &json!(17))
    );
    target.fails("linux_write_file", json!({"path": "~/no/such", "content": ""}), "does not exist");
}

fn folders(target: &Target) {
    let (odd, copy) = (format!("top/{AWKWARD}"), target.path("top/copy"));
    target.ok("linux_make_directory", json!({"path": target.path(&odd)}));
    target.write(&format!("{odd}/file"), "data");
    target.write("top/.hidden", "12345");
    symlink(AWKWARD, target.path("top/link")).unwrap();
    target.ok("linux_copy", json!({"src": target.path(&odd), "dst": copy, "recursive": true}));
    target.ok("linux_move", json!({"src": format!("{copy}/file"), "dst": format!("{copy}/{AWKWARD}")}));
    assert_eq!(target.read(&format!("top/copy/{AWKWARD}")), b"data");

    let entries =
        &target.ok("linux_list_directory", json!({"path": "~/top", "show_hidden": true}))["entries"];
    assert_eq!(each(entries, "name"), [AWKWARD, ".hidden", "copy", "link"]);
    assert_eq!(each(entries, "kind"), ["directory", "file", "directory", "link"]);
    assert_eq!((&entries[1]["size"], &entries[3]["link"]), (&json!(5), &json!(AWKWARD)));

    target.fails("linux_remove", json!({"path": copy}), "set recursive");
    assert_eq!(
        target.asks("linux_remove", json!({"path": copy, "recursive": true})),
        format!("rm -r {copy}")
    );
    target.ok("linux_remove", json!({"path": copy, "recursive": true}));
    target.ok("linux_remove", json!({"path": "~/top/link/", "recursive": true}));
    assert_eq!(target.read(&format!("{odd}/file")), b"data");
    target.fails("linux_remove", json!({"path": "~/top/.."}), "ends in a dot");
    assert_eq!(
        each(&target.ok("linux_list_directory", json!({"path": "~/top"}))["entries"], "name"),
        [AWKWARD]
    );
}

fn searches(target: &Target) {
    let line = AWKWARD.lines().next().unwrap();
    let odd = target.write(&format!("src/{AWKWARD}"), format!("first\n{line}\n"));
    let plain = target.write("src/deep/b.c", "x = a[i];\nFirst\n");
    let key = target.write("src/id_rsa", "first\n");
    let places = |pattern: &str, more: serde_json::Value| {
        let mut arguments = more;
        (arguments["pattern"], arguments["path"]) = (json!(pattern), json!("~/src"));
        let found = target.ok("linux_grep", arguments);
        let place =
            |it: &serde_json::Value| (it["file"].as_str().unwrap().to_owned(), it["line"].as_u64().unwrap());
        found["matches"].as_array().unwrap().iter().map(place).collect::<Vec<_>>()
    };
    assert_eq!(places(line, json!({})), [(odd.clone(), 2)]);
    assert_eq!(
        places("^(first|none)$", json!({"ignore_case": true})),
        [(odd.clone(), 1), (plain.clone(), 2)]
    );
    assert_eq!(places("a[i]", json!({"include": "*.c"})), [(plain.clone(), 1)]);
    assert_eq!(places("First", json!({"recursive": false})), []);
    assert_eq!(
        target.ok("linux_grep", json!({"pattern": ";", "path": plain}))["matches"][0]["text"],
        "x = a[i];"
    );
    assert_eq!(
        target.ok("linux_find", json!({"path": "~/src", "name_pattern": "-a*"}))["paths"],
        json!([odd])
    );
    target.fails("linux_grep", json!({"pattern": "x", "path": "~/absent"}), "No such file");

    symlink(&key, target.path("harmless")).unwrap();
    assert!(target.asks("linux_read_file", json!({"path": "~/harmless"})).contains("may hold a key"));
}

fn transfers(target: &Target) {
    let content: Vec<u8> = (0..=250).cycle().take(5_000_001).collect();
    let here = target.sandbox.write("program", &content);
    std::fs::set_permissions(&here, std::fs::Permissions::from_mode(0o750)).unwrap();
    target.ok("linux_upload", json!({"local_path": "program", "remote_path": target.path(AWKWARD)}));
    assert_eq!(std::fs::metadata(target.path(AWKWARD)).unwrap().mode() & 0o777, 0o750);
    target.sandbox.write("back/keep", "");
    target.ok("linux_download", json!({"remote_path": target.path(AWKWARD), "local_path": "back/"}));
    assert!(std::fs::read(target.sandbox.path(&format!("back/{AWKWARD}"))).unwrap() == content);
    target.fails(
        "linux_upload",
        json!({"local_path": "program", "remote_path": "~/no/such"}),
        "does not exist",
    );
    target.fails(
        "linux_download",
        json!({"remote_path": "~/absent", "local_path": "program"}),
        "No such file",
    );
}

#[test]
fn the_login_password_serves_sudo_and_stays_out_of_the_recording() {
    let Some(server) = machines::with_accounts("PasswordAuthentication yes\nPubkeyAuthentication no") else {
        return;
    };
    let target = Target::behind(&server, &format!("ann@127.0.0.1:{}", server.port));
    let path = target.write("config", "old\n");
    std::fs::set_permissions(&path, std::fs::Permissions::from_mode(0o640)).unwrap();
    let edit = |sudo: bool, session: &str| {
        let arguments = json!({"path": path, "old_text": "old", "new_text": "new", "sudo": sudo}).to_string();
        let mut command =
            target.sandbox.command(&["tool", "linux_edit_file", &arguments, "--session-dir", session]);
        Ran::of(command.args(&target.flags).env("BACKTRAIL_SSH_PASSWORD", PASSWORD))
    };
    edit(false, "denied").expect(1).says(&["Permission denied"]);
    edit(true, "done").expect(0);
    let after = std::fs::metadata(&path).unwrap();
    assert_eq!((target.read("config"), after.uid(), after.mode() & 0o777), (b"new\n".into(), 0, 0o640));
    assert!(!std::fs::read_to_string(target.sandbox.path("done/events.jsonl")).unwrap().contains("sesame"));
}
