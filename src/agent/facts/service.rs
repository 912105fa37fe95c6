//! The facts about a systemd service that the question names.

use serde_json::json;

use super::{Facts, Inquiry};
use crate::exec::Command;

const FILLERS: [&str; 14] = [
    "the", "a", "my", "our", "this", "that", "which", "systemd", "is", "has", "does", "keeps", "fail",
    "failed",
];

impl Inquiry<'_> {
    /// Its state and log. A failed one that has debug info is also run by hand, if the gate allows.
    pub(super) async fn failed_service(&self, facts: &mut Facts) {
        let Self { registry, scope, .. } = self;
        let Some(name) = unit_in(self.question) else { return };
        let status =
            registry.call("systemd_get_service_status", json!({ "service_name": name }), scope).await;
        if !status.ok {
            return;
        }
        facts.add(&without_times(&status.text));
        if status.data["result"] == "success" {
            return;
        }
        let cat = Command::program(["systemctl", "cat", "--", name]).hide_output();
        let Ok(unit) = registry.services.targets.current().run(cat, scope).await else { return };
        let Some(words) = command_of(&unit.stdout_text()) else { return };
        let Some((binary, args)) = words.split_first() else { return };
        facts.add(&format!("It runs: {}", shell_words::join(&words)));
        let loaded =
            registry.call("gdb_start_session_run", json!({"binary": binary, "args": args}), scope).await;
        let debugger = registry.services.debuggers.current().filter(|_| loaded.ok);
        if debugger.is_some_and(|debugger| debugger.debug_info_warning().is_none()) {
            let before = facts.text.len();
            facts.add("Run by hand, without the unit's user and environment:");
            if !self.triage(json!({"origin": true}), facts).await {
                facts.text.truncate(before);
            }
        }
    }
}

/// `pump.service`, or else the word beside "service", "unit" or "daemon".
fn unit_in(question: &str) -> Option<&str> {
    let words = question.split(|it: char| !it.is_alphanumeric() && !":_.@-".contains(it));
    let words: Vec<_> =
        words.map(|word| word.trim_matches(['.', ':', '-'])).filter(|it| !it.is_empty()).collect();
    let beside = || {
        let at =
            words.iter().position(|word| ["service", "unit", "daemon"].contains(&&*word.to_lowercase()))?;
        let neighbours = [at.checked_sub(1), Some(at + 1)].into_iter().filter_map(|at| words.get(at?));
        neighbours.into_iter().find(|word| !FILLERS.contains(&&*word.to_lowercase()))
    };
    words.iter().find(|word| word.ends_with(".service")).or_else(beside).copied()
}

/// `None` for a command that only systemd can expand.
fn command_of(unit: &str) -> Option<Vec<String>> {
    let line = unit.lines().filter_map(|line| line.trim().strip_prefix("ExecStart=")).next_back()?;
    let is_plain = line.starts_with('/') && !line.contains(['$', '%', '\\', ';']);
    shell_words::split(line).ok().filter(|_| is_plain)
}

/// Each digit of a log line's time is a token.
fn without_times(status: &str) -> String {
    let is_time = |word: &str| word.starts_with(|it: char| it.is_ascii_digit()) && word.ends_with('Z');
    let lines = status
        .lines()
        .map(|line| line.split_once(' ').filter(|(first, _)| is_time(first)).map_or(line, |it| it.1));
    lines.collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_unit_is_found_in_the_question_and_only_a_plain_command_in_the_unit() {
        for question in
            ["why did the pump service fail?", "Why does the service pump die?", "unit pump: broken"]
        {
            assert_eq!(unit_in(question), Some("pump"), "{question}");
        }
        assert_eq!(unit_in("the service `a@1.service` fails."), Some("a@1.service"));
        assert_eq!(unit_in("why does my service fail?"), None);
        assert_eq!(command_of("ExecStart=/a\nExecStart=\nExecStart=/b 'c d'\n").unwrap(), ["/b", "c d"]);
        assert_eq!([command_of("ExecStart=/b $OPTIONS"), command_of("ExecStart=-/b")], [None, None]);
    }
}
