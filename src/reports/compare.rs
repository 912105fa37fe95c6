//! How two runs differ.

use std::collections::{BTreeMap, HashMap};
use std::fmt;

use anyhow::Result;
use serde::Serialize;

use super::compare_memory::{self, Memory};
use super::describe::label;
use super::difference::{Difference, Side};
use super::facts::{self, Fact, Reading};
use crate::journal::Recording;
use crate::lab::firmware::schema::Schema;
use crate::protocol::event::Seq;
use crate::text::plural;

/// A function's share of a profile must move by this much, and by this many standard errors.
const LEAST_SHIFT: f64 = 0.10;
const STANDARD_ERRORS: f64 = 4.0;
const MAX_SHOWN: usize = 100;

#[derive(Serialize)]
pub struct Comparison {
    pub equal: bool,
    pub a: Run,
    pub b: Run,
    pub differences: Vec<Difference>,
}

#[derive(Serialize)]
pub struct Run {
    pub name: String,
    /// How many were compared.
    pub facts: usize,
    pub damage: Vec<String>,
    pub simulator: Option<String>,
    /// Its time ran out while hits were still coming, so only as many as it has were compared.
    pub is_cut: bool,
}

/// With `symbols`, only the facts about one of them, or about a part of one. `schemas` decode snapshots anew.
pub fn compare(a: &Recording, b: &Recording, symbols: &[String], schemas: &[Schema]) -> Result<Comparison> {
    let is_wanted = |about: &str| {
        let is_about = |symbol: &String| {
            about == symbol || about.split(|c: char| !c.is_alphanumeric() && c != '_').any(|it| it == symbol)
        };
        symbols.is_empty() || symbols.iter().any(is_about)
    };
    let read = |recording: &Recording| -> Result<(Run, Vec<Fact>, Memory)> {
        let (mut facts, memory, damage) = facts::of(recording)?;
        facts.retain(|fact| is_wanted(&fact.symbol));
        let (name, count) = (recording.header().name, facts.len() + memory.snapshot_count());
        Ok((
            Run { name, facts: count, damage, simulator: memory.simulator.clone(), is_cut: memory.is_cut },
            facts,
            memory,
        ))
    };
    let ((run_a, mut facts_a, memory_a), (run_b, mut facts_b, memory_b)) = (read(a)?, read(b)?);
    if run_a.is_cut {
        keep_as_many_hits(&mut facts_b, &facts_a);
    }
    if run_b.is_cut {
        keep_as_many_hits(&mut facts_a, &facts_b);
    }
    let memories = [(a, &memory_a), (b, &memory_b)];
    let mut differences = differences([&facts_a, &facts_b]);
    let of_memory =
        compare_memory::fields(memories, schemas).into_iter().chain(compare_memory::symbols(memories));
    differences.extend(of_memory.filter(|it| is_wanted(&it.symbol)));
    Ok(Comparison { equal: differences.is_empty(), a: run_a, b: run_b, differences })
}

/// A run whose time ran out has fewer hits only because it was slower. A hook that it never hit still counts.
fn keep_as_many_hits(facts: &mut Vec<Fact>, cut: &[Fact]) {
    let mut allowed = HashMap::<(&str, String), usize>::new();
    for fact in cut.iter().filter(|fact| fact.is_hit()) {
        *allowed.entry((fact.kind, fact.symbol.clone())).or_default() += 1;
    }
    facts.retain(|fact| match allowed.get_mut(&(fact.kind, fact.symbol.clone())) {
        Some(left) => std::mem::replace(left, left.saturating_sub(1)) > 0,
        None => true,
    });
}

