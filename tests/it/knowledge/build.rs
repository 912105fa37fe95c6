use std::process::Command;

use serde_json::json;

use super::embedder::Embedder;
use super::{Rag, pump};
use crate::parts::{eventually, require};
use crate::support::run::{Owned, Ran, Sandbox};
use crate::support::sshd::Sshd;

/// Files that must be read, and files that must not, each with the word `needle`.
fn mixed_folder(sandbox: &Sandbox) {
    let utf16: Vec<u8> =
        "\u{feff}# Wide\r\n\r\nneedle café\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    sandbox.write("mix/wide.md", utf16);
    sandbox.write("mix/-old $(name).txt", b"needle caf\xe9\r\n");
    sandbox.write("mix/sub/bom.c", "\u{feff}int needle; /* café */\r\n");
    sandbox.write("mix/sub/kept.log", "needle café");
    sandbox.write("mix/.gitignore", "*.log\r\nbuild/\r\n");
    sandbox.write("mix/sub/.gitignore", "!kept.log\n");
    for name in ["a.log", "build/out.c", ".env", "credentials.toml", "certs/server.pem", "vendor/lib.c"] {
        sandbox.write(&format!("mix/{name}"), "needle");
    }
    sandbox.write("mix/blob.bin", b"\x7fELF\0\0\0 needle");
    sandbox.write("mix/huge.txt", "needle ".repeat(700_000));
}

#[track_caller]
fn assert_mixed_folder_was_read(sandbox: &Sandbox) {
    let found = sandbox.rag(&["query", "needle", "--k", "20"]);
    let mut paths = Vec::new();
    for hit in found["hits"].as_array().unwrap() {
        assert!(
            hit["text"]
                .as_str()
                .is_some_and(|text| text.contains("café") && !text.contains(['\r', '\u{feff}']))
        );
        paths.push(hit["path"].as_str().unwrap());
    }
    paths.sort_unstable();
    assert_eq!(paths, ["-old $(name).txt", "sub/bom.c", "sub/kept.log", "wide.md"]);
}

#[test]
fn every_encoding_is_read_and_what_is_ignored_binary_or_huge_is_not() {
    let sandbox = Sandbox::new();
    mixed_folder(&sandbox);
    let built = sandbox.run(&["rag", "build", "--source", "mix", "--exclude", "vendor/"]);
    built.expect(0).says(&["4 skipped", "Keyword search works"]);
    assert_mixed_folder_was_read(&sandbox);
    sandbox.rag(&["build", "--source", "mix", "--include", "*.md"]);
    assert_eq!(sandbox.paths(&["needle"]), ["wide.md"]);
}

#[test]
fn a_folder_on_the_target_is_read_the_same() {
    require!("sshd");
    let (sandbox, server) = (Sandbox::new(), Sshd::start());
    mixed_folder(&sandbox);
    let (flags, source) = (server.flags(), format!("target:{}/", sandbox.path("mix")));
    let build = ["build", "--source", &source, "--exclude", "vendor/"];
    let build = Vec::from_iter(build.into_iter().chain(flags.iter().map(String::as_str)));
    assert!(sandbox.rag(&build)["sources"][0]["location"].as_str().unwrap().contains("127.0.0.1"));
    assert_mixed_folder_was_read(&sandbox);
    assert_eq!(sandbox.rag(&build)["build"]["unchanged"], 4);
}

fn commit_all(folder: &str) -> String {
    let script = "git init -q . && git add -A && git -c user.name=t -c user.email=t@t commit -qm x && git rev-parse HEAD";
    Ran::of(Command::new("sh").args(["-c", script]).current_dir(folder)).expect(0).stdout.trim().to_owned()
}

