//! What the user knows about a failure, or wants of the search.

use anyhow::{Context, Result, ensure};

use crate::protocol::invocation::Invocation;

#[derive(Default)]
pub struct Hints {
    /// The name of the failing test to explain, or a question that holds it.
    pub test: String,
    /// Other arguments with which the program works, each as shell words.
    pub passing: Vec<String>,
    /// The content of the file with a right run's output.
    pub expected: Option<Vec<u8>>,
    /// A commit at which it worked.
    pub good: Option<String>,
    /// How often to run it at most, until it fails.
    pub repeat: u32,
    /// Use no other.
    pub method: Option<Method>,
    /// Change only this function.
    pub function: Option<String>,
    /// Make only the change that gives this code, in hex, at this address.
    pub change: Option<(u64, String)>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    Contrast,
    Shrink,
    Intervene,
    Bisect,
    Repeat,
}

impl Hints {
    /// `failing`, with each of the other sets of arguments. One may end in `< FILE`.
    pub fn passing_runs(&self, failing: &Invocation) -> Result<Vec<Invocation>> {
        let run = |line: &String| {
            let mut args =
                shell_words::split(line).with_context(|| format!("--passing {line:?} has an open quote"))?;
            let mut stdin = failing.stdin.clone();
            if let Some(at) = args.iter().position(|arg| {
                arg.starts_with('<') && line.contains(&format!(" {arg}")) || line.starts_with('<')
            }) {
                let file = args.split_off(at).concat().split_off(1);
                ensure!(!file.is_empty(), "--passing {line:?} names no file after `<`.");
                let folder = failing.cwd.as_deref().filter(|_| !file.starts_with('/'));
                stdin = Some(folder.map_or(file.clone(), |folder| format!("{folder}/{file}")));
            }
            Ok(Invocation { args, stdin, ..failing.clone() })
        };
        self.passing.iter().map(run).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn passing_arguments_are_read_as_a_shell_would() {
        let failing = Invocation { cwd: Some("/w".into()), ..Invocation::new("app", Vec::new()) };
        let read = |line: &str| {
            Hints { passing: vec![line.into()], ..Hints::default() }
                .passing_runs(&failing)
                .map(|it| it[0].to_string())
        };
        assert_eq!(read("-e '<b> c' < in.txt").unwrap(), "app -e '<b> c' < /w/in.txt (in /w)");
        assert_eq!(read("</in").unwrap(), "app < /in (in /w)");
        assert!(read("'open").is_err() && read("a <").is_err());
    }
}
