//! The gdb commands that are known, and the abbreviations that surely mean them.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Rule {
    /// Shows something. Its arguments are expressions.
    Look,
    /// Shows something at a location.
    Locate,
    Info,
    /// Shows something, and never evaluates its arguments.
    Text,
    Set,
    /// `frame` and `thread`, which select one or apply a command to many.
    Select,
    Step,
    RunTo,
    Start,
    /// Runs the program on, but not as it would have gone.
    Divert,
    Break,
    /// Makes or changes a watchpoint, catchpoint or breakpoint. Its arguments are expressions.
    Trap,
    Record,
    Quit,
    Block,
    Shell,
}

/// A name may be cut anywhere after its `|`. A shorter prefix may mean another command, so it is unknown.
const COMMANDS: &[(Rule, &str)] = &[
    (
        Rule::Look,
        "p print inspect output printf x pt|ype wha|tis bt ba|cktrace whe|re up dow|n disas|semble display \
         undisplay find",
    ),
    (Rule::Locate, "l li|st"),
    (Rule::Info, "i inf info"),
    (Rule::Text, "h help apropos show echo pwd search forward-search reverse-search"),
    (Rule::Set, "set"),
    (Rule::Select, "f fr|ame t thr|ead"),
    (
        Rule::Step,
        "c cont|inue fg n next s step ni nexti si stepi fin|ish rc reverse-c|ontinue rn reverse-next rs \
         reverse-step rni reverse-nexti rsi reverse-stepi reverse-f|inish",
    ),
    (Rule::RunTo, "u unt|il adv|ance"),
    (Rule::Start, "r ru|n start starti"),
    (Rule::Divert, "j ju|mp sig|nal"),
    (Rule::Break, "b br|eak tb|reak hb|reak thb|reak cl|ear"),
    (
        Rule::Trap,
        "wa|tch rw|atch aw|atch cat|ch tc|atch cond|ition ig|nore d del|ete dis disa|ble en|able interrupt",
    ),
    (Rule::Record, "rec|ord"),
    (Rule::Quit, "q qui|t exi|t"),
    (
        Rule::Block,
        "comm|ands define doc|ument if while py python pi python-|interactive gu|ile gr guile-|repl compi|le \
         expr|ession ac|tions while-|stepping ws stepping",
    ),
    (Rule::Shell, "! she|ll"),
];

/// Settings that only change how gdb shows things.
pub(super) const DISPLAY_SETTINGS: &[&str] =
    &["print", "listsize", "language", "disassembly-flavor", "radix", "output-radix", "backtrace"];

pub(super) fn rule(word: &str) -> Option<Rule> {
    let means = |name: &str| {
        let (least, optional) = name.split_once('|').unwrap_or((name, ""));
        word.strip_prefix(least).is_some_and(|rest| optional.starts_with(rest))
    };
    COMMANDS.iter().find(|(_, names)| names.split_whitespace().any(means)).map(|(rule, _)| *rule)
}
