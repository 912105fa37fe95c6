//! The options that name what to debug.

use crate::protocol::subject::Subject;

#[derive(clap::Args, Default)]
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
            _ => Subject::Program { program, args: args.to_vec() },
        })
    }
}
