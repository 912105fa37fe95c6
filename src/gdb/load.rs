//! Loading a program, attaching to a process, and opening a core.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use futures::future::join3;

use super::code::ShowCpu;
use super::debuginfod::FETCHED;
use super::follower::unannounced_stop;
use super::mi::{
    Console, DeleteAllBreakpoints, FrameInfo, Language, ListThreadGroups, ListThreads, Refusal, RefusalKind,
    Request, SetSetting, ShowSetting,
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
use crate::text::file_name;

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

    /// Whether the program is the user's own, and was built without debug info.
    pub fn lacks_debug_info(&self) -> bool {
        let is_lacking = lock(&self.program).lacks_debug_info;
        is_lacking && !self.runs_installed_program()
    }

    /// How to get debug info, if the program has none.
    pub fn debug_info_warning(&self) -> Option<String> {
        let is_lacking = self.lacks_debug_info();
        let program = lock(&self.program);
        if let Some(complaint) = &program.complaint {
            return Some(format!("gdb cannot read the debug info: {complaint}. Put the .dwo files back."));
        }
        let file = program.path_on_target.as_ref().filter(|_| is_lacking)?;
        let remedy = match self.placement.route {
            Route::Gdbserver(_) => {
                "Put the unstripped binary, built with -g, into the folder that --sysroot names."
            }
            Route::Native | Route::Stub => "Rebuild it with -g.",
        };
        Some(format!("{file} has no debug info, so there are no source lines or variables. {remedy}"))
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

    /// Before an attach, so that the process is not paused for it.
    async fn read_symbols(&self, file: Option<&str>, scope: &Scope) -> Result<()> {
        self.sources.forget();

        let line = file.map_or("file".into(), |file| format!("file {}", quote_path(file)));

        let directories = ShowSetting("directories").within(self.settings.gdb.timeouts.attach_seconds.0);
        let reading =
            join3(self.run_loudly(&line, scope), self.learn_program(scope), self.request(directories, scope));
        let (output, learned, directories) = tokio::select! {
            biased;
            read = reading => read,
            never = show_reading(file.unwrap_or_default(), scope) => match never {},
        };
        let output = output.map_err(|error| match Refusal::kind_of(&error) {
            Some(RefusalKind::NotAnExecutable) => anyhow!(
                "{error}. gdb needs the compiled program, built for this machine: not a source file, nor a script without a #! line."
            ),
            _ => error,
        })?;
        if output.contains(RUST_PRINTERS_MISSING) {
            // Without them, values are shown raw.
            let _ = self.find_rust_printers(scope).await;
        }
        let complaint =
            output.lines().find_map(|line| Some(line[line.find("Could not find DWO")?..].to_owned()));
        if let Some(file) = file.filter(|_| complaint.is_some()) {
            // Otherwise gdb fails at every stop in that code, and does not even announce it.
            self.run_loudly(&format!("symbol-file -readnever {}", quote_path(file)), scope).await?;
            self.learn_program(scope).await?;
        }
        {
            let mut program = lock(&self.program);
            (program.lacks_debug_info, program.complaint) =
                (output.contains("No debugging symbols found") && !output.contains(FETCHED), complaint);
        }
        self.look_for_source_beside(file, &directories?);
        learned
    }

    /// A build that maps its folder to `.` leaves relative paths, which start at or above the program's own folder.
    fn look_for_source_beside(&self, file: Option<&str>, known: &str) {
        let Some((folder, _)) =
            file.and_then(|file| file.rsplit_once('/')).filter(|(it, _)| !it.contains([':', ' ', '$']))
        else {
            return;
        };
        let parent = folder.rsplit_once('/').map_or(folder, |(parent, _)| parent);
        self.tell(SetSetting("directories", format!("{known}:{folder}:{parent}")));
    }

    /// Why gdb cannot read the program's debug info, in its own words.
    pub fn debug_info_complaint(&self) -> Option<String> {
        lock(&self.program).complaint.clone()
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

    async fn learn_program(&self, scope: &Scope) -> Result<()> {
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

    /// Does what `rust-gdb` does, and spares gdb a second reading of the program.
    async fn find_rust_printers(&self, scope: &Scope) -> Result<()> {
        let ask = Command::shell(r#"PATH=$PATH:$HOME/.cargo/bin rustc --print sysroot"#).quiet();
        let sysroot = self.placement.launch.machine.run(ask, scope).await?.checked()?;
        let folder = format!("{}/lib/rustlib/etc", sysroot.stdout_text().trim_end());
        let lines = [
            format!("python import sys; sys.path.append({})", serde_json::to_string(&folder)?),
            format!("add-auto-load-safe-path {folder}"),
            format!("directory {}", quote_path(&folder)),
            "python import gdb_lookup; gdb_lookup.register_printers(gdb.objfiles()[0])".into(),
        ];
        Ok(self.batch(lines.map(|line| Console(line).with_users_styles()), scope).await.map(drop)?)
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

/// gdb does not tell how far it has come, so the time so far stands for that.
async fn show_reading(file: &str, scope: &Scope) -> Infallible {
    let (began, mut progress) = (Instant::now(), None);
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let shown = progress
            .get_or_insert_with(|| scope.progress(format!("Reading the symbols of {}", file_name(file))));
        shown.update(format!("{} s", began.elapsed().as_secs()), None, None);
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

const RUST_PRINTERS_MISSING: &str = "warning: Missing auto-load script";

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
