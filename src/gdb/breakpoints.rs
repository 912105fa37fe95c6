//! The table of breakpoints, watchpoints and catchpoints, whoever set them.

use std::collections::BTreeMap;

use crate::protocol::debug::Breakpoint;
use crate::text::file_name;

#[derive(Default)]
pub(super) struct BreakpointTable {
    pub known: BTreeMap<u32, Breakpoint>,
    /// What the panes were last told.
    pub published: Vec<Breakpoint>,
    /// What to show for a log point, by the end of its `printf` command.
    pub captions: BTreeMap<String, String>,
}

impl BreakpointTable {
    pub fn all(&self) -> Vec<Breakpoint> {
        let caption = |command: String| {
            self.captions.iter().find(|(end, _)| command.ends_with(*end)).map_or(command, |it| it.1.clone())
        };
        let readable =
            |it: &Breakpoint| Breakpoint { message: it.message.clone().map(caption), ..it.clone() };
        self.known.values().map(readable).collect()
    }
}

/// Within quotes, gdb takes an apostrophe for another quote.
pub fn line_location(file: &str, line: u32) -> String {
    let quote = if file.contains([' ', ':', ',']) && !file.contains('\'') { "\"" } else { "" };
    format!("{quote}{file}{quote}:{line}")
}

pub fn why_pending(breakpoint: &Breakpoint) -> String {
    format!(
        "Breakpoint {} is pending: no code that is loaded has {}. It is set when a library brings that. If you expect \
         none to, check the name.",
        breakpoint.number, breakpoint.location
    )
}

/// `Breakpoint 2 in parse at parse.c:12 if n == 3, hits: 4`.
pub fn describe(breakpoint: &Breakpoint) -> String {
    let mut text = format!("Breakpoint {} ", breakpoint.number);
    text += &match &breakpoint.places[..] {
        [] if breakpoint.is_pending() => format!("at {} (pending)", breakpoint.location),
        [] => format!("at {}", breakpoint.location),
        [first, more @ ..] => {
            let file = file_name(&first.file);
            let more =
                if more.is_empty() { String::new() } else { format!(" and {} more places", more.len()) };
            format!("in {} at {file}:{}{more}", super::frames::short_function(&first.function), first.line)
        }
    };
    if let Some(condition) = &breakpoint.condition {
        text += &format!(" if {condition}");
    }
    if breakpoint.hits > 0 {
        text += &format!(", hits: {}", breakpoint.hits);
    }
    if !breakpoint.enabled {
        text += ", disabled";
    }
    text
}
