//! Real targets for unit tests.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use tokio_util::sync::CancellationToken;

use super::{Command, Executor, Output, Targets};
use crate::bus::Scope;
use crate::bus::testing::TestBus;
use crate::config::Settings;
use crate::parts::PATIENCE;
use crate::protocol::ports::Prompter;
use crate::protocol::prompt::{Prompt, Reply};
use crate::sshd::Sshd;

/// Gives the replies that it was told to, and is away after that.
#[derive(Default)]
pub struct Person {
    replies: Mutex<VecDeque<Reply>>,
    asked: Mutex<Vec<Prompt>>,
}

impl Person {
    pub fn will(&self, replies: impl IntoIterator<Item = Reply>) {
        self.replies.lock().unwrap().extend(replies);
    }

    pub fn asked(&self) -> Vec<Prompt> {
        self.asked.lock().unwrap().clone()
    }
}

#[async_trait]
impl Prompter for Person {
    async fn ask(&self, prompt: Prompt, _: &CancellationToken) -> Reply {
        self.asked.lock().unwrap().push(prompt);
        self.replies.lock().unwrap().pop_front().unwrap_or(Reply::Nobody)
    }
}

/// The settings that reach `server` by key. `config` is the ssh_config, in which `DIR` is the server's folder.
pub fn settings_for(server: &Sshd, target: &str, config: &str) -> Settings {
    let mut settings = Settings::default();
    settings.dirs.home = server.dir().join("home");
    settings.target.host = target.into();
    settings.target.identity = Some(server.identity());
    settings.target.known_hosts = Some(server.known_hosts());
    // The user's own agent stays out of it.
    let config =
        format!("{config}\nMatch all\nIdentityAgent none\n").replace("DIR", server.dir().to_str().unwrap());
    std::fs::write(server.dir().join("ssh_config"), config).unwrap();
    settings.target.ssh_config = Some(server.dir().join("ssh_config"));
    settings
}

pub struct Rig {
    pub test: TestBus,
    pub scope: Scope,
    pub person: Arc<Person>,
    pub targets: Targets,
    pub target: Arc<Executor>,
    /// A folder that has the same path here and on the target.
    pub dir: PathBuf,
}

impl Rig {
    pub fn new(settings: Settings) -> Self {
        let (test, person) = (TestBus::start(), Arc::<Person>::default());
        let dir =
            if settings.target.host == "local" { test.dir.path().into() } else { settings.dirs.home.clone() };
        let targets = Targets::new(&test.bus, Arc::new(settings), person.clone()).unwrap();
        Self { scope: test.scope(), test, person, target: targets.current(), targets, dir }
    }

    pub fn over(server: &Sshd) -> Self {
        Self::new(settings_for(server, &server.target(), ""))
    }

    pub fn path(&self, name: &str) -> String {
        self.dir.join(name).to_str().unwrap().into()
    }

    pub async fn run(&self, command: Command) -> Output {
        self.target.run(command, &self.scope).await.unwrap()
    }

    /// The output of a script that must succeed.
    pub async fn sh(&self, script: &str) -> String {
        self.run(Command::shell(script)).await.checked().unwrap().stdout_text().into()
    }

    /// Why it cannot connect.
    pub async fn refusal(&self) -> String {
        format!("{:#}", self.target.connect(&self.scope).await.unwrap_err())
    }

    pub async fn recording(&self) -> String {
        serde_json::to_string(&self.test.events().await).unwrap()
    }
}

pub async fn until<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let poll = async {
        loop {
            match probe() {
                Some(value) => return value,
                None => tokio::time::sleep(std::time::Duration::from_millis(20)).await,
            }
        }
    };
    tokio::time::timeout(PATIENCE, poll).await.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}
