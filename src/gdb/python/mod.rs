//! The one way to run Python inside gdb: modules that are loaded on first use, and typed calls of their functions.
//! A loop that asks gdb many small things belongs there, where a question costs microseconds and no round trip.

use std::collections::HashMap;
use std::marker::PhantomData;
use std::sync::Mutex;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::debugger::Debugger;
use super::mi::{
    Batch, Calls, Command, Console, Error, Language, Options, Refusal, RefusalKind, Request, ShowSetting,
};

use crate::bus::Scope;
use crate::exec::lock;

pub struct Module {
    pub name: &'static str,
    pub source: &'static str,
    /// Those of backtrail's modules that it imports. Each may import `gdb_runtime`.
    pub imports: &'static [&'static Module],
}

/// The module in `NAME.py` beside the calling file: `module!("NAME", [IMPORT, …])`.
macro_rules! module {
    ($name:literal, [$($import:expr),*]) => {
        $crate::gdb::python::Module {
            name: $name,
            source: include_str!(concat!($name, ".py")),
            imports: &[$(&$import),*],
        }
    };
}
pub(crate) use module;

/// Declares functions of a module, as an `extern` block does. Each gives a `Call` for `Debugger::python`.
macro_rules! functions {
    (in $module:expr; $($(#[$doc:meta])* $access:vis fn $name:ident($($argument:ident: $kind:ty),*) -> $reply:ty;)*) => {
        $($(#[$doc])* $access fn $name($($argument: $kind),*) -> $crate::gdb::python::Call<$reply> {
            $crate::gdb::python::Call::new(&$module, stringify!($name), serde_json::json!([$($argument),*]))
        })*
    };
}
pub(crate) use functions;

static RUNTIME: Module = module!("gdb_runtime", []);
pub static HIDDEN: Module = module!("gdb_hidden", []);
pub(super) static PAUSE: Module = module!("gdb_pause", []);
pub static VALUE_MEMORY: Module = module!("value_memory", []);
static VALUE_HASHES: Module = module!("value_hashes", []);
static VALUE_KEYS: Module = module!("value_keys", [VALUE_MEMORY]);
static VALUE_CONTAINERS: Module = module!("value_containers", [VALUE_HASHES, VALUE_KEYS]);
pub static VALUE_TREE: Module = module!("value_tree", [VALUE_CONTAINERS]);
pub static VALUE_PREVIEW: Module = module!("value_preview", [VALUE_TREE]);

/// A call of a Python function whose result reads as a `T`. Arguments and result travel as JSON.
pub struct Call<T> {
    pub(super) module: &'static Module,
    function: &'static str,
    arguments: Value,
    pub(super) options: Options,
    reply: PhantomData<fn() -> T>,
}

/// The options mean what they do for a `Request`, but a function may call the program's unless that is forbidden.
impl<T: DeserializeOwned> Call<T> {
    pub fn new(module: &'static Module, function: &'static str, arguments: Value) -> Self {
        Self { module, function, arguments, options: Options::default(), reply: PhantomData }
    }

    pub fn language(mut self, language: impl Into<Option<Language>>) -> Self {
        self.options.language = language.into();
        self
    }

    pub fn calls(mut self, calls: Calls) -> Self {
        self.options.calls = Some(calls);
        self
    }

    pub fn with_users_styles(mut self) -> Self {
        self.options.is_as_typed = true;
        self
    }

    pub fn within(mut self, limit: Duration) -> Self {
        self.options.limit = Some(limit);
        self
    }

    pub(super) fn json(&self) -> Value {
        let (module, is_as_typed) = (self.module.name, self.options.is_as_typed);
        json!({ "module": module, "function": self.function, "arguments": self.arguments, "is_as_typed": is_as_typed })
    }

    /// The call, and the question for its result. `read` takes their replies.
    pub(super) fn requests(&self) -> (Command, ShowSetting) {
        // A JSON string is a Python string too.
        let line = format!("python __import__('gdb_runtime').serve({})", json!(self.json().to_string()));
        let mut command = Console(line).command();
        // The runtime sees to the radix.
        command.options = Options { is_as_typed: true, ..self.options };
        (command, ShowSetting("backtrail-answer"))
    }

    pub(super) fn read<A>(
        (called, answer): (Result<A, Refusal>, Result<String, Refusal>),
    ) -> Result<T, Refusal> {
        called?;
        let outcome: Result<T, String> = serde_json::from_str(&answer?).map_err(|error| Refusal {
            kind: RefusalKind::Malformed,
            message: format!("gdb's answer is malformed or too large: {error}. Ask for less."),
        })?;
        outcome.map_err(Refusal::new)
    }
}

/// What came of each module that one gdb was given.
#[derive(Default)]
struct Installed(Mutex<HashMap<&'static str, Result<(), Refusal>>>);

impl Installed {
    fn check(&self, modules: &[&Module]) -> Result<(), Refusal> {
        let outcomes = lock(&self.0);
        match modules.iter().find_map(|it| outcomes.get(it.name)?.as_ref().err()) {
            Some(refusal) => Err(Refusal {
                kind: RefusalKind::NoPython,
                message: format!(
                    "This needs a gdb with Python 3.9 or later: the package gdb, not gdb-minimal. {refusal}"
                ),
            }),
            None => Ok(()),
        }
    }
}

/// While it lives, gdb's Python moves the program, and nothing is asked about the stops on the way.
struct Driven<'a>(&'a Debugger);

impl<'a> Driven<'a> {
    fn begin(gdb: &'a Debugger, scope: &Scope) -> Self {
        gdb.status.send_modify(|status| (status.is_driven, status.mover) = (true, scope.origin.clone()));
        Self(gdb)
    }
}

impl Drop for Driven<'_> {
    fn drop(&mut self) {
        self.0.status.send_modify(|status| status.is_driven = false);
        if self.0.phase().is_running() || self.0.pid().is_none() {
            self.0.doubt();
        }
    }
}

impl Debugger {
    /// An exception in the function is a refusal with its text. A gdb without Python refuses with `NoPython`.
    pub async fn python<T: DeserializeOwned>(&self, call: Call<T>, scope: &Scope) -> Result<T, Error> {
        Ok(Call::read(self.after_loading(call.module, call.requests(), scope).await?)?)
    }

    /// Like `python`, for a function that starts the program and moves it. `meanwhile` can send what gdb is to take
    /// once the function has returned.
    pub async fn python_moving<T: DeserializeOwned>(
        &self,
        call: Call<T>,
        meanwhile: impl FnOnce(),
        scope: &Scope,
    ) -> Result<T, Error> {
        let _moving = scope.cancellable(self.moving.lock()).await?;
        let _driven = Driven::begin(self, scope);
        futures::future::join(self.python(call, scope), async { meanwhile() }).await.0
    }

    /// Loads the module and its imports, unless gdb has them.
    pub async fn install(&self, module: &'static Module, scope: &Scope) -> Result<(), Error> {
        self.after_loading(module, None::<Command>, scope).await.map(drop)
    }

    /// Sends the batch behind the modules that gdb lacks, in the same round trip.
    async fn after_loading<B: Batch>(
        &self,
        module: &'static Module,
        batch: B,
        scope: &Scope,
    ) -> Result<B::Replies, Error> {
        let (installed, mut needed) = (self.extension::<Installed>(), vec![&RUNTIME]);
        module.add_to(&mut needed);
        installed.check(&needed)?;
        let new: Vec<_> =
            needed.iter().copied().filter(|it| !lock(&installed.0).contains_key(it.name)).collect();
        let limit = self.settings.gdb.timeouts.eval_seconds.0;
        let loading: Vec<_> = new.iter().map(|it| it.loading().within(limit)).collect();
        let (loaded, replies) = self.batch((loading, batch), scope).await?;
        lock(&installed.0)
            .extend(new.iter().map(|it| it.name).zip(loaded.into_iter().map(|it| it.map(drop))));
        installed.check(&needed)?;
        Ok(replies)
    }

    /// Whether `install` would succeed.
    pub async fn has_python(&self, module: &'static Module, scope: &Scope) -> Result<bool, Error> {
        match self.install(module, scope).await {
            Err(Error::Refused(_)) => Ok(false),
            installed => installed.map(|()| true),
        }
    }

    /// Whether gdb has the module already.
    pub fn is_installed(&self, module: &Module) -> bool {
        lock(&self.extension::<Installed>().0).get(module.name).is_some_and(Result::is_ok)
    }
}

impl Module {
    /// Each module comes after those that it imports.
    fn add_to(&'static self, all: &mut Vec<&'static Self>) {
        if !all.iter().any(|it| it.name == self.name) {
            self.imports.iter().for_each(|import| import.add_to(all));
            all.push(self);
        }
    }

    fn loading(&self) -> Command {
        let Self { name, source, .. } = self;
        let module = format!("__import__('sys').modules.setdefault('{name}', type(gdb)('{name}'))");
        // A gdb that was rejoined has it already, and its listeners must not be connected twice.
        let run = format!("exec(compile(s, '{name}.py', 'exec'), vars(m)) or setattr(m, 'SOURCE', s)");
        let line =
            format!("python (lambda m, s: vars(m).get('SOURCE') == s or {run})({module}, {})", json!(source));
        Console(line).with_users_styles().command()
    }
}
