//! The description of one run of a program.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

/// As the input of a run, it stands for what backtrail itself was given on its standard input.
pub const OWN_INPUT: &str = "/dev/stdin";

/// Every path is on the target. A relative one starts in the folder where the target's commands start, and not in
/// `cwd`. Only a program that is not there is looked for in `cwd` as well.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Invocation {
    pub program: String,
    pub args: Vec<String>,
    /// The working folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cwd: Option<String>,
    /// These are laid over the variables that the program inherits on the target.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    /// The file for standard input. Without one, a program under gdb reads its terminal.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stdin: Option<String>,
}

/// What a program got from where backtrail was started, and not from its `Invocation`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Surroundings {
    /// Where relative paths start. `None` over SSH, where that is the login's folder.
    pub folder: Option<String>,
    /// For each variable, one byte of a hash of its value: enough to notice another value, too little to guess it.
    pub inherited: BTreeMap<String, u8>,
}

impl Invocation {
    pub fn new(program: impl Into<String>, args: Vec<String>) -> Self {
        Self { program: program.into(), args, ..Self::default() }
    }
}

/// A shell passes on only variables with such names, and gdb starts a program through a shell.
pub fn check_variable(name: &str, value: &str) -> Result<(), String> {
    let is_name = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        && name.bytes().next().is_some_and(|first| !first.is_ascii_digit());
    if !is_name {
        return Err(format!(
            "{name:?} is not a variable's name. Use letters, digits and _, and no digit first."
        ));
    }
    if value.contains('\0') {
        return Err(format!("The value of {name} cannot contain a NUL byte."));
    }
    Ok(())
}

/// As a person would type it, with the folder last.
impl fmt::Display for Invocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, value) in &self.env {
            write!(f, "{name}={} ", shell_words::quote(value))?;
        }
        f.write_str(&shell_words::join(std::iter::once(&self.program).chain(&self.args)))?;
        if let Some(file) = &self.stdin {
            write!(f, " < {}", shell_words::quote(file))?;
        }
        if let Some(folder) = &self.cwd {
            write!(f, " (in {})", shell_words::quote(folder))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::subject::Subject;

    #[test]
    fn a_plain_program_is_stored_as_it_always_was() {
        let stored = r#"{"kind":"program","program":"./app","args":["-v"]}"#;
        let subject = Subject::Program(Invocation::new("./app", vec!["-v".into()]));
        assert_eq!(serde_json::from_str::<Subject>(stored).unwrap(), subject);
        assert_eq!(serde_json::to_string(&subject).unwrap(), stored);
    }

    #[test]
    fn the_text_shows_all_that_the_run_is_given() {
        let invocation = Invocation {
            cwd: Some("my data".into()),
            env: [("MODE".into(), "a b".into())].into(),
            stdin: Some("in.txt".into()),
            ..Invocation::new("./app", vec!["-v".into()])
        };
        assert_eq!(invocation.to_string(), "MODE='a b' ./app -v < in.txt (in 'my data')");
    }
}
