//! Tells whether two runs are at the same moment.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::moment::Route;
use super::pins::PINS;
use crate::bus::Scope;
use crate::gdb::Debugger;
use crate::gdb::python::{self, Module};

/// How many calls have their values compared.
const DEPTH: u32 = 8;
const MAX_SEEN: usize = 4000;

pub(super) static LIKENESS: Module = python::module!("likeness", [PINS]);

python::functions! {
    in LIKENESS;
    fn likeness(depth: u32) -> Option<Likeness>;
    pub(super) fn take_sights() -> Vec<Option<Likeness>>;
    pub(super) fn seek(wanted: &Likeness) -> ();
}

/// The calls of the program's own code, innermost first, and the numbers and pointers that they have names for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Likeness {
    calls: Vec<u64>,
    values: BTreeMap<String, u64>,
    /// Each run has another.
    pid: u64,
}

/// How a run is unlike the one before it.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("Another run does not come to the same moment: {0}. Time, chance or threads may steer this program.")]
pub struct Unlike(pub String);

impl Likeness {
    /// Of the selected thread. `None` where nothing is known of the code.
    pub async fn of(gdb: &Debugger, scope: &Scope) -> Result<Option<Self>> {
        Ok(gdb.python(likeness(DEPTH), scope).await?)
    }

    pub fn moved(&self, by: impl Fn(u64) -> u64) -> Self {
        let values = self.values.iter().map(|(name, &value)| (name.clone(), by(value))).collect();
        Self { calls: self.calls.iter().map(|&call| by(call)).collect(), values, pid: self.pid }
    }

    /// Only the names that both have are compared.
    pub fn check(&self, later: &Self) -> Result<(), Unlike> {
        if self.calls != later.calls {
            return Err(Unlike("it comes there through other calls".into()));
        }
        let shown = |value: u64| match value as i64 {
            small @ -0xffff_ffff..=0xffff_ffff => small.to_string(),
            _ => format!("{value:#x}"),
        };
        let differing = self.values.iter().find_map(|(name, was)| {
            let is =
                later.values.get(name).filter(|is| *is != was && (*was, **is) != (self.pid, later.pid))?;
            Some(Unlike(format!("{name} is {} there, and was {}", shown(*is), shown(*was))))
        });
        differing.map_or(Ok(()), Err)
    }
}

/// What each moment has looked like.
#[derive(Default)]
pub(super) struct Seen(Vec<(Route, Likeness)>);

impl Seen {
    /// Holds it against what is known of that moment, and keeps the fuller of the two.
    pub fn note(&mut self, route: &Route, likeness: Likeness) -> Result<(), Unlike> {
        match self.0.iter_mut().rfind(|(known, _)| known == route) {
            Some((_, known)) => {
                known.check(&likeness)?;
                if likeness.values.len() > known.values.len() {
                    *known = likeness;
                }
            }
            None => self.0.push((route.clone(), likeness)),
        }
        self.0.drain(..self.0.len().saturating_sub(MAX_SEEN));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_moment_must_keep_its_calls_and_its_values_but_for_the_process_id() {
        let likeness = |call, values: &[(&str, u64)]| Likeness {
            calls: vec![call],
            pid: 7,
            values: values.iter().map(|&(name, value)| (name.into(), value)).collect(),
        };
        let (mut seen, route) = (Seen::default(), Route::default());
        assert_eq!(seen.note(&route, likeness(1, &[("a", 1)])), Ok(()));
        assert_eq!(seen.note(&route, likeness(1, &[("a", 1), ("b", u64::MAX), ("id", 7)])), Ok(()));
        assert_eq!(seen.note(&route, Likeness { pid: 9, ..likeness(1, &[("id", 9)]) }), Ok(()));
        assert_eq!(
            seen.note(&route, likeness(1, &[("b", 7)])),
            Err(Unlike("b is 7 there, and was -1".into()))
        );
        assert!(seen.note(&route, likeness(2, &[])).is_err());
    }
}
