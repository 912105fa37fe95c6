//! A report as lines of text, the same for a pane, a terminal and a model.

use super::{Basis, Hop, Report, Site, Suspect, Trail};

const SHOWN_SUSPECTS: usize = 5;
const BRIEF_SUSPECTS: usize = 2;
/// Of a trail's steps at each of its ends, and of the stack's entries.
const DIGEST_STEPS: usize = 2;
const DIGEST_FRAMES: usize = 4;
const PROOF: &str = "    proven: without that write, a run does not fail";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    Headline,
    Cause,
    Plain,
    Code,
    Dim,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    pub tone: Tone,
    pub text: String,
}

#[derive(Default)]
struct Rows(Vec<Row>);

impl Rows {
    fn add(&mut self, tone: Tone, text: impl Into<String>) {
        self.0.push(Row { tone, text: text.into() });
    }

    fn code(&mut self, site: &Site) {
        if let Some(code) = &site.code {
            self.add(Tone::Code, format!("    {code}"));
        }
    }

    fn details(&mut self, hop: &Hop) {
        self.code(&hop.site);
        if !hop.values.is_empty() {
            self.add(Tone::Plain, format!("    with {}", hop.values.join(", ")));
        }
    }

    /// A line that the report shows elsewhere is not quoted again.
    fn suspects(&mut self, report: &Report, suspects: &[Suspect]) {
        for (number, Suspect { site, basis, why }) in (1..).zip(suspects) {
            self.add(Tone::Cause, format!("Suspect {number} ({basis}): {site} {why}."));
            if !report
                .location
                .iter()
                .chain(report.origin.iter().flat_map(|it| &it.steps).map(|hop| &hop.site))
                .any(|shown| shown == site)
            {
                self.code(site);
            }
        }
    }

    fn callers(&mut self, hop: &Hop) {
        if hop.stack.len() > 1 {
            self.add(Tone::Dim, format!("    stack: {}", hop.stack.join(" < ")));
        }
    }

    fn text(self) -> String {
        self.0.into_iter().map(|row| row.text).collect::<Vec<_>>().join("\n")
    }
}

impl Report {
    pub fn rows(&self) -> Vec<Row> {
        let mut rows = Rows::default();
        let steps = self.origin.as_ref().map_or(&[][..], |trail| &trail.steps);
        rows.add(Tone::Headline, format!("{}: {}", self.kind, self.summary));
        self.location.iter().for_each(|site| rows.code(site));
        let is_proven = self.suspects.first().is_some_and(|first| first.basis == Basis::Proven);
        let is_at_origin = |first: &Suspect| steps.last().is_some_and(|origin| origin.site == first.site);
        let is_trails = self.experiment.is_none() && self.suspects.first().is_none_or(is_at_origin);
        let cause_of_trail = self.cause.as_ref().filter(|_| is_trails && !steps.is_empty());
        if let Some(cause) = self.cause.as_ref().filter(|_| cause_of_trail.is_none()) {
            rows.add(Tone::Cause, format!("Cause: {cause}"));
            self.suspects.iter().take(1).for_each(|first| rows.code(&first.site));
        }
        // The stack alone makes suspects of its frames, which is no news.
        let is_news = self.cause.is_none()
            && (self.origin.is_some() || !self.related.is_empty() || self.frequency.is_some());
        let suspects = &self.suspects[..if is_news { self.suspects.len().min(SHOWN_SUSPECTS) } else { 0 }];
        let is_by_experiment = self.difference.is_some() || self.check.is_some() || self.experiment.is_some();
        if is_by_experiment {
            rows.suspects(self, suspects);
        }
        // Where an experiment or a commit has the cause, the way of the value is no news.
        let is_settled = self.cause.is_some() && (self.experiment.is_some() || self.commit.is_some());
        for (index, hop) in steps.iter().rev().enumerate().filter(|_| !is_settled) {
            match (index, cause_of_trail) {
                (0, Some(cause)) => rows.add(Tone::Cause, format!("Cause: {cause}")),
                (0, None) => rows.add(Tone::Plain, format!("First {} {}.", hop.site, hop.action)),
                _ => rows.add(Tone::Plain, format!("Then {} {}.", hop.site, hop.action)),
            }
            rows.details(hop);
            if index == 0 {
                rows.callers(hop);
                rows.0
                    .extend((is_proven && is_trails).then(|| Row { tone: Tone::Plain, text: PROOF.into() }));
            }
        }
        if let Some(trail) = self.origin.as_ref().filter(|trail| !trail.end.is_empty() && !is_settled) {
            rows.add(Tone::Plain, format!("Origin: {}", trail.end));
        }
        if !is_by_experiment {
            rows.suspects(self, suspects);
        }
        for related in self.related.iter().filter(|_| !is_settled) {
            let is_step = steps.iter().any(|hop| hop.role == related.role && hop.site == related.site);
            if !is_step && !suspects.iter().any(|it| it.site == related.site && it.why == related.note) {
                let note =
                    if related.note.is_empty() { String::new() } else { format!(" ({})", related.note) };
                rows.add(Tone::Cause, format!("{}: {}{note}", related.role, related.site));
                rows.code(&related.site);
            }
        }
        self.facts.iter().for_each(|fact| rows.add(Tone::Plain, fact));
        if !self.stack.is_empty() {
            rows.add(Tone::Dim, format!("Stack: {}", self.stack.join(" < ")));
        }
        if !self.output.is_empty() {
            rows.add(Tone::Dim, "Last output:");
            self.output.iter().for_each(|line| rows.add(Tone::Dim, format!("    {line}")));
        }
        self.advice.iter().for_each(|advice| rows.add(Tone::Plain, format!("Next: {advice}")));
        if self.runs.contained > 0 || self.runs.real > 1 {
            let real = if self.runs.real > 0 { format!("{} real, ", self.runs.real) } else { String::new() };
            rows.add(Tone::Dim, format!("Runs: {real}{} contained.", self.runs.contained));
        }
        rows.0
    }