fn differences(runs: [&[Fact]; 2]) -> Vec<Difference> {
    let last_sample =
        runs.map(|facts| facts.iter().rfind(|fact| matches!(fact.reading, Reading::Share { .. })));
    let mut groups = BTreeMap::<(&str, &str), [Vec<&Fact>; 2]>::new();
    for (side, facts) in runs.into_iter().enumerate() {
        for fact in facts {
            let is_old_sample = matches!(fact.reading, Reading::Share { .. })
                && last_sample[side].is_some_and(|last| last.seq != fact.seq);
            if !is_old_sample {
                groups.entry((fact.kind, &fact.symbol)).or_default()[side].push(fact);
            }
        }
    }
    // A call more or less is one difference, and its return is not a second.
    let call_counts: Vec<_> = groups
        .iter()
        .filter(|((kind, _), [a, b])| *kind == "call" && a.len() != b.len())
        .map(|((_, symbol), _)| *symbol)
        .collect();
    for symbol in call_counts {
        if let Some([a, b]) = groups.get_mut(&("return", symbol)) {
            a.truncate(b.len());
            b.truncate(a.len());
        }
    }
    let differ = |((kind, symbol), group): (&(&'static str, &str), &[Vec<&Fact>; 2])| {
        let [a, b] = match group.iter().flatten().next()?.reading {
            Reading::Happened(_) => first_unlike(group)?,
            Reading::Total(_) => unlike_totals(group)?,
            Reading::Share { .. } => unlike_shares(group, last_sample)?,
        };
        Some(Difference { kind, symbol: label(symbol), a, b })
    };
    let mut found: Vec<_> = groups.iter().filter_map(differ).collect();
    found.sort_by_key(|it| it.a.as_ref().or(it.b.as_ref()).map(|side| side.seq));
    found.extend(unlike_order(runs, &groups, |fact| !fact.is_hit()));
    found.extend(unlike_order(runs, &groups, |fact| fact.is_hit() && fact.kind != "return"));
    found
}

type Sides = Option<[Option<Side>; 2]>;

fn text(fact: &Fact) -> &str {
    match &fact.reading {
        Reading::Happened(text) | Reading::Total(text) => text,
        Reading::Share { .. } => "",
    }
}

fn first_unlike(group: &[Vec<&Fact>; 2]) -> Sides {
    let [a, b] = group;
    let most = a.len().max(b.len());
    let at = (0..most).find(|&at| a.get(at).map(|it| &it.reading) != b.get(at).map(|it| &it.reading))?;
    // Two long values are shown from where they part.
    let alike = a
        .get(at)
        .zip(b.get(at))
        .map_or(0, |(a, b)| text(a).bytes().zip(text(b).bytes()).take_while(|(a, b)| a == b).count());
    Some(group.each_ref().map(|facts| {
        let (fact, times) = (facts.get(at).or(facts.last())?, facts.len());
        let start = if alike > 80 { text(fact).floor_char_boundary(alike - 40) } else { 0 };
        let shown = format!("{}{}", if start > 0 { "…" } else { "" }, label(&text(fact)[start..]));
        let text = match (at < times, most) {
            (true, 1) => shown,
            (true, _) => format!("{shown} (time {} of {times})", at + 1),
            (false, _) => format!("only {}", plural(times as u64, "time")),
        };
        Some(Side { text, seq: fact.seq })
    }))
}

fn unlike_totals(group: &[Vec<&Fact>; 2]) -> Sides {
    let last = group.each_ref().map(|facts| facts.last());
    (last[0].map(|it| &it.reading) != last[1].map(|it| &it.reading))
        .then(|| last.map(|fact| fact.map(|fact| Side { text: label(text(fact)), seq: fact.seq })))
}

/// A function that a profile lacks has a share of nothing in it.
fn unlike_shares(group: &[Vec<&Fact>; 2], last_sample: [Option<&Fact>; 2]) -> Sides {
    let shares = [0, 1].map(|side| match (group[side].last().map(|it| &it.reading), last_sample[side]?) {
        (Some(&Reading::Share { part, samples }), last) => Some((part, samples, last.seq)),
        (_, &Fact { reading: Reading::Share { samples, .. }, seq, .. }) => Some((0.0, samples, seq)),
        _ => None,
    });
    let [a, b] = shares.map(|share| share.map_or(0.0, |(part, ..)| part));
    let mean = (a + b) / 2.0;
    let variance: f64 =
        shares.iter().flatten().map(|&(_, samples, _)| mean * (1.0 - mean) / samples as f64).sum();
    let is_one_sided = shares.contains(&None);
    let least = if is_one_sided { 0.01 } else { LEAST_SHIFT.max(STANDARD_ERRORS * variance.sqrt()) };
    let side = |(part, samples, seq): (f64, u64, Seq)| Side {
        text: format!("{:.0}% of {}", 100.0 * part, plural(samples, "sample")),
        seq,
    };
    ((a - b).abs() >= least).then(|| shares.map(|share| share.map(side)))
}

/// The first place where what both runs have comes in another order.
fn unlike_order(
    runs: [&[Fact]; 2],
    groups: &BTreeMap<(&str, &str), [Vec<&Fact>; 2]>,
    among: fn(&Fact) -> bool,
) -> Option<Difference> {
    let [a, b] = runs.map(|facts| {
        let mut taken = HashMap::<(&str, &str), usize>::new();
        facts.iter().filter(move |fact| {
            let key = (fact.kind, fact.symbol.as_str());
            let times = taken.entry(key).or_default();
            *times += 1;
            among(fact)
                && matches!(fact.reading, Reading::Happened(_))
                && groups.get(&key).is_some_and(|[a, b]| *times <= a.len().min(b.len()))
        })
    });
    let (a, b) = a.zip(b).find(|(a, b)| (a.kind, &a.symbol) != (b.kind, &b.symbol))?;
    let side = |first: &Fact, then: &Fact| {
        Some(Side { text: label(&format!("{} comes before {}", first.symbol, then.symbol)), seq: first.seq })
    };
    Some(Difference { kind: "order", symbol: label(&a.symbol), a: side(a, b), b: side(b, a) })
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (letter, run) in [('A', &self.a), ('B', &self.b)] {
            writeln!(f, "{letter}: {} ({})", run.name, plural(run.facts as u64, "fact"))?;
            run.damage.iter().try_for_each(|sentence| writeln!(f, "   {sentence}"))?;
            if run.is_cut {
                writeln!(
                    f,
                    "   Its time ran out while hits were coming, so their number is not compared, and its last snapshots may differ by chance."
                )?;
            }
        }
        if let Some(simulator) = self.a.simulator.as_ref().or(self.b.simulator.as_ref()) {
            writeln!(f, "{}", super::simulator_note(simulator))?;
        }
        for Difference { kind, symbol, a, b } in self.differences.iter().take(MAX_SHOWN) {
            writeln!(f, "\n{kind}: {symbol}")?;
            for (letter, side) in [('A', a), ('B', b)] {
                match side {
                    Some(Side { text, seq }) => writeln!(f, "  {letter}  {text}  #{seq}")?,
                    None => writeln!(f, "  {letter}  none")?,
                }
            }
        }
        match self.differences.len() {
            0 if self.a.facts == 0 => {
                write!(f, "\nEqual, but neither has a stop, value, finding or profile.")
            }
            0 => write!(f, "\nEqual."),
            all @ 1..=MAX_SHOWN => write!(f, "\n{}.", plural(all as u64, "difference")),
            all => {
                write!(f, "\n{all} differences, of which the first {MAX_SHOWN} are shown. The JSON has all.")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stops(symbols: &[&str]) -> Vec<Fact> {
        let stop = |(seq, symbol): (Seq, &&str)| Fact {
            kind: "stop",
            symbol: symbol.to_string(),
            reading: Reading::Happened("hit".into()),
            seq,
        };
        (1..).zip(symbols).map(stop).collect()
    }

    fn profile(samples: u64, parts: &[(&str, f64)]) -> Vec<Fact> {
        let share = |&(symbol, part): &(&str, f64)| Fact {
            kind: "profile",
            symbol: symbol.into(),
            reading: Reading::Share { part, samples },
            seq: 1,
        };
        parts.iter().map(share).collect()
    }

    fn told(a: &[Fact], b: &[Fact]) -> Vec<String> {
        differences([a, b]).iter().map(|it| format!("{} {}", it.kind, it.symbol)).collect()
    }

    #[test]
    fn a_missing_stop_is_no_change_of_order() {
        assert_eq!(told(&stops(&["f", "g", "h"]), &stops(&["f", "h"])), ["stop g"]);
        assert_eq!(told(&stops(&["f", "g", "f"]), &stops(&["f", "g"])), ["stop f"]);
        assert_eq!(told(&stops(&["f", "g", "h"]), &stops(&["f", "h", "g"])), ["order g"]);
    }

    fn hits(rows: &[(&'static str, &str)]) -> Vec<Fact> {
        let of_kind = |(fact, (kind, _)): (Fact, &(&'static str, &str))| Fact { kind, ..fact };
        stops(&Vec::from_iter(rows.iter().map(|row| row.1))).into_iter().zip(rows).map(of_kind).collect()
    }

    #[test]
    fn hits_are_ordered_among_themselves_and_a_cut_run_is_only_shorter() {
        let (call, back, stop) = (("call", "f"), ("return", "f"), ("stop", "g"));
        assert_eq!(told(&hits(&[call, stop]), &hits(&[stop, call])), [""; 0]);
        let (short, mut long) = (hits(&[call, back]), hits(&[call, back, call, back, ("call", "h")]));
        assert_eq!(told(&short, &long), ["call f", "call h"]);
        keep_as_many_hits(&mut long, &short);
        assert_eq!(told(&short, &long), ["call h"]);
    }

    #[test]
    fn a_share_differs_only_past_what_chance_explains() {
        let (even, skewed) = ([("f", 0.5), ("g", 0.5)], [("f", 0.7), ("g", 0.28), ("h", 0.02)]);
        assert_eq!(told(&profile(40, &even), &profile(40, &skewed)), [""; 0]);
        assert_eq!(told(&profile(4000, &even), &profile(4000, &skewed)), ["profile f", "profile g"]);
        assert_eq!(told(&profile(40, &even), &[]), ["profile f", "profile g"]);
    }
}
