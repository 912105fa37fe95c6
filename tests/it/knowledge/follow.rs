use std::process::Stdio;

use serde_json::json;

use super::Rag;
use super::embedder::Embedder;
use crate::parts::eventually;
use crate::support::machines;
use crate::support::run::{Owned, Sandbox};
use crate::support::sshd::append;

fn heading_of(sandbox: &Sandbox, word: &str) -> Option<String> {
    let found = sandbox.run(&["rag", "query", word, "--json", "--mode", "keywords"]).json();
    found["hits"][0]["heading"].as_str().map(String::from)
}

#[test]
fn a_log_file_collapses_resumes_survives_rotation_and_is_capped() {
    let (sandbox, server) = (Sandbox::new(), Embedder::start("any"));
    sandbox.write(".config/backtrail/config.toml", "[knowledge]\nlog_lines = 5\n");
    let log = sandbox.write("app.log", "10:00:01 valve stuck\n10:00:02 valve stuck\n");
    let follow = ["follow", "app.log", "--embed-url", &server.url];
    let following =
        Owned(sandbox.command(&[&["rag"], &follow[..]].concat()).stderr(Stdio::null()).spawn().unwrap());
    eventually("the backlog", || heading_of(&sandbox, "valve").filter(|it| it == "app.log (2 times)"));
    append(log.as_ref(), "10:00:03 valve stuck\nmotor hot\n");
    eventually("the new line's vector", || (sandbox.rag(&["info"])["vectors"] == 2).then_some(()));
    drop(following);

    let catch_up = || sandbox.rag(&[&follow[..], &["--once"]].concat())["lines"].clone();
    append(log.as_ref(), "10:00:04 valve stuck\n");
    assert_eq!([catch_up(), catch_up()], [1, 0]);
    assert_eq!(heading_of(&sandbox, "valve").unwrap(), "app.log (4 times)");
    append(log.as_ref(), "10:00:05 valve stuck\n");
    std::fs::rename(&log, sandbox.path("app.log.1")).unwrap();
    sandbox.write(
        "app.log",
        (1..=4)
            .map(|code| format!("after the rotation, a longer line with code {code}\n"))
            .collect::<String>(),
    );
    assert_eq!(catch_up(), 5);
    assert_eq!(heading_of(&sandbox, "valve").unwrap(), "app.log (5 times)");
    assert_eq!((&sandbox.rag(&["info"])["vectors"], heading_of(&sandbox, "motor")), (&json!(5), None));
    sandbox.run(&["rag", "follow", "none.log"]).expect(2).says(&["none.log"]);
}

#[test]
fn a_real_journal_is_followed_and_resumed_from_its_cursor() {
    let Some((server, _turn)) = machines::booted_system() else { return };
    let (sandbox, flags) = (Sandbox::new(), server.flags_for(&format!("bob@127.0.0.1:{}", server.port)));
    let flags = Vec::from_iter(flags.iter().map(String::as_str));
    let log = || {
        sandbox
            .tool(
                "linux_run_command",
                json!({"command": "logger -t pump impeller jammed"}),
                &[&flags[..], &["--approve", "all"]].concat(),
            )
            .expect(0)
    };
    let follow = || {
        Owned(
            sandbox
                .command(&[&["rag", "follow", "--sudo"], &flags[..]].concat())
                .stderr(Stdio::null())
                .spawn()
                .unwrap(),
        )
    };
    let wait_for =
        |heading: &str| eventually(heading, || heading_of(&sandbox, "impeller").filter(|it| it == heading));
    log();
    let following = follow();
    wait_for("pump");
    log();
    wait_for("pump (2 times)");
    drop(following);
    log();
    let _following = follow();
    wait_for("pump (3 times)");
}
