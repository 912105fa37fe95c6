//! Loading a program, attaching to a process, and opening a core.

use anyhow::{Context, Result};

use super::code::ShowCpu;
use super::follower::unannounced_stop;
use super::mi::{
    Console, DeleteAllBreakpoints, FrameInfo, Language, ListThreadGroups, ListThreads, Request, ShowSetting,
};
use super::motion::find_main;
use super::placement::Route;
use super::{Debugger, Hold, Phase, hooks, lock};
use crate::bus::Scope;
use crate::exec::{Command, quote};
use crate::program::arch::Cpu;
use crate::program::own::{is_installed, is_own_code};
use crate::protocol::invocation::Invocation;
use crate::protocol::subject::Subject;

impl Debugger {
    /// Takes the place of whatever was loaded. A program is not run; a process is left stopped.
    #[crate::boxed]
    pub async fn load(&self, subject: &Subject, scope: &Scope) -> Result<()> {
        let _moving = scope.cancellable(self.moving.lock()).await?;
        // Whatever can be checked is checked before the old process is given up.
        let (run, head) = match subject {
            Subject::Program(run) => {
                // Whoever starts a gdb for a program has just looked for that.
                if !matches!(self.phase(), Phase::Empty) {
                    self.target().resolve(run, self.placement.sudo, scope).await?;
                }
                Some(self.target().resolved(run, self.placement.sudo, scope).await?)
            }
            _ => None,
        }
        .unzip();
        let (file, pid) = match subject {
            Subject::Program(_) => (run.as_ref().map(|run| run.program.clone()), None),
            Subject::Pid { pid } => (self.find_executable(*pid, scope).await?, Some(*pid)),
            Subject::Name { name } => {
                let pid = self.placement.target.find_process(name, self.placement.sudo, scope).await?;
                (self.find_executable(pid, scope).await?, Some(pid))
            }
            Subject::Core { program, .. } | Subject::Kernel { program, .. } => {
                (Some(self.find_program(program, scope).await?), None)
            }
            Subject::Remote { program, address } => {
                super::remote::parse_address(address)?;
                (Some(self.find_program(program, scope).await?), None)
            }
        };
        let core = match subject {
            Subject::Core { core, .. } => {
                let core = self.find_core(core, scope).await?;
                self.target().learn_core_secrets(&core, scope).await;
                Some(self.copy_for_gdb(&core, scope).await?)
            }
            _ => None,
        };
        if let Some(pid) = pid {
            self.target().learn_process_secrets(pid, self.placement.sudo, scope).await;
        }
        let script = match run.as_ref().zip(head) {
            Some((run, head)) => interpreter_of(&run.program, &head)?,
            None => None,
        };
        let file = script.as_ref().map(|words| words[0].clone()).or(file);
        let symbols = match &file {
            Some(path) => Some(self.file_for_gdb(path, scope).await?),
            None => None,
        };
        let _loading = Loading::begin(self, scope);
        self.leave_simulator(scope).await;
        self.release(scope).await?;
        self.forget_libraries(scope).await?;
        if self.subject().as_ref() != Some(subject) {
            hooks::tell(self, hooks::forget(), scope).await?;
        }
        self.status.send_modify(|status| status.subject = None);
        let before = std::mem::replace(&mut lock(&self.program).path_on_target, file.clone());
        if before.is_some() && before != file {
            self.request(DeleteAllBreakpoints, scope).await?;
        }
        if let Err(error) = self.read_symbols(symbols.as_deref(), scope).await {
            self.enter(Phase::Empty);
            return Err(error);
        }
        lock(&self.program).interpreter = script;
        lock(&self.program).is_users_choice = scope.origin.actor == crate::protocol::event::Actor::User;
        self.status.send_modify(|status| status.subject = Some(subject.clone()));
        self.enter(Phase::Ready);
        let run_before = lock(&self.program).invocation.take();
        let loaded = match (subject, pid, core) {
            _ if let Some(run) = &run => self.set_invocation(run, run_before.as_ref(), scope).await,
            (_, Some(pid), _) => self.attach(pid, scope).await,
            (_, _, Some(core)) => self.open_core(&core, scope).await,
            (Subject::Remote { address, .. }, ..) => self.connect_stub(address, scope).await,
            (Subject::Kernel { is_reversible, .. }, ..) => {
                Box::pin(self.start_simulator(&file.unwrap_or_default(), *is_reversible, scope)).await
            }
            _ => Ok(()),
        };
        if loaded.is_err() {
            self.status.send_modify(|status| status.subject = None);
            self.enter(Phase::Empty);
        }
        loaded
    }