#[test]
fn builds_from_one_git_url_at_once_each_get_the_files_that_they_asked_for() {
    require!("git");
    let sandbox = Sandbox::new();
    let parts = ["pump", "valve", "motor", "fan"];
    for (part, page) in parts.into_iter().flat_map(|it| (0..20).map(move |page| (it, page))) {
        sandbox.write(&format!("origin/{part}/{page}.md"), format!("{part} page {page}"));
    }
    let origin = sandbox.path("origin");
    commit_all(&origin);
    let url = format!("file://{origin}");
    std::thread::scope(|threads| {
        for part in parts {
            let (sandbox, url, store) = (&sandbox, &url, format!("{part}.db"));
            threads.spawn(move || {
                let built = sandbox.rag(&["build", "--source", url, "--include", part, "--db", &store]);
                assert_eq!([&built["build"]["added"], &built["build"]["skipped"]], [20, 0], "{built}");
                let found = sandbox.paths(&["page", "--db", &store]);
                assert!(!found.is_empty() && found.iter().all(|it| it.starts_with(part)), "{found:?}");
            });
        }
    });
}

#[test]
fn the_preset_is_a_sparse_clone_that_names_its_commit_and_follows_it() {
    require!("git");
    let sandbox = Sandbox::new();
    let origin = sandbox.path("origin");
    let commit = |files: &[&str]| {
        files.iter().for_each(|file| drop(sandbox.write(&format!("origin/{file}"), "needle")));
        commit_all(&origin)
    };
    sandbox.write(
        ".gitconfig",
        format!("[url \"file://{origin}\"]\ninsteadOf = https://github.com/lvgl/lvgl\n"),
    );
    let first = commit(&["docs/a.md", "src/font/big.c", "examples/assets/img.c", "tests/t.c"]);
    assert_eq!(sandbox.rag(&["build", "--source", "lvgl"])["sources"][0]["commit"], first);
    assert_eq!(sandbox.paths(&["needle"]), ["docs/a.md"]);
    let clone =
        std::fs::read_dir(sandbox.path(".cache/backtrail/sources")).unwrap().next().unwrap().unwrap().path();
    assert!(
        clone.join(".git/shallow").exists()
            && !clone.join("tests").exists()
            && !clone.join("src/font").exists()
    );

    let second = commit(&["src/b.c"]);
    let again = sandbox.rag(&["build"]);
    assert_eq!((&again["sources"][0]["commit"], &again["build"]["added"]), (&json!(second), &json!(1)));
    sandbox
        .run(&["rag", "build", "--source", &format!("file://{origin}-gone")])
        .expect(2)
        .says(&["Cannot clone"]);
}

#[test]
fn vectors_are_filled_in_later_and_an_edit_costs_only_its_chunk() {
    let (sandbox, server) = (pump(), Embedder::start("nomic-embed-text"));
    let build = ["build", "--source", "pump", "--embed-url", &server.url];
    server.behaviour().is_broken = true;
    let built = sandbox.rag(&build);
    assert!(
        built["vectors"] == 0 && built["build"]["warning"].to_string().contains("out of memory"),
        "{built}"
    );
    assert_eq!(sandbox.paths(&["frost"]), ["docs/care.md"]);

    server.behaviour().is_broken = false;
    let built = sandbox.rag(&build);
    assert_eq!((&built["vectors"], &built["dimension"]), (&built["chunks"], &json!(256)));
    assert_eq!(sandbox.rag(&build)["build"]["embedded"], 0);
    sandbox.write("pump/docs/care.md", "# Care\n\nNew.\n\n## Winter\n\nDrain the housing before frost.\n");
    std::fs::remove_file(sandbox.path("pump/docs/wiring.md")).unwrap();
    let built = sandbox.rag(&build);
    assert_eq!(
        built["build"],
        json!({"added": 0, "changed": 1, "removed": 1, "unchanged": 2, "skipped": 0, "embedded": 1})
    );
    assert_eq!(built["vectors"], built["chunks"]);
    assert!(sandbox.paths(&["volts yearly", "--mode", "keywords"]).is_empty());

    assert_eq!(
        sandbox.paths(&["drain housing", "--mode", "vectors", "--embed-url", &server.url])[0],
        "docs/care.md"
    );
    let mut inputs = std::mem::take(&mut server.behaviour().inputs);
    assert_eq!(inputs.pop().unwrap(), "search_query: drain housing");
    assert!(inputs.iter().all(|input| input.starts_with("search_document: ")));
}

