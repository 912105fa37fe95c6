//! `backtrail inject`.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::{Experiment, conduct, required, seconds};
use crate::app::files::read_toml;
use crate::cli::subject::SubjectArgs;
use crate::cli::{Exit, output};
use crate::config::Settings;
use crate::config::mailbox::{Field, Mailbox};
use crate::evidence::simulator_note;
use crate::lab::{Bench, files};
use crate::parse::firmware::layout::sign_extended;
use crate::parse::firmware::place::{Place, signed_number};
use crate::parse::firmware::service::Service;
use crate::protocol::lab::{Answer, Injection, LabEvent};
use crate::protocol::payload::hex;
use crate::protocol::run::Level;

/// Beside the firmware's ELF file.
const USUAL_MAILBOX: &str = "mailbox.toml";

#[derive(clap::Args)]
#[command(
    after_help = "The service is called as `long entry(cmd, arg0, arg1)`. The exit status is 1 when the two answers do not agree.

Example:
  backtrail inject --kernel fw.elf --service service.elf --mailbox mailbox.toml --cmd 0x80 --arg0 12 --arg1 18"
)]
pub struct Args {
    /// Position-independent code
    #[arg(long, value_name = "ELF")]
    service: PathBuf,
    /// The command
    #[arg(long, value_name = "N", value_parser = signed_number)]
    cmd: u64,
    /// Its first argument
    #[arg(long, value_name = "N", default_value = "0", allow_hyphen_values = true, value_parser = signed_number)]
    arg0: u64,
    /// Its second argument
    #[arg(long, value_name = "N", default_value = "0", allow_hyphen_values = true, value_parser = signed_number)]
    arg1: u64,
    /// How the firmware's mailbox is laid out [default: mailbox.toml beside the firmware]
    #[arg(long, value_name = "FILE")]
    mailbox: Option<PathBuf>,
    /// Where to load the service, in place of the mailbox's `load_at`
    #[arg(long, value_name = "PLACE")]
    load_at: Option<Place>,
    /// The service's function to call, in place of its entry point
    #[arg(long, value_name = "NAME")]
    entry: Option<String>,
    /// How long each of the two ways may take
    #[arg(long, value_name = "S", default_value = "5", value_parser = seconds)]
    timeout: f64,
    /// Print the outcome as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    subject: SubjectArgs,
}

struct Job<'a> {
    args: &'a Args,
    service: &'a Service,
    mailbox: Option<&'a Mailbox>,
    load_at: &'a Place,
    experiment: &'a Experiment<'a>,
}

pub async fn run(args: Args, mut settings: Settings) -> Result<Exit> {
    let name = args.service.display();
    let service = Service::parse(&files::read(&args.service)?, args.entry.as_deref())
        .with_context(|| format!("cannot inject {name}"))?;
    let subject = required(&args.subject)?;
    let beside = subject
        .program()
        .map(|elf| Path::new(elf).with_file_name(USUAL_MAILBOX))
        .filter(|path| path.is_file());
    let path = args.mailbox.clone().or(settings.experiments.mailbox.clone()).or(beside);
    let mailbox: Option<Mailbox> = path.map(|path| anyhow::Ok(read_toml(&path)?.parse()?)).transpose()?;
    let load_at = args.load_at.as_ref().or_else(|| Some(&mailbox.as_ref()?.service.load_at.as_ref()?.0));
    let load_at = load_at
        .context("Say where the service goes: with --load-at, or with `load_at` in the file of --mailbox.")?;
    settings.gdb.timeouts.call_seconds.0 = Duration::from_secs_f64(args.timeout);

    let conducted = conduct("inject", Some(subject), settings, async |experiment| {
        let job = Job { args: &args, service: &service, mailbox: mailbox.as_ref(), load_at, experiment };
        let bench = experiment.bench().await?;
        let injection = job.inject(&bench).await?;
        experiment.scope.emit(LabEvent::Injected(injection.clone()));
        Ok((injection, bench.machine.is_qemu.then_some("QEMU")))
    });
    let ((injection, simulator), app) = conducted.await?;
    if args.json {
        let mut outcome = json!(injection);
        (outcome["simulator"], outcome["session"]) = (json!(simulator), json!(app.dir));
        output::json(&outcome)?;
    } else {
        output::line(&injection.to_string());
        simulator.into_iter().for_each(|simulator| output::line(&simulator_note(simulator)));
        output::where_recorded(&app);
    }
    Ok(Exit::found_if(injection.agree == Some(false) || matches!(injection.direct, Answer::Failure(_))))
}

