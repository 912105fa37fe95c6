//! The way back from masked arguments and variables to the real ones, so that a run can be repeated.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::MASK;

#[derive(Default, Serialize, Deserialize)]
pub struct Originals(Vec<Original>);

/// A whole string is restored or nothing is, so a secret cannot be moved into another command or URL.
#[derive(PartialEq, Serialize, Deserialize)]
struct Original {
    name: String,
    masked: String,
    real: String,
    /// How many strings before it in its description had the same name and mask.
    repeat: usize,
}

/// Visits each string with what it is the value of: its key, or in a list the flag before it.
pub fn each_string(json: &mut Value, name: &str, visit: &mut impl FnMut(&str, &mut String)) {
    match json {
        Value::String(text) => visit(name, text),
        Value::Array(items) => {
            let mut flag = String::new();
            for item in items {
                let next = item.as_str().filter(|word| word.starts_with('-') && !word.contains('='));
                let next = next.unwrap_or_default().to_owned();
                each_string(item, &std::mem::replace(&mut flag, next), visit);
            }
        }
        Value::Object(fields) => {
            let named = fields.get("value").and(fields.get("name")).and_then(Value::as_str).map(String::from);
            for (key, field) in fields {
                each_string(field, named.as_ref().filter(|_| key == "value").unwrap_or(key), visit);
            }
        }
        _ => {}
    }
}

impl Originals {
    /// Takes in the strings of one description, each as its name, its masked form and its real one. True if any is new.
    pub fn add(&mut self, strings: &[[String; 3]]) -> bool {
        let known = self.0.len();
        for (index, string) in strings.iter().enumerate() {
            let repeat = strings[..index].iter().filter(|other| other[..2] == string[..2]).count();
            let [name, masked, real] = string.clone();
            let original = Original { name, masked, real, repeat };
            if !self.0.contains(&original) {
                self.0.push(original);
            }
        }
        self.0.len() > known
    }

    /// Each as its name and its real form.
    pub fn real(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|it| (&*it.name, &*it.real))
    }

    /// Puts the real strings back. `variable` is asked for a named one that is not known, or not known for sure. The
    /// error has the first string that stays masked.
    pub fn restore(&self, json: &mut Value, variable: impl Fn(&str) -> Option<String>) -> Result<(), String> {
        let (mut seen, mut missing) = (Vec::new(), None);
        each_string(json, "", &mut |name, text| {
            if !text.contains(MASK) {
                return;
            }
            let string = (name.to_owned(), text.clone());
            let repeat = seen.iter().filter(|other| **other == string).count();
            seen.push(string);
            let mut same =
                self.0.iter().filter(|it| (&*it.name, &it.masked, it.repeat) == (name, text, repeat));
            let only = same.next().filter(|_| same.next().is_none());
            match only.map(|it| it.real.clone()).or_else(|| variable(name).filter(|real| fits(real, text))) {
                Some(real) => *text = real,
                None => _ = missing.get_or_insert_with(|| format!("{name} {text}").trim_start().to_owned()),
            }
        });
        missing.map_or(Ok(()), Err)
    }
}

/// Whether `real` agrees with all that can be read of `masked`.
fn fits(real: &str, masked: &str) -> bool {
    let mut parts = masked.split(MASK);
    real.starts_with(parts.next().unwrap_or_default()) && real.ends_with(parts.last().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_was_masked_comes_back_and_only_if_it_is_certain() {
        let mut originals = Originals::default();
        let pass = |real: &str| ["--pass", MASK, real].map(String::from);
        assert!(originals.add(&[pass("a"), pass("b")]) && !originals.add(&[pass("a")]));
        let mut run = json!({"args": ["--pass", MASK, "-v", "--pass", MASK], "env": {"TOKEN": MASK}});
        assert_eq!(originals.restore(&mut run, |name| (name == "TOKEN").then(|| "t".into())), Ok(()));
        assert_eq!(run, json!({"args": ["--pass", "a", "-v", "--pass", "b"], "env": {"TOKEN": "t"}}));
        assert_eq!(originals.restore(&mut json!(["--echo", MASK]), |_| None), Err("--echo [secret]".into()));
        originals.add(&[pass("c")]);
        assert!(originals.restore(&mut json!(["--pass", MASK]), |_| None).is_err());
    }
}
