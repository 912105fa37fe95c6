//! The targets of a run, and which one is current.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use tokio::sync::watch;

use super::ssh::{Address, PASSWORD_VARIABLE, Route};
use super::{Executor, lock, secret_variable};
use crate::bus::{Bus, Scope};
use crate::config::Settings;
use crate::protocol::ports::Prompter;

/// What `scripts/vm` boots.
const VM_ADDRESS: &str = "debian@127.0.0.1:2222";
const VM_PASSWORD: &str = "debian";

pub struct Targets {
    factory: Factory,
    host: Arc<Executor>,
    current: watch::Sender<Arc<Executor>>,
    /// Each that has been current. A debugger may still be at work there.
    used: Mutex<Vec<Arc<Executor>>>,
}

impl Targets {
    /// Connects to nothing yet.
    pub fn new(bus: &Bus, settings: Arc<Settings>, prompter: Arc<dyn Prompter>) -> Result<Self> {
        let host = Arc::new(Executor::local(bus, settings.target.start.clone(), prompter.clone()));
        let password = Mutex::new(secret_variable(PASSWORD_VARIABLE, bus));
        let env = Mutex::new(
            settings.target.env.iter().map(|(name, value)| (name.clone(), Some(value.clone()))).collect(),
        );
        let factory = Factory { bus: bus.clone(), settings, prompter, password, env };
        let first = factory.make(&factory.settings.target.host)?;
        factory.keep_password_for(&first);
        first.0.report.set_current(true);
        Ok(Self { factory, host, used: Mutex::new(vec![first.clone()]), current: watch::Sender::new(first) })
    }

    /// Where the user's program runs.
    pub fn current(&self) -> Arc<Executor> {
        self.current.borrow().clone()
    }

    /// This machine, without the target's variables.
    pub fn host(&self) -> Arc<Executor> {
        self.host.clone()
    }

    /// Sets or unsets a variable for this target and every other that the run switches to.
    pub fn set_env(&self, name: &str, value: Option<&str>) -> Result<()> {
        lock(&self.used).iter().try_for_each(|executor| change_env(executor, name, value))?;
        lock(&self.factory.env).insert(name.into(), value.map(String::from));
        Ok(())
    }

    /// Connects to `target` and only then makes it current, so that a failure changes nothing. `password`
    /// may be a secret's handle.
    pub async fn switch(
        &self,
        target: &str,
        password: Option<String>,
        scope: &Scope,
    ) -> Result<Arc<Executor>> {
        let fresh = self.factory.make(target)?;
        let known = lock(&self.used).iter().find(|used| used.address() == fresh.address()).cloned();
        let next = known.clone().unwrap_or(fresh);
        if let Some((ssh, password)) = next.0.ssh.as_ref().zip(password) {
            ssh.set_password(scope.bus.secrets().resolve(&password)).await;
        }
        let _shown = scope.progress(format!("Connecting to {}", next.name()));
        if let Err(error) = next.connect(scope).await {
            if known.is_none() {
                next.shut_down().await;
            }
            return Err(error);
        }
        if known.is_none() {
            self.factory.keep_password_for(&next);
            lock(&self.used).push(next.clone());
        }
        self.current.send_replace(next.clone()).0.report.set_current(false);
        next.0.report.set_current(true);
        Ok(next)
    }

    /// Kills the commands that are under way, and closes every channel. No command runs afterwards.
    pub async fn shut_down(&self) {
        let all: Vec<_> = lock(&self.used).iter().chain([&self.host]).cloned().collect();
        futures::future::join_all(all.iter().map(|executor| executor.shut_down())).await;
    }
}

struct Factory {
    bus: Bus,
    settings: Arc<Settings>,
    prompter: Arc<dyn Prompter>,
    /// From the environment. It is for the run's first SSH target alone.
    password: Mutex<Option<String>>,
    /// The variables that were set, or unset, for every target.
    env: Mutex<BTreeMap<String, Option<String>>>,
}

impl Factory {
    fn make(&self, target: &str) -> Result<Arc<Executor>> {
        let (bus, prompter, settings) = (&self.bus, self.prompter.clone(), &self.settings);
        let (password, known_hosts) = (lock(&self.password).clone(), settings.target.known_hosts.as_deref());
        let executor = match target.trim() {
            "local" => Executor::local(bus, settings.target.start.clone(), prompter),
            "vm" => {
                // scripts/vm puts the key that it gave the VM here.
                let own = Some(settings.dirs.data.join("vm/known_hosts")).filter(|file| file.exists());
                let route = Route::resolve(&VM_ADDRESS.parse()?, settings, known_hosts.or(own.as_deref()))?;
                Executor::over_ssh("vm", route, password.or(Some(VM_PASSWORD.into())), bus, prompter)
            }
            other => {
                let address: Address = other.parse()?;
                let route = Route::resolve(&address, settings, known_hosts)?;
                Executor::over_ssh(&address.to_string(), route, password, bus, prompter)
            }
        };
        if !executor.is_local() {
            executor.set_env("DISPLAY", ":0")?;
        }
        lock(&self.env).iter().try_for_each(|(name, value)| change_env(&executor, name, value.as_deref()))?;
        Ok(Arc::new(executor))
    }

    fn keep_password_for(&self, executor: &Executor) {
        if !executor.is_local() {
            lock(&self.password).take();
        }
    }
}

fn change_env(executor: &Executor, name: &str, value: Option<&str>) -> Result<()> {
    match value {
        Some(value) => executor.set_env(name, value)?,
        None => executor.unset_env(name),
    }
    Ok(())
}