    /// For a pane, beside which the trail has a place of its own. A report with no search behind it is short as it is.
    pub fn brief_rows(&self) -> Vec<Row> {
        if self.runs.contained == 0 && self.origin.is_none() {
            return self.rows();
        }
        let mut rows = Rows::default();
        rows.add(Tone::Headline, format!("{}: {}", self.kind, self.summary));
        match &self.cause {
            Some(cause) => rows.add(Tone::Cause, format!("Cause: {cause}")),
            None => rows.suspects(self, &self.suspects[..self.suspects.len().min(BRIEF_SUSPECTS)]),
        }
        self.advice.iter().for_each(|advice| rows.add(Tone::Plain, format!("Next: {advice}")));
        rows.add(Tone::Dim, "Enter here, or the Trail pane, has more.");
        rows.0
    }

    pub fn text(&self) -> String {
        Rows(self.rows()).text()
    }

    /// For a small model, which reads slowly and is easily distracted: without the middle of the trail, the outer
    /// frames, and what only the person can act on.
    pub fn digest(&self) -> String {
        let mut brief = Self { advice: Vec::new(), runs: Default::default(), ..self.clone() };
        brief.stack.truncate(DIGEST_FRAMES);
        if let Some(Trail { steps, .. }) = &mut brief.origin {
            let middle = DIGEST_STEPS..steps.len().saturating_sub(DIGEST_STEPS);
            if !middle.is_empty() {
                steps.drain(middle);
            }
            steps.iter_mut().for_each(|hop| hop.stack.clear());
        }
        // A small model reads the proof as advice to delete the line.
        Rows(brief.rows().into_iter().filter(|row| row.text != PROOF).collect()).text()
    }
}

impl Trail {
    pub fn text(&self) -> String {
        let mut rows = Rows::default();
        rows.add(Tone::Headline, format!("`{}` is {}.", self.expr, self.value));
        for (index, hop) in self.steps.iter().enumerate() {
            let before = if index == 0 { "" } else { "Before that, " };
            rows.add(Tone::Cause, format!("{before}{} {}.", hop.site, hop.action));
            rows.details(hop);
            rows.callers(hop);
        }
        if !self.end.is_empty() {
            rows.add(Tone::Plain, &self.end);
        }
        rows.text()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_digest_keeps_both_ends_of_a_trail() {
        for (count, kept) in [(1, "1"), (4, "4321"), (7, "7621")] {
            let steps = (1..=count).map(|number| Hop { action: format!("wrote {number}"), ..Hop::default() });
            let origin = Some(Trail { steps: steps.collect(), ..Trail::default() });
            let digest = Report { origin, advice: vec!["Wait 9 s.".into()], ..Report::default() }.digest();
            assert_eq!(digest.replace(|it: char| !it.is_ascii_digit(), ""), kept);
        }
    }
}
