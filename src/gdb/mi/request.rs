//! A request, the type of its reply, and the circumstances in which gdb is to answer it.

use std::fmt::Write;
use std::time::Duration;

use super::error::Refusal;
use super::record::{Value, quote};

/// One MI command, tied to the type of its reply.
///
/// Numbers in it and in its reply are decimal unless they start with `0x`, values are on one line, and x86 is in
/// AT&T syntax, whatever the person has set. `as_typed` lifts that.
pub trait Request: Sized {
    type Reply;

    fn command(&self) -> Command;

    /// Reads what gdb gave for `command`.
    fn reply(&self, done: Done) -> Result<Self::Reply, Refusal>;

    /// In this frame, and not the selected one. Before gdb 12 this moves the selection.
    fn at(self, frame: impl Into<Option<FrameId>>) -> With<Self> {
        let frame = frame.into();
        let (thread, level) = (frame.map(|it| it.thread), frame.map(|it| it.level));
        With(self, Options { thread, level, ..Options::default() })
    }

    /// In this thread, and not the selected one.
    fn in_thread(self, thread: u32) -> With<Self> {
        With(self, Options { thread: Some(thread), ..Options::default() })
    }

    /// Expressions are read in this language, and not that of the frame.
    fn language(self, language: impl Into<Option<Language>>) -> With<Self> {
        With(self, Options { language: language.into(), ..Options::default() })
    }

    fn calls(self, calls: Calls) -> With<Self> {
        With(self, Options { calls: Some(calls), ..Options::default() })
    }

    /// Nested values are cut short.
    fn briefly(self) -> With<Self> {
        With(self, Options { is_brief: true, ..Options::default() })
    }

    /// Under the person's own radix and styles, for text that comes from them or is only shown to them.
    fn with_users_styles(self) -> With<Self> {
        With(self, Options { is_as_typed: true, ..Options::default() })
    }

    /// In place of the usual time-out. A batch has the longest of its requests.
    fn within(self, limit: Duration) -> With<Self> {
        With(self, Options { limit: Some(limit), ..Options::default() })
    }
}

/// What gdb gave for a command that it took.
#[derive(Clone, Debug, Default)]
pub struct Done {
    pub fields: Value,
    /// What the command printed, warnings included.
    pub output: String,
    /// It set the program running.
    pub resumed: bool,
}

/// One frame of one thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FrameId {
    pub thread: u32,
    pub level: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    C,
    Cpp,
    Rust,
}

/// Whether an expression may call functions of the program. Overloaded operators are calls too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Calls {
    Allowed,
    Forbidden,
}

impl Language {
    /// As gdb spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::C => "c",
            Self::Cpp => "c++",
            Self::Rust => "rust",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        [Self::C, Self::Cpp, Self::Rust].into_iter().find(|language| language.name() == name)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Options {
    pub thread: Option<u32>,
    pub level: Option<u32>,
    pub language: Option<Language>,
    pub calls: Option<Calls>,
    pub is_brief: bool,
    pub is_as_typed: bool,
    pub limit: Option<Duration>,
}

/// A request with some options changed.
pub struct With<R>(pub(super) R, Options);

impl<R: Request> Request for With<R> {
    type Reply = R::Reply;

    fn command(&self) -> Command {
        let mut command = self.0.command();
        let (old, new) = (command.options, self.1);
        command.options = Options {
            thread: new.thread.or(old.thread),
            level: new.level.or(old.level),
            language: new.language.or(old.language),
            calls: new.calls.or(old.calls),
            is_brief: new.is_brief || old.is_brief,
            is_as_typed: new.is_as_typed || old.is_as_typed,
            limit: new.limit.or(old.limit),
        };
        command
    }

    fn reply(&self, done: Done) -> Result<R::Reply, Refusal> {
        self.0.reply(done)
    }
}

/// The text of a request. It is a request itself, whose reply is not read.
#[derive(Clone, Debug)]
pub struct Command {
    name: String,
    arguments: String,
    pub options: Options,
    depends_on_style: bool,
}

impl Command {
    /// `name` is such as `-stack-info-depth`.
    pub fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            arguments: String::new(),
            options: Options::default(),
            depends_on_style: false,
        }
    }

    /// Adds a number, an option or other text of our own.
    pub fn word(mut self, word: impl std::fmt::Display) -> Self {
        let _ = write!(self.arguments, " {word}");
        self
    }

    pub fn word_if(self, is_wanted: bool, word: &str) -> Self {
        if is_wanted { self.word(word) } else { self }
    }

    /// Adds any text as one argument.
    pub fn text(self, text: &str) -> Self {
        self.word(quote(text))
    }

    /// Adds a number that gdb reads as an expression, and so in the person's radix unless it says otherwise.
    pub fn hex(self, number: impl Into<u64>) -> Self {
        self.word(format_args!("{:#x}", number.into()))
    }

    /// Marks a command that reads an expression or prints a value, so that the person's styles are set aside.
    pub fn with_values(mut self) -> Self {
        self.depends_on_style = true;
        self
    }

    /// Marks a command that evaluates an expression. It calls no function unless the caller allows that.
    pub fn with_expression(mut self) -> Self {
        self.options.calls = Some(Calls::Forbidden);
        self.with_values()
    }

    pub fn needs_standard_style(&self) -> bool {
        self.depends_on_style && !self.options.is_as_typed
    }

    pub fn line(&self) -> String {
        let Options { thread, level, language, .. } = self.options;
        let mut line = self.name.clone();
        line.extend(thread.map(|thread| format!(" --thread {thread}")));
        line.extend(level.map(|level| format!(" --frame {level}")));
        line.extend(language.map(|language| format!(" --language {}", language.name())));
        line + &self.arguments
    }
}

impl Request for Command {
    type Reply = Done;

    fn command(&self) -> Command {
        self.clone()
    }

    fn reply(&self, done: Done) -> Result<Done, Refusal> {
        Ok(done)
    }
}

/// Ties a request to its reply: `request!(Type => Reply, |request| command, |done| reply)`.
/// With only the command, the reply is `()`.
macro_rules! request {
    ($request:ty, |$it:pat_param| $command:expr) => {
        $crate::gdb::mi::request!($request => (), |$it| $command, |_| ());
    };
    ($request:ty => $reply:ty, |$it:pat_param| $command:expr, |$done:pat_param| $read:expr) => {
        impl $crate::gdb::mi::Request for $request {
            type Reply = $reply;

            fn command(&self) -> $crate::gdb::mi::Command {
                let $it = self;
                $command
            }

            fn reply(&self, $done: $crate::gdb::mi::Done) -> Result<$reply, $crate::gdb::mi::Refusal> {
                Ok($read)
            }
        }
    };
}
pub(crate) use request;

/// One line as the console takes it. The reply is what it printed, which the mirror does not show. Use it only where
/// MI has no command. For text from a person or a model, use `Debugger::execute`.
pub struct Console(pub String);

request!(
    Console => String,
    |it| Command::new("-interpreter-exec").word("console").text(&it.0).with_values(),
    |done| done.output
);
