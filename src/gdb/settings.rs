//! The person's settings of gdb, which a request borrows and puts back.

use std::collections::BTreeMap;
use std::sync::Mutex;

use super::mi::{Calls, Command, Refusal, Request, SetSetting};
use crate::exec::lock;

/// gdb announces no `set radix`, so it has to keep the two radixes itself.
const SAVE_RADIX: &str = r#"-data-evaluate-expression --language c "$_backtrail_in=$_gdb_setting(\"input-radix\"),$_backtrail_out=$_gdb_setting(\"output-radix\")""#;
const DECIMAL: &str = "-gdb-set radix 0xa";
const RESTORE_RADIX: [&str; 2] =
    ["-gdb-set input-radix $_backtrail_in", "-gdb-set output-radix $_backtrail_out"];

const NO_CALLS: &[(&str, &str)] = &[("may-call-functions", "off")];
const BRIEF: &[(&str, &str)] = &[("print elements", "40"), ("print max-depth", "3")];
const STANDARD_STYLE: &[(&str, &str)] = &[("print pretty", "off"), ("disassembly-flavor", "att")];

/// Their values as gdb last announced them.
#[derive(Default)]
pub(super) struct Borrowed(Mutex<BTreeMap<&'static str, String>>);

impl Borrowed {
    pub const NAMES: [&str; 7] = [
        "may-call-functions",
        "print elements",
        "print max-depth",
        "print pretty",
        "language",
        // Only a gdb for x86 has the first of these, and gdb 12 brought the second.
        "disassembly-flavor",
        "suppress-cli-notifications",
    ];
    const REQUIRED: usize = 5;

    /// Takes what gdb showed for each of `NAMES`.
    pub fn learn(&self, shown: [Result<String, Refusal>; 7]) -> Result<(), Refusal> {
        for (index, (name, value)) in Self::NAMES.into_iter().zip(shown).enumerate() {
            if index < Self::REQUIRED || value.is_ok() {
                // An old gdb shows "auto; currently c".
                lock(&self.0).insert(name, value?.split(';').next().unwrap_or_default().into());
            }
        }
        Ok(())
    }

    pub fn note(&self, name: &str, value: &str) {
        if let Some(known) = lock(&self.0).get_mut(name) {
            *known = value.into();
        }
    }

    pub fn get(&self, name: &str) -> Option<String> {
        lock(&self.0).get(name).cloned()
    }

    /// The lines that run `commands` under the settings that each needs, and for each line whether it is one of them.
    pub fn around(&self, commands: &[Command], radix_may_differ: bool) -> (Vec<String>, Vec<bool>) {
        let needs = |it: &Command| {
            (it.options.calls == Some(Calls::Forbidden), it.options.is_brief, it.needs_standard_style())
        };
        let mut lines = Vec::new();
        for run in commands.chunk_by(|a, b| needs(a) == needs(b)) {
            let (forbids_calls, is_brief, is_standard) = needs(&run[0]);
            let mut settings = Vec::new();
            settings.extend(NO_CALLS.iter().filter(|_| forbids_calls));
            settings.extend(BRIEF.iter().filter(|_| is_brief));
            let differs = |(name, value): &&(&str, &str)| self.get(name).is_some_and(|usual| usual != *value);
            settings.extend(STANDARD_STYLE.iter().filter(|_| is_standard).filter(differs));
            let (mut before, mut after) = self.changes(&settings);
            if is_standard && radix_may_differ {
                before.extend([SAVE_RADIX, DECIMAL].map(String::from));
                after.extend(RESTORE_RADIX.map(String::from));
            }
            lines.extend(before.into_iter().map(|line| (line, false)));
            for line in run.iter().map(Command::line) {
                self.note_command(&line);
                lines.push((line, true));
            }
            lines.extend(after.into_iter().map(|line| (line, false)));
        }
        lines.into_iter().unzip()
    }

    /// The lines that make these settings, and those that put the person's back.
    pub fn changes(&self, settings: &[(&'static str, &str)]) -> (Vec<String>, Vec<String>) {
        let set = |name, value: String| SetSetting(name, value).command().line();
        let lines = |&(name, value): &(_, &str)| Some((set(name, value.into()), set(name, self.get(name)?)));
        settings.iter().filter_map(lines).unzip()
    }

    /// gdb does not announce what MI itself has set.
    fn note_command(&self, line: &str) {
        if let Some((name, value)) = line.strip_prefix("-gdb-set ").and_then(|rest| rest.rsplit_once(' ')) {
            self.note(name, value);
        }
    }
}