    /// Whether what was loaded is a script, or a program of the system such as its interpreter.
    pub fn runs_installed_program(&self) -> bool {
        let program = lock(&self.program);
        program.interpreter.is_some() || program.path_on_target.as_deref().is_some_and(is_installed)
    }

    /// The program's file, as gdb names it.
    pub fn executable(&self) -> Option<String> {
        lock(&self.program).executable.clone()
    }

    /// The program's file, if it is on this machine.
    pub fn local_executable(&self) -> Option<String> {
        self.executable().filter(|_| self.placement.launch.machine.is_local())
    }

    /// That of the file that was loaded, if `program::arch` has a table for it.
    pub fn cpu(&self) -> Option<&'static Cpu> {
        lock(&self.program).cpu
    }

    /// The language of `main`, if it is one that backtrail knows.
    pub fn main_language(&self) -> Option<Language> {
        lock(&self.program).language
    }

    /// Whether the person loaded it, and not a model or a client.
    pub fn is_users_choice(&self) -> bool {
        lock(&self.program).is_users_choice
    }

    /// Whether `run` would still run what `subject` says. A console command may have changed that.
    pub async fn runs_as_loaded(&self, scope: &Scope) -> Result<bool> {
        let (arguments, groups) = self.batch((ShowSetting("args"), ListThreadGroups), scope).await?;
        let program = lock(&self.program);
        let is_same_file = groups?.iter().all(|group| group.executable == program.executable);
        Ok(is_same_file && program.arguments == Some(arguments?))
    }

    /// The language to force on an expression in the selected frame. In one of the C library gdb reads expressions
    /// as C, and the C++ printers fail.
    pub async fn expression_language(&self, scope: &Scope) -> Option<Language> {
        let language = self.main_language().filter(|it| *it != Language::C)?;
        let is_own = self.request(FrameInfo, scope).await.is_ok_and(|frame| is_own_code(&frame));
        (!is_own).then_some(language)
    }

    /// Stops the last run, and readies gdb for the next.
    pub(super) async fn prepare_run(&self, scope: &Scope) -> Result<()> {
        if self.phase().is_running() {
            self.halt(scope).await?;
        }
        self.terminal.restore(self.target(), self.has_sudo(), scope).await;
        self.connect_gdbserver(scope).await?;
        self.pass_variables(scope).await?;
        self.sources.forget();
        self.status.send_modify(|status| status.expected_hold = Some(Hold::Started));
        Ok(())
    }

    async fn find_program(&self, program: &str, scope: &Scope) -> Result<String> {
        let machine = if self.placement.route == Route::Stub { &*self.host } else { &self.placement.target };
        Ok(machine.resolve(&Invocation::new(program, Vec::new()), self.placement.sudo, scope).await?.program)
    }

    async fn find_core(&self, core: &str, scope: &Scope) -> Result<String> {
        let path = self.placement.target.absolute(core, scope).await?;
        let check = Command::reading(&path, ":").sudo(self.placement.sudo).quiet();
        self.placement.target.run(check, scope).await?.checked().context("Cannot open the core file")?;
        Ok(path)
    }

    /// Lets go of the process or the core.
    async fn release(&self, scope: &Scope) -> Result<()> {
        self.end_children(scope).await?;
        let line = match self.hold() {
            _ if self.pid().is_none() => return Ok(()),
            Some(Hold::Started) => "kill",
            Some(Hold::Core) => "core-file",
            Some(Hold::Attached | Hold::Stub) | None => "detach",
        };
        self.unblock(scope).await;
        self.halt_to_let_go(scope).await;
        self.run_loudly(line, scope).await.map(drop)
    }

    /// Runs a command that may take long, and shows it in the mirror.
    pub(super) async fn run_loudly(&self, line: &str, scope: &Scope) -> Result<String> {
        self.echo(line, scope);
        let output = self.request(self.slow(line.into()), scope).await.map_err(anyhow::Error::from);
        self.show(output.as_deref().map(|text| text.split(RUST_PRINTERS_MISSING).next().unwrap_or(text)));
        output
    }

    /// Where gdb looks for a library that the target has at `path`.
    pub fn in_sysroot(&self, path: &str) -> String {
        self.settings.gdb.sysroot.as_ref().map_or(path.into(), |root| format!("{}{path}", root.display()))
    }

    /// For a gdb that an earlier run has loaded.
    pub(super) async fn adopt_program(&self, scope: &Scope) -> Result<()> {
        self.learn_program(scope).await?;
        let (Some(Subject::Program(run)), Some(executable)) = (self.subject(), self.executable()) else {
            return Ok(());
        };
        let Ok(run) = self.target().resolve(&run, self.placement.sudo, scope).await else { return Ok(()) };
        let path = run.program.clone();
        // The gate trusts the subject, and not what a console command has put in its place.
        let compare = Command::script(r#"[ "$1" -ef "$2" ]"#, &[&path, &executable]).quiet();
        let is_same_file = self.placement.target.run(compare, scope).await?.success();
        let arguments = is_same_file.then(|| self.argument_line(&run));
        let mut known = lock(&self.program);
        (known.path_on_target, known.arguments, known.invocation) = (Some(path), arguments, Some(run));
        Ok(())
    }

    pub(super) async fn learn_program(&self, scope: &Scope) -> Result<()> {
        // They may wait behind the reading of the symbols.
        let groups = ListThreadGroups.within(self.settings.gdb.timeouts.attach_seconds.0);
        let questions = (Console("show language".into()).with_users_styles(), groups, ShowCpu);
        let main = self.is_shared.then(find_main);
        let ((language, groups, cpu), main) = self.batch((questions, main), scope).await?;
        let mut program = lock(&self.program);
        (program.cpu, program.had_main) = (cpu?, main.is_some_and(|found| found.is_ok()));
        program.executable = groups?.into_iter().next().and_then(|group| group.executable);
        program.language = language?
            .trim_end()
            .trim_end_matches(['.', '"'])
            .rsplit([' ', '"'])
            .next()
            .and_then(Language::named);
        Ok(())
    }

    async fn open_core(&self, core: &str, scope: &Scope) -> Result<()> {
        self.status.send_modify(|status| status.expected_hold = Some(Hold::Core));
        self.hide_own_libraries(scope).await?;
        // gdb took the name as it is until version 15, and wants it quoted since.
        let output = match self.run_loudly(&format!("core-file {core}"), scope).await {
            Err(error) if quote(core) != core => {
                self.run_loudly(&format!("core-file {}", quote_path(core)), scope).await.map_err(|_| error)
            }
            output => output,
        };
        let output = output.context("Cannot open the core file")?;
        self.copy_libraries(scope).await?;
        let threads = self.request(ListThreads, scope).await?;
        let current = threads.selected_thread();
        self.enter(unannounced_stop(
            current.context("The core file has no threads. Is it cut short?")?,
            &output,
        ));
        if output.contains("may not match") {
            let warning =
                "The core file may come from another build of the program, so names and lines may be wrong.";
            self.notice(crate::protocol::run::Level::Warning, warning);
        }
        Ok(())
    }
}

