//! The form in which the model is asked to conclude, and how its reply is read.

use serde_json::{Value, json};

use super::facts::Facts;
use super::json_reply::{self, text};
use super::memory::Memory;
use super::shown::{self, Shown};
use crate::protocol::chat::{CitedLine, Conclusion};
use crate::protocol::triage::{Report, Site};
use crate::text::{file_name, shorten};

const REQUEST: &str = include_str!("../../assets/prompts/conclude.md");
/// With more lines to choose from, the model writes the place freely.
const MAX_CHOICES: usize = 200;
const MAX_WHY_CHARS: usize = 200;
const MAX_FIX_CHARS: usize = 160;
const MAX_CODE_BYTES: usize = 200;

/// A small model attends to what it read last, so the places in the facts are said again.
pub(super) fn request(facts: &Facts) -> String {
    let place = |site: &Site| Some(format!("{}:{}", file_name(site.file.as_ref()?), site.line?));
    // A site with no code stands for a whole function.
    let fault = facts
        .sites
        .first()
        .filter(|site| site.code.is_some())
        .and_then(place)
        .map(|it| format!("The facts put the fault at {it}."));
    let leads: Vec<_> = facts.leads.iter().filter_map(place).collect();
    let cause = (!leads.is_empty()).then(|| format!(" They point to a cause at {}.", leads.join(" or ")));
    format!("{}{}\n{REQUEST}", fault.unwrap_or_default(), cause.unwrap_or_default()).trim().into()
}

/// A server that enforces it lets the model name any line that it was shown, and no other.
pub(super) fn schema(shown: &Shown) -> Value {
    let lines = shown.lines().filter(|(_, code)| code.is_empty() || code.contains(char::is_alphanumeric));
    let choices: Vec<_> =
        lines.map(|(place, code)| format!("{place} {code}").trim_end().to_owned()).collect();
    let line = match choices.len() {
        1..=MAX_CHOICES => json!({"type": "string", "enum": choices}),
        _ => json!({"type": "string"}),
    };
    json_reply::schema(
        json!({"fault": line, "cause": line, "fix": text(MAX_FIX_CHARS), "why": text(MAX_WHY_CHARS)}),
    )
}

/// `None` unless the reply has an object that names one line for each place.
pub(super) fn read(reply: &str, shown: &Shown) -> Option<Conclusion> {
    // The limit of tokens may have cut the last sentence short.
    let said = json_reply::object_with("cause", &format!("{reply}\"}}"))?;
    let place = |key: &str| match &said[key] {
        Value::String(text) => one_place(text),
        object => one_place(&format!("{}:{}", object["file"].as_str()?, object["line"].as_u64()?)),
    };
    let text = |key| json_reply::field(&said, key);
    let (fault, cause) = (place("fault")?, place("cause")?);
    let fix = text("fix");
    let fix = fix.strip_prefix(&cause.to_string()).unwrap_or(&fix).trim_start_matches([':', ' ']).to_owned();
    let fix = Some(fix).filter(|fix| !fix.is_empty() && Some(&**fix) != shown.code(&cause));
    Some(Conclusion { fault, cause, why: text("why"), fix })
}

fn one_place(text: &str) -> Option<CitedLine> {
    let mut places = shown::places(text);
    places.next().filter(|_| places.next().is_none())
}

pub(super) fn is_at(place: &CitedLine, site: &Site) -> bool {
    site.line == Some(place.line) && site.file.as_deref().map(file_name) == Some(&place.file)
}

/// Whether triage has established its cause, or a fix of that line has more than the failing run to speak for it.
pub(super) fn is_borne_out(Conclusion { cause, .. }: &Conclusion, memory: &Memory) -> bool {
    let report = memory.facts.report.as_ref();
    report.and_then(Report::site_of_cause).is_some_and(|site| is_at(cause, site))
        || memory.fix.as_ref().is_some_and(|fix| fix.changes(cause) && fix.is_borne_out(report))
}

/// Its two lines, as a list in Markdown.
pub(super) fn places(conclusion: &Conclusion, memory: &Memory) -> String {
    let quoted = |code: &str| if code.contains('`') { format!("`` {code} ``") } else { format!("`{code}`") };
    // The file itself comes first, since a program's output or a compiler's can look like a listing.
    let code = |place: &CitedLine| {
        let listed = memory.listing.holder(&place.file, place.line).and_then(|it| it.file.line(place.line));
        let is_one_file = memory.shown.path(&place.file).is_ok();
        listed.or(memory.shown.code(place).filter(|_| is_one_file)).map(str::trim)
    };
    let line = |place: &CitedLine| match code(place).filter(|code| !code.is_empty()) {
        Some(code) => format!("{place} {}", quoted(&shorten(code, MAX_CODE_BYTES))),
        None => place.to_string(),
    };
    let label = if is_borne_out(conclusion, memory) { "Cause" } else { "Suspect" };
    format!("- Fault: {}\n- {label}: {}", line(&conclusion.fault), line(&conclusion.cause))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_conclusion_is_read_out_of_prose_and_must_name_one_line_for_each_place() {
        let read = |cause: &str| {
            read(
                &format!("So {{x}}:\n```json\n{{\"fault\": \"/s/a.c:3\", \"cause\": {cause}}}```"),
                &Shown::default(),
            )
        };
        for cause in [r#""a.c:7 n = 0;""#, r#"{"file": "a.c", "line": 7}"#] {
            assert_eq!(read(cause).map(|it| format!("{} {}", it.fault, it.cause)).unwrap(), "a.c:3 a.c:7");
        }
        let cut = super::read(r#"{"fault": "a.c:3", "cause": "a.c:7", "why": "It is"#, &Shown::default());
        assert_eq!(cut.unwrap().why, "It is");
        assert_eq!(
            [read(r#""a.c:7 or a.c:8""#), read(r#"["a.c:7"]"#), read(r#""main""#)],
            [None, None, None]
        );
    }
}
