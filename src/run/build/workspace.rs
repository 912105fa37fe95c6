//! Where a program can be changed and built without a change to the user's files.

use anyhow::Result;

use super::mirror::Mirror;
use crate::bus::Scope;
use crate::exec::Executor;
use crate::protocol::invocation::Invocation;
use crate::run::Sandbox;

pub enum Workspace {
    /// Every path is as it is outside.
    Contained(Sandbox),
    /// Only the project's folders are copies. All else that a build or a run does is real.
    Copied(Box<Mirror>),
}

impl Workspace {
    pub fn target(&self) -> &Executor {
        match self {
            Self::Contained(sandbox) => sandbox.target(),
            Self::Copied(mirror) => &mirror.target,
        }
    }

    /// A path, or a command that holds paths, as it has to be written in here.
    pub fn translate(&self, text: &str) -> String {
        match self {
            Self::Contained(_) => text.into(),
            Self::Copied(mirror) => mirror.translate(text),
        }
    }

    /// The resolved `run`, as it has to be started in here.
    pub fn translate_run(&self, run: &Invocation) -> Invocation {
        Invocation {
            program: self.translate(&run.program),
            args: run.args.iter().map(|arg| self.translate(arg)).collect(),
            cwd: run.cwd.as_ref().map(|folder| self.translate(folder)),
            env: run.env.iter().map(|(name, value)| (name.clone(), self.translate(value))).collect(),
            stdin: run.stdin.as_ref().map(|file| self.translate(file)),
        }
    }

    /// Text from in here, with the paths that the user knows.
    pub fn translate_back(&self, text: &str) -> String {
        text.replace(self.prefix(), "")
    }

    /// What stands before each of the project's paths in here.
    pub(super) fn prefix(&self) -> &str {
        match self {
            Self::Contained(_) => "",
            Self::Copied(mirror) => &mirror.root,
        }
    }

    /// Throws away what was written.
    pub async fn reset(&self, scope: &Scope) -> Result<()> {
        match self {
            Self::Contained(sandbox) => sandbox.reset(scope).await,
            Self::Copied(mirror) => mirror.reset(scope).await,
        }
    }
}