#[test]
fn an_input_that_is_too_long_is_split_and_none_of_it_is_lost() {
    let (sandbox, server) = (pump(), Embedder::start("small"));
    server.behaviour().longest = Some(200);
    sandbox.write("pump/long.md", format!("# Long\n{} omega", "word ".repeat(200)));
    let built =
        sandbox.rag(&["build", "--source", "pump", "--embed-url", &server.url, "--embed-family", "e5"]);
    assert_eq!(built["vectors"], built["chunks"]);
    assert!(
        server
            .behaviour()
            .inputs
            .iter()
            .any(|input| input.starts_with("passage: ") && input.ends_with("omega"))
    );
}

#[test]
fn two_models_are_never_mixed() {
    let (sandbox, server) = (pump(), Embedder::start("first"));
    let with_server = |args: &[&str]| sandbox.run(&[&["rag", "--embed-url", &server.url], args].concat());
    with_server(&["build", "--source", "pump"]).expect(0);
    server.behaviour().salt = 7;
    with_server(&["query", "frost"]).expect(2).says(&["another of the same name", "--rebuild"]);
    server.behaviour().model = "second".into();
    with_server(&["build", "--source", "pump"]).expect(2).says(&["first", "second", "--rebuild"]);
    with_server(&["build", "--rebuild"]).expect(0).says(&["from second"]);
    with_server(&["query", "frost", "--mode", "vectors", "--k", "1"]).expect(0).says(&["Care > Winter"]);
}

#[test]
fn a_killed_build_harms_nothing_and_the_next_one_goes_on() {
    let (sandbox, server) = (pump(), Embedder::start("first"));
    let build = ["build", "--source", "pump", "--embed-url", &server.url];
    sandbox.rag(&build);
    (0..100).for_each(|page| drop(sandbox.write(&format!("pump/a{page}.md"), format!("page {page}"))));
    sandbox.write("pump/docs/wiring.md", "# Wiring\n\nNow it takes quicksand.\n");
    server.behaviour().hangs_on = Some("quicksand");
    let building = Owned(sandbox.command(&[&["rag"], &build[..]].concat()).spawn().unwrap());
    eventually("some vectors", || {
        (sandbox.rag(&["info"])["vectors"].as_u64()? > 64 && server.behaviour().is_hanging).then_some(())
    });
    let old_page_is_found = || {
        sandbox.paths(&["brown volts", "--mode", "vectors", "--embed-url", &server.url])[0]
            == "docs/wiring.md"
    };
    assert!(old_page_is_found());
    drop(building);
    assert!(old_page_is_found());

    server.behaviour().hangs_on = None;
    let built = sandbox.rag(&build);
    assert!(built["vectors"] == built["chunks"] && built["build"]["embedded"].as_u64() < Some(50), "{built}");
}

#[test]
fn a_file_that_is_no_store_is_neither_written_nor_deleted() {
    let sandbox = pump();
    let notes = sandbox.write("notes.txt", "my notes, which are long enough to be taken for a header");
    for command in [&["build", "--source", "pump"][..], &["delete"], &["info"]] {
        sandbox
            .run(&[&["rag", "--db", &notes], command].concat())
            .expect(2)
            .says(&["cannot be used as a knowledge store"]);
    }
    assert!(std::fs::read_to_string(notes).unwrap().starts_with("my notes"));
    sandbox.run(&["rag", "build", "--source", "nowhere"]).expect(2).says(&["Cannot read nowhere"]);
    sandbox.run(&["rag", "info"]).expect(2).says(&["no knowledge store"]);
}

#[test]
fn two_builds_at_once_leave_one_whole_store() {
    let (sandbox, server) = (pump(), Embedder::start("first"));
    for (folder, page) in ["pump", "valve"].into_iter().flat_map(|it| (0..100).map(move |page| (it, page))) {
        sandbox.write(&format!("{folder}/a{page}.md"), format!("{folder} page {page}"));
    }
    std::thread::scope(|threads| {
        for source in ["pump", "valve", "pump"] {
            let (sandbox, url) = (&sandbox, &server.url);
            threads.spawn(move || sandbox.rag(&["build", "--source", source, "--embed-url", url]));
        }
    });
    let together = sandbox.rag(&["info"]);
    let alone = sandbox.rag(&["build", "--source", "pump", "--source", "valve", "--db", "alone.db"]);
    assert_eq!([&together["chunks"], &together["vectors"]], [&alone["chunks"]; 2]);
}
