//! Finds what an `Invocation` names on the target, and runs it without gdb.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Error, Result};
use nix::unistd::{AccessFlags, access};

use super::executor::Found;
use super::{Command, Executor, lock, quote};
use crate::bus::Scope;
use crate::protocol::invocation::{Invocation, OWN_INPUT, check_variable};

/// As many as `resolve.sh` prints.
const HEAD_BYTES: u64 = 256;

#[derive(Clone, Copy, PartialEq)]
enum Look {
    Anew,
    UnlessKnown,
}

impl Executor {
    /// Names the file that `OWN_INPUT` stands for on this target.
    pub fn set_own_input(&self, path: String) {
        self.0.own_input.get_or_init(|| path);
    }

    /// The same run with absolute paths, and with its folder filled in. An error says which part is not there.
    pub async fn resolve(&self, invocation: &Invocation, sudo: bool, scope: &Scope) -> Result<Invocation> {
        Ok(self.find(invocation, sudo, Look::Anew, scope).await?.0)
    }

    /// What `resolve` last gave for this run, or would give now. Also gives the first bytes of the program.
    pub async fn resolved(
        &self,
        invocation: &Invocation,
        sudo: bool,
        scope: &Scope,
    ) -> Result<(Invocation, Vec<u8>)> {
        self.find(invocation, sudo, Look::UnlessKnown, scope).await
    }

    async fn find(
        &self,
        invocation: &Invocation,
        sudo: bool,
        look: Look,
        scope: &Scope,
    ) -> Result<(Invocation, Vec<u8>)> {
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
            let mut head = Vec::new();
            // A program need not be readable.
            let _ = std::fs::File::open(&path).and_then(|file| file.take(HEAD_BYTES).read_to_end(&mut head));
            return Ok((Invocation { program: path, cwd: Some(folder), stdin, ..invocation.clone() }, head));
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
        let key = |program: &str| {
            let sandbox = self.enclosure().map_or("", |it| &it.start_shell);
            let input = stdin.as_deref().unwrap_or("/dev/null");
            [program, &folder, input, words[6], sandbox, if sudo { "sudo" } else { "" }]
                .map(String::from)
                .to_vec()
        };
        let known = match look {
            Look::UnlessKnown if !self.is_local() => lock(&self.0.found).get(&key(program)).cloned(),
            _ => None,
        };
        let Found { path, head } = match known {
            Some(known) => known,
            None => {
                lock(&self.0.found).remove(&key(program));
                let find = Command::script(include_str!("resolve.sh"), &words).sudo(sudo).quiet();
                let found = parse(&self.run(find, scope).await?.checked()?.stdout);
                lock(&self.0.found).extend([program, &found.path].map(|name| (key(name), found.clone())));
                found
            }
        };
        Ok((Invocation { program: path, cwd: Some(folder), stdin, ..invocation.clone() }, head))
    }
}

fn parse(output: &[u8]) -> Found {
    let mut parts = output.splitn(2, |&byte| byte == 0);
    let path = String::from_utf8_lossy(parts.next().unwrap_or_default()).into_owned();
    Found { path, head: parts.next().unwrap_or_default().into() }
}

/// The usual case on this machine, which needs no shell. Every start resolves its run several times.
fn is_plainly_there(program: &str, folder: &str, stdin: Option<&str>) -> bool {
    let is_file = |path: &str| std::fs::metadata(path).is_ok_and(|it| !it.is_dir());
    Path::new(program).is_file()
        && Path::new(folder).join(".").is_dir()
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
