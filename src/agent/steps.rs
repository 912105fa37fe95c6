//! The small steps by which a small model investigates: what it is asked in each, and the form of its reply.

use serde_json::{Value, json};

use super::fix::TestedFix;
use super::json_reply;
use super::listing::Listed;
use crate::llm::Effort;

/// How the requests for a choice and for a fix begin.
pub(super) const CHOOSE: &str = "Choose the next step.";
pub(super) const CORRECT: &str = "Correct the mistake in";
const MAX_WHY_CHARS: usize = 240;
const MAX_SHOWN_SITES: usize = 3;
const MAX_QUOTABLE_LINES: usize = 80;
/// The most lines that one fix replaces.
const MAX_RUN: u32 = 3;

pub(super) struct Step {
    pub request: String,
    /// How to reply, which has to be said only once.
    pub form: &'static str,
    pub schema: Value,
    /// The field of the reply in which the model gives its reason, and the one that it must have.
    pub keys: (&'static str, &'static str),
    /// Unless it is the first step.
    pub effort: Effort,
}

/// What to do next. The numbers are places in the listing.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Action {
    Fix(usize),
    /// Shows a function that a suspect calls.
    Read {
        name: String,
        path: String,
        line: u32,
    },
    /// Follows a value of the failing line back.
    Trace(String),
    /// Changes each instruction of a function in turn, to see whether the failure goes.
    Mutate(usize),
}

impl Action {
    /// What the model says to choose it.
    pub fn label(&self, functions: &[Listed]) -> String {
        let name = |at: usize| {
            let Listed { name, lines, .. } = &functions[at];
            let is_overloaded = functions.iter().filter(|it| it.name == *name).count() > 1;
            if is_overloaded { format!("{name} at line {}", lines.start()) } else { name.clone() }
        };
        match self {
            Self::Fix(at) => format!("fix {}", name(*at)),
            Self::Read { name, .. } => format!("read {name}"),
            Self::Trace(expression) => format!("trace {expression}"),
            Self::Mutate(at) => format!("mutate {}", name(*at)),
        }
    }

    fn meaning(&self) -> &'static str {
        match self {
            Self::Fix(_) => "change the function that has the bug",
            Self::Read { .. } => "see a function that you were not shown",
            Self::Trace(_) => "find the line that wrote a value",
            Self::Mutate(_) => "try many small changes of a function, to see if one mends it",
        }
    }
}

/// Its reply has `why` and `next`, which is the label of an action.
pub(super) fn choice(actions: &[Action], functions: &[Listed]) -> Step {
    let mut request = format!("{CHOOSE}\n");
    for kind in actions.chunk_by(|a, b| a.meaning() == b.meaning()) {
        let labels: Vec<_> = kind.iter().map(|it| format!("\"{}\"", it.label(functions))).collect();
        request += &format!("To {}: {}\n", kind[0].meaning(), labels.join(", "));
    }
    let labels: Vec<_> = actions.iter().map(|it| it.label(functions)).collect();
    let next = json!({"type": "string", "enum": labels});
    Step {
        request: request.trim_end().into(),
        form: "Reply with one JSON object: \"why\", which function does not do what it is meant to do, in one short \
               sentence; \"next\", one of those steps.",
        schema: json_reply::schema(json!({"why": json_reply::text(MAX_WHY_CHARS), "next": next})),
        keys: ("why", "next"),
        effort: Effort::Brief(0),
    }
}

/// Its reply has `how_to_fix`, `wrong_code` and `corrected_code`. With plainer names, a small model describes the symptom
/// and writes the same code twice.
pub(super) fn fix(function: &Listed) -> Step {
    // After the word "remove", wherever it stands, a small model wants nothing but to delete the line.
    let mut request = format!("{CORRECT} {}.", function.name);
    let mut lines: Vec<_> =
        function.sites.iter().filter_map(|site| site.line).take(MAX_SHOWN_SITES).collect();
    lines.dedup();
    if !lines.is_empty() {
        request += " Look first at:";
        request.extend(
            lines.iter().filter_map(|&line| Some(format!("\n{line} {}", function.file.syntax.code(line)?))),
        );
    }
    let form = "The usual mistakes are a wrong variable, index or bound, and a missing check or update. Keep every check, \
                and let the program run on.\nReply with one JSON object: \"how_to_fix\", the change in one \
                short sentence that begins with a verb; \"wrong_code\", the lines to replace, copied exactly; \
                \"corrected_code\", the code that replaces them, which must differ.";
    let (wrong, corrected) = (json!({"type": "string", "enum": quotes(function)}), json!({"type": "string"}));
    let fields = json!({"how_to_fix": json_reply::text(MAX_WHY_CHARS), "wrong_code": wrong, "corrected_code": corrected});
    Step {
        request,
        form,
        schema: json_reply::schema(fields),
        keys: ("how_to_fix", "corrected_code"),
        effort: Effort::Guess,
    }
}

/// The lines nearest to the suspect, each by itself and with those that follow it. Left free, a small model misquotes.
fn quotes(function: &Listed) -> Vec<String> {
    let code = |line| function.file.line(line).map(str::trim).filter(|it| !it.is_empty());
    let mut starts = Vec::from_iter(function.lines.clone().filter(|line| function.shown.contains(line)));
    starts.retain(|&line| code(line).is_some_and(|it| it.contains(char::is_alphanumeric)));
    starts
        .sort_by_key(|line| function.sites.iter().filter_map(|site| Some(site.line?.abs_diff(*line))).min());
    let mut quotes = Vec::new();
    for first in starts.into_iter().take(MAX_QUOTABLE_LINES) {
        for last in first..(first + MAX_RUN).min(function.lines.end() + 1) {
            let quote = (first..=last).filter_map(code).collect::<Vec<_>>().join("\n");
            // The model would drop a brace whose partner it has not quoted.
            let is_whole = first == last || quote.matches('{').count() == quote.matches('}').count();
            quotes.extend(Some(quote).filter(|it| is_whole && !quotes.contains(it)));
        }
    }
    quotes
}

/// Asks for the words of the answer, once the experiments are over.
pub(super) fn answer(question: &str, fix: Option<&TestedFix>) -> String {
    let about_fix = match fix {
        Some(fix) => format!(
            "The failure is gone with `{}` at line {}, so say why that helps",
            fix.new_text.trim(),
            fix.line
        ),
        None => "Keep to the facts, and propose no fix".into(),
    };
    format!(
        "Now answer my question in its language, in two or three sentences: what goes wrong, and where. {about_fix}. \
         Write no code and no JSON.\nQuestion: {question}"
    )
}
