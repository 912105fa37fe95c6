use serde_json::json;

use super::embedder::Embedder;
use super::{Rag, pump};
use crate::parts::require;
use crate::support::llama::{self, EMBEDDING_MODEL, Llama};
use crate::support::model::{ScriptedModel, Step};
use crate::support::run::Ran;
use crate::support::terminal::Terminal;

#[test]
fn a_real_model_finds_a_page_that_shares_no_word_with_the_question() {
    let Some(llama) = Llama::find() else { return };
    let sandbox = pump();
    llama.install_in(&sandbox, "");
    // Each digit and comma is a token, which makes this chunk too long for the model.
    sandbox.write("pump/table.txt", "1,2,".repeat(300));
    let (server, url) = llama::serve(&sandbox, "embed-server");
    let built = sandbox.rag(&["build", "--source", "pump", "--embed-url", &url]);
    assert_eq!((&built["model"], &built["vectors"]), (&json!(EMBEDDING_MODEL), &built["chunks"]));
    drop(server);
    // Now the managed server answers.
    let question = "avoid freezing in cold weather";
    assert_eq!(sandbox.rag(&["query", question])["hits"][0]["heading"], "Care > Winter");
    assert!(sandbox.paths(&[question, "--mode", "keywords"]).is_empty());
}

#[test]
fn a_definition_comes_first_filters_hold_and_any_text_is_a_query() {
    let (sandbox, server) = (pump(), Embedder::start("any"));
    sandbox.write("fan/fan.md", "pump_start has nothing to do with the fan");
    sandbox.rag(&["build", "--source", "pump", "--source", "fan", "--embed-url", &server.url]);
    let paths = |query: &[&str]| sandbox.paths(&[query, &["--embed-url", &server.url]].concat());
    let hit = &sandbox.rag(&["query", "what does pump_start() return?"])["hits"][0];
    assert_eq!(
        [&hit["path"], &hit["heading"], &hit["line"]],
        [&json!("src/pump.c"), &json!("pump_start"), &json!(3)]
    );
    assert_eq!(paths(&["pump_start", "--k", "2"]), ["src/pump.c", "pump.h"]);
    assert_eq!(paths(&["pump_start", "--source", "fan"]), ["fan.md"]);
    assert_eq!(paths(&["pump_start", "--path", "*.h"]), ["pump.h"]);
    assert!(
        paths(&["pump_start", "--kind", "doc", "--source", "pump"])
            .iter()
            .all(|path| path.starts_with("docs/"))
    );
    assert!(paths(&["pump_start", "--kind", "log"]).is_empty());
    for query in [
        "\"frost",
        "-frost: NEAR(a b) AND * ^",
        "frost'; DROP TABLE chunks; --",
        &"frost zebra ".repeat(5000),
    ] {
        assert_eq!(sandbox.paths(&[query])[0], "docs/care.md", "{query}");
    }
    assert!(sandbox.paths(&["?!"]).is_empty() && sandbox.paths(&[""]).is_empty());
    sandbox.run(&["rag", "query", "x", "--source", "pmup"]).expect(2).says(&["Did you mean `pump`?"]);

    sandbox.rag(&["delete", "pump"]);
    assert_eq!(paths(&["pump_start"]), ["fan.md"]);
    sandbox.rag(&["delete"]);
    let missing = sandbox.tool("rag_search", json!({"query": "x"}), &[]).json();
    assert!(missing["hits"] == json!([]) && missing["error"].to_string().contains("rag build"), "{missing}");
}

#[test]
fn the_variables_of_llama_cpp_debugger_work() {
    let (sandbox, server) = (pump(), Embedder::start("any"));
    let variables = [
        ("LLAMA_DEBUGGER_VECTORDB", &*sandbox.path("old.db")),
        ("LLAMA_DEBUGGER_EMBED_HOST", "127.0.0.1"),
        ("LLAMA_DEBUGGER_EMBED_PORT", &server.port.to_string()),
        ("LLAMA_DEBUGGER_RAG_TEXT_CHARS", "12"),
    ];
    let run = |args: &[&str]| Ran::of(sandbox.command(args).envs(variables)).expect(0);
    run(&["rag", "build", "--source", "pump"]).says(&["old.db", "from any"]);
    assert_eq!(
        run(&["tool", "rag_search", r#"{"query": "frost"}"#]).json()["hits"][0]["text"],
        "## Winter\n\n…"
    );
}

#[test]
fn the_knowledge_layout_builds_searches_opens_pins_and_deletes() {
    require!("tmux");
    let (sandbox, server) = (pump(), Embedder::start("any"));
    let model = ScriptedModel::start(vec![
        Step::call("rag_search", json!({"query": "pump_start"})),
        Step::say("Drain it."),
    ]);
    let ide =
        Terminal::start(&sandbox, &["--model-url", &model.url(), "--embed-url", &server.url], (160, 50));
    ide.wait_for("Answer");
    ide.keys("C-g 4");
    ide.wait_for("The store is empty");
    ide.keys("b");
    ide.enter("pump");
    ide.wait_for("pump 6 chunks");
    ide.keys("s");
    ide.enter("frost kind:doc");
    ide.wait_for("docs/care.md:3-5");
    ide.keys("p Enter");
    ide.wait_for("  5▌Drain the housing");
    ide.wait_for("rag_pin");
    ide.keys("i");
    ide.enter("and in winter?");
    assert!(model.prompt(0).contains("before frost"));
    ide.wait_for("? pump_start  agent");
    ide.click("pump 6 chunks");
    ide.keys("d Down Enter");
    ide.wait_for("The store is empty");
}
