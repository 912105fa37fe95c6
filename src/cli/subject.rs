//! The options that name what to debug.

use crate::protocol::invocation::{Invocation, check_variable};
use crate::protocol::subject::Subject;

/// The subjects that backtrail does not start as a process.
const NOT_STARTED: [&str; 5] = ["pid", "name", "core", "remote", "kernel"];

#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "Subject")]
pub struct SubjectArgs {
    /// Attach to this process
    #[arg(long, value_name = "N", conflicts_with_all = ["name", "core", "remote", "program"])]
    pid: Option<u32>,
    /// Attach to the process of this name
    #[arg(long, value_name = "PROCESS", conflicts_with_all = ["core", "remote", "program"])]
    name: Option<String>,
    /// Open this core file of PROGRAM
    #[arg(long, value_name = "FILE", requires = "program", conflicts_with = "remote")]
    core: Option<String>,
    /// Join this gdb stub, with PROGRAM as the ELF on this machine
    #[arg(long, value_name = "HOST:PORT", requires = "program")]
    remote: Option<String>,
    /// Start this firmware in QEMU
    #[arg(long, value_name = "ELF", conflicts_with_all = ["pid", "name", "core", "remote", "program"])]
    kernel: Option<String>,
    /// Have QEMU record the run first and replay it, so that it can go backwards
    #[arg(long, requires = "kernel")]
    reverse: bool,
    /// The program's working folder, on the target
    #[arg(long, value_name = "DIR", requires = "program", conflicts_with_all = NOT_STARTED, value_parser = path)]
    cwd: Option<String>,
    /// Set a variable for the program. May be repeated
    #[arg(long, value_name = "NAME=VALUE", requires = "program", conflicts_with_all = NOT_STARTED, value_parser = variable)]
    env: Vec<(String, String)>,
    /// A file on the target for the program's standard input
    #[arg(long, value_name = "FILE", requires = "program", conflicts_with_all = NOT_STARTED, value_parser = input)]
    stdin: Option<String>,
    /// The program on the target, and its arguments
    #[arg(last = true, value_name = "PROGRAM")]
    program: Vec<String>,
}

impl SubjectArgs {
    pub fn subject(&self) -> Option<Subject> {
        if let Some(program) = self.kernel.clone() {
            return Some(Subject::Kernel { program, is_reversible: self.reverse });
        }
        let Some((program, args)) = self.program.split_first() else {
            let by_name = || self.name.clone().map(|name| Subject::Name { name });
            return self.pid.map(|pid| Subject::Pid { pid }).or_else(by_name);
        };
        let program = program.clone();
        Some(match (self.core.clone(), self.remote.clone()) {
            (Some(core), _) => Subject::Core { program, core },
            (_, Some(address)) => Subject::Remote { address, program },
            _ => Subject::Program(self.applied_to(Invocation::new(program, args.to_vec()))),
        })
    }

    /// `run`, with what --cwd, --env and --stdin say in place of its own.
    pub fn applied_to(&self, mut run: Invocation) -> Invocation {
        run.env.extend(self.env.clone());
        Invocation { cwd: self.cwd.clone().or(run.cwd), stdin: self.stdin.clone().or(run.stdin), ..run }
    }
}

/// For a command whose program may come from a recording.
pub fn without_need_of_a_program(arg: clap::Arg) -> clap::Arg {
    if ["cwd", "env", "stdin"].contains(&arg.get_id().as_str()) {
        arg.requires(clap::builder::Resettable::<clap::Id>::Reset)
    } else {
        arg
    }
}

fn path(text: &str) -> Result<String, String> {
    if text.is_empty() { Err("the path is empty".into()) } else { Ok(text.into()) }
}

fn input(text: &str) -> Result<String, String> {
    let is_descriptor = ["/dev/fd/", "/proc/self/"].iter().any(|folder| text.starts_with(folder));
    if is_descriptor || ["-", "/dev/stdin"].contains(&text) {
        return Err("every run reads the input again, so save it in a file and name that".into());
    }
    path(text)
}

fn variable(text: &str) -> Result<(String, String), String> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=VALUE")?;
    check_variable(name, value).map(|()| (name.into(), value.into()))
}
