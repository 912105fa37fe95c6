//! What a question is about, from its words. That picks the evidence to gather and the tools to mention.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Topic {
    Crash,
    Hang,
    WrongResult,
    Slow,
    Service,
    Fix,
    Wait,
    Firmware,
}

/// A word that ends in `*` is a stem.
const SIGNS: [(Topic, &str); 8] = [
    (Topic::Crash, "crash* segfault* segv sigsegv abort* panic* die dies died fail* fault* bug bugs broken"),
    (Topic::Hang, "hang hangs hanging hung stuck freez* froze* deadlock* spin spins spinning forever"),
    (Topic::WrongResult, "wrong* incorrect* expected miscalculat* garbage instead"),
    (Topic::Slow, "slow* sluggish faster speed bottleneck* hotspot* performance"),
    (Topic::Service, "service services unit systemd daemon"),
    (Topic::Fix, "fix fixing patch repair mend"),
    (Topic::Wait, "wait until"),
    (Topic::Firmware, "firmware hook* watchpoint* snapshot*"),
];

#[derive(Default)]
pub(super) struct Topics(Vec<Topic>);

impl Topics {
    pub fn of(question: &str) -> Self {
        let question = question.to_lowercase();
        let words: Vec<_> = question.split(|it: char| !it.is_alphanumeric() && it != '_').collect();
        let is_said = |sign: &str| match sign.strip_suffix('*') {
            Some(stem) => words.iter().any(|word| word.starts_with(stem)),
            None => words.contains(&sign),
        };
        Self(
            SIGNS
                .iter()
                .filter(|(_, signs)| signs.split(' ').any(is_said))
                .map(|(topic, _)| *topic)
                .collect(),
        )
    }

    pub fn has(&self, topic: Topic) -> bool {
        self.0.contains(&topic)
    }

    pub fn is_about_a_failure(&self) -> bool {
        self.0.iter().any(|topic| !matches!(topic, Topic::Service | Topic::Wait | Topic::Firmware))
    }

    /// The tools outside the core that such a question is likely to need.
    pub fn tools(&self) -> impl Iterator<Item = &'static str> {
        self.0
            .iter()
            .flat_map(|topic| -> &[&str] {
                match topic {
                    Topic::Crash => &[],
                    Topic::Hang => &["gdb_info_threads"],
                    Topic::WrongResult => &["output_origin"],
                    Topic::Slow => &["perf_callers"],
                    Topic::Service => &["systemd_get_service_status", "systemd_read_journal"],
                    Topic::Fix => &["fix_try"],
                    Topic::Wait => &["wait_for"],
                    Topic::Firmware => &["set_breakpoint", "watch", "run", "snapshot"],
                }
            })
            .copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whole_words_and_stems_give_the_topics() {
        assert_eq!(
            Topics::of("Why has pump.service FAILED? Fix it.").0,
            [Topic::Crash, Topic::Service, Topic::Fix]
        );
        assert_eq!(Topics::of("change the prefix of fix_count in the debugger").0, []);
    }
}
