//! A sample of each stored format, as a release wrote or took it. Add samples, and never change one.

use std::io::Read;

use serde_json::json;

use crate::support::model::{ScriptedModel, Step};
use crate::support::run::{Sandbox, events};

const GOLDEN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/assets/recordings/greenhouse");

fn sample(name: &str) -> String {
    format!("{}/tests/formats/{name}", env!("CARGO_MANIFEST_DIR"))
}

#[test]
fn a_knowledge_store_opens_whole() {
    let (sandbox, mut store) = (Sandbox::new(), Vec::new());
    let packed = std::fs::File::open(sample("knowledge-1.db.gz")).unwrap();
    flate2::read::GzDecoder::new(packed).read_to_end(&mut store).unwrap();
    let db = sandbox.write("store.db", store);
    let rag = |args: &[&str]| sandbox.run(&[&["rag", "--json", "--db", &db], args].concat()).expect(0).json();
    let info = rag(&["info"]);
    assert_eq!(
        [&info["chunks"], &info["vectors"], &info["model"]],
        [&json!(2), &json!(2), &json!("all-MiniLM-L6-v2")]
    );
    assert_eq!(rag(&["query", "frost"])["hits"][0]["heading"], "Care > Winter");
    assert_eq!(rag(&["query", "pump_start"])["hits"][0]["score"], 1.0);
}

#[test]
fn a_pack_opens_whole() {
    let ran = Sandbox::new().run(&["replay", &sample("pack-1.backtrail"), "--screen", "160x50"]).expect(0);
    assert_eq!(ran.says(&["to_celsius"]).stderr, "");
}

#[test]
fn settings_a_theme_a_keymap_and_a_manifest_are_taken() {
    let sandbox = Sandbox::new();
    for (flag, name) in [
        ("--config", "config-1.toml"),
        ("--config", "gdbmcp-1.json"),
        ("--theme", "theme-1.toml"),
        ("--keymap", "keymap-1.toml"),
    ] {
        let ran = sandbox.run(&["replay", GOLDEN, "--screen", "160x50", flag, &sample(name)]).expect(0);
        assert_eq!(ran.says(&["to_celsius"]).stderr, "", "{name}");
    }
    let grants = ["--approve", "read-only", "--manifest", &sample("manifest-1.toml")];
    let model = ScriptedModel::start(vec![
        Step::call("linux_run_command", json!({"command": "systemctl is-active none"})),
        Step::say("Done."),
    ]);
    sandbox
        .run(&[&["ask", "is it?", "--model-url", &model.url(), "--session-dir", "run"], &grants[..]].concat())
        .expect(0);
    let decided = events(&sandbox.path("run")).into_iter().find(|it| it["type"] == "tool.decided");
    assert!(decided.unwrap()["reason"].as_str().unwrap().contains("rebuild"));
}