impl Job<'_> {
    async fn inject(&self, bench: &Bench) -> Result<Injection> {
        let Self { args, service, experiment, .. } = self;
        let address = self.check_room(bench).await?;
        self.await_firmware(bench).await?;
        let entry = address + service.entry;

        self.load().await?;
        let words = [args.cmd, args.arg0, args.arg1].map(u64::cast_signed);
        let called = experiment
            .attempt("call_function", json!({"target": format!("{entry:#x}"), "args": words}))
            .await;
        ensure!(
            !called.text.starts_with("Denied") && !experiment.scope.cancel.is_cancelled(),
            "{}",
            called.text
        );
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
        Ok(Injection {
            service: args.service.display().to_string(),
            address,
            size: service.bytes.len() as u64,
            cmd: args.cmd,
            args: vec![args.arg0, args.arg1],
            agree: through_mailbox
                .as_ref()
                .map(|answer| matches!(answer, Answer::Value(_)) && *answer == direct),
            direct,
            mailbox: through_mailbox,
        })
    }

    /// Gives the address to load at.
    async fn check_room(&self, bench: &Bench) -> Result<u64> {
        let (Self { service, load_at, .. }, scope) = (self, &self.experiment.scope);
        if let Some(firmware) = bench.architecture() {
            ensure!(
                firmware == service.architecture,
                "The service is for {}, and the firmware for {}.",
                service.architecture.name(),
                firmware.name()
            );
        }
        let found = bench.locate(load_at, "service", scope).await?;
        let stated = self.mailbox.filter(|_| self.args.load_at.is_none()).and_then(|it| it.service.size);
        let (size, room) =
            (service.bytes.len() as u64, stated.map(|size| size.0).or(found.size).unwrap_or(u64::MAX));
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
        if !bench.has_stack(&self.experiment.scope).await? {
            let ready = self
                .mailbox
                .and_then(|it| it.ready.as_ref())
                .map_or("main".into(), |ready| ready.0.to_string());
            let reached = self.experiment.call("run_until", json!({ "target": ready })).await;
            reached.context("The firmware did not get ready. Check `ready` in the mailbox's file")?;
        }
        Ok(())
    }

    async fn load(&self) -> Result<()> {
        let write = json!({"addr": self.load_at.to_string(), "data": hex(&self.service.bytes)});
        let written = self.experiment.call("memory_write", write).await?;
        ensure!(written["reads_back"] == true, "{} did not keep the service. Is it RAM?", self.load_at);
        Ok(())
    }

    async fn post(&self, mailbox: &Mailbox, entry: u64) -> Result<Answer> {
        let (Self { args, experiment, .. }, fields) = (self, &mailbox.fields.0);
        let at = |field: Field| (mailbox.base.0.plus(field.offset.0).to_string(), field.size.0);
        let write = async |(addr, size): (String, u64), value: u64| {
            let value =
                if value.cast_signed() < 0 { value.cast_signed().to_string() } else { format!("{value:#x}") };
            experiment.call("memory_write", json!({"addr": addr, "size": size, "value": value})).await
        };
        let read =
            async |(addr, size)| experiment.call("memory_read", json!({"addr": addr, "size": size})).await;
        if let Some(pointer) = &mailbox.service.entry_pointer {
            write((pointer.0.to_string(), if self.service.architecture.is_64_bit { 8 } else { 4 }), entry)
                .await?;
        }
        let (done, ring) = (mailbox.values.done.0, mailbox.values.ring.0);
        let inputs = [
            (fields.entry, entry),
            (fields.arg0, args.arg0),
            (fields.arg1, args.arg1),
            // What an earlier request left there must not pass for the answer.
            (fields.status, u64::from(done == 0)),
            (Some(fields.cmd), args.cmd),
            (fields.doorbell, ring),
        ];
        for (field, value) in inputs.into_iter().filter_map(|(field, value)| Some((field?, value))) {
            write(at(field), value).await?;
        }
        let (signal, size) = at(fields.status.or(fields.doorbell).unwrap_or(fields.cmd));
        experiment.call("watch", json!({"target": signal, "size": size, "stop": true})).await?;
        let deadline = Instant::now() + Duration::from_secs_f64(args.timeout);
        loop {
            let left = deadline.saturating_duration_since(Instant::now()).as_secs_f64().max(0.001);
            let ran = experiment.call("run", json!({ "duration": left })).await?;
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
