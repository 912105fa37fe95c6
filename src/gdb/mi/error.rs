//! Why a request has no reply. This is the one place that reads the English of gdb's errors.

use std::fmt;
use std::time::Duration;

use crate::bus::Cancelled;

/// It is no `std::error::Error`, so that `?` unwraps it: an `anyhow::Error` then holds the `Refusal` or the
/// `Cancelled` itself, which callers further up look for.
#[derive(Clone, Debug, PartialEq)]
pub enum Error {
    /// gdb said no, and is ready for the next request.
    Refused(Refusal),
    /// The link dropped after the request was sent.
    LinkLost,
    /// The link stayed down, so the request was not sent.
    LinkDown,
    /// gdb is gone, for this reason.
    Ended(String),
    /// The request ran past its `limit`. `is_abandoned` tells that gdb gave it up and listens again.
    Overdue {
        limit: Duration,
        is_abandoned: bool,
    },
    Cancelled,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub kind: RefusalKind,
    /// gdb's own words.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RefusalKind {
    /// No variable or function has that name here.
    NoSymbol,
    /// A breakpoint names a function that is not loaded.
    NoSuchFunction,
    NoSuchFile,
    /// The program has no debug info at all.
    NoSymbolTable,
    /// A `.dwo` file is missing, or the DWARF is damaged.
    BadDebugInfo,
    /// The program stands in code of which gdb knows no function.
    NoFunctionBounds,
    MemoryUnreadable,
    /// There is no process.
    NotRunning,
    /// The process has to be stopped first.
    Running,
    NoRegisters,
    NoStack,
    NoSuchThread,
    NoSuchProcess,
    NoExecutable,
    NotAnExecutable,
    /// The shell could not start the program.
    StartupFailed,
    /// The system forbids ptrace.
    NotPermitted,
    /// gdb has neither a connection nor leave to start the program itself.
    NotConnected,
    /// Nothing listens at the address of a stub.
    ConnectionRefused,
    /// The registers of the stub are those of another CPU.
    WrongArchitecture,
    /// Nothing is recorded to go back through.
    CannotReverse,
    /// The target has no debug register for a watchpoint. Behind gdbserver that shows only when the program moves.
    NoWatchpoints,
    CallsForbidden,
    /// A function that the expression called got a signal.
    CallCrashed,
    NoPython,
    /// The reply lacks what the request was for.
    Malformed,
    Other,
}

/// How gdb's messages start. These come first, since the rest of a message may quote the caller's text.
const STARTS: &[(RefusalKind, &[&str])] = {
    use RefusalKind::*;
    &[
        (NoSymbolTable, &["No symbol table is loaded"]),
        (NoSymbol, &["No symbol "]),
        (NoSuchFunction, &["Function \""]),
        (
            Other,
            &[
                "There is no member",
                "No struct type",
                "No type named",
                "No line ",
                "Address requested for",
                "Can't take address of",
            ],
        ),
        (NoSuchFile, &["No source file named", "-symbol-list-lines: Unknown source file"]),
        (NoFunctionBounds, &["Cannot find bounds of current function"]),
        (MemoryUnreadable, &["Cannot access memory", "Unable to read memory"]),
        (NotRunning, &["The program is not being run", "You can't do that without a process"]),
        (
            Running,
            &["Selected thread is running", "Cannot execute this command while", "Target is executing"],
        ),
        (NoRegisters, &["No registers", "The program has no registers"]),
        (NoStack, &["No stack", "No frame selected"]),
        (NoSuchThread, &["Invalid thread id", "Unknown thread", "Thread ID ", "No thread selected"]),
        (NoExecutable, &["No executable file"]),
        (StartupFailed, &["During startup program exited with code 12"]),
        (NotConnected, &["Don't know how to run"]),
        (CallsForbidden, &["Cannot call functions in the program"]),
        (NoPython, &["Python scripting is not supported", "Scripting in the \"Python\" language"]),
    ]
};

