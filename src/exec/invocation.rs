//! Finds what an `Invocation` names on the target, and runs it without gdb.

use anyhow::{Context, Error, Result};
use nix::unistd::{AccessFlags, access};

use super::{Command, Executor, quote};
use crate::bus::Scope;
use crate::protocol::invocation::{Invocation, OWN_INPUT, check_variable};

impl Executor {
    /// Names the file that `OWN_INPUT` stands for on this target.
    pub fn set_own_input(&self, path: String) {
        self.0.own_input.get_or_init(|| path);
    }

    /// The same run with absolute paths, and with its folder filled in. An error says which part is not there.
    pub async fn resolve(&self, invocation: &Invocation, sudo: bool, scope: &Scope) -> Result<Invocation> {
        let Invocation { program, args, cwd, env, stdin } = invocation;
        anyhow::ensure!(!args.iter().any(|arg| arg.contains('\0')), "An argument cannot contain a NUL byte.");
        env.iter().try_for_each(|(name, value)| check_variable(name, value)).map_err(Error::msg)?;
        let folder = self.absolute(cwd.as_deref().unwrap_or("."), scope).await?;
        let stdin = match stdin {
            Some(file) if file == OWN_INPUT => Some(self.0.own_input.get().cloned().context(
                "The program's input was backtrail's own standard input, which is not at hand. Give --stdin FILE.",
            )?),
            Some(file) => Some(self.absolute(file, scope).await?),
            None => None,
        };
        let path = self.absolute(program, scope).await?;
        let in_folder = match program.starts_with(['/', '~']) {
            true => path.clone(),
            false => format!("{}/{}", folder.trim_end_matches('/'), program.trim_start_matches("./")),
        };
        if self.is_local() && !sudo && is_plainly_there(&path, &folder, stdin.as_deref()) {
            return Ok(Invocation { program: path, cwd: Some(folder), stdin, ..invocation.clone() });
        }
        let words = [
            if self.is_local() { "this machine" } else { self.name() },
            program,
            &path,
            &in_folder,
            if cwd.is_some() { &folder } else { "" },
            stdin.as_deref().unwrap_or_default(),
            env.get("PATH").map_or("", String::as_str),
        ];
        let find = Command::script(include_str!("resolve.sh"), &words).sudo(sudo).quiet();
        let program = self.run(find, scope).await?.checked()?.stdout_text().into_owned();
        Ok(Invocation { program, cwd: Some(folder), stdin, ..invocation.clone() })
    }
}

/// The usual case on this machine, which needs no shell. Every start resolves its run several times.
fn is_plainly_there(program: &str, folder: &str, stdin: Option<&str>) -> bool {
    let is_file = |path: &str| std::fs::metadata(path).is_ok_and(|it| !it.is_dir());
    is_file(program)
        && std::path::Path::new(folder).join(".").is_dir()
        && stdin.is_none_or(|path| is_file(path) && access(path, AccessFlags::R_OK).is_ok())
}

/// Shell code that becomes the program of a resolved invocation.
pub fn shell_line(invocation: &Invocation) -> String {
    let mut code = String::new();
    if let Some(folder) = &invocation.cwd {
        code += &format!("cd {} && ", quote(folder));
    }
    for (name, value) in &invocation.env {
        code += &format!("export {name}={} && ", quote(value));
    }
    code += "exec";
    for word in std::iter::once(&invocation.program).chain(&invocation.args) {
        code += &format!(" {}", quote(word));
    }
    if let Some(file) = &invocation.stdin {
        code += &format!(" <{}", quote(file));
    }
    code
}
