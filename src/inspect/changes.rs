//! Tells which values differ from the last stop at which they were shown.

use std::collections::HashMap;
use std::hash::Hash;

const MAX_KEPT: usize = 50_000;

pub(super) struct Changes<K, V> {
    stop: u64,
    before: HashMap<K, V>,
    now: HashMap<K, V>,
}

impl<K, V> Default for Changes<K, V> {
    fn default() -> Self {
        Self { stop: 0, before: HashMap::new(), now: HashMap::new() }
    }
}

impl<K: Hash + Eq + Clone, V: PartialEq + Clone> Changes<K, V> {
    /// A value that is seen for the first time has not changed. One that is set during a stop has.
    pub fn note(&mut self, stop: u64, key: K, value: V) -> bool {
        if self.before.len() > MAX_KEPT {
            *self = Self::default();
        }
        if std::mem::replace(&mut self.stop, stop) != stop {
            self.before.extend(self.now.drain());
        }
        let is_changed = *self.before.entry(key.clone()).or_insert_with(|| value.clone()) != value;
        self.now.insert(key, value);
        is_changed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mark_lasts_for_one_stop_however_often_it_is_fetched() {
        let mut changes = Changes::default();
        let seen = [(1, 5), (2, 6), (2, 6), (3, 6), (3, 7), (4, 7)]
            .map(|(stop, value)| changes.note(stop, "n", value));
        assert_eq!(seen, [false, true, true, false, true, false]);
    }
}
