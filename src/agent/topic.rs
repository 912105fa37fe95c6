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

impl Topic {
    fn is_failure(self) -> bool {
        !matches!(self, Self::Service | Self::Wait | Self::Firmware)
    }
}

/// Each topic with the words that show it, and those that show it only in a complaint, since they also name
/// ordinary things in a program. A word that ends in `*` is a stem.
const SIGNS: [(Topic, &str, &str); 8] = [
    (
        Topic::Crash,
        "crash* segfault* segv sigsegv sigabrt sigbus sigfpe panics panicked aborts aborted die dies died fails \
         failed failing bug bugs broken happened diagnose triage leaks leaking",
        "abort* panic* fail* fault* error* exception* assert* throw* leak* corrupt* overflow* core killed exit* \
         terminat* work working",
    ),
    (
        Topic::Hang,
        "hang hangs hanging hung stuck freez* froze* deadlock* spins spinning",
        "spin forever never",
    ),
    (Topic::WrongResult, "wrong* incorrect* miscalculat*", "expected garbage instead prints print output*"),
    (Topic::Slow, "slow* sluggish faster bottleneck* hotspot*", "speed performance long"),
    (Topic::Service, "service services unit systemd daemon", ""),
    (Topic::Fix, "fix fixing repair mend", "patch"),
    (Topic::Wait, "wait until", ""),
    (Topic::Firmware, "firmware hook* watchpoint* snapshot*", ""),
];
const COMPLAINTS: &str = "why should but too got get gets keeps not doesn won isn cause caus* expected debug";
/// These ask about a failure that has not happened.
const HYPOTHESES: [&str; 7] =
    ["happens if", "happens when", "happen if", "what if", "it handle", "program handle", "code handle"];
const PROHIBITIONS: [&str; 4] = ["without running", "don t run", "do not run", "do not start"];
/// At the start of a clause, these tell the agent to set the program going.
const ORDERS: &str = "run rerun start restart launch execute continue step next finish profile break stop debug \
                      reproduce trace wait";
const COURTESIES: &str = "please now just first can could would will you";

#[derive(Default)]
pub(super) struct Topics {
    topics: Vec<Topic>,
    orders_a_run: bool,
}

fn words_of(text: &str) -> Vec<&str> {
    text.split(|it: char| !it.is_alphanumeric() && it != '_').filter(|word| !word.is_empty()).collect()
}

fn is_among(word: &str, signs: &str) -> bool {
    signs
        .split_whitespace()
        .any(|sign| sign.strip_suffix('*').map_or(word == sign, |stem| word.starts_with(stem)))
}

fn orders_a_run(question: &str) -> bool {
    question.split([',', ';', ':', '.', '?', '!', '\n']).any(|clause| {
        let words = words_of(clause);
        let verbs = words.split(|word| ["and", "then"].contains(word));
        let mut verbs = verbs.filter_map(|part| part.iter().find(|word| !is_among(word, COURTESIES)));
        verbs.any(|verb| is_among(verb, ORDERS)) || words.contains(&"breakpoint")
    })
}

impl Topics {
    pub fn of(question: &str) -> Self {
        let question = question.to_lowercase();
        let words = words_of(&question);
        let says = |signs: &str| words.iter().any(|word| is_among(word, signs));
        let (is_complaint, sentence) = (says(COMPLAINTS), words.join(" "));
        let has_any = |phrases: &[&str]| phrases.iter().any(|phrase| sentence.contains(phrase));
        let is_vetoed = has_any(&HYPOTHESES) && !says("why") || has_any(&PROHIBITIONS);
        let topics = SIGNS
            .iter()
            .filter(|(_, sure, doubtful)| says(sure) || is_complaint && says(doubtful))
            .map(|(topic, ..)| *topic)
            .filter(|topic| !is_vetoed || !topic.is_failure());
        Self { topics: topics.collect(), orders_a_run: !is_vetoed && orders_a_run(&question) }
    }

    /// For a question that is about a failure, whatever its words say.
    pub fn presume_a_failure(&mut self) {
        if !self.is_about_a_failure() {
            self.topics.push(Topic::Crash);
        }
    }

    pub fn has(&self, topic: Topic) -> bool {
        self.topics.contains(&topic)
    }

    pub fn is_about_a_failure(&self) -> bool {
        self.topics.iter().any(|topic| topic.is_failure())
    }

    /// Otherwise the program is started only if the gate allows it.
    pub fn wants_a_run(&self) -> bool {
        self.orders_a_run || self.is_about_a_failure()
    }

    /// The tools outside the core that such a question is likely to need.
    pub fn tools(&self) -> impl Iterator<Item = &'static str> {
        self.topics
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
            Topics::of("Why has pump.service FAILED? Fix it.").topics,
            [Topic::Crash, Topic::Service, Topic::Fix]
        );
        assert_eq!(Topics::of("change the prefix of fix_count in the debugger").topics, []);
    }

    #[test]
    fn only_a_failure_or_an_order_calls_for_a_run() {
        for question in [
            "what does this program do?",
            "what is the speed variable for?",
            "how does it handle a file that fails to open?",
            "what happens if the disk is full, does it crash?",
            "which exceptions can parse() throw?",
            "how long does a run take?",
            "explain the error codes",
            "find the bug without running it",
        ] {
            assert!(!Topics::of(question).wants_a_run(), "{question}");
        }
        for question in [
            "it crashes",
            "why does it print 3?",
            "I get an assertion",
            "it doesn't work",
            "why does it take so long?",
            "Please run it and tell me the total.",
            "set a breakpoint in parse",
        ] {
            assert!(Topics::of(question).wants_a_run(), "{question}");
        }
    }
}
