//! Has gdb read a program's symbols, and tells what is wrong with them.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use futures::future::join3;

use super::debuginfod::FETCHED;
use super::load::{RUST_PRINTERS_MISSING, quote_path};
use super::mi::{Console, Refusal, RefusalKind, Request, SetSetting, ShowSetting};
use super::placement::Route;
use super::{Debugger, lock};
use crate::bus::Scope;
use crate::exec::Command;
use crate::text::file_name;

impl Debugger {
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

    /// Before an attach, so that the process is not paused for it.
    pub(super) async fn read_symbols(&self, file: Option<&str>, scope: &Scope) -> Result<()> {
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
