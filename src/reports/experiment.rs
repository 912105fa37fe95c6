//! What an experiment comes to: its hooks and hits, what was missing, and how memory changed.

use std::collections::HashMap;

use serde::Serialize;

use super::document::Block;
use crate::protocol::event::Seq;
use crate::protocol::lab::{Hit, Injection, LabEvent, Missing, Occasion, Ran, Snapshot, in_session};
use crate::text::plural;

/// Of each list.
const MAX_LISTED: usize = 60;
const MAX_CHANGES_LISTED: usize = 40;

pub fn simulator_note(simulator: &str) -> String {
    format!(
        "This ran in a simulator ({simulator}). It shows order and values, and makes no claim about timing."
    )
}

#[derive(Default, Serialize)]
pub struct Experiment {
    pub hooks: Vec<HookCount>,
    pub missing: Vec<Cited<Missing>>,
    /// Returns included.
    pub hits: u64,
    pub first_hits: Vec<Cited<Hit>>,
    pub snapshots: Vec<Cited<Snapshot>>,
    pub injections: Vec<Cited<Injection>>,
    pub last_run: Option<Cited<Ran>>,
    pub restarts: Vec<Cited<Restart>>,
    /// Into `hooks`, by session and name.
    #[serde(skip)]
    places: HashMap<(String, String), usize>,
}

#[derive(Serialize)]
pub struct Cited<T> {
    pub seq: Seq,
    #[serde(flatten)]
    pub it: T,
}

#[derive(Serialize)]
pub struct HookCount {
    pub session: String,
    pub name: String,
    pub address: u64,
    /// Without the returns.
    pub count: u64,
}

#[derive(Serialize)]
pub struct Restart {
    pub why: String,
}

impl Experiment {
    pub(super) fn read(&mut self, seq: Seq, event: LabEvent) {
        match event {
            LabEvent::Opened { .. } => {}
            LabEvent::Hooked(hook) => {
                let next = self.hooks.len();
                if *self.places.entry((hook.session.clone(), hook.name.clone())).or_insert(next) == next {
                    self.hooks.push(HookCount {
                        session: hook.session,
                        name: hook.name,
                        address: hook.address,
                        count: 0,
                    });
                }
            }
            LabEvent::Missing(it) if self.missing.iter().any(|known| known.it == it) => {}
            LabEvent::Missing(it) => self.missing.push(Cited { seq, it }),
            LabEvent::Hit(it) => {
                self.hits += 1;
                if let Some(&at) = self.places.get(&(it.session.clone(), it.name.clone())) {
                    self.hooks[at].count += u64::from(it.is_counted());
                }
                if self.first_hits.len() < MAX_LISTED {
                    self.first_hits.push(Cited { seq, it: *it });
                }
            }
            LabEvent::Ran(it) => self.last_run = Some(Cited { seq, it }),
            LabEvent::Snapshot(it) if it.occasion == Occasion::BeforeWrite => {}
            LabEvent::Snapshot(it) => self.snapshots.push(Cited { seq, it }),
            LabEvent::Injected(it) => self.injections.push(Cited { seq, it }),
            LabEvent::Restarted { session, why } => {
                self.restarts.push(Cited { seq, it: Restart { why: in_session(&session, &why) } })
            }
        }
    }

    /// Each with its title. One that has nothing to tell is empty.
    pub(super) fn sections(&self) -> Vec<(&'static str, Vec<Block>)> {
        let missing = |it: &Missing| {
            let nearest =
                it.nearest.as_ref().map(|name| format!(" The nearest is {name}.")).unwrap_or_default();
            format!(
                "{} is not in the image (wanted for a {}).{nearest}",
                in_session(&it.session, &it.name),
                it.wanted_for
            )
        };
        let ended = |it: &Ran| {
            let caveat = " Hits were still coming, so their number depends on this machine's speed.";
            format!("{}{}", it.summary, if it.is_cut { caveat } else { "" })
        };
        let injections =
            self.injections.iter().map(|cited| Block::Code(format!("#{} {}", cited.seq, cited.it)));
        vec![
            ("Missing symbols", list(&self.missing, missing)),
            ("Hooks", code(self.counts())),
            ("Hits in order", code(self.trace())),
            ("Snapshots and writes", code(self.changes())),
            ("Injected services", injections.collect()),
            ("Restarts", list(&self.restarts, |it| it.why.clone())),
            ("End of the last run", list(self.last_run.as_slice(), ended)),
        ]
    }

    /// The events that its lists point to.
    pub(super) fn cited(&self) -> impl Iterator<Item = Seq> {
        self.restarts.iter().map(|it| it.seq).chain(self.last_run.as_ref().map(|it| it.seq))
    }

    fn counts(&self) -> Vec<String> {
        let line = |hook: &HookCount| {
            let count = if hook.count == 0 { "never".into() } else { hook.count.to_string() };
            format!("{count:>7}  {:#010x}  {}", hook.address, in_session(&hook.session, &hook.name))
        };
        with_rest(self.hooks.iter().take(MAX_LISTED).map(line).collect(), self.hooks.len() as u64, "hook")
    }

    fn trace(&self) -> Vec<String> {
        let line = |Cited { seq, it }: &Cited<Hit>| {
            format!("#{seq:<4} {}{it}", "  ".repeat(it.depth.min(20) as usize))
        };
        with_rest(self.first_hits.iter().map(line).collect(), self.hits, "hit")
    }

    fn changes(&self) -> Vec<String> {
        let lines = |Cited { seq, it }: &Cited<Snapshot>| {
            let changes = it.telling_changes(MAX_CHANGES_LISTED).iter().map(ToString::to_string).collect();
            let changes: String = with_rest(changes, it.changed, "change")
                .iter()
                .map(|line| format!("\n        {line}"))
                .collect();
            format!("#{seq:<4} {}{changes}", it.headline())
        };
        with_rest(
            self.snapshots.iter().take(MAX_LISTED).map(lines).collect(),
            self.snapshots.len() as u64,
            "snapshot",
        )
    }
}

fn with_rest(mut lines: Vec<String>, total: u64, noun: &str) -> Vec<String> {
    let rest = total.saturating_sub(lines.len() as u64);
    lines.extend((rest > 0).then(|| format!("… and {}", plural(rest, &format!("further {noun}")))));
    lines
}

fn code(lines: Vec<String>) -> Vec<Block> {
    Vec::from_iter((!lines.is_empty()).then(|| Block::Code(lines.join("\n"))))
}

fn list<T>(items: &[Cited<T>], text: impl Fn(&T) -> String) -> Vec<Block> {
    let items: Vec<_> = items.iter().map(|cited| (Some(cited.seq), text(&cited.it))).collect();
    Vec::from_iter((!items.is_empty()).then_some(Block::List(items)))
}
