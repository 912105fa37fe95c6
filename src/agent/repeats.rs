//! Notices a model that asks again for what it was already told.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::Value;

use crate::protocol::tool::Class;

#[derive(Default)]
pub(super) struct Repeats {
    seen: HashMap<u64, (Class, u32)>,
}

impl Repeats {
    /// How often this call has now given this result. A look is new again once the program has moved on.
    pub fn count(&mut self, name: &str, arguments: &Value, result: &str, class: Class) -> u32 {
        let mut hasher = DefaultHasher::new();
        (name, arguments, result).hash(&mut hasher);
        let key = hasher.finish();
        if class != Class::Read && !self.seen.contains_key(&key) {
            self.forget_looks();
        }
        let (_, count) = self.seen.entry(key).or_insert((class, 0));
        *count += 1;
        *count
    }

    pub fn forget_looks(&mut self) {
        self.seen.retain(|_, (class, _)| *class != Class::Read);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_look_after_a_step_is_no_repeat_and_a_cycle_is() {
        let mut repeats = Repeats::default();
        let mut round = |stop| {
            let step = repeats.count("next", &json!({}), stop, Class::Observe);
            (step, repeats.count("print", &json!({"expr": "n"}), "5", Class::Read))
        };
        assert_eq!([round("line 1"), round("line 2"), round("line 2")], [(1, 1), (1, 1), (2, 2)]);
    }
}
