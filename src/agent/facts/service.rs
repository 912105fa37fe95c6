//! The facts about a systemd service that the question names.

use serde_json::json;

use super::{Facts, Inquiry};
use crate::exec::Command;

const FAILED_UNITS: [&str; 6] =
    ["systemctl", "list-units", "--type=service", "--state=failed,auto-restart", "--plain", "--no-legend"];

impl Inquiry<'_> {
    /// Its state and log, if the question names one. A failed one that has debug info is also run by hand, if the gate allows.
    pub(super) async fn failed_service(&self, facts: &mut Facts) {
        let Self { registry, scope, .. } = self;
        let list = Command::program(FAILED_UNITS).quiet();
        let failed = registry.services.targets.current().run(list, scope).await;
        let failed = failed.map(|output| output.stdout_text().into_owned()).unwrap_or_default();
        let Some(name) = unit_in(self.question, &failed) else { return };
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

/// `pump.service`, or else a word that is the name of a unit in the listing of those that have `failed`.
fn unit_in<'a>(question: &'a str, failed: &str) -> Option<&'a str> {
    let words = question.split(|it: char| !it.is_ascii_alphanumeric() && !":_.@-".contains(it));
    let mut words = words.map(|word| word.trim_matches(['.', ':', '-'])).filter(|it| !it.is_empty());
    let has_failed =
        |word: &&str| failed.split_whitespace().any(|it| it.strip_suffix(".service") == Some(word));
    words.clone().find(|word| word.ends_with(".service")).or_else(|| words.find(has_failed))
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
        let failed = "pump.service loaded failed failed The service pump";
        for question in ["why did the pump service fail?", "Warum stirbt pump?", "为什么pump失败了"] {
            assert_eq!(unit_in(question, failed), Some("pump"), "{question}");
        }
        assert_eq!(unit_in("the service `a@1.service` fails.", ""), Some("a@1.service"));
        assert_eq!(unit_in("why has my service failed?", failed), None);
        assert_eq!(command_of("ExecStart=/a\nExecStart=\nExecStart=/b 'c d'\n").unwrap(), ["/b", "c d"]);
        assert_eq!([command_of("ExecStart=/b $OPTIONS"), command_of("ExecStart=-/b")], [None, None]);
    }
}