/// What the messages contain that start with a name of their own.
const PARTS: &[(RefusalKind, &[&str])] = {
    use RefusalKind::*;
    &[
        (NotAnExecutable, &["not in executable format"]),
        (BadDebugInfo, &["Dwarf Error", "DWARF Error", "DWO CU", ".dwo"]),
        (CallCrashed, &["while in a function called from GDB"]),
        (NoSuchProcess, &["No such process"]),
        (NotPermitted, &["not permitted", "ptrace", "Could not trace"]),
        (WrongArchitecture, &["'g' packet", "Truncated register", "Remote register", "architecture"]),
        (ConnectionRefused, &["Connection refused"]),
        (NoWatchpoints, &["Could not insert hardware watchpoint"]),
        (CannotReverse, &["does not support this command"]),
        (MemoryUnreadable, &["Cannot access memory"]),
    ]
};

impl Refusal {
    /// Classifies one of gdb's messages.
    pub fn new(message: impl Into<String>) -> Self {
        let message = message.into();
        let find = |table: &[(RefusalKind, &[&str])], matches: fn(&str, &str) -> bool| {
            table.iter().find(|(_, texts)| texts.iter().any(|text| matches(&message, text))).map(|it| it.0)
        };
        let kind = find(STARTS, |message, text| message.starts_with(text))
            .or_else(|| find(PARTS, |message, text| message.contains(text)));
        Self { kind: kind.unwrap_or(RefusalKind::Other), message }
    }

    /// gdb said `^done`, but its reply has no `what`.
    pub fn lacking(what: &str) -> Self {
        Self { kind: RefusalKind::Malformed, message: format!("gdb's answer has no {what}.") }
    }

    /// The program runs, and backtrail will not ask gdb for this meanwhile.
    pub fn running() -> Self {
        Self { kind: RefusalKind::Running, message: "The program is running. Interrupt it first.".into() }
    }

    /// The kind of refusal behind `error`, if gdb itself said no.
    pub fn kind_of(error: &anyhow::Error) -> Option<RefusalKind> {
        error.downcast_ref::<Self>().map(|refusal| refusal.kind)
    }
}

impl Error {
    /// `None` unless gdb itself said no.
    pub fn refusal(&self) -> Option<RefusalKind> {
        match self {
            Self::Refused(refusal) => Some(refusal.kind),
            _ => None,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused(refusal) => refusal.fmt(f),
            Self::LinkLost => f.write_str(
                "The link to the target dropped, so gdb may or may not have run the command. It was not sent again.",
            ),
            Self::LinkDown => f.write_str(
                "The link to the target is down, so the command was not sent. Try again once it is back.",
            ),
            Self::Ended(reason) => write!(f, "gdb has ended: {reason}"),
            Self::Overdue { limit, is_abandoned: true } => {
                write!(f, "It did not finish in {} s and was abandoned. gdb is usable again.", limit.as_secs_f64())
            }
            Self::Overdue { limit, .. } => {
                write!(f, "gdb has not answered for {} s. See whether its console is busy.", limit.as_secs_f64())
            }
            Self::Cancelled => Cancelled.fmt(f),
        }
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<Cancelled> for Error {
    fn from(_: Cancelled) -> Self {
        Self::Cancelled
    }
}

impl From<Error> for anyhow::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Refused(refusal) => refusal.into(),
            Error::Cancelled => Cancelled.into(),
            other => Self::msg(other),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_gdb_quotes_does_not_change_the_kind() {
        assert_eq!(Refusal::new("No symbol \"ptrace\" in current context.").kind, RefusalKind::NoSymbol);
        assert_eq!(Refusal::new("ptrace: No such process.").kind, RefusalKind::NoSuchProcess);
        assert_eq!(Refusal::new("ptrace: Operation not permitted.").kind, RefusalKind::NotPermitted);
        assert_eq!(Refusal::new("A syntax error in expression, near `)'.").kind, RefusalKind::Other);
    }

    #[test]
    fn the_cause_survives_as_an_anyhow_error() {
        let refused = anyhow::Error::from(Error::Refused(Refusal::new("No stack."))).context("while listing");
        assert_eq!(Refusal::kind_of(&refused), Some(RefusalKind::NoStack));
        assert!(anyhow::Error::from(Error::Cancelled).is::<Cancelled>());
        assert_eq!(anyhow::Error::from(Error::LinkLost).downcast_ref(), Some(&Error::LinkLost));
    }
}
