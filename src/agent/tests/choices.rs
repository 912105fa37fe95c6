//! What the user chooses: roles, the project's instructions and the model.

use serde_json::json;

use super::*;
use crate::config::model::Profile;

fn offered(request: &Value) -> Vec<&str> {
    request["tools"]
        .as_array()
        .unwrap()
        .iter()
        .map(|tool| tool["function"]["name"].as_str().unwrap())
        .collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn each_built_in_role_has_its_own_prompt_or_tools_and_a_stop_condition() {
    let rig = Rig::new(Vec::new());
    let (dirs, catalog) = (&rig.registry.services.settings.dirs, &rig.registry.catalog);
    for name in ["triage", "hypothesis", "Reverse engineering", "port", "injection", "verification"] {
        let role = Role::find(name, dirs, catalog).unwrap();
        assert!(
            role.concludes || !role.until.is_empty() && !role.tools.is_empty() && !role.prompt.is_empty()
        );
    }
    let error = rig.agent.take_role("hypotesis").unwrap_err().to_string();
    assert!(error.contains("Did you mean `hypothesis`?") && error.contains("portability"), "{error}");
    for (text, mistake) in [
        ("+++\ntools = []\nfrsh = true\n+++", "mine.md:3: unknown field `frsh`"),
        ("+++\nuntil = ['gdb_prnt']\n+++", "Did you mean `gdb_print`?"),
        ("\n+++\nfresh = true", "mine.md:2: this +++ needs a second one"),
        (" \n", "is empty"),
    ] {
        let error = format!("{:#}", rig.agent.take_role(&rig.file("mine.md", text)).unwrap_err());
        assert!(error.contains(mistake), "{error}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_answer_before_the_stop_condition_is_sent_back_and_in_the_end_flagged() {
    let which = Step::call("linux_which", json!({"binary": "sh"}));
    let refusal = Step::status(400, json!({"error": "tool_choice is not supported"}));
    let guess = || Step::say("I guess.");
    let rig = Rig::new(vec![guess(), refusal, which, Step::say("Seen."), guess(), guess(), guess()]);
    let role = "\u{feff}+++\r\ntools = ['linux_which']\r\nuntil = ['linux_which']\r\n+++\r\nFind shells.\r\n";
    rig.agent.take_role(&rig.file("mine.md", role)).unwrap();
    let report = rig.ask("?").await;
    assert_eq!((report.answer.as_str(), report.flags.len()), ("Seen.", 0));
    let requests = rig.model.requests();
    assert!(
        rig.model.prompt(0).contains("Find shells.")
            && rig.model.prompt(1).contains("First call linux_which")
    );
    assert!(offered(&requests[0]).contains(&"linux_which") && !offered(&requests[0]).contains(&"gdb_run"));
    assert_eq!(
        (&requests[1]["tool_choice"], &requests[2]["tool_choice"]),
        (&json!("required"), &Value::Null)
    );
    assert!(rig.ask("again?").await.flags[0].contains("needs a call of linux_which"));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_projects_instructions_join_a_prompt_that_then_stays_as_it_is() {
    let project = tempfile::tempdir().unwrap();
    let root = project.path().join("repository");
    for folder in [".git", "a/b"] {
        std::fs::create_dir_all(root.join(folder)).unwrap();
    }
    std::fs::write(project.path().join("AGENTS.md"), "Outside.").unwrap();
    std::fs::write(root.join("AGENTS.md"), format!("Build with ninja. {}", "é".repeat(9000))).unwrap();
    std::os::unix::fs::symlink(project.path().join("AGENTS.md"), root.join("a/AGENTS.md")).unwrap();
    std::fs::write(root.join("a/b/AGENTS.md"), "Mind the heap.").unwrap();
    let rig =
        Rig::with(vec![Step::say("."), Step::say(".")], |settings, _| settings.dirs.work = root.join("a/b"));
    rig.ask("?").await;
    std::fs::write(root.join("a/b/AGENTS.md"), "Changed.").unwrap();
    rig.ask("and?").await;
    let system = rig.messages(0)[0]["content"].as_str().unwrap().to_owned();
    assert!(system.contains("Build with ninja.") && system.ends_with("Mind the heap."), "{system}");
    assert!(!system.contains("Outside.") && system.len() < 5000);
    assert_eq!(rig.messages(1)[0], rig.messages(0)[0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_switch_of_model_keeps_the_conversation_and_sends_each_key_to_its_own_server() {
    let [hosted, other] = ["Hosted.", "Other."].map(|words| ScriptedModel::start(vec![Step::say(words)]));
    let rig =
        Rig::with(vec![Step::say("First."), Step::say("Big."), Step::say("Back.")], |settings, model| {
            model.page("/v1/models", json!({"data": [{"id": "small"}, {"id": "big:8b"}]}));
            settings.model.api_key = Some("home-key".into());
            let (name, api_key) = (Some("remote".into()), Some("hosted-key".into()));
            let profile = Profile { url: hosted.url(), name, api_key, api_key_env: None, window: None };
            settings.model.profiles.insert("cloud".into(), profile);
        });
    let switch =
        async |name: &str| rig.models.switch(name, &rig.bus.scope()).await.map_err(|it| it.to_string());
    rig.ask("one").await;
    let listed = switch("").await.unwrap();
    assert!(listed.contains("small, big:8b") && listed.contains("Profiles: cloud"), "{listed}");
    assert!(switch("clod").await.unwrap_err().contains("Did you mean `cloud`?"));
    assert!(switch(&format!("127.0.0.1:{}", crate::parts::free_port())).await.is_err());

    for (name, answer) in
        [("big:8b", "Big."), ("cloud", "Hosted."), (&other.url(), "Other."), ("default", "Back.")]
    {
        switch(name).await.unwrap();
        assert_eq!(rig.ask("next").await.answer, answer);
    }
    let models =
        Vec::from_iter(rig.model.requests().iter().map(|it| it["model"].as_str().unwrap().to_owned()));
    assert_eq!(models, ["small", "big:8b", "small"]);
    assert!(hosted.prompt(0).contains("First.") && hosted.requests()[0]["model"] == "remote");
    assert!(
        hosted.keys().contains(&"Bearer hosted-key".into())
            && !hosted.keys().contains(&"Bearer home-key".into())
    );
    assert!(other.keys().is_empty() && !rig.model.keys().contains(&"Bearer hosted-key".into()));
}
