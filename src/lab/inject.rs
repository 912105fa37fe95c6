//! Loads a service into running firmware, and calls it both directly and through the firmware's mailbox.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::firmware::layout::sign_extended;
use super::firmware::service::Service;
use super::{Bench, Tools};
use crate::bus::Scope;
use crate::config::mailbox::{Field, Mailbox};
use crate::protocol::lab::{Answer, Injection, LabEvent};
use crate::protocol::memory_place::MemoryPlace;
use crate::protocol::payload::hex;
use crate::protocol::run::Level;

pub struct Job<'a, T> {
    pub name: String,
    pub service: &'a Service,
    pub mailbox: Option<&'a Mailbox>,
    pub load_at: &'a MemoryPlace,
    /// The bytes at `load_at`, where its symbol does not tell.
    pub room: Option<u64>,
    /// The command and its two arguments.
    pub words: [u64; 3],
    pub timeout: Duration,
    pub tools: &'a T,
    pub scope: &'a Scope,
}

impl<T: Tools> Job<'_, T> {
    pub async fn run(&self, bench: &Bench) -> Result<Injection> {
        let Self { service, tools, words, .. } = self;
        let address = self.check_room(bench).await?;
        self.await_firmware(bench).await?;
        let entry = address + service.entry;

        self.load().await?;
        let called = tools
            .attempt(
                "call_function",
                json!({"target": format!("{entry:#x}"), "args": words.map(u64::cast_signed)}),
            )
            .await;
        ensure!(!called.text.starts_with("Denied") && !self.scope.cancel.is_cancelled(), "{}", called.text);
        let mut direct = called.data["value"].as_i64().map_or(Answer::Failure(called.text), Answer::Value);

        let mut through_mailbox = None;
        if let Some(mailbox) = self.mailbox {
            // Each way gets the service's own data as it was linked.
            self.load().await?;
            through_mailbox = Some(self.post(mailbox, entry).await?);
            if let Answer::Value(value) = &mut direct {
                *value = sign_extended(value.cast_unsigned(), 8 * mailbox.fields.0.result.size.0 as u32);
            }
        }
        let injection = Injection {
            service: self.name.clone(),
            address,
            size: service.bytes.len() as u64,
            cmd: words[0],
            args: words[1..].to_vec(),
            agree: through_mailbox
                .as_ref()
                .map(|answer| matches!(answer, Answer::Value(_)) && *answer == direct),
            direct,
            mailbox: through_mailbox,
        };
        self.scope.emit(LabEvent::Injected(injection.clone()));
        Ok(injection)
    }

    /// Gives the address to load at.
    async fn check_room(&self, bench: &Bench) -> Result<u64> {
        let Self { service, load_at, scope, .. } = self;
        if let Some(firmware) = bench.architecture() {
            ensure!(
                firmware == service.architecture,
                "The service is for {}, and the firmware for {}.",
                service.architecture.name(),
                firmware.name()
            );
        }
        let found = bench.locate(load_at, "service", scope).await?;
        let (size, room) = (service.bytes.len() as u64, self.room.or(found.size).unwrap_or(u64::MAX));
        ensure!(size <= room, "The service has {size} bytes, and {load_at} has room for {room}.");
        ensure!(
            found.address % service.alignment == 0,
            "The service must be loaded at a multiple of {}, unlike {:#x}.",
            service.alignment,
            found.address
        );
        if service.is_unchecked {
            let warning = "The service has no relocation records, so an absolute address in it would go unnoticed. Link it with -Wl,--emit-relocs to have that checked.";
            scope.notice(Level::Warning, warning);
        }
        Ok(found.address)
    }

    /// Firmware that is past its start-up is taken as it is.
    async fn await_firmware(&self, bench: &Bench) -> Result<()> {
        if !bench.has_stack(self.scope).await? {
            let ready = self
                .mailbox
                .and_then(|it| it.ready.as_ref())
                .map_or("main".into(), |ready| ready.0.to_string());
            let reached = self.tools.call("run_until", json!({ "target": ready })).await;
            reached.context("The firmware did not get ready. Check `ready` in the mailbox's file")?;
        }
        Ok(())
    }

    async fn load(&self) -> Result<()> {
        let write = json!({"addr": self.load_at.to_string(), "data": hex(&self.service.bytes)});
        let written = self.tools.call("memory_write", write).await?;
        ensure!(written["reads_back"] == true, "{} did not keep the service. Is it RAM?", self.load_at);
        Ok(())
    }

    async fn post(&self, mailbox: &Mailbox, entry: u64) -> Result<Answer> {
        let (tools, [cmd, arg0, arg1], fields) = (self.tools, self.words, &mailbox.fields.0);
        let at = |field: Field| (mailbox.base.0.plus(field.offset.0).to_string(), field.size.0);
        let write = async |(addr, size): (String, u64), value: u64| {
            let value =
                if value.cast_signed() < 0 { value.cast_signed().to_string() } else { format!("{value:#x}") };
            tools.call("memory_write", json!({"addr": addr, "size": size, "value": value})).await
        };
        let read = async |(addr, size)| tools.call("memory_read", json!({"addr": addr, "size": size})).await;
        if let Some(pointer) = &mailbox.service.entry_pointer {
            write((pointer.0.to_string(), if self.service.architecture.is_64_bit { 8 } else { 4 }), entry)
                .await?;
        }
        let (done, ring) = (mailbox.values.done.0, mailbox.values.ring.0);
        let inputs = [
            (fields.entry, entry),
            (fields.arg0, arg0),
            (fields.arg1, arg1),
            // What an earlier request left there must not pass for the answer.
            (fields.status, u64::from(done == 0)),
            (Some(fields.cmd), cmd),
            (fields.doorbell, ring),
        ];
        for (field, value) in inputs.into_iter().filter_map(|(field, value)| Some((field?, value))) {
            write(at(field), value).await?;
        }
        let (signal, size) = at(fields.status.or(fields.doorbell).unwrap_or(fields.cmd));
        tools.call("watch", json!({"target": signal, "size": size, "stop": true})).await?;
        let deadline = Instant::now() + self.timeout;
        loop {
            let left = deadline.saturating_duration_since(Instant::now()).as_secs_f64().max(0.001);
            let ran = tools.call("run", json!({ "duration": left })).await?;
            if ran["reason"] != "hit" || Instant::now() > deadline + Duration::from_secs(1) {
                return Ok(Answer::Failure(ran["summary"].as_str().unwrap_or_default().into()));
            }
            if read((signal.clone(), size)).await?["value"] == done {
                return Ok(Answer::Value(
                    read(at(fields.result)).await?["signed"].as_i64().context("The result has no value.")?,
                ));
            }
        }
    }
}