/// For a script that begins with `head`, the words that the kernel would put before its arguments: its interpreter,
/// and so on.
fn interpreter_of(program: &str, head: &[u8]) -> Result<Option<Vec<String>>> {
    let Some(line) = head.strip_prefix(b"#!").and_then(|rest| rest.split(|&byte| byte == b'\n').next())
    else {
        return Ok(None);
    };
    let line = String::from_utf8_lossy(line);
    anyhow::ensure!(
        !line.ends_with('\r'),
        "{program} has Windows line ends, so its #! line names no program. Convert it with dos2unix."
    );
    let words = line.trim().splitn(2, [' ', '\t']).map(str::trim).chain([program]);
    Ok(Some(words.map(String::from).collect()))
}

pub(super) const RUST_PRINTERS_MISSING: &str = "warning: Missing auto-load script";

/// While it lives, the phase is the load's to set.
struct Loading<'a>(&'a Debugger);

impl<'a> Loading<'a> {
    fn begin(debugger: &'a Debugger, scope: &Scope) -> Self {
        debugger
            .status
            .send_modify(|status| (status.is_loading, status.mover) = (true, scope.origin.clone()));
        Self(debugger)
    }
}

impl Drop for Loading<'_> {
    fn drop(&mut self) {
        self.0.status.send_modify(|status| (status.is_loading, status.expected_hold) = (false, None));
        self.0.follower.notify_one();
    }
}

/// As one argument of a console command that splits its line into words.
pub(super) fn quote_path(path: &str) -> String {
    if quote(path) == path {
        path.into()
    } else {
        format!("\"{}\"", path.replace('\\', r"\\").replace('"', "\\\""))
    }
}
